"""A snapshot as one client sees it: the one place where offsets and protocol positions meet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.embedded.snippets import EmbeddedSource
from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.files.workspace.formats.kinds import format_of_name
from onnx_lsp.files.workspace.origins import Origin, place_in, reading_of
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.size_names import SizeNames
from onnx_lsp.ide.weight_guard import require_no_new_weights
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.findings.finding import OtherFile
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Edit, Encoding, Source, Span, apply_edits

_MOST_EDITS = 2_000  # more are sent as one, since editors are slow to apply them


def range_in(source: Source, span: Span, encoding: Encoding) -> lsp.Range:
    start, end = source.positions(span, encoding)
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
    embedded: tuple[Snapshot, ...] | None = None  # if the editor has Python, C++ or Markdown: the ONNX texts in it
    is_shown_for_reading: Callable[[Path], bool] = lambda _: False  # of another binary model
    size_names: SizeNames = field(default_factory=SizeNames)

    @property
    def is_own_text(self) -> bool:
        """Says whether the editor has ONNX text that can be changed, and no binary model, JSON or protobuf text."""
        return self.origin is None and format_of_name(self.path) != "binary"

    @property
    def reading(self) -> ReadingSource | None:
        """If the editor has the text for reading of a binary model."""
        return self.snapshot.source if isinstance(self.snapshot.source, ReadingSource) else None

    def parts(self, within: lsp.Range | None = None) -> Iterator[View]:
        """A view of each ONNX text in a host. Their positions are still the host's."""
        for snapshot in self.embedded or ():
            view = replace(self, snapshot=snapshot, embedded=None)
            extent = view.range(Span(0, len(snapshot.text)))
            if within is None or (within.start <= extent.end and extent.start <= within.end):
                yield view

    def at(self, position: lsp.Position) -> View | None:
        """In a host, the view of the ONNX text at that position."""
        if self.embedded is None:
            return self
        place = position.line, position.character, self.client.encoding
        sources = ((view, view.snapshot.source) for view in self.parts())
        return next(
            (view for view, source in sources if isinstance(source, EmbeddedSource) and source.holds(*place)), None
        )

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
        return range_in(self.snapshot.source, span, self.client.encoding)

    def location(self, span: Span) -> lsp.Location:
        return lsp.Location(self.uri, self.range(span))

    def location_in(self, file: OtherFile, span: Span) -> lsp.Location:
        source, span = place_in(file, span)
        if format_of_name(file.path) == "binary" and self.is_shown_for_reading(file.path):
            source = reading_of(file)
            span = source.ordered.moved(span)
        return lsp.Location(file.path.absolute().as_uri(), range_in(source, span, self.client.encoding))

    def selected_nodes(self, selection: Span) -> tuple[Site, Sequence[int]] | None:
        """Those that the user can see."""
        found = selected_nodes(self.snapshot.tree, selection)
        if found is None or (reading := self.reading) is None:
            return found
        shown = [index for index in found[1] if not reading.is_inlined(found[0].node_start(index))]
        return (found[0], shown) if shown else None

    def text_edits(self, edits: Iterable[Edit]) -> list[lsp.TextEdit]:
        """Every edit of the document passes through here, so this is where one is refused."""
        if self.origin:
            raise OnnxLspError("only ONNX text can be edited this way; convert this file first")
        if self.reading:
            raise OnnxLspError("this is a view of a binary model; make an editable copy first")
        if self.embedded is not None:
            raise OnnxLspError("this works in a file of ONNX text, and not in the strings of another language")
        ordered = sorted(edits, key=lambda edit: edit.span)
        require_no_new_weights(self.snapshot.model, ordered)
        if len(ordered) > _MOST_EDITS:
            whole = Span(ordered[0].span.start, ordered[-1].span.end)
            ordered = [Edit(whole, apply_edits(self.snapshot.text[: whole.end], ordered)[whole.start :])]
        return [lsp.TextEdit(self.range(edit.span), self.snapshot.source.spelt(edit)) for edit in ordered]

    def workspace_edit(self, edits: Iterable[Edit]) -> lsp.WorkspaceEdit:
        return self.workspace_edit_of(self.text_edits(edits))

    def workspace_edit_of(self, edits: list[lsp.TextEdit]) -> lsp.WorkspaceEdit:
        """Returns edits to this document, tied to its version where the client allows."""
        if not self.client.takes_document_changes:
            return lsp.WorkspaceEdit(changes={self.uri: edits})
        document = lsp.OptionalVersionedTextDocumentIdentifier(uri=self.uri, version=self.version)
        return lsp.WorkspaceEdit(document_changes=[lsp.TextDocumentEdit(document, edits)])
