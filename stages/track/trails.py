"""Where each tracked object is at any moment, from its sightings before and after."""

from collections import Counter, defaultdict

import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.stages.track import kalman
from framewire.stages.track.tracker import EVIDENCE, NO_TIME

SMOOTHING = np.array([0.14, 0.2, 0.4, 0.35])  # seconds, for centre x, centre y, width and height
COAST = 0.3  # seconds that an object keeps moving after its last sighting
LEAD = 0.1  # seconds that it is shown before its first
KEEP = 1.0  # seconds of sightings that are kept behind each track's current one


class Trails:
    """Sightings are rows of one table, in time order, and are moved along with the camera."""

    def __init__(self) -> None:
        self._sightings = Detections(_key=np.empty(0, int), _time=np.empty(0))
        self.ids: dict[int, int] = {}  # by key, for the tracks that have been shown
        self._votes: dict[int, Counter[str]] = defaultdict(Counter)
        self._ended: dict[int, str] = {}
        self._live: Array = np.empty(0, int)
        self._proven: set[int] = set()
        self._ends: dict[int, float] = {}  # by key, when a track was first missed after its last sighting

    def follow_camera(self, camera: Array) -> None:
        self._sightings["box"] = boxes.moved(self._sightings.boxes, camera)

    def add(self, time: float, found: Detections, keys: Array, tracks: Array) -> None:
        new = found[keys >= 0]
        new["_key"], new["_time"] = keys[keys >= 0], time
        for key, label, score in zip(
            new["_key"].tolist(), new.labels.tolist(), new.scores.tolist(), strict=True
        ):
            self._votes[key][label] += score
        if len(new):
            self._sightings = Detections.concatenate([self._sightings, new]) if len(self._sightings) else new
        self._live = tracks["key"]
        self._proven.update(tracks["key"][tracks["evidence"] >= EVIDENCE].tolist())
        self._ends.update(zip(tracks["key"].tolist(), tracks["missed"].tolist(), strict=True))

    def end(self, tracks: Array) -> None:
        is_likely = np.isinf(tracks["missed"]) & (tracks["evidence"] * NO_TIME >= EVIDENCE)
        self._proven.update(tracks["key"][is_likely].tolist())

    def at(self, time: float) -> tuple[Detections, Array]:
        """The objects at a time, and their keys. Times must not go back."""
        table = self._sightings
        keys, track = np.unique(table["_key"], return_inverse=True)
        offset, rows = table["_time"] - time, np.arange(len(table))
        # Each track's last sighting up to now and its first from now on; if it lacks one, the other twice.
        before, after = np.full(len(keys), -1), np.full(len(keys), len(table))
        np.maximum.at(before, track[offset <= 0], rows[offset <= 0])
        np.minimum.at(after, track[offset >= 0], rows[offset >= 0])
        is_early, is_late = before < 0, after == len(table)
        before, after = np.where(is_early, after, before), np.where(is_late, before, after)
        start, end = offset[before], offset[after]

        measured = kalman.measure(table.boxes)
        first, slope = _fit_lines(track, offset - start[track], measured, table.scores, len(keys))
        second, _ = _fit_lines(track, offset - end[track], measured, table.scores, len(keys))
        between = (-start / np.maximum(end - start, 1e-9) * (end > start))[:, None]
        beyond = (np.minimum(-start, COAST) * (end == start))[:, None]
        values = first + between * (second - first) + beyond * slope

        # An object is taken to have gone half way between its last sighting and the first miss.
        is_gone = is_late & (-start >= np.array([self._ends[key] for key in keys.tolist()]) - time)
        is_proven = np.array([key in self._proven for key in keys.tolist()], bool)
        shown = is_proven & ~is_gone & (start <= LEAD)
        objects = table[np.where(-start <= end, before, after)[shown]]
        objects["box"] = kalman.corners_of(values[shown])
        objects["label"] = np.array([self._label(key) for key in keys[shown].tolist()], np.str_)
        del objects.columns["_key"], objects.columns["_time"]

        is_wanted = np.isin(keys, self._live) | ~is_gone
        self._keep(is_wanted[track] & (offset > start[track] - KEEP), keys[~is_wanted])
        return objects, keys[shown]

    def ended(self, everything: bool) -> dict[int, str]:
        """The labels of the ids that have ended since the last call."""
        ended, self._ended = self._ended, {}
        return ended | {id: self._label(key) for key, id in self.ids.items() if everything}

    def _label(self, key: int) -> str:
        return self._votes[key].most_common(1)[0][0]

    def _keep(self, rows: Array, finished: Array) -> None:
        if not rows.all():
            self._sightings = self._sightings[rows]
        for key in finished.tolist():
            self._proven.discard(key)
            if key in self.ids:
                self._ended[self.ids.pop(key)] = self._label(key)
            del self._ends[key], self._votes[key]


def _fit_lines(track: Array, times: Array, measured: Array, scores: Array, count: int) -> tuple[Array, Array]:
    """The value at time 0 and the slope of each track's line through its sightings near that time."""
    t = times[:, None]
    weight = np.maximum(scores, 1e-3)[:, None] * np.exp(-0.5 * (t / SMOOTHING) ** 2)
    terms = np.hstack([weight, weight * t, weight * t * t, weight * measured, weight * t * measured])
    cells = (track[:, None] * terms.shape[1] + np.arange(terms.shape[1])).ravel()
    sums = np.bincount(cells, terms.ravel(), count * terms.shape[1]).reshape(count, 5, 4)
    mean_t, mean_tt, mean, mean_ty = (sums[:, 1:] / sums[:, :1]).transpose(1, 0, 2)
    # The added variance keeps the slope of one sighting, or of two close ones, near zero.
    slope = (mean_ty - mean_t * mean) / (mean_tt - mean_t**2 + (0.2 * SMOOTHING) ** 2)
    return mean - slope * mean_t, slope
