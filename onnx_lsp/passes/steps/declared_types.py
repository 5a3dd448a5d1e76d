"""Declares, refreshes or strips the types of values."""

from __future__ import annotations

from itertools import chain

from onnx_lsp import limits
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.shapes import native
from onnx_lsp.graph.text_edits.pieces import new_declaration
from onnx_lsp.passes.steps.registry import step
from onnx_lsp.text.proto.protos import model_to_proto
from onnx_lsp.text.syntax.text import Span


@step("refresh-types", "Refresh all declared types", kind="source.types.refresh", moves_text=True)
def refresh_types(edit: Editor) -> None:
    types.refresh(edit)


@step("declare-types", "Declare the types of all values", kind="source.types.declare", moves_text=True)
def declare_types(edit: Editor) -> None:
    """Types in a function differ from call to call, and are left out."""
    types.refresh(edit)
    for site in edit.model.graphs():
        graph = site.graph
        if not site.root.is_function and graph.outputs.span:
            known = {"", *graph.outputs.by_name, *graph.values.by_name}
            typed = ((types.declared_type(edit.model, site, n), n) for n in graph.producers if n not in known)
            edit.declare(site, "values", *(new_declaration(type_, name) for type_, name in typed if type_))
    if edit.commit().tree.kind == "model":
        _take_back_disputed(edit)


def _take_back_disputed(edit: Editor) -> None:
    """Some true shapes would keep onnx and onnxruntime from loading the model."""
    model = model_to_proto(edit.model.tree).SerializeToString()
    disputed = native.ask("disputed", model, seconds=limits.RUN_SECONDS) or {}
    for site, role, index in chain.from_iterable(map(types.typed_places, edit.model.graphs())) if disputed else ():
        declaration, start = site.declarations(role)[index], site.declaration_start(role, index)
        if role != "inputs" and declaration.name in disputed and (type_ := declaration.type):
            axes = disputed[declaration.name]
            if axes is None and (role == "values" or site.parent):
                edit.replace_token(Span(start, start + type_.length), f"{type_.element}[]")
                continue
            for axis in range(len(type_.dim_spans)) if axes is None else axes:
                edit.replace_token(type_.dim_spans[axis].shifted(start), "?")


@step("strip-types", "Strip the declared types of inner values", kind="source.types.strip", moves_text=True)
def strip_types(edit: Editor) -> None:
    """Those that only a declaration can tell, of custom operators, stay."""
    for site in edit.model.graphs():
        for index, declaration in enumerate(site.graph.values):
            node = edit.model.value(site, declaration.name).producer
            if not declaration.tensor and (node is None or node.is_known):
                edit.undeclare(site, "values", index)
