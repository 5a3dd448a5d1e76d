"""Ends a model at other values."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.editing.types import declared_type, retype
from onnx_lsp.graph.model.dependencies import callees_of, with_functions
from onnx_lsp.graph.model.handles import Model, ValueHandle
from onnx_lsp.graph.model.selection import graph_with_values, selected_nodes
from onnx_lsp.graph.text_edits.pieces import Piece, new_declaration
from onnx_lsp.passes.extraction.cuts import cut_between, exposed_values, with_carried_needs
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.text.syntax.spelling import listed
from onnx_lsp.text.syntax.text import Span


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    found = selected_nodes(model.tree, selection) if selection.start < selection.end else None
    if found and found[0] == model.main and found[0].graph.outputs.span:
        names = [value.name for value in exposed_values(model.nodes_of(*found))]
        yield Offer("End the model with this selection", names, is_incidental=True)


def main_values(model: Model) -> Iterator[Choice]:
    """Yields the results of the main graph, the last first."""
    for node in reversed(model.nodes_of(model.top_level[0])):
        yield from (Choice(each.name, f"{each.type} from {node.operator}") for each in node.outputs if each.name)


@step(
    "outputs",
    "Make these values the outputs",
    kind="refactor.rewrite.outputs",
    offers=_offers,
    choices=main_values,
    promise=None,
)
def set_outputs(edit: Editor, names: list[str]) -> None:
    """Whatever they do not need goes, inputs too, unless training needs it. An annotation goes with its value."""
    model, main = edit.model, graph_with_values(edit.model, names)
    if main != model.main:
        raise OnnxLspError(f"`{names[0]}` is not in the main graph; `extract` cuts inside a body or a function")
    graph, outputs = main.graph, [model.value(main, name) for name in dict.fromkeys(names)]
    uses = model.carried_uses
    for_training = [model.value(main, name) for name in sorted(uses.in_training & uses.names_in(main))]
    cut = with_carried_needs(model, cut_between(main, [], [*outputs, *for_training]))
    for node in set(model.nodes_of(main)).difference(cut.nodes):
        edit.main.remove(edit.node(node))
    needed = {value.name for value in (*cut.inputs, *cut.initializers, *(v for n in cut.nodes for v in n.outputs))}
    for role in ("inputs", "values"):
        for index, declaration in enumerate(main.declarations(role)):
            if declaration.name not in needed or (
                role == "values" and declaration.name in names and not declaration.tensor
            ):
                edit.undeclare(main, role, index)
    edit.replace_all(uses.without_annotations_of(main, uses.names_in(main) - needed))
    if idle := [
        f"`{given.name}`"
        for given in graph.inputs
        if not (given.name in needed or model.value(main, given.name).initializer)
    ]:
        edit.notes.append(f"the outputs do not depend on {listed(idle)}, which the model no longer takes")
    for value in outputs:
        edit.declare(main, "outputs", as_output(edit, value))
    for index in range(len(graph.outputs)):
        edit.undeclare(main, "outputs", index)
    called = with_functions(model.tree, callees_of(node.syntax for node in cut.nodes) | uses.training_callees)[0]
    for index in set(range(1, len(model.top_level))).difference(called):
        edit.remove_function(model.top_level[index])


def as_output(edit: Editor, value: ValueHandle) -> Piece:
    """Declares a value as an output, with the comments of the declaration that it has."""
    main, new = value.site, new_declaration(declared_type(value.model, value.site, value.name), value.name)
    if (index := main.graph.outputs.by_name.get(value.name)) is not None:
        return edit.text.take(edit.declarations(main, "outputs"), index)
    if value.type.kind in ("", "tensor") and value.type.shape is None:
        edit.notes.append(f"the rank of `{value.name}` is not known, and onnx's checker wants one on an output")
    if (index := main.graph.values.by_name.get(value.name)) is None or main.graph.values[index].tensor:
        return new
    retype(edit, [(main, "values", index)])
    return edit.text.take(edit.declarations(main, "values"), index)
