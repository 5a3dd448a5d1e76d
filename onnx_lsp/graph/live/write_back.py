"""Turns the changes of a live graph into the least edits of its text. Comments stay with their nodes."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.live.attributes import NewAttribute
from onnx_lsp.graph.live.graph import Graph, LostAttribute, Node, Value
from onnx_lsp.graph.model.handles import ir_version
from onnx_lsp.graph.text_edits import listings
from onnx_lsp.graph.text_edits.comments import Comment, comments_in
from onnx_lsp.graph.text_edits.listings import Listing, items_of
from onnx_lsp.graph.text_edits.numbers import Store, tensor_text
from onnx_lsp.graph.text_edits.pieces import Piece, new_declaration
from onnx_lsp.graph.text_edits.text_editor import TextEditor
from onnx_lsp.text.syntax.lines import indent_at
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, DeclarationRole
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell


class Writer:
    def __init__(self, text: TextEditor, store: Store | None = None) -> None:
        """`store` takes large new weights. Without it, they are written out in the text."""
        self._text, self._store = text, store

    def write(self, graph: Graph) -> None:
        """Hands the changes of a graph and of its bodies to the text editor."""
        text, nodes, gone = self._text, _listing(graph, "nodes"), set(range(len(graph.as_read)))
        for node in graph:
            if graph.holder:
                _require_visible_operands(node)
            # The comments beside a node are part of its list, so one that loses some of them is put in anew.
            if node.slot < 0 or (not node.keeps_metadata and any(map(_is_metadata, nodes.beside(node.slot)))):
                insert = text.insert_after if node.follows_its_place else text.insert_before
                insert(nodes, node.place, [self.piece_of(node)])
                continue
            gone.remove(node.slot)
            is_itself = node.home is graph and node.at == node.slot
            remarks = self._write_inside(node) if is_itself else self._write_over(node, nodes)
            if remarks := (*remarks, *self._inherited_remarks(node)) if node.heirlooms else remarks:
                text.insert_before(nodes, node.slot, [Piece("", remarks)])
        for index in gone:
            text.remove(nodes, index)
        self._write_declarations(graph)
        self._write_initializers(graph)

    def piece_of(self, node: Node) -> Piece:
        """Returns a node's text with its comments, for another place than the one where it was read."""
        if node.at < 0:
            return Piece(_spelt_out(node), tuple(self._inherited_remarks(node)))
        source = node.home.model.source
        copy = self._text.for_a_copy() if source is self._text.source else TextEditor(source, self._text.style)
        remarks = Writer(copy, self._store)._write_inside(node)
        piece = copy.take(_listing(node.home, "nodes"), node.at)
        piece = piece._replace(above=(*self._inherited_remarks(node), *piece.above, *remarks))
        if not node.keeps_metadata:
            beside = comments_in(piece.beside, Span(0, len(piece.beside)))
            piece = piece._replace(beside="  ".join(each.text for each in beside if not _is_metadata(each)))
        return piece if node.origin.syntax.label else piece.labelled(node.label)

    def _write_over(self, heir: Node, nodes: Listing) -> tuple[str, ...]:
        """Writes a node in the place of another, and returns the remarks that must stand above it."""
        span, piece = nodes.span(heir.slot), self.piece_of(heir)
        indent = indent_at(self._text.source, span.start) if "\n" in piece.code else ""
        remarks = self._text.write_over(span, piece.code_under(indent))
        return (*remarks, *piece.above, *filter(None, [piece.beside]))

    def _inherited_remarks(self, heir: Node) -> Iterator[str]:
        text = self._text
        for gone in heir.heirlooms:
            if isinstance(gone, LostAttribute):
                if (position := gone.node.syntax.operation.index_of(gone.name)) is not None:
                    yield from text.take_remarks(listings.attributes_of(text.source, *gone.node[1:]), position)
            elif isinstance(gone, Node):
                if gone.at >= 0 and gone.home.model.source is text.source:
                    yield from text.take_remarks(_listing(gone.home, "nodes"), gone.at)
            elif (index := gone.graph.site.graph.values.by_name.get(gone.first_name or "")) is not None:
                yield from text.take_remarks(_listing(gone.graph, "values"), index)

    def _write_inside(self, node: Node) -> tuple[str, ...]:
        """Changes the tokens of a node that was read, and returns the remarks that lost their place."""
        old, text = node.home.site.graph.nodes.items[node.at], self._text
        inputs, outputs = tuple([each.name for each in node.inputs]), tuple([each.name for each in node.outputs])
        for body in node.bodies:
            self.write(body)
        remarks: tuple[str, ...] = ()
        if node.operation is old.operation and (inputs, outputs, node.label) == (old.inputs, old.outputs, old.label):
            return remarks
        layout, start = layout_of(old), node.home.site.node_start(node.at)
        if old.label and not node.label and old.outputs and old.outputs[0]:
            remarks += text.write_over(Span(start, start + layout.outputs[0].start), "")
        elif node.label and node.label != old.label and layout.label:
            text.replace(layout.label.shifted(start), spell(node.label))
        for names in ((old.outputs, outputs, layout.outputs), (old.inputs, inputs, layout.inputs)):
            for was, now, span in zip(*names, strict=False):
                if was != now:
                    text.replace(span.shifted(start), spell(now))
        if node.callee != old.operation.callee and layout.callee:
            text.replace(layout.callee.shifted(start), node.operator)
        if node.operation.attributes != old.operation.attributes:
            remarks += tuple(self._write_attributes(node))
        if len(inputs) != len(old.inputs):
            operands = listings.operands_of(text.source, node.home.site, node.at)
            text.append(operands, (Piece(spell(name)) for name in inputs[len(old.inputs) :]))
            for position in range(len(inputs), len(old.inputs)):
                remarks += text.take_remarks(operands, position)
                text.remove(operands, position)
        return remarks

    def _write_attributes(self, node: Node) -> Iterator[str]:
        """Yields the remarks of those that go. A new one takes the place of the first of them."""
        text, old, now = self._text, node.origin.syntax.operation.attributes, node.operation.attributes
        listing = listings.attributes_of(text.source, node.home.site, node.at)
        new = {each.name: each.text for each in now if isinstance(each, NewAttribute)}
        added = [Piece(code) for name, code in new.items() if all(each.name != name for each in old)]
        for position, attribute in enumerate(old):
            if attribute.name in new:
                yield from text.write_over(listing.span(position), new.pop(attribute.name))
            elif attribute not in now:
                yield from () if added else text.take_remarks(listing, position)
                text.remove(listing, position)
                text.insert_before(listing, position, added)
                added = []
        if added:
            text.append(listing, added)

    def _write_declarations(self, graph: Graph) -> None:
        site, text = graph.site, self._text
        outputs: Iterator[tuple[DeclarationRole, int, Value]] = (
            ("outputs", *each) for each in enumerate(graph.outputs)
        )
        for role, index, value in (*graph.declared, *outputs):
            declaration = site.declarations(role)[index]
            if role == "values" and (_is_gone(value, graph) or not (value.is_declared or declaration.tensor)):
                text.remove(_listing(graph, role), index)
                continue
            if value.name != declaration.name:
                text.replace(site.declared_name_span(role, index), spell(value.name))
            if value.new_element and declaration.type and declaration.type.kind == "tensor":
                start = site.declaration_start(role, index)
                text.replace(Span(start, start + len(declaration.type.element)), value.new_element)
                if declaration.tensor:
                    text.replace_tokens(declaration.tensor.data_span.shifted(start), value.new_numbers)
        for role in DECLARATION_ROLES if graph.hides_size_names else ():
            for _, _, size, span in site.written_sizes(role):
                if isinstance(size, str):
                    text.replace(span, "?")
        uses = graph.model.carried_uses
        renamed = {name: named.name for name in uses.named_in(site) if (named := graph.find(name))}
        for edit in uses.renamings_in(site, renamed) if renamed else ():
            text.replace(*edit)

    def _write_initializers(self, graph: Graph) -> None:
        for value in graph.initializers:
            if value in graph.adopted:
                (body, index), copy = graph.adopted[value], self._text.for_a_copy()
                copy.replace(body.site.declared_name_span("values", index), spell(value.name))
                self._text.declare(graph.site, "values", [copy.take(_listing(body, "values"), index)])
            elif value.first_name is None and value.array is not None and value.is_used:
                code = tensor_text(value.array, value.name, self._store)
                if (ir_version(graph.site) or 4) < 4:  # there, every initializer is an input too
                    self._text.declare(graph.site, "inputs", [new_declaration(code.partition(" ")[0], value.name)])
                self._text.declare(graph.site, "values", [Piece(code)])


def _listing(graph: Graph, role: str) -> Listing:
    if role not in graph.listings:
        graph.listings[role] = items_of(graph.model.source, graph.site, "nodes" if role == "nodes" else "values")
    return graph.listings[role]


def _is_metadata(comment: Comment) -> bool:
    return comment.kind == "item-carry" and not comment.changes_the_model


def _is_gone(value: Value, graph: Graph) -> bool:
    if value.role == "result":
        return value.producer is None or value.producer.is_removed or graph.root is not value.producer.graph.root
    return value.role == "initializer" and value not in value.graph.initializers


def _spelt_out(node: Node) -> str:
    attributes = ", ".join(each.text for each in node.operation.attributes if isinstance(each, NewAttribute))
    operands, results = (", ".join([spell(each.name) for each in values]) for values in (node.inputs, node.outputs))
    label = f"[{spell(node.label)}] " if node.label else ""
    return f"{label}{results} = {node.operator}{attributes and f' <{attributes}>'} ({operands})"


def _require_visible_operands(node: Node) -> None:
    if hidden := next((value for value in node.inputs if value and not node.graph.can_read(value)), None):
        raise OnnxLspError(f"`{hidden.name}` means another value in the body `{node.graph.site.graph.name}`")
