"""Graphs, functions and values by name, in open documents and in the text files of the workspace."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import TEXT_SUFFIXES, read_document
from onnx_lsp.files.workspace.projects import real_path
from onnx_lsp.files.workspace.stamps import stamp_of
from onnx_lsp.files.workspace.walking import walk
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.outline import symbol_name
from onnx_lsp.ide.view import View, range_in
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import top_level_sites
from onnx_lsp.text.syntax.spelling import subsequence_pattern
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.text import Source, Span
from onnx_lsp.text.syntax.tree import Tree

_ANY_NAME = re.compile(".", re.DOTALL)


class _Symbol(NamedTuple):
    name: str
    kind: lsp.SymbolKind
    container: str
    uri: str
    range: tuple[int, int, int, int]  # plain numbers, since a large file has many


class SymbolIndex:
    """Keeps the symbols of each file that is not open, and reads it again once it has changed."""

    def __init__(self) -> None:
        self._files: dict[Path, tuple[object, list[_Symbol]]] = {}

    def search(
        self, query: str, client: Client, views: Sequence[View], roots: Iterable[Path]
    ) -> list[lsp.SymbolInformation]:
        """Exact names first, then graphs and functions, then values. No query lists no values."""
        pattern = subsequence_pattern(query)
        passes = (re.compile(rf"(?is){re.escape(query)}\Z"), re.compile(rf"(?is).*{re.escape(query)}"), pattern)
        is_open = {real_path(view.path) for view in views if view.path}
        paths = dict.fromkeys(path for root in roots for path in walk(root, wanted=_is_text))
        self._files = files = {path: self._indexed(path, client) for path in paths if real_path(path) not in is_open}
        found: dict[_Symbol, None] = {}
        for each in passes if query else (pattern,):
            for values in (False, True) if query else (False,):
                opened = (_in_view(view, each, values=values) for view in views)
                closed = (_among(symbols, each, values=values) for _, symbols in files.values())
                for symbol in chain(*opened, *closed) if len(found) < limits.WORKSPACE_SYMBOLS else ():
                    found[symbol] = None
                    if len(found) == limits.WORKSPACE_SYMBOLS:
                        break
        return list(map(_information, found))

    def _indexed(self, path: Path, client: Client) -> tuple[object, list[_Symbol]]:
        stamp = stamp_of(path)
        if path in self._files and self._files[path][0] == stamp:
            return self._files[path]
        try:
            text = read_document(path).text if path.stat().st_size <= limits.INDEXED_BYTES else ""
        except (OnnxLspError, OSError):
            text = ""
        source, tree, uri = Source(text), parse(text), path.as_uri()
        named = chain(_graphs(tree, _ANY_NAME), _values(tree, _ANY_NAME))
        return stamp, [
            _Symbol(name, kind, container, uri, _numbers(range_in(source, span, client.encoding)))
            for name, kind, container, span in named
        ]


def _is_text(path: Path) -> bool:
    return path.suffix in TEXT_SUFFIXES


def _among(symbols: list[_Symbol], pattern: re.Pattern[str], *, values: bool) -> Iterator[_Symbol]:
    matching = (symbols[index] for index in indexes_of_true(map(pattern.match, map(attrgetter("name"), symbols))))
    return (symbol for symbol in matching if (symbol.kind not in _GRAPH_KINDS) == values)


def _in_view(view: View, pattern: re.Pattern[str], *, values: bool) -> Iterator[_Symbol]:
    for name, kind, container, span in (_values if values else _graphs)(view.snapshot.tree, pattern):
        yield _Symbol(name, kind, container, view.uri, _numbers(view.range(span)))


_Named = tuple[str, lsp.SymbolKind, str, Span]
_GRAPH_KINDS = (lsp.SymbolKind.Module, lsp.SymbolKind.Function)


def _graphs(tree: Tree, pattern: re.Pattern[str]) -> Iterator[_Named]:
    for site in top_level_sites(tree):
        if pattern.match(site.graph.name):
            domain = site.graph.callee.domain if site.is_function else ""
            yield site.graph.name, _GRAPH_KINDS[site.is_function], domain, site.name_span


def _values(tree: Tree, pattern: re.Pattern[str]) -> Iterator[_Named]:
    for site in chain.from_iterable(top.walk() for top in top_level_sites(tree)):
        graph = site.graph
        for name in filter(pattern.match, dict.fromkeys(chain(graph.inputs.by_name, graph.values.by_name))):
            if given := site.parameter(name):
                kind = lsp.SymbolKind.Field if given.role == "inputs" else lsp.SymbolKind.Constant
                yield name, kind, graph.name, given.span
        for start, chunk in graph.chunks:
            for name in filter(pattern.match, chunk.producers):
                index = start + chunk.producers[name]
                span = site.result_span(index, graph.nodes[index].outputs.index(name))
                yield name, lsp.SymbolKind.Variable, graph.name, span
            if labels := set(filter(pattern.match, filter(None, chunk.labels))).difference(chunk.producers):
                for index, node in enumerate(chunk.nodes, start):
                    if node.label in labels and not any(node.label in name for name in node.outputs):
                        yield node.label, lsp.SymbolKind.Variable, graph.name, site.operator_span(index)


def _numbers(range_: lsp.Range) -> tuple[int, int, int, int]:
    return range_.start.line, range_.start.character, range_.end.line, range_.end.character


def _information(symbol: _Symbol) -> lsp.SymbolInformation:
    location = lsp.Location(symbol.uri, lsp.Range(lsp.Position(*symbol.range[:2]), lsp.Position(*symbol.range[2:])))
    return lsp.SymbolInformation(
        name=symbol_name(symbol.name), kind=symbol.kind, location=location, container_name=symbol.container or None
    )
