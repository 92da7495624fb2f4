import numpy as np
import pytest

from framewire import Detections, Frame, InputError, Stage
from framewire.pipeline.stage import Break
from framewire.stages.sinks.records import Records
from framewire.testing import run_stage
from tests.support import lines
from tests.toy_stages import Count


class Spy(Stage):
    lag: int = 1
    holds = property(lambda self: self.lag)

    def prepare(self):
        self.notice("prepared")
        return {}

    def setup(self):
        self.calls = [f"setup at {self.stream.rate:g}"]

    def survey(self, frame):
        self.calls.append("survey")

    def surveyed(self):
        self.calls.append("surveyed")

    def process(self, frame):
        self.calls.append(f"process {frame.number}")
        self.totals["objects"] += len(frame.objects)

    def release(self, frame):
        self.calls.append(f"release {frame.number}")

    def flush(self, closing):
        self.calls.append("flush")
        closing.event("flushed")

    def close(self):
        self.calls.append("close")


class Invert(Stage):
    stateless, batch = True, 3

    def process(self, frame):
        frame.image = 255 - frame.image
        self.totals["frames"] += 1


def test_calls_come_in_the_runtimes_order():
    one, small = Detections([[0, 0, 5, 5]]), np.zeros((8, 8, 3), np.uint8)
    result = run_stage(Spy, [one, Frame(time=0.7), small], samples=[one], rate=10)
    assert ", ".join(result.stage.calls) == (
        "setup at 10, survey, surveyed, process 1, process 2, release 1, flush, release 2, "
        "process 3, flush, release 3, close"
    )
    assert [frame.time for frame in result.frames][:2] == [0, 0.7]
    assert [(event["frame"], event["stage"]) for event in result.events] == [(2, "spy"), (3, "spy")]
    assert (result.totals, result.notices) == ({"objects": 1}, ["prepared"])


def test_a_camera_has_no_survey_and_may_break():
    result = run_stage(Spy, [Frame(), Break(), Frame()], {"lag": 0}, live=True)
    assert (
        ", ".join(result.stage.calls[1:]) == "process 1, release 1, flush, process 2, release 2, flush, close"
    )


def test_stateless_stages_sources_and_sinks(tmp_path):
    result = run_stage(Invert, (np.full((4, 4, 3), level, np.uint8) for level in range(50)))
    assert [frame.image[0, 0, 0] for frame in result.frames] == list(range(255, 205, -1))
    assert result.totals == {"frames": 50}
    made = run_stage(Count, options={"frames": 3}).frames
    run_stage(Records, made, folder=tmp_path)
    assert [line["time"] for line in lines(tmp_path / "frames.jsonl")] == [0, 0.1, 0.2]
    with pytest.raises(InputError, match="unreadable"):
        run_stage(Count, options={"refuse_at": 2})


def test_what_a_run_would_refuse_is_refused():
    class Scribble(Stage):
        def process(self, frame):
            frame.pixels.data[:] = 0

    with pytest.raises(InputError, match="Did you mean 'lag'"):
        run_stage(Spy, options={"lagg": 1})
    with pytest.raises(InputError, match="whole number"):
        run_stage(Spy, options={"lag": "many"})
    with pytest.raises(ValueError, match="read-only"):
        run_stage(Scribble, [Frame()])
    with pytest.raises(TypeError, match="cannot travel"):
        run_stage(Spy, [Frame(fields={"seen": {1}})])
