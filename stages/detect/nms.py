"""Non-maximum suppression: one box for each object."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from framewire.core import boxes
from framewire.core.detections import Detections
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Stage


def suppress(candidates: Detections, overlap: float, across_labels: bool = False) -> Detections:
    """Best first, without the boxes that overlap a better one of the same label by more than `overlap`.

    `across_labels` takes all labels for one but "person", since a rider must not hide the motorcycle.
    """
    if len(candidates) < 2:
        return candidates
    rectangles = np.hstack([candidates.boxes[:, :2], boxes.sizes(candidates.boxes)]).tolist()
    kinds = candidates.labels == "person" if across_labels else candidates.labels
    classes = np.unique(kinds, return_inverse=True)[1].tolist()
    kept = cv2.dnn.NMSBoxesBatched(rectangles, candidates.scores.tolist(), classes, 0, overlap)
    return candidates[np.asarray(kept, int)]


class Nms(Stage):
    """Turns the detector's overlapping candidates into objects."""

    needs = ("candidates",)
    provides = ("objects",)
    stateless = True

    overlap: Annotated[float, Field(gt=0, le=1)] = 0.6  # boxes with a higher IoU are the same object
    across_labels: bool = False  # one box for what is called both car and truck; people stay apart

    def process(self, frame: Frame) -> None:
        frame.objects = suppress(frame.objects, self.overlap, self.across_labels)
        if not {"tracks", "background"} & self.provided_later:  # else these are only raw material
            found = self.totals.setdefault("by_label", {})
            for label in frame.objects.labels.tolist():
                found[label] = found.get(label, 0) + 1
