"""Remembers how people looked, so that one who keeps still stays a person when the detector forgets."""

import cv2
import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.stages.erase import cells
from framewire.stages.erase.light import correlation

CORE = (0.7, 0.9)  # of a person's box: the part that is mostly the person
PATCH = (8, 16)
CHANGE, CHANGED_SHARE = 16, 0.25
SAME_IN_OTHER_LIGHT = 0.85  # correlation
# A sighting is kept for 15 s, for ten minutes from the first score, and for good from the second.
# So posts and cones that were once taken for people do not pile up.
SURE, CERTAIN = 0.3, 0.5
LIFETIMES = np.array([15, 600, np.inf])
HIDDEN = 10.0  # the most seconds for which something may pass in front
MOST = 1000
KEPT = ("box", "patch", "first", "matched", "expires")


class Standing:
    """A place stays taken for as long as it looks as it did with the person in it. Boxes are in cells."""

    def __init__(self) -> None:
        self._places = _places(0.0, np.empty((0, 4)), np.empty(0), np.empty((1, 1)))

    @property
    def boxes(self) -> Array:
        return self._places.boxes

    def state(self) -> dict[str, Array]:
        return {f"standing_{name}": self._places[name] for name in KEPT}

    def restore(self, state: dict[str, Array]) -> None:
        corners, *rest = (state[f"standing_{name}"] for name in KEPT)
        self._places = Detections(corners, **dict(zip(KEPT[1:], rest, strict=True)))

    def skip(self, seconds: float) -> None:
        """Time in which nothing was seen counts against no one."""
        for name in ("first", "matched", "expires"):
            self._places[name] = self._places[name] + seconds

    def follow_camera(self, move: Array) -> None:
        self._places["box"] = boxes.moved(self.boxes, move)

    def review(self, time: float, luma: Array) -> None:
        places = self._places
        then, now = places["patch"], _patches(places.boxes, luma)
        is_same = (np.abs(now - then) > CHANGE).mean(1) < CHANGED_SHARE
        places["matched"][is_same | (correlation(now, then) > SAME_IN_OTHER_LIGHT)] = time
        # Someone who has stood for long is given long to come back into view; a passer-by is given none.
        patience = np.minimum(places["matched"] - places["first"], HIDDEN)
        in_view = now[:, 0] >= 0
        self._places = places[in_view & (time <= places["matched"] + patience) & (time < places["expires"])]

    def add(self, time: float, people: Array, scores: Array, luma: Array) -> None:
        """Call `review` first, with the same picture."""
        old, new = self._places, _places(time, people, scores, luma)
        same = (boxes.iou(new.boxes, old.boxes) > 0.7) & (old["matched"] == time)
        renewed = np.where(same, new["expires"][:, None], -np.inf).max(0, initial=-np.inf)
        old["expires"] = np.maximum(old["expires"], renewed)
        self._places = Detections.concatenate([old, new[~same.any(1)]])[:MOST]


def _places(time: float, people: Array, scores: Array, luma: Array) -> Detections:
    expires = time + LIFETIMES[np.digitize(scores, [SURE, CERTAIN])]
    return Detections(people, patch=_patches(people, luma), first=time, matched=time, expires=expires)


def _patches(people: Array, luma: Array) -> Array:
    """A row of brightnesses for each box. It is negative for one that has left the picture."""
    patches = np.full((len(people), PATCH[0] * PATCH[1]), -1, np.float32)
    for patch, window in zip(patches, cells.windows(cells.scaled(people, CORE), luma.shape), strict=True):
        if luma[window].size:
            patch[:] = cv2.resize(luma[window], PATCH, interpolation=cv2.INTER_AREA).ravel()
    return patches
