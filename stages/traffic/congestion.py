"""The `congestion` stage. It measures in vehicle lengths, so it needs no calibration."""

from collections import deque
from typing import Any

import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Stage
from framewire.stages.traffic.shapes import Ignored, anchor, check_shapes, inside, named, travel

LEVELS = {"light": "green", "medium": "orange", "heavy": "red"}
# Vehicle lengths a second.
FREE = 1.7
CRAWL = 0.55
STILL = 0.1
DRIVEN = 0.4  # sizes from where it was first seen, which a parked car's jitter does not reach
# A queue has at least this many vehicles, which cover this share of the road between them.
QUEUE, CLOSE = 1.5, 0.1
FEWEST = 0.3  # vehicles in view on average, below which the road is empty
STICK = 1.2  # a threshold must be passed by this factor to leave a level
SURE = 0.25  # the least score of a vehicle that has not driven, which might be a road marking
CELLS = 24  # along each side of the picture
# Seconds.
SAMPLE = 0.2
SPAN = 1.0  # over which a speed is measured
WINDOW = 6.0
FIRST = 4.0  # before the first level
HOLD = 3.0  # that a new level must last
PARKED = 120.0  # that traffic flows past a place where nothing drives, longer than a red light lasts


class Congestion(Stage):
    """Calls the traffic light, medium or heavy, from its speed and from how closely it is packed."""

    needs = ("tracks",)

    ignore: Ignored = {}  # polygons whose vehicles are left out, such as a car park or the other carriageway

    def check(self) -> None:
        check_shapes("area to ignore", named(self.ignore))

    @classmethod
    def row(cls, totals: dict[str, Any]) -> dict[str, Any]:
        seconds = totals.get("seconds") or {"": 0}
        return {"level": max(seconds, key=seconds.__getitem__)}

    def setup(self) -> None:
        self._tracks: dict[int, tuple[Array, deque[tuple[float, Array]]]] = {}  # the first box, and the last
        self._samples: deque[tuple[float, Array]] = deque()  # rows of box, cell and speed
        self._driven = np.full(CELLS * CELLS, -1e18)  # when a vehicle last drove through each cell
        self._flowed = -1e18  # when one last did so freely
        self._began: float | None = None
        self._agreed = self._booked = 0.0  # when the level last fitted, and up to when its time is added

    def edited(self) -> None:
        """`ignore` is read afresh for each sample."""

    def process(self, frame: Frame) -> None:
        if self._began is None:
            self._began = self._agreed = self._booked = frame.time
        if not self._samples or frame.time - self._samples[-1][0] >= 0.99 * SAMPLE:
            self._samples.append((frame.time, self._sample(frame)))
            while self._samples[0][0] < frame.time - WINDOW:
                self._samples.popleft()
            if frame.time - self._began >= FIRST:
                self._judge(frame)
        level = frame.fields["congestion"] = self.totals.get("level")
        if level:
            frame.draw.text(f"{level} traffic", colour=LEVELS[level])

    def flush(self, closing: Frame) -> None:
        if self._samples:
            self._judge(closing)
        self.setup()

    def _sample(self, frame: Frame) -> Array:
        objects, time, rows, tracks = frame.objects, frame.time, [], {}
        extent = np.array(frame.size) if frame.picture else objects.boxes[:, 2:].max(0, initial=1)
        ignored = [polygon for polygon in named(self.ignore).values() if len(polygon) > 2]
        ids = objects.ids.tolist() if len(objects) else []
        for number, box, score in zip(ids, objects.boxes, objects.scores, strict=True):
            if inside(anchor(box.tolist(), "car"), ignored):
                continue
            first, past = tracks[number] = self._tracks.get(number) or (box, deque())
            past.append((time, box))
            while len(past) > 2 and past[1][0] <= time - SPAN:
                past.popleft()
            speed = _lengths(past[0][1], box) / (time - past[0][0]) if len(past) > 1 else np.nan
            column, row = np.clip(boxes.centres(box) / extent * CELLS, 0, CELLS - 1).astype(int)
            gone = travel(first.tolist(), box.tolist())
            if score < SURE and gone < DRIVEN:
                continue
            if speed > STILL and gone >= DRIVEN:
                self._driven[row * CELLS + column] = time
                self._flowed = time if speed > FREE / STICK and gone > 1 else self._flowed
            rows.append([*box, row * CELLS + column, speed])
        self._tracks = tracks
        return np.array(rows).reshape(-1, 6)

    def _judge(self, frame: Frame) -> None:
        totals, in_use = self.totals, self._flowed - self._driven <= PARKED
        traffic = [rows[in_use[rows[:, 4].astype(int)] | (rows[:, 5] > CRAWL)] for _, rows in self._samples]
        speeds = np.concatenate(traffic)[:, 5]
        speed = float(np.median(speeds[~np.isnan(speeds)])) if not np.isnan(speeds).all() else None
        gaps = np.concatenate([_occupancy(rows[:, :4]) for rows in traffic[::-5]])
        vehicles, occupancy = len(speeds) / len(traffic), float(gaps.mean()) if len(gaps) else 0.0
        facts = {"speed": speed and round(speed, 2), "occupancy": round(occupancy, 2)}

        previous = totals.get("level")
        level = level_of(speed, occupancy, vehicles, previous)
        if level == previous:
            self._agreed = frame.time
        elif not previous or frame.time - self._agreed >= HOLD:
            totals["level"], self._agreed = level, frame.time
            frame.event("congestion", level=level, previous=previous, **facts)
        totals.update(facts, vehicles=round(vehicles, 1))
        seconds = totals.setdefault("seconds", {})
        seconds[totals["level"]] = round(seconds.get(totals["level"], 0) + frame.time - self._booked, 3)
        self._booked = frame.time


def level_of(speed: float | None, occupancy: float, vehicles: float, previous: str | None) -> str:
    """One vehicle that stands or dawdles on an open road is no jam."""
    slack = {None: (1, 1), "light": (1 / STICK, 1 / STICK), "medium": (STICK, 1 / STICK)}
    for_medium, for_heavy = slack.get(previous, (STICK, STICK))
    if speed is None or vehicles * for_medium < FEWEST or speed > FREE * for_medium:
        return "light"
    if speed < CRAWL * for_heavy and min(vehicles / QUEUE, occupancy / CLOSE) * for_heavy >= 1:
        return "heavy"
    return "medium" if speed * for_medium > STILL else "light"


def _lengths(start: Array, end: Array) -> Any:
    """The distance between boxes' centres, in their own extent along that way.

    From above, a car that drives up the picture is twice as tall as wide. The squatter its box, the lower
    the camera, and the more of the box is the car's height and not its length.
    """
    width, height = np.moveaxis(np.maximum(boxes.sizes(start + end) / 2, 1), -1, 0)
    across, down = np.moveaxis(boxes.centres(end) - boxes.centres(start), -1, 0)
    return np.hypot(across / width, down / height / np.clip(height / width / 1.8, 0.45, 1) ** 1.5)


def _occupancy(corners: Array) -> Array:
    """For each vehicle, its length over the distance to the nearest other: 1 if they touch, 0 alone."""
    apart = _lengths(corners[:, None], corners)
    np.fill_diagonal(apart, np.inf)
    result: Array = 1 / np.maximum(apart.min(1, initial=np.inf), 1)
    return result
