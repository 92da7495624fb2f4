"""Choosing a line across the main flow, and remembering it for a camera."""

import json
from contextlib import suppress
from pathlib import Path as File

import numpy as np

from framewire.core.errors import RunError
from framewire.core.files import write_atomically
from framewire.stages.traffic.paths import Path
from framewire.stages.traffic.shapes import Point

FORMAT = 1
SQUARE = 0.64  # a flow within 40° of an axis gets a level or an upright line


def across(paths: list[Path], width: int, height: int) -> list[Point]:
    """From edge to edge, where most paths pass. Forward is down, or else to the right."""
    trails = [np.array([step.at for step in (*path.steps, path.last)]) for path in paths]
    ways = np.array([trail[-1] - trail[0] for trail in trails])
    ways /= np.maximum(np.hypot(*ways.T), 1)[:, None] ** 0.5  # so that each counts by its length
    flow = np.linalg.svd(ways, full_matrices=False)[2][0]  # the axis, so that opposite lanes agree
    if np.abs(flow).min() < SQUARE:
        flow = np.eye(2)[np.abs(flow).argmax()]
    flow = flow * np.sign(flow[np.abs(flow).argmax()])

    middle = np.array([width, height]) / 2
    places = np.linspace(-0.8, 0.8, 65) * (np.abs(flow) @ middle)
    spans = [(trail - middle) @ flow for trail in trails]
    support = np.mean([(span.min() < places) & (places < span.max()) for span in spans], axis=0)
    # Tracks begin and end in doubt, so a place well inside a good stretch is best, and then a central one.
    support += np.convolve(support, np.hanning(17) / 8, "same") - 0.6 * np.abs(np.linspace(-1, 1, 65))
    point, along = middle + places[support.argmax()] * flow, np.array([flow[1], -flow[0]])
    with np.errstate(divide="ignore"):
        reach = np.sort([-point / along, (2 * middle - point) / along], axis=0)
    ends = np.rint([point + reach[0].max() * along, point + reach[1].min() * along]).astype(int)
    return [(x, y) for x, y in ends.tolist()]


def remember(file: File, line: list[Point], picture: tuple[int, int]) -> None:
    with suppress(OSError, RunError):  # the next run then chooses anew
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, json.dumps({"format": FORMAT, "size": picture, "points": line}).encode())


def recall(file: File, picture: tuple[int, int]) -> list[Point] | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        saved = json.loads(file.read_bytes())
        start, end = ((int(x), int(y)) for x, y in saved["points"])
        if saved["format"] == FORMAT and tuple(saved["size"]) == picture and start != end:
            return [start, end]
    return None
