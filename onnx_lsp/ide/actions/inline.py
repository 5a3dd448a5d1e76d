"""Put a local function's nodes in place of one call, or of all."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from lsprotocol import types as lsp

from onnx_lsp.extraction.choosing import selected_nodes
from onnx_lsp.extraction.cuts import Place
from onnx_lsp.extraction.inlining import calls_of, function_called, inline
from onnx_lsp.ide.actions.registry import Action, provides
from onnx_lsp.ide.view import View
from onnx_lsp.syntax.sites import Site, site_at
from onnx_lsp.syntax.text import Span
from onnx_lsp.workspace.host import require_readable

KIND = "refactor.inline"


@provides(KIND)
def inline_calls(view: View, selection: Span) -> Iterator[Action]:
    tree, call = view.snapshot.tree, None
    if (selected := selected_nodes(tree, selection)) and len(selected[1]) == 1:
        call = Place(selected[0], selected[1][0])
        function = function_called(tree, call.node.operation.callee)
    elif (site := site_at(tree, selection.start)) and site.is_function and site.name_span.touches(selection.start):
        function = function_called(tree, site.graph.callee)
    else:
        return
    if function is None:
        return
    callee = function.graph.callee
    calls = calls_of(tree, callee)
    removal = " and remove the function" * (tree.kind == "model")
    if call and len(calls) > 1:
        yield Action(f"Inline this call of `{callee}`", KIND, partial(_edit, view, function, [call]))
    if calls:
        which = "the call" if len(calls) == 1 else f"all {len(calls):,} calls"
        yield Action(f"Inline {which} of `{callee}`{removal}", KIND, partial(_edit, view, function, calls))


def _edit(view: View, function: Site, calls: list[Place]) -> lsp.WorkspaceEdit:
    require_readable(view.snapshot, None)
    return view.workspace_edit(inline(view.snapshot.source, view.snapshot.inference, function, calls))
