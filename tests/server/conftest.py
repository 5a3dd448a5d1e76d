"""A real server in a subprocess, driven through pytest-lsp."""

import asyncio
import sys

import pytest
from lsprotocol import types as lsp
from pytest_lsp import ClientServerConfig

from tests.server.users import User
from tests.server.wire import Wire

LITERALS = lsp.ClientCodeActionLiteralOptions(lsp.ClientCodeActionKindOptions([]))
CAPABILITIES = lsp.ClientCapabilities(
    workspace=lsp.WorkspaceClientCapabilities(
        apply_edit=True,
        workspace_edit=lsp.WorkspaceEditClientCapabilities(
            document_changes=True, resource_operations=[lsp.ResourceOperationKind.Create]
        ),
    ),
    text_document=lsp.TextDocumentClientCapabilities(
        publish_diagnostics=lsp.PublishDiagnosticsClientCapabilities(
            version_support=True,
            related_information=True,
            code_description_support=True,
            tag_support=lsp.ClientDiagnosticsTagOptions([lsp.DiagnosticTag.Unnecessary]),
        ),
        code_action=lsp.CodeActionClientCapabilities(code_action_literal_support=LITERALS, is_preferred_support=True),
        hover=lsp.HoverClientCapabilities(content_format=[lsp.MarkupKind.Markdown]),
    ),
)


class Editor:
    """`lsp` is the pytest-lsp client, for any request; the rest is what most tests need."""

    def __init__(self, client, root):
        self.lsp, self.root = client, root
        self.versions, self.published, self.applied = {}, [], []
        self.capabilities = None
        features = client.protocol.fm.features
        features[lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = self.published.append
        features[lsp.WORKSPACE_APPLY_EDIT] = self._apply

    def _apply(self, params):
        self.applied.append(params.edit)
        return lsp.ApplyWorkspaceEditResult(applied=True)

    def open(self, name, text, language="onnxtxt"):
        """`name` is a file in the root, which is not written, or a URI."""
        uri = name if ":" in name else (self.root / name).as_uri()
        self.versions[uri] = 0
        self.lsp.text_document_did_open(lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, language, 0, text)))
        return uri

    def change(self, uri, start, end, text):
        """`start` and `end` are (line, character)."""
        self.versions[uri] += 1
        change = lsp.TextDocumentContentChangePartial(lsp.Range(lsp.Position(*start), lsp.Position(*end)), text)
        document = lsp.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        self.lsp.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))

    async def until(self, found):
        """Wait for a function to return something true."""
        async with asyncio.timeout(90):
            while not (result := found()):
                await asyncio.sleep(0.01)
        return result

    async def diagnostics(self, uri, accept=lambda found: True):
        """The latest diagnostics of the current version, once `accept` likes them."""

        def latest():
            ours = [p for p in self.published if p.uri == uri and p.version == self.versions[uri]]
            return ours and accept(list(ours[-1].diagnostics)) and ours[-1]

        return list((await self.until(latest)).diagnostics)

    async def actions(self, uri, start, end=None, only=None):
        where = lsp.Range(lsp.Position(*start), lsp.Position(*(end or start)))
        params = lsp.CodeActionParams(lsp.TextDocumentIdentifier(uri), where, lsp.CodeActionContext([], only=only))
        return await self.lsp.text_document_code_action_async(params)


@pytest.fixture
async def start_editor(tmp_path):
    """Starts a server for a client with the given capabilities and further `initialize` parameters."""
    clients = []

    async def start(capabilities=CAPABILITIES, **params):
        client = await ClientServerConfig(server_command=[sys.executable, "-m", "onnx_lsp", "server"]).start()
        clients.append(client)
        # lsprotocol reads any code action that has a command as a bare command.
        converter = client.protocol._converter
        converter.register_structure_hook(
            lsp.Command | lsp.CodeAction, lambda a, _: converter.structure(a, lsp.CodeAction)
        )
        editor = Editor(client, tmp_path)
        result = await client.initialize_session(
            lsp.InitializeParams(capabilities, root_uri=tmp_path.as_uri(), **params)
        )
        editor.capabilities = result.capabilities
        return editor

    yield start
    for client in clients:
        await client.shutdown_session()
        await client.stop()


@pytest.fixture
async def editor(start_editor):
    return await start_editor()


@pytest.fixture
def connect():
    """Starts a server for a client of plain JSON."""
    wires = []
    yield lambda *arguments: wires.append(Wire(*arguments)) or wires[-1]
    for wire in wires:
        wire.process.kill()
        wire.process.wait()


@pytest.fixture
def user(connect, monkeypatch, tmp_path):
    for variable in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    return lambda *arguments, prelude="", **options: User(connect(prelude), *arguments, **options)
