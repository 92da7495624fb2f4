"""The stage with which `cameras.py` measures a record's delay."""

import time

from framewire import Frame, Stage


class Delay(Stage):
    """The last stage before `records`."""

    needs = ()

    def process(self, frame: Frame) -> None:
        frame.fields["delay"] = time.time() - frame.fields["wall_time"]
