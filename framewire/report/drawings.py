"""The report's SVG: bar charts, and pictures with marks, heat or a floor grid on them."""

from base64 import b64encode
from collections import Counter
from typing import Any

import cv2
import numpy as np

from framewire.report.figures import CELL, Timeline
from framewire.report.logs import Record
from framewire.report.markup import Html, moment, shown, tag
from framewire.stages.measure.grid import grid_lines

HEAT_SIDE = 128


def chart(title: str, note: str, timeline: Timeline, bars: dict[int, tuple[float, float]]) -> Html:
    """Each bar has a value and a paler peak. A bar that is absent is a time with no frames."""
    values = [0, *(value for bar in bars.values() for value in bar)]
    top, span = max(values), (max(values) - min(values)) or 1

    def rect(style: str, at: int, value: float) -> Html:
        y, height = (top - max(value, 0)) / span, abs(value) / span
        tip = tag("title", f"{moment(timeline.clock, timeline.start + at * timeline.width)}: {shown(value)}")
        return tag(f"rect.{style}", tip, x=at + 0.06, width=0.88, y=f"{y:.3f}", height=f"{height:.3f}")

    shapes = [tag("rect.gap", x=at, width=1, height=1) for at in range(timeline.bars) if at not in bars]
    shapes += [rect("peak", at, peak) for at, (value, peak) in bars.items() if peak > value]
    shapes += [rect("", at, value) for at, (value, _) in bars.items() if value]
    box = f"0 0 {timeline.bars} 1"
    return tag(
        "figure",
        tag("figcaption", tag("b", title), f" {note}; highest {shown(top)}"),
        tag("svg.chart", shapes, viewBox=box, preserveAspectRatio="none", role="img", aria_label=title),
        tag("div.axis", [tag("span", moment(timeline.clock, at)) for at in (timeline.first, timeline.last)]),
    )


def picture(snapshot: Record, caption: Any, *layers: Any) -> Html:
    """Layers are in source pixels."""
    (width, height), aspect = snapshot["size"], snapshot.get("aspect", 1)
    size = {"width": width, "height": height}
    base = (
        _image("jpeg", snapshot["jpeg"], size) if "jpeg" in snapshot else tag("rect", **size, fill="#dde2e9")
    )
    inner = tag("svg", base, layers, **size)  # clips them to the picture
    whole = tag("g", inner, transform=f"scale({aspect} 1)")
    svg = tag(
        "svg.picture", whole, viewBox=f"0 0 {width * aspect} {height}", role="img", aria_label="The scene"
    )
    return tag("figure", svg, tag("figcaption", caption))


def outline(points: Any, colour: Any, text: str = "", box: bool = False) -> Html | None:
    if None in (value for point in points for value in point) or (box and len(points) != 2):
        return None
    if box:
        (x1, y1), (x2, y2) = points
        points = (x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return tag(
        "polyline", text and tag("title", text), points=path, stroke="rgb({2},{1},{0})".format(*colour)
    )


def heat(cells: Counter[tuple[int, int]], width: int, height: int) -> Html:
    shape = [max(round(HEAT_SIDE * side / max(width, height)), 1) for side in (height, width)]
    places = ((np.array(list(cells), float)[:, ::-1] + 0.5) * CELL / (height, width)).clip(0, 1)
    counts = np.histogramdd(places, shape, [(0, 1), (0, 1)], weights=list(cells.values()))[0]
    blurred = cv2.GaussianBlur(counts, (0, 0), 1.6)
    level = np.sqrt(blurred / blurred.max())  # else one spot where someone stands outshines every path
    colours = cv2.applyColorMap((30 + level * 210).astype(np.uint8), cv2.COLORMAP_TURBO)
    png = cv2.imencode(".png", np.dstack([colours, (level * 700).clip(0, 185).astype(np.uint8)]))[1]
    return _image("png", b64encode(png.tobytes()).decode(), {"width": width, "height": height})


def floor_grid(calibration: Record, width: int, height: int) -> list[Html | None]:
    """Lines a metre apart, around the floor near the bottom of the picture."""
    to_floor = np.array(calibration["to_floor"]) * [*np.divide(calibration["size"], (width, height)), 1]
    return [outline([line[:2], line[2:]], (255, 255, 255)) for line in grid_lines(to_floor, (width, height))]


def _image(kind: str, data: str, size: dict[str, int]) -> Html:
    return tag("image", href=f"data:image/{kind};base64,{data}", preserveAspectRatio="none", **size)
