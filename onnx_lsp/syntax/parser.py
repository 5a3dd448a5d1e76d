"""The error-tolerant parser. It always returns a tree, and reuses what it can of the previous one.

onnx's `parser.cc` is the specification: whatever that accepts is read here to the same meaning.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from onnx_lsp import limits
from onnx_lsp.syntax import recovery, tokens
from onnx_lsp.syntax.blocks import NodeList
from onnx_lsp.syntax.parse_attributes import parse_attribute
from onnx_lsp.syntax.parse_header import parse_header
from onnx_lsp.syntax.parse_types import parse_tensor, parse_type, unknown_type
from onnx_lsp.syntax.quick_declarations import read_plain_declaration
from onnx_lsp.syntax.quick_nodes import plain_layout, read_plain_nodes
from onnx_lsp.syntax.reuse import LOOK_AHEAD, ItemsBuilder, Reuse
from onnx_lsp.syntax.scanner import ParseError, Scanner
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import (
    NOWHERE,
    Attribute,
    Callee,
    Declaration,
    Graph,
    Item,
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
_MISTYPED = re.compile(rf"({tokens.IDENTIFIER})(?:\[|[ \t]+{tokens.NAME})")
_ELEMENT = "|".join(sorted(tokens.ELEMENT_TYPES, key=len, reverse=True))
_UNOPENED_DIMS = re.compile(rf"({_ELEMENT})\w*+(?:, ?(?:\w++|\?|{tokens.LINE_STRING})){{0,{LOOK_AHEAD}}}\]")
_BARE_TYPE_WORD = re.compile(rf"{tokens.IDENTIFIER}{tokens.TRIVIA}[,)]")
_STRAY_BRACE = re.compile(rf"\}}{tokens.TRIVIA}(?:{recovery.NODE_START.pattern})")
_BODY_ATTRIBUTE = re.compile(rf"{tokens.NAME}\s*(?::\s*graph\s*)?=\s*{recovery.SIGNATURE.pattern}")
_NEXT_BODY = re.compile(rf",{tokens.TRIVIA}{_BODY_ATTRIBUTE.pattern}")
_WITH_BODIES = {Callee("", name) for name in ("If", "Loop", "Scan", "SequenceMap")}


def parse(text: str, previous: Tree | None = None, kind: TreeKind | None = None) -> Tree:
    """`kind` settles whether the first graph is a function; otherwise its header and signature do."""
    return _Parser(text, Reuse(previous, text) if previous else None).tree(kind)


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
    return node.operation if parser.done and not parser.problems and node.operation.callee not in _WITH_BODIES else None


class _Parser(Scanner):
    def __init__(self, text: str, reuse: Reuse | None) -> None:
        super().__init__(text)
        self._reuse = reuse
        self._unread: list[tuple[Span, bool]] = []
        self._broken_ends: dict[int, int] = {}
        self._errors = 0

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

    def _item(self, role: str, builder: ItemsBuilder[Item], read: Callable[[], Item]) -> None:
        self._take_old_items(role, builder)
        start, problems = self.position, len(self.problems)
        item = read()
        if self._reuse:
            item = self._reuse.same(role, Span(start, start + item.length), item)
        builder.add(item, start, fragile=len(self.problems) > problems)

    def _take_old_items(self, role: str, builder: ItemsBuilder[Item]) -> None:
        """Leaves the scanner at the start of an item."""
        if self._reuse and (run := self._reuse.run(role, self.position, self.limit)):
            builder.add_run(run)
            self.position = run.origin + run.old.start(run.stop)
            end = run.origin + run.old.span_of(run.stop - 1).end
            self.last = Span(end - 1, end)

    def _report(self, error: ParseError) -> None:
        """Record an error, unless it only follows from the one before."""
        if self.problems and self.problems[-1].span.end >= error.problem.span.end > self.problems[-1].span.start:
            self.problems.append(self.problems[-1])  # the repeat still marks the item as fragile
        else:
            self.problems.append(error.problem)

    def _has_error_since(self, start: int) -> bool:
        return any(problem.code == "syntax-error" and problem.span.start >= start for problem in self.problems[-1:])

    def _give_up_if_hopeless(self) -> None:
        self._errors += 1
        if self._errors > limits.SYNTAX_ERRORS and not self.done:
            message = f"more than {limits.SYNTAX_ERRORS:,} syntax errors; the rest of the text is not read"
            self.problems.append(SyntaxProblem(self.take(self.position + 1), message, "limit-exceeded"))
            self._unread.append((Span(self.position, self.limit), True))
            self.move_to(self.limit)

    # Graphs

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

    # Declarations

    def _declarations(self, role: str, origin: int, closer: str) -> Items[Declaration]:
        opening = self.take(self.position + 1).start
        builder = ItemsBuilder[Declaration](origin)
        more = not self.accept(closer)
        while more:
            self._item(role, builder, lambda: self._declaration(role, closer))
            problems = len(self.problems)
            if not self.accept(","):
                more = False
                if not self.accept(closer):
                    more = self.peek_word() in tokens.TYPE_WORDS and not builder.items[-1].broken
                    if not builder.items[-1].broken:
                        self._report(self.error(f"`,` or `{closer}`"))
            if len(self.problems) > problems:
                builder.fragile.append(len(builder.items) - 1)
        return builder.build(Span(opening, self.last.end))

    def _declaration(self, role: str, closer: str) -> Declaration:
        if plain := read_plain_declaration(self, closer, may_have_values=role != "outputs"):
            return plain
        start = self.position
        declaration = Declaration(None, "", NOWHERE, None, 0)
        try:
            if self.peek_word() in tokens.TYPE_WORDS:
                if not self.sees(_BARE_TYPE_WORD):
                    declaration.type = parse_type(self)
            elif unopened := self.sees(_UNOPENED_DIMS):
                raise ParseError(Span(*unopened.span(1)), f"expected `[` after `{unopened[1]}`")
            elif mistyped := self.sees(_MISTYPED):
                raise unknown_type(mistyped[1], Span(*mistyped.span(1)))
            declaration.name = self.name("a name" if declaration.type else "a type and a name")
            declaration.name_span = self.last.shifted(-start)
            if role != "outputs" and not self.at("=>") and self.accept("="):
                if declaration.type is None:
                    raise ParseError(
                        declaration.name_span.shifted(start), "an initializer needs a type before its name"
                    )
                declaration.tensor = parse_tensor(self, declaration.type, declaration.name, start)
            if not (self.at((",", closer, "=>", "<")) or self.peek_word() in tokens.TYPE_WORDS):
                self.fail(f"`,` or `{closer}`")
        except ParseError as error:
            self._report(error)
            declaration.broken = True
            end = start if self.text.startswith((",", closer), start) else None
            self.position = start
            self.take(end or recovery.end_of_declaration(self.text, start, self.limit, closer))
            self._unread.append((self.last, True))
            declaration.length = self.last.end - start
            # An unclosed quote may have led the reading past the end, into the next declarations.
            if declaration.name_span.end > declaration.length:
                declaration.name, declaration.name_span, declaration.tensor = "", NOWHERE, None
            if declaration.type and declaration.type.length > declaration.length:
                declaration.type = None
            self._give_up_if_hopeless()
            return declaration
        declaration.length = self.last.end - start
        return declaration

    # Nodes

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

    def node(self) -> Node:
        start, limit, last = self.position, self.limit, self.last
        problems, unread = len(self.problems), len(self._unread)
        if start not in self._broken_ends:
            node, error = self._attempt_node()
            if error is None:
                return node
            self._broken_ends[start] = recovery.end_of_node(self.text, start, limit)
            del self.problems[problems:], self._unread[unread:]
        # Read it again, now without running into the next node.
        self.position, self.last = start, last
        end = self.limit = min(limit, self._broken_ends[start])
        node, error = self._attempt_node()
        if not (self.done and len(self._unread) > unread and self._unread[-1][0].end == end):
            self._report(error or self.error("the end of the node"))
        self.position, self.limit = start, limit
        span = self.take(start + len(self.text[start:end].rstrip()) or end)
        self.move_to(end)
        node.broken, node.length = True, span.end - start
        self._unread.append((span, layout_of(node).callee is None))
        self._give_up_if_hopeless()
        return node

    def _attempt_node(self) -> tuple[Node, ParseError | None]:
        start, layout, failure = self.position, Layout(), None
        label, callee = None, Callee("", "")
        outputs: list[str] = []
        inputs: list[str] = []
        attributes: list[Attribute] = []
        try:
            if self.accept("["):
                label = ""
                if self.at_name():
                    label, layout.label = self.name("a label"), self.last.shifted(-start)
                self.expect("]")
            elif not (self.at((",", "=")) or self.at_name()):
                raise self.error("a node, as in `y = Relu (x)`", stay=True)
            self._names(outputs, layout.outputs, start)
            self.expect("=", "`,` or `=`" if outputs else "the node's results")
            callee = self._callee(layout, start)
            self._attributes(attributes, layout, start)
            opening = self.position
            self.expect("(", "`(` and the operands")
            try:
                self._names(inputs, layout.inputs, start)
                if self.text[self.position : self.position + 1].isdigit():
                    self.fail("a name (a number needs a Constant node or an initializer)")
                self.expect(")", "`,` or `)`" if inputs else "an operand or `)`")
            finally:
                layout.operand_list = Span(opening - start, self.last.end - start)
            if not attributes and callee in _WITH_BODIES and self.sees(_BODY_ATTRIBUTE):
                self.fail("`<`")
            if not attributes and not self.sees(recovery.FUNCTION_HEADER):
                self._attributes(attributes, layout, start)
        except ParseError as error:
            failure = error
        operation = Operation(callee, tuple(attributes))
        return Node(label, tuple(outputs), operation, tuple(inputs), self.last.end - start, layout), failure

    def _names(self, names: list[str], spans: list[Span], start: int) -> None:
        while True:
            if self.at_name():
                names.append(self.name("a name"))
                spans.append(self.last.shifted(-start))
            elif self.at(","):
                names.append("")
                spans.append(Span(self.position - start, self.position - start))
            if not self.accept(","):
                return

    def _callee(self, layout: Layout, start: int) -> Callee:
        first = self.position
        layout.callee = layout.operator = Span(first - start, first - start)
        if self.at(("(", "<")):  # onnx.parser reads a node with no operator, and its checker refuses it
            return Callee("", "")
        domain, name = "", "" if self.at((".", ":")) else self.name("an operator")
        while self.accept("."):
            domain, name = f"{domain}.{name}" if domain else name, self.name("an operator")
        layout.operator = self.last.shifted(-start) if self.position > first else layout.operator
        overload = self.name("the name of an overload") if self.accept(":") else ""
        layout.callee = Span(first - start, self.last.end - start)
        return Callee(domain, name, overload)

    def _attributes(self, attributes: list[Attribute], layout: Layout, start: int) -> None:
        opening = self.position
        if not self.accept("<"):
            return
        try:
            while not attributes or self.accept(","):
                first = self.position
                attributes.append(parse_attribute(self, self._body))
                layout.attributes.append(Span(first - start, self.last.end - start))
            self.expect(">", "`,` or `>`")
        finally:
            layout.attribute_list = Span(opening - start, self.last.end - start)


def _looks_like_function(graph: Graph) -> bool:
    keys = {entry.key for entry in graph.header.entries} if graph.header else set()
    if graph.attributes or "overload" in keys:
        return not keys - set(tokens.FUNCTION_KEYS)
    if keys - set(tokens.FUNCTION_KEYS) or (graph.header and graph.header.broken and "domain" not in keys):
        return False
    parameters = [*graph.inputs, *graph.outputs]
    untyped = any(not (given.type or given.broken) for given in parameters) and not any(p.type for p in parameters)
    return (untyped or "domain" in keys) and not any(value.tensor for value in (*graph.inputs, *graph.values))
