"""Tells the user what a step did, or why it was refused and what would get past that."""

from __future__ import annotations

import asyncio
import difflib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lsprotocol import types as lsp

from onnx_lsp.errors import DisprovedError, OnnxLspError, UnprovedError, UnsoundError
from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.files.workspace.formats.kinds import format_of_name
from onnx_lsp.graph.editing.editor import NewFaultError
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.ide.actions.steps import EDIT
from onnx_lsp.ide.graph_view.changes import page_of_changes
from onnx_lsp.ide.view import View
from onnx_lsp.passes.comparison.options import Options
from onnx_lsp.passes.steps.flattened import compare_flattened
from onnx_lsp.passes.steps.simplify.step import node_count
from onnx_lsp.server.core import Server
from onnx_lsp.server.dialogs import Dialogs
from onnx_lsp.server.pages import cached_file, show_page
from onnx_lsp.server.step_requests import StepRequest
from onnx_lsp.text.syntax.spelling import size_in_words
from onnx_lsp.text.syntax.text import Source

if TYPE_CHECKING:
    from onnx_lsp.api.editing import Edited

SHOW_DIFF = "onnx-lsp.showDiff"
SHOW_CHANGE = "onnx-lsp.showChange"
_OFFERS = (("Show the diff", SHOW_DIFF), ("Show it in the graph", SHOW_CHANGE))


class Outcome(NamedTuple):
    """It has neither a source nor files if a text is left as it is. `pinned` has the settings kept for a saved file."""

    edited: Edited
    source: Source | None = None  # that the editor's text is to become
    files: list[Path] = []  # noqa: RUF012
    warnings: list[str] = []  # noqa: RUF012
    old_bytes: int = 0  # of the model's files, if the result was saved
    pinned: Mapping[str, Any] = {}


class _Diff(NamedTuple):
    name: str
    before: str
    after: str
    models: Sequence[Model]  # the same two


class StepReports:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._last: _Diff | None = None

    async def success(self, view: View, request: StepRequest, outcome: Outcome) -> dict[str, Any]:
        """Shows the figures, the proof and the diff, and returns the command's answer."""
        server, target = self._server, request.target if outcome.files else None
        answer = await asyncio.to_thread(_answer, request, outcome)
        if not (outcome.source or outcome.files):
            notes = sentences(outcome.edited.notes[:-1], view.path)
            server.show(f"{request.title}: there is nothing to change. {notes}".strip())
            return answer
        diff = self._last = await asyncio.to_thread(_diff, view, target, outcome)
        errors = await asyncio.to_thread(lambda: outcome.edited.errors)
        faults = [f"it has errors; the first: {errors[0].message}"] if errors else []
        notes = sentences([*answer["notes"], *faults], view.path, target)
        message = f"{request.title}: {_figures(answer, outcome)} {notes}"
        kind = lsp.MessageType.Info if request.verify and not faults else lsp.MessageType.Warning
        if server.client_has_dialogs:
            shown = {"uri": answer["uri"] or view.uri, "name": diff.name, "before": diff.before, "message": message}
            server.protocol.notify("onnx/showDiff", shown | {"type": kind.value})
        else:
            Dialogs(server, view).tell(message, kind, [lsp.Command(*each, arguments=[{}]) for each in _OFFERS])
        return answer

    async def show_diff(self, _: dict[str, Any]) -> str:
        """Opens the last step's diff as a file, for a client that has no view of its own for that."""
        if self._last is None:
            raise OnnxLspError("no step has been made yet")
        path = await asyncio.to_thread(_written, self._last)
        if not self._server.show_document(path.as_uri()):
            self._server.show(f"The diff is in {path}.")
        return path.as_uri()

    async def show_change(self, _: dict[str, Any]) -> str:
        """Shows the models before and after the last step in one picture."""
        if (last := self._last) is None:
            raise OnnxLspError("no step has been made yet")

        def page() -> str:
            outcome = compare_flattened(last.models[1], last.models[0], Options())[0]
            return page_of_changes(outcome, "The result", f"{last.name} (before)")

        return await show_page(self._server, f"{last.name}, before and after", page)

    def refusal(self, view: View, request: StepRequest, error: OnnxLspError) -> None:
        from onnx_lsp.api.editing import StepError

        cause = error.cause if isinstance(error, StepError) else error
        if isinstance(cause, UnsoundError) and any(each.severity == "error" for each in view.snapshot.findings):
            self.first_error(view)
            return
        reason, place = f"it cannot be proved, since {cause}" if isinstance(cause, UnprovedError) else str(cause), ""
        if span := view.snapshot.model.operator_of(cause.results):
            self._server.go_to(view, span)
            place = f" at line {view.snapshot.context.line(span.start)}"
        changes: dict[str, dict[str, Any]] = {}
        if isinstance(cause, UnprovedError | DisprovedError):
            changes["Prove it on a sample…"] = {"ask": ["sample"]}
            changes |= {"Accept more error…": {"ask": ["min-snr"]}} if isinstance(cause, DisprovedError) else {}
            changes["Do it without proof"] = {"verify": False}
        if isinstance(cause, NewFaultError):
            changes["Do it all the same"] = {"force": True}
        reason = sentences([reason], view.path, request.target, *request.samples)
        self._offer(view, request, f"{request.title}: refused{place}. {reason}", changes)

    def first_error(self, view: View) -> None:
        error = next((each for each in view.snapshot.findings if each.severity == "error"), None)
        if error is None:  # a setting hides it
            raise OnnxLspError("put the syntax errors right first")
        self._server.go_to(view, error.span)
        line = view.snapshot.context.line(error.span.start)
        self._server.show(f"Put the error on line {line} right first: {error.message}.", lsp.MessageType.Error)

    def overtaken(self, view: View, request: StepRequest, written: Sequence[Path] = ()) -> None:
        message = f"{request.title}: the text changed meanwhile, so the proof is not of it, and nothing was done."
        message += "".join(f" The new weights were already written to {path.name}." for path in written)
        self._offer(view, request, message, {"Do it again": {}})

    def _offer(self, view: View, request: StepRequest, message: str, changes: dict[str, dict[str, Any]]) -> None:
        """Shows a message with buttons, each of which makes the request again with some change."""
        again = request.as_argument(view)
        commands = [lsp.Command(title, EDIT, arguments=[again | change]) for title, change in changes.items()]
        Dialogs(self._server, view).tell(message, lsp.MessageType.Error, commands)


def _answer(request: StepRequest, outcome: Outcome) -> dict[str, Any]:
    models, is_saved = outcome.edited.models(), bool(request.target and outcome.files)
    sizes = (outcome.old_bytes, sum(path.stat().st_size for path in outcome.files))
    unproved = [] if request.verify else ["this is not proved"]
    proofs = outcome.edited.proofs
    if request.verify and not proofs and models[0] is not models[1]:
        unproved = ["no results are compared, since this is meant to change them"]
    return {
        "uri": outcome.files[0].as_uri() if is_saved else None,
        "nodes": list(map(node_count, models)),
        "bytes": list(sizes if is_saved else (each.weight_bytes for each in models)),
        "notes": [*unproved, *sorted(outcome.edited.notes, key=lambda note: note not in proofs), *outcome.warnings],
    }


def _figures(answer: dict[str, Any], outcome: Outcome) -> str:
    nodes, sizes = answer["nodes"], list(map(size_in_words, answer["bytes"]))
    files = " and ".join(path.name for path in outcome.files)
    where = f", saved as {files}" if answer["uri"] else f" of weights{files and f', the new ones in {files}'}"
    return f"{nodes[0]:,} → {nodes[1]:,} nodes, {sizes[0]} → {sizes[1]}{where}."


def sentences(notes: Iterable[str], *files: Path | None) -> str:
    """A note may start with a name, which keeps its case. Only a file's name can look like a plain word."""
    names = tuple(file.name for file in files if file)

    def sentence(note: str) -> str:
        is_name = note.startswith(names) or not note.partition(" ")[0].rstrip(",:").isalpha()
        return f"{note}." if is_name else f"{note[:1].upper()}{note[1:]}."

    return " ".join(map(sentence, notes))


def _diff(view: View, target: Path | None, outcome: Outcome) -> _Diff:
    """Returns the two texts in the form in which the editor shows the result."""
    models = outcome.edited.models()
    before, after = (model.source.text for model in models)
    if format_of_name(target) == "binary":
        before, after = (ReadingSource(text).shown.text for text in (before, after))
    return _Diff(
        view.path.name if view.path else "model", before, outcome.source.text if outcome.source else after, models
    )


def _written(diff: _Diff) -> Path:
    before, after = (text.splitlines(keepends=True) for text in (diff.before, diff.after))
    return cached_file(f"{diff.name}.diff", "".join(difflib.unified_diff(before, after, "before", "after")))
