"""Chooses the boxes that the camera is fitted to, and keeps a bounded number of them."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from framewire.core.arrays import Array
from framewire.core.boxes import sizes
from framewire.stages.measure.camera import View
from framewire.stages.measure.fit import Sightings

Box = Sequence[float]

MOST_SIGHTINGS = 1200
STEP_SECONDS = 0.5  # one step, over which the swing of the legs cancels
LEAST_ACROSS, LEAST_DOWN = 0.13, 0.03  # of the box's height; less of both is standing
WIDEST = 0.75  # width over height; wider is seated, half hidden or two people
SQUAT = 1.45  # times the shape of the slimmer people in this view
SHORTEST = 16  # pixels
EDGE = 0.005  # of the picture's height: a detector's box stops about this short of an edge that cuts it


def cut_sides(box: Box, view: View) -> tuple[bool, bool, bool, bool]:
    """Whether the picture's edge cuts the box at its left, top, right and bottom."""
    margin = max(EDGE * view.height, 1.5)
    return box[0] < margin, box[1] < margin, box[2] > view.width - margin, box[3] > view.height - margin


@dataclass
class _Trail:
    """A track's whole boxes, each with its time as a fifth value."""

    boxes: list[list[float]] = field(default_factory=list)  # since the last mean was taken
    means: list[list[float]] = field(default_factory=list)  # the last two


class Evidence:
    def __init__(self, view: View):
        self.view = view
        self.added = 0
        self._rows: deque[tuple[int, list[list[float]]]] = deque(maxlen=MOST_SIGHTINGS)
        self._trails: dict[int, _Trail] = {}
        # Someone who stands for minutes is met again under new ids and in every sample.
        self._spots: set[tuple[int, int, int]] = set()

    def __len__(self) -> int:
        return len(self._rows)

    def sample(self, boxes: Array) -> None:
        """People with no ids."""
        for box in boxes.tolist():
            if self._is_whole(box):
                self._meet(-1 - self.added, box)

    def follow(self, boxes: Array, ids: Array, time: float) -> None:
        """A frame's tracked people. Each gives a box when met, and a mean box for each step that they take.

        Noise in depth makes a walk look longer, which the fit would take for a shorter lens: hence means.
        """
        trails = {}
        for person, box in zip(ids.tolist(), boxes.tolist(), strict=True):
            if not self._is_whole(box):
                continue
            if person not in self._trails:
                self._meet(person, box)
            trail = trails[person] = self._trails.get(person) or _Trail()
            if trail.boxes and time - trail.boxes[0][4] >= STEP_SECONDS:
                mean = [sum(values) / len(values) for values in zip(*trail.boxes, strict=True)]
                if trail.means and self._has_walked(trail.means[-1], mean):
                    self._add(person, [*trail.means, mean] if len(trail.means) == 2 else [mean] * 3)
                trail.boxes, trail.means = [], [*trail.means[-1:], mean]
            trail.boxes.append([*box, time])
        self._trails = trails

    def table(self) -> Array:
        """A row for each sighting: the person, then the walk."""
        return np.array([[person, *np.ravel(walk)] for person, walk in self._rows]).reshape(-1, 16)

    def restore(self, table: Array) -> None:
        """The people get ids that no track has."""
        for person, row in zip(np.unique(table[:, 0], return_inverse=True)[1].tolist(), table, strict=True):
            self._add(-1 - person, row[1:].reshape(3, 5).tolist())

    def sightings(self) -> Sightings:
        people = np.array([person for person, _ in self._rows], int)
        walks = np.array([walk for _, walk in self._rows]).reshape(-1, 3, 5)
        shapes = np.divide(*sizes(walks).T)
        slim = shapes < SQUAT * np.quantile(shapes, 0.3) if len(walks) else shapes > 0
        seconds = np.where(slim.all(axis=0), walks[:, 2, 4] - walks[:, 0, 4], 0)
        return Sightings(walks[slim[2], :, :4], people[slim[2]], seconds[slim[2]])

    def _is_whole(self, box: Box) -> bool:
        width, height = (box[2] - box[0]) * self.view.aspect, box[3] - box[1]
        return height >= SHORTEST and width <= WIDEST * height and not any(cut_sides(box, self.view))

    def _has_walked(self, start: Box, end: Box) -> bool:
        across = (end[0] + end[2] - start[0] - start[2]) / 2 * self.view.aspect
        return math.hypot(across / LEAST_ACROSS, (end[3] - start[3]) / LEAST_DOWN) > end[3] - end[1]

    def _meet(self, person: int, box: Box) -> None:
        level = round(math.log(box[3] - box[1], 1.5))
        cell = 1.5**level / 3
        spot = level, int((box[0] + box[2]) / 2 / cell), int(box[3] / cell)
        if spot not in self._spots:
            self._spots.add(spot)
            self._add(person, [[*box, 0]] * 3)

    def _add(self, person: int, walk: list[list[float]]) -> None:
        self._rows.append((person, walk))
        self.added += 1
