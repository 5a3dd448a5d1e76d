"""`onnx/graph`: what a graph view draws."""

from __future__ import annotations

from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.ide.graph_view.picture import DEFAULT_SIZE, Json, picture
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server


def register(server: Server) -> None:
    def answer(view: View, params: dict[str, Any]) -> Json | None:
        size = server.structure(params.get("size") or DEFAULT_SIZE, int)
        return picture(view, server.structure(params["position"], lsp.Position), size)

    server.document_feature("onnx/graph", answer, complete=True)
