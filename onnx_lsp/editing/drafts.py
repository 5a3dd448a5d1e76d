"""Changes to one node, and the nodes that it needs around it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from onnx_lsp.editing import listings
from onnx_lsp.editing.numbers import number_text
from onnx_lsp.editing.pieces import Piece, attribute_text, new_node
from onnx_lsp.editing.text_editor import TextEditor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import NodeHandle, value_of
from onnx_lsp.shapes.facts import ANYTHING, Fact, tensor
from onnx_lsp.syntax.parser import layout_of
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tokens import spell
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
    """Change its fields, and the editor changes the least text that it can."""

    def __init__(self, node: NodeHandle, text: TextEditor, fresh: Callable[[str], str]) -> None:
        self.node, self._text, self._fresh = node, text, fresh
        self.label, self.operator = node.syntax.label, node.callee.name
        self.inputs, self.outputs = list(node.syntax.inputs), list(node.syntax.outputs)
        # An Attribute is one as it is written; anything else is a new value.
        self.attributes: dict[str, Any] = {each.name: each for each in node.syntax.operation.attributes}
        self.opset = 0
        self.before: list[Piece] = []
        self.after: list[Piece] = []
        self._facts: dict[str, Fact | None] = {}

    @property
    def is_changed(self) -> bool:
        old, kept = self.node.syntax, [name for name, value in self.attributes.items() if isinstance(value, Attribute)]
        is_same = (self.operator, *self.inputs, *self.outputs) == (self.node.callee.name, *old.inputs, *old.outputs)
        return not (is_same and len(kept) == len(self.attributes) == len({a.name for a in old.operation.attributes}))

    def assume(self, operands: Sequence[Fact | None], *, opset: int) -> None:
        """Sets what is known of the operands, and the opset that new nodes must be written for."""
        self.opset = opset
        self._facts.update(zip(self.node.syntax.inputs, operands, strict=False))

    def value(self, name: str, default: Any = None) -> Any:
        """Of an attribute; a list is a tuple."""
        value = self.attributes.get(name, default)
        return value_of(value) if isinstance(value, Attribute) else value

    def operand(self, position: int) -> Fact | None:
        """None if it is omitted."""
        name = self.inputs[position] if position < len(self.inputs) else ""
        if name and name not in self._facts:
            self._facts[name] = self.node.model.value(self.node.site, name, self.node.at).type
        return (self._facts[name] or ANYTHING) if name else None

    def set_operand(self, position: int, name: str) -> None:
        self.inputs += [""] * (position + 1 - len(self.inputs))
        self.inputs[position] = name
        while self.inputs and not self.inputs[-1]:
            self.inputs.pop()

    def fresh(self, role: str) -> str:
        return self._fresh(f"{next(filter(None, self.node.syntax.outputs), self.operator)}_{role}")

    def constant(self, role: str, element: str, value: Any, *, in_place_of: str = "") -> str:
        """The name of a new Constant before the node. A tuple gives a vector. It gets an attribute's remarks."""
        name, literal, (_, site, at) = self.fresh(role), NewTensor(element, value), self.node
        position = self.node.syntax.operation.index_of(in_place_of)
        attributes = listings.attributes_of(self._text.source, site, at)
        remarks = () if position is None else self._text.take_remarks(attributes, position)
        self._facts[name] = literal.fact
        self.before.append(new_node("Constant", [], [name], value=literal)._replace(above=remarks))
        return name

    def write(self) -> None:
        """Hands the changes to the text. The editor calls this."""
        nodes, remarks = listings.items_of(self._text.source, self.node.site, "nodes"), self.write_inside()
        if self.before or remarks:
            self._text.insert_before(nodes, self.node.at, [*self.before, Piece("", remarks)])
        if self.after:
            self._text.insert_after(nodes, self.node.at, self.after)

    def write_inside(self) -> tuple[str, ...]:
        """Hands over the changes within the node, and returns the remarks that lost their place."""
        old, text = self.node.syntax, self._text
        if len(self.outputs) != len(old.outputs):
            raise OnnxLspError("a draft keeps its number of results; replace the node")
        layout, start = layout_of(old), self.node.span.start
        names = ((old.inputs, self.inputs, layout.inputs), (old.outputs, self.outputs, layout.outputs))
        for was, now, span in (each for lists in names for each in zip(*lists, strict=False)):
            if was != now:
                text.replace(span.shifted(start), spell(now))
        if self.label and self.label != old.label and layout.label:
            text.replace(layout.label.shifted(start), spell(self.label))
        if self.operator != self.node.callee.name and layout.operator:
            text.replace(layout.operator.shifted(start), self.operator)
        return (*self._remove_label(), *self._write_attributes(), *self._write_operands())

    def _remove_label(self) -> Iterator[str]:
        """Gives the remarks around it."""
        old, start = self.node.syntax, self.node.span.start
        if old.label and not self.label and old.outputs and old.outputs[0]:
            span = Span(start, start + layout_of(old).outputs[0].start)
            yield from self._text.take_remarks_in(span)
            self._text.replace(span, "")

    def _write_operands(self) -> Iterator[str]:
        """Gives the remarks of those that go."""
        text, count = self._text, len(self.node.syntax.inputs)
        if len(self.inputs) != count:
            operands = listings.operands_of(text.source, self.node.site, self.node.at)
            text.append(operands, (Piece(spell(name)) for name in self.inputs[count:]))
            for position in range(len(self.inputs), count):
                yield from text.take_remarks(operands, position)
                text.remove(operands, position)

    def _write_attributes(self) -> Iterator[str]:
        """Gives the remarks of those that go. A new one takes the place of the first of them."""
        text, old = self._text, self.node.syntax.operation.attributes
        listing, written = (
            listings.attributes_of(text.source, self.node.site, self.node.at),
            {each.name for each in old},
        )
        added = [Piece(attribute_text(name, value)) for name, value in self.attributes.items() if name not in written]
        for position, attribute in enumerate(old):
            if attribute.name not in self.attributes:
                yield from () if added else text.take_remarks(listing, position)
                text.remove(listing, position)
                text.insert_before(listing, position, added)
                added = []
            elif not isinstance(value := self.attributes[attribute.name], Attribute):
                yield from text.take_remarks_in(listing.span(position))
                text.replace(listing.span(position), attribute_text(attribute.name, value))
        if added:
            text.append(listing, added)
