"""What a network camera costs `capture`, and how soon its frames flow again when it returns."""

import signal
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Break
from framewire.stages.sources.capture import Capture
from scripts.bench.commands import fresh
from scripts.bench.report import Target, print_table
from tests.cameras import MediaServer, Publisher
from tests.stages.media import make_clip

SECONDS, CAMERAS = 6.0, 10
ENCODE = "-c:v libx264 -preset veryfast -tune zerolatency -pix_fmt yuv420p -b:v 2M -g 25"


def watch(stages: list[Capture], seconds: float, most: float = float("inf")) -> int:
    """Reads for so long, or until it has so many frames."""
    frames, until = 0, time.monotonic() + seconds
    while time.monotonic() < until and frames < most:
        for stage in stages:
            with suppress(Break):
                frames += stage.ready and stage.read(Frame())
        time.sleep(0.01)
    return frames


def cost(url: str, cameras: int) -> tuple[float, float]:
    """Processor milliseconds per frame, and megabytes per camera."""
    memory = psutil.Process().memory_info().rss
    with ExitStack() as stack:
        stages = [stack.enter_context(closing(Capture(source=url))) for _ in range(cameras)]
        for stage in stages:
            stage.setup()
        watch(stages, 3)
        began, dropped = time.process_time(), sum(stage.dropped for stage in stages)
        frames = watch(stages, SECONDS) + sum(stage.dropped for stage in stages) - dropped
        grown = psutil.Process().memory_info().rss - memory
        return 1000 * (time.process_time() - began) / frames, grown / cameras / 1e6


def recovery(server: MediaServer, protocol: str, clip: Path, repeats: int) -> tuple[float, float]:
    """The longest wait for a frame after a restart and after a stall, each of a different length."""
    restarts, stalls = [], []
    with (
        closing(Capture(source=server.url(protocol))) as stage,
        Publisher(clip, server.url(), "-c copy") as camera,
    ):
        stage.setup()
        for repeat in range(repeats):
            watch([stage], 30, 50)
            camera.stop()
            server.stop()
            watch([stage], 3 + repeat * 0.37)
            server.start()
            camera.start()
            while not server.has():
                time.sleep(0.01)
            began = time.monotonic()
            watch([stage], 30, 1)
            restarts.append(time.monotonic() - began)
            watch([stage], 30, 50)
            server.process.send_signal(signal.SIGSTOP)
            watch([stage], 5 + repeat * 0.37)
            server.process.send_signal(signal.SIGCONT)
            began = time.monotonic()
            watch([stage], 30, 1)
            stalls.append(time.monotonic() - began)
    return max(restarts), max(stalls)


def measure(repeats: int) -> list[Target]:
    folder = fresh("reconnect")
    folder.mkdir(parents=True, exist_ok=True)
    clip = make_clip(folder / "clip.mp4", ENCODE, 4, "1280x720")
    with MediaServer(folder, "rtsp", "rtmp", "hls") as server:
        with Publisher(clip, server.url(), "-c copy"):
            costs = [(count, *cost(server.url(), count)) for count in (1, CAMERAS)]
        times = {protocol: recovery(server, protocol, clip, repeats) for protocol in server.ports}
    print_table(
        "RTSP cameras (H.264, 720p, 25 fps)", ["Cameras", "Processor ms a frame", "MB a camera"], costs
    )
    print_table(
        f"Seconds to the first frame (a key frame a second, worst of {repeats})",
        ["Protocol", "After a restart", "After a stall"],
        [(protocol, *pair) for protocol, pair in times.items()],
    )
    worst = max(*times["rtsp"], *times["rtmp"])
    return [
        Target("Frames again after an RTSP or RTMP camera returns", "≤ 3 s", f"{worst:.1f} s", worst <= 3)
    ]


if __name__ == "__main__":
    print(measure(3))
