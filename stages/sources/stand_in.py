"""A recording that plays the part of a camera."""

import time
from collections.abc import Generator
from contextlib import closing

from framewire.stages.sources.clip import Clip, Decoded
from framewire.stages.sources.feed import Feed
from framewire.stages.sources.opening import Recording

MOST_LATE = 1.0  # seconds; a machine that falls further behind plays slowly instead of rushing later


def play(recording: Recording, feed: Feed) -> Generator[Decoded, None, None]:
    """At its own pace, again and again, until the feed is stopped."""
    start, began = 0.0, None
    while True:
        with closing(Clip(recording)) as clip:
            for decoded in clip.frames():
                feed.rate, feed.aspect = clip.rate, clip.aspect
                at, now = start + decoded.time, time.monotonic()
                began = now if began is None else max(began, now - at - MOST_LATE)
                if feed.stopped.wait(began + at - now):
                    return
                yield decoded._replace(time=at)
        start = at + decoded.duration


class StandIn(Feed):
    def __init__(self, recording: Recording):
        super().__init__()
        self._recording = recording

    def frames(self) -> Generator[Decoded, None, None]:
        return play(self._recording, self)
