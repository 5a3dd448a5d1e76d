"""The commands that run a model, and those that run the Python of a PyTorch reference."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.files.workspace.projects import real_path
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze, configuration_of
from onnx_lsp.lint.project.settings import Layer, read_layer
from onnx_lsp.lint.rules.reference import NO_REFERENCE
from onnx_lsp.passes.steps.registry import Choice
from onnx_lsp.server.consent import confirm_paths, view_with_reference
from onnx_lsp.server.core import Server
from onnx_lsp.server.dialogs import Dialogs
from onnx_lsp.server.jobs import RUN, export_if_needed, in_background, job, stop_jobs
from onnx_lsp.server.uris import path_of
from onnx_lsp.text.syntax.directives import directives
from onnx_lsp.text.syntax.spelling import listed
from onnx_lsp.text.syntax.text import Source

_IN_THE_VERDICT = ("numeric-difference", "inner-difference")
_SHOWN_REMARKS = 3


def register(server: Server) -> None:
    async def picked_runtime(uri: str) -> str | None:
        from onnx_lsp.running.runtimes.backends import RUNTIMES, is_installed

        choices = [
            Choice(name, "" if name == "reference" or is_installed(name) else "not installed") for name in RUNTIMES
        ]
        return await Dialogs(server, await server.view(uri)).pick("The runtime to run the model on", choices)

    async def run(arguments: dict[str, Any], *, compares: bool = False) -> dict[str, Any] | None:
        from onnx_lsp.api import run_reports
        from onnx_lsp.api.fitting_thresholds import run_as_its_types_suit

        if (runtime := arguments.get("runtime")) is True and not (runtime := await picked_runtime(arguments["uri"])):
            return None
        with job(server, arguments["uri"]) as stop:
            view, snapshot = await prepared(server, arguments, compares=compares, force=bool(arguments.get("force")))
            if compares and snapshot.settings.reference is None:
                raise OnnxLspError(NO_REFERENCE)
            if (allowed := await export_if_needed(server, view.uri, snapshot, stop, will_run=True)) is None:
                return None
            result = await in_background(
                server,
                stop,
                "Running the model",
                partial(run_as_its_types_suit, allowed, runtime=runtime and str(runtime)),
            )
        if result is None:
            return None
        done, fitting_snr = result
        assert isinstance(snapshot.host, FileHost)
        if snapshot.host.is_outdated:
            raise OnnxLspError("the model or a file that it needs changed during the run; run it again")
        if server.is_current(view):
            reference, samples = snapshot.settings.reference, [path.name for path in snapshot.settings.sample]
            against = f"Against {reference.name}{f', on {listed(samples)}' if samples else ''}. " if reference else ""
            kept = replace(done.kept_for(snapshot.source), circumstances=against + run_reports.circumstances(done))
            server.documents[view.uri].show_run(replace(kept, fitting_snr=fitting_snr), snapshot.host)
        others = (finding for finding in reversed(done.findings) if finding.code not in _IN_THE_VERDICT)
        worst = done.failure or next(others, None)
        detail = f"Line {snapshot.context.line(worst.span.start)}: {worst.message}" if worst else ""
        if done.failure:
            raise OnnxLspError(detail)
        parts = [run_reports.headline(done), detail and f"{detail}.", run_reports.circumstances(done)]
        parts += (f"Note: {remark}." for remark in run_reports.remarks(done)[:_SHOWN_REMARKS])
        kind = lsp.MessageType.Warning if worst or done.difference else lsp.MessageType.Info
        server.show(" ".join(filter(None, parts)), kind)
        return run_reports.report_of(done, snapshot)

    async def compare_numbers(arguments: dict[str, Any]) -> dict[str, Any] | None:
        return await run(arguments, compares=True)

    async def stop_run(arguments: dict[str, Any]) -> None:
        stop_jobs(server, arguments["uri"])
        if (document := server.documents.get(arguments["uri"])) and document.host.last_run():
            document.refresh()

    async def save_sample(arguments: dict[str, Any]) -> str:
        view, snapshot = await prepared(server, arguments, compares=False, force=True)  # a sample needs only the inputs
        name, folder = _local(arguments["path"]), snapshot.host.folder
        if not isinstance(name, str) or "\0" in name or not (target := (folder or Path()) / name).is_absolute():
            raise OnnxLspError("`path` must name a file")
        if view.path and real_path(target) == real_path(view.path):
            raise OnnxLspError(f"cannot write {target}: it is the model itself")
        await asyncio.to_thread(_save_seeded, snapshot, target)
        server.show(f"Wrote a sample for {view.path.name if view.path else 'the model'} to {target}.")
        return target.as_uri()

    async def export_reference(arguments: dict[str, Any]) -> None:
        view = await view_with_reference(server, arguments["uri"])
        if await export_if_needed(server, view.uri, view.snapshot, afresh=True):
            server.show("Exported the reference.")

    server.commands |= {
        "onnx-lsp.run": run,
        "onnx-lsp.compareNumbers": compare_numbers,
        "onnx-lsp.stopRun": stop_run,
        "onnx-lsp.saveSample": save_sample,
        "onnx-lsp.exportReference": export_reference,
    }
    server.on_close.append(lambda uri: stop_jobs(server, uri))
    _keep_exports_current(server)
    _announce_outdated_results(server)


async def prepared(server: Server, arguments: dict[str, Any], *, compares: bool, force: bool) -> tuple[View, Snapshot]:
    """Returns an analysis of its own, under the command's settings."""
    view = await server.view(arguments["uri"], complete=True)
    host = server.documents[view.uri].host
    values = {key: _local(arguments.get(key)) for key in ("sample", "dims", "reference") if arguments.get(key)}
    if not compares and (view.snapshot.settings.compare != "numbers" or arguments.get("runtime")):
        values["reference"] = ""
    layer = Layer(values | {"compare": "numbers"}, host.folder, "the command", wins=True, by_user=True)
    if complaints := read_layer(layer)[1]:
        raise OnnxLspError(str(complaints[0]))
    host = host.with_layer(layer)
    configuration = await asyncio.to_thread(configuration_of, list(directives(view.snapshot.tree)), host)
    if configuration.refusals:
        await confirm_paths(server, configuration.refusals)
        view = await server.view(view.uri, complete=True)
    return view, await asyncio.to_thread(_runnable, view, host, force)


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
    from onnx_lsp.running.samples.plans import SamplePlan

    save_sample(SamplePlan(snapshot.inference, snapshot.inference.environment.dims, 0).first().values, target)


def _announce_outdated_results(server: Server) -> None:
    """Tells a client when a file under a run has changed, so that it drops what it kept of the run's answer."""
    run_hosts: dict[str, FileHost] = {}

    def after_analysis(view: View) -> None:
        document = server.documents.get(view.uri)
        if document and document.revision.run_host:
            run_hosts[view.uri] = document.revision.run_host
        elif (host := run_hosts.pop(view.uri, None)) and host.is_outdated and server.client_knows_views:
            server.protocol.notify("onnx/resultsOutdated", {"uri": view.uri})

    def forget(uri: str) -> None:
        run_hosts.pop(uri, None)

    server.on_snapshot.append(after_analysis)
    server.on_close.append(forget)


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
        if not server.is_trusted or not snapshot.complete or reference is None:
            return
        is_same_text, latest[view.uri] = latest.get(view.uri) is snapshot.source, snapshot.source
        if snapshot.memory.is_reference_exported:
            exported[view.uri] = reference
        elif is_same_text and exported.get(view.uri) == reference and (view.uri, RUN) not in server.jobs:
            server.start(renew(view))

    def forget(uri: str) -> None:
        exported.pop(uri, None)
        latest.pop(uri, None)

    server.on_snapshot.append(after_analysis)
    server.on_close.append(forget)
