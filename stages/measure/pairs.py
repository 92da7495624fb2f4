"""Which people are close to each other, and for how long."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from framewire.core.arrays import Array

Pair = tuple[int, int]

GAP_SECONDS = 1.0  # a pair that parts, or is lost, for no longer than this is in the same episode


def close_pairs(points: Array, limit: float) -> list[tuple[int, int, float]]:
    """Rows i < j that are less than `limit` apart, and how far. A row of NaN is close to none.

    Points go into squares `limit` wide, so each is compared only with those in the nine around it.
    """
    squares: dict[tuple[float, float], list[tuple[int, float, float]]] = {}
    pairs = []
    for j, (x, y) in enumerate(points.tolist()):
        if math.isfinite(x + y):
            column, row = x // limit, y // limit
            for near_column in (column - 1, column, column + 1):
                for near_row in (row - 1, row, row + 1):
                    for i, other_x, other_y in squares.get((near_column, near_row), ()):
                        if (metres := math.hypot(x - other_x, y - other_y)) < limit:
                            pairs.append((i, j, metres))
            squares.setdefault((column, row), []).append((j, x, y))
    return pairs


@dataclass
class Episode:
    """A stretch of time for which two people were close."""

    ids: Pair
    first_frame: int
    last_frame: int
    start: float
    end: float  # when the last close frame gave way to the next
    closest: float


class Episodes:
    def __init__(self, state: Iterable[list[Any]] = ()):
        self._open = {(a, b): Episode((a, b), *rest) for (a, b), *rest in state}

    def state(self) -> list[list[Any]]:
        return [list(vars(episode).values()) for episode in self._open.values()]

    def update(self, pairs: dict[Pair, float], frame: int, time: float, period: float) -> list[Episode]:
        """Take a frame's close pairs, and return the episodes that are now known to be over."""
        for ids, metres in pairs.items():
            if episode := self._open.get(ids):
                episode.last_frame, episode.end = frame, time + period
                episode.closest = min(episode.closest, metres)
            else:
                self._open[ids] = Episode(ids, frame, frame, time, time + period, metres)
        over = [ids for ids, episode in self._open.items() if time - episode.end >= GAP_SECONDS]
        return [self._open.pop(ids) for ids in over]

    def finish(self) -> list[Episode]:
        over, self._open = list(self._open.values()), {}
        return over
