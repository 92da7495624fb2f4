"""Region maths: rows of x1, y1, x2, y2 and the size of the smallest object expected inside."""

import cv2
import numpy as np

from framewire.core import boxes
from framewire.core.arrays import Array

CHANGE = 12  # grey levels, in a picture of ordinary contrast
ORDINARY_CONTRAST = 40  # standard deviation
FEWEST_PIXELS = 5
MOST_REGIONS = 256
SMALL, LARGE = 1 / 32, 1 / 13  # sizes of objects, as shares of the picture's longer side


def changed_pixels(before: Array, grey: Array, move: Array | None) -> Array:
    """A mask of what differs, once `before` is moved with the camera. What has come into view counts too."""
    threshold = CHANGE * np.clip(cv2.meanStdDev(grey)[1].item() / ORDINARY_CONTRAST, 0.35, 1)
    if move is None:
        return cv2.compare(cv2.absdiff(before, grey), threshold, cv2.CMP_GT)
    # The camera's move is known only to about a pixel, so a value is new if no neighbour had it.
    size, near = grey.shape[::-1], np.ones((3, 3), np.uint8)
    low = cv2.warpAffine(cv2.erode(before, near), move[:2], size, borderValue=(255,))
    high = cv2.warpAffine(cv2.dilate(before, near), move[:2], size, borderValue=(0,))
    return cv2.compare(cv2.max(cv2.subtract(low, grey), cv2.subtract(grey, high)), threshold, cv2.CMP_GT)


def count_inside(mask: Array, corners: Array) -> Array:
    """How many of the mask's pixels are set in each box."""
    sums = cv2.integral(mask // 255)
    x1, y1, x2, y2 = boxes.clipped(corners, *mask.shape[::-1]).round().astype(int).T
    result: Array = sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]
    return result


def without(mask: Array, corners: Array) -> Array:
    mask = mask.copy()
    for x1, y1, x2, y2 in np.maximum(corners, 0).round().astype(int).tolist():
        mask[y1:y2, x1:x2] = 0
    return mask


def blobs(mask: Array, gap: int) -> Array:
    """Boxes round the patches of a mask. Patches less than `gap` apart are one."""
    grown = cv2.dilate(mask, np.ones((gap, gap), np.uint8))
    outlines, _ = cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    found = np.array([cv2.boundingRect(outline) for outline in outlines], float).reshape(-1, 4)
    found[:, 2:] += found[:, :2]
    result: Array = found[count_inside(mask, found) >= FEWEST_PIXELS]
    return result


def merge(regions: Array, side: int) -> Array:
    """Join regions wherever one costs about as much as two. `side` is the picture's longer side."""
    regions, alive = regions.copy(), np.ones(len(regions), bool)

    def savings(some: Array) -> Array:
        apart = _cost(some, side)[:, None] + _cost(regions, side)
        return np.where(alive, 1.1 * apart - _cost(union(some[:, None], regions), side), -1)

    saving = savings(regions)
    np.fill_diagonal(saving, -1)
    while saving.size:
        first, second = divmod(int(saving.argmax()), len(regions))
        if saving[first, second] < 0:
            break
        regions[first], alive[second] = union(regions[first], regions[second]), False
        saving[first] = saving[:, first] = savings(regions[first : first + 1])[0]
        saving[second] = saving[:, second] = saving[first, first] = -1
    return regions[alive]


def union(a: Array, b: Array) -> Array:
    joined: Array = np.minimum(a, b)
    joined[..., 2:4] = np.maximum(a[..., 2:4], b[..., 2:4])
    return joined


def _cost(regions: Array, side: int) -> Array:
    """The pixels that a typical detector would spend: it shrinks large objects and enlarges small ones."""
    size = regions[..., 4] / side
    scale = np.where(size < SMALL, 1.5 * SMALL / np.maximum(size, SMALL / 4), LARGE / np.maximum(size, LARGE))
    result: Array = boxes.areas(regions) * scale**2
    return result
