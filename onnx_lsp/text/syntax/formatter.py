"""The formatter: one node and one initializer a line. It changes only the white space between tokens."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from onnx_lsp.text.syntax import tokens
from onnx_lsp.text.syntax.parser import layout_of, parse
from onnx_lsp.text.syntax.spacing import INDENT, Spacer
from onnx_lsp.text.syntax.text import Edit, Source, Span, apply_edits
from onnx_lsp.text.syntax.tree import Attribute, Declaration, Graph, Items, Node, Tensor, Tree, TypeExpr

WIDTH = 120
_WEIGHTS = 1 << 16  # characters; longer values were written by a program, and are left as they are
_COMMA = re.compile(rf"({tokens.LINE_STRING})|[ \t]*+,[ \t]*+")
_BREAK_AFTER_OPENER = re.compile(r".[ \t]*+(?:\r?\n|#|//)")
_HAS_COMMENT = re.compile(rf'(?:[^"#/]++|{tokens.STRING})*+[#/]')
_NAMES = rf"{tokens.NAME}(?:, *+{tokens.NAME})*+"
_PLAIN_NODE = re.compile(rf"(\[{tokens.NAME}\])? *+({_NAMES}) *+= *+([^(\n]*+)\(({_NAMES})?\)(.*)")
_find_names = re.compile(tokens.NAME).findall
_DIGITS = re.compile(r"\b[0-9]+")
_SIZE = rf"(?:[0-9]++|\?|{tokens.NAME})"
_ENTRY = rf"{tokens.LINE_STRING} : {tokens.LINE_STRING}"
_TIDY_DECLARATION = re.compile(
    rf"[a-z0-9]++(?:\[{_SIZE}(?:,{_SIZE})*+\])? {tokens.NAME}"
    rf"(?: = (?:\[{_ENTRY}(?:, {_ENTRY})*+\]|\{{{tokens.NUMBER}(?:, {tokens.NUMBER})*+\}}))?"
)


def format_edits(source: Source, tree: Tree) -> list[Edit]:
    """In the order of the text. A text with syntax errors gets none."""
    if tree.has_errors or not tree.graphs:
        return []
    writer = _Formatter(source, int(source.text.startswith(tokens.BYTE_ORDER_MARK)))
    for index, graph in enumerate(tree.graphs):
        origin = tree.graphs.start(index)
        if tree.kind == "nodes":
            writer.nodes(graph.nodes, origin, 0)
        else:
            writer.start_line(origin, 0, blank_line=index > 0)
            writer.graph(graph, origin, 0)
    return writer.finish()


class _Formatter(Spacer):
    def graph(self, graph: Graph, origin: int, depth: int) -> None:
        if header := graph.header:
            for entry in header.entries:
                self.start_line(origin + entry.key_span.start, depth + 1)
            self.start_line(origin + header.span.end - 1, depth)
            self.start_line(origin + graph.name_span.start, depth)
        self._signature(graph, origin, depth, broken=not self._fits(graph, origin, depth))
        self._declarations(graph.values, origin, depth, broken=True)
        self.nodes(graph.nodes, origin, depth)

    def _signature(self, graph: Graph, origin: int, depth: int, *, broken: bool) -> None:
        for attribute, span in zip(graph.attributes, graph.attribute_spans, strict=True):
            self._attribute(attribute, origin + span.start, depth)
        self._declarations(graph.inputs, origin, depth, broken=broken)
        self._declarations(graph.outputs, origin, depth, broken=broken)

    def _fits(self, graph: Graph, origin: int, depth: int) -> bool:
        """Whether the signature goes on one line."""
        lists = [items.span.shifted(origin) for items in (graph.inputs, graph.outputs) if items.span and items]
        if len(graph.inputs) + len(graph.outputs) > WIDTH or any(map(self._is_kept_open, lists)):
            return False
        start, end = origin + graph.name_span.start, origin + (graph.outputs.span or graph.name_span).end
        trial = _Formatter(Source(self.text[start:end]))
        trial._signature(graph, origin - start, 0, broken=False)
        trial.advance(end - start)
        return len(INDENT * depth + apply_edits(trial.text, trial.edits)) < WIDTH

    def _is_kept_open(self, brackets: Span) -> bool:
        """A list with a comment, or one that its author broke after the opening bracket, has one item a line."""
        return bool(_BREAK_AFTER_OPENER.match(self.text, brackets.start) or _HAS_COMMENT.match(self.text, *brackets))

    def _declarations(self, items: Items[Declaration], origin: int, depth: int, *, broken: bool) -> None:
        for declaration, start in zip(items, (items.starts + origin).tolist(), strict=True):
            if broken:
                self.start_line(start, depth + 1)
            if declaration.length < _WEIGHTS and _TIDY_DECLARATION.fullmatch(
                self.text, start, start + declaration.length
            ):
                self.put(start, start + declaration.length)
            elif typed := declaration.tensor or declaration.type:
                self._typed(typed, start)
        if broken and items and items.span:
            self.start_line(origin + items.span.end - 1, depth)

    def _typed(self, value: Tensor | TypeExpr, start: int) -> None:
        self.over_type(start, start + (value.type if isinstance(value, Tensor) else value).length)
        if isinstance(value, Tensor) and value.external is None:
            span, data = value.data_span.shifted(start), value.data
            if data is not None and len(data) < _WEIGHTS and "\n" not in data:  # rows stay as their author laid them
                tidy = _COMMA.sub(lambda found: found[1] or ", ", data).strip(" \t")
                self.put(*span, f"{{{tidy}}}")
            elif data is not None or span.of(self.text) == "...":
                self.put(*span)

    def nodes(self, nodes: Items[Node], origin: int, depth: int) -> None:
        braces = nodes.span.shifted(origin) if nodes.span else None
        is_braced = bool(braces and self.text.startswith("{", braces.start))
        for node, start in zip(nodes, (nodes.starts + origin).tolist(), strict=True):
            self.start_line(start, depth + is_braced)
            if isinstance(node.placement, str) and (plain := _plain_node(node.placement)):
                self.put(start, start + node.length, plain)
            else:
                self.node(node, start, depth + is_braced)
        if braces and is_braced:
            self.start_line(braces.end - 1, depth)

    def node(self, node: Node, start: int, depth: int) -> None:
        layout = layout_of(node)
        if layout.callee:
            self.advance(start + layout.callee.start)
            self.advance(start + layout.callee.end, tight=True)
        if layout.attribute_list:
            self._attributes(node.operation.attributes, layout.attributes, layout.attribute_list, start, depth)
        self.advance(start + node.length)

    def _attributes(
        self, attributes: Sequence[Attribute], spans: Sequence[Span], brackets: Span, start: int, depth: int
    ) -> None:
        has_body = any(isinstance(attribute.values[0], Graph) for attribute in attributes if attribute.values)
        broken = has_body or self._is_kept_open(brackets.shifted(start))
        for attribute, span in zip(attributes, spans, strict=True):
            if broken:
                self.start_line(start + span.start, depth + 1)
            self._attribute(attribute, start + span.start, depth + broken)
        if broken:
            self.start_line(start + brackets.end - 1, depth)

    def _attribute(self, attribute: Attribute, start: int, depth: int) -> None:
        for value, span in zip(attribute.values, attribute.spans, strict=True):
            if isinstance(value, Graph):
                self.graph(value, start + span.start, depth)
            elif isinstance(value, Tensor | TypeExpr):
                self._typed(value, start + span.start)


def _plain_node(text: str) -> str | None:
    """Nearly all nodes of a large model are of this form, and few differ in more than their names."""
    if (parts := _PLAIN_NODE.fullmatch(text)) is None:
        return None
    label, results, call, operands, trailing = parts.groups("")
    if (around := _around_operands(call, trailing)) is None:
        return None
    results, operands = (", ".join(_find_names(names)) if "," in names else names for names in (results, operands))
    return f"{label}{' ' if label else ''}{results} {around[0]}{operands}{around[1]}"


@lru_cache(maxsize=4096)
def _around_operands(call: str, trailing: str) -> list[str] | None:
    """Numbers have no bearing on the layout, so calls that differ only in them are laid out once."""
    text = f'={call}("\0"){trailing}'
    if (template := _laid_out(_DIGITS.sub("1", text))) is None:
        return None
    numbers = iter(_DIGITS.findall(text))
    parts = _DIGITS.sub(lambda _: next(numbers), template).split('"\0"')
    return parts if len(parts) == 2 else None


@lru_cache(maxsize=4096)
def _laid_out(text: str) -> str | None:
    tree = parse(text)
    if tree.has_errors or len(nodes := tree.graphs[0].nodes) != 1 or nodes[0].inputs != ("\0",):
        return None
    writer = _Formatter(Source(text))
    writer.node(nodes[0], 0, 0)
    laid_out = apply_edits(text, writer.edits)
    return None if "\n" in laid_out else laid_out
