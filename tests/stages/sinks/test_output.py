import pytest
from hypothesis import given
from hypothesis import strategies as st

from framewire.core.errors import RunError
from framewire.pipeline.stage import Stage, Stream
from framewire.stages.sinks.output import Disk, LineFile


def disk_of(folder, **facts):
    stage = Stage()
    stage.stream = Stream(folder=folder, **facts)
    return stage, Disk(stage)


@given(
    whole=st.sampled_from([b"", b"head\r\n", b"head\r\n1\r\n"]), torn=st.sampled_from([0, 1, 65536, 200_000])
)
def test_a_restart_cuts_a_torn_line_and_appends(tmp_path_factory, whole, torn):
    folder = tmp_path_factory.mktemp("out")
    (folder / "a.csv").write_bytes(whole + b"x" * torn)
    file = LineFile(disk_of(folder, live=True, resumed=True)[1], "a.csv", b"head\r\n")
    file.write(b"2\r\n")
    file.close()
    assert (folder / "a.csv").read_bytes() == (whole or b"head\r\n") + b"2\r\n"


def test_a_file_run_fails(tmp_path, disk_full_at):
    file = LineFile(disk_of(tmp_path)[1], "a.csv")
    with disk_full_at(5), pytest.raises(RunError, match="Cannot write"):
        file.write(b"one\ntwo\n")
    file.close()
    assert (tmp_path / "a.csv").read_bytes() == b""
