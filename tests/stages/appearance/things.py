"""Made-up objects of a few types, and a detector that knows where they are."""

import cv2
import numpy as np

from framewire.core.detections import Detections
from framewire.pipeline.stage import Stage

SIDE = 48
STRIPES = {"flat": (0, 1), "upright": (1, 0), "slanted": (0.7, 0.7)}
ROAD = ("flat", "upright", "slanted")  # a lane each


def thing(kind, seed=0):
    random = np.random.default_rng(seed)
    rows, columns = np.indices((SIDE, SIDE))
    wave = np.sin((columns * STRIPES[kind][0] + rows * STRIPES[kind][1]) / 2 + random.uniform(0, 0.5))
    return ((wave[..., None] + 1.5) * random.uniform(60, 90, 3)).astype(np.uint8)


def ramps():
    rows, columns = np.indices((224, 224))
    return np.dstack([rows, columns, rows * columns // 64]).astype(np.uint8)


def write_examples(folder, kinds=("flat", "upright"), count=3):
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
        for seed in range(count):
            cv2.imwrite(str(folder / kind / f"{seed}.png"), thing(kind, seed))
    return folder


def places(number):
    return [[4 * number, top, 4 * number + SIDE, top + SIDE] for top in (10, 80, 150)]


def road(number):
    image = np.full((240, 320, 3), 90, np.uint8)
    for kind, (left, top, right, bottom) in zip(ROAD, places(number), strict=True):
        image[top:bottom, left:right] = thing(kind, 9)
    return image


class Finder(Stage):
    needs = ()
    provides = ("objects",)

    def process(self, frame):
        frame.objects = Detections(places(frame.number), 0.9, "car")
