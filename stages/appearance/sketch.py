"""The `sketch` stage."""

import time
from typing import Annotated, Any

from pydantic import Field

from framewire.core.arrays import Array
from framewire.core.errors import InputError, RunError
from framewire.core.files import expanded, writing
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Location, Stage
from framewire.stages.appearance.lsh import MOST_BITS, MOST_TABLES, LshSketch, identity

SAVE_EVERY = 2.0  # seconds, for a file; a camera's sketch is saved with each track

# The first mean that any stream freezes serves the run's other streams too, so that their sketches merge.
_means: dict[tuple[str, str], Array] = {}


class Sketch(Stage):
    """Keeps a sketch of every track's vector, which tells later how common a look is."""

    needs = ("vectors",)

    start: Location | None = None  # another camera's sketch, whose mean and seed make the two mergeable
    bits: Annotated[int, Field(ge=1, le=MOST_BITS)] = 8  # in each code
    tables: Annotated[int, Field(ge=1, le=MOST_TABLES)] = 256  # of counters
    seed: int = 0  # of the hyperplanes

    @property
    def writes(self) -> tuple[str, ...]:
        return (f"{self.name}.npz",)

    def check(self) -> None:
        if self.start and (both := sorted(self.given & {"bits", "tables", "seed"})):
            raise InputError(f"`start` sets `{both[0]}` too. Give only one of them.")

    def prepare(self) -> dict[str, Any]:
        self._blank()
        return {}

    def setup(self) -> None:
        self._path = self.stream.folder / self.writes[0]
        with writing(self._path):
            self.stream.folder.mkdir(parents=True, exist_ok=True)
        goes_on = self.stream.resumed and self._path.exists()
        self._sketch = LshSketch.load(self._path) if goes_on else self._blank()
        self._saved_at, self._saved_total = time.monotonic(), -1
        self._share_mean()

    def edited(self) -> None:
        self.notice("A sketch's options take effect in the next run, so that its counts are kept.")

    def process(self, frame: Frame) -> None:
        sketch = self._sketch
        embedder = frame.fields.get("_embedder", sketch.embedder)
        sketch.embedder = sketch.embedder or embedder
        if identity(embedder) != identity(sketch.embedder):
            raise InputError(
                f"The sketch {self.start or self._path} was made with the embedder {sketch.embedder}, "
                f"not {embedder}. Set `embed.embedder` to that one, or leave `start` out."
            )
        for vector in frame.fields.get("_finished", {}).values():
            self._share_mean()  # take one before this vector can freeze our own
            sketch.insert(vector)
            self._share_mean()
        if self.stream.live or time.monotonic() > self._saved_at + SAVE_EVERY:
            self._save()

    def flush(self, closing: Frame) -> None:
        self.process(closing)

    def close(self) -> None:
        self._save()

    def _blank(self) -> LshSketch:
        if self.start:
            return LshSketch.load(expanded(self.start)).blank()
        return LshSketch(bits=self.bits, tables=self.tables, seed=self.seed)

    def _share_mean(self) -> None:
        key = self.stream.run, identity(self._sketch.embedder)
        if self._sketch.mean is not None:
            _means.setdefault(key, self._sketch.mean)
        elif key in _means:
            self._sketch.freeze(_means[key])

    def _save(self) -> None:
        if (total := self._sketch.total) == self._saved_total:
            return
        self._saved_at, self._saved_total = time.monotonic(), total
        self.totals["tracks"] = total
        try:
            self._sketch.save(self._path)
        except RunError as error:
            if not self.stream.live:
                raise
            self.notice(str(error))  # the counts are still in memory, and the next track tries again
