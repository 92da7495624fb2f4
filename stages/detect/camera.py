"""How the camera itself moves, from corners followed across small grey pictures."""

from typing import Any

import cv2
import numpy as np

from framewire.core.arrays import Array
from framewire.core.picture import Picture

THUMBNAIL = 320  # pixels along the longer side; distances below are in these
CORNERS = 64
FEWEST_CORNERS = 8
STILL = 0.25
STILL_SHARE = 0.35  # if this many corners rest, the camera does, and what moves is a crowd
LEAST_LIKENESS = 0.5  # correlation between pictures of the same scene
FLOW: dict[str, Any] = {
    "winSize": (11, 11),
    "maxLevel": 3,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
}


def thumbnail(picture: Picture) -> Array:
    scale = min(1, THUMBNAIL / max(picture.width, picture.height))
    width, height = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    pixels = picture.planes()[0] if picture.is_yuv else picture.data
    # Averaging from twice the size calms noise at a tenth of the cost of a true average.
    small = cv2.resize(
        cv2.resize(pixels, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA
    )
    return small if picture.is_yuv else cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)


class Patches:
    """The pixels round each corner, and how much they would change if it moved by STILL."""

    def __init__(self, grey: Array, corners: Array):
        (height, width), steps = grey.shape, np.arange(-3, 4)
        x, y = (corners[:, axis, None].astype(int) + steps for axis in (0, 1))
        self._places = y.clip(0, height - 1)[:, :, None] * width + x.clip(0, width - 1)[:, None]
        self._values = grey.take(self._places).astype(np.int16)
        slopes = [np.abs(np.diff(self._values, axis=axis)).sum((1, 2)) for axis in (1, 2)]
        self._limits = STILL * np.minimum(*slopes)

    def unchanged(self, grey: Array) -> float:
        """The share of the corners that have certainly not moved."""
        changes = np.abs(grey.take(self._places) - self._values).sum((1, 2))
        return int(np.count_nonzero(changes < self._limits)) / len(changes)


class CameraMotion:
    """Each picture is compared with a key picture, not the last one, so that a slow pan adds up and shows."""

    def __init__(self) -> None:
        self._key: Array | None = None
        self._last: Array = np.empty(0)
        self._corners: Array = np.empty((0, 2), np.float32)
        self._from_key: Array = np.eye(3)
        self._patches: Patches | None = None

    def step(self, grey: Array) -> tuple[Array | None, bool]:
        """The 3×3 similarity from the last picture (None for a still camera), and whether this is a cut."""
        last, self._last = self._last, grey
        if self._key is None or grey.shape != last.shape:
            is_cut = self._key is not None
            self._make_key(grey)
            return None, is_cut
        from_key, support = self._follow(self._key, grey)
        move = from_key @ np.linalg.inv(self._from_key)
        is_still = np.array_equal(from_key, self._from_key)
        self._from_key = from_key
        if support < 0.6 or np.abs(from_key[:2, 2]).max() > 12:
            self._make_key(grey)
        if support < 0.3 and not _alike(last, grey, move):
            return None, True
        return None if is_still else move, False

    def _make_key(self, grey: Array) -> None:
        half = cv2.pyrDown(grey)
        corners = cv2.goodFeaturesToTrack(half, CORNERS, 0.01, max(half.shape) / 16)
        self._key, self._from_key = grey, np.eye(3)
        self._corners = np.empty((0, 2), np.float32) if corners is None else 2 * corners[:, 0]
        self._patches = None

    def _follow(self, key: Array, grey: Array) -> tuple[Array, float]:
        """The similarity from the key picture, and the share of corners that agree with it."""
        corners, last = self._corners, self._from_key
        if len(corners) < FEWEST_CORNERS:
            return last, 0.0
        if not last[:2, 2].any():  # most cameras rest, which a glance at the corners shows
            self._patches = self._patches or Patches(key, corners)
            if self._patches.unchanged(grey) >= STILL_SHARE:
                return last, 1.0
        expected = (corners @ last[:2, :2].T + last[:2, 2]).astype(np.float32)
        # Matched brightness, or a change of light would read as movement.
        level = cv2.convertScaleAbs(grey, alpha=(cv2.mean(key)[0] + 1) / (cv2.mean(grey)[0] + 1))
        found, status, _ = cv2.calcOpticalFlowPyrLK(key, level, corners, expected.copy(), **FLOW)
        tracked = np.asarray(status).ravel() > 0
        resting = float((tracked & (np.abs(found - expected).max(1) < STILL)).mean())
        if resting >= STILL_SHARE or tracked.sum() < FEWEST_CORNERS:
            return last, resting
        move, agree = cv2.estimateAffinePartial2D(
            corners[tracked], found[tracked], ransacReprojThreshold=0.7, maxIters=200
        )
        if move is None or agree.sum() < max(FEWEST_CORNERS, 2 * resting * len(corners)):
            return last, resting
        return np.vstack([move, [0, 0, 1]]), float(agree.sum()) / len(corners)


def _alike(last: Array, grey: Array, move: Array) -> bool:
    height, width = grey.shape
    moved = cv2.warpAffine(last, move[:2], (width, height), borderMode=cv2.BORDER_REPLICATE)
    a, b = (
        cv2.resize(image, (32, 24), interpolation=cv2.INTER_AREA).astype(float) for image in (moved, grey)
    )
    a, b, noise = a - a.mean(), b - b.mean(), 4.0  # with that variance added, two blank pictures are alike
    return bool(((a * b).mean() + noise) / np.sqrt((a.var() + noise) * (b.var() + noise)) > LEAST_LIKENESS)
