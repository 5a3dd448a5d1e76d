"""Convert protobuf text or JSON to ONNX text."""

from __future__ import annotations

import re

from lsprotocol import types as lsp

from onnx_lsp.files.workspace.formats.kinds import format_of_name
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.registry import CONVERT, provides
from onnx_lsp.ide.view import View, range_in
from onnx_lsp.text.syntax.text import Span

EDIT_AS_TEXT = "onnx-lsp.editAsText"
_LEADING_COMMENTS = re.compile(r"\ufeff?((?:\s*(?:#|//)[^\n]*\n)*)")


@provides(CONVERT)
def convert_format(view: View, selection: Span) -> list[Action]:
    """In place if the file's name promises ONNX text, and an edit can hold all of the model."""
    origin = view.origin
    if origin is None or not origin.document.text:
        return []
    if origin.document.weights or format_of_name(view.path) not in (None, "text"):
        title = "Convert to ONNX text in a new file"
        return [Action(title, CONVERT, command=lsp.Command(title, EDIT_AS_TEXT, arguments=[{"uri": view.uri}]))]

    def edit() -> lsp.WorkspaceEdit:
        source, lead = origin.source, _LEADING_COMMENTS.match(origin.source.text)
        kept = [line for line in (lead[1] if lead else "").splitlines() if "onnx-lsp:" not in line]
        comments = "".join(re.sub(r"^\s*//", "#", line) + "\n" for line in kept)
        whole = range_in(source, Span(0, len(source.text)), view.client.encoding)
        return view.workspace_edit_of([lsp.TextEdit(whole, comments + origin.document.text)])

    return [Action("Convert to ONNX text", CONVERT, edit)]
