"""Hover."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.ide.hover import hover
from onnx_lsp.server.core import Server


def register(server: Server) -> None:
    server.document_feature(lsp.TEXT_DOCUMENT_HOVER, lambda view, params: hover(view, params.position))
