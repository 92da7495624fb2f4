"""What the runtime needs from the operating system: anonymous memory, socket names and lifelines."""

import fcntl
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import zmq


def anonymous_file() -> int:
    """Memory with no name, which the kernel frees when its last holder ends, however that happens."""
    if sys.platform == "linux":
        return os.memfd_create("framewire")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def extend(descriptor: int, size: int, more: int) -> None:
    if sys.platform == "linux":
        os.posix_fallocate(descriptor, size, more)  # fail here, not with SIGBUS on first touch
    elif os.fstat(descriptor).st_size < size + more:
        os.ftruncate(descriptor, size + more)


@contextmanager
def socket_names() -> Iterator[str]:
    """A prefix for one run's ZeroMQ addresses."""
    if sys.platform == "linux":
        yield f"ipc://@framewire-{secrets.token_hex(12)}-"  # abstract names leave no file behind
    else:
        with tempfile.TemporaryDirectory(prefix="framewire-", dir="/tmp") as folder:
            yield f"ipc://{folder}/"


def admit_only_this_user(socket: "zmq.Socket[bytes]") -> None:
    if sys.platform == "linux":
        socket.setsockopt(zmq.IPC_FILTER_UID, os.geteuid())  # an abstract name has no file permissions


def die_with(lifeline: int) -> None:
    """End this process at once when the pipe's write end, which only its parent holds, is closed."""
    if sys.platform == "linux":
        # The kernel does the killing, so it works even while a library holds the interpreter's lock.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, getattr(fcntl, "F_SETSIG", 10), signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
        try:
            os.read(lifeline, 1)
        except BlockingIOError:
            return
        os._exit(1)  # the parent died before the pipe was armed
    else:
        threading.Thread(target=lambda: os._exit(len(os.read(lifeline, 1)) + 1), daemon=True).start()
