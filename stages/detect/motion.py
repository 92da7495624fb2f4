"""The `motion` stage."""

from typing import Literal

import numpy as np

from framewire.core.arrays import Array
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Stage
from framewire.stages.detect.attention import Attention
from framewire.stages.detect.camera import CameraMotion, thumbnail

TELLING = 0.4  # a score


class Motion(Stage):
    """Chooses where and when the detector looks, and tells later stages how the camera moves."""

    needs = ("picture",)
    provides = ("regions",)

    mode: Literal["adaptive", "full"] = "adaptive"  # full looks at every pixel of every frame
    wary_of: list[str] = []  # labels that show a hard view: after one, each change gets a whole look

    @property
    def surveys(self) -> bool:
        return False  # it only describes the samples that another stage asked for

    def setup(self) -> None:
        self._camera, self._attention = CameraMotion(), Attention(self.has_feedback, self.stream.live)
        self._since = 0  # the first frame of this scene
        self._scale = np.ones(2)  # source pixels in a thumbnail's

    def survey(self, frame: Frame) -> None:
        self._watch_camera(frame)

    def surveyed(self) -> None:
        self.setup()

    def process(self, frame: Frame) -> None:
        grey, move = self._watch_camera(frame)
        if self.mode == "full":
            return
        if frame.fields.get("_cut"):
            self._attention, self._since = Attention(self.has_feedback, self.stream.live), frame.number
        regions = self._attention.choose(frame.time, 1 / self.stream.rate, grey, move)
        frame.regions = None if regions is None else regions * self._region_scale

    def awaits(self, frame: Frame) -> bool:
        return self.mode == "adaptive" and frame.examined

    def feedback(self, frame: Frame) -> None:
        if frame.number >= self._since:
            if (
                self.wary_of
                and np.isin(frame.objects.labels[frame.objects.scores >= TELLING], self.wary_of).any()
            ):
                self._attention.misled = frame.time
            frame.objects["box"] = frame.objects.boxes / self._region_scale[:4]
            regions = None if frame.regions is None else frame.regions / self._region_scale
            self._attention.learn(frame.time, frame.objects, regions)

    def flush(self, closing: Frame) -> None:
        self.setup()

    @property
    def _region_scale(self) -> Array:
        return self._scale[[0, 1, 0, 1, 1]]

    def _watch_camera(self, frame: Frame) -> tuple[Array, Array | None]:
        grey = thumbnail(frame.pixels)
        self._scale = np.divide(frame.size, grey.shape[::-1])
        move, is_cut = self._camera.step(grey)
        if is_cut:
            frame.fields["_cut"] = True
            self.totals["cuts"] += not frame.survey
        if move is not None:
            frame.fields["_camera"] = np.hstack([move[:2, :2], move[:2, 2:] * self._scale[:, None]])
            self.totals["frames_with_camera_moving"] += not frame.survey
        return grey, move
