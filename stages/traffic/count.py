"""The `count` stage."""

from pathlib import Path as File
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from framewire.core.errors import InputError
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Areas, Lines, Location, Stage
from framewire.stages.measure.calibration import Calibration
from framewire.stages.measure.camera import View
from framewire.stages.measure.points import homography
from framewire.stages.traffic import flow, overlay
from framewire.stages.traffic.counter import Counter
from framewire.stages.traffic.paths import Path, Step
from framewire.stages.traffic.shapes import (
    Ignored,
    Point,
    Shape,
    check_in_view,
    check_shapes,
    inside,
    named,
)
from framewire.stages.traffic.sheets import DIRECTIONS, LATE, Sheets
from framewire.stages.traffic.speed import Speedometer
from framewire.stages.traffic.zones import BLANK, Zone

MAIN = "main"
ENOUGH_PATHS = 6  # whole ones, to choose a line by
# Seconds.
LONGEST_CHOICE = 15.0  # from when something first moves
LABEL_WAIT = {False: 300.0, True: 10.0}  # that a row waits for its final type, in a file and live
SPEED_SPAN = 1.0


class Count(Stage):
    """Counts the objects that cross lines, by direction and type, and those in zones."""

    needs = ("tracks",)

    lines: Lines = {}  # by name, two or more points each; with none, `main` is chosen across the main flow
    zones: Areas = {}  # by name, polygons whose occupancy, entries and dwell time are measured
    ignore: Ignored = {}  # polygons in which nothing counts, by name or as a list
    interval: Annotated[float, Field(ge=1, le=86400)] = 60.0  # seconds for each row of counts.csv
    points: list[
        tuple[Point, Point]
    ] = []  # for speeds: four or more [[pixel x, pixel y], [floor x, floor y]]
    calibration: Location | None = None  # for speeds: a calibration.json that `ground` wrote for this camera

    def check(self) -> None:
        for kind, shapes in self._shapes.items():
            check_shapes(kind, shapes)
        for name in self.lines:
            if name in ("zones", "recording_paused", "unrecorded_rows") or name[:1] in "_":
                raise InputError(f"A line cannot be called '{name}'. Give it another name.")
        if self.points and self.calibration:
            raise InputError("'points' and 'calibration' each say how to measure the floor. Keep only one.")
        if self.points:
            homography(*np.array(self.points, float).swapaxes(0, 1))

    def prepare(self) -> dict[str, Any]:
        if self.calibration:
            Calibration.read(File(self.calibration))
        return {}

    @property
    def writes(self) -> tuple[str, ...]:
        prefix = "" if self.name == "count" else f"{self.name}-"
        return f"{prefix}counts.csv", f"{prefix}crossings.csv"

    @classmethod
    def row(cls, totals: dict[str, Any]) -> dict[str, Any]:
        lines = {name: each for name, each in totals.items() if isinstance(each, dict) and "by_label" in each}
        lines.pop("zones", None)
        row = {f"{name}_{way}": each[way] for name, each in lines.items() for way in DIRECTIONS}
        row |= {f"{name}_{label}": n for name, each in lines.items() for label, n in each["by_label"].items()}
        return row | {f"{name}_entries": each["entries"] for name, each in totals.get("zones", {}).items()}

    def setup(self) -> None:
        # A camera's calibration may be drawn later, and the file's columns cannot change then.
        has_speed = bool(self.points or self.calibration or self.stream.live)
        self._sheets = Sheets(self, has_speed)
        self._counter = Counter(self._count)
        self._crossers: dict[int, Path] = {}  # by the id in each waiting row
        self._movers: dict[Path, None] = {}  # in order, while a line is still to be chosen
        self._size: tuple[int, int] | None = None
        self._speedometer: Speedometer | None = None
        self._is_running = self.stream.resumed
        self._apply()

    def edited(self) -> None:
        try:
            self.check()
        except InputError as error:
            self.notice(f"{error} Until then, counting goes on as before.")
            return
        self._apply()
        self._size = None

    def process(self, frame: Frame) -> None:
        if frame.picture and frame.size != self._size:
            self._fit(frame.size)
        self._is_running = True
        self._sheets.tick(frame.time, frame.fields.get("wall_time"), self.interval)
        if frame.fields.get("_cut"):
            self._counter.end_all(frame)
        paths = self._counter.update(frame)
        if not self._counter.lines:
            self._await_flow(frame)
        if self._speedometer:
            frame.objects["speed_kmh"] = np.array([self._speed(path) for path in paths], float)
        self._write(frame.time - LABEL_WAIT[self.stream.live])
        overlay.draw(frame, self._counter, self.totals)

    def flush(self, closing: Frame) -> None:
        self._counter.take_final_labels(closing)
        if self._movers:
            self._choose_line(closing)
        self._counter.end_all(closing)
        self._write(np.inf)

    def close(self) -> None:
        self._sheets.close()
        if not self._counter.lines and self._is_running:
            self.notice("Nothing moved, so no line was chosen and the counts are zero.")

    @property
    def _shapes(self) -> dict[str, dict[str, list[Point]]]:
        return {"line": self.lines, "zone": self.zones, "area to ignore": named(self.ignore)}

    def _apply(self) -> None:
        counter, totals = self._counter, self.totals
        counter.ignored = list(named(self.ignore).values())
        counter.zones = [
            Zone(name, polygon, totals.setdefault("zones", {}).setdefault(name, dict(BLANK)))
            for name, polygon in self.zones.items()
        ]
        names = self.lines or [MAIN]
        for name, line in list(totals.items()):  # a line that has gone stays only if it counted something
            if name not in names and isinstance(line, dict) and line.get("by_label") == {}:
                del totals[name]
        for name in names:
            totals.setdefault(name, {"forward": 0, "backward": 0, "by_label": {}})
        chosen = totals.get(MAIN, {}).get("chosen_for")
        self._use(self.lines or ({MAIN: totals[MAIN]["points"]} if chosen else {}))
        if MAIN in self.lines:
            totals[MAIN].pop("chosen_for", None)

    def _use(self, lines: dict[str, list[Point]]) -> None:
        self._counter.lines = {name: [(x, y) for x, y in line] for name, line in lines.items()}
        for name, line in lines.items():
            self.totals[name]["points"] = [list(point) for point in line]
            self._movers = {}

    def _fit(self, size: tuple[int, int]) -> None:
        """What needs the picture's size. A camera that is running is not stopped by a misfit."""
        self._size, self._speedometer = size, None
        if not self.lines:
            if old := self.totals[MAIN].get("chosen_for"):
                self._adopt((np.divide(size, old) * self.totals[MAIN]["points"]).round().tolist())
            elif (file := self._memory) and (line := flow.recall(file, size)):
                self._adopt(line)
                self.notice(f"No line was given, so '{MAIN}' is {overlay.place(line)}, as in the last run.")
        try:
            if self.points or self.calibration:
                self._speedometer = Speedometer(
                    self.points, self.calibration, View(*size, self.stream.aspect)
                )
            for kind, shapes in self._shapes.items():
                check_in_view(kind, shapes, *size)
        except InputError as error:
            if not self._is_running:
                raise
            self.notice(str(error))

    @property
    def _memory(self) -> File | None:
        return (
            self.stream.memory / f"{self.name}-line.json" if self.stream.live and self.stream.memory else None
        )

    def _await_flow(self, frame: Frame) -> None:
        paths, ignored = self._counter.paths, self._counter.ignored
        self._movers |= {p: None for p in paths.values() if p.has_moved and not inside(p.last.at, ignored)}
        if self._movers:
            waited = frame.time - next(iter(self._movers)).first.time
            whole = sum(paths.get(path.id) is not path for path in self._movers)
            is_late = frame.number > 0.6 * (self.stream.length or np.inf)  # a short clip's video shows it too
            if whole >= ENOUGH_PATHS or is_late or (whole and waited > LONGEST_CHOICE) or waited > 60:
                self._choose_line(frame)

    def _choose_line(self, frame: Frame) -> None:
        movers = list(self._movers)
        size = self._size or tuple(
            np.max([path.last.box[2:] for path in movers], axis=0).astype(int).tolist()
        )
        whole = [path for path in movers if self._counter.paths.get(path.id) is not path]
        line = flow.across(whole if len(whole) >= ENOUGH_PATHS / 2 else movers, *size)
        self._size = size
        self._adopt(line)
        self.notice(
            f"No line was given, so '{MAIN}' is {overlay.place(line)}. Set {self.name}.lines to move it."
        )
        if self._memory:
            flow.remember(self._memory, line, size)
        self._counter.replay(frame, list(dict.fromkeys([*movers, *self._counter.paths.values()])))

    def _adopt(self, line: Shape) -> None:
        self._use({MAIN: [(int(x), int(y)) for x, y in line]})
        self.totals[MAIN]["chosen_for"] = list(self._size or ())

    def _speed(self, path: Path) -> float | None:
        return self._speedometer.kmh(path.recent(SPEED_SPAN)) if self._speedometer else None

    def _count(self, frame: Frame, path: Path, line: str, sign: int, passed: Step) -> None:
        if path.last.time - passed.time > LATE / 2:  # it waited on the line, and crosses as it leaves
            passed = path.last
        direction, totals = DIRECTIONS[sign < 0], self.totals[line]
        crossing: dict[str, Any] = {"line": line, "direction": direction, "id": path.id, "label": path.label}
        crossing |= {"time": round(passed.time, 3), "frame": passed.frame}
        totals[direction] += 1
        totals["by_label"][path.label] = totals["by_label"].get(path.label, 0) + 1
        if (speed := self._speed(path)) is not None:
            crossing["speed_kmh"], totals["speeds"] = speed, totals.get("speeds", 0) + 1
            mean = totals.get("mean_speed_kmh", 0)
            totals["mean_speed_kmh"] = mean + (speed - mean) / totals["speeds"]
        frame.event("crossing", **crossing)
        self._sheets.add(crossing)
        self._crossers[path.id] = path

    def _write(self, overdue: float) -> None:
        """A crossing counts at once, and its type follows the track's until its row is written."""
        waiting, ready = self._sheets.waiting, 0
        for index, crossing in enumerate(waiting):
            path = self._crossers.get(crossing["id"])
            if path and path.label != crossing["label"]:
                labels = self.totals[crossing["line"]]["by_label"]
                labels[path.label] = labels.get(path.label, 0) + 1
                if left := labels.pop(crossing["label"]) - 1:
                    labels[crossing["label"]] = left
                crossing["label"] = path.label
            is_final = not path or self._counter.paths.get(path.id) is not path
            ready += ready == index and (is_final or crossing["time"] < overdue)
        self._sheets.write(ready, closes_intervals=not self._movers)
        if ready:
            self._crossers = {c["id"]: self._crossers[c["id"]] for c in waiting if c["id"] in self._crossers}
