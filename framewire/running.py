"""One run, from the request to the report. The command and `framewire.run` both come here."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from framewire.core.errors import InputError, RunError
from framewire.pipeline.loading import load_graph
from framewire.pipeline.summary import Observer
from framewire.pipeline.supervisor import Outcome, Supervisor


def run_graph(
    request: dict[str, Any],
    observer: Observer,
    out: Path | None = None,
    ui: str | None = None,
    node: str | None = None,
    keys: Path | None = None,
) -> Outcome:
    """`request` holds the arguments of `load_graph`. This forks, so the process must have no threads."""
    graph, remote = load_graph(**request), None
    with ExitStack() as stack:
        if ui is not None:
            from framewire.web import serve

            page = stack.enter_context(serve(graph, ui, request))
            graph, remote = page.graph, page.remote
        outcome = Supervisor(graph, out, observer, remote, node, keys).run()
    from framewire.report import write_report

    with suppress(InputError):  # a run that was refused has left no summary
        try:
            write_report(outcome.folder)
        except RunError as error:
            outcome.error = outcome.error or error
    return outcome
