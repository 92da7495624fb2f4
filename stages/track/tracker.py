"""Deciding which detection belongs to which object, one examined frame at a time."""

import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.stages.track import kalman

GATE = 10.0  # the most surprise of a match
WEAK_COST = 2.0  # added surprise for each factor e that a score is below 1
STOP_COST = 4.0  # added surprise of a sudden stop
DOUBT = 4.0  # how much more a box that scores 0 is off than one that scores 1, in variance
EVIDENCE = 1.6  # scores above the starting score must add up to this, in shares of what is left up to 1
NO_TIME = 4.0  # evidence counts this many times at a scene's start and end, where no more can come
INSIDE = 0.8  # a box this far inside a better one is taken for a part of that object
LABEL_COST = 2.0  # added surprise of another label
TWIN = 0.65  # with this IoU, boxes of different labels are one object
UNPROVEN_MEMORY = 0.3  # seconds

TRACK = np.dtype(
    [
        ("key", int),  # unique, and rising along the table
        ("state", float, (5, 4)),
        ("label", object),
        ("evidence", float),
        ("hits", int),
        ("seen", float),  # when it was last detected
        ("missed", float),  # when it was first looked for in vain after that, or infinity
    ]
)


class Tracker:
    """The filters stand at each track's `seen`, and are predicted from there when asked."""

    def __init__(self, start_score: float, memory: float):
        self.tracks: Array = np.zeros(0, TRACK)
        self._start_score, self._memory = start_score, memory
        self._keys, self._is_first_look = 0, True

    def follow_camera(self, camera: Array) -> None:
        self.tracks["state"] = kalman.follow_camera(self.tracks["state"], camera)

    def predicted(self, time: float) -> Array:
        """Each track's state. One that nobody has looked for lately is where the picture is still."""
        elapsed = time - self.tracks["seen"]
        elapsed = np.where(np.isinf(self.tracks["missed"]), np.minimum(elapsed, self._memory), elapsed)
        return kalman.predict(self.tracks["state"], elapsed[:, None])

    def update(self, time: float, found: Detections, regions: Array | None) -> Array:
        """Returns each detection's track key, or -1."""
        tracks, states, measured = self.tracks, self.predicted(time), kalman.measure(found.boxes)
        scores = np.clip(found.scores, 1e-3, 1)
        stopped = kalman.stopped(tracks["state"], states)
        if_moving, if_stopped = (
            kalman.surprise(states, measured),
            kalman.surprise(stopped, measured) + STOP_COST,
        )
        cost = np.minimum(if_moving, if_stopped) - WEAK_COST * np.log(scores)
        cost += LABEL_COST * (tracks["label"][:, None] != found.labels)
        rows, columns = _match(cost, np.where(tracks["evidence"] >= EVIDENCE, 0, 2.0))
        gains = (scores - self._start_score) / (1 - self._start_score)

        looked_for = _was_examined(kalman.corners_of(states[:, kalman.VALUE]), regions)
        tracks["missed"][looked_for] = np.minimum(tracks["missed"][looked_for], time)
        doubt = 1 + (DOUBT - 1) * (1 - scores[columns])
        has_stopped = (if_stopped < if_moving)[rows, columns, None, None]
        tracks["state"][rows] = kalman.correct(
            np.where(has_stopped, stopped[rows], states[rows]), measured[columns], doubt
        )
        tracks["evidence"][rows] += np.maximum(gains[columns], 0)
        tracks["hits"][rows] += 1
        tracks["seen"][rows], tracks["missed"][rows] = time, np.inf
        keys = np.full(len(found), -1)
        keys[columns] = tracks["key"][rows]

        is_same = np.where(
            found.labels[:, None] == found.labels,
            boxes.covered(found.boxes, found.boxes) > INSIDE,
            boxes.iou(found.boxes, found.boxes) > TWIN,
        )
        is_part = (is_same & (scores > scores[:, None])).any(1)
        fresh = np.flatnonzero((keys < 0) & (gains >= 0) & ~is_part)
        born = np.zeros(len(fresh), TRACK)
        keys[fresh] = born["key"] = self._keys + np.arange(len(fresh))
        self._keys += len(fresh)
        if self._is_first_look:
            gains, self._is_first_look = gains * NO_TIME, False
        born["state"], born["label"] = kalman.start(measured[fresh]), found.labels[fresh]
        born["evidence"], born["hits"], born["seen"], born["missed"] = gains[fresh], 1, time, np.inf

        memory = np.where(tracks["evidence"] >= EVIDENCE, self._memory, UNPROVEN_MEMORY)
        self.tracks = np.concatenate([tracks[time - tracks["missed"] <= memory], born])
        return keys


def _match(cost: Array, handicap: Array) -> tuple[Array, Array]:
    """Cheapest pairs first. A track's handicap puts it later in the line but does not narrow its gate."""
    rows, columns = np.nonzero(cost < GATE)
    order = np.argsort(cost[rows, columns] + handicap[rows], kind="stable")
    pairs: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return np.array(list(pairs), int), np.array(list(pairs.values()), int)


def _was_examined(corners: Array, regions: Array | None) -> Array:
    if regions is None:
        return np.ones(len(corners), bool)
    return np.asarray((boxes.covered(corners, regions[:, :4]) > 0.5).any(1))
