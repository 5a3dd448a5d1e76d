"""Formatting. The style is fixed, so the client's options are not read."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.ide.formatting import formatting
from onnx_lsp.server.core import Server


def register(server: Server) -> None:
    server.document_feature(lsp.TEXT_DOCUMENT_FORMATTING, lambda view, _: formatting(view), edits=True)
    server.document_feature(
        lsp.TEXT_DOCUMENT_RANGE_FORMATTING, lambda view, params: formatting(view, view.span(params.range)), edits=True
    )
