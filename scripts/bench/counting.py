"""`traffic.yaml` beside Ultralytics' ObjectCounter. Alone: `python -m scripts.bench.counting [PEERS]`."""

import json
import math
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import av

from scripts.bench import clips
from scripts.bench.clips import Clip
from scripts.bench.commands import Command, Environment, check_frames, fresh, run, say, shipped
from scripts.bench.report import Target, print_table
from scripts.bench.speed import STRIDE, WIDTH, exported

CLIPS = {"highway.avi": ((320, 240), 170), "junction.mp4": ((960, 540), 250)}  # the size, and the line's row
VEHICLES = 27  # on the highway


def measure(repeats: int, peers: Environment) -> list[Target]:
    rows, targets = [], []
    for name, (size, _) in CLIPS.items():
        video = clips.testdata(f"data/traffic/{name}")
        with av.open(video) as reader:  # highway.avi has packets that give no frame
            frames, seconds, results = sum(1 for _ in reader.decode(video=0)), defaultdict(list), {}
        opening = clips.remuxed(Clip(video.stem, video, video, size, frames), clips.WARM_UP_FRAMES)
        for runner in ("peer", "framewire"):
            run(command(runner, name, opening, fresh("warm-up"), peers))
        for runner in ("peer", "framewire") * repeats:
            out, start = fresh(f"count-{runner}"), time.perf_counter()
            printed = run(command(runner, name, video, out, peers))
            seconds[runner].append(time.perf_counter() - start)
            check_frames(out, frames)
            results[runner] = printed.split()[-2:] if runner == "peer" else result(out)
            say(f"{name}, {runner}: {seconds[runner][-1]:.1f} s")
        rows += [[name, runner, frames / median(seconds[runner]), *results[runner]] for runner in results]
        gain = median(seconds["peer"]) / median(seconds["framewire"])
        is_met = gain >= 3 and results["peer"][1] == results["framewire"][1]
        targets.append(Target(f"`traffic.yaml` on {name}", "≥ 3× ObjectCounter", f"{gain:.2f}×", is_met))
    print_table(
        f"Counting (whole command, median of {repeats})", ["Clip", "Run", "fps", "Count", "Precision"], rows
    )

    for model in ("yolov8n", "yolov5n"):
        video, out = clips.testdata("data/traffic/highway.avi"), fresh(f"count-{model}")
        run(shipped("traffic.yaml", video, out, line(video.name), model=f"{model}.onnx"))
        count = int(result(out)[0])
        is_met = abs(count - VEHICLES) <= 1
        targets.append(Target(f"highway.avi, row 170, {model}", f"{VEHICLES} ± 1", str(count), is_met))
    return targets


def line(name: str) -> str:
    (width, _), row = CLIPS[name]
    return f"count.lines={{main: [[0, {row}], [{width}, {row}]]}}"


def command(runner: str, name: str, video: Path, out: Path, peers: Environment) -> Command:
    if runner != "peer":
        return shipped("traffic.yaml", video, out, line(name), "infer.engine=openvino")
    size, row = CLIPS[name]
    height = math.ceil(WIDTH * size[1] / size[0] / STRIDE) * STRIDE
    return peers.script("ultralytics_count.py", exported(height, peers), WIDTH, height, video, out, row)


def result(out: Path) -> list[str]:
    summary = json.loads((out / "summary.json").read_bytes())
    return [str(sum(summary["count"]["main"]["by_label"].values())), summary["precision"]]


if __name__ == "__main__":
    print_table("Targets", Target._fields, measure(1, Environment("tracking", *map(Path, sys.argv[1:]))))
