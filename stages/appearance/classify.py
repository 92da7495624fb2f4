"""The `classify` stage."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from framewire.core.errors import InputError
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Location, Stage
from framewire.stages.appearance.embedders import PLAIN, open_embedder
from framewire.stages.appearance.examples import (
    UNKNOWN,
    Method,
    Types,
    embed_examples,
    find_examples,
    read_crop,
)

LIKENESS, MODEL_LIKENESS = 0.91, 0.4  # a network's vectors lie much further apart than the descriptor's
FEW_UNKNOWN, ODD_SHARE = 5, 0.15  # from so many tracks, and this share, the examples do not suit the view
LIVE_PATIENCE = 0.5  # seconds that a camera's track waits for the examples to be embedded


class Classify(Stage):
    """Labels each track with the type whose example crops it is most like."""

    needs = ("vectors",)

    examples: Location | None = None  # a folder with a folder of crops for each type; else labels stay
    method: Method = "centroid"  # the nearest mean of a type's examples, or its three nearest examples
    likeness: Annotated[float, Field(ge=-1, le=1)] | None = None  # the least cosine to an example, or unknown

    def prepare(self) -> dict[str, Any]:
        for kind, paths in (find_examples(self.examples) if self.examples else {}).items():
            for path in paths:
                read_crop(path)
            if not paths:
                self.notice(f"The examples have no pictures of {kind}, so nothing will get that type.")
        return {}

    def setup(self) -> None:
        self._verdicts: dict[int, str] = {}
        self._has_failed = False

    def process(self, frame: Frame) -> None:
        if not self.examples or self._has_failed or "_embedder" not in frame.fields:
            return
        vectors = frame.fields.get("_vectors", {}) | frame.fields.get("_finished", {})
        embedder = frame.fields["_embedder"]
        learning = _learning(self.examples, embedder)
        if vectors and (types := self._await(learning)):
            usual = LIKENESS if embedder == PLAIN else MODEL_LIKENESS
            least = usual if self.likeness is None else self.likeness
            self._verdicts |= {key: types.name(v[None], self.method, least)[0] for key, v in vectors.items()}
        if self._verdicts and len(objects := frame.objects):
            labels = zip(objects.ids.tolist(), objects.labels.tolist(), strict=True)
            objects["label"] = [self._verdicts.get(key, str(label)) for key, label in labels]
        for key in frame.fields.get("_ended", ()):
            if verdict := self._verdicts.pop(key, None):
                frame.fields["_ended"] = frame.fields["_ended"] | {key: verdict}
                counts = self.totals.setdefault("types", {})
                counts[verdict] = counts.get(verdict, 0) + 1

    def flush(self, closing: Frame) -> None:
        self.process(closing)
        self._verdicts.clear()

    def close(self) -> None:
        counts = self.totals.get("types", {})
        if (unknown := counts.get(UNKNOWN, 0)) >= max(FEW_UNKNOWN, ODD_SHARE * sum(counts.values())):
            self.notice(
                f"{unknown} of {sum(counts.values())} tracks were like no example, so the others' types are "
                "in doubt too. Take the examples from this camera, or from the same angle."
            )

    def _await(self, learning: Future[Types]) -> Types | None:
        try:
            is_ready = wait([learning], LIVE_PATIENCE if self.stream.live else None).done
            return learning.result() if is_ready else None
        except InputError as error:  # the folder has changed since the run began
            if not self.stream.live:
                raise
            self.notice(f"{error} Until then the detector's labels serve.")
            self._has_failed = True
            return None


@lru_cache(maxsize=8)  # a folder's clips share the work
def _learning(folder: str, embedder: str) -> Future[Types]:
    """On a thread, because a network can take a minute over the examples, which a camera cannot wait."""
    return ThreadPoolExecutor(1).submit(lambda: Types(embed_examples(folder, open_embedder(embedder))))
