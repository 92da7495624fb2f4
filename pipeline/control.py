"""The private channel between the supervisor and one worker, and what they say on it.

It is a socket pair, not ZeroMQ: it can pass a pool's descriptor, its closing tells of a death, and it
needs no thread, so the supervisor can fork at any time.
"""

import socket
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import msgpack

from framewire.pipeline.graph import Options
from framewire.pipeline.wire import FILE_NAMES, pack


@dataclass
class Open:
    """A stream starts. Its pool's descriptor comes with this."""

    stream: int
    name: str
    folder: str
    live: bool
    options: Options
    survey_path: list[str]  # the stages that samples are for, and those upstream of them
    opening_samples: int
    held: int  # the most frames held on any path
    batches: dict[str, int]
    streams: int  # about how many are open together


@dataclass
class Drain:
    """Sources end their streams now."""


@dataclass
class Quit:
    """Close every stage and exit."""


@dataclass
class Report:
    """One worker's figures for one stream, so far."""

    stream: int
    frames: int = 0  # from a source, those that every leaf has finished
    dropped: int = 0
    seconds: float = 0.0  # processor time
    totals: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)  # new since the last report
    length: int | None = None
    refusal: str | None = None  # why the source gave up on this stream
    closed: bool = False


@dataclass
class Failed:
    text: str
    bad_input: bool = False


@dataclass
class Terminated:
    """The worker got SIGTERM."""


@dataclass
class Ask:
    """From a Remote, for the summary."""


@dataclass
class Apply:
    """From a Remote."""

    streams: dict[str, dict[str, Options]]


@dataclass
class Answer:
    summary: dict[str, Any] = field(default_factory=dict)
    refusal: str | None = None


_TYPES = {kind.__name__: kind for kind in (Open, Drain, Quit, Report, Failed, Terminated, Ask, Apply, Answer)}


class Channel:
    def __init__(self, end: socket.socket):
        self.descriptors: deque[int] = deque()
        self._socket = end
        self._unpacker = msgpack.Unpacker(strict_map_key=False, unicode_errors=FILE_NAMES)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def send(self, message: object, descriptor: int | None = None) -> None:
        payload = pack([type(message).__name__, vars(message)])
        sent = 0 if descriptor is None else socket.send_fds(self._socket, [payload], [descriptor])
        self._socket.sendall(payload[sent:])

    def receive(self) -> list[object]:
        """What has arrived on a readable channel. Raises EOFError if the other end is gone."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, 1 << 16, 16)
        except ConnectionResetError:
            raise EOFError from None
        if not data:
            raise EOFError
        self.descriptors.extend(descriptors)
        self._unpacker.feed(data)
        return [_TYPES[name](**values) for name, values in self._unpacker]
