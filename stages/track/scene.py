"""The tracks between two cuts or breaks, with their ids and labels."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from framewire.core import boxes
from framewire.core.detections import Detections
from framewire.pipeline.frame import Frame
from framewire.stages.track.recall import SECONDS, Recall
from framewire.stages.track.tracker import Tracker
from framewire.stages.track.trails import Forecast, Trails

BLOCKS = 4  # to a look-ahead, so every frame sees at least three quarters of it
LEAST_IN_VIEW = 0.4  # share of a box


def block_for(holds: int) -> int:
    """How many frames are worked out together."""
    return max(holds // BLOCKS, 1)


class Scene:
    def __init__(self, tracker: Tracker, holds: int, new_id: Callable[[], int], recall: Recall | None):
        self._tracker, self._new_id, self._recall = tracker, new_id, recall
        self._trails = Trails(tracker, block_for(holds)) if holds else Forecast(tracker)
        # All by the tracker's keys. Only a track that has been shown has an id.
        self._ids: dict[int, int] = {}
        self._votes: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._labels: dict[int, str] = {}
        self._gone: dict[int, float] = {}  # for a track that is given up, from when it is not shown

    def add(self, frame: Frame) -> None:
        if (camera := frame.fields.get("_camera")) is not None:
            self._tracker.follow_camera(camera)
            if self._recall:
                self._recall.follow_camera(camera)
        sightings = None
        if frame.examined:
            found = frame.objects
            keys = self._tracker.update(frame.time, found, frame.regions)
            sightings = Detections.from_columns(found.columns | {"_key": keys})
            for key, label, score in zip(
                keys.tolist(), found.labels.tolist(), found.scores.tolist(), strict=True
            ):
                if key >= 0:
                    self._vote(key, label, score)
            if len(lost := self._tracker.lost):
                self._gone.update(zip(lost["key"].tolist(), lost["missed"].tolist(), strict=True))
            if self._recall and frame.picture:
                self._recall.observe(frame, keys)
        self._trails.add(frame, sightings)

    def end(self) -> None:
        """No more frames will be added."""
        self._tracker.end()

    def show(self, frame: Frame) -> None:
        """Give each frame that was added its tracks, in order."""
        objects = self._trails.next()
        if frame.picture and not frame.fields.get("_unclipped"):
            visible = boxes.clipped(objects.boxes, *frame.size)
            in_view = boxes.areas(visible) > LEAST_IN_VIEW * boxes.areas(objects.boxes)
            objects["box"] = visible
            objects = objects[in_view]
        keys = objects.columns.pop("_key").tolist()
        objects["id"] = np.array([self._ids.get(key) or self._identify(key, frame.time) for key in keys], int)
        objects["label"] = np.array([self._labels[key] for key in keys], np.str_)
        frame.objects = objects
        if self._gone:
            until = frame.time - (SECONDS if self._recall else 0)
            self._finish(frame, [key for key, gone in self._gone.items() if gone <= until])

    def finish_all(self, frame: Frame) -> None:
        self._finish(frame, list(self._ids))

    def _vote(self, key: int, label: str, weight: float) -> None:
        votes = self._votes[key]
        votes[label] += weight
        if votes[label] > votes[self._labels.setdefault(key, label)]:
            self._labels[key] = label

    def _identify(self, key: int, time: float) -> int:
        gone = (old for old, since in self._gone.items() if since <= time and old in self._ids)
        if self._recall and (old := self._recall.earlier(key, gone)) is not None:
            for label, weight in self._votes[old].items():
                self._vote(key, label, weight)
            self._ids[key] = self._ids.pop(old)
        else:
            self._ids[key] = self._new_id()
        return self._ids[key]

    def _finish(self, frame: Frame, keys: list[int]) -> None:
        for key in keys:
            if key in self._ids:
                frame.fields.setdefault("_ended", {})[self._ids.pop(key)] = self._labels[key]
            del self._votes[key], self._labels[key]
            self._gone.pop(key, None)
            if self._recall:
                self._recall.forget(key)
