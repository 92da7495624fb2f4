"""The `count` stage."""

from framewire.pipeline.stage import Areas, Lines, Stage


class Count(Stage):
    """Counts the objects that cross lines, and those in zones."""

    needs = ("tracks",)

    lines: Lines = {}  # by name, two or more points each; with none, `main` is chosen across the main flow
    zones: Areas = {}  # by name, polygons whose occupancy, entries and dwell time are measured
    ignore: Areas | list[list[tuple[float, float]]] = {}  # polygons in which nothing counts

    def edited(self) -> None:
        pass
