"""Takes LOOKAHEAD SEQUENCE..., and prints as JSON the processor seconds that each spent in `track`."""

import json
import sys
import time
from pathlib import Path

from framewire import Frame
from framewire.stages.sources.mot_detections import MotDetections
from framewire.stages.track.track import Track


def seconds(sequence: str, lookahead: int) -> float:
    source, stage = MotDetections(source=sequence, pictures=False), Track(lookahead=lookahead)
    source.setup()
    stage.setup()
    frames: list[Frame] = []
    while source.read(frame := Frame(number=len(frames) + 1)):
        frames.append(frame)
    start = time.process_time()
    for frame in frames:
        stage.process(frame)
        stage.held.append(frame)
        if len(stage.held) > lookahead:
            stage.release(stage.held.popleft())
    stage.flush(Frame())
    while stage.held:
        stage.release(stage.held.popleft())
    return time.process_time() - start


if __name__ == "__main__":
    print(json.dumps({Path(name).name: seconds(name, int(sys.argv[1])) for name in sys.argv[2:]}))
