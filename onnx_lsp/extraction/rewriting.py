"""The edits that a node needs to mean the same in another graph: new names, and attribute references resolved."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import NamedTuple

from onnx_lsp.extraction.cuts import Place
from onnx_lsp.syntax.parser import layout_of
from onnx_lsp.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.syntax.text import Edit, Span
from onnx_lsp.syntax.tokens import spell
from onnx_lsp.syntax.tree import Attribute


class Names:
    """Makes up names that are not in use."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._counters: dict[str, Iterator[int]] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            name = f"{wanted}_{next(self._counters.setdefault(wanted, count(2)))}"
        self.taken.add(name)
        return name


def value_names(site: Site) -> set[str]:
    """Every name of a value in a graph and its bodies."""
    declared = (inner.declarations(role).by_name for inner in site.walk() for role in DECLARATION_ROLES)
    return {name for name in chain(site.graph.mentions, *declared) if isinstance(name, str)}


class Argument(NamedTuple):
    """What `@name` stands for in one call."""

    annotation: str
    value: str  # as text
    reference: str | None  # the caller's own attribute, if it passes that on


def arguments_of(
    text: str, call: Place | None, function: Site, outer: Mapping[str, Argument] | None
) -> dict[str, Argument]:
    """A call's attributes over the function's defaults. `outer` resolves those that the caller passes on."""

    def argument(attribute: Attribute, start: int) -> Argument:
        return Argument(attribute.annotation, attribute.value_span.shifted(start).of(text), attribute.reference)

    defaults = zip(function.graph.attributes, function.graph.attribute_spans, strict=True)
    found = {a.name: argument(a, function.origin + span.start) for a, span in defaults if a.value_span.end}
    for position, attribute in enumerate(call.node.operation.attributes) if call else ():
        assert call
        if attribute.reference is None or outer is None:
            found[attribute.name] = argument(attribute, call.site.attribute_start(call.at, position))
        elif attribute.reference in outer:
            found[attribute.name] = outer[attribute.reference]
    return found


@dataclass(frozen=True)
class Rewriter:
    names: Names
    visible: Container[str]  # in the graph that the node goes to; a body may not define these again
    arguments: Mapping[str, Argument] | None = None  # None leaves references alone

    def edits(
        self, place: Place, reads: Mapping[str, str], results: Sequence[str], label: str | None = None
    ) -> Iterator[Edit]:
        """`reads` gives new names to operands and captured values; "" omits an operand."""
        node, operation = place.node, place.node.operation
        operands = tuple(reads.get(name, name) for name in node.inputs)
        relabelled = label and label != node.label
        if (operands, tuple(results)) != (node.inputs, node.outputs) or relabelled:
            layout = layout_of(node)
            spans, old = (*layout.inputs, *layout.outputs), (*node.inputs, *node.outputs)
            for span, before, after in zip(spans, old, (*operands, *results), strict=True):
                if before != after:
                    yield Edit(span.shifted(place.start), spell(after))
            if label and relabelled and layout.label:
                yield Edit(layout.label.shifted(place.start), spell(label))
        if operation.has_references and self.arguments is not None:
            yield from self._resolved(place, self.arguments)
        for position in operation.bodies:
            yield from self._body(place.site.body(place.at, position), reads)

    def _body(self, body: Site, outer: Mapping[str, str]) -> Iterator[Edit]:
        own: dict[str, str] = {}
        meaning = ChainMap(own, outer)  # type: ignore[arg-type]

        def new_name(name: str) -> str:
            return self.names.fresh(name) if name and name in self.visible else name

        graph = body.graph
        for name in dict.fromkeys(chain(graph.inputs.by_name, (v.name for v in graph.values if v.tensor))):
            own[name] = new_name(name)
        for index, node in enumerate(graph.nodes):
            results = list(map(new_name, node.outputs))
            yield from self.edits(Place(body, index), meaning, results)
            own.update(zip(node.outputs, results, strict=True))
        for role in DECLARATION_ROLES:
            for index, declaration in enumerate(body.declarations(role)):
                if (name := meaning.get(declaration.name) or declaration.name) != declaration.name:
                    yield Edit(body.declared_name_span(role, index), spell(name))

    def _resolved(self, place: Place, arguments: Mapping[str, Argument]) -> Iterator[Edit]:
        """An attribute that refers to one that the call leaves out is left out too."""
        attributes, layout = place.node.operation.attributes, layout_of(place.node)
        spans = [span.shifted(place.start) for span in layout.attributes]
        kept = [i for i, attribute in enumerate(attributes) if attribute.reference in (None, *arguments)]
        if not kept:
            assert layout.attribute_list and layout.callee and layout.operand_list
            before = layout.callee if layout.attribute_list < layout.operand_list else layout.operand_list
            yield Edit(Span(before.end, layout.attribute_list.end).shifted(place.start), "")
            return
        for position, attribute in enumerate(attributes[: kept[-1] + 1]):
            if position not in kept:
                yield Edit(Span(spans[position].start, spans[position + 1].start), "")
            elif attribute.reference is not None:
                argument = arguments[attribute.reference]
                annotation = argument.annotation or (attribute.annotation if argument.reference is not None else "")
                name = spell(attribute.name) + f": {annotation}" * bool(annotation)
                yield Edit(spans[position], f"{name} = {argument.value}")
        if kept[-1] + 1 < len(spans):
            yield Edit(Span(spans[kept[-1]].end, spans[-1].end), "")
