"""A model with its functions inlined for a comparison, and the way back to its own text."""

from __future__ import annotations

from bisect import bisect_right
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.passes.comparison.comparing import Alignment, compare_models
from onnx_lsp.passes.comparison.options import Checkpoint, Options, Side, carry_on
from onnx_lsp.passes.steps.inline import inline_functions
from onnx_lsp.text.syntax.text import Span


class Flattened:
    def __init__(self, model: Model, *, inline: bool) -> None:
        """Raises OnnxLspError if a function cannot be inlined. Without `inline` it is the model itself."""
        edit = Editor(model, None)
        if inline and model.functions and model.main and not model.tree.has_errors:
            inline_functions(edit)
        self.original, self._edits = model, sorted(edit.finish())
        self.model, self.side = edit.model, Side(edit.model.tree, model.environment.weights)
        self._growths = [0, *accumulate(len(text) - (span.end - span.start) for span, text in self._edits)]
        self._starts = [edit.span.start + growth for edit, growth in zip(self._edits, self._growths, strict=False)]

    def origin(self, span: Span) -> Span:
        """For a node that came out of a function, its call."""
        found = selected_nodes(self.model.tree, Span(span.start, span.start))
        whole = found[0].node_span(found[1][0]) if found else span
        index = bisect_right(self._starts, whole.end - 1) - 1
        if index < 0 or self._starts[index] + len(self._edits[index].text) <= whole.start:
            return span.shifted(-self._growths[index + 1])
        call = selected_nodes(self.original.tree, self._edits[index].span)
        return call[0].operator_span(call[1][0]) if call else self._edits[index].span


# The outcome, the two sides as they were compared, and whether inlining would remove all differences.
FlatComparison = tuple[Alignment, Flattened, Flattened, bool]


def compare_flattened(
    model: Model,
    reference: Model,
    options: Options,
    checkpoint: Checkpoint = carry_on,
    earlier: Alignment | None = None,
) -> FlatComparison:
    ours, theirs = (Flattened(each, inline=options.inline_functions) for each in (model, reference))
    outcome, only_functions = compare_models(ours.side, theirs.side, options, checkpoint, earlier), False
    if outcome.differences and not options.inline_functions and _functions(model) != _functions(reference):
        with suppress(OnnxLspError):
            inlined = compare_flattened(model, reference, replace(options, inline_functions=True), checkpoint)
            only_functions = bool(inlined[0].isomorphic)
    return outcome, ours, theirs, only_functions


def _functions(model: Model) -> list[int]:
    """If these are equal, the functions are hardly what differs, and a second comparison is not worth its time."""
    calls = sum(1 for _ in model.nodes(*model.functions)) if model.functions else 0
    return [calls, *sorted(len(site.graph.nodes) for site in model.functions.values())]
