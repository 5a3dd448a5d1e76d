"""The server object, and the ways a feature plugs into it."""

from __future__ import annotations

import asyncio
import importlib
import importlib.metadata
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from onnx_lsp.discovery import import_modules_of
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.buffers import BinaryFile
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.embedded import answer_in_host
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.server.documents import OpenDocument, content_modified
from onnx_lsp.server.progress import Progress, progress
from onnx_lsp.server.transport import Protocol, tolerant_converter
from onnx_lsp.server.uris import path_of
from onnx_lsp.text.syntax.text import Encoding, Span

_log = logging.getLogger(__name__)
# Takes a request's parameters or a command's one argument, as a dict.
Handler = Callable[[dict[str, Any]], Awaitable[Any]]
# Neovim drops an error answer to these without a word, so the reason is sent as a message.
_ERRORS_GO_UNSEEN = (lsp.TEXT_DOCUMENT_FORMATTING, lsp.TEXT_DOCUMENT_RANGE_FORMATTING)


class Server(LanguageServer):
    protocol: Protocol

    def __init__(self) -> None:
        version = importlib.metadata.version("onnx-lsp")
        super().__init__("onnx-lsp", version, protocol_cls=Protocol, converter_factory=tolerant_converter)
        self.documents: dict[str, OpenDocument] = {}
        self._last_binary: BinaryFile | None = None
        self.preferences: dict[str, Mapping[str, Any]] = {}  # by document
        self.initialization_options: Mapping[str, Any] = {}
        self.client_name = ""
        self.jobs: dict[tuple[str, str], threading.Event] = {}  # by document and kind of job: stops it
        self.confirmed_paths: set[Path] = set()  # outside the project, which the user chose or agreed to have read
        self.confirmed_modules: set[Path] = set()  # that the user agreed to run
        self.commands: dict[str, Handler] = {}
        # pygls takes one handler for each method, so features that need these add to the lists.
        self.on_initialize: list[Callable[[], None]] = []  # before the capabilities are sent
        self.on_initialized: list[Callable[[], None]] = []
        self.on_snapshot: list[Callable[[View], None]] = []
        self.on_close: list[Callable[[str], None]] = []
        self._tasks: set[asyncio.Task[Any]] = set()

    @cached_property
    def client(self) -> Client:
        encoding = self.workspace.position_encoding or "utf-16"
        root = path_of(self.workspace.root_uri or "") or next(iter(self.folders), None)
        encoding = getattr(encoding, "value", encoding)
        return Client(self.client_capabilities, cast("Encoding", encoding), root, self.client_name)

    @property
    def is_trusted(self) -> bool:
        """Whether the client says that the user trusts the workspace."""
        return self.initialization_options.get("trusted") is True

    @property
    def client_knows_views(self) -> bool:
        """Whether the client has said that it shows binary models, and so knows our notifications."""
        return "readingText" in self.initialization_options

    @property
    def client_has_dialogs(self) -> bool:
        """Says whether the client answers `onnx/ask`, and shows `onnx/showDiff`."""
        return self.initialization_options.get("dialogs") is True

    @property
    def client_shows_pages(self) -> bool:
        """Says whether the client shows `onnx/showPage`."""
        return self.initialization_options.get("pages") is True

    @property
    def folders(self) -> list[Path]:
        """Returns the folders of the workspace. pygls's keys for them are unquoted, and so no URIs."""
        uris = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        return list(filter(None, map(path_of, uris)))

    def view_of(self, document: OpenDocument, snapshot: Snapshot, version: int) -> View:
        preferences, origin = self.preferences.get(document.uri, {}), document.origins.get(snapshot.source)
        embedded = document.embedded.get(snapshot.source)
        place = document.uri, document.path, version
        return View(
            snapshot,
            *place,
            self.client,
            preferences,
            origin,
            embedded,
            self._is_shown_for_reading,
            document.size_names,
        )

    def _is_shown_for_reading(self, path: Path) -> bool:
        """Whether the client shows that binary model as text for reading, or would."""
        document = next((each for each in list(self.documents.values()) if each.binary and each.path == path), None)
        return document.is_for_reading if document else self.initialization_options.get("readingText") is True

    async def view(self, uri: str, *, complete: bool = False) -> View:
        """The document as it is now. Unless `complete`, facts far below an edit may still be the earlier ones."""
        if uri not in self.documents:
            raise OnnxLspError("the document is not open")
        document = self.documents[uri]
        snapshot, version = await document.snapshot(complete=complete)
        if (complete or document.binary) and document.is_outdated:  # the poll has not seen it yet
            document.refresh()
            snapshot, version = await document.snapshot(complete=complete)
        return self.view_of(document, snapshot, version)

    def binary_file(self, path: Path) -> BinaryFile:
        """A client asks for a model's text and then opens it, and the file is read once for both."""
        known = (self._last_binary, *(document.binary for document in self.documents.values()))
        self._last_binary = next((file for file in known if file and file.path == path), None) or BinaryFile(path)
        return self._last_binary

    def is_current(self, view: View) -> bool:
        """Ask right before an edit is sent: not every client checks its version."""
        return view.uri in self.documents and self.documents[view.uri].revision.version == view.version

    def require_current(self, view: View) -> None:
        if not self.is_current(view):
            raise content_modified()

    def document_feature(
        self,
        method: str,
        answer: Callable[[View, Any], Any],
        options: Any = None,
        *,
        complete: bool = False,
        edits: bool = False,
        can_wait: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        """Answer a request about one document with a plain function, in a thread. Null unless it is ONNX text.

        A request that `can_wait` is about the whole text. In a long one it waits for a pause in the typing. An answer
        with `edits` is dropped if the text has changed meanwhile; a command in its place is started.
        """

        async def handle(params: Any) -> Any:
            uri = params["textDocument"]["uri"] if isinstance(params, dict) else params.text_document.uri
            if uri not in self.documents:
                return None
            if can_wait(params):
                await self.documents[uri].pause_in_typing()
            view = await self.view(uri, complete=complete)
            if view.embedded is not None:
                result = await asyncio.to_thread(answer_in_host, method, answer, view, params)
            else:
                result = None if view.origin else await asyncio.to_thread(answer, view, params)
            if edits:
                self.require_current(view)
            if edits and isinstance(result, lsp.Command):
                self.start(self.execute(lsp.ExecuteCommandParams(result.command, result.arguments)))
                return lsp.WorkspaceEdit(changes={})
            return result

        self.request(method, handle, options)

    def request(self, method: str, handler: Callable[[Any], Awaitable[Any]], options: Any = None) -> None:
        """An OnnxLspError becomes the error answer. An `onnx/…` request gets its parameters as a dict."""
        is_ours = method not in lsp.METHOD_TO_TYPES

        async def handle(params: Any) -> Any:
            try:
                return await handler(_Arguments.of(params) if is_ours else params)
            except OnnxLspError as error:
                if method in _ERRORS_GO_UNSEEN:
                    return self.show(str(error), lsp.MessageType.Warning)
                raise JsonRpcException(str(error), lsp.LSPErrorCodes.RequestFailed) from None

        self.feature(method, options)(handle)

    async def execute(self, params: lsp.ExecuteCommandParams) -> Any:
        """A command takes one object. If it raises OnnxLspError, the user sees the message."""
        if params.command not in self.commands:
            raise JsonRpcException(f"there is no command `{params.command}`", lsp.ErrorCodes.InvalidParams)
        try:
            return await self.commands[params.command](_Arguments.of((params.arguments or [{}])[0]))
        except OnnxLspError as error:
            self.show(str(error), lsp.MessageType.Error)
            return None

    def structure(self, value: Any, type_: type[Any]) -> Any:
        """A protocol type, such as a Range, from the arguments of a command or an `onnx/…` request."""
        try:
            return self.protocol._converter.structure(value, type_)
        except Exception:
            raise JsonRpcException(f"expected a {type_.__name__}", lsp.ErrorCodes.InvalidParams) from None

    def show(self, message: str, kind: lsp.MessageType = lsp.MessageType.Info) -> None:
        self.window_show_message(lsp.ShowMessageParams(kind, _without_links(message)))

    async def ask(self, message: str, kind: lsp.MessageType, buttons: Sequence[str]) -> str | None:
        """Shows a message, and returns the button that the user chose."""
        params = lsp.ShowMessageRequestParams(kind, _without_links(message), [*map(lsp.MessageActionItem, buttons)])
        answer = await self.window_show_message_request_async(params)
        return answer.title if answer else None

    def show_document(self, uri: str, selection: lsp.Range | None = None, *, is_external: bool = False) -> bool:
        """Returns whether the client can be asked to."""

        async def ask() -> None:
            await self.window_show_document_async(lsp.ShowDocumentParams(uri, is_external or None, True, selection))

        if can_ask := bool(self.client.capability("window.show_document.support")):
            self.start(ask())
        return can_ask

    def go_to(self, view: View, span: Span) -> None:
        self.show_document(view.uri, view.range(span))

    async def apply_edit(self, view: View, edit: lsp.WorkspaceEdit, label: str) -> None:
        if not self.client.applies_edits:
            raise OnnxLspError("this editor does not let the server edit documents")
        if not self.is_current(view):
            raise OnnxLspError("the text changed meanwhile, so nothing was done; try again")
        answer = await self.workspace_apply_edit_async(lsp.ApplyWorkspaceEditParams(edit, label))
        if not answer.applied:
            reason = answer.failure_reason or "the text may have changed"
            raise OnnxLspError(f"the editor did not make the edit: {reason}")

    def working_on(self, title: str, *, cancellable: bool = False) -> AbstractAsyncContextManager[Progress]:
        return progress(self, title, cancellable=cancellable)

    def start(self, work: Coroutine[Any, Any, Any]) -> None:
        """Run in the background. A request to the client that it refuses is no failure."""

        def finished(task: asyncio.Task[Any]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not isinstance(error, JsonRpcException):
                _log.error("background work failed", exc_info=error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(finished)

    def report_server_error(self, error: Exception, source: Any) -> None:
        _log.error("%s", error)


def _without_links(message: str) -> str:
    """VS Code makes `[text](command:…)` in a message a link that runs the command, and messages hold users' names."""
    return message.replace("](", "] (")


class _Arguments(dict[str, Any]):
    """A missing key is the client's fault, and is answered as such."""

    @classmethod
    def of(cls, value: Any) -> _Arguments:
        if not isinstance(value, dict):
            raise JsonRpcException("expected an object", lsp.ErrorCodes.InvalidParams)
        return cls({key: cls.of(item) if isinstance(item, dict) else item for key, item in value.items()})

    def __missing__(self, key: str) -> Any:
        raise JsonRpcException(f"`{key}` is missing", lsp.ErrorCodes.InvalidParams)


def create_server() -> Server:
    server = Server()
    for module in import_modules_of("onnx_lsp.server.features"):
        module.register(server)
    for name in server.commands:
        server.protocol.fm.commands[name] = server.execute  # only so that pygls announces it
    server.request(lsp.WORKSPACE_EXECUTE_COMMAND, server.execute)
    return server
