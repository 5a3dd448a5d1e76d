"""The commands that finish an extraction: write the model or its weights, open it, and say what it lacks."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.api.extracting import Extracted
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.detaching import detached, write_weights
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.safe_writes import write_file
from onnx_lsp.files.workspace.saving import save_document
from onnx_lsp.files.workspace.tidying import tidied
from onnx_lsp.ide.actions.extract_model import REPORT, WRITE, extracted
from onnx_lsp.server.core import Server
from onnx_lsp.server.uris import path_of
from onnx_lsp.text.spec.weights import Weights


def register(server: Server) -> None:
    async def finish(argument: dict[str, Any], *, writes_text: bool) -> None:
        selection, path = server.structure(argument["range"], lsp.Range), path_of(argument["target"])
        view = (await server.view(argument["uri"], complete=True)).at(selection.start)
        if view is None or view.version != argument["version"]:
            raise OnnxLspError("the model changed while a part of it was extracted; extract it again")
        if writes_text and path is None:
            raise OnnxLspError("this text has no folder for the new model; save it first")
        part = await asyncio.to_thread(extracted, view, view.span(selection), argument)
        if path:
            weights = view.snapshot.inference.environment.weights
            async with server.working_on(f"Writing {path.name}"):
                await asyncio.to_thread(_write, part, weights, path, with_text=writes_text)
            server.show_document(argument["target"])
        problems = await asyncio.to_thread(lambda: part.problems)
        done = f"Extracted {path.name if path else 'a new model'}"
        if problems:
            server.show(f"{done}, but {'; '.join((*problems, *part.notes))}.", lsp.MessageType.Warning)
        else:
            server.show(f"{'; '.join((done, *part.notes))}.")

    server.commands |= {REPORT: partial(finish, writes_text=False), WRITE: partial(finish, writes_text=True)}


def _write(part: Extracted, weights: Weights | None, path: Path, *, with_text: bool) -> None:
    text = part.text_in(path.parent if with_text else None)
    if with_text and not path.exists() and (tidy := tidied(Document(text, path))).weights:
        save_document(replace(tidy, path=None), path)  # the weights that the text spelled out go to a data file
        return
    text, moved = detached(text, weights, path)
    if with_text:
        write_file(path, lambda file: file.write(text.encode()), replace=False)
    if moved:
        write_weights(moved, weights, path)
