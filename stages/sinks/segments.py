"""Cuts a stage's files into numbered segments, and deletes its own old ones."""

import json
import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from framewire.core.errors import InputError, RunError
from framewire.core.files import write_atomically
from framewire.pipeline.stage import Stage

FORMAT = 1
TIMES = {"s sec second": 1, "m min minute": 60, "h hr hour": 3600, "d day": 86400, "w week": 604800}
SECONDS = {word + end: size for words, size in TIMES.items() for word in words.split() for end in ("", "s")}
del SECONDS["ms"]  # which is not minutes
BYTES = {
    prefix + end: base**power
    for power, prefix in enumerate("kmgt", 1)
    for end, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
PART = r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*"


def amount(text: str | None, units: dict[str, int]) -> float:
    """Reads `1h 30m` or `1.5GB`. None is no limit. A bare number is NaN: a wrong guess would delete files."""
    if text is None:
        return math.inf
    if not re.fullmatch(f"(?:{PART})+", text := text.strip().lower()):
        return math.nan
    return sum(float(number) * units.get(unit, math.nan) for number, unit in re.findall(PART, text))


class Segmented(Stage):
    """The options of a stage that records."""

    segment: str | None = None  # start new files this often, such as 10m
    keep_for: str | None = None  # delete segments that ended longer ago than this, such as 7d
    keep_size: str | None = None  # delete the oldest segments while they take more than this, such as 20GB

    def check(self) -> None:
        for name, units, examples in (
            ("segment", SECONDS, "a time of 1s or more with its unit, such as 30s, 10m or 1h"),
            ("keep_for", SECONDS, "a time of 1s or more with its unit, such as 12h or 7d"),
            ("keep_size", BYTES, "a size with its unit, such as 500MB or 20GB"),
        ):
            if not amount(text := getattr(self, name), units) >= 1:
                raise InputError(f"'{name}' must be {examples}, not {text!r}.")
        if (self.keep_for or self.keep_size) and not self.segment:
            raise InputError("Only whole segments are deleted. Set 'segment' too, such as `segment: 10m`.")


class Segments:
    """Segments end at multiples of their length on the stream's clock, so that all stages' line up.

    With retention, a hidden ledger lists the files that the stage made and, once they are finished, their
    sizes. Nothing else is deleted, nor a file whose size has changed since.
    """

    def __init__(self, stage: Segmented):
        self._stage, self._folder = stage, stage.stream.folder
        self.length = amount(stage.segment, SECONDS)
        self._age, self._size = amount(stage.keep_for, SECONDS), amount(stage.keep_size, BYTES)
        self._retains = bool(stage.keep_for or stage.keep_size)
        self._ledger = self._folder / f".{stage.writes[0]}.segments"
        self._kept: list[dict[str, Any]] = []  # oldest first: {"end": seconds, "sizes": {name: bytes}}
        self._is_saved, self._next_look = True, 0.0
        if stage.stream.resumed and self._retains:
            with suppress(OSError, ValueError, KeyError):  # with no ledger, nothing earlier is deleted
                ledger = json.loads(self._ledger.read_bytes())
                self._kept = ledger["segments"] if ledger["format"] == FORMAT else []

    @property
    def names(self) -> list[str]:
        """The newest segment's files."""
        number = self._stage.totals["segments"]
        return [f"{path.stem}-{number:06}{path.suffix}" for path in map(Path, self._stage.writes)]

    def is_due(self, time: float) -> bool:
        """Whether this moment belongs in a later segment than the newest."""
        return bool(self._stage.segment) and self._end(time) != self._stage.totals.get("segment_end")

    def start(self, time: float) -> list[str]:
        """Names that no file has yet. The files before them are taken to be finished."""
        totals = self._stage.totals
        totals["segments"] += 1
        while any(os.path.lexists(self._folder / name) for name in self.names):
            totals["segments"] += 1
        if self._stage.segment:
            totals["segment_end"] = self._end(time)
        if self._retains:
            if self._kept:
                self._kept[-1]["sizes"] = self._measured(self._kept[-1])
            self._kept.append({"end": self._end(time), "sizes": dict.fromkeys(self.names)})
            self._save()
        return self.names

    def prune(self, time: float) -> None:
        """Call with every frame, also while recording is paused. The newest segment always stays."""
        if not self._retains or time < self._next_look:
            return
        self._next_look = math.floor(time) + 1
        if self._surplus(time):
            for segment in self._kept[:-1]:  # the user may have moved some away, which makes room
                now = self._measured(segment)
                segment["sizes"] = dict(now.items() & segment["sizes"].items())
            while self._surplus(time):
                for name in self._kept.pop(0)["sizes"]:
                    with suppress(OSError):
                        (self._folder / name).unlink()
            self._is_saved = False
        if not self._is_saved:
            self._save()

    def _end(self, time: float) -> float:
        return (round(time, 6) // self.length + 1) * self.length

    def _surplus(self, time: float) -> bool:
        if len(self._kept) < 2:
            return False
        sizes = [*(segment["sizes"] for segment in self._kept[:-1]), self._measured(self._kept[-1])]
        return time >= self._kept[0]["end"] + self._age or sum(sum(s.values()) for s in sizes) > self._size

    def _measured(self, segment: dict[str, Any]) -> dict[str, int]:
        sizes = {}
        for name in segment["sizes"]:
            with suppress(OSError):
                sizes[name] = (self._folder / name).lstat().st_size
        return sizes

    def _save(self) -> None:
        self._is_saved = False
        with suppress(RunError):  # a full disk: tried again each second
            write_atomically(self._ledger, json.dumps({"format": FORMAT, "segments": self._kept}).encode())
            self._is_saved = True
