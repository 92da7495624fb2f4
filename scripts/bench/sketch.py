"""The sketch's errors and speed, and how well types are told from a few examples.

Run alone with `python -m scripts.bench.sketch [EMBEDDER...]`.
"""

import sys
import time
from pathlib import Path
from typing import get_args

import cv2
import numpy as np

from framewire.core.arrays import Array
from framewire.core.files import cache_folder
from framewire.stages.appearance.descriptor import unit
from framewire.stages.appearance.embedders import PLAIN, open_embedder
from framewire.stages.appearance.examples import Method, Types, find_examples, read_crop
from framewire.stages.appearance.lsh import LshSketch
from scripts.bench import clips
from scripts.bench.commands import say
from scripts.bench.report import Target, print_table

SIZES = {"Sedan": 5776, "SUV": 1372, "Microbus": 860, "Truck": 820, "Bus": 555, "Minivan": 467}
SEEDS, EXAMPLES = 30, 20
EMBEDDERS = (PLAIN, "dinov2-small")
AUGMENTATIONS, NETWORK_AUGMENTATIONS = 152, 16  # of each crop; a sketch holds each as often as its size needs
# What the examples are: how many augmentations of each crop, and whether of crops that are not in the sketch.
CASES = {"8 of each crop": (8, False), "1 of each crop": (1, False), "8 of each of other crops": (8, True)}
Groups = dict[str, Array]


def measure(embedders: tuple[str, ...] = EMBEDDERS) -> list[Target]:
    errors = [error(*clusters(seed), seed) for seed in range(SEEDS)]
    rows: list[list[object]] = [["Six clusters", f"{EXAMPLES} fresh ones of each", *spread(errors)]]
    targets = [
        Target(
            "Sketch counts, six clusters",
            "median ≤ 3%, worst ≤ 10%",
            ", ".join(spread(errors)),
            bool(np.median(errors) <= 0.03 and np.max(errors) <= 0.1),
        )
    ]
    crops = read_types(clips.testdata("data/traffic/vehicle-types"))
    types: list[list[object]] = []
    for name in embedders:
        say(f"Embedding augmented crops with {name}")
        pool = augmented_vectors(crops, name)
        found = [[error(*real(pool, seed, *case), seed) for seed in range(SEEDS)] for case in CASES.values()]
        rows += [[f"Crops, {name}", case, *spread(each)] for case, each in zip(CASES, found, strict=True)]
        met = bool(np.median(found[0]) <= 0.05)
        targets.append(Target(f"Sketch counts, real crops, {name}", "median ≤ 5%", spread(found[0])[0], met))
        clean = {kind: open_embedder(name)(group) for kind, group in crops.items()}
        for method in get_args(Method):
            plain = leave_one_out(clean, {kind: group[:, None] for kind, group in clean.items()}, method)
            types.append([name, method, f"{plain:.1%}", f"{leave_one_out(clean, pool, method):.1%}"])
            if (name, method) == (PLAIN, "centroid"):
                targets.append(Target("Types, balanced leave-one-out", "≥ 70%", f"{plain:.1%}", plain >= 0.7))
    title = f"The sketch's counts (a run's error is the mean over the types; {SEEDS} seeds)"
    print_table(title, ["Vectors", "Examples", "Median error", "Worst"], rows)
    title = "Types by example (balanced leave-one-out accuracy, 69 crops of BIT-Vehicle)"
    print_table(title, ["Embedder", "Method", "As given", "Augmented"], types)
    seconds = insertion_time()
    return [
        *targets,
        Target("9,850 vectors of 2,048 numbers inserted", "≤ 1 s", f"{seconds:.2f} s", seconds <= 1),
    ]


def spread(errors: list[float]) -> list[str]:
    return [f"{np.median(errors):.1%}", f"{max(errors):.1%}"]


def error(vectors: Groups, examples: Groups, seed: int) -> float:
    sketch = LshSketch(seed=seed)
    sketch.insert(np.concatenate(list(vectors.values())))
    return float(np.mean([abs(n / len(vectors[kind]) - 1) for kind, n in sketch.estimate(examples).items()]))


def clusters(seed: int) -> tuple[Groups, Groups]:
    random = np.random.default_rng(seed)

    def directions(count: int) -> Array:
        return unit(random.standard_normal((count, 512), np.float32))

    offset, vectors, examples = directions(1), {}, {}
    for kind, size in SIZES.items():
        drawn = 3 * offset + 0.8**0.5 * directions(1) + 0.2**0.5 * directions(size + EXAMPLES)
        vectors[kind], examples[kind] = drawn[:size], drawn[size:]
    return vectors, examples


def real(pool: Groups, seed: int, each: int, are_others: bool) -> tuple[Groups, Groups]:
    """The sketch's vectors and the examples. No augmentation is in both."""
    random, vectors, examples = np.random.default_rng(seed), {}, {}
    for kind, group in pool.items():
        group = random.permutation(random.permutation(group), axis=1)
        shown, passing = np.array_split(group, 2) if are_others else (group, group)
        examples[kind] = np.concatenate(shown[:, :each])
        passing = np.concatenate(passing[:, each:].swapaxes(0, 1))  # the crops in turn
        vectors[kind] = passing[np.arange(SIZES[kind]) % len(passing)]
    return vectors, examples


def leave_one_out(examples: Groups, views: Groups, method: Method) -> float:
    """`views` holds, for each example, vectors of that same vehicle to be named without it."""
    recalls = []
    for kind, group in examples.items():
        without = (Types(examples | {kind: np.delete(group, row, axis=0)}) for row in range(len(group)))
        names = [types.name(own, method, -1) for types, own in zip(without, views[kind], strict=True)]
        recalls.append(np.mean(np.equal(names, kind)))
    return float(np.mean(recalls))


def read_types(folder: Path) -> dict[str, list[Array]]:
    return {kind: [read_crop(path) for path in paths] for kind, paths in find_examples(folder).items()}


def augmented_vectors(crops: dict[str, list[Array]], embedder: str) -> Groups:
    """By type, of shape (crops, augmentations, dimensions). A network's are kept in the cache."""
    count = AUGMENTATIONS if embedder == PLAIN else NETWORK_AUGMENTATIONS
    cached = cache_folder("bench") / f"augmented-{Path(embedder).stem}-{count}.npz"
    if embedder == PLAIN or not cached.exists():
        random, embed, pool = np.random.default_rng(0), open_embedder(embedder), {}
        for kind, group in crops.items():
            pool[kind] = np.array([embed([augment(crop, random) for _ in range(count)]) for crop in group])
        np.savez(cached, allow_pickle=False, **pool)
    return dict(np.load(cached))


def augment(crop: Array, random: np.random.Generator) -> Array:
    """As another frame might show it: turned, boxed a little differently, smaller, lit otherwise, noisy."""
    size = np.array(crop.shape[1::-1])
    warp = cv2.getRotationMatrix2D(tuple(size / 2), random.uniform(-4, 4), random.uniform(0.95, 1.08))
    warp[:, 2] += random.uniform(-0.03, 0.03, 2) * size
    moved = cv2.warpAffine(crop, warp, tuple(size), borderMode=cv2.BORDER_REPLICATE)
    scale = random.uniform(0.5, 1)
    small = cv2.resize(moved, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return np.clip(small * random.uniform(0.8, 1.2) + random.normal(0, 2, small.shape), 0, 255).astype(
        np.uint8
    )


def insertion_time() -> float:
    """From nothing, the hyperplanes included."""
    vectors = np.random.default_rng(0).standard_normal((9850, 2048), np.float32)
    started = time.perf_counter()
    LshSketch().insert(vectors)
    return time.perf_counter() - started


if __name__ == "__main__":
    print_table("Targets", Target._fields, measure(tuple(sys.argv[1:] or EMBEDDERS)))
