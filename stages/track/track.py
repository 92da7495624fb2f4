"""The `track` stage."""

from collections import deque
from typing import Annotated

import numpy as np
from pydantic import Field

from framewire.core import boxes
from framewire.core.arrays import Array
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Stage
from framewire.stages.track.tracker import Tracker
from framewire.stages.track.trails import Trails

LEAST_IN_VIEW = 0.4  # share of a box


class Track(Stage):
    """Gives each object an id, and a box on every frame, also where the detector did not look."""

    needs = ("objects",)
    provides = ("tracks",)

    score: Annotated[float, Field(ge=0, lt=1)] = 0.3  # the least score that starts a track
    memory: Annotated[float, Field(gt=0, le=60)] = 1.5  # seconds that a lost object keeps its id
    lookahead: Annotated[int, Field(ge=0, le=300)] = 32  # frames held to fill gaps; 0 for a camera

    @property
    def holds(self) -> int:
        return self.lookahead if "lookahead" in self.given or not self.stream.live else 0

    def setup(self) -> None:
        self._tracker, self._trails = Tracker(self.score, self.memory), Trails()
        self._pending: deque[tuple[Trails, Array | None]] = deque()  # for each held frame
        self.totals.setdefault("tracks", 0)

    def process(self, frame: Frame) -> None:
        camera = frame.fields.get("_camera")
        if frame.fields.get("_cut"):
            self._start_afresh(frame)
        elif camera is not None:
            self._tracker.follow_camera(camera)
            self._trails.follow_camera(camera)
        if frame.examined:
            keys = self._tracker.update(frame.time, frame.objects, frame.regions)
            self._trails.add(frame.time, frame.objects, keys, self._tracker.tracks)
        self._pending.append((self._trails, camera))

    def release(self, frame: Frame) -> None:
        trails, _ = self._pending.popleft()
        objects, keys = trails.at(frame.time)
        # The trails have moved with the camera since this frame.
        if moves := [camera for owner, camera in self._pending if owner is trails and camera is not None]:
            view = np.eye(3)
            for camera in moves:
                view[:2] = camera @ view
            objects["box"] = boxes.moved(objects.boxes, np.linalg.inv(view)[:2])
        if frame.picture:
            visible = boxes.clipped(objects.boxes, *frame.size)
            in_view = boxes.areas(visible) > LEAST_IN_VIEW * boxes.areas(objects.boxes)
            objects["box"] = visible
            objects, keys = objects[in_view], keys[in_view]
        objects["box"] = objects.boxes.astype(np.float32)
        objects["id"] = np.array(
            [trails.ids.get(key) or self._new_id(trails, key) for key in keys.tolist()], int
        )
        frame.objects = objects
        is_last = trails is not (self._pending[0][0] if self._pending else self._trails)
        _announce(frame, trails.ended(is_last))

    def flush(self, closing: Frame) -> None:
        self._start_afresh(closing)

    def _new_id(self, trails: Trails, key: int) -> int:
        self.totals["tracks"] += 1
        trails.ids[key] = int(self.totals["tracks"])
        return trails.ids[key]

    def _start_afresh(self, frame: Frame) -> None:
        if not self._pending:
            _announce(frame, self._trails.ended(True))
        self._trails.end(self._tracker.tracks)
        self._tracker, self._trails = Tracker(self.score, self.memory), Trails()


def _announce(frame: Frame, ended: dict[int, str]) -> None:
    if ended:
        frame.fields["_ended"] = frame.fields.get("_ended", {}) | ended
