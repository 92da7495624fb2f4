"""`framewire report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    run: Annotated[Path, typer.Argument(help="A run's output folder, or one stream's in it.")],
) -> None:
    """Write report.html for a run, even one that is still going or was killed."""
    from framewire.report import write_report

    print(write_report(run))
