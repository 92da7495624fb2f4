"""A tracker of the `trackers` package, with its defaults. Takes CLASS OUT SEQUENCE...

Writes OUT/SEQUENCE.txt, and prints as JSON the processor seconds that each sequence spent in `update`.
"""

import configparser
import json
import sys
import time
from pathlib import Path

import numpy as np
import supervision as sv
import trackers


def track(kind: str, sequence: Path, out: Path) -> float:
    info = configparser.ConfigParser()
    info.read(sequence / "seqinfo.ini")
    tracker = getattr(trackers, kind)(frame_rate=info.getfloat("Sequence", "frameRate"))
    table = np.loadtxt(sequence / "det/det.txt", delimiter=",", usecols=range(7))
    table[:, 4:6] += table[:, 2:4]
    seconds, lines = 0.0, []
    for number in range(1, info.getint("Sequence", "seqLength") + 1):
        rows = table[table[:, 0] == number]
        found = sv.Detections(rows[:, 2:6], confidence=rows[:, 6])
        start = time.process_time()
        tracked = tracker.update(found)
        seconds += time.process_time() - start
        for key, (left, top, right, bottom) in zip(tracked.tracker_id, tracked.xyxy, strict=True):
            if key >= 0:
                lines.append(f"{number},{key + 1},{left},{top},{right - left},{bottom - top},1,-1,-1,-1\n")
    (out / f"{sequence.name}.txt").write_text("".join(lines))
    return seconds


if __name__ == "__main__":
    kind, out, *sequences = sys.argv[1:]
    Path(out).mkdir(parents=True, exist_ok=True)
    print(json.dumps({Path(name).name: track(kind, Path(name), Path(out)) for name in sequences}))
