"""A document's jobs, one of each kind at a time: in the background, with progress, and cancellable."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, TypeVar

from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.server.consent import with_python_confirmed
from onnx_lsp.server.core import Server

if TYPE_CHECKING:
    from onnx_lsp.processes import Monitor

R = TypeVar("R")
RUN, STEP = "run", "step"  # the kinds of jobs; an export counts as a run


def stop_jobs(server: Server, uri: str, kinds: Collection[str] = (RUN, STEP)) -> None:
    for kind in kinds:
        if stop := server.jobs.pop((uri, kind), None):
            stop.set()


@contextmanager
def job(server: Server, uri: str, kind: str = RUN) -> Iterator[threading.Event]:
    """It takes the place of the document's earlier job of that kind. The event is set to stop it."""
    stop_jobs(server, uri, [kind])
    stop = server.jobs[uri, kind] = threading.Event()
    try:
        yield stop
    finally:
        stop.set()  # a thread goes on when its request is cancelled
        if server.jobs.get((uri, kind)) is stop:
            del server.jobs[uri, kind]


async def in_background(server: Server, stop: threading.Event, title: str, work: Callable[[Monitor], R]) -> R | None:
    """None if it was stopped."""
    from onnx_lsp.processes import Monitor, StoppedError

    with suppress(StoppedError):
        async with server.working_on(title, cancellable=True) as progress:
            monitor = Monitor(progress.report, lambda: stop.is_set() or progress.is_cancelled())
            return await asyncio.to_thread(work, monitor)
    return None


async def export_if_needed(
    server: Server,
    uri: str,
    snapshot: Snapshot,
    stop: threading.Event | None = None,
    *,
    afresh: bool = False,
    will_run: bool = False,
) -> Snapshot | None:
    """Readies the reference for a command. Gives None if the user declined or stopped the export of a module.

    For a command that `will_run` the reference, the snapshot that it gives has the user's leave to do so.
    """
    from onnx_lsp.api import run_preparation

    is_needed = afresh or await asyncio.to_thread(run_preparation.needs_export, snapshot)
    allowed = (
        await with_python_confirmed(server, snapshot, is_new_code=is_needed) if is_needed or will_run else snapshot
    )
    if allowed is None or not is_needed:
        return allowed

    def export(monitor: Monitor) -> bool:
        run_preparation.export_reference(allowed, monitor)
        return True

    with nullcontext(stop) if stop else job(server, uri) as event:
        if not await in_background(server, event, "Exporting the reference", export):
            return None
    if document := server.documents.get(uri):
        document.refresh()
    return allowed
