import shutil

import numpy as np
import onnx.parser
import pytest

from framewire.core.errors import InputError
from framewire.stages.appearance.descriptor import unit
from framewire.stages.appearance.embedders import PLAIN, open_embedder
from framewire.stages.appearance.lsh import identity
from tests.stages.appearance.things import ramps

RED = np.full((20, 30, 3), (0, 0, 255), np.uint8)
NORMALISED = (np.array([1, 0, 0]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def model(folder, graph):
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}'), folder / "m.onnx"
    )
    return str(folder / "m.onnx")


def test_a_mirror_image_has_the_same_vector():
    first, second = open_embedder(PLAIN)([ramps()[:64, :64], ramps()[:64, 63::-1]])
    assert first == pytest.approx(second, abs=1e-6)


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("(float[n,3,h,w] x) => (float[n,3] y) {y = ReduceMean<axes=[2,3], keepdims=0>(x)}", NORMALISED),
        ("(float16[4,3,17,9] x) => (float16[4,3,17,9] y) {y = Identity(x)}", NORMALISED),
        ("(uint8[1,8,8,3] x) => (float[1,8,8,3] y) {y = Cast<to=1>(x)}", [1, 0, 0]),
        ("(float[1,3,4,32] x) => (float[1,3,32] y) {y = ReduceMean<axes=[2], keepdims=0>(x)}", [1] * 32),
    ],
)
def test_any_layout_of_model_gets_rgb(tmp_path, graph, expected):
    assert open_embedder(model(tmp_path, graph))([RED])[0] == pytest.approx(
        unit(np.array(expected)), abs=1e-3
    )


def test_a_model_is_known_by_its_content(tmp_path):
    path = model(tmp_path, "(float[1,3,8,8] x) => (float[1,192] y) {y = Flatten(x)}")
    name, moved = open_embedder(path).name, open_embedder(str(shutil.copy(path, tmp_path / "#2.onnx"))).name
    assert identity(name) == identity(moved)
    assert open_embedder(moved).name == moved


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("(float[1,8] x) => (float[1,8] y) {y = Identity(x)}", "not a picture"),
        ("(float[1,3,64,64] x) => (float[1,12288] y) {y = Flatten(x)}", "12288 numbers"),
        ("(float[1,3,4,85] x) => (float[1,3,85] y) {y = ReduceMean<axes=[2], keepdims=0>(x)}", "detector"),
    ],
)
def test_other_models_are_refused(tmp_path, graph, cause):
    with pytest.raises(InputError, match=cause):
        open_embedder(model(tmp_path, graph))
