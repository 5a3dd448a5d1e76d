"""Ends a model at other values."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.pieces import Piece, new_declaration
from onnx_lsp.editing.types import retype, type_text
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.cuts import cut_between, exposed_values
from onnx_lsp.model.dependencies import callees_of, with_functions
from onnx_lsp.model.handles import Model, Value
from onnx_lsp.model.selection import graph_with_values, selected_nodes
from onnx_lsp.syntax.spelling import listed
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.registry import Offer, transformation


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    found = selected_nodes(model.tree, selection) if selection.start < selection.end else None
    if found and found[0] == model.main and found[0].graph.outputs.span:
        names = [value.name for value in exposed_values(model.nodes_of(*found))]
        yield Offer("End the model with this selection", names, is_incidental=True)


@transformation(
    "outputs", "Make these values the outputs", kind="refactor.rewrite.outputs", offers=_offers, promise=None
)
def set_outputs(edit: Editor, names: list[str]) -> None:
    """Whatever they do not need goes, inputs too."""
    model, main = edit.model, graph_with_values(edit.model, names)
    if main != model.main:
        raise OnnxLspError(f"`{names[0]}` is not in the main graph; `extract` cuts inside a body or a function")
    graph, outputs = main.graph, [model.value(main, name) for name in dict.fromkeys(names)]
    cut = cut_between(main, [], outputs)
    for node in set(model.nodes_of(main)).difference(cut.nodes):
        edit.remove(node)
    needed = {value.name for value in (*cut.inputs, *cut.initializers, *(v for n in cut.nodes for v in n.outputs))}
    for role in ("inputs", "values"):
        for index, declaration in enumerate(main.declarations(role)):
            if declaration.name not in needed or (
                role == "values" and declaration.name in names and not declaration.tensor
            ):
                edit.undeclare(main, role, index)
    if idle := [
        f"`{given.name}`"
        for given in graph.inputs
        if not (given.name in needed or model.value(main, given.name).initializer)
    ]:
        edit.notes.append(f"the outputs do not depend on {listed(idle)}, which the model no longer takes")
    for value in outputs:
        edit.declare(main, "outputs", _as_output(edit, value))
    for index in range(len(graph.outputs)):
        edit.undeclare(main, "outputs", index)
    called = with_functions(model.tree, callees_of(node.syntax for node in cut.nodes))[0]
    for index in set(range(1, len(model.top_level))).difference(called):
        edit.remove_function(model.top_level[index])


def _as_output(edit: Editor, value: Value) -> Piece:
    """With the comments of the declaration that it has."""
    main, new = value.site, new_declaration(type_text(value.type), value.name)
    if (index := main.graph.outputs.by_name.get(value.name)) is not None:
        return edit.text.take(edit.declarations(main, "outputs"), index)
    if value.type.kind in ("", "tensor") and value.type.shape is None:
        edit.notes.append(f"the rank of `{value.name}` is not known, and onnx's checker wants one on an output")
    if (index := main.graph.values.by_name.get(value.name)) is None or main.graph.values[index].tensor:
        return new
    retype(edit, [(main, "values", index)])
    return edit.text.take(edit.declarations(main, "values"), index)
