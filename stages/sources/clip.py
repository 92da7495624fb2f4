"""Decodes a video file, going on past damage and noting where it was."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple, TypeAlias

import av
from av.format import Flags

from framewire.core.cores import threads_per_process
from framewire.core.errors import InputError
from framewire.stages.sources.clock import Clock
from framewire.stages.sources.damage import falls_short, is_stump, logged_errors
from framewire.stages.sources.opening import DECODER_OPTIONS, Recording, check_size, main_video

Packet: TypeAlias = "av.Packet[Any]"

MOST_FAILED_READS = 100  # in a row, before the rest of the file is given up
RATE_PACKETS = 12  # enough to measure a rate by
# Longer pauses, in seconds, are a jump of the clock. The first is for formats that are made to be spliced.
LONGEST_SPLICED_PAUSE, LONGEST_PAUSE = 10.0, 3600.0


class Decoded(NamedTuple):
    frame: av.VideoFrame
    time: float  # seconds since the first frame
    duration: float


class Clip:
    """An open video file."""

    def __init__(self, recording: Recording):
        self.name, self.container = recording.name, recording.open()
        try:
            self.stream = main_video(self.container, self.name)
        except InputError:
            self.close()
            raise
        self.decoder = self.stream.codec_context
        self.decoder.options = dict(DECODER_OPTIONS)
        self.decoder.thread_count = threads_per_process()
        self.decoder.thread_type = "AUTO"
        self.tick = float(self.stream.time_base or 0)
        # AVI stores no presentation times, and FFmpeg's guesses at them come out of order.
        self.has_pts = self.container.format.name != "avi"
        self.rate = float(self.stream.guessed_rate or self.stream.average_rate or 25)
        self._doubts_rate = abs(float(self.stream.average_rate or 0) / self.rate - 1) > 0.1
        if recording.rate:
            self._doubts_rate = False
            self.tick, self.rate = self.tick * self.rate / recording.rate, recording.rate
        self.aspect = float(self.stream.sample_aspect_ratio or 1)
        self.count = 0  # frames so far
        self.damaged_at: float | None = None  # about where the first fault was, in seconds
        self._time, self._advice = 0.0, recording.advice

    def close(self) -> None:
        self.container.close()

    @property
    def duration(self) -> float | None:
        """Seconds, by the header."""
        seconds = (self.stream.duration or 0) * self.tick or (self.container.duration or 0) / av.time_base
        return seconds if seconds > 0 else None

    @property
    def length(self) -> int | None:
        """Frames, by the header."""
        return self.stream.frames or round((self.duration or 0) * self.rate) or None

    def frames(self) -> Iterator[Decoded]:
        """Every frame, in order. Raises InputError if there is none. The first settles `rate`."""
        packets = self.packets()
        if self._doubts_rate:
            head = list(islice(packets, RATE_PACKETS))
            self.rate = self._measured_rate(head) or self.rate
            packets = chain(head, packets)
        spliced = self.container.format.flags & Flags.ts_discont.value
        clock = Clock(1 / self.rate, LONGEST_SPLICED_PAUSE if spliced else LONGEST_PAUSE)
        for frame in self.decode(packets):
            self._time = clock.tick(self.stamp(frame))
            self.count += 1
            stated = frame.duration * self.tick  # some formats state one tick, or none
            yield Decoded(frame, self._time, stated if stated * self.rate > 0.25 else 1 / self.rate)
        if not self.count:
            raise InputError(f"{self.name} has no frame that can be decoded. {self._advice}")

    def stamp(self, item: "av.VideoFrame | Packet") -> float | None:
        ticks = item.pts if self.has_pts else item.dts
        return None if ticks is None else ticks * self.tick

    def packets(self) -> Iterator[Packet]:
        """From wherever the file stands to its end."""
        demuxed = self.container.demux(self.stream)
        kind = self.container.format.name
        count = failures = 0
        while failures < MOST_FAILED_READS:
            try:
                with logged_errors(kind) as errors:
                    packet = next(demuxed)
            except av.FFmpegError:
                self._note_damage()
                demuxed, failures = self.container.demux(self.stream), failures + 1
                continue
            if errors or packet.is_corrupt:
                self._note_damage()
            if not packet.size and packet.dts is None:  # PyAV's mark of the end
                break
            count, failures = count + 1, 0
            if packet.size and not is_stump(packet, kind):
                yield packet
        if falls_short(self.container, self.stream, count):
            self._note_damage()

    def decode(self, packets: Iterable[Packet]) -> Iterator[av.VideoFrame]:
        started = False  # a recording may begin between keyframes, and be none the worse
        for packet in chain(packets, [None]):
            started = started or packet is None or packet.is_keyframe
            try:
                frames = self.decoder.decode(packet)
            except av.FFmpegError:
                if started:
                    self._note_damage()
                continue
            for frame in frames:
                check_size(self.name, frame.width, frame.height)
                if frame.is_corrupt:
                    self._note_damage()
                yield frame

    def _note_damage(self) -> None:
        if self.damaged_at is None:
            self.damaged_at = self._time

    def _measured_rate(self, packets: list[Packet]) -> float | None:
        """For when the header's two rates disagree: from the median step between frames."""
        stamps = sorted({stamp for packet in packets if (stamp := self.stamp(packet)) is not None})
        steps = sorted(later - earlier for earlier, later in pairwise(stamps))
        return 1 / steps[len(steps) // 2] if steps else None
