"""Semantic tokens: what each name is. Strings, numbers and comments are left to the editor's grammar."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.ide.callees import signature_of
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.occurrences import is_definition
from onnx_lsp.ide.targets import VALUE_KINDS, Target, Targets
from onnx_lsp.ide.view import View
from onnx_lsp.ide.visible import items_in
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Callee

_TYPES = ("variable", "parameter", "function", "namespace", "property", "type", "typeParameter", "keyword", "decorator")
_MODIFIERS = ("declaration", "readonly", "defaultLibrary", "deprecated")
_DECLARATION, _READONLY, _DEFAULT_LIBRARY, _DEPRECATED = 1, 2, 4, 8
_BY_KIND = {
    **dict.fromkeys(("attribute", "parameter", "reference"), "property"),
    "graph": "function",
    "label": "decorator",
    "type": "type",
    "dimension": "typeParameter",
    "header-key": "keyword",
}
_Token = tuple[Span, str, int]


def legend_for(client: Client) -> lsp.SemanticTokensLegend:
    """The types and modifiers that the client lists. One that says nothing of tokens does not ask for any."""
    declared = client.capability("text_document.semantic_tokens")
    types, modifiers = (declared.token_types, declared.token_modifiers) if declared else (_TYPES, _MODIFIERS)
    return lsp.SemanticTokensLegend([t for t in _TYPES if t in types], [m for m in _MODIFIERS if m in modifiers])


def _in_legend(modifiers: int, legend: lsp.SemanticTokensLegend) -> int:
    return sum(1 << bit for bit, name in enumerate(legend.token_modifiers) if modifiers >> _MODIFIERS.index(name) & 1)


def semantic_tokens(view: View, range_: lsp.Range | None = None) -> lsp.SemanticTokens | None:
    """None for the whole of a very long text: its parts can still be asked for."""
    if range_ is None and sum(len(graph.nodes) for graph in view.snapshot.tree.graphs) > limits.WHOLE_FILE_NODES:
        return None
    within = view.span(range_) if range_ else Span(0, len(view.snapshot.text))
    legend = legend_for(view.client)
    numbers = {name: number for number, name in enumerate(legend.token_types)}
    bits = [_in_legend(modifiers, legend) for modifiers in range(1 << len(_MODIFIERS))]
    data: list[int] = []
    line = character = 0
    for span, type_, modifiers in sorted(_Classifier(view).tokens(within), key=itemgetter(0)):
        if type_ in numbers and span.start < span.end and within.start < span.end and span.start < within.end:
            start, end = view.position(span.start), view.position(span.end)
            if start.line == end.line and view.snapshot.source.shows(span):
                step = start.character - (character if start.line == line else 0)
                data += start.line - line, step, end.character - start.character, numbers[type_], bits[modifiers]
                line, character = start.line, start.character
    return lsp.SemanticTokens(data)


class _Classifier:
    def __init__(self, view: View) -> None:
        self._snapshot = view.snapshot
        self._callees: dict[tuple[int, Callee], int | None] = {}

    def tokens(self, within: Span) -> Iterator[_Token]:
        for site, role, indexes in items_in(self._snapshot.tree, within):
            finder = Targets(self._snapshot, site)
            for index in indexes:
                if role == "head":
                    targets = finder.in_head()
                else:
                    targets = finder.in_node(index) if role == "nodes" else finder.in_declaration(role, index)
                for target in targets:
                    if target.kind in VALUE_KINDS:
                        yield _value(target)
                    elif target.kind == "callee":
                        yield from self._callee(target)
                    elif target.kind in _BY_KIND:
                        yield target.span, _BY_KIND[target.kind], _DECLARATION * is_definition(target)

    def _callee(self, target: Target) -> Iterator[_Token]:
        site, callee = target.site, target.callee
        assert callee
        if (key := (site.root.origin, callee)) not in self._callees:
            signature = signature_of(self._snapshot, site, callee)
            schema = signature.schema if signature else None
            self._callees[key] = (
                _DEFAULT_LIBRARY | _DEPRECATED * schema.deprecated if schema else 0 if signature else None
            )
        if callee.domain and (whole := layout_of(site.graph.nodes[target.item]).callee):
            yield Span(site.node_start(target.item) + whole.start, target.span.start - 1), "namespace", 0
        if (modifiers := self._callees[key]) is not None:
            yield target.span, "function", modifiers


def _value(target: Target) -> _Token:
    modifiers = _DECLARATION * is_definition(target)
    site: Site | None = target.site
    while site and target.kind != "result":
        if given := site.parameter(target.name):
            is_input = given.role == "inputs"
            return target.span, "parameter" if is_input else "variable", modifiers | _READONLY * (not is_input)
        site = site.parent
    return target.span, "variable", modifiers
