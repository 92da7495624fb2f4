"""A file of detections: MOTChallenge's `det.txt`, or a table whose header names its columns."""

import csv
import re
from array import array
from collections.abc import Callable, Iterator
from itertools import chain, product
from pathlib import Path

import numpy as np

from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.core.errors import InputError
from framewire.stages.sources.mot import MOST_FRAMES, lines

MOST_BYTES = 1 << 29
MOST_IN_A_FRAME = 5000
MOST_VALUE = 1e6
MOST_HEADINGS = 20  # lines above the first row
SEPARATORS = ";\t, "  # the comma is late, as it may be a decimal point
PLACES = {"frame": 0, "left": 2, "top": 3, "width": 4, "height": 5, "score": 6}  # with no header
NAMES = {
    "frame": "frame frameid framenumber frameno framenum frameindex frameidx",
    "left": "left x1 xmin x",
    "top": "top y1 ymin y",
    "width": "width w",
    "height": "height h",
    "right": "right x2 xmax",
    "bottom": "bottom y2 ymax",
    "score": "score conf confidence",
    "label": "label class classname",
}
FORM = "Rows are: frame, id, left, top, width, height, score."


def read_detections(path: Path, notice: Callable[[str], None]) -> tuple[Array, Detections]:
    """Frame numbers, rising, and their detections. The order of the file's rows makes no difference."""
    values, labels = array("d"), dict[str, int]()
    places: dict[str, int] = {}
    for number, cells, places in _rows(path):
        try:
            frame, *rest = (_number(cells[place]) for name, place in places.items() if name != "label")
            label = cells[places["label"]].strip() if "label" in places else "object"
        except (ValueError, IndexError):
            raise InputError(f"{path}, line {number}, has a missing or unreadable number. {FORM}") from None
        if not (0 <= frame <= MOST_FRAMES and frame.is_integer() and all(abs(x) <= MOST_VALUE for x in rest)):
            raise InputError(
                f"{path}, line {number}: the frame must be a whole number up to {MOST_FRAMES:,}, "
                f"and the other numbers within ±{MOST_VALUE:,.0f}. {FORM}"
            )
        values.extend([frame, *[*rest, 1][:5], labels.setdefault(label, len(labels))])
    table = np.frombuffer(values).reshape(-1, 7)
    if "width" in places:
        table[:, 3:5] += table[:, 1:3]
    has_area = (table[:, 3:5] > table[:, 1:3]).all(1)
    if not (len(table) and has_area.all()):
        notice(
            f"{path.name} has {has_area.sum()} boxes, and {(~has_area).sum()} of no area that are left out."
        )
    if len(table) and not table[:, 0].min():
        notice(f"{path.name} counts frames from 0. They are counted from 1 in the output.")
        table[:, 0] += 1
    table = table[has_area]
    table = table[np.lexsort([*table.T[1:5], -table[:, 5], table[:, 0]])]
    if (table[MOST_IN_A_FRAME:, 0] == table[:-MOST_IN_A_FRAME, 0]).any():
        raise InputError(f"{path} has a frame with over {MOST_IN_A_FRAME:,} boxes. Leave out the weakest.")
    names = np.array(list(labels), np.str_)[table[:, 6].astype(int)]
    # MOTChallenge's top left pixel is (1, 1).
    return table[:, 0].copy(), Detections(table[:, 1:5] - 1, _chances(table[:, 5], path, notice), names)


def _rows(path: Path) -> Iterator[tuple[int, list[str], dict[str, int]]]:
    """Each row's line number and cells, and the columns' places."""
    filled = ((n, line) for n, line in enumerate(lines(path, MOST_BYTES), 1) if line.strip(SEPARATORS + '"'))
    header, separator = "", ""
    for _, (number, line) in zip(range(MOST_HEADINGS), filled, strict=False):
        if separator := next((mark for mark in SEPARATORS if _is_row(_split(line, mark))), ""):
            places = _places(_split(header, separator), len(_split(line.rstrip(SEPARATORS), separator)), path)
            for place, row in chain([(number, line)], filled):
                if row != header and row[0] != "#":
                    yield place, _split(row, separator), places
            return
        if line[0].isdigit():
            break
        header = line
    else:
        if next(filled, None) is None and (not header or "frame" in header.lower()):
            return
    raise InputError(f"{path}, line {number}, is no row of detections. {FORM}")


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:4096]], delimiter=separator, skipinitialspace=True), [])


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _is_row(cells: list[str]) -> bool:
    return sum(bool(re.fullmatch(r"[-+]?[.,]?\d[-+.,\deE]*", cell.strip())) for cell in cells) >= 5


def _places(header: list[str], count: int, path: Path) -> dict[str, int]:
    words = [re.sub(r"^bbox|^bb|^box", "", re.sub(r"[\W_]", "", cell.lower())) for cell in header]
    # MOTChallenge's own header has left and top, and also x and y for a place in the world.
    named: dict[str, int] = {}
    for name, choices in NAMES.items():
        for choice, (place, word) in product(choices.split(), enumerate(words)):
            if word == choice:
                named.setdefault(name, place)
    for size in ("width", "height"), ("right", "bottom"):
        if named.keys() >= {*(wanted := ("frame", "left", "top", *size))}:
            return {name: named[name] for name in (*wanted, "score", "label") if name in named}
    if any(PLACES.get(name, 9) != n for name, n in named.items() if n < 7) and len(words) == count:
        raise InputError(f"The header of {path} must name frame, left, top, width and height.")
    return {name: place for name, place in PLACES.items() if name != "score" or count > place}


def _chances(scores: Array, path: Path, notice: Callable[[str], None]) -> Array:
    """Scores from 0 to 1."""
    if not len(scores) or (scores.min() >= 0 and 0 < scores.max() <= 1):
        return scores
    if scores.min() == scores.max():  # such as -1, for none
        return np.ones(len(scores))
    is_percent = scores.min() >= 0 and 10 < scores.max() <= 100
    notice(f"{path.name} has scores outside 0 to 1: read as {'percent' if is_percent else 'log-odds'}.")
    return scores / 100 if is_percent else (1 + np.tanh(scores / 2)) / 2
