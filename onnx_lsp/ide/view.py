"""A snapshot as one client sees it: the one place where offsets and protocol positions meet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.syntax.text import Edit, Encoding, Source, Span
from onnx_lsp.workspace.origins import Origin


@dataclass(frozen=True)
class Client:
    capabilities: lsp.ClientCapabilities = field(default_factory=lsp.ClientCapabilities)
    encoding: Encoding = "utf-16"
    root: Path | None = None  # of its workspace

    def capability(self, path: str) -> Any:
        """Such as "text_document.hover.content_format". None if the client does not declare it."""
        value: Any = self.capabilities
        for name in path.split("."):
            value = getattr(value, name, None)
        return value


def range_in(source: Source, span: Span, encoding: Encoding) -> lsp.Range:
    start, end = source.position(span.start, encoding), source.position(span.end, encoding)
    return lsp.Range(lsp.Position(*start), lsp.Position(*end))


@dataclass(frozen=True)
class View:
    snapshot: Snapshot
    uri: str = "untitled:Untitled-1"
    path: Path | None = None
    version: int | None = None
    client: Client = field(default_factory=Client)
    preferences: Mapping[str, Any] = field(default_factory=dict)  # the editor's settings that are not the linter's
    origin: Origin | None = None  # if the editor has JSON or protobuf text, and the snapshot is of our printing of it

    def prefers(self, path: str, *, default: bool) -> bool:
        """A switch such as "inlayHints.types". One that is set to a plain false also turns off those under it."""
        value: Any = self.preferences
        for name in path.split("."):
            value = value.get(name) if isinstance(value, Mapping) else False if value is False else None
        return value if isinstance(value, bool) else default

    def offset(self, position: lsp.Position) -> int:
        return self.snapshot.source.offset(position.line, position.character, self.client.encoding)

    def span(self, range_: lsp.Range) -> Span:
        return Span(*sorted((self.offset(range_.start), self.offset(range_.end))))

    def position(self, offset: int) -> lsp.Position:
        return lsp.Position(*self.snapshot.source.position(offset, self.client.encoding))

    def range(self, span: Span) -> lsp.Range:
        return lsp.Range(self.position(span.start), self.position(span.end))

    def location(self, span: Span) -> lsp.Location:
        return lsp.Location(self.uri, self.range(span))

    def text_edits(self, edits: Iterable[Edit]) -> list[lsp.TextEdit]:
        if self.origin:
            raise OnnxLspError("only ONNX text can be edited this way; convert this file first")
        return [lsp.TextEdit(self.range(span), text) for span, text in sorted(edits, key=lambda edit: edit.span)]

    def workspace_edit(self, edits: Iterable[Edit]) -> lsp.WorkspaceEdit:
        """Edits to this document, tied to its version where the client allows."""
        if not self.client.capability("workspace.workspace_edit.document_changes"):
            return lsp.WorkspaceEdit(changes={self.uri: self.text_edits(edits)})
        document = lsp.OptionalVersionedTextDocumentIdentifier(uri=self.uri, version=self.version)
        return lsp.WorkspaceEdit(document_changes=[lsp.TextDocumentEdit(document, self.text_edits(edits))])
