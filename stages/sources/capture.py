"""The `capture` stage: frames from videos, images, cameras or a GStreamer pipeline."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from framewire.core.errors import InputError
from framewire.pipeline.frame import Frame
from framewire.pipeline.stage import Location, Source
from framewire.stages.sources import mot
from framewire.stages.sources.cameras import NetworkCamera, Webcam
from framewire.stages.sources.clip import Clip, Decoded
from framewire.stages.sources.description import SCHEMES, Description
from framewire.stages.sources.feed import Feed
from framewire.stages.sources.gstreamer import GStreamer, find_library
from framewire.stages.sources.listing import (
    VIDEO_SUFFIXES,
    Listing,
    fixed_part,
    is_glob,
    list_source,
    some_of,
)
from framewire.stages.sources.live import Live
from framewire.stages.sources.network import Remote
from framewire.stages.sources.opening import Recording, check_file, numbered_images, video_file
from framewire.stages.sources.stand_in import StandIn
from framewire.stages.sources.stills import Stills, read_image
from framewire.stages.sources.survey import opening, survey
from framewire.stages.sources.upright import Orientation, Upright

SAMPLE = "sample:"


class Capture(Source):
    """Reads videos, images, network cameras, webcams and GStreamer pipelines."""

    source: Location  # a video, an image, a folder or glob, a URL, a webcam, gst:PIPELINE or sample:NAME
    live: bool | None = None  # whether it is a camera, if not as the source suggests; true loops a video
    verify: bool | Location = True  # whether to check a TLS certificate, or the file of one to trust

    def __init__(self, **options: Any):
        super().__init__(**options)
        self._resources = ExitStack()
        self._frames: Iterator[Decoded] = iter(())
        self._samples: Iterator[Decoded] = iter(())
        self._upright = Upright(Orientation())
        self._clip: Clip | None = None
        self._stills: Stills | None = None
        self._live: Live | None = None

    @property
    def title(self) -> str:
        if named := self._pipeline or self._remote:
            return named.title
        if is_glob(self.source):
            return fixed_part(self.source).name or "main"
        path = Path(self._webcam or self.source.removeprefix(SAMPLE))
        return (path.name if self._is_sequence else path.stem) or "main"

    @property
    def is_live(self) -> bool:
        if self.live is not None:
            return self.live
        if pipeline := self._pipeline:
            return pipeline.is_live
        return not remote.names_a_file if (remote := self._remote) else self._webcam is not None

    @property
    def ready(self) -> bool:
        return self._live is None or self._live.ready

    @property
    def dropped(self) -> int:
        return self._live.dropped if self._live else 0

    def check(self) -> None:
        if not (self._pipeline or self._remote) and " ! " in self.source and not os.path.lexists(self.source):
            raise InputError("The source looks like a GStreamer pipeline. Put 'gst:' in front of it.")
        if re.match(r"(.*@)?\d+(\.\d+){3}(:\d+)?(/|$)", self.source) and not (
            "://" in self.source or os.path.lexists(self.source.partition("/")[0])
        ):
            raise InputError("The source looks like a camera's address. Put 'rtsp://' or 'http://' in front.")
        if self._webcam and not self.is_live:
            raise InputError("A webcam is always live. Remove `live`.")

    def streams(self) -> dict[str, dict[str, Any]]:
        listing = self._listing()
        return listing.streams() if listing else {}

    def prepare(self) -> dict[str, Any]:
        if isinstance(self.verify, str):
            check_file(Path(self.verify))
        if self._pipeline:
            find_library()
        elif listing := self._listing():
            if self.is_live:
                raise InputError("Images cannot stand in for a camera. Give a video, or remove `live`.")
            if len(listing.images) == 1:
                read_image(listing.root / listing.images[0], Frame())
            if listing.others:
                self.notice(f"Left out, as neither image nor video: {some_of(listing.others)}.")
        elif not (self._webcam or (self._remote and self.is_live)):  # a camera may come later
            with closing(Clip(self._recording())) as clip:
                next(clip.frames())
            return {"source": clip.name} if self.source.startswith(SAMPLE) else {}
        return {}

    def setup(self) -> None:
        try:
            if self.is_live:
                self._live = self._resources.enter_context(closing(Live(self, self._connector())))
            elif pipeline := self._pipeline:
                feed = GStreamer(pipeline, live=False)
                self._start(self._resources.enter_context(closing(feed.frames())))
                self.stream.rate, self.stream.aspect = feed.rate, feed.aspect
            elif listing := self._listing():
                self._stills = Stills(listing, self.notice)
                self.stream.stills, self.stream.length = True, len(listing.images)
            else:
                self._open_clip(self._recording())
        except BaseException:
            self.close()
            raise

    def read(self, frame: Frame) -> bool:
        if reader := self._live or self._stills:
            return reader.read(frame)
        if self._fill(frame, next(self._frames, None)):
            return True
        if (clip := self._clip) is not None and clip.damaged_at is not None:
            self.notice(
                f"{Path(clip.name).name} is cut short or damaged at about {clip.damaged_at:.1f} s. "
                f"Frames that could be read: {clip.count}."
            )
        return False

    def read_sample(self, frame: Frame) -> bool:
        return self._fill(frame, next(self._samples, None))

    def close(self) -> None:
        self._resources.close()

    def _connector(self) -> Callable[[], Feed]:
        if pipeline := self._pipeline:
            return partial(GStreamer, pipeline, live=True)
        if remote := self._remote:
            return partial(NetworkCamera, remote, loops=bool(self.live))
        return partial(Webcam, device) if (device := self._webcam) else partial(StandIn, self._recording())

    def _open_clip(self, recording: Recording) -> None:
        self._clip = clip = self._resources.enter_context(closing(Clip(recording)))
        first = self._start(clip.frames())
        count = self.stream.opening_samples
        samples = (
            opening(recording, count) if count else survey(recording, clip.rate, clip.stamp(first.frame))
        )
        self._samples = self._resources.enter_context(closing(samples))
        self._upright = Upright(Orientation.of(first.frame))
        self.stream.aspect = 1 / clip.aspect if self._upright.orientation.transposed else clip.aspect
        self.stream.rate, self.stream.length = clip.rate, clip.length

    def _start(self, frames: Iterator[Decoded]) -> Decoded:
        first = next(frames)
        self._frames = chain([first], frames)
        return first

    def _fill(self, frame: Frame, decoded: Decoded | None) -> bool:
        if decoded:
            self._upright.fill(frame, decoded)
        return decoded is not None

    @property
    def _pipeline(self) -> Description | None:
        return Description(self.source) if self.source.startswith(SCHEMES) else None

    @property
    def _remote(self) -> Remote | None:
        is_url = "://" in self.source and not self.source.startswith(SCHEMES) and " ! " not in self.source
        return Remote(self.source, self.verify) if is_url or re.match(r"\w+://", self.source) else None

    @property
    def _webcam(self) -> str | None:
        if re.fullmatch(r"[0-9]{1,3}", self.source) and not os.path.lexists(self.source):
            return f"/dev/video{int(self.source)}"
        return self.source if self.source.startswith(("/dev/video", "/dev/v4l/")) else None

    @property
    def _is_sequence(self) -> bool:
        return os.path.lexists(self.source) and mot.is_sequence(Path(self.source))

    def _listing(self) -> Listing | None:
        if not self.source:
            raise InputError("The source is empty. Give a video, an image, a folder of them or a camera.")
        if self.source.startswith((SAMPLE, *SCHEMES)) or self._webcam or self._remote:
            return None
        return None if self._is_sequence else list_source(self.source)

    def _recording(self) -> Recording:
        if remote := self._remote:
            return remote.recording
        if self.source.startswith(SAMPLE):
            from framewire.stages.sources.samples import fetch_sample  # loads the download code

            return video_file(fetch_sample(self.source.removeprefix(SAMPLE)))
        if not self._is_sequence:
            return video_file(Path(self.source))
        pictures, rate = mot.pictures(Path(self.source))
        is_video = Path(pictures).suffix.lower() in VIDEO_SUFFIXES
        return video_file(Path(pictures), rate) if is_video else numbered_images(pictures, rate)
