"""Every step of `onnx-lsp edit` as a command: it is proved, made in the text or in a file, and then shown."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document, text_document
from onnx_lsp.files.workspace.host import FileHost, require_readable
from onnx_lsp.files.workspace.projects import real_path
from onnx_lsp.ide.actions.steps import EDIT
from onnx_lsp.ide.view import View
from onnx_lsp.passes.steps.registry import all_steps
from onnx_lsp.server.consent import confirm_paths
from onnx_lsp.server.core import Server
from onnx_lsp.server.jobs import STEP, in_background, job
from onnx_lsp.server.step_reports import SHOW_CHANGE, SHOW_DIFF, Outcome, StepReports
from onnx_lsp.server.step_requests import StepRequest, choices_for, request_of
from onnx_lsp.server.step_writing import written

if TYPE_CHECKING:
    from onnx_lsp.processes import Monitor


class _OvertakenError(Exception):
    """The user has typed since the step began."""


def register(server: Server) -> None:
    reports = StepReports(server)

    async def edit(given: dict[str, Any]) -> dict[str, Any] | None:
        view = await server.view(given["uri"], complete=True)
        if view.embedded is not None:
            raise OnnxLspError("this works in a file of ONNX text, and not in the strings of another language")
        if view.snapshot.tree.has_errors:
            reports.first_error(view)
            return None
        require_readable(view.snapshot, view.path)
        await confirm_paths(server, [each for each in view.snapshot.configuration.refusals if each.key == "schemas"])
        if (request := await request_of(server, view, given)) is None:
            return None
        view = await server.view(view.uri, complete=True)  # the user may have typed while a question was open
        opened = server.documents[view.uri]
        if (view.uri, STEP) in server.jobs:
            raise OnnxLspError("another step is still at work on this model; wait for it, or cancel it")

        def require_no_typing() -> None:
            if not opened.binary and opened.revision.version != view.version:  # a view may switch its names
                raise _OvertakenError

        try:
            with job(server, view.uri, STEP) as stop:
                document = await _document_of(server, view)
                work = partial(_make, view, document, request, require_no_typing)
                outcome = await in_background(server, stop, request.title, work)
        except _OvertakenError:
            reports.overtaken(view, request)
            return None
        except OnnxLspError as error:
            reports.refusal(view, request, error)
            return None
        if outcome is None:
            server.show(f"{request.title}: stopped, and nothing was changed.")
            return None
        if outcome.source and not server.is_current(view):
            reports.overtaken(view, request, outcome.files)
            return None
        if outcome.source:
            edits = await asyncio.to_thread(view.workspace_edit, outcome.source.edits_since(view.snapshot.source))
            await server.apply_edit(view, edits, request.title)
        _renew_settings(server, view, request, outcome)
        return await reports.success(view, request, outcome)

    def choices(view: View, params: dict[str, Any]) -> list[dict[str, str]]:
        is_read = view.snapshot.tree.graphs and not view.snapshot.host.obstacle
        found = choices_for(str(params["step"]), view.snapshot.model) if is_read else []
        return [each._asdict() for each in found]

    async def steps(_: dict[str, Any]) -> list[dict[str, Any]]:
        return [{"name": each.name, "title": each.title, "options": each.options} for each in all_steps().values()]

    server.commands |= {EDIT: edit, SHOW_DIFF: reports.show_diff, SHOW_CHANGE: reports.show_change}
    server.request("onnx/steps", steps)
    server.document_feature("onnx/stepChoices", choices, complete=True)


def _renew_settings(server: Server, view: View, request: StepRequest, outcome: Outcome) -> None:
    """Lets the open documents of the result see the settings that the step gave it."""
    for each in server.documents.values() if outcome.source or outcome.files else ():
        is_saved = request.target and each.path and real_path(each.path) == real_path(request.target)
        is_result = is_saved if request.target else each.uri == view.uri
        if is_result and (outcome.pinned or (each.host.asked and outcome.edited.keeps_results)):
            # An earlier Compare asked for the structure, which would overrule them.
            each.host.pinned, each.host.asked = {**each.host.pinned, **outcome.pinned}, {}
            each.refresh()


async def _document_of(server: Server, view: View) -> Document:
    """Returns the model as the command line would read it, but with the edits that are not yet saved."""
    opened = server.documents[view.uri]
    if view.snapshot.host.obstacle:
        raise OnnxLspError(view.snapshot.host.obstacle)
    if opened.binary:
        return await asyncio.to_thread(opened.binary.document)
    return await asyncio.to_thread(text_document, opened.revision.source.text, view.path)


def _make(
    view: View, document: Document, request: StepRequest, checkpoint: Callable[[], None], monitor: Monitor
) -> Outcome:
    """Runs the steps, and writes what files they need. Raises StoppedError if the user cancels before that is done."""
    from onnx_lsp.api.editing import edit_document
    from onnx_lsp.running.runtimes.worker_client import WorkerClient

    host = view.snapshot.host
    assert isinstance(host, FileHost)
    worker = WorkerClient(monitor)
    with worker if request.verify else nullcontext():
        edited = edit_document(
            document,
            request.steps,
            force=request.force,
            worker=worker if request.verify else None,
            samples=request.samples,
            thresholds=request.thresholds,
            host=host,
            source=view.snapshot.source if view.is_own_text else None,
            scope=request.scope,
            selection=request.selection,
        )
    worker.checkpoint()

    def progress(done: int, total: int) -> None:
        worker.checkpoint()
        checkpoint()
        monitor.report("Writing the weights", 100 * done // max(total, 1))

    return written(view, request, edited, progress)
