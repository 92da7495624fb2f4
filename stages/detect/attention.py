"""Where and when the detector has to look, from what changed and where known objects are heading."""

from collections import deque

import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.stages.detect import regions as region_maths
from framewire.stages.track import kalman
from framewire.stages.track.tracker import Tracker

# Seconds. Distances are in sizes of an object, which is the root of its box's area.
FIRST_INTERVAL = 0.1  # between looks, while no speed is known
LONGEST_INTERVAL = 0.2
LONGEST_STRIDE = 10  # frames, so that the tracker can see past a gap at any frame rate
SWEEP_INTERVAL = 3.0  # between looks at the whole picture
MEMORY = 0.6  # how long a lost object's place is watched
STEP = 0.4  # how far objects may move between looks
MARGIN = 0.25
SHRINK = 2.0  # a region is scaled for objects at most this many times the scene's small ones
UNEXPLAINED = 0.1  # share of a patch of change that must be news for all of it to be looked at
SPREAD = 0.7  # standard deviations of a predicted position that a region allows for
SETTLED = 12  # sightings, by when even a faint object has proved itself to a tracker
WARY_INTERVAL, WARY_FOR = 0.09, 600.0  # between whole looks, and how long, after a telling label
AT_REST = 0.1  # a speed
STIRRING = 0.01  # share of a box's pixels that must change for its object to be looked at again

NOTHING = np.empty((0, 5))


class Attention:
    """Works in the pixels of the thumbnails that it is given."""

    def __init__(self, is_answered: bool, is_live: bool = False):
        self._is_answered, self._is_live = is_answered, is_live
        self._tracker = Tracker(start_score=0.2, memory=MEMORY)
        self._sent: deque[Array | None] = deque()  # the camera's move before each unanswered look
        self._reference: Array | None = None  # the picture at the last look
        self._move: Array | None = None  # the camera's, since then
        self._looked = self._swept = -np.inf
        self._interval = FIRST_INTERVAL
        self.misled = -np.inf  # when the detector last showed that this view is hard for it
        self._typical: Array | None = None  # width and height

    def choose(self, time: float, period: float, grey: Array, move: Array | None) -> Array | None:
        """This frame's regions, or None for all of it. `learn` takes the answers, in order."""
        if move is not None:
            self._move = move if self._move is None else move @ self._move
        if self._is_live and self._sent:  # the detector is behind, and another look would only wait
            return NOTHING
        is_wary = time - self.misled < WARY_FOR
        interval = min(self._interval, WARY_INTERVAL) if is_wary else self._interval
        if time + period - self._looked < min(interval, LONGEST_STRIDE * period) * 1.001:
            return NOTHING
        regions = None
        if self._reference is not None and time - self._swept < SWEEP_INTERVAL:
            regions = self._regions(time, grey, self._reference)
        if regions is None:
            self._swept = time
        elif not len(regions):
            return NOTHING
        elif is_wary:
            regions = None
        if self._is_answered:
            self._sent.append(self._move)
        else:
            regions = None  # with no word of what was found, cutting regions would lose people
        self._reference, self._move, self._looked = grey, None, time
        return regions

    def learn(self, time: float, found: Detections, regions: Array | None) -> None:
        if (move := self._sent.popleft()) is not None:
            self._tracker.follow_camera(move[:2])
        self._tracker.update(time, found, regions)
        tracks = self._tracker.tracks
        states = tracks["state"][(tracks["hits"] >= 3) & (tracks["seen"] == time)]
        if len(states):
            values = states[:, kalman.VALUE]
            speeds = kalman.speed_of(states)
            self._interval = min(LONGEST_INTERVAL, STEP / max(np.sort(speeds)[len(speeds) * 3 // 4], 1e-6))
            self._typical = np.sort(values[:, 2:], axis=0)[len(values) // 2]

    def _regions(self, time: float, grey: Array, reference: Array) -> Array | None:
        height, width = grey.shape
        changed = region_maths.changed_pixels(reference, grey, self._move)
        tracks = self._tracker.tracks
        states, last = self._tracker.predicted(time), tracks["state"]
        for move in (*self._sent, self._move):
            if move is not None:
                states, last = kalman.follow_camera(states, move[:2]), kalman.follow_camera(last, move[:2])
        values, sizes = states[:, kalman.VALUE], kalman.size_of(states[:, kalman.VALUE])
        reach = MARGIN * sizes + SPREAD * np.minimum(np.sqrt(states[:, kalman.VALUE_VARIANCE, :2]), sizes)
        known = boxes.around(values[:, :2], np.maximum(values[:, 2:], 1) + 2 * reach)
        stirs = region_maths.count_inside(changed, known) > STIRRING * sizes[:, 0] ** 2
        # Where nothing stirs as predicted, the object has stopped somewhere on the way.
        on_the_way = region_maths.union(known, boxes.around(last[:, kalman.VALUE, :2], boxes.sizes(known)))
        known = np.where(stirs[:, None], known, on_the_way)
        # An object that is new, was just missed or has just stopped is looked at until that is settled.
        stirs |= (
            (tracks["hits"] < SETTLED) | np.isfinite(tracks["missed"]) | (kalman.speed_of(states) > AT_REST)
        )
        unexplained, side = region_maths.without(changed, known[stirs]), max(width, height)
        # Smaller objects may stand in a large one's region.
        limit = (
            max(SHRINK * np.sort(sizes[:, 0])[len(sizes) // 4], region_maths.LARGE * side)
            if len(sizes)
            else 0
        )
        regions = np.vstack(
            [
                np.hstack([known, np.minimum(sizes, limit)])[stirs],
                self._around_parts(region_maths.blobs(unexplained, 5), values, side),
                _around_wholes(changed, unexplained, side),
            ]
        )
        regions[:, :4] = boxes.clipped(regions[:, :4], width, height)
        regions = regions[(boxes.sizes(regions) > 1).all(1)]
        if len(regions) > region_maths.MOST_REGIONS:
            return None
        return region_maths.merge(regions, max(width, height))

    def _around_parts(self, blobs: Array, known: Array, side: int) -> Array:
        """A change may be a part of an object, so it gets room for one as large as those near its row."""
        typical = np.tile(
            self._typical if self._typical is not None else (side / 16, side / 8), (len(blobs), 1)
        )
        if len(known):
            typical = known[np.abs(boxes.centres(blobs)[:, 1:] - known[:, 1]).argmin(1), 2:]
        size = np.sqrt(np.maximum(typical, 1).prod(1, keepdims=True))
        room = np.maximum(boxes.sizes(blobs), typical) + 2 * 1.5 * MARGIN * size
        smallest = np.minimum(
            size, np.maximum(2 * np.sqrt(boxes.areas(blobs))[:, None], region_maths.LARGE * side)
        )
        if len(known):  # enlarging is dear, so one far object is not reason enough
            usual = np.sort(kalman.size_of(known)[:, 0])[len(known) // 2]
            smallest = np.maximum(smallest, min(usual, 1.1 * region_maths.SMALL * side))
        return np.hstack([boxes.around(boxes.centres(blobs), room), smallest])


def _around_wholes(changed: Array, unexplained: Array, side: int) -> Array:
    """A large newcomer may pass over known objects, so a large patch with news in it gets one coarse look."""
    patches = region_maths.blobs(changed, 9)
    sizes = np.sqrt(boxes.areas(patches))[:, None]
    news, all_of_it = (region_maths.count_inside(mask, patches) for mask in (unexplained, changed))
    room = boxes.around(boxes.centres(patches), boxes.sizes(patches) + 2 * MARGIN * sizes)
    is_wanted = (news > UNEXPLAINED * all_of_it) & (sizes[:, 0] > 1.5 * region_maths.LARGE * side)
    return np.hstack([room, np.maximum(sizes / 2, region_maths.LARGE * side)])[is_wanted]
