"""The thread that carries events from a spool to their destination, for all the streams that send there."""

import fcntl
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from framewire.core.errors import InputError
from framewire.stages.events.spool import Spool

# Seconds.
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 5.0  # between tries
IDLE = 0.5  # between looks at the connection, and at what other runs have left
LINGER = 10.0  # for which a link outlives its last stream, as a folder's next clip may follow
LAST_TRY = 0.3  # the least wait at a close
SPOOL_ERRORS = (sqlite3.Error, InputError)


class Refused(Exception):
    """The receiver will not take this event, though it may take others."""


class Later(Exception):
    """No event can be sent now."""

    def __init__(self, cause: str, seconds: float = 0.0):
        super().__init__(cause)
        self.seconds = seconds


class Link(ABC):
    """A connection, which only the courier's thread uses. Any error but Refused means: try again later."""

    title = ""  # for messages, so it holds no secret
    lingers = True

    @abstractmethod
    def tend(self) -> None:
        """Connect, or keep the connection alive."""

    @abstractmethod
    def send(self, payload: bytes) -> None:
        """Returns once the receiver has the event."""

    @abstractmethod
    def close(self) -> None: ...


class Courier:
    """Hold `lock` to use it. The thread lets go of the lock whenever it waits for the link."""

    def __init__(self, link: Link, path: Path, most_bytes: int):
        self.lock = threading.Condition()
        self.streams: set[bytes] = set()
        self.has_ended = False
        self.tallies: defaultdict[bytes, Counter[str]] = defaultdict(Counter)  # by stream, until collected
        self.notices: set[str] = set()
        self._link, self._path = link, path
        self._disk, self._memory = Spool(path, most_bytes), Spool(":memory:", most_bytes)
        self._is_idle = False  # whether the last try found nothing to send
        self._pause = self._next_try = self._not_before = 0.0
        self._stuck_since: float | None = None  # the first close since an event got through
        self._left_at = 0.0
        self._thread = threading.Thread(target=self._run, daemon=True)

    def join(self, stream: bytes) -> None:
        self.streams.add(stream)
        if not self._thread.ident:
            self._thread.start()

    def __len__(self) -> int:
        with suppress(*SPOOL_ERRORS):
            return len(self._memory) + len(self._disk)
        return len(self._memory)

    def add(self, stream: bytes, payloads: list[bytes]) -> None:
        try:  # none may overtake those in memory
            dropped = (self._memory if len(self._memory) else self._disk).add(stream, payloads)
        except SPOOL_ERRORS as error:
            self.notices.add(f"Cannot write {self._path} ({error}), so events wait in memory meanwhile.")
            dropped = self._memory.add(stream, payloads)
        for name, count in dropped.items():
            self.tallies[name]["dropped"] += count
            self.notices.add(
                f"The spool for {self._link.title} is full, so its oldest events are dropped. "
                "The summary counts them. `spool_megabytes` makes more room."
            )
        self._is_idle = False
        self.lock.notify_all()

    def finish(self, stream: bytes, patience: float, most_seconds: float) -> None:
        """The last stream waits while events get through. An outage uses up `patience` only once."""
        if self.streams == {stream}:
            start, self._is_idle = time.monotonic(), False
            self._pause, self._next_try = min(self._pause, FIRST_PAUSE), self._not_before
            self.lock.notify_all()
            while not self._is_idle:
                self._stuck_since = self._stuck_since or time.monotonic()
                end = min(max(self._stuck_since + patience, start + LAST_TRY), start + most_seconds)
                if time.monotonic() >= end or (self._pause and not len(self)):
                    break
                self.lock.wait(0.05)
            self._keep_the_rest()

    def leave(self, stream: bytes) -> None:
        self.streams.discard(stream)
        self._left_at = time.monotonic()
        self.lock.notify_all()
        if not self._is_wanted:
            self.lock.wait_for(lambda: self.has_ended, LAST_TRY)

    def _keep_the_rest(self) -> None:
        with suppress(*SPOOL_ERRORS):
            while event := self._memory.first():
                self.tallies[event.stream]["dropped"] += self._disk.add(event.stream, [event.payload]).total()
                self._memory.settle(event, accepted=True)
        if count := len(self._memory):
            self.notices.add(f"{count} events for {self._link.title} could be neither sent nor saved.")
        if count := len(self) - count:
            self.notices.add(
                f"Events not yet sent to {self._link.title}: {count}. They wait in {self._path}, "
                "and the next run that sends there sends them first. "
                "To send them somewhere else, give that file as the option `spool`."
            )

    @property
    def _is_wanted(self) -> bool:
        if self.streams:
            return True
        return time.monotonic() < self._left_at + LINGER and (self._link.lingers or len(self) > 0)

    def _run(self) -> None:
        with self.lock:
            while self._is_wanted:
                if time.monotonic() >= self._next_try:
                    self._try()
                    self.lock.notify_all()
                if self._is_idle or self._pause:
                    self.lock.wait(self._next_try - time.monotonic() if self._pause else IDLE)
            self._disk.close()
            self._link.close()
            self.has_ended = True
            self.lock.notify_all()

    def _try(self) -> None:
        try:
            with self._unlocked():
                self._link.tend()
            self._send_one()
            if self._pause and not self._is_idle:
                self.notices.add(f"Events reach {self._link.title} again.")
            self._pause = 0.0
        except Exception as error:  # libraries raise all sorts when the wrong kind of server answers
            self._pause = min(max(2 * self._pause, FIRST_PAUSE), LONGEST_PAUSE)
            self._not_before = time.monotonic() + getattr(error, "seconds", 0)
            self._next_try = max(time.monotonic() + self._pause, self._not_before)
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            self.notices.add(
                f"Events cannot reach {self._link.title}: {cause}. They wait, and sending is tried again."
            )

    def _send_one(self) -> None:
        with self._turn():
            spool, event = self._disk, None
            with suppress(*SPOOL_ERRORS):
                event = spool.first()
            if not event:
                spool, event = self._memory, self._memory.first()
            self._is_idle = not event
            if not event:
                return
            outcome = "sent"
            try:
                with self._unlocked():
                    self._link.send(event.payload)
                self._stuck_since = None
            except Refused as error:
                outcome = "refused"
                self.notices.add(
                    f"{self._link.title} refused an event: {error}. It is dropped if others pass."
                )
            self.tallies[event.stream][outcome] += spool.settle(event, accepted=outcome == "sent")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Of the runs that share a spool, one sends at a time, or events would go twice."""
        file = None
        with self._unlocked(), suppress(OSError):  # on a full disk it may not be made
            file = self._path.with_name(f"{self._path.name}-lock").open("a")
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if file:
                file.close()

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()
