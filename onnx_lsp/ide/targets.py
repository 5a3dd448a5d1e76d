"""The parts of a text that a feature can be asked about, and which of them stands at an offset."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from onnx_lsp.graph.model.dimension_mentions import Notation, meanings_in, names_in_dimension, names_in_directive
from onnx_lsp.graph.shapes.declared import DimNames
from onnx_lsp.graph.text_edits.directives import IGNORE
from onnx_lsp.ide.slots import Slot, SlotReader
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.text.syntax.directives import Directive, directives
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, DeclarationRole, Definition, Site, site_at
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import TYPE_WORDS, Token, unquote
from onnx_lsp.text.syntax.tree import Attribute, Callee, Graph, Reference, Tensor, TypeExpr

Kind = Literal[
    "result", "operand", "inputs", "outputs", "values",  # a value's name, by where it stands
    "label", "callee", "graph",
    "attribute", "attribute-value",  # of a node
    "parameter", "reference",  # a function's attribute where it is declared, and as `@name`
    "type", "dimension", "tensor", "header-key", "import", "setting", "rule",
]  # fmt: skip
VALUE_KINDS = frozenset(("result", "operand", *DECLARATION_ROLES))
_SETTING = re.compile(r"[\w-]+")


class Target(NamedTuple):
    kind: Kind
    span: Span
    name: str
    site: Site
    item: int = -1  # its node or declaration
    position: int = 0  # among the node's results or operands
    callee: Callee | None = None  # of the node
    attribute: Attribute | None = None
    tensor: Tensor | None = None
    notation: Notation = "name"  # of a dimension

    @property
    def definition(self) -> Definition | None:
        """Returns the definition of a value. A name that is used too early means the later definition."""
        site = self.site
        if self.kind == "result":
            return Definition(site, "nodes", self.item, self.position)
        if self.kind == "inputs" or self.tensor:
            return site.parameter(self.name)
        found = site.definition(self.name, self.item) if self.kind == "operand" else None
        outer: Site | None = site
        while outer and not found:
            found, outer = outer.definition(self.name), outer.parent
        return found


def target_at(snapshot: Snapshot, offset: int) -> Target | None:
    """Between two parts, the one that starts there."""
    touched = [target for target in _targets_near(snapshot, offset) if target.span.touches(offset)]
    return max(touched, key=lambda target: target.span.start, default=None)


def directive_at(snapshot: Snapshot, offset: int) -> Directive | None:
    line = snapshot.source.line_span(snapshot.source.line_of(offset))
    if snapshot.text.find("onnx-lsp:", max(line.start, offset - 4096), min(line.end, offset + 16)) < 0:
        return None
    return next((directive for directive in directives(snapshot.tree) if directive.comment.touches(offset)), None)


def _targets_near(snapshot: Snapshot, offset: int) -> Iterator[Target]:
    if directive := directive_at(snapshot, offset):
        yield from directive_targets(snapshot, directive)
    elif site := site_at(snapshot.tree, offset):
        finder, inside = Targets(snapshot, site), offset - site.origin
        if (index := site.graph.nodes.index_at(inside)) is not None:
            yield from finder.in_node(index)
            return
        for role in DECLARATION_ROLES:
            if (index := site.declarations(role).index_at(inside)) is not None:
                yield from finder.in_declaration(role, index)
                return
        yield from finder.in_head()


def directive_targets(snapshot: Snapshot, directive: Directive) -> Iterator[Target]:
    site, start = snapshot.context.main or Site(Graph(), 0), directive.span.start
    if ignore := IGNORE.match(directive.text):
        for code in _SETTING.finditer(directive.text, *ignore.span(1)):
            yield Target("rule", Span(*code.span()).shifted(start), code[0], site)
    elif key := _SETTING.match(directive.text):
        yield Target("setting", Span(*key.span()).shifted(start), key[0], site)
        for name, span, notation in names_in_directive(directive, meanings_in(snapshot.inference, site)):
            yield Target("dimension", span, name, site, notation=notation)


class Targets:
    """The targets of one graph, item by item. Those in its bodies are not among them."""

    def __init__(self, snapshot: Snapshot, site: Site) -> None:
        self._snapshot, self._site = snapshot, site
        self._meanings: DimNames | None = None

    def in_head(self) -> Iterator[Target]:
        """The header, the name, and a function's attributes."""
        site, graph = self._site, self._site.graph
        for entry in graph.header.entries if graph.header else ():
            yield Target("header-key", entry.key_span.shifted(site.origin), entry.key, site)
            if entry.key == "opset_import" and isinstance(entry.value, tuple):
                for pair in entry.value:
                    span = Span(pair.key_span.start, pair.value_span.end).shifted(site.origin)
                    yield Target("import", span, pair.key, site, position=int(pair.value))
        if graph.name_span.end:
            yield Target("graph", site.name_span, graph.name, site)
        for attribute, span in zip(graph.attributes, graph.attribute_spans, strict=True):
            start = site.origin + span.start
            yield Target("parameter", attribute.name_span.shifted(start), attribute.name, site, attribute=attribute)
            yield from self._in_attribute_value(attribute, start, -1, None)

    def in_declaration(self, role: DeclarationRole, index: int) -> Iterator[Target]:
        items, read = self._site.declarations(role), self._read_in_declaration(role, index)
        return (
            self._with_unread(read, items.span_of(index).shifted(self._site.origin), -1)
            if items[index].broken
            else read
        )

    def in_node(self, index: int) -> Iterator[Target]:
        site, read = self._site, self._read_in_node(index)
        return self._with_unread(read, site.node_span(index), index) if site.graph.nodes[index].broken else read

    def _read_in_declaration(self, role: DeclarationRole, index: int) -> Iterator[Target]:
        site = self._site
        declaration, start = site.declarations(role)[index], site.declaration_start(role, index)
        name, tensor = declaration.name, declaration.tensor
        yield from self._in_type(declaration.type, start)
        if declaration.name_span.end:
            yield Target(role, declaration.name_span.shifted(start), name, site, index, tensor=tensor)
        if tensor and tensor.data_span.start >= declaration.name_span.end:
            yield Target("tensor", tensor.data_span.shifted(start), name, site, index, tensor=tensor)

    def _read_in_node(self, index: int) -> Iterator[Target]:
        site, node = self._site, self._site.graph.nodes[index]
        layout, start, callee = layout_of(node), site.node_start(index), node.operation.callee
        if layout.label:
            yield Target("label", layout.label.shifted(start), node.label or "", site, index, callee=callee)
        for position, (name, span) in enumerate(zip(node.outputs, layout.outputs, strict=True)):
            if name:
                yield Target("result", span.shifted(start), name, site, index, position, callee)
        if layout.operator and callee.name:
            yield Target("callee", layout.operator.shifted(start), callee.name, site, index, callee=callee)
        for attribute, span in zip(node.operation.attributes, layout.attributes, strict=True):
            first = start + span.start
            name_span = attribute.name_span.shifted(first)
            yield Target("attribute", name_span, attribute.name, site, index, 0, callee, attribute)
            yield from self._in_attribute_value(attribute, first, index, callee)
        for position, (name, span) in enumerate(zip(node.inputs, layout.inputs, strict=True)):
            if name:
                yield Target("operand", span.shifted(start), name, site, index, position, callee)

    def _in_attribute_value(
        self, attribute: Attribute, start: int, index: int, callee: Callee | None
    ) -> Iterator[Target]:
        site = self._site
        if attribute.annotation:
            span = attribute.annotation_span.shifted(start)
            yield Target("type", span, attribute.annotation, site, attribute=attribute)
        if attribute.values and isinstance(attribute.values[0], int | float | str):
            span = attribute.value_span.shifted(start)
            yield Target("attribute-value", span, attribute.name, site, index, 0, callee, attribute)
            return
        for value, span in zip(attribute.values, attribute.spans, strict=True):
            first = start + span.start
            if isinstance(value, Reference):
                name = self._snapshot.text[first + 1 : start + span.end].lstrip()
                yield Target("reference", Span(start + span.end - len(name), start + span.end), value.name, site, index)
            elif isinstance(value, TypeExpr):
                yield from self._in_type(value, first)
            elif isinstance(value, Tensor):
                yield from self._in_type(value.type, first)
                if value.data_span.start >= value.type.length:
                    yield Target("tensor", value.data_span.shifted(first), value.name, site, index, tensor=value)

    def _in_type(self, type_: TypeExpr | None, start: int) -> Iterator[Target]:
        while type_:
            word = type_.element if type_.kind == "tensor" else type_.kind
            yield Target("type", Span(start, start + len(word)), word, self._site)
            for dim, span in zip(type_.dims or (), type_.dim_spans, strict=True):
                if isinstance(dim, str) and dim not in ("", "?"):
                    yield from self._in_dimension(span.shifted(start))
            start, type_ = start + type_.inner_start, type_.inner

    def _in_dimension(self, span: Span) -> Iterator[Target]:
        self._meanings = self._meanings or meanings_in(self._snapshot.inference, self._site)
        for name, part, notation in names_in_dimension(span.of(self._snapshot.text), self._meanings):
            yield Target("dimension", part.shifted(span.start), name, self._site, notation=notation)

    def _with_unread(self, read: Iterable[Target], span: Span, index: int) -> Iterator[Target]:
        """Adds the names that stand after a syntax error, where the tree does not reach."""
        found = {target.span.start: target for target in read}
        reader = SlotReader.before(self._snapshot.tree, self._site, span.start)
        for token in reader.read(span.end):
            is_name = token.kind in ("word", "string") and token.end <= span.end
            if is_name and token.start not in found and not reader.is_at_body(token):
                found.update((target.span.start, target) for target in self._unread(token, reader.slot, index))
        return iter(found.values())

    def _unread(self, token: Token, slot: Slot, index: int) -> Iterator[Target]:
        site, span, name = self._site, Span(token.start, token.end), unquote(token.text)
        if slot.kind == "dimension":
            yield from self._in_dimension(span)
        elif slot.kind in ("declaration", "type", "attribute-value") and token.text in TYPE_WORDS:
            yield Target("type", span, name, site)
        elif slot.kind == "attribute" or slot.kind == "reference":
            yield Target(slot.kind, span, name, site, index, callee=slot.callee)
        elif slot.kind == "operand":
            yield Target("operand", span, name, site, index, len(slot.earlier), slot.callee)
