"""Changes to one node, and the nodes that it needs around it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnx_lsp.editing.numbers import number_text
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.rewriting import Names
from onnx_lsp.shapes.facts import ANYTHING, Fact, tensor
from onnx_lsp.syntax import lines
from onnx_lsp.syntax.parser import layout_of
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Edit, Source, Span
from onnx_lsp.syntax.tokens import quote, spell
from onnx_lsp.syntax.tree import Attribute


class NewTensor(NamedTuple):
    element: str
    value: Any  # a number, or a tuple for a vector

    @property
    def fact(self) -> Fact:
        is_vector = isinstance(self.value, tuple)
        return tensor((len(self.value),) if is_vector else (), self._numbers, self.element)

    @property
    def _numbers(self) -> tuple[Any, ...]:
        return self.value if isinstance(self.value, tuple) else (self.value,)

    def __str__(self) -> str:
        return f"{self.fact.declaration()} {{{', '.join(number_text(n, self.element) for n in self._numbers)}}}"


class NodeDraft:
    """Change its fields, and `edits` gives the least text that has to change."""

    def __init__(self, site: Site, index: int, names: Names, operands: Sequence[Fact | None] = ()) -> None:
        self.site, self.index, self.names = site, index, names
        self.node = node = site.graph.nodes[index]
        self.operator = node.operation.callee.name
        self.inputs, self.outputs = list(node.inputs), list(node.outputs)
        # An Attribute is one as it is written; anything else is a new value.
        self.attributes: dict[str, Any] = {attribute.name: attribute for attribute in node.operation.attributes}
        self.before: list[str] = []
        self.after: list[str] = []
        self._facts = dict(zip(node.inputs, operands, strict=False))

    def value(self, name: str, default: Any = None) -> Any:
        """Of an attribute; a list is a tuple."""
        value = self.attributes.get(name, default)
        if not isinstance(value, Attribute):
            return value
        if value.reference is not None:
            raise OnnxLspError(f"`{name}` refers to an attribute of the function")
        return value.values if value.is_list else value.values[0]

    def operand(self, position: int) -> Fact | None:
        """None if it is omitted."""
        name = self.inputs[position] if position < len(self.inputs) else ""
        return (self._facts.get(name) or ANYTHING) if name else None

    def set_operand(self, position: int, name: str) -> None:
        self.inputs += [""] * (position + 1 - len(self.inputs))
        self.inputs[position] = name
        while self.inputs and not self.inputs[-1]:
            self.inputs.pop()

    def fresh(self, role: str) -> str:
        return self.names.fresh(f"{next(filter(None, self.node.outputs), self.operator)}_{role}")

    def constant(self, role: str, element: str, value: Any) -> str:
        """The name of a new Constant before the node. A tuple gives a vector."""
        name, literal = self.fresh(role), NewTensor(element, value)
        self._facts[name] = literal.fact
        self.before.append(f"{spell(name)} = Constant <value = {literal}> ()")
        return name

    def edits(self, source: Source) -> Iterator[Edit]:
        layout, span = layout_of(self.node), self.site.node_span(self.index)
        assert layout.operator and layout.operand_list
        if self.before:
            yield lines.insert_before(source, span.start, self.before)
        for old, new, at in zip(self.node.outputs, self.outputs, layout.outputs, strict=True):
            if old != new:
                yield Edit(at.shifted(span.start), spell(new))
        if self.operator != self.node.operation.callee.name:
            yield Edit(layout.operator.shifted(span.start), self.operator)
        yield from self._attribute_edits(source, span.start)
        yield from self._operand_edits(source.text, layout.operand_list.shifted(span.start), span.start)
        if self.after:
            yield from lines.insert_after(source, span, self.after)

    def _operand_edits(self, text: str, brackets: Span, start: int) -> Iterator[Edit]:
        spans = [span.shifted(start) for span in layout_of(self.node).inputs]
        for old, new, span in zip(self.node.inputs, self.inputs, spans, strict=False):
            if old != new:
                yield Edit(span, spell(new))
        if added := list(map(spell, self.inputs[len(spans) :])):
            yield lines.insertion(spans[-1].end if spans else brackets.start + 1, ", " * bool(spans) + ", ".join(added))
        elif len(self.inputs) < len(spans):
            removed = range(len(self.inputs), len(spans))
            yield from lines.erase(text, lines.spans_to_remove(text, None, spans, removed))

    def _attribute_edits(self, source: Source, start: int) -> Iterator[Edit]:
        layout, old = layout_of(self.node), self.node.operation.attributes
        spans = [span.shifted(start) for span in layout.attributes]
        written = {attribute.name for attribute in old}
        added = [_attribute_text(name, value) for name, value in self.attributes.items() if name not in written]
        removed = set()
        for position, attribute in enumerate(old):
            if attribute.name not in self.attributes and added:
                yield Edit(spans[position], ", ".join(added))
                added = []
            elif attribute.name not in self.attributes:
                removed.add(position)
            elif not isinstance(value := self.attributes[attribute.name], Attribute):
                yield Edit(spans[position], _attribute_text(attribute.name, value))
        if removed:
            yield from without_attributes(source.text, self.site, self.index, removed)
        elif added and spans:
            yield from lines.insert_after(source, spans[-1], added, ",")
        elif added and layout.callee:
            yield lines.insertion(start + layout.callee.end, f" <{', '.join(added)}>")


def without_attributes(text: str, site: Site, index: int, positions: set[int]) -> Iterator[Edit]:
    layout, start = layout_of(site.graph.nodes[index]), site.node_start(index)
    assert layout.attribute_list
    spans = [span.shifted(start) for span in layout.attributes]
    return lines.erase(text, lines.spans_to_remove(text, layout.attribute_list.shifted(start), spans, positions))


def _attribute_text(name: str, value: Any) -> str:
    def single(item: Any) -> str:
        return quote(item) if isinstance(item, str) else str(np.float32(item) if isinstance(item, float) else item)

    if type(value) is tuple:
        return f"{spell(name)}{': ints' * (not value)} = [{', '.join(map(single, value))}]"
    return f"{spell(name)} = {single(value)}"
