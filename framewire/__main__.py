"""The command's entry point."""

import signal
import sys

from framewire.core.collector import collect_rarely


def main() -> None:
    # Until the supervisor takes over, as during imports or a download, both signals unwind and so clean up.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: sys.exit(130))
    collect_rarely()
    from framewire.cli import main as commands

    commands.main()


if __name__ == "__main__":
    main()
