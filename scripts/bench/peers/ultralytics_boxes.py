"""The peer of `track.yaml`: `DETECTIONS OUT`. Ultralytics' ByteTrack with its defaults, on given boxes."""

import sys
from pathlib import Path

import numpy as np
from ultralytics.engine.results import Boxes
from ultralytics.trackers import BYTETracker
from ultralytics.utils import YAML, IterableSimpleNamespace
from ultralytics.utils.checks import check_yaml

if __name__ == "__main__":
    path, out = map(Path, sys.argv[1:])
    tracker = BYTETracker(IterableSimpleNamespace(**YAML.load(check_yaml("bytetrack.yaml"))))
    table = np.loadtxt(path, delimiter=",", usecols=range(8))
    table[:, 4:6] += table[:, 2:4]
    table[:, 7] = 0  # the class
    out.mkdir(parents=True)
    with (out / "tracks.txt").open("w") as tracks:
        for rows in np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1):
            for x1, y1, x2, y2, key, score, *_ in tracker.update(Boxes(rows[:, 2:], (1, 1))).tolist():
                box = f"{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f}"
                tracks.write(f"{rows[0, 0]:.0f},{key:.0f},{box},{score:.3f},-1,-1,-1\n")
