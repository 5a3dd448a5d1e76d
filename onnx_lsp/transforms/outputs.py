"""Ends a model at other values."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.pieces import new_declaration
from onnx_lsp.editing.types import type_text
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.cuts import cut_between, exposed_values
from onnx_lsp.model.dependencies import callees_of, with_functions
from onnx_lsp.model.handles import Model
from onnx_lsp.model.selection import graph_with_values, selected_nodes
from onnx_lsp.syntax.spelling import listed
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.registry import Offer, transformation


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    found = selected_nodes(model.tree, selection) if selection.start < selection.end else None
    if found and found[0] == model.main and found[0].graph.outputs.span:
        names = [value.name for value in exposed_values(model.nodes_of(*found))]
        yield Offer("End the model with this selection", names, is_incidental=True)


@transformation("outputs", "Make these values the outputs", kind="refactor.rewrite.outputs", offers=_offers)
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
        old = graph.outputs.by_name.get(value.name)
        piece = None if old is None else edit.text.take(edit.declarations(main, "outputs"), old)
        edit.declare(main, "outputs", piece or new_declaration(type_text(value.type), value.name))
    for index in range(len(graph.outputs)):
        edit.undeclare(main, "outputs", index)
    called = with_functions(model.tree, callees_of(node.syntax for node in cut.nodes))[0]
    for index in set(range(1, len(model.top_level))).difference(called):
        edit.remove_function(model.top_level[index])
