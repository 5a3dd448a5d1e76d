"""Once the client has created an extracted model: write its weights, open it, and say what it lacks."""

from __future__ import annotations

import asyncio
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.actions.extract_model import REPORT, extracted
from onnx_lsp.server.core import Server, path_of
from onnx_lsp.workspace.detaching import detached, write_weights


def register(server: Server) -> None:
    async def report(argument: dict[str, Any]) -> None:
        selection, path = server.structure(argument["range"], lsp.Range), path_of(argument["target"])
        view = (await server.view(argument["uri"], complete=True)).at(selection.start)
        if view is None or view.version != argument["version"]:
            raise OnnxLspError("the model changed while a part of it was extracted; extract it again")
        part = await asyncio.to_thread(extracted, view, view.span(selection), argument["upstream"])
        weights = view.snapshot.inference.environment.weights
        if path and (moved := (await asyncio.to_thread(detached, part.text_in(None), weights, path)).moved):
            async with server.working_on(f"Writing the weights of {path.name}"):
                await asyncio.to_thread(write_weights, moved, weights, path)
        if path and server.client.capability("window.show_document.support"):
            server.start(show(argument["target"]))
        problems = await asyncio.to_thread(lambda: part.problems)
        done = f"Extracted {path.name if path else 'a new model'}"
        if problems:
            server.show(f"{done}, but {'; '.join((*problems, *part.notes))}.", lsp.MessageType.Warning)
        else:
            server.show(f"{'; '.join((done, *part.notes))}.")

    async def show(uri: str) -> None:
        await server.window_show_document_async(lsp.ShowDocumentParams(uri, take_focus=True))

    server.commands[REPORT] = report
