"""The code actions of all registered transformations."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.analysis.reviewing import editor_of
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.actions.action import Action, Provider
from onnx_lsp.ide.view import View
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.registry import Transformation, transformations
from onnx_lsp.workspace.host import require_readable


def workspace_edit(
    view: View, transformation: Transformation, argument: Any = None, preview: str = ""
) -> lsp.WorkspaceEdit:
    require_readable(view.snapshot, None)
    edit = editor_of(view.snapshot)
    transformation.run(edit, argument)
    if not (edits := edit.finish()):
        raise OnnxLspError("there is nothing to change")
    return view.workspace_edit(edits, preview=preview)


def providers() -> Iterator[tuple[tuple[str, ...], Provider]]:
    return (((each.kind,), partial(_actions, each)) for each in transformations().values())


def _actions(transformation: Transformation, view: View, selection: Span) -> Iterator[Action]:
    if view.snapshot.tree.graphs and not view.snapshot.tree.has_errors:
        for title, argument, is_incidental, needs_preview in transformation.offers(view.snapshot.model, selection):
            edit = partial(workspace_edit, view, transformation, argument, title if needs_preview else "")
            yield Action(title, transformation.kind, edit, is_incidental=is_incidental)
