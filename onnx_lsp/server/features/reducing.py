"""The command that cuts a failing model down for a bug report. What its argument leaves open, the user is asked."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.safe_writes import free_name
from onnx_lsp.ide.verdicts import REDUCE
from onnx_lsp.ide.view import View
from onnx_lsp.passes.steps.registry import Choice
from onnx_lsp.server.core import Server
from onnx_lsp.server.dialogs import Dialogs
from onnx_lsp.server.features.running import prepared
from onnx_lsp.server.jobs import in_background, job
from onnx_lsp.server.step_reports import sentences
from onnx_lsp.server.step_requests import file_named, samples_beside

if TYPE_CHECKING:
    from onnx_lsp.processes import Monitor

_COMMAND, _MADE_UP = "A command of mine…", "A made-up sample"


def register(server: Server) -> None:
    async def reduce(given: dict[str, Any]) -> dict[str, Any] | None:
        from onnx_lsp.api.reducing import reduce_snapshot, require_other_file

        view = await server.view(given["uri"], complete=True)
        dialogs = Dialogs(server, view)
        if (failure := await _failure(dialogs, view, given)) is None or (
            sample := await _sample(dialogs, view, given)
        ) is None:
            return None
        if not (target := await _target(dialogs, view, given)):
            return None
        with job(server, view.uri) as stop:
            runtime, fails = failure.get("runtime"), failure.get("fails")
            asked = {
                "uri": view.uri,
                "sample": sample,
                "runtime": runtime or fails,
                "reference": given.get("reference"),
            }
            view, snapshot = await prepared(server, asked, compares=not (runtime or fails), force=True)
            require_other_file(target, view.path, snapshot.settings.reference)

            def work(monitor: Monitor) -> dict[str, Any]:
                folder = snapshot.host.folder
                reduced = reduce_snapshot(snapshot, view.path, monitor, runtime=runtime, fails=fails, folder=folder)
                saved, notes = reduced.saved_as(target)
                files = f"it is saved as {target.name}, with its sample in {saved.sample and saved.sample.name}"
                return {"uri": target.as_uri(), "nodes": reduced.nodes, "notes": [*reduced.notes, files, *notes]}

            answer = await in_background(server, stop, "Cutting the model down", work)
        if answer:
            server.show_document(answer["uri"])
            server.show(sentences(answer["notes"]))
        return answer

    server.commands[REDUCE] = reduce


async def _failure(dialogs: Dialogs, view: View, given: dict[str, Any]) -> dict[str, str] | None:
    """Returns the `runtime` or the command that `fails`, or neither for a difference from the reference."""
    from onnx_lsp.running.runtimes.backends import RUNTIMES, is_installed

    named = {key: given[key] for key in ("runtime", "fails") if given.get(key)}
    if not all(isinstance(each, str) for each in named.values()):
        raise OnnxLspError("`runtime` and `fails` each take a text")
    if named or given.get("reference"):
        return named
    reference = view.snapshot.settings.reference
    compared = [Choice(f"The comparison with {reference.name}")] if reference else []
    runtimes = [Choice(name, "it fails, crashes or gives wrong numbers") for name in RUNTIMES if is_installed(name)]
    chosen = await dialogs.pick("What fails?", [*compared, *runtimes, Choice(_COMMAND)])
    if chosen == _COMMAND:
        command = await dialogs.text("The command that fails. {} stands for the model, and {sample} for its sample")
        return {"fails": command} if command else None
    return None if chosen is None else {"runtime": chosen} if chosen in RUNTIMES else {}


async def _sample(dialogs: Dialogs, view: View, given: dict[str, Any]) -> Any:
    """Returns "" for the samples of the settings, or made-up ones."""
    if "sample" in given or view.snapshot.settings.sample or not (beside := samples_beside(view)):
        return given.get("sample") or ""
    chosen = await dialogs.pick("On which sample?", [*(Choice(path.name) for path in beside), Choice(_MADE_UP)])
    return "" if chosen == _MADE_UP else chosen


async def _target(dialogs: Dialogs, view: View, given: dict[str, Any]) -> Path | None:
    if given.get("target"):
        return file_named(view, given["target"], given)
    like = view.path or (view.snapshot.host.folder or Path.home()) / "model"
    return await dialogs.file_to_write(
        "Save the small model as", free_name(like, f"{like.stem}_small", ".onnxtxt"), may_replace=False
    )
