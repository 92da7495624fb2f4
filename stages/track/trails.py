"""Where each tracked object is on each frame: from its sightings before and after, or else by forecast."""

from collections import deque
from itertools import islice, pairwise

import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.pipeline.frame import Frame
from framewire.stages.track import kalman
from framewire.stages.track.tracker import EVIDENCE, LINGER, Tracker, joined

SMOOTHING = np.array([0.4, 0.6, 1.2, 1.05])  # seconds to each side, for centre x, centre y, width and height
COAST = 0.3  # seconds that an object keeps moving after its last sighting
LEAD = 0.1  # seconds that it is shown before its first
# A box that the picture's edge cuts has the wrong size and speed, and must not drag the whole ones.
EDGE, CUT_WEIGHT = 2.0, 0.15  # pixels; a factor


class Forecast:
    """For a stream that cannot wait: the filters' own predictions. It is used as `Trails` is."""

    def __init__(self, tracker: Tracker):
        self._tracker, self._time = tracker, 0.0
        self._latest = Detections(_key=np.empty(0, int))  # each track's last sighting

    def add(self, frame: Frame, sightings: Detections | None) -> None:
        self._time = frame.time
        if sightings:
            table = Detections.concatenate([sightings, self._latest]) if self._latest else sightings
            order = table["_key"].argsort(kind="stable")
            self._latest = table[order[table["_key"].searchsorted(self._tracker.tracks["key"], sorter=order)]]

    def next(self) -> Detections:
        tracks = self._tracker.tracks
        is_there = (tracks["missed"] > self._time) | (tracks["seen"] > self._time - LINGER)
        tracks = tracks.compress(is_there & (tracks["evidence"] >= EVIDENCE))
        objects = self._latest[self._latest["_key"].searchsorted(tracks["key"])]
        states, elapsed = tracks["state"], np.minimum(self._time - tracks["seen"], COAST)
        values = states[:, kalman.VALUE] + states[:, kalman.SPEED] * elapsed[:, None]
        objects["box"] = kalman.corners_of(values).astype(np.float32)
        return objects


class Trails:
    """Sightings have a track's `_key`, are in time order, and are kept in the first frame's pixels.

    Frames are worked out a block at a time, which costs little more than one.
    """

    def __init__(self, tracker: Tracker, block: int):
        self._tracker, self._block = tracker, block
        self._sightings, self._times = [Detections(_key=np.empty(0, int), _weight=0.0)], [np.empty(0)]
        self._lost = [tracker.lost]  # tracks that are given up, but still to be shown
        self._view: Array | None = None  # from the first frame to the latest, once the camera has moved
        self._waiting: deque[tuple[float, Array | None]] = deque()  # each frame's time and view
        self._ready: deque[Detections] = deque()

    def add(self, frame: Frame, sightings: Detections | None) -> None:
        if (camera := frame.fields.get("_camera")) is not None:
            self._view = np.vstack([camera, [0, 0, 1]]) @ (np.eye(3) if self._view is None else self._view)
        self._waiting.append((frame.time, self._view))
        if sightings is not None and len(self._tracker.lost):
            self._lost.append(self._tracker.lost)
        if sightings:
            inner = np.array([EDGE, EDGE, *np.subtract(frame.size, EDGE)]) if frame.picture else None
            is_cut = inner is not None and ((sightings.boxes - inner) * (1, 1, -1, -1) < 0).any(1)
            sightings["_weight"] = np.maximum(sightings.scores, 1e-3) * np.where(is_cut, CUT_WEIGHT, 1)
            if self._view is not None:
                sightings["box"] = boxes.moved(sightings.boxes, np.linalg.inv(self._view)[:2])
            self._sightings.append(sightings)
            self._times.append(np.full(len(sightings), frame.time))

    def next(self) -> Detections:
        """The objects of the oldest frame that has not been given yet."""
        if not self._ready:
            self._work_out(np.array([time for time, _ in islice(self._waiting, self._block)]))
        objects, (_, view) = self._ready.popleft(), self._waiting.popleft()
        if view is not None:
            objects["box"] = boxes.moved(objects.boxes, view[:2]).astype(np.float32)
        return objects

    def _work_out(self, now: Array) -> None:
        table = Detections.concatenate([part for part in self._sightings if part] or self._sightings)
        times, lost = np.concatenate(self._times), joined(self._lost)
        known = joined([lost, self._tracker.tracks])
        tracks = known.compress(known["evidence"] >= EVIDENCE)
        tracks = tracks.take(tracks["key"].argsort())
        rows = np.isin(table["_key"], tracks["key"]).nonzero()[0]
        looks, look = np.unique(times[rows], return_inverse=True)
        track = tracks["key"].searchsorted(table["_key"][rows])

        # For each frame and track, its last sighting so far and its next; lacking one, the other twice.
        before, after = np.full((2, len(looks) + 1, len(tracks)), [[[-1]], [[len(rows)]]])
        before[look + 1, track] = after[look, track] = np.arange(len(rows))
        before = np.maximum.accumulate(before)[looks.searchsorted(now, "right")]
        after = np.minimum.accumulate(after[::-1])[::-1][looks.searchsorted(now)]
        is_early, is_late = before < 0, after == len(rows)
        before, after = np.where(is_early, after, before), np.where(is_late, before, after)
        start, end = times[rows[before]] - now[:, None], times[rows[after]] - now[:, None]
        is_wanted = np.isin(table["_key"], known["key"]) & (times > now[-1] - SMOOTHING.max())
        is_wanted[rows] = times[rows] > (now[-1] + start[-1] - SMOOTHING.max())[track]
        # An object is taken to have gone half way between its last sighting and the first miss.
        shown = ~(is_late & (-start >= tracks["missed"] - now[:, None])) & (start <= LEAD)
        before, after, start, end = before[shown], after[shown], start[shown], end[shown]

        measured, weights = kalman.measure(table.boxes.take(rows, 0)), table["_weight"][rows]
        values, slopes = _fit_lines(looks, look, track, measured, weights, np.array([before, after]))
        between = (-start / np.maximum(end - start, 1e-9) * (end > start))[:, None]
        beyond = (np.minimum(-start, COAST) * (end == start))[:, None]
        objects = table[rows[np.where(-start <= end, before, after)]]
        corners = kalman.corners_of(values[0] + between * (values[1] - values[0]) + beyond * slopes[0])
        objects["box"] = corners.astype(np.float32)
        del objects.columns["_weight"]
        self._ready.extend(objects[a:b] for a, b in pairwise([0, *shown.sum(1).cumsum().tolist()]))
        self._sightings, self._times = [table[is_wanted.nonzero()[0]]], [times[is_wanted]]
        self._lost = [lost.compress(lost["missed"] > now[-1])]


def _fit_lines(
    looks: Array, look: Array, track: Array, measured: Array, weights: Array, asked: Array
) -> tuple[Array, Array]:
    """At each asked sighting, the value and slope of a line through its track's sightings near that time."""
    count = track.max(initial=0) + 1
    grid = np.zeros((4, len(looks), 2, count))
    grid[:, look, 0, track], grid[:, look, 1, track] = weights, measured.T * weights
    own, back = np.unique(asked.ravel(), return_inverse=True)
    centres, centre = np.unique(look[own], return_inverse=True)
    t, widths = looks - looks[centres, None], SMOOTHING[:, None]
    kernel = np.maximum(1 - (t / widths[:, None]) ** 2, 0)
    kernel *= kernel * kernel
    sums = np.array([kernel, kernel * t, kernel * t * t]) @ grid.reshape(4, len(looks), 2 * count)
    sums, cells = sums.reshape(3, 4, -1), centre * 2 * count + track[own]
    total, sum_t, sum_tt = sums.take(cells, 2)
    mean, mean_ty = sums[:2].take(cells + count, 2) / total
    mean_t, back = sum_t / total, back.reshape(asked.shape)
    # The added variance keeps the slope of one sighting, or of two close ones, near zero.
    slope = (mean_ty - mean_t * mean) / (sum_tt / total - mean_t**2 + (0.07 * widths) ** 2)
    return (mean - slope * mean_t).T[back], slope.T[back]
