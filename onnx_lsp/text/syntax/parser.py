"""The error-tolerant parser. It always returns a tree, and reuses what it can of the previous one.

onnx's `parser.cc` is the specification: whatever that accepts is read here to the same meaning.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from onnx_lsp import limits
from onnx_lsp.text.syntax import recovery, tokens
from onnx_lsp.text.syntax.chunks import NodeList
from onnx_lsp.text.syntax.parse_attributes import parse_attribute
from onnx_lsp.text.syntax.parse_declarations import DeclarationParser
from onnx_lsp.text.syntax.parse_header import parse_header
from onnx_lsp.text.syntax.parse_node import BODY_ATTRIBUTE, WITH_BODIES, NodeParser
from onnx_lsp.text.syntax.quick_nodes import plain_layout, read_plain_nodes
from onnx_lsp.text.syntax.reuse import ItemsBuilder, Reuse
from onnx_lsp.text.syntax.scanner import ParseError
from onnx_lsp.text.syntax.text import Edit, Span
from onnx_lsp.text.syntax.tree import (
    Attribute,
    Graph,
    Items,
    Layout,
    Node,
    Operation,
    SyntaxProblem,
    Tree,
    TreeKind,
)

_NODES_FIRST = re.compile(rf"[{{\[]|(?:(?:{tokens.IDENTIFIER}|\"(?:[^\"\\]|\\[\s\S])*+\"|,){tokens.TRIVIA})*+=(?!>)")
# A first node that lost its `=` or its results, above a sound one.
_NODES_SECOND = re.compile(
    rf"(?![^\n]{{0,200}}?(?:=>|\b(?:{'|'.join(sorted(tokens.TYPE_WORDS))})\b)){tokens.NAME}"
    rf"[^\n{{]{{0,200}}+\n{tokens.TRIVIA}(?:{recovery.NODE_START.pattern})"
)
_STRAY_BRACE = re.compile(rf"\}}{tokens.TRIVIA}(?:{recovery.NODE_START.pattern})")
_NEXT_BODY = re.compile(rf",{tokens.TRIVIA}{BODY_ATTRIBUTE.pattern}")


def parse(
    text: str, previous: Tree | None = None, kind: TreeKind | None = None, edits: Iterable[Edit] | None = None
) -> Tree:
    """The tree of a text, which shares with `previous` all that `edits` of `previous.text` leave alone.

    Without `edits`, all from the first difference to the last is read again. `kind` settles whether the first graph
    is a function; otherwise its header and signature do.
    """
    if previous is None:
        return _Parser(text, None).tree(kind)
    edits = [Edit(Span(0, len(previous.text)), text)] if edits is None else edits
    return _Parser(text, Reuse(previous, edits)).tree(kind)


def layout_of(node: Node) -> Layout:
    return node.placement if isinstance(node.placement, Layout) else _layout_of_text(node.placement)


@lru_cache(maxsize=4096)
def _layout_of_text(text: str) -> Layout:
    return plain_layout(text, _parsed_layout)


@lru_cache(maxsize=4096)
def _parsed_layout(text: str) -> Layout:
    return layout_of(_Parser(text, None).node())


@lru_cache(maxsize=1 << 16)
def _operation_of(call: str) -> Operation | None:
    parser = _Parser(f"={call}", None)
    node = parser.node()
    return node.operation if parser.done and not parser.problems and node.operation.callee not in WITH_BODIES else None


class _Parser(DeclarationParser, NodeParser):
    def tree(self, kind: TreeKind | None) -> Tree:
        if self.text.startswith(tokens.BYTE_ORDER_MARK):
            message = "onnx.parser does not read a file that starts with a byte order mark"
            self.problems.append(SyntaxProblem(Span(0, 1), message, "byte-order-mark"))
        self.move_to(len(self.problems))
        graphs = ItemsBuilder[Graph](0)
        is_nodes = self.sees(_NODES_FIRST) or self.sees(_NODES_SECOND)
        if not is_nodes and (header := recovery.header_below(self.text, self.position, self.limit)):
            self._report(self.error("a header or a graph", stay=True))
            self.take(header)
        if is_nodes:
            kind = "nodes"
            graphs.add(self._bare_nodes(), 0, fragile=True)
        else:
            while not self.done:
                self._item("graphs", graphs, self._top_level_graph)
            kind = kind or ("function" if graphs.items and _looks_like_function(graphs.items[0]) else "model")
        unread = [span for span, _ in self._unread]
        definitions = [span for span, defines in self._unread if defines]
        return Tree(self.text, kind, graphs.build(None), sorted(set(self.problems)), unread, definitions)

    def _bare_nodes(self) -> Graph:
        graph = Graph(nodes=self._nodes(0, braced=self.at("{")), length=self.limit)
        if not self.done:
            self._report(self.error("the end of the text", stay=True))
        return graph

    def _top_level_graph(self) -> Graph:
        start, graph = self.position, Graph()
        if self.at("<"):
            graph.header = parse_header(self)
        elif not self.at_name():
            self._report(self.error("a graph or a function", stay=True))
            graph.broken = True
            graph.length = self.take(recovery.next_function(self.text, start + 1, self.limit)).end - start
            self._unread.append((self.last, True))
            self._give_up_if_hopeless()
            return graph
        part = self._signature
        while True:
            try:
                part(graph, start)
                break
            except ParseError as error:
                # At the end of the text, what is still missing after a fault is no second one.
                if not (self.done and self._has_error_since(start)):
                    self._report(error)
                graph.broken = True
                resume = recovery.next_signature_part(self.text, self.position, self.limit)
                self._unread.append((Span(self.position, resume), True))
                if resume > self.position:
                    self.take(resume)
                self._give_up_if_hopeless()
                if not self.at("=>"):
                    break
                part = self._results
        if not (graph.broken and self.done):
            if not self.at("{") and not self.last.of(self.text).rstrip().endswith("{"):  # a broken list took it
                self._report(self.error("`{`"))
            graph.nodes = self._nodes(start, braced=True)
        graph.length = self.last.end - start
        return graph

    def _body(self) -> Graph:
        self.check_depth()
        start, graph = self.position, Graph()
        self._signature(graph, start)
        if not self.at("{"):
            self.fail("`{`")
        graph.nodes = self._nodes(start, braced=True)
        graph.length = self.last.end - start
        return graph

    def _signature(self, graph: Graph, start: int) -> None:
        graph.name = self.name("the name of a graph or a function")
        graph.name_span = self.last.shifted(-start)
        if not self.depth and self.accept("<"):
            attributes: list[Attribute] = []
            spans = []
            while not attributes or self.accept(","):
                first = self.position
                attributes.append(parse_attribute(self, self._body, needs_value=False))
                spans.append(Span(first - start, self.last.end - start))
            graph.attributes, graph.attribute_spans = tuple(attributes), tuple(spans)
            self.expect(">", "`,` or `>`")
        if self.at("("):
            graph.inputs = self._declarations("inputs", start, ")")
        if not self.at("=>"):
            self.fail("`=>` and the outputs" if graph.inputs.span else "`(` and the inputs")
        self._results(graph, start)

    def _results(self, graph: Graph, start: int) -> None:
        self.expect("=>")
        if not self.at("("):
            self.fail("`(` and the outputs")
        graph.outputs = self._declarations("outputs", start, ")")
        if self.at("<"):
            graph.values = self._declarations("values", start, ">")
        if not self.at("{") and not self.sees(recovery.NODE_START):
            self.fail("`{`")

    def _nodes(self, origin: int, *, braced: bool) -> Items[Node]:
        opening = self.position
        brace = self.last if self.accept("{") else None
        builder = ItemsBuilder[Node](origin, NodeList())
        self.depth += 1
        try:
            while not self.done and not (braced and self._at_end_of_nodes()):
                self._take_old_items("nodes", builder)
                stop = self._reuse.resumes_at(self.position) + 1 if self._reuse else self.limit
                if read_plain_nodes(self, builder, stop, _operation_of):
                    if self._reuse:
                        start, node = builder.starts[-1], builder.items[-1]
                        builder.items[-1] = self._reuse.same("nodes", Span(start, start + node.length), node)
                else:
                    self._item("nodes", builder, self.node)
        finally:
            self.depth -= 1
        if braced and not self.accept("}") and brace and self._errors <= limits.SYNTAX_ERRORS:
            unclosed = ParseError(Span(opening, opening + 1), "this `{` is not closed")
            if self.depth and self.done:
                raise unclosed
            self.problems.append(unclosed.problem)
        return builder.build(Span(opening, max(opening, self.last.end)))

    def _at_end_of_nodes(self) -> bool:
        if self.depth > 1:
            return self.at(("}", ">")) or bool(self.sees(_NEXT_BODY))
        if self.at("}"):
            return not self.sees(_STRAY_BRACE)
        return bool(self.sees(recovery.FUNCTION_HEADER))


def _looks_like_function(graph: Graph) -> bool:
    keys = {entry.key for entry in graph.header.entries} if graph.header else set()
    if graph.attributes or "overload" in keys:
        return not keys - set(tokens.FUNCTION_KEYS)
    if keys - set(tokens.FUNCTION_KEYS) or (graph.header and graph.header.broken and "domain" not in keys):
        return False
    parameters = [*graph.inputs, *graph.outputs]
    untyped = any(not (given.type or given.broken) for given in parameters) and not any(p.type for p in parameters)
    return (untyped or "domain" in keys) and not any(value.tensor for value in (*graph.inputs, *graph.values))
