"""Opening, editing and closing documents, and the editor's settings for them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from onnx_lsp.files.embedded.hosts import HOST_LANGUAGES
from onnx_lsp.files.workspace.buffers import is_plain
from onnx_lsp.files.workspace.documents import TEXT_SUFFIXES
from onnx_lsp.files.workspace.formats.kinds import format_of_name
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.files.workspace.pinned_settings import pinned_settings
from onnx_lsp.files.workspace.projects import real_path
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.settings import Layer
from onnx_lsp.server.core import Server
from onnx_lsp.server.documents import OpenDocument
from onnx_lsp.server.host_documents import HostDocument
from onnx_lsp.server.uris import model_path_of
from onnx_lsp.text.syntax.text import Source

_SECTION = "onnx-lsp"
# Keys in the editor's section that are about the editor, not about the model.
PREFERENCES = ("foldNames", "inlayHints", "codeLens", "embedded", "graph", "server", "trace")


def register(server: Server) -> None:
    settings = _EditorSettings(server)

    def open_text(path: Path) -> str | None:
        documents = list(server.documents.values())
        return next((d.revision.source.text for d in documents if _is_text_of(d, path)), None)

    def publish(document: OpenDocument, snapshot: Snapshot, version: int) -> None:
        view = server.view_of(document, snapshot, version)
        for listener in server.on_snapshot:
            listener(view)

    def refresh_users_of(changed: OpenDocument) -> None:
        if changed.path and len(server.documents) > 1:
            path = real_path(changed.path)
            for document in server.documents.values():
                if document is not changed and document.uses(path):
                    document.refresh()

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def did_open(params: lsp.DidOpenTextDocumentParams) -> None:
        item, path = params.text_document, model_path_of(params.text_document.uri)
        if item.uri in server.documents:
            server.documents[item.uri].close()
        host = FileHost(path, settings.layers(item.uri), open_text=open_text)
        host.opened, host.confirmed = settings.workspace_of(item.uri), server.confirmed_paths
        binary = server.binary_file(path) if path and format_of_name(path) == "binary" else None
        if path and item.language_id not in HOST_LANGUAGES and not is_plain(Source(item.text), path):
            host.pinned = pinned_settings(path)
        kind = HostDocument if item.language_id in HOST_LANGUAGES else OpenDocument
        document = server.documents[item.uri] = kind(item, host, binary, publish, server.working_on)
        if isinstance(document, HostDocument):
            document.is_enabled = lambda: server.preferences.get(item.uri, {}).get("embedded") is not False
        settings.fetch(document)
        refresh_users_of(document)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
    def did_change(params: lsp.DidChangeTextDocumentParams) -> None:
        if document := server.documents.get(params.text_document.uri):
            document.change(params, server.client.encoding)
            refresh_users_of(document)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def did_close(params: lsp.DidCloseTextDocumentParams) -> None:
        if document := server.documents.pop(params.text_document.uri, None):
            document.close()
            server.preferences.pop(document.uri, None)
            refresh_users_of(document)
            for listener in server.on_close:
                listener(document.uri)

    @server.feature(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def did_change_configuration(params: lsp.DidChangeConfigurationParams) -> None:
        settings.changed(params.settings)

    @server.feature(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def did_change_folders(_: lsp.DidChangeWorkspaceFoldersParams) -> None:
        settings.changed(None)

    async def subscribe() -> None:
        """Some clients tell of changed settings only to a server that has registered for it."""
        if server.client.capability("workspace.did_change_configuration.dynamic_registration"):
            registration = lsp.Registration("settings", lsp.WORKSPACE_DID_CHANGE_CONFIGURATION)
            await server.client_register_capability_async(lsp.RegistrationParams([registration]))

    server.on_initialized.append(lambda: server.start(subscribe()))


def _section_in(settings: Any) -> Mapping[str, Any] | None:
    return section if isinstance(settings, dict) and isinstance(section := settings.get(_SECTION), dict) else None


def _is_text_of(document: OpenDocument, path: Path) -> bool:
    """The buffer of a binary model is only a view of it."""
    return bool(document.path and document.path.suffix in TEXT_SUFFIXES and real_path(document.path) == path)


class _EditorSettings:
    """Clients push their settings, or are asked for each document's. One that has none may say so with `{}`."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._pushed: Mapping[str, Any] = {}
        self._by_folder: dict[Path | None, Mapping[str, Any]] = {}

    def changed(self, pushed: Any) -> None:
        if (section := _section_in(pushed)) is not None:
            self._pushed = section
        self._by_folder.clear()
        for document in self._server.documents.values():
            if not self.fetch(document):
                self._apply(document)

    def layers(self, uri: str) -> tuple[Layer, ...]:
        folder = self._folder_of(uri)
        initial = _section_in(self._server.initialization_options.get("settings"))
        values = self._by_folder.get(folder) or self._pushed or initial or {}
        self._server.preferences[uri] = {key: values[key] for key in PREFERENCES if key in values}
        # An editor sends every setting that it knows of, also those that the user left empty.
        given = {
            key: value for key, value in values.items() if key not in PREFERENCES and value not in (None, "", [], {})
        }
        is_trusted = self._server.is_trusted
        layer = Layer(given, folder, "the editor's settings", shared=True, by_user=True, trusts_all=is_trusted)
        return (layer,) if given or is_trusted else ()

    def fetch(self, document: OpenDocument) -> bool:
        """Returns whether the client can be asked."""

        async def ask() -> None:
            item = lsp.ConfigurationItem(scope_uri=document.uri, section=_SECTION)
            with suppress(JsonRpcException):  # what the client pushed still counts
                answer = await self._server.workspace_configuration_async(lsp.ConfigurationParams([item]))
                if answer and isinstance(answer[0], dict):
                    self._by_folder[self._folder_of(document.uri)] = answer[0]
            if self._server.documents.get(document.uri) is document:
                self._apply(document)

        can_ask = bool(self._server.client.capability("workspace.configuration"))
        if can_ask:
            self._server.start(ask())
        return can_ask

    def _apply(self, document: OpenDocument) -> None:
        host, preferences = document.host, self._server.preferences
        before = host.overrides, host.opened, preferences.get(document.uri)
        host.overrides, host.opened = self.layers(document.uri), self.workspace_of(document.uri)
        if before != (host.overrides, host.opened, preferences[document.uri]):
            document.refresh()

    def workspace_of(self, uri: str) -> Path | None:
        """Finds the innermost workspace folder around a document, or the first one if it has no file."""
        roots, path = list(filter(None, (*self._server.folders, self._server.client.root))), model_path_of(uri)
        if path is None:
            return roots[0] if roots else None
        return max((root for root in roots if path.is_relative_to(root)), key=lambda r: len(r.parts), default=None)

    def _folder_of(self, uri: str) -> Path | None:
        """What the editor's relative paths start from: the innermost workspace folder, or else the file's."""
        path = model_path_of(uri)
        return self.workspace_of(uri) or (path.parent if path else None)
