"""The counting peer: `MODEL WIDTH HEIGHT VIDEO OUT ROW`. Prints its count and its precision."""

import sys
from pathlib import Path

import cv2
import openvino
from ultralytics import solutions

VEHICLES = [1, 2, 3, 5, 7]

if __name__ == "__main__":
    model, width, height, video, out, row = sys.argv[1:]
    reader = cv2.VideoCapture(video)
    size = int(reader.get(cv2.CAP_PROP_FRAME_WIDTH)), int(reader.get(cv2.CAP_PROP_FRAME_HEIGHT))
    Path(out).mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(
        f"{out}/video.mp4", cv2.VideoWriter_fourcc(*"mp4v"), reader.get(cv2.CAP_PROP_FPS), size
    )
    counter = solutions.ObjectCounter(
        model=model,
        region=[(0, int(row)), (size[0], int(row))],
        classes=VEHICLES,
        imgsz=(int(height), int(width)),
        tracker="bytetrack.yaml",  # the faster of its two
        show=False,
        verbose=False,
    )
    while (image := reader.read()[1]) is not None:
        writer.write(counter(image).plot_im)
    writer.release()
    precision = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    print(counter.in_count + counter.out_count, precision)
