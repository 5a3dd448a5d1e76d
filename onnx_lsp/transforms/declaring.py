"""The model with every inferred type declared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import onnx

from onnx_lsp.editing import types
from onnx_lsp.graph.protos import model_to_proto
from onnx_lsp.syntax.text import Edit, apply_edits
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
    """Where onnx's inference parts from the runtimes, as in Resize's rounding, its checker refuses the true size."""
    model = model_to_proto(typed.tree)
    for graph in _graphs_in(model.graph):
        del graph.value_info[:]
        for result in (result for result in graph.output if result.type.HasField("tensor_type")):
            result.type.tensor_type.ClearField("shape")
    try:
        model = onnx.shape_inference.infer_shapes(model)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):  # then it disputes nothing
        return
    theirs = {
        (value.name, axis): dim.dim_value
        for graph in _graphs_in(model.graph)
        for value in (*graph.value_info, *graph.output)
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if dim.HasField("dim_value")
    }
    for site in types.all_sites(typed.tree):
        for role in ("outputs", "values"):
            for item, axis, size, span in dimensions.written_sizes(site, role):
                if isinstance(size, int) and theirs.get((site.declarations(role)[item].name, axis), size) != size:
                    yield Edit(span, "?")


def _graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from _graphs_in(attribute.g)
