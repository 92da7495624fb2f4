"""`framewire report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    run: Annotated[Path, typer.Argument(help="A run's output folder, or one stream's in it.")],
) -> None:
    """Write report.html for a run, even an unfinished or killed one."""
    from framewire.report import write_report

    print(write_report(run))
