"""Keeps large weights out of an editor's text, where they would freeze its window."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.text.spec.tensor_data import INLINE_ELEMENTS
from onnx_lsp.text.syntax.literal_sites import literals_in
from onnx_lsp.text.syntax.text import Edit
from onnx_lsp.text.syntax.tree import Tree


def require_no_new_weights(model: Model, edits: Sequence[Edit]) -> None:
    """Refuses edits that write out large tensors. Those that the text holds already may be changed or moved."""
    text = model.source.text
    # Each number brings a comma, so nearly all edits pass without being parsed.
    if sum(edit.text.count(",") - text.count(",", *edit.span) for edit in edits) <= limits.EDITED_NUMBERS:
        return
    added = _written_numbers(model.edited(edits).tree) - _written_numbers(model.tree)
    if added > limits.EDITED_NUMBERS:
        raise OnnxLspError(
            f"this would write {added:,} numbers of weights into the text; "
            "`onnx-lsp convert` moves the weights of the text that holds them to a data file, and then it works"
        )


def _written_numbers(tree: Tree) -> int:
    """How many numbers the text spells out in tensors that a conversion would keep in a file."""
    counts = (tensor.data.count(",") + 1 for _, tensor in literals_in(tree) if tensor.data)
    return sum(count for count in counts if count > INLINE_ELEMENTS)
