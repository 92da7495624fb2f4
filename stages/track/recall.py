"""Knowing an object again after a long occlusion, by a locality-sensitive signature of its looks."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.pipeline.frame import Frame
from framewire.stages.appearance.descriptor import BANDS, COLOUR_WEIGHT, DIMENSIONS, LEVELS, describe
from framewire.stages.appearance.hashing import hyperplanes
from framewire.stages.track import kalman

SECONDS = 10.0  # that a track is remembered
BITS = 512
DIFFERENT = 0.36  # the most share of bits; unrelated objects differ in half
SPACING = 0.4  # seconds between a track's crops
FADE = 0.9  # of older crops' weight, at each new one
CORE = np.array([0.56, 0.88])  # of a box's width and height: the rest is mostly background
SMALLEST = 6  # pixels along a crop's side
EDGE = 0.05  # sizes: an object this near the picture's edge was leaving or entering, not hidden
WANDER = 0.7  # sizes a second that a hidden object may go, beyond its own speed
GROWTH = 1.6  # the most factor between its heights


@dataclass
class Memory:
    times: list[float]  # of the first sighting and the last
    boxes: Array  # likewise
    is_inside: list[bool]  # likewise
    sides: Array  # of the hyperplanes: the weighted sum over its crops
    weight: float = 0.0
    cropped: float = -np.inf


class Recall:
    def __init__(self) -> None:
        self._planes = hyperplanes(0, DIMENSIONS, BITS)
        self._planes[-BANDS * LEVELS**3 :] /= COLOUR_WEIGHT  # colour tells individuals apart, if not types
        self._memories: dict[int, Memory] = {}
        # All descriptors point much the same way, so the planes go through their mean.
        self._sum, self._count = np.zeros(BITS), 0

    def follow_camera(self, camera: Array) -> None:
        for memory in self._memories.values():
            memory.boxes = boxes.moved(memory.boxes, camera)

    def observe(self, frame: Frame, keys: Array) -> None:
        corners, scores = frame.objects.boxes, frame.objects.scores
        margins = np.hstack([corners[:, :2], frame.size - corners[:, 2:]]).min(1)
        is_inside = margins > EDGE * kalman.size_of(kalman.measure(corners))[:, 0]
        cores = boxes.around(boxes.centres(corners), CORE * boxes.sizes(corners))
        visible = boxes.clipped(cores, *frame.size).astype(int)
        for row in np.flatnonzero(keys >= 0):
            if not (memory := self._memories.get(keys[row])):
                memory = Memory([frame.time] * 2, corners[[row, row]], [is_inside[row]] * 2, np.zeros(BITS))
                self._memories[keys[row]] = memory
            memory.times[1], memory.boxes[1], memory.is_inside[1] = frame.time, corners[row], is_inside[row]
            left, top, right, bottom = visible[row]
            if frame.time - memory.cropped >= SPACING and min(right - left, bottom - top) >= SMALLEST:
                sides = describe([frame.image[top:bottom, left:right]])[0] @ self._planes
                self._sum, self._count = self._sum + sides, self._count + 1
                memory.sides = FADE * memory.sides + scores[row] * sides
                memory.weight, memory.cropped = FADE * memory.weight + scores[row], frame.time

    def earlier(self, key: int, gone: Iterable[int]) -> int | None:
        """The one of the tracks that are gone that this new one continues, if any."""
        if not ((new := self._memories.get(key)) and new.weight and new.is_inside[0]):
            return None
        distances = {
            other: float((self._signature(old) != self._signature(new)).mean())
            for other in gone
            if (old := self._memories.get(other)) and old.weight and self._could_be(old, new)
        }
        best = min(distances, key=distances.__getitem__, default=None)
        return best if best is not None and distances[best] <= DIFFERENT else None

    def forget(self, key: int) -> None:
        self._memories.pop(key, None)

    def _signature(self, memory: Memory) -> Array:
        return np.asarray(memory.sides / memory.weight > self._sum / self._count)

    def _could_be(self, old: Memory, new: Memory) -> bool:
        values, hidden = kalman.measure(np.vstack([old.boxes, new.boxes[:1]])), new.times[0] - old.times[1]
        walked, jumped = np.hypot(*np.diff(values[:, :2], axis=0).T) / kalman.size_of(values)[1, 0]
        speed = WANDER + walked / max(old.times[1] - old.times[0], SPACING)
        is_as_tall = 1 / GROWTH < values[1, 3] / values[2, 3] < GROWTH
        return bool(old.is_inside[1] and hidden > 0 and is_as_tall and jumped <= 1 + speed * hidden)
