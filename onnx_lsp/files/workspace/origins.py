"""Findings about our printing of a model, told in terms of the file that it came from."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, lru_cache

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.files.workspace.documents import Document, UnreadableError, read_document
from onnx_lsp.files.workspace.formats.kinds import format_of_name, format_of_text
from onnx_lsp.files.workspace.formats.outline import Entry, outline_of
from onnx_lsp.files.workspace.formats.textual import without_comments
from onnx_lsp.graph.model.blocks.provenance import source_note
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.analysis.suppression import without_ignored
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.findings.finding import Finding, OtherFile, Related
from onnx_lsp.text.syntax.directives import directives_in
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site, site_at
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tree import Tree

# Traps of writing ONNX text by hand, which say nothing about a model that was printed.
_TEXT_ONLY = ("float-bits",)
_HEAD = 1 << 16


def printed_findings(snapshot: Snapshot) -> list[Finding]:
    """Each names its node, since the user has not seen the text. Nothing there can be fixed by an edit."""
    findings = (finding for finding in snapshot.findings if finding.code not in _TEXT_ONLY)
    return [replace(f, cause=f.message + node_note(snapshot.tree, f.span.start), fixes=()) for f in findings]


def node_note(tree: Tree, offset: int) -> str:
    site = site_at(tree, offset)
    if site is None or (index := site.graph.nodes.index_at(offset - site.origin)) is None:
        return ""
    node = site.graph.nodes[index]
    result = next(filter(None, node.outputs), None)
    name = f"node `{node.label}`" if node.label else f"the node of `{result}`" if result else f"node {index + 1}"
    return f" (at {name}{f' in `{site.root.graph.name}`' if site.root.is_function else ''})" + source_note(tree, offset)


def place_in(file: OtherFile, span: Span) -> tuple[Source, Span]:
    """A span in another model's text, as a place in its file. In a binary model it stays one of the printed text."""
    if found := _origin_of(file):
        origin, tree = found
        return origin.source, origin.span(tree, span.start)
    return file.source, span


@lru_cache(maxsize=1)
def _origin_of(file: OtherFile) -> tuple[Origin, Tree] | None:
    if format_of_name(file.path) == "binary":
        return None
    try:
        with file.path.open(encoding="utf-8", errors="replace") as opened:
            is_text = format_of_text(opened.read(_HEAD), file.path) == "text"
        document = None if is_text else read_document(file.path)
    except (OSError, OnnxLspError):
        return None
    return (Origin(document), parse(document.text)) if document and document.text == file.source.text else None


@lru_cache(maxsize=1)
def reading_of(file: OtherFile) -> ReadingSource:
    return ReadingSource(file.source.text)


def source_of(document: Document) -> Source:
    """Its ONNX text. For JSON and protobuf text, a message about it names the lines of that file."""
    return Source(document.text) if document.original is None else _PrintedSource(document)


class _PrintedSource(Source):
    def __init__(self, document: Document) -> None:
        super().__init__(document.text)
        self._origin = Origin(document)

    @cached_property
    def _tree(self) -> Tree:
        return parse(self.text, kind="model")

    def line_number(self, offset: int) -> int:
        return self._origin.source.line_number(self._origin.span(self._tree, offset).start)


class Origin:
    """The JSON or protobuf text behind a snapshot. A finding stands where its node or declaration opens."""

    def __init__(self, document: Document, failure: UnreadableError | None = None) -> None:
        assert document.original is not None
        self.document, self._failure = document, failure
        self.source = Source(document.original)

    @cached_property
    def _outline(self) -> Entry:
        return outline_of(without_comments(self.source.text), is_json=self.document.format == "json")

    def findings(self, snapshot: Snapshot) -> list[tuple[Finding, Finding | None]]:
        """In the order of the original. Each comes with itself as it stands in the printed text."""
        if self._failure:
            start = self.source.offset(self._failure.line - 1, self._failure.column - 1)
            span = Span(start, min(start + 1, len(self.source.text)))
            return [(Finding("unreadable-file", span, self._failure.cause, severity="error"), None)]
        pairs = [self._placed(finding, snapshot) for finding in printed_findings(snapshot)]
        printed = {id(placed): shown for placed, shown in pairs}
        comments = list(directives_in(self.source.text)) if self.document.format == "textproto" else []
        kept = without_ignored([p for p, _ in pairs], comments, self.source, snapshot.settings, complete=False)
        rated = (f if f.severity else replace(f, severity=all_rules()[f.code].severity) for f in kept)
        return [(finding, printed.get(id(finding))) for finding in sorted(rated, key=lambda finding: finding.span)]

    def _placed(self, finding: Finding, snapshot: Snapshot) -> tuple[Finding, Finding]:
        related = (r if r.file else Related(self.span(snapshot.tree, r.span.start), r.message) for r in finding.related)
        span = self.span(snapshot.tree, finding.span.start)
        return replace(finding, span=span, related=tuple(related), repeats=()), finding

    def span(self, tree: Tree, offset: int) -> Span:
        site = site_at(tree, offset)
        if site is None:
            return Span(0, 0)
        if offset > site.origin + site.graph.length:  # one of the directives that were copied from the original
            directive = tree.text[offset:].partition("\n")[0]
            start = max(self.source.text.find(directive), 0)
            return Span(start, start + len(directive))
        return self._entry(tree, site, offset - site.origin).span

    def _entry(self, tree: Tree, site: Site, offset: int) -> Entry:
        graph, entry = site.graph, self._graph_entry(tree, site)
        if (index := graph.nodes.index_at(offset)) is not None:
            return entry.get("node", index)
        for role in DECLARATION_ROLES:
            if (index := site.declarations(role).index_at(offset)) is None:
                continue
            if role != "values":
                return entry.get(role.removesuffix("s"), index)
            values = [*entry.all("initializer"), *entry.all("sparse_initializer"), *entry.all("value_info")]
            return values[index] if index < len(values) else entry
        if graph.header and graph.header.span.touches(offset):
            owner = entry if site.is_function else self._outline
            key = next((each for each in reversed(graph.header.entries) if each.key_span.start <= offset), None)
            pairs = key.value if key and isinstance(key.value, tuple) else ()
            index = max(sum(pair.key_span.start <= offset for pair in pairs) - 1, 0)
            return owner.get(key.key, index) if key and owner.all(key.key) else entry
        return entry

    def _graph_entry(self, tree: Tree, site: Site) -> Entry:
        if site.parent:
            node, position = site.holder
            return self._graph_entry(tree, site.parent).get("node", node).get("attribute", position).get("g")
        if site.is_function:
            return self._outline.get("functions", tree.functions.index(site.graph))
        return self._outline.get("graph")
