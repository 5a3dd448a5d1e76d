"""What the steps of surgery ask about a model, and about the place of the cursor."""

from __future__ import annotations

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Stage
from onnx_lsp.graph.model.handles import Model, ValueHandle
from onnx_lsp.graph.model.interface import names_of
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.text.syntax.text import Span


def main_of(model: Model) -> Site:
    if model.main is None or model.tree.kind != "model":
        raise OnnxLspError("this works only on a graph")
    return model.main


def value_at(model: Model, selection: Span) -> ValueHandle | None:
    """Returns the value of a whole model whose name stands at the cursor."""
    main, at = model.main, selection.start
    if main is None or model.tree.kind != "model" or not main.graph.header:
        return None
    for role in DECLARATION_ROLES:
        index = main.declarations(role).index_at(at - main.origin)
        if index is not None and main.declared_name_span(role, index).touches(at):
            return model.value(main, main.declarations(role)[index].name)
    found = selected_nodes(model.tree, Span(at, at))
    for node in model.nodes_of(*found) if found and not found[0].root.is_function else ():
        layout, syntax = layout_of(node.syntax), node.syntax
        names = (*zip(syntax.outputs, layout.outputs, strict=False), *zip(syntax.inputs, layout.inputs, strict=False))
        if name := next((name for name, span in names if span.shifted(node.span.start).touches(at)), None):
            return model.value(node.site, name, None if name in syntax.outputs else node.at)
    return None


def as_it_is(model: Model) -> Stage:
    """Returns the stage in which a model takes and gives each value under its own name."""
    graph = main_of(model).graph
    return Stage(model, *({name: name for name in names_of(graph, role)} for role in ("input", "output")))
