"""The model with every inferred type declared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from onnx_lsp import limits
from onnx_lsp.editing import types
from onnx_lsp.proto.protos import model_to_proto
from onnx_lsp.shapes import native
from onnx_lsp.syntax.text import Edit, Span, apply_edits
from onnx_lsp.transforms import dimensions
from onnx_lsp.transforms.draft import Draft


def declarations(draft: Draft) -> list[Edit]:
    return [*types.refreshed(draft.inference), *types.declared(draft.source, draft.inference)]


def fully_typed(draft: Draft, sizes: Mapping[str, int]) -> str:
    """Bound dimensions become fixed, on the inputs too, since the other types hold only at those sizes."""
    draft = dimensions.fixed(draft, sizes) if sizes else draft
    typed = draft.edited(declarations(draft))
    return apply_edits(typed.source.text, _disputed(typed))


def _disputed(typed: Draft) -> Iterator[Edit]:
    """Takes back the shapes that would keep onnx and onnxruntime from loading the model."""
    model = model_to_proto(typed.tree).SerializeToString()
    disputed = native.ask("disputed", model, seconds=limits.RUN_SECONDS) or {}
    for site in types.all_sites(typed.tree):
        for role in ("outputs", "values"):
            for item, declaration in enumerate(site.declarations(role)):
                if declaration.name in disputed and (type_ := declaration.type) and not declaration.tensor:
                    start, axes = site.declaration_start(role, item), disputed[declaration.name]
                    if axes is None and (role == "values" or site.parent):
                        yield Edit(Span(start, start + type_.length), f"{type_.element}[]")
                    else:
                        spans = (span for axis, span in enumerate(type_.dim_spans) if axes is None or axis in axes)
                        yield from (Edit(span.shifted(start), "?") for span in spans)
