"""The reference in the editor: the verdict, the aligned text, and where a selection occurs."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.ide.view import View
from onnx_lsp.lint.findings.finding import OtherFile
from onnx_lsp.lint.rules.reference import compared, options_of, reference_of, side_of
from onnx_lsp.text.syntax.text import Span

_LISTED = 10


class Verdict(NamedTuple):
    message: str  # one short sentence, fit for a code lens
    isomorphic: bool | None  # None if that is not known
    differences: int
    notes: tuple[str, ...] = ()  # what a caller would notice, and what was not compared


class Found(NamedTuple):
    message: str
    locations: list[lsp.Location]  # each from the first node of an occurrence to its last


def reference_verdict(view: View) -> Verdict:
    """Compares with the reference. On a complete snapshot that costs nothing, unless `compare = "numbers"`."""
    from onnx_lsp.passes.comparison.wording import ONLY_FUNCTIONS, verdict

    result = compared(view.snapshot.context)
    name, count, isomorphic = result.reference.path.name, len(result.differences), result.outcome.isomorphic
    if view.snapshot.tree.has_errors and not count:
        return Verdict(f"Cannot be compared with {name} in full until its syntax errors are fixed", None, 0)
    notes = (*result.outcome.not_compared, *([ONLY_FUNCTIONS] if result.differs_only_in_functions else ()))
    interface = result.outcome.interface
    message = verdict(isomorphic, count, name, notes, interface)
    return Verdict(message, isomorphic, count, (*(change.message for change in interface[:_LISTED]), *notes))


def aligned_reference(view: View) -> tuple[str, Path]:
    """The reference's text in the document's names, order and layout, and the reference's path."""
    from onnx_lsp.passes.comparison.adoption import adopt
    from onnx_lsp.passes.comparison.plan import Plan
    from onnx_lsp.passes.comparison.wording import UNDECIDED

    if view.snapshot.tree.has_errors:
        raise OnnxLspError("the reference cannot be aligned with a text that has syntax errors")
    result = compared(view.snapshot.context)
    if result.outcome.is_paired is None:
        raise OnnxLspError(UNDECIDED)
    edit = Editor(result.ours.model if result.outcome.differences else result.ours.original, None)
    adopt(Plan(result.outcome, result.outcome.differences), edit, with_opsets=True)
    text = edit.commit().source.text
    return ReadingSource(text).shown.text if view.reading else text, result.reference.path


def find_selection(view: View, selection: Span, *, in_reference: bool) -> Found:
    from onnx_lsp.passes.comparison import patterns

    snapshot = view.snapshot
    if view.origin or (selected := view.selected_nodes(selection)) is None:
        raise OnnxLspError("select some nodes of ONNX text first")
    (site, indexes), model = selected, side_of(snapshot.inference)
    locate, target, where = view.location, model, "elsewhere"
    if in_reference:
        reference = reference_of(snapshot.context)
        locate = partial(view.location_in, OtherFile(reference.path, reference.source))
        target = side_of(reference.inference)
        where = f"in {reference.path.name}"
    options = replace(options_of(snapshot.settings), strict_names=False)
    spans = []
    for occurrence in patterns.find_selection(model, site, indexes, target, options):
        span = Span(min(occurrence.nodes).start, max(occurrence.nodes).end)
        own = Span(site.node_start(indexes[0]), site.node_span(indexes[-1]).end)
        if in_reference or not own.start <= span.start <= span.end <= own.end:
            spans.append(span)
    locations = list(map(locate, spans))
    if not spans:
        return Found(f"The selection does not occur {where}", [])
    lines = ", ".join(
        [str(at.range.start.line + 1) for at in locations[:_LISTED]] + (["…"] if len(spans) > _LISTED else [])
    )
    times = "once" if len(spans) == 1 else f"{len(spans):,} times"
    return Found(f"The selection occurs {times} {where}, from line{'s' if len(spans) > 1 else ''} {lines}", locations)
