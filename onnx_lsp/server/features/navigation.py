"""Definition, references, highlights and rename."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.ide.actions.steps import step_command
from onnx_lsp.ide.navigation import definition, highlights, references
from onnx_lsp.ide.rename import prepare_rename, rename
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server


def _rename(view: View, params: lsp.RenameParams) -> lsp.WorkspaceEdit | lsp.Command | None:
    """The view of a binary model cannot be edited, so the step takes over, which asks where to save."""
    if view.is_own_text or not (old := prepare_rename(view, params.position)):
        return rename(view, params.position, params.new_name)
    return step_command(view, "Rename", "rename", {old.placeholder: params.new_name})


def register(server: Server) -> None:
    answer = server.document_feature
    answer(lsp.TEXT_DOCUMENT_DEFINITION, lambda view, params: definition(view, params.position))
    answer(lsp.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT, lambda view, params: highlights(view, params.position))
    answer(
        lsp.TEXT_DOCUMENT_REFERENCES,
        lambda view, params: references(view, params.position, with_definition=params.context.include_declaration),
    )
    answer(lsp.TEXT_DOCUMENT_PREPARE_RENAME, lambda view, params: prepare_rename(view, params.position))
    answer(lsp.TEXT_DOCUMENT_RENAME, _rename, edits=True)
