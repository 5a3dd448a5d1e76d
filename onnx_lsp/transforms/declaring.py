"""The model with every inferred type declared."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_lsp.editing import types
from onnx_lsp.syntax.text import Edit, apply_edits
from onnx_lsp.transforms import dimensions
from onnx_lsp.transforms.draft import Draft


def declarations(draft: Draft) -> list[Edit]:
    return [*types.refreshed(draft.inference), *types.declared(draft.source, draft.inference)]


def fully_typed(draft: Draft, sizes: Mapping[str, int]) -> str:
    """Bound dimensions become fixed, on the inputs too, since the other types hold only at those sizes."""
    draft = dimensions.fixed(draft, sizes) if sizes else draft
    return apply_edits(draft.source.text, declarations(draft))
