"""The network that runs: made from a user's model once, and then read from the cache."""

import hashlib
import io
import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from framewire.core.arrays import Array
from framewire.core.downloads import pieces
from framewire.core.errors import InputError
from framewire.core.files import cache_folder, expanded, write_atomically
from framewire.engines.families import FAMILIES, grids, recognise
from framewire.engines.families.family import Constants, Cuttable, Family, Fit, Found
from framewire.engines.families.signature import Signature
from framewire.engines.labels import choose_classes, find_labels, label_files

RECIPE = 7  # raise it when the cached files would come out differently
MOST_PIECES = 4096  # a file is known by its size and first 256 MiB, so that one past a limit is refused soon
Labels = Sequence[str] | str | None  # the names themselves, or a file of them


@dataclass(frozen=True)
class Network:
    """Its graph takes `pixels`: uint8 BGR of shape (1, h, w, 3)."""

    graph: Path
    family: type[Family]
    labels: Array  # of the kept classes
    constants: Constants
    size: tuple[int, int]  # the width and height that it was exported for
    stride: int = 32
    any_size: bool = False  # w and h may be any multiples of `stride`; if not, they must be `size`
    any_batch: bool = False  # the first axis may be longer than 1
    ending: str = "exported"  # or, if it is cut, "grids" or their "best cells"

    @property
    def fit(self) -> Fit:
        """How a whole picture is put in."""
        return self.family.fit

    @property
    def is_local(self) -> bool:
        """Whether regions may be cut out and packed together."""
        return self.family.is_local

    def decode(self, outputs: list[Array], size: tuple[int, int], least: float) -> Found:
        """The boxes that score `least` or more in one picture's outputs, for an input of that size."""
        if self.ending == "exported" or not issubclass(self.family, Cuttable):
            wide = [output.astype(np.float32, copy=False) for output in outputs]
            return self.family.read(wide, self.constants, size, least)
        if self.ending == "grids":
            cells = grids.select(self.family, outputs, self.constants, least)
        else:
            cells = grids.locate(outputs, self.constants, size, least)
        return self.family.read_cells(cells, self.constants, least)


def load_network(
    path: Path, classes: Sequence[str], *, family: str = "auto", labels: Labels = None, gpu: bool = False
) -> Network:
    """From an ONNX file or a Darknet `.cfg`. `classes` are the labels to keep; none means all.

    For a `gpu` the graph takes batches if it can, and drops all but the best cells itself.
    """
    key = _fingerprint(path, labels, [RECIPE, classes, family, labels, gpu])
    graph = cache_folder("networks") / f"{key}.onnx"
    try:
        return _read(graph)
    except (OSError, ValueError, LookupError, EOFError, BadZipFile):  # not made yet, or damaged
        from framewire.engines.adaptation import adapt

    network, content = adapt(path, lambda found: uncut_network(path, found, classes, family, labels), gpu)
    _write(graph, network, content)
    return _read(graph)


def uncut_network(
    path: Path, signature: Signature, classes: Sequence[str], family: str = "auto", labels: Labels = None
) -> Network:
    """The model at `path` as it is, known only from the outside. All that a ready engine can become."""
    kind = recognise(path, signature, family)
    given = expanded(labels) if isinstance(labels, str) else labels
    names = find_labels(path, signature.metadata, kind.count_classes(signature), kind.usual_classes, given)
    keep = np.array(choose_classes(path, names, classes))
    return Network(
        path, kind, np.array(names)[keep], kind.describe(signature) | {"keep": keep}, signature.size
    )


def input_converter(network: Network, signature: Signature) -> Callable[[Array], Array]:
    """For a ready engine: a function from uint8 BGR of shape (n, h, w, 3) to its own input."""
    scale, shift = network.family.normalisation()

    def convert(pixels: Array) -> Array:
        planes = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)[:, :: 1 if network.family.is_bgr else -1])
        if signature.input_type.kind == "f":
            planes = planes * scale + shift
        ordered = planes.transpose(0, 2, 3, 1) if signature.is_channels_last else planes
        return np.ascontiguousarray(ordered, signature.input_type)

    return convert


def _fingerprint(path: Path, labels: Labels, options: list[object]) -> str:
    """It changes with the model, with any file that is read beside it, and with the options."""
    own, shared = label_files(path)
    given = [expanded(labels)] if isinstance(labels, str) else []
    weights = [path.with_suffix(".weights")] if path.suffix.lower() == ".cfg" else []
    weights += [path.with_name(path.name + ending) for ending in ("_data", ".data")]
    try:
        # The time stands for weights that an export keeps in files of other names.
        digest = hashlib.sha256(json.dumps([options, path.stat().st_mtime]).encode())
        for file in [path, *filter(Path.is_file, [*weights, *own, *shared, *given])]:
            digest.update(file.name.encode(errors="replace"))
            with file.open("rb") as stream:
                checksum = 0  # several times quicker than SHA-256, and every replica's start waits for it
                for piece in islice(pieces(stream), MOST_PIECES):
                    checksum = zlib.crc32(piece, checksum)
                digest.update(f" {file.stat().st_size} {checksum}".encode())
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Check the model's files."
        ) from None
    return digest.hexdigest()[:24]


def _write(graph: Path, network: Network, content: bytes) -> None:
    about = {field.name: getattr(network, field.name) for field in fields(Network)[4:]}
    about |= {"family": network.family.__name__, "checksum": zlib.crc32(content)}
    archive = io.BytesIO()
    np.savez(archive, about=json.dumps(about), labels=network.labels, allow_pickle=False, **network.constants)
    write_atomically(graph, content)
    write_atomically(graph.with_suffix(".npz"), archive.getvalue())


def _read(graph: Path) -> Network:
    with graph.with_suffix(".npz").open("rb") as file, np.load(file) as stored:
        constants = dict(stored)
    about = json.loads(str(constants.pop("about")))
    if about.pop("checksum") != zlib.crc32(graph.read_bytes()):
        raise ValueError("the cached graph is damaged")
    family = {kind.__name__: kind for kind in FAMILIES}[about.pop("family")]
    return Network(graph, family, constants.pop("labels"), constants, tuple(about.pop("size")), **about)
