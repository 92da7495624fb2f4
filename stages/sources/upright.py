"""Copies a decoded frame into a picture, the way up that a player shows it."""

from dataclasses import dataclass

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.lib.stride_tricks import as_strided

from framewire.core.arrays import Array
from framewire.core.picture import Colour
from framewire.pipeline.frame import Frame
from framewire.stages.sources.clip import Decoded

# Codes of ITU-T H.273.
UNSPECIFIED = 2
MATRICES = {1, 4, 5, 6, 7, 9}
PRIMARIES = {1, *range(4, 13), 22}
TRANSFERS = {1, *range(4, 9), *range(11, 19)}


@dataclass(frozen=True)
class Orientation:
    """One of the eight ways to turn and mirror a picture: a transposition, and then flips."""

    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        # libavutil/display.h: the point (p, q) is shown at (a·p + c·q, b·p + d·q).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def copy(self, source: Array, target: Array) -> None:
        if self.transposed:
            source = cv2.transpose(source, target)
        if self.flip_x or self.flip_y:
            cv2.flip(source, -1 if self.flip_x and self.flip_y else int(self.flip_x), target)
        elif not self.transposed:
            target[:] = source


class Upright:
    """Even-sized 4:2:0 stays YUV, at 8 bits. Anything else becomes BGR."""

    def __init__(self, orientation: Orientation):
        self.orientation = orientation
        self._scaler = VideoReformatter()

    def fill(self, blank: Frame, decoded: Decoded) -> None:
        frame, blank.time, blank.fields["_duration"] = decoded
        width, height = frame.width, frame.height
        if self.orientation.transposed:
            width, height = height, width
        layout = frame.format.name
        colour = _colour(frame)
        frame.colorspace, frame.color_range, frame.color_primaries, frame.color_trc = colour
        if width % 2 or height % 2 or not layout.startswith(("yuv420p", "yuvj420p", "nv12", "nv21")):
            image = self._scaler.reformat(frame, format="bgr24", interpolation="BICUBIC", threads=1)
            colour = Colour(primaries=colour.primaries, transfer=colour.transfer)
            self.orientation.copy(image.to_ndarray(), blank.new_picture((height, width, 3), colour).data)
            return
        if layout not in ("yuv420p", "yuvj420p"):
            frame = self._scaler.reformat(frame, format="yuv420p", dst_color_range=colour.range, threads=1)
        picture = blank.new_picture((height * 3 // 2, width), colour)
        for plane, target in zip(frame.planes, picture.planes(), strict=True):
            self.orientation.copy(plane_view(plane), target)


def _colour(frame: av.VideoFrame) -> Colour:
    """The frame's tags, less those that FFmpeg's scaler refuses, which players ignore."""
    full = frame.format.name.startswith("yuvj")
    return Colour(
        frame.colorspace if frame.colorspace in MATRICES else UNSPECIFIED,
        int(ColorRange.JPEG) if full else frame.color_range,
        frame.color_primaries if frame.color_primaries in PRIMARIES else UNSPECIFIED,
        frame.color_trc if frame.color_trc in TRANSFERS else UNSPECIFIED,
    )


def plane_view(plane: VideoPlane) -> Array:
    # Rows are padded, and in a bottom-up picture their stride is negative.
    first_row = np.frombuffer(memoryview(plane), np.uint8, plane.width)
    return as_strided(first_row, (plane.height, plane.width), (plane.line_size, 1))
