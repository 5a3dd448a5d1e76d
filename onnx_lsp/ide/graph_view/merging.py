"""Two models as one text: the first, with the nodes that only the second has put back in their places."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from onnx_lsp.graph.model.names import Names
from onnx_lsp.passes.comparison.flow import NONE, ROOT
from onnx_lsp.passes.comparison.pairing import Pairing
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.text.syntax.text import Edit, Span, apply_edits
from onnx_lsp.text.syntax.tokens import spell


class _Ghost(NamedTuple):
    offset: int  # in the first model's text
    text: str  # with one character of room before it


def _names_in(site: Site, index: int) -> Iterator[tuple[str, Span]]:
    """Yields each value's name that is written in a node, also in its bodies."""
    node, start = site.graph.nodes[index], site.node_start(index)
    spans = (span.shifted(start) for span in (*layout_of(node).outputs, *layout_of(node).inputs))
    yield from zip((*node.outputs, *node.inputs), spans, strict=True)
    for body in (site.body(index, position) for position in node.operation.bodies):
        for role in DECLARATION_ROLES:
            yield from (
                (each.name, body.declared_name_span(role, at)) for at, each in enumerate(body.declarations(role))
            )
        for at in range(len(body.graph.nodes)):
            yield from _names_in(body, at)


class Merged:
    """Nothing of the first model reads what is put back, so its types stay as they are."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing, self._ours, self._theirs = pairing, pairing.ours, pairing.theirs
        self._taken, self._names = Names(self._ours.names), dict[int, str]()
        ghosts = sorted(self._ghosts(), key=lambda ghost: ghost.offset)
        self._offsets = [ghost.offset for ghost in ghosts]
        self._growths = [0, *accumulate(len(ghost.text) for ghost in ghosts)]
        text = self._ours.model.tree.text
        between = (text[start:end] for start, end in zip([0, *self._offsets], [*self._offsets, None], strict=True))
        self.text = "".join(piece + ghost.text for piece, ghost in zip(between, [*ghosts, _Ghost(0, "")], strict=True))
        self.removed = [offset + growth + 1 for offset, growth in zip(self._offsets, self._growths, strict=False)]

    def moved(self, offset: int) -> int:
        """Returns where a place of the first model's text is in the merged one."""
        return offset + self._growths[bisect_right(self._offsets, offset)]

    def name_of(self, vertex: int) -> str:
        """Returns what a value of the second model is called in the merged text."""
        if (partner := self._pairing.back[vertex]) != NONE:
            return self._ours.names[partner]
        if vertex not in self._names:
            name = self._theirs.names[vertex]
            self._names[vertex] = self._taken.fresh(f"{name} (before)" if name in self._taken.taken else name)
        return self._names[vertex]

    def _ghosts(self) -> Iterator[_Ghost]:
        for scope in self._theirs.sites:
            if (partner := self._pairing.back[scope]) != NONE:
                yield from self._nodes_in(scope, partner)
        yield from self._interface()

    def _nodes_in(self, scope: int, partner: int) -> Iterator[_Ghost]:
        """Each stands after its operands, and after the last node before it that both models have."""
        ours, theirs, back = self._ours, self._theirs, self._pairing.back
        site, places, last = ours.sites[partner], dict[int, int](), 0

        def place_after(vertex: int) -> int:
            other = back[theirs.owner(vertex)]
            is_here = other != NONE and ours.scopes[other] == partner and ours.roles[other] == "nodes"
            return ours.items[other] + 1 if is_here else places.get(theirs.owner(vertex), 0)

        for vertex in theirs.members[scope]:
            kind, place = theirs.kind(vertex), 0
            if kind == "node" and back[vertex] != NONE:
                last = place_after(vertex)
            if back[vertex] != NONE or not (kind == "node" or (kind == "constant" and self._feeds_a_ghost(vertex))):
                continue
            if kind == "node":
                place = places[vertex] = max([last, *map(place_after, theirs.operands(vertex))])
            offset = site.node_start(place) if place < len(site.graph.nodes) else site.origin + site.graph.length - 1
            yield _Ghost(offset, f"\n{self._node_text(vertex)}\n")

    def _feeds_a_ghost(self, vertex: int) -> bool:
        return any(self._pairing.back[user] == NONE for _, user in self._theirs.uses[vertex])

    def _node_text(self, vertex: int) -> str:
        theirs, span = self._theirs, self._theirs.span(vertex)
        text, node = theirs.model.tree.text, theirs.node(vertex)
        if node is None:
            declaration = theirs.declaration(vertex)
            assert declaration and declaration.tensor
            # The bytes of a large weight are in the other model's file, and must not be looked for in this one's.
            data = '["location" : ""]' if declaration.tensor.data is None else f"{{{declaration.tensor.data}}}"
            type_ = text[span.start : span.start + declaration.tensor.type.length]
            return f"{spell(self.name_of(vertex))} = Constant <value = {type_} w = {data}> ()"
        inner = [each for body in theirs.bodies(vertex) for each in theirs.within(body)]
        read = (operand for each in (vertex, *inner) for operand in theirs.operands(each))
        names = {theirs.names[each]: spell(self.name_of(each)) for each in (*read, *theirs.results(vertex).values())}
        written = _names_in(theirs.site(vertex), theirs.items[vertex])
        edits = [Edit(at.shifted(-span.start), names[name]) for name, at in written if name and name in names]
        rest = text[span.end : end if (end := text.find("\n", span.end)) >= 0 else None]
        renamed = apply_edits(span.of(text), edits)
        return renamed + (rest if rest.lstrip().startswith("#") else "")  # the comment may name its block

    def _interface(self) -> Iterator[_Ghost]:
        theirs, site = self._theirs, self._ours.sites[ROOT]
        for vertices, items in ((theirs.inputs[ROOT], site.graph.inputs), (theirs.outputs[ROOT], site.graph.outputs)):
            gone = [each for each in vertices if self._pairing.back[each] == NONE and theirs.kind(each) != "constant"]
            for vertex in gone if items.span else ():
                declaration, start = theirs.declaration(vertex), theirs.span(vertex).start
                assert declaration and items.span
                type_ = Span(start, start + declaration.name_span.start).of(theirs.model.tree.text)
                name = self.name_of(next(iter(theirs.operands(vertex)), vertex))
                comma = "," if items or vertex != gone[-1] else ""
                yield _Ghost(site.origin + items.span.start + 1, f" {type_}{spell(name)}{comma}")
