"""Picks the survey's samples: keyframes spread over the clip, and frames shortly after them.

A frame costs the decoding of all that lie between it and its keyframe. So the fewer keyframes a clip has,
the more its samples bunch up behind them.
"""

import math
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import chain, islice

import av

from framewire.stages.sources.clip import Clip, Decoded, Packet
from framewire.stages.sources.opening import Recording

FRAMES_PER_SAMPLE = 50
FEWEST, MOST = 3, 32
SHORTEST_GAP = 0.5  # seconds, unless the clip is too short for the fewest samples
DECODED_SHARE = 0.1  # of the clip's frames, unless the fewest samples take more
MOST_DECODED = 200
OPENING, SHORTEST_STEP = 600, 4  # frames
MOST_SCANNED = 3000  # packets read without decoding, in search of a keyframe or of the clip's length


def survey(recording: Recording, rate: float, origin: float | None) -> Generator[Decoded, None, None]:
    """Samples in time order. `origin` is the timestamp of the clip's first frame, if it has one."""
    with closing(Clip(recording)) as clip:
        duration = clip.duration or _scanned_length(recording) / rate
        wanted = min(max(round(duration * rate / FRAMES_PER_SAMPLE), FEWEST), MOST)
        budget = min(duration * rate * DECODED_SHARE, MOST_DECODED)
        gap = min(SHORTEST_GAP, duration / (FEWEST + 1)) - 1e-6
        starts = [0.0] if origin is None else _starts(recording, origin, duration, wanted, gap)
        # With no presentation times, a frame's time is known only by counting those before it.
        if clip.has_pts and origin is not None and gap * rate > 4:
            clip.decoder.skip_frame = "NONREF"
        last, taken, decoded = -math.inf, 0, 0
        for index, start in enumerate(starts):
            left = len(starts) - index
            quota = taken + math.ceil((wanted - taken) / left)
            needed = taken + math.ceil((FEWEST - taken) / left)
            limit = decoded + (budget - decoded) / left
            cost = 0  # of the last sample, in frames; taken as the next one's too
            for sample in _frames_from(clip, start, origin):
                decoded, cost = decoded + 1, cost + 1
                if sample.time >= last + gap:
                    yield sample
                    last, taken = sample.time, taken + 1
                    if taken >= quota or (taken >= needed and decoded + cost > limit):
                        break
                    cost = 0
                if decoded >= MOST_DECODED:
                    return


def opening(recording: Recording, count: int) -> Generator[Decoded, None, None]:
    """The first frame and others at even steps, whatever the keyframes. It decodes all the frames between."""
    with closing(Clip(recording)) as clip:
        length = min(clip.length or _scanned_length(recording), OPENING)
        step = max(math.ceil(length / count), SHORTEST_STEP)
        yield from islice(clip.frames(), 0, length, step)


def _scanned_length(recording: Recording) -> int:
    with closing(Clip(recording)) as clip:
        return sum(1 for _ in islice(clip.packets(), MOST_SCANNED))


def _starts(recording: Recording, origin: float, duration: float, count: int, gap: float) -> list[float]:
    """Times to seek to, spread over the clip, that each lead to a keyframe of their own."""
    starts, last = [0.0], 0.0
    with closing(Clip(recording)) as clip:
        for index in range(1, count):
            start = 0.98 * duration * index / (count - 1)  # a seek to the very end can fail
            key = next(_packets_from(clip, origin + start), None)
            stamp = None if key is None else clip.stamp(key)
            if stamp is not None and last + gap <= stamp - origin <= duration:
                starts.append(start)
                last = stamp - origin
    return starts


def _packets_from(clip: Clip, stamp: float) -> Iterator[Packet]:
    """From the keyframe before `stamp` or, in a file with no index, the one after it."""
    with suppress(av.FFmpegError):  # some files cannot seek
        clip.container.seek(round(stamp / clip.tick), stream=clip.stream)
        packets = clip.packets()
        for packet in islice(packets, MOST_SCANNED):
            if packet.is_keyframe:
                return chain([packet], packets)
    return iter(())


def _frames_from(clip: Clip, start: float, origin: float | None) -> Iterator[Decoded]:
    if not start or origin is None:
        yield from clip.frames()
        return
    for frame in clip.decode(_packets_from(clip, origin + start)):
        if (stamp := clip.stamp(frame)) is not None:
            yield Decoded(frame, stamp - origin, frame.duration * clip.tick)
