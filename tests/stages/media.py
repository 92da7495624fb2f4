"""Makes clips with the ffmpeg command, and reads them both with it and with `capture`."""

import json
import subprocess
from contextlib import closing

import numpy as np

from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Break
from framewire.stages.sources.capture import Capture
from tests.support import wait_for


def ffmpeg(*arguments):
    command = ["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def make_clip(path, options="", seconds=1, size="96x64"):
    """A moving test pattern at 25 frames a second."""
    ffmpeg("-f", "lavfi", "-i", f"testsrc2=s={size}:r=25:d={seconds}", *options.split(), f"file:{path}")
    return path


def shown(path, width, height):
    """Every frame in BGR, as plain ffmpeg shows it."""
    raw = ffmpeg("-i", path, "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "bgr24", "-")
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width, 3)


def probe(path):
    """ffprobe's account of the video stream, with the `times` of its frames from the first."""
    entries = ["-show_entries", "stream:frame=best_effort_timestamp_time"]
    command = ["ffprobe", "-v", "error", "-select_streams", "v:0", "-of", "json", *entries, path]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    times = [float(frame.get("best_effort_timestamp_time", "nan")) for frame in found["frames"]]
    return found["streams"][0] | {"times": [time - times[0] for time in times]}


def drain(read):
    frames = []
    while read(frame := Frame(number=len(frames) + 1)):
        frames.append(frame)
    return frames


def capture(path, **options):
    """The stage after it has read the whole file, and the frames."""
    with closing(Capture(source=str(path), **options)) as stage:
        stage.setup()
        wait_for(lambda: stage.ready)
        return stage, drain(stage.read)


class Viewer:
    """Reads a live source as the runtime does, and keeps its frames and events."""

    def __init__(self, source, **options):
        self.stage = Capture(source=str(source), **options)
        self.frames, self.events, self.breaks = [], [], 0

    def __enter__(self):
        self.stage.setup()
        return self

    def __exit__(self, *_):
        self.stage.close()

    def step(self):
        wait_for(lambda: self.stage.ready)
        frame = Frame()
        try:
            assert self.stage.read(frame)
            self.frames.append(frame)
        except Break:
            self.breaks += 1
        self.events += frame.events

    def watch(self, count):
        """The next frames."""
        first = len(self.frames)
        while len(self.frames) < first + count:
            self.step()
        return self.frames[first:]

    def until(self, kind):
        """The data of the next such event."""
        first = len(self.events)
        while not (found := [event for event in self.events[first:] if event["type"] == kind]):
            self.step()
        return found[0]["data"]


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(np.int16) - b).mean()
