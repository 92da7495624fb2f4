"""Builds the picture that is published."""

from typing import Literal

import cv2
import numpy as np

from framewire.core.arrays import Array
from framewire.core.picture import Picture
from framewire.stages.erase import cells
from framewire.stages.erase.cells import LUMA

Style = Literal["erase", "silhouette", "blur", "pixelate"]

FEATHER = 2  # cells
KEEP_GROWTH = 1.05
KEPT_COLUMNS, KEPT_ROWS = 0.6, 0.5  # shares of a box that must hold change
SCENE_BLUR, LIVE_BLUR = 1 / 150, 1 / 25  # deviations, as shares of the longer side
BLOCKS = 36  # along the longer side, at most
BLOCKS_IN_A_PERSON = 8  # from head to foot, at most
SHADOW = (0.2, 0.95)  # brightness, as a share of the plate's
SILHOUETTE, AREA = 70, 30  # brightness


def kept_cells(things: Array, changed: Array) -> Array:
    """The boxes that hold something which the plate lacks.

    A parked car is in the plate already. If its box counted, it would show whoever passes in front unseen.
    """
    solid = cells.erode(changed, 1)
    is_new = [
        solid[window].size > 0
        and solid[window].any(0).mean() > KEPT_COLUMNS - 2 / solid[window].shape[1]
        and solid[window].any(1).mean() > KEPT_ROWS - 2 / solid[window].shape[0]
        and solid[window].any()
        for window in cells.windows(things, changed.shape)
    ]
    return cells.box_mask(cells.scaled(things[np.array(is_new, bool)], KEEP_GROWTH), changed.shape)


def erase(picture: Picture, plate: Picture, hidden: Array, people: Array, kept: Array) -> None:
    """In place. People come before what is kept, and that before all else that is hidden."""
    opacity = cells.feather(hidden, FEATHER)
    if kept.any():
        plate = _with_shadows(picture, plate, hidden, people, kept)
        opacity = cv2.min(opacity, 255 - cells.feather(cells.erode(kept, 1), 1))
    cells.blend(picture, plate, cv2.max(opacity, cells.feather(people, FEATHER)))


def _with_shadows(picture: Picture, plate: Picture, hidden: Array, people: Array, kept: Array) -> Picture:
    """The plate, darkened by the shadows that kept things cast. No detail of the picture goes with them."""
    view, behind = cells.shrink(picture), cells.shrink(plate)
    ratio = (view[LUMA] + 1) / (behind[LUMA] + 1)
    is_dark = hidden & (ratio > SHADOW[0]) & (ratio < SHADOW[1]) & ~cells.grow(people, 2 * FEATHER)
    # What is dark and straight above a kept thing is more likely its rider.
    is_dark &= np.logical_or.accumulate(kept) | ~np.logical_or.accumulate(kept[::-1])[::-1]
    count, labels, stats, _ = cv2.connectedComponentsWithStats((is_dark | kept).view(np.uint8))
    # A shadow touches its owner, and is no larger.
    is_owned = 2 * np.bincount(labels[kept], minlength=count) >= stats[:, cv2.CC_STAT_AREA]
    shadow = is_dark & is_owned[labels]
    if not (shadow & ~kept).any():
        return plate
    shade = cv2.GaussianBlur(np.where(shadow, ratio, np.float32(1)), (0, 0), 1.5)
    shaded = Picture(plate.data.copy(), plate.colour)
    plane = cells.planes(shaded)[LUMA if plate.is_yuv else 0]
    shade = cv2.resize(cv2.convertScaleAbs(shade, alpha=255), plane.shape[1::-1])
    cv2.multiply(plane, shade if plate.is_yuv else cv2.merge([shade] * 3), plane, 1 / 255)
    return shaded


def obscured(picture: Picture, people: Array, blur: float) -> Picture:
    """For when no background is known: people are filled in from around them, and the rest is blurred."""
    view = cells.fill(cells.shrink(picture), ~people)
    return cells.enlarge(_blurred(view, blur * max(view.shape)), picture)


def stylise(picture: Picture, original: Array, style: Style, shapes: Array) -> None:
    """Mark, on a picture that is erased already, the `shapes` that were taken out of the `original` view."""
    rows, columns = shapes.shape
    if style == "silhouette":
        cells.blend(picture, flat(picture, SILHOUETTE), cells.feather(shapes, 1))
        return
    tallest = cv2.connectedComponentsWithStats(shapes.view(np.uint8))[2][1:, cv2.CC_STAT_HEIGHT].max()
    # In steps of a half octave, so that the blocks do not shimmer.
    block = 2 ** (np.ceil(2 * np.log2(max(max(rows, columns) / BLOCKS, tallest / BLOCKS_IN_A_PERSON, 1))) / 2)
    size = max(1, int(columns / block)), max(1, int(rows / block))
    coarse = np.array([cv2.resize(channel, size, interpolation=cv2.INTER_AREA) for channel in original])
    if style == "pixelate":
        cover = cells.enlarge(coarse, picture, cv2.INTER_NEAREST)
    else:
        cover = cells.enlarge(_blurred(coarse, 0.6), picture, cv2.INTER_CUBIC)
    cells.blend(picture, cover, cells.feather(shapes, FEATHER))


def flat(like: Picture, brightness: int) -> Picture:
    picture = Picture(np.full(like.data.shape, brightness, np.uint8), like.colour)
    if like.is_yuv:
        picture.data[like.height :] = 128
    return picture


def area_mask(polygons: list[Array], like: Picture) -> Array:
    """For each pixel. It errs outwards, by enough to cover the colour that two pixels share."""
    mask = np.zeros((like.height, like.width), np.uint8)
    for polygon in polygons:  # one at a time, or their overlaps would cancel
        cv2.fillPoly(mask, [np.rint(polygon).astype(np.int32)], (1,))
    return cells.grow(mask, 1)


def _blurred(view: Array, deviation: float) -> Array:
    return np.array([cv2.GaussianBlur(channel, (0, 0), deviation) for channel in view])
