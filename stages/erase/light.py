"""Changes of light or exposure that affect the whole picture."""

from typing import NamedTuple

import numpy as np

from framewire.core.arrays import Array
from framewire.core.picture import Picture
from framewire.stages.erase import cells
from framewire.stages.erase.cells import LUMA

STRIDE = 5  # cells between those that are compared
FEWEST_CELLS = 50
SLIGHT = 1.5  # levels; less is left to the plate's running average
LEAST_CORRELATION = 0.9
MOST_GAIN = 8.0
TOLERANCE, LEAST_TOLERANCE = 11.0, 5.0  # levels
ORDINARY_CONTRAST = 40  # standard deviation


class Light(NamedTuple):
    gain: float
    offsets: Array  # for each channel of a view

    def on_view(self, view: Array) -> Array:
        result: Array = view * np.float32(self.gain) + self.offsets[:, None, None]
        return result

    def apply(self, picture: Picture) -> None:
        """In place, on float pixels."""
        for index, plane in enumerate(cells.planes(picture)):
            plane *= np.float32(self.gain)
            plane += self.offsets[index] if picture.is_yuv else self.offsets


def tolerance(view: Array) -> float:
    """The largest difference that still counts as none. It is less in a dim or hazy picture."""
    contrast = float(view[LUMA, ::STRIDE, ::STRIDE].std())
    return min(max(TOLERANCE * contrast / ORDINARY_CONTRAST, LEAST_TOLERANCE), TOLERANCE)


def change_of_light(before: Array, after: Array, usable: Array) -> Light | None:
    """None if there is next to none, or if most of the picture is not the same scene in another light."""
    old, new = (view[:, ::STRIDE, ::STRIDE].reshape(3, -1) for view in (before, after))
    chosen = usable[::STRIDE, ::STRIDE].ravel() & (np.maximum(old[LUMA], new[LUMA]) < 250)
    old, new = old.compress(chosen, 1), new.compress(chosen, 1)
    steps = new - old
    most_one_way = max(np.count_nonzero(sign * channel >= SLIGHT) for channel in steps for sign in (1, -1))
    if old.shape[1] < FEWEST_CELLS or 2 * most_one_way < old.shape[1]:
        return None
    x, y = old[LUMA], new[LUMA]
    gain, offset = np.median(y / np.maximum(x, 1)), 0.0
    for _ in range(3):
        error = np.abs(y - gain * x - offset)
        fits = error <= 2.5 * np.median(error) + 1
        # A ratio of deviations, as least squares would flatten the plate a little at each change.
        gain = (y[fits].std() + 0.01) / (x[fits].std() + 0.01)
        offset = y[fits].mean() - gain * x[fits].mean()
    if np.mean(np.abs(y - gain * x - offset) < TOLERANCE) < 0.6 or not 1 / MOST_GAIN < gain < MOST_GAIN:
        return None
    if correlation(x[fits], y[fits]) < LEAST_CORRELATION:
        return None
    return Light(float(gain), np.median(new[:, fits] - gain * old[:, fits], axis=1).astype(np.float32))


def correlation(a: Array, b: Array) -> Array:
    """Along the last axis. It is 0 where either side is flat."""
    a, b = a - a.mean(-1, keepdims=True), b - b.mean(-1, keepdims=True)
    result: Array = (a * b).mean(-1) / np.sqrt((a * a).mean(-1) * (b * b).mean(-1) + 1)
    return result
