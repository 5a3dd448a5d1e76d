"""The commands that run a model, and those that run the Python of a PyTorch reference."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.analysis.snapshot import Snapshot, analyze
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.view import View
from onnx_lsp.project.settings import Layer, read_layer
from onnx_lsp.rules.reference import NO_REFERENCE
from onnx_lsp.server.core import Server
from onnx_lsp.server.jobs import export_if_needed, in_background, job, stop_job
from onnx_lsp.server.uris import path_of
from onnx_lsp.syntax.text import Source
from onnx_lsp.workspace.host import FileHost

_IN_THE_VERDICT = ("numeric-difference", "inner-difference")
_SHOWN_REMARKS = 3


def register(server: Server) -> None:
    async def prepared(arguments: dict[str, Any], *, compares: bool, force: bool) -> tuple[View, Snapshot]:
        """An analysis of its own, under the command's settings."""
        view = await server.view(arguments["uri"], complete=True)
        host = server.documents[view.uri].host
        values = {key: _local(arguments.get(key)) for key in ("sample", "dims", "reference") if arguments.get(key)}
        if not compares and view.snapshot.settings.compare != "numbers":
            values["reference"] = ""
        layer = Layer(values | {"compare": "numbers"}, host.folder, "the command", wins=True)
        if complaints := read_layer(layer)[1]:
            raise OnnxLspError(str(complaints[0]))
        return view, await asyncio.to_thread(_runnable, view, host.with_layer(layer), force)

    async def run(arguments: dict[str, Any], *, compares: bool = False) -> dict[str, Any] | None:
        from onnx_lsp.api import run_preparation, run_reports

        with job(server, arguments["uri"]) as stop:
            view, snapshot = await prepared(arguments, compares=compares, force=bool(arguments.get("force")))
            if compares and snapshot.settings.reference is None:
                raise OnnxLspError(NO_REFERENCE)
            if not await export_if_needed(server, view.uri, snapshot, stop):
                return None
            done = await in_background(
                server, stop, "Running the model", lambda m: run_preparation.run_snapshot(snapshot, m)
            )
        if done is None:
            return None
        if server.is_current(view):
            document = server.documents[view.uri]
            document.refresh()
            last, revision = done.kept_for(snapshot.source), document.revision
            # Whatever makes the document be analysed again may also have changed what a run would show.
            document.host.last_run = lambda: last if document.revision is revision else None
        others = (finding for finding in reversed(done.findings) if finding.code not in _IN_THE_VERDICT)
        worst = done.failure or next(others, None)
        detail = f"Line {snapshot.context.line(worst.span.start)}: {worst.message}" if worst else ""
        if done.failure:
            raise OnnxLspError(detail)
        parts = [run_reports.headline(done), detail and f"{detail}.", run_reports.circumstances(done)]
        parts += (f"Note: {remark}." for remark in run_reports.remarks(done)[:_SHOWN_REMARKS])
        server.show(
            " ".join(filter(None, parts)), lsp.MessageType.Warning if worst or done.difference else lsp.MessageType.Info
        )
        return run_reports.report_of(done, snapshot)

    async def compare_numbers(arguments: dict[str, Any]) -> dict[str, Any] | None:
        return await run(arguments, compares=True)

    async def stop_run(arguments: dict[str, Any]) -> None:
        stop_job(server, arguments["uri"])
        if (document := server.documents.get(arguments["uri"])) and document.host.last_run():
            document.refresh()

    async def save_sample(arguments: dict[str, Any]) -> str:
        view, snapshot = await prepared(arguments, compares=False, force=True)  # a sample needs only the inputs
        name, folder = _local(arguments["path"]), snapshot.host.folder
        if not isinstance(name, str) or "\0" in name or not (target := (folder or Path()) / name).is_absolute():
            raise OnnxLspError("`path` must name a file")
        if view.path and target.resolve() == view.path.resolve():
            raise OnnxLspError(f"cannot write {target}: it is the model itself")
        await asyncio.to_thread(_save_seeded, snapshot, target)
        server.show(f"Wrote a sample for {view.path.name if view.path else 'the model'} to {target}.")
        return target.as_uri()

    async def export_reference(arguments: dict[str, Any]) -> None:
        view = await server.view(arguments["uri"], complete=True)
        if await export_if_needed(server, view.uri, view.snapshot, afresh=True):
            server.show("Exported the reference.")

    server.commands |= {
        "onnx-lsp.run": run,
        "onnx-lsp.compareNumbers": compare_numbers,
        "onnx-lsp.stopRun": stop_run,
        "onnx-lsp.saveSample": save_sample,
        "onnx-lsp.exportReference": export_reference,
    }
    server.on_close.append(lambda uri: stop_job(server, uri))
    _keep_exports_current(server)


def _local(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_local, value))
    return str(path) if isinstance(value, str) and (path := path_of(value)) else value


def _runnable(view: View, host: FileHost, force: bool) -> Snapshot:
    from onnx_lsp.api.run_preparation import require_runnable

    snapshot = analyze(view.snapshot.source, host)
    how = "`force`: ONNX: Run Despite Errors in VS Code, :OnnxRun! in Neovim"
    require_runnable(snapshot, Path(view.path.name) if view.path else None, force=force, how_to_force=how)
    return snapshot


def _save_seeded(snapshot: Snapshot, target: Path) -> None:
    from onnx_lsp.api.running import save_sample
    from onnx_lsp.runtime.feeding import inputs_of
    from onnx_lsp.runtime.seeding import seeded

    scope = snapshot.inference.main
    assert scope
    save_sample(seeded(inputs_of(scope.graph, snapshot.inference.environment.dims), scope, 0).values, target)


def _keep_exports_current(server: Server) -> None:
    """In a trusted workspace, a module that had an export gets a new one when its code changes."""
    exported: dict[str, Path] = {}
    latest: dict[str, Source] = {}

    async def renew(view: View) -> None:
        try:
            await export_if_needed(server, view.uri, view.snapshot)
        except OnnxLspError as error:
            server.show(str(error), lsp.MessageType.Error)

    def after_analysis(view: View) -> None:
        snapshot, reference = view.snapshot, view.snapshot.settings.reference
        if server.initialization_options.get("trusted") is not True or not snapshot.complete or reference is None:
            return
        is_same_text, latest[view.uri] = latest.get(view.uri) is snapshot.source, snapshot.source
        if snapshot.memory.is_reference_exported:
            exported[view.uri] = reference
        elif is_same_text and exported.get(view.uri) == reference and view.uri not in server.jobs:
            server.start(renew(view))

    def forget(uri: str) -> None:
        exported.pop(uri, None)
        latest.pop(uri, None)

    server.on_snapshot.append(after_analysis)
    server.on_close.append(forget)
