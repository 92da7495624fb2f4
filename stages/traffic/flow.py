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


def across(paths: list[Path], width: int, height: int) -> list[Point]:
    """From edge to edge, where most paths pass. Forward is down, or else to the right.

    It is level or upright, because a slanting one can cut off a corner and miss the lanes not yet seen.
    """
    trails = [np.array([step.at for step in (*path.steps, path.last)]) for path in paths]
    travelled = np.sum([np.abs(trail[-1] - trail[0]) for trail in trails], axis=0)
    axis = int((travelled / (width, height)).argmax())
    places = np.linspace(0.1, 0.9, 65) * (width, height)[axis]
    spans = [trail[:, axis] for trail in trails]
    support = np.mean([(span.min() < places) & (places < span.max()) for span in spans], axis=0)
    # Tracks begin and end in doubt, so a place well inside a good stretch is best, and then a central one.
    support += np.convolve(support, np.hanning(17) / 8, "same") - 0.6 * np.abs(np.linspace(-1, 1, 65))
    place = round(places[support.argmax()])
    return [(0, place), (width, place)] if axis else [(place, height), (place, 0)]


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
