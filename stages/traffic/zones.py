"""Occupancy, entries and dwell time."""

from typing import Any

from framewire.pipeline.frame import Frame
from framewire.stages.traffic.paths import CLEAR, Path, Visit
from framewire.stages.traffic.shapes import Shape, inside, offset, size

BLANK = {"occupancy": 0, "peak_occupancy": 0, "mean_occupancy": 0.0, "entries": 0, "exits": 0}
BLANK |= {"mean_dwell": 0.0, "longest_dwell": 0.0, "frames": 0}


class Zone:
    """An object is in from when it touches the zone until it is clear of it, so jitter makes no entries."""

    def __init__(self, name: str, polygon: Shape, totals: dict[str, Any]):
        self.name, self.outline, self.totals = name, [*polygon, polygon[0]], totals

    def watch(self, frame: Frame, paths: list[Path]) -> None:
        totals, present = self.totals, 0
        for path in paths:
            step, visit = path.last, path.visits.get(self.name)
            if inside(step.at, [self.outline]):
                visit = path.visits.setdefault(self.name, Visit(frame.time, frame.time))
                visit.until = frame.time
            elif visit and abs(offset(self.outline, step.at)) > CLEAR * size(step.box):
                self.leave(frame, path)
                continue
            # What was there from the first and has never moved takes up room, but has not entered.
            if visit and path.has_moved and not visit.is_counted:
                self._enter(frame, path, visit)
            present += visit is not None
        totals["frames"] += 1
        totals["occupancy"], totals["peak_occupancy"] = present, max(totals["peak_occupancy"], present)
        totals["mean_occupancy"] += (present - totals["mean_occupancy"]) / totals["frames"]

    def leave(self, frame: Frame, path: Path) -> None:
        visit, totals = path.visits.pop(self.name, None), self.totals
        if visit and (visit.is_counted or path.has_moved):
            if not visit.is_counted:
                self._enter(frame, path, visit)
            dwell = round(visit.until - visit.since, 3)
            totals["exits"] += 1
            totals["mean_dwell"] += (dwell - totals["mean_dwell"]) / totals["exits"]
            totals["longest_dwell"] = max(totals["longest_dwell"], dwell)
            frame.event("zone_exit", zone=self.name, id=path.id, label=path.label, dwell=dwell)

    def _enter(self, frame: Frame, path: Path, visit: Visit) -> None:
        visit.is_counted = True
        self.totals["entries"] += 1
        frame.event("zone_entry", zone=self.name, id=path.id, label=path.label)
