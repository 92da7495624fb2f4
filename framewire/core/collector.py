"""Keeps Python's garbage collector out of start-up and exit, where it would only walk the imports."""

import atexit
import gc

_USUAL = gc.get_threshold()


def collect_rarely() -> None:
    """Only for a process that is ours, not for one that has imported framewire."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """Before frames flow, since a cycle can hold a picture."""
    gc.freeze()
    gc.set_threshold(*_USUAL)
