"""The command that opens a node's line of Python."""

from __future__ import annotations

import asyncio
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.python_sources import source_file
from onnx_lsp.ide.actions.open_source import OPEN_SOURCE, frame_at
from onnx_lsp.server.core import Server


def register(server: Server) -> None:
    async def open_source(argument: dict[str, Any]) -> lsp.Location:
        view = await server.view(argument["uri"])
        if (frame := frame_at(view, view.offset(server.structure(argument["position"], lsp.Position)))) is None:
            raise OnnxLspError("the model records no Python source for this line")
        path = await asyncio.to_thread(source_file, frame, filter(None, (view.snapshot.host.folder, view.client.root)))
        start = lsp.Position(max(frame.line - 1, 0), 0)
        location = lsp.Location(path.as_uri(), lsp.Range(start, start))
        if not server.show_document(location.uri, location.range):
            server.show(f"This node was exported from {path}:{start.line + 1}.")
        return location

    server.commands[OPEN_SOURCE] = open_source
