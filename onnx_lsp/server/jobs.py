"""A document's one run or export at a time: in the background, with progress, and cancellable."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, TypeVar

from lsprotocol import types as lsp

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.project.run_results import is_module
from onnx_lsp.server.core import Server

if TYPE_CHECKING:
    from onnx_lsp.processes import Monitor

R = TypeVar("R")
_CONSENT = "Run it"


def stop_job(server: Server, uri: str) -> None:
    if stop := server.jobs.pop(uri, None):
        stop.set()


@contextmanager
def job(server: Server, uri: str) -> Iterator[threading.Event]:
    """It takes the place of the document's earlier job. The event is set to stop it."""
    stop_job(server, uri)
    stop = server.jobs[uri] = threading.Event()
    try:
        yield stop
    finally:
        stop.set()  # a thread goes on when its request is cancelled
        if server.jobs.get(uri) is stop:
            del server.jobs[uri]


async def in_background(server: Server, stop: threading.Event, title: str, work: Callable[[Monitor], R]) -> R | None:
    """None if it was stopped."""
    from onnx_lsp.processes import Monitor, StoppedError

    with suppress(StoppedError):
        async with server.working_on(title, cancellable=True) as progress:
            monitor = Monitor(progress.report, lambda: stop.is_set() or progress.is_cancelled())
            return await asyncio.to_thread(work, monitor)
    return None


async def export_if_needed(
    server: Server, uri: str, snapshot: Snapshot, stop: threading.Event | None = None, *, afresh: bool = False
) -> bool:
    """For a command that needs the reference. False if the user declined or stopped the export of a module."""
    from onnx_lsp.api import run_preparation

    def export(monitor: Monitor) -> bool:
        run_preparation.export_reference(snapshot, monitor)
        return True

    reference = snapshot.settings.reference
    if not afresh and not await asyncio.to_thread(run_preparation.needs_export, snapshot):
        return True
    if is_module(reference) and server.initialization_options.get("trusted") is False:
        question = f"The reference {reference} is Python code, and this workspace is not trusted.".replace("](", "] (")
        choices = [lsp.MessageActionItem(_CONSENT), lsp.MessageActionItem("Cancel")]
        params = lsp.ShowMessageRequestParams(lsp.MessageType.Warning, question, choices)
        if (answer := await server.window_show_message_request_async(params)) is None or answer.title != _CONSENT:
            return False
    with nullcontext(stop) if stop else job(server, uri) as event:
        if not await in_background(server, event, "Exporting the reference", export):
            return False
    if document := server.documents.get(uri):
        document.refresh()
    return True
