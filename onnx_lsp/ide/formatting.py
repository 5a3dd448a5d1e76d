"""Formatting of a document, or of some of its lines."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.files.workspace.models import require_no_syntax_errors
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.formatter import format_edits
from onnx_lsp.text.syntax.text import Span


def formatting(view: View, selection: Span | None = None) -> list[lsp.TextEdit]:
    source = view.snapshot.source
    if view.snapshot.tree.has_errors:
        require_no_syntax_errors(view.snapshot.tree, "nothing was formatted: the text")
    edits = format_edits(source, view.snapshot.tree)
    if selection:
        # A selection of whole lines ends at the start of the next.
        last = source.line_of(max(selection.start, selection.end - 1))
        start, end = source.line_span(source.line_of(selection.start)).start, source.line_span(last).end
        edits = [edit for edit in edits if start <= edit.span.end and (edit.span.end <= end or edit.span.start < end)]
    return view.text_edits(edits)
