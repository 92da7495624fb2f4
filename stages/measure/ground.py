"""The `ground` stage: gives each object its position on the floor, in metres."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from framewire.core.arrays import Array
from framewire.core.errors import InputError, RunError
from framewire.core.files import write_atomically
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Location, Stage
from framewire.stages.measure.bodies import Bodies
from framewire.stages.measure.calibration import Calibration
from framewire.stages.measure.camera import View, feet_of, mapped
from framewire.stages.measure.finder import FloorFinder
from framewire.stages.measure.movement import Movement
from framewire.stages.measure.outline import is_same_view, outline
from framewire.stages.measure.points import from_points, homography
from framewire.stages.measure.rules import SizeRule, by_one_scale
from framewire.stages.memory import Memory

FILE = "calibration.json"
LEAST_SAMPLE_SCORE = 0.4
MOST_FOCAL_DOUBT = 0.25
GLANCE_SECONDS = 1.0  # between looks at a live picture's outline
QUIET_SECONDS = 2.0  # before blaming a lack of people: the camera may turn out to be moving

FALLBACK = "so distances come from each person's size in the picture, and are rougher"
TOO_FEW = f"Too few people have been seen whole, near and far, to find the floor, {FALLBACK} until then."
MOVED = f"The camera moved or the view changed, {FALLBACK} until it rests and the floor is found again."
ONE_WAY = (
    "People walked too little, or in too few directions, to show the lens's focal length, so distances "
    "towards the camera may be off by a quarter or more. The option 'points' fixes that."
)

Point = tuple[float, float]


class Ground(Stage):
    """Places each object on the floor, in metres. Finds the floor from the people who walk on it."""

    needs = ("objects", "tracks")
    provides = ("ground",)

    mode: Literal["plane", "scale"] = "plane"  # scale: one scale for the whole picture, with no perspective
    mean_height: Annotated[float, Field(ge=0.5, le=2.5)] = 1.7  # of the people in view, in metres
    points: list[tuple[Point, Point]] = []  # four or more of [[pixel x, pixel y], [floor x, floor y]]
    calibration: Location | None = None  # the calibration.json of an earlier run with the same camera

    def check(self) -> None:
        ways = {"mode: scale": self.mode == "scale", "points": self.points, "calibration": self.calibration}
        if len(chosen := [f"'{way}'" for way, value in ways.items() if value]) > 1:
            raise InputError(f"{' and '.join(chosen)} each say how to measure the floor. Keep only one.")
        if self.points or "points" in self.given:
            homography(*self._points())

    def prepare(self) -> dict[str, Any]:
        if self.calibration:
            Calibration.read(Path(self.calibration))
        return {}

    @property
    def surveys(self) -> bool:
        return self.mode == "plane" and not self.points and not self.calibration

    @property
    def writes(self) -> tuple[str, ...]:
        return (FILE,) if self.mode == "plane" else ()

    def setup(self) -> None:
        self._view: View | None = None
        self._saved: Calibration | None = None
        self._told: set[str] = set()
        self._rough_since: float | None = None  # when someone was first placed with no floor
        self._sampling = self.surveys
        self.totals.setdefault("frames_by_method", {})
        self._memory = Memory(self, "floor 1")
        self._outline: Array | None = None  # of the live picture that the floor belongs to
        self._aside: FloorFinder | None = None  # from before a break, until the view proves to be the same
        self._glance_at, self._has_broken = -np.inf, False

    def edited(self) -> None:
        self.totals.pop("points_size", None)
        self._told, self._view, self._aside, self._outline = set(), None, None, None

    def survey(self, frame: Frame) -> None:
        # After a move, samples are not of the view that the run starts with.
        if self._view:
            self._sampling &= self._view == self._view_of(frame) and not self._has_moved(frame)
        elif self._sampling:
            self._start(self._view_of(frame))
        if self._sampling:
            objects = frame.objects
            sure = (objects.labels == "person") & (objects.scores >= LEAST_SAMPLE_SCORE)
            self._finder.evidence.sample(objects.boxes[sure])

    def surveyed(self) -> None:
        if self._view:
            self._look_anew(self._view)
            self._finder.fit()

    def process(self, frame: Frame) -> None:
        objects, view = frame.objects, self._view_of(frame)
        people = objects.labels == "person"
        if self.mode == "scale":
            method, positions = "scale", by_one_scale(objects.boxes, people, view, self.mean_height)
        else:
            self._follow_camera(frame, view)
            positions = self._place(frame, people)
            method = self._method()
        objects["ground"] = positions.round(3)
        self.totals["method"] = method
        counts = self.totals["frames_by_method"]
        counts[method] = counts.get(method, 0) + 1

    def close(self) -> None:
        self._remember()

    def flush(self, closing: Frame) -> None:
        self._has_broken = True
        if self._rough_since is not None:
            self._tell(TOO_FEW)
        if self._saved and self._saved.camera.focal_doubt > MOST_FOCAL_DOUBT:
            self._tell(ONE_WAY)

    def _points(self) -> tuple[Array, Array]:
        points = np.array(self.points, float).reshape(-1, 2, 2)
        return points[:, 0], points[:, 1]

    def _view_of(self, frame: Frame) -> View:
        return View(*frame.size, self.stream.aspect)

    def _given(self, view: View) -> Calibration | None:
        if self.points:
            size = view.width, view.height
            if self.stream.live:  # the camera may have another size by the time of a restart
                size = self.totals.setdefault("points_size", list(size))
            return from_points(*self._points(), View(*size, view.aspect)).resized(view)
        if not self.calibration:
            return None
        saved = Calibration.read(Path(self.calibration))
        given, other = saved.resized(view), saved.camera.view
        if not given:
            raise InputError(
                f"{self.calibration} is for a {other.width}×{other.height} picture, and this one has "
                f"another shape, {view.width}×{view.height}. Leave 'calibration' out to calibrate anew."
            )
        return given

    def _start(self, view: View) -> None:
        try:
            given = self._given(view)
        except InputError as error:
            if not self.totals["frames_by_method"]:
                raise
            given = None
            self.notice(f"{error} Meanwhile the floor is found from the people on it.")
        self._finder = FloorFinder(view, self.mean_height, given)
        self._look_anew(view)
        self._glance_at, self._has_broken = -np.inf, False
        if not given and (state := self._memory.load()):
            self._aside, self._outline = FloorFinder(view, self.mean_height, None), state["outline"]
            self._aside.restore(state)

    def _glance(self, frame: Frame, view: View) -> None:
        """Nothing reports a move that is made while a camera or the program is down, so compare pictures."""
        if self._has_broken and self._finder.floor and self._outline is not None:
            self._aside, self._finder = self._finder, FloorFinder(view, self.mean_height, self._finder.given)
            self._finder.restart(frame.time)
        elif frame.time < self._glance_at:
            return
        self._glance_at, now = frame.time + GLANCE_SECONDS, outline(frame.pixels)
        if (aside := self._aside) and aside.floor and self._outline is not None:
            if aside.view == view and is_same_view(self._outline, now):
                self._finder = aside
            elif self._has_broken and now is not None:
                self._tell(MOVED)
        if self._finder.floor:
            self._aside, self._outline = None, now
            if self._memory.is_due(frame.time):
                self._remember()

    def _remember(self) -> None:
        if self._outline is not None and self._finder.floor and not (self._aside or self._finder.uses_given):
            self._memory.save(self._finder.state() | {"outline": self._outline})

    def _look_anew(self, view: View) -> None:
        self._view = view
        self._movement = Movement(view)
        self._bodies = Bodies(view, self.mean_height)
        self._rule = SizeRule(view, self.mean_height)

    def _has_moved(self, frame: Frame) -> bool:
        return self._movement.update(frame.fields.get("_camera"), bool(frame.fields.get("_cut")), frame.time)

    def _follow_camera(self, frame: Frame, view: View) -> None:
        if not self._view:
            self._start(view)
        elif view != self._view:
            self._finder.resize(view, frame.time)
            self._look_anew(view)
            if not self._finder.floor:
                self._tell(MOVED)
        elif self._has_moved(frame):
            self._tell(MOVED)
            if self._finder.floor or frame.fields.get("_cut"):
                self._rule = SizeRule(view, self.mean_height)
            if frame.fields.get("_cut"):
                self._bodies = Bodies(view, self.mean_height)
            self._finder.restart(frame.time)
            self._outline = self._outline if self._aside else None
        if self.stream.live and frame.pixels.has_pixels:
            self._glance(frame, view)
            self._has_broken = False

    def _place(self, frame: Frame, people: Array) -> Array:
        objects, finder = frame.objects, self._finder
        boxes, ids = objects.boxes[people], objects.ids[people] if len(objects) else np.empty(0, int)
        if not self._movement.moving:
            finder.follow(boxes, ids, frame.time)
        floor = finder.floor
        feet, heights = feet_of(objects.boxes), np.full(len(objects), np.nan)
        camera = floor.camera if floor else None
        feet[people], heights[people] = self._bodies.locate(boxes, ids, frame.time, camera)
        if self._rough_since is not None and (floor or frame.time - self._rough_since >= QUIET_SECONDS):
            self._tell(TOO_FEW)
        if not floor:
            if len(boxes) and self._rough_since is None:
                self._rough_since = frame.time
            if (step := frame.fields.get("_camera")) is not None:
                self._rule.move(step)
            self._rule.observe(feet[people], heights[people], frame.time)
            return self._rule.place(feet, heights)
        if floor is not self._saved:
            with suppress(*[RunError] * self.stream.live):  # a full disk must not stop a camera's analysis
                write_atomically(self.stream.folder / FILE, floor.to_json())
            self._saved = floor
        return mapped(floor.to_floor, feet)

    def _method(self) -> str:
        if self._finder.uses_given:
            return "points" if self.points else "saved"
        return "walkers" if self._finder.floor else "sizes"

    def _tell(self, text: str) -> None:
        if not self._told & {text, MOVED}:
            self._told.add(text)
            self.notice(text)
