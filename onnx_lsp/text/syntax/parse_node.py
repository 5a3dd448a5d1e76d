"""One node, and where it ends if it is broken."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod

from onnx_lsp.text.syntax import recovery, tokens
from onnx_lsp.text.syntax.parse_attributes import parse_attribute
from onnx_lsp.text.syntax.parse_items import ItemParser
from onnx_lsp.text.syntax.scanner import ParseError
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import (
    Attribute,
    Callee,
    Graph,
    Layout,
    Node,
    Operation,
)

BODY_ATTRIBUTE = re.compile(rf"{tokens.NAME}\s*(?::\s*graph\s*)?=\s*{recovery.SIGNATURE.pattern}")
WITH_BODIES = {Callee("", name) for name in ("If", "Loop", "Scan", "SequenceMap")}


class NodeParser(ItemParser, ABC):
    @abstractmethod
    def _body(self) -> Graph: ...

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
        self._unread.append((span, isinstance(node.placement, Layout) and node.placement.callee is None))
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
            if not attributes and callee in WITH_BODIES and self.sees(BODY_ATTRIBUTE):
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
