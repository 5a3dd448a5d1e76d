"""Move the selected nodes into a model-local function."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.choosing import selected_nodes
from onnx_lsp.extraction.occurrences import may_recur, other_occurrences
from onnx_lsp.extraction.outlining import outline
from onnx_lsp.ide.actions.registry import Action, provides
from onnx_lsp.ide.view import View
from onnx_lsp.syntax.text import Span
from onnx_lsp.workspace.host import require_readable

KIND = "refactor.extract.function"


@provides(KIND)
def extract_function(view: View, selection: Span) -> Iterator[Action]:
    snapshot = view.snapshot
    selected = selected_nodes(snapshot.tree, selection)
    if selected is None or selection.start == selection.end:
        return
    site, indexes = selected

    def here() -> lsp.WorkspaceEdit:
        require_readable(snapshot, None)
        return view.workspace_edit(outline(snapshot.source, snapshot.tree, site, indexes))

    def everywhere() -> lsp.WorkspaceEdit:
        require_readable(snapshot, None)
        others = other_occurrences(snapshot.tree, snapshot.inference.environment.weights, site, indexes)
        if not others:
            raise OnnxLspError("these nodes occur nowhere else where a call could replace them")
        return view.workspace_edit(outline(snapshot.source, snapshot.tree, site, indexes, others))

    title = f"Extract {'this node' if len(indexes) == 1 else f'{len(indexes):,} nodes'} into a function"
    yield Action(title, KIND, here)
    if may_recur(snapshot.tree, site, indexes):
        yield Action(f"{title}, and replace every other occurrence", KIND, everywhere)
