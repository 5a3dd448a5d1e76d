"""Pieces of the reference's text, in our names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import cast

import numpy as np

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.text_edits.listings import Listing, items_of
from onnx_lsp.graph.text_edits.numbers import values_text
from onnx_lsp.graph.text_edits.pieces import Piece
from onnx_lsp.passes.comparison.contents import Contents
from onnx_lsp.passes.comparison.flow import NONE
from onnx_lsp.passes.comparison.places import operand_places
from onnx_lsp.passes.comparison.plan import Plan, is_small
from onnx_lsp.passes.comparison.signatures import type_of
from onnx_lsp.text.proto.print_tensors import print_entries
from onnx_lsp.text.spec.tensor_data import entries_of
from onnx_lsp.text.spec.tensors import entries_in
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import DeclarationRole
from onnx_lsp.text.syntax.text import Edit, Span, apply_edits
from onnx_lsp.text.syntax.tokens import spell


class Renderer:
    def __init__(self, plan: Plan, edit: Editor) -> None:
        self._plan, self._text = plan, edit.text
        self._pairing = plan.pairing
        self._ours, self._theirs = plan.pairing.ours, plan.pairing.theirs

    def rewrite(self, vertex: int) -> None:
        """Edit one of ours where it stands."""
        ours, plan, partner = self._ours, self._plan, self._pairing.forth[vertex]
        if ours.kind(vertex) == "scope":
            self._rewrite_attributes(vertex, partner)
        elif vertex in plan.changed and not plan.can_take_weights(partner):
            # An editor lets its user copy a line of the aligned text back, which must leave the weights usable.
            remark = "# The reference has other values here, in a file out of this model's reach."
            self._text.insert_before(self._listing_of(vertex), ours.items[vertex], [Piece("", (remark,))])
        elif ours.declaration(vertex):
            self._rewrite_declaration(vertex, partner)
        elif ours.kind(vertex) in ("node", "constant"):
            bodies = [self._pairing.forth[body] for body in ours.bodies(vertex)]
            if vertex in plan.changed or (vertex in plan.rewritten and bodies != self._theirs.bodies(partner)):
                self._replace_node(vertex, partner)
            else:
                self._respell_node(vertex, partner)

    def _listing_of(self, vertex: int) -> Listing:
        role = cast("DeclarationRole", self._ours.roles[vertex])
        return items_of(self._text.source, self._ours.sites[self._ours.scopes[vertex]], role)

    def _replace_node(self, vertex: int, partner: int) -> None:
        node, span = self._ours.node(vertex), self._ours.span(vertex)
        assert node is not None
        text = self.node(partner)
        remarks = self._text.take_remarks_in(span)
        self._text.take_text(span)  # drops the changes inside it
        self._text.insert_before(self._listing_of(vertex), self._ours.items[vertex], [Piece("", remarks)])
        if (outputs := layout_of(node).outputs) and not self._pairing.labels.options.strict_names:
            span = Span(span.start + outputs[0].start, span.end)  # its label stays
        self._text.replace(span, text)

    def _respell_node(self, vertex: int, partner: int) -> None:
        ours, theirs, plan = self._ours, self._theirs, self._plan
        node, start = ours.node(vertex), ours.span(vertex).start
        assert node is not None
        layout = layout_of(node)
        for position, result in ours.results(vertex).items():
            if result in plan.new_names:
                self._text.replace(layout.outputs[position].shifted(start), spell(plan.our_name(result)))
        names = list(map(plan.our_name, ours.operands(vertex)))
        if vertex in plan.rewritten and (their_node := theirs.node(partner)):
            if (function := theirs.callee(partner)) != NONE and layout.callee:
                self._text.replace(layout.callee.shifted(start), str(plan.callee(function)))
            wanted = list(map(plan.name, theirs.operands(partner)))
            if list(map(bool, node.inputs)) != list(map(bool, their_node.inputs)) and layout.operand_list:
                operands = ", ".join(spell(wanted.pop(0)) if name else "" for name in their_node.inputs)
                self._text.replace(layout.operand_list.shifted(start), f"({operands})")
                return
            names = _in_order_of(names, wanted) if ours.forms[vertex].commutative else wanted
        for span, source, name in zip(operand_places(ours, vertex), ours.operands(vertex), names, strict=True):
            if name != ours.names[source]:
                self._text.replace(span, spell(name))

    def _rewrite_declaration(self, vertex: int, partner: int) -> None:
        ours, plan = self._ours, self._plan
        declaration, span = ours.declaration(vertex), ours.span(vertex)
        assert declaration is not None
        name = plan.our_name(vertex)
        if ours.kind(vertex) == "output" and (operands := ours.operands(vertex)):
            wanted = self._theirs.operands(partner) if vertex in plan.rewritten else []
            name = plan.name(wanted[0]) if wanted else plan.our_name(operands[0])
        if vertex in plan.changed:
            self._text.replace(span, self.declaration(partner, name))
        elif name != declaration.name:
            self._text.replace(declaration.name_span.shifted(span.start), spell(name))

    def _rewrite_attributes(self, function: int, partner: int) -> None:
        site, their_site = self._ours.sites[function], self._theirs.sites[partner]
        wanted = [span.shifted(their_site.origin) for span in their_site.graph.attribute_spans]
        text = ", ".join(span.of(self._theirs.model.tree.text) for span in wanted)
        if (inputs := site.graph.inputs.span) and site.is_function and (wanted or site.graph.attributes):
            self._text.replace(Span(site.name_span.end, site.origin + inputs.start), f" <{text}> " if text else " ")

    def node(self, vertex: int) -> str:
        """Without its label, which one of ours may have already."""
        theirs, node = self._theirs, self._theirs.node(vertex)
        if (contents := theirs.forms[vertex].contents) and (node is None or contents.tensor.external):
            data = self._data(contents)
            value = f"{contents.type_text} {'= ' if data.startswith('[') else ''}{data}"
            return f"{spell(self._plan.name(vertex))} = Constant <value = {value}> ()"
        assert node is not None
        span, outputs = theirs.span(vertex), layout_of(node).outputs
        if outputs and not self._pairing.labels.options.strict_names:
            span = Span(span.start + outputs[0].start, span.end)
        return self._renamed(span, list(self._in_node(vertex)))

    def declaration(self, vertex: int, name: str | None = None) -> str:
        theirs = self._theirs
        if name is None:
            name = self._plan.name(theirs.operands(vertex)[0] if theirs.kind(vertex) == "output" else vertex)
        contents = theirs.forms[vertex].contents
        type_ = contents.type_text if contents and theirs.kind(vertex) == "constant" else self._type(vertex)
        return f"{type_} {spell(name)}".lstrip() + (f" = {self._data(contents)}" if contents else "")

    def graph(self, scope: int) -> str:
        return self._renamed(self._theirs.span(scope), list(self._in_graph(scope)))

    def _renamed(self, span: Span, edits: list[Edit]) -> str:
        shifted = (Edit(edit.span.shifted(-span.start), edit.text) for edit in edits)
        text = apply_edits(span.of(self._theirs.model.tree.text), shifted)
        return text.replace("\r\n", "\n").replace("\n", self._text.source.newline)

    def _in_node(self, vertex: int) -> Iterator[Edit]:
        theirs, plan, node = self._theirs, self._plan, self._theirs.node(vertex)
        assert node is not None
        layout, start = layout_of(node), theirs.span(vertex).start
        for position, result in theirs.results(vertex).items():
            yield Edit(layout.outputs[position].shifted(start), spell(plan.name(result)))
        for span, source in zip(operand_places(theirs, vertex), theirs.operands(vertex), strict=True):
            yield Edit(span, spell(plan.name(source)))
        if (function := theirs.callee(vertex)) != NONE and layout.callee:
            yield Edit(layout.callee.shifted(start), str(plan.callee(function)))
        for body in theirs.bodies(vertex):
            if (mine := self._pairing.back[body]) == NONE:
                yield from self._in_graph(body)
            else:
                yield Edit(theirs.span(body), self._text.take_text(self._ours.span(mine)))

    def _in_graph(self, scope: int) -> Iterator[Edit]:
        theirs, site = self._theirs, self._theirs.sites[scope]
        if site.is_function:
            yield Edit(site.name_span, spell(self._plan.callee(scope).name))
        members = [vertex for vertex in theirs.members[scope] if theirs.kind(vertex) not in ("scope", "result")]
        for vertex in members:
            if theirs.node(vertex):
                yield from self._in_node(vertex)
            elif theirs.declaration(vertex):
                yield Edit(theirs.span(vertex), self.declaration(vertex))
        values = {theirs.names[v]: v for v in theirs.members[scope] if theirs.kind(v) not in ("scope", "output")}
        for index, value in enumerate(site.graph.values):
            if not value.tensor and value.name in values:
                yield Edit(site.declared_name_span("values", index), spell(self._plan.name(values[value.name])))

    def _type(self, vertex: int) -> str:
        whole = type_ = type_of(self._theirs, vertex)
        start = origin = self._theirs.span(vertex).start
        edits = []
        while type_:
            for dim, span in zip(type_.dims or (), type_.dim_spans, strict=False):
                if isinstance(dim, str):
                    edits.append(Edit(span.shifted(start), spell(self._plan.outcome.signatures.in_our_names(dim))))
            start, type_ = start + type_.inner_start, type_.inner
        return self._renamed(Span(origin, origin + (whole.length if whole else 0)), edits)

    def _data(self, contents: Contents) -> str:
        tensor = contents.tensor
        if tensor.external is None:
            return "..." if tensor.data is None else f"{{{tensor.data}}}"
        if external := self._plan.as_our_external(contents):
            return print_entries(entries_of(external))
        if is_small(contents):
            return values_text(np.concatenate(list(contents.pieces()))) if contents.size else "{}"
        return print_entries({"location": f"(in the reference) {entries_in(tensor).get('location', '')}"})


def _in_order_of(names: list[str], wanted: list[str]) -> list[str]:
    """The wanted operands, with those that are there already left in their places."""
    new = Counter(wanted) - Counter(names)
    spare, incoming = Counter(wanted), new.elements()
    result = []
    for name in names:
        result.append(name if spare[name] > 0 else next(incoming))
        spare[name] -= 1
    return result
