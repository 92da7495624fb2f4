"""The shipped graphs on real footage."""

import pytest

from tests.support import framewire, summary

ROW_170 = "count.lines={main: [[0, 170], [320, 170]]}"


@pytest.mark.parametrize("model", ["yolov5n", "yolov8n"])
def test_the_highway_has_27_vehicles(testdata, tmp_path, model):
    clip, model = testdata / "data/traffic/highway.avi", testdata / f"models/{model}.onnx"
    done = framewire(
        "run", "traffic.yaml", "--source", clip, "--model", model, "--set", ROW_170, "--out", tmp_path
    )
    assert done.returncode == 0, done.stderr
    main = summary(tmp_path)["count"]["main"]
    assert abs(main["forward"] - 27) <= 1
