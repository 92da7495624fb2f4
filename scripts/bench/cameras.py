"""Live RTSP cameras: the delay of a record, and how many one machine holds beside Ultralytics."""

import json
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from framewire import Frame, Stage
from scripts.bench.clips import testdata
from scripts.bench.commands import FRAMEWIRE, Environment, fresh, run, say
from scripts.bench.report import Target, print_table
from scripts.bench.speed import exported
from tests.cameras import MediaServer, Publisher
from tests.support import has_lines, wait_for

COUNTS = (1, 2, 3, 4, 6, 10)
RATE, WIDTH, HEIGHT = 30, 1280, 720
WARM_UP, SECONDS = 4.0, 12.0
HELD = 0.97  # of the camera's frames


class Delay(Stage):
    """The last stage before `records`."""

    needs = ()

    def process(self, frame: Frame) -> None:
        frame.fields["delay"] = time.time() - frame.fields["wall_time"]


@dataclass
class Figures:
    slowest: float  # camera, in frames a second
    total: float
    delay: float  # 95th percentile, in seconds
    growth: float  # of the median delay, from the first half to the second
    processor: float  # seconds a frame
    memory: float  # bytes


def ours(urls: list[str]) -> Figures:
    out = fresh("cameras")
    command = [FRAMEWIRE, "run", Path(__file__).with_suffix(".yaml"), "--out", out]
    command += ["--model", testdata("models/yolov8n.onnx"), *(f"--source={url}" for url in urls)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: sum(has_lines(path, 1)() for path in out.rglob("frames.jsonl")) == len(urls))
            time.sleep(WARM_UP)
            tree = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
            start, used = time.time(), -sum(sum(each.cpu_times()[:2]) for each in tree)
            time.sleep(SECONDS)
            used += sum(sum(each.cpu_times()[:2]) for each in tree)
            memory = sum(each.memory_full_info().pss for each in tree)
        finally:
            process.terminate()
    cameras = [
        [(r["wall_time"] - start, r["delay"]) for r in map(json.loads, path.read_bytes().splitlines())]
        for path in out.rglob("frames.jsonl")
    ]
    cameras = [[row for row in rows if 0 <= row[0] < SECONDS] for rows in cameras]
    when, delays = np.concatenate(cameras).T
    growth = np.median(delays[when > SECONDS / 2]) - np.median(delays[when < SECONDS / 2])
    slowest, total = min(map(len, cameras)) / SECONDS, len(delays) / SECONDS
    return Figures(slowest, total, np.percentile(delays, 95), growth, used / len(delays), memory)


def theirs(urls: list[str], folder: Path, peers: Environment) -> float:
    (folder / "list.streams").write_text("\n".join(urls))
    model = exported(384, peers, dynamic=len(urls) > 1)  # a fixed export takes no batch
    script = peers.script("ultralytics_cameras.py", model, 640, 384, SECONDS, folder / "list.streams")
    return float(run(script, OPENCV_FFMPEG_CAPTURE_OPTIONS="rtsp_transport;tcp").split()[-1])


def measure(peers: Environment | None, counts: tuple[int, ...] = COUNTS) -> list[Target]:
    folder = fresh("camera-feeds")
    folder.mkdir(parents=True)
    clip = folder / "clip.mp4"
    encode = f"-vf scale={WIDTH}:{HEIGHT} -r {RATE} -c:v libx264 -preset veryfast -bf 0 -b:v 2M -g {RATE}"
    run(["ffmpeg", "-i", testdata("data/mot/MOT17-09/video.mp4"), *encode.split(), clip])
    figures, peer = {}, {}
    with MediaServer(folder) as server, ExitStack() as cameras:
        urls: list[str] = []
        for count in counts:
            while len(urls) < count:  # each starts at another moment, so they are not in step
                urls.append(server.url(path=f"camera{len(urls)}"))
                cameras.enter_context(Publisher(clip, urls[-1], "-c copy"))
                wait_for(lambda: server.has(f"camera{len(urls) - 1}"))
            figures[count] = ours(urls)
            if peers and count in (1, 2, 4):
                peer[count] = theirs(urls, folder, peers)
            say(f"{count} cameras: {figures[count]}, peer {peer.get(count)}")
    header = [
        "Cameras",
        "Slowest, fps",
        "All, fps",
        "Peer, fps",
        "Delay p95, ms",
        "Processor ms a frame",
        "MB",
    ]
    print_table(
        f"RTSP cameras (MOT17-09 as H.264, {HEIGHT}p, {RATE} fps), tracking people with YOLOv8n",
        header,
        [
            [
                n,
                f.slowest,
                f.total,
                peer.get(n, ""),
                round(1000 * f.delay),
                1000 * f.processor,
                round(f.memory / 1e6),
            ]
            for n, f in figures.items()
        ],
    )
    return targets(figures, peer) if peer else []


def targets(figures: dict[int, Figures], peer: dict[int, float]) -> list[Target]:
    most = max(figures)
    one, many = figures[1], figures[most]
    held = max((n for n, each in figures.items() if each.slowest >= HELD * RATE), default=0)
    if peer_held := max((n for n, total in peer.items() if total >= HELD * RATE * n), default=0):
        what, gain = f"Cameras held: {held} against {peer_held}", held / peer_held
    else:
        what = f"Total frames a second, as the peer holds no camera and we hold {held}"
        gain = max(each.total for each in figures.values()) / max(peer.values())
    time_ratio, memory_ratio = many.processor / one.processor, many.memory / most / one.memory
    return [
        Target(
            "Delay, one camera, 95th percentile", "≤ 150 ms", f"{1000 * one.delay:.0f} ms", one.delay <= 0.15
        ),
        Target(
            f"Growth of the delay, {most} cameras",
            "≤ 50 ms",
            f"{1000 * many.growth:.0f} ms",
            many.growth <= 0.05,
        ),
        Target(what, "≥ 3×", f"{gain:.2f}×", gain >= 3),
        Target(f"Time a frame, {most} cameras against one", "≤ 1×", f"{time_ratio:.2f}×", time_ratio <= 1),
        Target(f"Memory a camera, {most} against one", "≤ 1×", f"{memory_ratio:.2f}×", memory_ratio <= 1),
    ]
