"""Copies of nodes that mean the same in another graph: with new names, and with attribute references resolved."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from onnx_lsp.editing.drafts import NodeDraft
from onnx_lsp.editing.listings import items_of
from onnx_lsp.editing.pieces import Piece, Written
from onnx_lsp.editing.text_editor import TextEditor
from onnx_lsp.model.handles import Model, NodeHandle
from onnx_lsp.model.names import Names
from onnx_lsp.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.syntax.tokens import spell
from onnx_lsp.syntax.tree import Attribute

Arguments = Mapping[str, Written]  # what each `@name` stands for in one call


def arguments_of(text: str, call: NodeHandle | None, function: Site, outer: Arguments | None) -> Arguments:
    """A call's attributes over the function's defaults. `outer` resolves those that the caller passes on."""

    def argument(attribute: Attribute, start: int) -> Written:
        return Written(attribute.value_span.shifted(start).of(text), attribute.annotation, attribute.reference)

    defaults = zip(function.graph.attributes, function.graph.attribute_spans, strict=True)
    found = {a.name: argument(a, function.origin + span.start) for a, span in defaults if a.value_span.end}
    for position, attribute in enumerate(call.syntax.operation.attributes) if call else ():
        assert call
        if attribute.reference is None or outer is None:
            found[attribute.name] = argument(attribute, call.site.attribute_start(call.at, position))
        elif attribute.reference in outer:
            found[attribute.name] = outer[attribute.reference]
    return found


@dataclass(frozen=True)
class Copier:
    text: TextEditor  # of its own: see `TextEditor.for_a_copy`
    names: Names
    visible: Container[str]  # in the graph that the node goes to; a body may not define these again
    arguments: Arguments | None = None  # None leaves references alone

    def copy(
        self,
        node: NodeHandle,
        reads: Mapping[str, str],
        results: Sequence[str],
        label: str | None,
        *,
        operands: Sequence[str] | None = None,
        attributes: Mapping[str, Written] | None = None,
    ) -> Piece:
        """With its comments. `reads` gives new names to operands and captured values; "" omits an operand.

        `operands` are new ones, by position.
        """
        draft = self._draft(node, reads, results, label)
        draft.inputs = draft.inputs if operands is None else list(operands)
        draft.attributes |= attributes or {}
        remarks = _written(draft)
        piece = self.text.take(items_of(self.text.source, node.site, "nodes"), node.at)
        return piece._replace(
            above=(*piece.above, *remarks),
            reads=(*draft.inputs, *(reads.get(n, n) for n in node.syntax.reads[len(node.syntax.inputs) :])),
        )

    def _draft(
        self, node: NodeHandle, reads: Mapping[str, str], results: Sequence[str], label: str | None
    ) -> NodeDraft:
        old, draft = node.syntax, NodeDraft(node, self.text, self.names.fresh)
        draft.inputs, draft.outputs, draft.label = [reads.get(name, name) for name in old.inputs], list(results), label
        resolves = old.operation.has_references and self.arguments is not None
        for attribute in old.operation.attributes if resolves else ():
            if attribute.reference is None:
                continue
            if (argument := (self.arguments or {}).get(attribute.reference)) is None:
                draft.attributes.pop(attribute.name, None)  # as the call leaves it out
            else:
                annotation = argument.annotation or (attribute.annotation if argument.reference is not None else "")
                draft.attributes[attribute.name] = argument._replace(annotation=annotation)
        for body in node.bodies:
            self._rewrite_body(node.model, body, reads)
        return draft

    def _rewrite_body(self, model: Model, body: Site, outer: Mapping[str, str]) -> None:
        own: dict[str, str] = {}
        meaning = ChainMap(own, outer)  # type: ignore[arg-type]

        def new_name(name: str) -> str:
            return self.names.fresh(name) if name and name in self.visible else name

        for name in dict.fromkeys(chain(body.graph.inputs.by_name, (v.name for v in body.graph.values if v.tensor))):
            own[name] = new_name(name)
        for node in model.nodes_of(body):
            results = list(map(new_name, node.syntax.outputs))
            if remarks := _written(self._draft(node, meaning, results, node.syntax.label)):
                self.text.insert_before(items_of(self.text.source, body, "nodes"), node.at, [Piece("", remarks)])
            own.update(zip(node.syntax.outputs, results, strict=True))
        for role in DECLARATION_ROLES:
            for index, declaration in enumerate(body.declarations(role)):
                if (name := meaning.get(declaration.name) or declaration.name) != declaration.name:
                    self.text.replace(body.declared_name_span(role, index), spell(name))
                type_, start = declaration.type, body.declaration_start(role, index)
                while type_ and self.arguments is not None:  # a function's names for sizes mean nothing outside it
                    for size, span in zip(type_.dims or (), type_.dim_spans, strict=False):
                        if isinstance(size, str):
                            self.text.replace(span.shifted(start), "?")
                    start, type_ = start + type_.inner_start, type_.inner


def _written(draft: NodeDraft) -> tuple[str, ...]:
    return draft.write_inside() if draft.is_changed or draft.label != draft.node.syntax.label else ()
