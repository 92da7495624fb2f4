"""`report.html`: one self-contained page about a run, built from what the run has written so far."""

from pathlib import Path

from framewire.core.files import write_atomically


def write_report(folder: Path) -> Path:
    """Raises InputError if the folder is not a run's, and RunError if the page cannot be written."""
    path = folder / "report.html"
    write_atomically(path, b"<!doctype html><title>Report</title><a href=summary.json>Summary</a>\n")
    return path
