"""The `background` stage."""

from collections import deque
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from framewire.core.arrays import Array
from framewire.core.detections import Detections
from framewire.core.errors import InputError
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Stage
from framewire.stages.erase import classic
from framewire.stages.erase.scene import Scene
from framewire.stages.erase.sightings import MEMORY, PEOPLE, Sightings, is_person, with_real_boxes
from framewire.stages.memory import Memory

# How far a sighting counts before and after its time: seconds or frames, whichever is longer.
PERSON_REACH, THING_REACH = (0.3, 3), (0.12, 1)
LIVE_LOOKAHEAD = 6  # frames; at 30 a second, enough to reach the next look past any that were skipped
BOXES_SCORE = 0.25  # the usual default of detectors
BLIND = (
    "The detector does not look for people, so it cannot erase them. Add person to infer's "
    f"`classes`, or give it `labels` in which people are one of: {', '.join(PEOPLE)}."
)


class Background(Stage):
    """Learns the scene without its people, and tells `erase` what in each frame is not that scene."""

    needs = ("picture",)
    provides = ("background",)
    guards = ("erased",)
    opening_samples = 20

    method: Literal["guarded", "boxes", "history", "welford"] = "guarded"  # only guarded fails closed
    settle: Annotated[float, Field(ge=1, le=86400)] = 8.0  # seconds until a still thing is background
    lookahead: Annotated[int, Field(ge=0, le=300)] = 10  # frames held to see who comes; 6 for a camera
    threshold: Annotated[float, Field(gt=0, le=100)] = 3.0  # deviations, for history and welford
    tidy: bool = False  # erode, dilate and erode the mask, for history and welford

    _scene: Scene

    @property
    def holds(self) -> int:
        if self.method != "guarded":
            return 0
        return LIVE_LOOKAHEAD if self.stream.live and "lookahead" not in self.given else self.lookahead

    @property
    def surveys(self) -> bool:
        return self.method == "guarded"

    def prepare(self) -> dict[str, Any]:
        if self.method != "guarded":
            self.notice(
                f"The method `{self.method}` can show people. Use `guarded` for video that you publish."
            )
        return {}

    def setup(self) -> None:
        self._pending: deque[tuple[Sightings, Scene]] = deque()  # for each held frame
        self._start_afresh()
        self._memory = Memory(self, "plate 1")
        self._has_broken, self._looked = False, -np.inf
        self._time = np.inf  # of the last frame released
        if self.method == "guarded" and (state := self._memory.load()):
            self._scene.restore(state)

    def survey(self, frame: Frame) -> None:
        if self.surveys:
            self._check_detector(frame)
            if frame.regions is None:
                self._scene.survey(frame.pixels, _people(frame), with_real_boxes(frame.objects).boxes)

    def surveyed(self) -> None:
        self._scene.surveyed()

    def process(self, frame: Frame) -> None:
        self._check_detector(frame)
        if self._has_broken:  # only now have the held frames left
            self._scene.interrupt()
        self._has_broken = False
        if frame.examined and self._detects:
            self._looked = frame.time
            self._sightings.add(frame.time, frame.objects, frame.regions)
        self._pending.append((self._sightings, self._scene))

    def release(self, frame: Frame) -> None:
        sightings, scene = self._pending.popleft()
        if self.method != "guarded":
            mask, plate = self._classic_update(frame, sightings)
            frame.fields["_background"] = {"plate": plate, "mask": mask}
            return
        # Where a camera's frames are dropped, a person's reach is in the frames that are left.
        self._time, gap = frame.time, frame.time - self._time if self.stream.live else 0
        people = sightings.at(frame.time, self._seconds(*PERSON_REACH, gap))
        things = sightings.at(frame.time, self._seconds(*THING_REACH))
        nearby = people.boxes[people["person"]]
        examined = np.array([[0, 0, *frame.size]]) if frame.regions is None else frame.regions
        # A detector that may be blind to people teaches nothing. No look follows a break's last frames.
        is_trusted = not self.stream.live or self.totals.get("finds_people")
        is_unchecked = self._has_broken and frame.time > self._looked
        verdict = scene.step(
            frame.time, frame.pixels, nearby, _people(frame), examined if is_trusted else examined[:0]
        )
        verdict = verdict if is_trusted else verdict._replace(changed=None)
        frame.fields["_background"] = verdict._asdict() | {
            "plate": verdict.plate and verdict.plate.data,
            "boxes": nearby,
            "things": things[~(things["person"] | is_unchecked)].columns,
        }
        self.totals["frames_with_no_background"] += verdict.changed is None
        if verdict.changed is not None and self._memory.is_due(frame.time):
            self._remember()

    def flush(self, closing: Frame) -> None:
        scene = self._scene
        self._start_afresh()
        if self.stream.live:
            self._scene, self._has_broken = scene, True

    def close(self) -> None:
        self._remember()

    def _remember(self) -> None:
        if self.stream.live and (state := self._scene.state()):
            self._memory.save(state)

    @property
    def _detects(self) -> bool:
        return self.method in ("guarded", "boxes")

    def _start_afresh(self) -> None:
        self._sightings, self._scene = Sightings(), Scene(self.settle)
        self._classic: classic.Boxes | classic.Statistics | None = None

    def _seconds(self, seconds: float, frames: int, gap: float = 0) -> float:
        return min(max(seconds, (frames + 0.5) / self.stream.rate, (frames + 0.5) * gap), MEMORY)

    def _check_detector(self, frame: Frame) -> None:
        """A detector that cannot find people would have them learnt as background."""
        if not self._detects:
            return
        classes, was_trusted = frame.fields.get("_classes"), self.totals.get("finds_people")
        if classes is None and frame.number == 1:
            raise InputError(f"The method `{self.method}` needs `infer` and `nms` before '{self.name}'.")
        # If the frame that names the classes was lost, a person who is found will do.
        finds_people = bool(
            is_person(np.array(frame.objects.labels if classes is None else classes, np.str_)).any()
        )
        if classes is not None and not finds_people:
            if frame.number == 1 or (was_trusted is None and not self.stream.resumed):
                raise InputError(BLIND)
            if was_trusted is not False:
                self.notice(f"{BLIND} Meanwhile the whole picture is blurred.")
        if self.stream.live:
            self.totals["finds_people"] = finds_people or (classes is None and bool(was_trusted))

    def _classic_update(self, frame: Frame, sightings: Sightings) -> tuple[Array, Array]:
        picture = frame.pixels
        if self._classic is None or self._classic.plate.data.shape != picture.data.shape:
            statistics = classic.History if self.method == "history" else classic.Welford
            is_boxes = self.method == "boxes"
            self._classic = classic.Boxes(picture) if is_boxes else statistics(picture, self.threshold)
        if isinstance(self._classic, classic.Boxes):
            latest = sightings.at(frame.time, 0)
            mask = self._classic.update(
                picture, latest.boxes[latest["person"] & (latest.scores >= BOXES_SCORE)]
            )
        else:
            mask = self._classic.update(picture)
            mask = classic.tidied(mask) if self.tidy else mask
        return mask, self._classic.plate.data


def _people(frame: Frame) -> Detections:
    return with_real_boxes(frame.objects[is_person(frame.objects.labels)])
