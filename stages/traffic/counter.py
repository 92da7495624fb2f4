"""Follows every track, and finds its crossings and its visits to zones."""

from collections.abc import Callable

from framewire.pipeline.frame import Frame
from framewire.stages.traffic.paths import Gate, Path, Step, successions
from framewire.stages.traffic.shapes import Shape, anchor, inside
from framewire.stages.traffic.zones import Zone

GONE = 1.5  # seconds unseen, after which no other id takes an object's place
FORGOTTEN = 120.0  # for a track whose end is never announced

Report = Callable[[Frame, Path, str, int, Step], None]  # gets the line, 1 or -1, and where it was passed


class Counter:
    def __init__(self, report: Report):
        self.lines: dict[str, Shape] = {}
        self.zones: list[Zone] = []
        self.ignored: list[Shape] = []
        self.paths: dict[int, Path] = {}
        self._report = report

    def update(self, frame: Frame) -> list[Path]:
        """Returns the path of each of the frame's objects."""
        objects, seen = frame.objects, []
        origins = objects.columns.get("_origin", objects.boxes)
        ids = objects.ids.tolist() if len(objects) else []
        for number, label, box, origin in zip(
            ids, objects.labels.tolist(), objects.boxes.tolist(), origins.tolist(), strict=True
        ):
            if not (path := self.paths.get(number)):
                first = Step(frame.time, frame.number, origin, anchor(origin, label))
                path = self.paths[number] = Path(number, label, first, first)
            path.label = label
            self._advance(frame, path, Step(frame.time, frame.number, box, anchor(box, label)))
            seen.append(path)
        self.take_final_labels(frame)
        lost = [path for path in self.paths.values() if 0 < frame.time - path.last.time <= GONE]
        for old, new in successions(lost, seen, frame.time):
            self._hand_over(frame, old, new)
        for path in list(self.paths.values()):
            if (unseen := frame.time - path.last.time) > GONE:
                self._settle(frame, path)
                if path.has_ended or unseen > FORGOTTEN:
                    del self.paths[path.id]
        for zone in self.zones:
            zone.watch(frame, [path for path in seen if not inside(path.last.at, self.ignored)])
        return seen

    def take_final_labels(self, frame: Frame) -> None:
        for number, label in frame.fields.get("_ended", {}).items():
            if path := self.paths.get(number):
                path.label, path.has_ended = label, True

    def end_all(self, frame: Frame) -> None:
        self.take_final_labels(frame)
        for path in self.paths.values():
            self._settle(frame, path)
        self.paths = {}

    def replay(self, frame: Frame, paths: list[Path]) -> None:
        """Count what these did before there was a line."""
        for path in paths:
            steps = [*path.steps, path.last]
            path.last, path.has_moved = path.first, False
            path.steps.clear()
            for step in steps:
                self._advance(frame, path, step)
            if self.paths.get(path.id) is not path:
                self._settle(frame, path)

    def _advance(self, frame: Frame, path: Path, step: Step) -> None:
        start = path.last
        path.add(step)
        for name, line in self.lines.items():
            gate = path.gates.get(name)
            if not gate or gate.line != line:  # a line that is nudged does not count the same object again
                gate = path.gates[name] = Gate(line, is_counted=bool(gate and gate.is_counted))
            gate.step(start, step, self.ignored)
            self._judge(frame, path, name, gate, False)

    def _judge(self, frame: Frame, path: Path, name: str, gate: Gate, is_last: bool) -> None:
        if path.has_moved and gate.passed and (direction := gate.crossed(path.last, is_last)):
            self._report(frame, path, name, direction, gate.passed)

    def _settle(self, frame: Frame, path: Path) -> None:
        for name, gate in path.gates.items():
            if gate.line == self.lines.get(name):
                self._judge(frame, path, name, gate, True)
        for zone in self.zones:
            zone.leave(frame, path)

    def _hand_over(self, frame: Frame, old: Path, new: Path) -> None:
        del self.paths[old.id]
        old.id, old.label, old.has_ended = new.id, new.label, new.has_ended
        self._advance(frame, old, new.last)
        for name in old.visits.keys() & new.visits.keys():
            old.visits[name].is_counted |= new.visits[name].is_counted
        old.visits = new.visits | old.visits
        self.paths[new.id] = old
