"""Where a vertex stands in its text, and how a message quotes it."""

from __future__ import annotations

from onnx_lsp.passes.comparison.flow import ROOT, Flow
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell

_LONGEST_PART = 60


def shortened(text: str) -> str:
    text = " ".join(text[: 4 * _LONGEST_PART].split()) + ("…" if len(text) > 4 * _LONGEST_PART else "")
    return text if len(text) <= _LONGEST_PART else f"{text[: _LONGEST_PART - 1].rstrip('…')}…"


def place_of(flow: Flow, vertex: int) -> Span:
    """What to underline: a short node without its label, or else its operator; a declaration without its values."""
    whole, node, declaration = flow.span(vertex), flow.node(vertex), flow.declaration(vertex)
    if node:
        layout = layout_of(node)
        if node.operation.bodies or node.length > 8 * _LONGEST_PART or not layout.outputs:
            return flow.site(vertex).operator_span(flow.items[vertex])
        return Span(whole.start + layout.outputs[0].start, whole.end)
    if declaration:
        return Span(whole.start, whole.start + (declaration.name_span.end or declaration.length))
    if flow.roles[vertex] == "scope":
        name = flow.sites[vertex].name_span
        return name if name.end > name.start else Span(whole.start, min(whole.start + 1, whole.end))
    return place_of(flow, flow.uses[vertex][0][1])


def attribute_place(flow: Flow, vertex: int, name: str) -> Span | None:
    node = flow.node(vertex)
    position = node.operation.index_of(name) if node else None
    if node is None or position is None or position in node.operation.bodies:
        return None
    return layout_of(node).attributes[position].shifted(flow.span(vertex).start)


def operand_places(flow: Flow, vertex: int) -> list[Span]:
    """Parallel to `flow.operands`."""
    start = flow.span(vertex).start
    if node := flow.node(vertex):
        return [span.shifted(start) for span, name in zip(layout_of(node).inputs, node.inputs, strict=True) if name]
    declaration = flow.declaration(vertex)
    return [declaration.name_span.shifted(start)] if declaration and flow.operands(vertex) else []


def type_text(flow: Flow, vertex: int) -> str:
    declaration, start = flow.declaration(vertex), flow.span(vertex).start
    length = declaration.type.length if declaration and declaration.type else 0
    return shortened(flow.model.tree.text[start : start + length])


def quoted(flow: Flow, vertex: int) -> str:
    """On one line, with long attributes and values cut short."""
    text, node, kind = flow.model.tree.text, flow.node(vertex), flow.kind(vertex)
    if node:
        attributes = layout_of(node).attribute_list
        inside = attributes and Span(attributes.start + 1, attributes.end - 1).shifted(flow.span(vertex).start)
        middle = f" <{'…' if node.operation.bodies else shortened(inside.of(text))}>" if inside else ""
        return f"`{listed(node.outputs)} = {node.operation.callee}{middle} ({listed(node.inputs)})`"
    if declaration := flow.declaration(vertex):
        noun: str = "initializer" if kind == "constant" else kind
        return f"the {noun} `{type_text(flow, vertex)}{' ' if declaration.type else ''}{spell(declaration.name)}`"
    if kind == "scope":
        site = flow.sites[vertex]
        noun = "function" if site.is_function else "graph" if vertex == ROOT else "body"
        return f"the {noun} `{site.graph.callee if site.is_function else spell(site.graph.name)}`"
    return f"`{spell(flow.names[vertex])}`"


def listed(names: tuple[str, ...] | list[str]) -> str:
    return ", ".join([spell(name) if name else "" for name in names[:6]] + (["…"] if len(names) > 6 else []))
