"""Each object's way through the picture, and when it has truly crossed a line."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.stages.traffic.shapes import Box, Point, Shape, inside, offset, passes, size, travel

# In sizes of the object, the root of its box's area.
STEP = 0.1  # between the steps that are kept
MOVED = 0.6  # less than this from where it began, and it may be a parked car's jitter
CLEAR = 0.25  # past the line, for a crossing to count
CLEAR_AGAIN = 0.75  # for one that has been counted there to count as having turned back
MOST_STEPS = 300
HANDOVER = 0.6  # seconds in which a new id may take over a lost one's path
SAME_PLACE = 0.2  # IoU


class Step(NamedTuple):
    time: float
    frame: int
    box: Box
    at: Point


@dataclass
class Gate:
    """One object's dealings with one line."""

    line: Shape
    balance: int = 0  # passes forward less passes backward, since it was last clear of the line
    passed: Step | None = None  # the latest of them
    is_counted: bool = False

    def step(self, start: Step, end: Step, ignored: list[Shape]) -> None:
        for direction, share in passes(self.line, start.at, end.at):
            x, y, time = (1 - share) * np.array([*start.at, start.time]) + share * np.array(
                [*end.at, end.time]
            )
            if not inside((x, y), ignored):
                self.balance += direction
                self.passed = end._replace(time=float(time))

    def crossed(self, step: Step, is_last: bool = False) -> int:
        """1 or -1, once for each crossing. An object that is lost just past the line has crossed it too."""
        if not self.balance:
            return 0
        past = offset(self.line, step.at) / size(step.box)
        if abs(past) < (CLEAR_AGAIN if self.is_counted else 0 if is_last else CLEAR):
            return 0
        balance, self.balance = self.balance, 0
        if balance * past <= 0:  # it came back round the line's end
            return 0
        self.is_counted = True
        return 1 if past > 0 else -1


@dataclass(eq=False)
class Path:
    id: int
    label: str
    first: Step
    last: Step
    steps: deque[Step] = field(default_factory=lambda: deque(maxlen=MOST_STEPS))
    gates: dict[str, Gate] = field(default_factory=dict)
    visits: dict[str, "Visit"] = field(default_factory=dict)
    has_moved: bool = False
    has_ended: bool = False  # so its label is final

    def add(self, step: Step) -> None:
        self.last = step
        self.has_moved = self.has_moved or travel(self.first.box, step.box) >= MOVED
        if not self.steps or travel(self.steps[-1].box, step.box) >= STEP:
            self.steps.append(step)

    def recent(self, seconds: float) -> list[Step]:
        """The steps of that long, and one before."""
        found = [self.last]
        for step in reversed(self.steps):
            if found[-1].time <= self.last.time - seconds:
                break
            found.append(step)
        return found[::-1]

    def expected(self, time: float) -> Array:
        """Its box, if it went on as it did."""
        start, box = self.recent(0.4)[0], np.array(self.last.box)
        shift = boxes.centres(box) - boxes.centres(np.array(start.box))
        result: Array = box + np.tile(shift, 2) * (time - self.last.time) / max(
            self.last.time - start.time, 0.1
        )
        return result


@dataclass
class Visit:
    """One object's stay in one zone."""

    since: float
    until: float  # when it was last seen inside
    is_counted: bool = False


def successions(lost: list[Path], seen: list[Path], time: float) -> list[tuple[Path, Path]]:
    """Lost paths, each with the new one that goes on where it was heading: the tracker changed the id."""
    young = [
        path
        for path in seen
        if time - path.first.time <= HANDOVER and not any(gate.is_counted for gate in path.gates.values())
    ]
    if not (lost and young):
        return []
    overlap = boxes.iou(
        np.array([path.expected(time) for path in lost]), np.array([p.last.box for p in young])
    )
    # One that was there well before the other was lost is its neighbour.
    overlap *= np.array([[new.first.time > old.last.time - HANDOVER / 2 for new in young] for old in lost])
    return [
        (lost[row], young[column])
        for row, column in enumerate(overlap.argmax(1).tolist())
        if overlap[row, column] >= SAME_PLACE and overlap[:, column].argmax() == row
    ]
