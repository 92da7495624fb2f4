"""The peer for many cameras: `MODEL WIDTH HEIGHT SECONDS LIST`, where LIST is a .streams file.

Prints the frames a second that it tracks over all cameras, once it has warmed up.
"""

import sys
import time

from ultralytics import YOLO

WARM_UP = 3.0  # seconds

if __name__ == "__main__":
    path, width, height, seconds, cameras = sys.argv[1:]
    model = YOLO(path, task="detect")
    results = model.track(
        cameras,
        tracker="bytetrack.yaml",
        classes=[0],
        imgsz=(int(height), int(width)),
        stream=True,
        verbose=False,
    )
    next(results)
    start, times = time.monotonic() + WARM_UP, []
    for _ in results:
        if (now := time.monotonic()) > start + float(seconds):
            break
        times += [now] * (now > start)
    model.predictor.dataset.close()
    print(len(times) / float(seconds))
