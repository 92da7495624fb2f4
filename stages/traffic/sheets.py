"""`crossings.csv` and `counts.csv`."""

from datetime import datetime
from typing import Any

from framewire.core.spreadsheet import csv_bytes
from framewire.pipeline.stage import Stage
from framewire.stages.sinks.output import Disk, LineFile

DIRECTIONS = ("forward", "backward")
LATE = 4.0  # seconds: the most that a crossing's time lies before the moment at which it is counted

Crossing = dict[str, Any]


class Sheets:
    """What is not written yet lies in the totals, so that a restarted stage writes it."""

    def __init__(self, stage: Stage, has_speed: bool):
        self._stage, self._totals, self._is_live = stage, stage.totals, stage.stream.live
        self._columns = ["time", "frame", "line", "direction", "label", "id", *["speed_kmh"] * has_speed]
        # Crossings that await their final label, and [start, end, {line: {label: [forward, backward]}}].
        self._open = stage.totals.setdefault("_unwritten", {"crossings": [], "intervals": []})
        self._now = self._clock = 0.0
        self._files: list[LineFile] = []  # made with the first frame, so that a refused run leaves none

    @property
    def waiting(self) -> list[Crossing]:
        result: list[Crossing] = self._open["crossings"]
        return result

    def tick(self, time: float, wall_time: float | None, interval: float) -> None:
        """A camera's intervals go by the clock. Those in which no frame came are left out."""
        if not self._files:
            crossings = ["clock"] * self._is_live + [name.replace("label", "type") for name in self._columns]
            headers, disk = (
                (["start", "end", "line", "direction", "type", "count"], crossings),
                Disk(self._stage),
            )
            for name, header in zip(self._stage.writes, headers, strict=True):
                self._files.append(LineFile(disk, name, csv_bytes([header]), "rows"))
        self._now = time if wall_time is None else wall_time
        self._clock, intervals = self._now - time, self._open["intervals"]
        start, last_end = self._now // interval * interval, intervals[-1][1] if intervals else 0
        if self._now >= last_end:
            intervals.append([max(start, last_end), start + interval, {}])

    def add(self, crossing: Crossing) -> None:
        self.waiting.append(crossing | {"at": crossing["time"] + self._clock})
        self.waiting.sort(key=lambda each: each["at"])

    def write(self, ready: int, closes_intervals: bool = True) -> None:
        """The first `ready` crossings, and the intervals that nothing can be added to."""
        if not self._files:
            return
        done, intervals = self.waiting[:ready], self._open["intervals"]
        del self.waiting[:ready]
        for each in done:
            tally = next(
                (tally for start, _, tally in intervals[::-1] if start <= each["at"]), intervals[0][2]
            )
            pair = tally.setdefault(each["line"], {}).setdefault(each["label"], [0, 0])
            pair[DIRECTIONS.index(each["direction"])] += 1
        if done:
            rows = ([self._shown(c["at"])] * self._is_live + [*map(c.get, self._columns)] for c in done)
            self._files[1].write(csv_bytes(rows, start=False))
        settled = min([self._now - LATE, *(each["at"] for each in self.waiting[:1])])
        while closes_intervals and len(intervals) > 1 and intervals[0][1] <= settled:
            self._write_interval(*intervals.pop(0))

    def close(self) -> None:
        if not self._files:
            return
        self.write(len(self.waiting))
        for interval in self._totals.pop("_unwritten")["intervals"]:
            self._write_interval(*interval)
        for file in self._files:
            file.close()

    def _write_interval(self, start: float, end: float, tally: dict[str, dict[str, list[int]]]) -> None:
        """Every type that a line has ever had gets its rows, so that a quiet interval shows as zeros."""
        span = self._shown(start), self._shown(min(end, max(self._now, start)))
        rows = [
            [*span, line, direction, label, tally.get(line, {}).get(label, (0, 0))[index]]
            for line, totals in self._totals.items()
            if isinstance(totals, dict) and isinstance(totals.get("forward"), int)
            for index, direction in enumerate(DIRECTIONS)
            for label in sorted({*totals["by_label"], *tally.get(line, ())})
        ]
        self._files[0].write(csv_bytes(rows, start=False))

    def _shown(self, moment: float) -> datetime | float:
        return datetime.fromtimestamp(int(moment)) if self._is_live else round(moment, 3)
