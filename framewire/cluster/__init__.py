"""`framewire run --ray`: Ray places the streams on nodes, and their results are gathered here."""

from pathlib import Path
from typing import Any

from framewire.core.errors import InputError
from framewire.pipeline.summary import Observer
from framewire.pipeline.supervisor import Outcome


def run_on_ray(request: dict[str, Any], observer: Observer, out: Path | None, address: str) -> Outcome:
    raise InputError("--ray is not available yet.")
