"""Binary models shown as text, and saving in another format."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.buffers import BinaryFile
from onnx_lsp.files.workspace.documents import Document, read_document, text_document
from onnx_lsp.files.workspace.formats.kinds import format_of_name
from onnx_lsp.files.workspace.host import analyze_document, arguments
from onnx_lsp.files.workspace.safe_writes import free_name
from onnx_lsp.files.workspace.saving import Saved, save_document, warnings_of
from onnx_lsp.files.workspace.stamps import stamp_of
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.inference import Environment
from onnx_lsp.ide.actions.convert_format import EDIT_AS_TEXT
from onnx_lsp.ide.view import View, range_in
from onnx_lsp.server.core import Server
from onnx_lsp.server.uris import model_path_of, path_of
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source, Span


class _StoppedError(Exception):
    """The user cancelled."""


def register(server: Server) -> None:
    asked_for: set[Path] = set()

    def binary_file(params: dict[str, Any]) -> BinaryFile:
        asked_for.add(path := _file_of(params["uri"]))
        return server.binary_file(path)

    async def model_text(params: dict[str, Any]) -> dict[str, str]:
        file = binary_file(params)
        async with server.working_on(f"Reading {file.path.name}"):
            return {"text": (await asyncio.to_thread(file.document)).text}

    async def reading_text(params: dict[str, Any]) -> dict[str, str]:
        file = binary_file(params)
        async with server.working_on(f"Reading {file.path.name}"):
            return {"text": (await asyncio.to_thread(lambda: file.reading(file.document()))).shown.text}

    def counterpart(view: View, params: dict[str, Any]) -> lsp.Position | None:
        """From one text of a binary model to the other."""
        offset, file = (
            view.offset(server.structure(params["position"], lsp.Position)),
            server.documents[view.uri].binary,
        )
        if file is None or view.snapshot.host.obstacle:
            return None
        reading, encoding = file.reading(file.document()), view.client.encoding
        if view.reading:
            return lsp.Position(*reading.ordered.original.position(reading.ordered.unmoved(offset), encoding))
        return lsp.Position(*reading.position(reading.ordered.moved(Span(offset, offset)).start, encoding))

    async def document_at(uri: str) -> Document:
        """With its unsaved edits, if it is open. The view of a binary model cannot be edited."""
        path = model_path_of(uri)
        if uri in server.documents and format_of_name(path) != "binary":
            return await asyncio.to_thread(text_document, server.documents[uri].revision.source.text, path)
        return await asyncio.to_thread(read_document, _file_of(uri))

    async def save(argument: dict[str, Any], suffix: str) -> Saved | None:
        target = _target(argument, suffix)
        async with server.working_on(f"Writing {target.name}", cancellable=True) as progress:
            document, abandoned = await document_at(str(argument["uri"])), threading.Event()
            shown = -1

            def report(done: int, total: int) -> None:
                nonlocal shown
                if progress.is_cancelled() or abandoned.is_set():
                    raise _StoppedError
                if (percent := 100 * done // max(total, 1)) > shown:
                    progress.report(f"{done >> 20:,} of {total >> 20:,} MB", shown := percent)

            try:
                saved = await asyncio.to_thread(save_document, document, target, progress=report)
            except _StoppedError:
                return None
            finally:
                abandoned.set()
            warnings = warnings_of(saved)
            if format_of_name(target) != "text" and not saved.missing:
                warnings += await asyncio.to_thread(_reasons_not_to_run, document)
        done = f"Saved {' and '.join(path.name for path in saved.files)}"
        server.show(f"{'; '.join((done, *warnings))}.", lsp.MessageType.Warning if warnings else lsp.MessageType.Info)
        return saved

    announced: dict[str, tuple[object, ...]] = {}

    def announce_change(view: View) -> None:
        """Once for each state of the file that the editor's text does not show, to a client that knows of views."""
        document = server.documents.get(view.uri)
        if not (document and document.binary and document.host.obstacle):
            forget(view.uri)
            return
        # The text counts too: an answer about an earlier state of the file may have reached the editor late.
        state = document.host.obstacle, stamp_of(document.binary.path), hash(view.snapshot.text)
        if announced.get(view.uri) != state and (view.path in asked_for or server.client_knows_views):
            announced[view.uri] = state
            server.protocol.notify("onnx/modelChanged", {"uri": view.uri})

    async def save_as(argument: dict[str, Any]) -> str | None:
        saved = await save(argument, ".onnx")
        return saved.files[0].as_uri() if saved else None

    async def same_node(argument: dict[str, Any], copy: Path) -> lsp.Range | None:
        """Returns the place in the copy of the node at the argument's `position`."""
        if not argument.get("position") or argument["uri"] not in server.documents:
            return None
        view = await server.view(argument["uri"])
        offset = view.offset(server.structure(argument["position"], lsp.Position))
        found = None if view.origin else view.selected_nodes(Span(offset, offset))
        return found and await asyncio.to_thread(_place_in, copy, view, found[0].graph.nodes[found[1][0]].outputs)

    async def edit_as_text(argument: dict[str, Any]) -> str | None:
        saved = await save(argument, ".onnxtxt")
        if saved is None:
            return None
        server.show_document(uri := saved.files[0].as_uri(), await same_node(argument, saved.files[0]))
        return uri

    def forget(uri: str) -> None:
        announced.pop(uri, None)

    server.on_snapshot.append(announce_change)
    server.on_close.append(forget)
    server.request("onnx/modelText", model_text)
    server.request("onnx/readingText", reading_text)
    server.document_feature("onnx/counterpart", counterpart)
    server.commands["onnx-lsp.saveAs"] = save_as
    server.commands[EDIT_AS_TEXT] = edit_as_text


def _place_in(copy: Path, view: View, results: Sequence[str]) -> lsp.Range | None:
    model = Model(source := Source(read_document(copy).text), parse(source.text), Environment())
    span = model.operator_of(results)
    return span and range_in(source, Span(span.start, span.start), view.client.encoding)


def _reasons_not_to_run(document: Document) -> list[str]:
    from onnx_lsp.api.run_preparation import first_error

    snapshot = analyze_document(document, arguments({"reference": ""}, "saving"))
    if (error := first_error(snapshot)) is None:
        return []
    return [f"it will not run, for an error on line {snapshot.context.line(error.span.start)}: {error.message}"]


def _file_of(uri: object) -> Path:
    if not isinstance(uri, str) or (path := model_path_of(uri)) is None:
        raise OnnxLspError(f"{uri} is not a file")
    return path


def _target(argument: dict[str, Any], suffix: str) -> Path:
    """Only a target that the user named may replace a file."""
    source = model_path_of(str(argument["uri"]))
    if given := str(argument.get("target") or ""):
        target = path_of(given) or Path(given)
        if not target.is_absolute() and (source is None or ":" in given or "\0" in given):
            raise OnnxLspError(f"cannot write {given}: give a full path or a `file:` URI")
        return source.parent / target if source else target
    if source is None:
        raise OnnxLspError("this text has no folder; save it first, or give a target")
    return free_name(source, source.stem, suffix)
