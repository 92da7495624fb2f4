"""How lines, zones and their counts are shown."""

from typing import Any

import numpy as np

from framewire.core.arrays import Array
from framewire.pipeline.frame import Frame
from framewire.stages.traffic.counter import Counter
from framewire.stages.traffic.shapes import Shape

WAYS = ("right", "down and right", "down", "down and left", "left", "up and left", "up", "up and right")


def draw(frame: Frame, counter: Counter, totals: dict[str, Any]) -> None:
    for polygon in counter.ignored:
        frame.draw.line([*polygon, polygon[0]], colour="grey")
    for zone in counter.zones:
        frame.draw.line(zone.outline, colour="blue")
        text = f"{zone.name}: {zone.totals['occupancy']} inside, {zone.totals['entries']} entered"
        frame.draw.text(text, np.maximum(min(zone.outline, key=lambda point: point[::-1]), 0), "blue")
    for name, line in counter.lines.items():
        frame.draw.text(f"{name}: {totals[name]['forward']} forward, {totals[name]['backward']} backward")
        frame.draw.line(line)
        if frame.picture:
            (middle, way), length = _forward(line, frame.size), max(frame.size) / 16
            tip, barb = middle + length * way, length / 4 * np.array([way[1], -way[0]])
            frame.draw.line([middle, tip])
            frame.draw.line([tip - length / 3 * way + barb, tip, tip - length / 3 * way - barb])
            frame.draw.line([tip + length / 3 * way], f"{name} forward")


def place(line: Shape) -> str:
    across, down = _forward(line)[1]
    way = WAYS[round(np.arctan2(down, across) / (np.pi / 4)) % 8]
    return f"at {[list(point) for point in line]}, across the main flow, and forward is {way}"


def _forward(line: Shape, size: tuple[float, float] = (np.inf, np.inf)) -> tuple[Array, Array]:
    """The middle of the longest segment in the picture, and the unit vector of forward there."""
    points = np.array(line, float)
    visible = np.clip(points, 0, size)
    index = np.hypot(*np.diff(visible, axis=0).T).argmax()
    start, along = points[index], points[index + 1] - points[index]
    along /= max(np.hypot(*along), 1e-9)
    middle = start + along * (along @ (visible[index : index + 2].mean(0) - start))
    return middle, np.array([-along[1], along[0]])
