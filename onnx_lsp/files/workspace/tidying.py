"""ONNX text from other tools, made fit to read: `onnx.printer` puts every weight inline, and all on one line."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.files.workspace.models import tree_of
from onnx_lsp.files.workspace.weights import INLINE_LOCATION
from onnx_lsp.text.proto.print_tensors import print_entries
from onnx_lsp.text.spec import tensor_data, tensors
from onnx_lsp.text.syntax import literals
from onnx_lsp.text.syntax.literal_sites import literals_in
from onnx_lsp.text.syntax.sites import top_level_sites
from onnx_lsp.text.syntax.text import Edit, Source, Span, apply_edits
from onnx_lsp.text.syntax.tree import Tree

# A comment that holds only while the literal before it is unchanged.
_CARRIES = re.compile(r'[^\n]*?onnx-lsp: carry [^\n]*?"\$(?:sparse|shown)"')


def tidied(document: Document, *, keeps_literals: bool = False) -> Document:
    """Large literals become external data, initializers get a line each, and onnx.parser reads it. Comments stay."""
    if document.format != "text":
        return document
    tree, weights = tree_of(document), InlineWeights(document.path)
    edits = [*(() if keeps_literals else _large_literals(tree, weights)), *_line_breaks(tree)]
    marks = {"slash-comment": "#", "byte-order-mark": ""}
    edits += (Edit(problem.span, marks[problem.code]) for problem in tree.problems if problem.code in marks)
    return replace(document, text=apply_edits(tree.text, edits), weights=weights if weights.is_used else None)


def _large_literals(tree: Tree, weights: InlineWeights) -> Iterator[Edit]:
    if (
        INLINE_LOCATION in tree.text
    ):  # entries copied from the view of a binary model must not come to mean these weights
        return
    has_carried = "onnx-lsp: carry" in tree.text
    for start, tensor in literals_in(tree):
        element, elements = tensor.type.element, math.prod(tensors.dims_of(tensor))
        if tensor.data and "#" not in tensor.data and element != "string" and elements > tensor_data.INLINE_ELEMENTS:
            span = tensor.data_span.shifted(start)
            if has_carried and _CARRIES.match(tree.text, span.end):
                continue
            if raw := tensor_data.raw_of_numbers(literals.read_numbers(tensor.data, element), element, elements):
                equals = "" if tree.text[start : span.start].rstrip().endswith("=") else "= "
                yield Edit(span, equals + print_entries(tensor_data.entries_of(weights.keep(raw))))


def _line_breaks(tree: Tree) -> Iterator[Edit]:
    source = Source(tree.text)
    for site in (inner for top in top_level_sites(tree) for inner in top.walk()):
        values = site.graph.values
        if values.span is None or not any(value.tensor for value in values):
            continue
        opening = site.origin + values.span.start
        lead = tree.text[source.line_span(source.line_of(opening)).start : opening]
        indent, end = lead[: len(lead) - len(lead.lstrip())], opening + 1
        for index in range(len(values)):
            span = values.span_of(index).shifted(site.origin)
            if "\n" not in (gap := tree.text[end : span.start]) and (index or len(values) > 1):
                yield Edit(Span(end + len(gap.rstrip()), span.start), f"{source.newline}{indent}  ")
            end = span.end
