"""A difference in the user's words, at its place in both texts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx_lsp.graph.model.interface import InterfaceChange
from onnx_lsp.passes.comparison import places
from onnx_lsp.passes.comparison.comparing import Alignment
from onnx_lsp.passes.comparison.contents import Contents
from onnx_lsp.passes.comparison.differences import Difference, DifferenceKind
from onnx_lsp.passes.comparison.flow import NONE, ROOT, Flow
from onnx_lsp.passes.comparison.labels import names_of
from onnx_lsp.passes.comparison.normal_forms import FunctionCall, NormalValue
from onnx_lsp.passes.comparison.pairing import Pairing
from onnx_lsp.passes.comparison.places import place_of, quoted
from onnx_lsp.passes.comparison.signatures import type_of
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import quote, spell
from onnx_lsp.text.syntax.tree import Reference

UNDECIDED = "the graphs are so symmetric that the search for a pairing ran out of its budget"
ONLY_FUNCTIONS = "only the functions differ: with their calls inlined, the two are isomorphic"
_SHOWN_VALUES = 8
_OTHER_PLACES = 8
_Clause = tuple[str, Span | None]  # and the part of the vertex that it is about


class Account(NamedTuple):
    """On a side that lacks the node, the span is the nearest place."""

    kind: DifferenceKind
    message: str
    span: Span
    reference_span: Span
    reference_note: str  # what stands there
    other_spans: tuple[Span, ...] = ()  # further nodes of ours that belong to it


def verdict(
    isomorphic: bool | None,
    differences: int,
    reference: str,
    not_compared: Sequence[str],
    interface: Sequence[InterfaceChange],
) -> str:
    if isomorphic is None and not_compared:
        return f"Not known to be isomorphic to {reference}: the structure is equal, but weights cannot be read"
    if isomorphic is None:
        return f"Not known to be isomorphic to {reference}: {UNDECIDED}"
    if isomorphic and any(change.kind == "renamed" for change in interface):
        return f"Isomorphic to {reference}, but its callers must change"
    if isomorphic and interface:
        return f"Isomorphic to {reference}, but callers that go by position must change"
    if isomorphic:
        return f"Isomorphic to {reference}"
    return f"{differences:,} difference{'s' if differences != 1 else ''} from {reference}"


def account_of(outcome: Alignment, difference: Difference) -> Account:
    pairing = outcome.pairing
    ours, theirs = pairing.ours, pairing.theirs
    inserted, removed = _leading(ours, difference.inserted), _leading(theirs, difference.removed)
    span = None
    if difference.is_sharing:
        vertex, partner = difference.rewired[0], pairing.forth[difference.rewired[0]]
        message, inserted = _sharing(difference), []
    elif difference.kind == "inserted":
        vertex, partner = inserted[0], _nearest(ours, pairing.forth, difference.rewired, inserted[0])
        message = f"{_with_rest(ours, inserted)} {'is' if len(inserted) == 1 else 'are'} not in the reference"
    elif difference.kind == "removed":
        neighbours = [pairing.forth[rewired] for rewired in difference.rewired]
        vertex, partner = _nearest(theirs, pairing.back, neighbours, removed[0]), removed[0]
        before = " before this" if difference.rewired and theirs.kind(partner) == "node" else ""
        message = f"the reference also has {_with_rest(theirs, removed)}{before}"
    elif difference.kind == "rewired":
        vertex, partner = difference.rewired[0], pairing.forth[difference.rewired[0]]
        message, span = _rewiring(pairing, vertex)
    else:
        changed = _leading(ours, difference.changed)
        vertex, partner = (changed[0], pairing.forth[changed[0]]) if changed else (inserted[0], removed[0])
        if changed and not _has_nodes(ours, inserted) and not _has_nodes(theirs, removed):
            clauses = list(_Change(outcome, vertex).clauses())
            message, span = "; ".join(clause for clause, _ in clauses), clauses[0][1]
        else:
            here = _leading(ours, sorted((*changed, *inserted)))
            there = _leading(theirs, sorted((*(pairing.forth[v] for v in changed), *removed)))
            vertex, partner = here[0], there[0]
            verb = "stands" if len(here) == 1 else "stand"
            message = f"{_with_rest(ours, here)} {verb} where the reference has {_with_rest(theirs, there)}"
    others = [v for v in (*difference.changed, *inserted) if v != vertex and ours.kind(v) != "free"][:_OTHER_PLACES]
    return Account(
        difference.kind,
        message,
        span or place_of(ours, vertex),
        place_of(theirs, partner),
        f"the reference has {quoted(theirs, partner)}",
        tuple(place_of(ours, other) for other in others),
    )


def _sharing(difference: Difference) -> str:
    copies, readers = len(difference.removed) - len(difference.inserted), counted(len(difference.rewired), "node")
    if copies > 0:
        return f"equal constants are now shared: for {readers}, the reference has {copies:,} more of them"
    if copies < 0:
        return f"equal constants are no longer shared: for {readers}, the reference has {-copies:,} fewer of them"
    return f"equal constants are shared in another way than in the reference, at {readers}"


def _leading(flow: Flow, vertices: list[int]) -> list[int]:
    """Those that a message names: not the inside of a body or function that is among them, and constants last."""
    scopes = {vertex for vertex in vertices if flow.kind(vertex) == "scope"}
    outer = [v for v in vertices if flow.scopes[v] not in scopes and flow.kind(v) != "result"]
    for kinds in (("node", "input", "output"), ("scope",), ("constant",)):
        if found := [vertex for vertex in outer if flow.kind(vertex) in kinds]:
            return sorted(found, key=lambda vertex: flow.kind(vertex) != "node")
    return vertices


def _has_nodes(flow: Flow, vertices: list[int]) -> bool:
    return any(flow.kind(vertex) == "node" for vertex in vertices)


def _with_rest(flow: Flow, vertices: list[int]) -> str:
    if len(vertices) <= 2:
        return " and ".join(quoted(flow, vertex) for vertex in vertices)
    return f"{quoted(flow, vertices[0])} and {len(vertices) - 1:,} more nodes"


def _nearest(flow: Flow, partners: list[int], readers: list[int], vertex: int) -> int:
    """On the other side, the place of what has no partner: a node that would read it, its operand, or its graph."""
    around = (*readers, *(source for source in flow.operands(vertex) if flow.kind(source) == "node"))
    if (found := next((partners[v] for v in around if partners[v] != NONE), None)) is not None:
        return found
    while vertex != NONE and partners[vertex] == NONE:
        vertex = flow.scopes[vertex]
    return ROOT if vertex == NONE else partners[vertex]


def _subject(flow: Flow, vertex: int) -> str:
    if (node := flow.node(vertex)) and flow.kind(vertex) == "node":
        return f"`{node.operation.callee}`"
    if flow.kind(vertex) == "scope":
        return quoted(flow, vertex)
    noun = f"the {flow.kind(vertex)} " if flow.kind(vertex) in ("input", "output") else ""
    return f"{noun}`{spell(flow.names[vertex])}`"


def _rewiring(pairing: Pairing, vertex: int) -> _Clause:
    ours, theirs, partner = pairing.ours, pairing.theirs, pairing.forth[vertex]
    subject, mine, other = _subject(ours, vertex), ours.operands(vertex), theirs.operands(partner)

    expected = pairing.wanted_operands(vertex)

    def wanted(position: int) -> str:
        if expected[position] != NONE:
            return f"`{spell(ours.names[expected[position]])}`"
        source = other[position]
        contents = theirs.forms[source].contents
        return f"the constant {_shown(contents)}" if contents else f"its own `{spell(theirs.names[source])}`"

    surplus, lacking = Counter(mine) - Counter(expected), Counter(expected) - Counter(mine)
    if surplus.total() == lacking.total() == 1:
        position, (missing,) = mine.index(next(iter(surplus))), lacking
        name, right = f"`{spell(ours.names[mine[position]])}`", wanted(expected.index(missing))
        span = places.operand_places(ours, vertex)[position]
        if ours.kind(vertex) == "output":
            return f"output {ours.items[vertex] + 1} is {name}, but in the reference it is {right}", span
        return f"{subject} reads {name}, but in the reference it reads {right}", span
    if not surplus and not lacking:
        if ours.callee(vertex) != NONE and pairing.forth[ours.callee(vertex)] != theirs.callee(partner):
            function = pairing.back[theirs.callee(partner)]
            right = quoted(ours, function) if function != NONE else f"its own {_subject(theirs, partner)}"
            return f"this calls {subject}, but the reference calls {right}", _operator_place(ours, vertex)
        if [pairing.forth[body] for body in ours.bodies(vertex)] != theirs.bodies(partner):
            return f"the bodies of {subject} have other places in the reference", None
    here = ", ".join(f"`{spell(ours.names[source])}`" for source in mine[:_SHOWN_VALUES]) or "nothing"
    there = ", ".join(map(wanted, range(len(other))[:_SHOWN_VALUES])) or "nothing"
    if here == there:
        there = "them in other positions" if len(mine) == len(other) else f"{len(other):,} operands, not {len(mine):,}"
    spans = places.operand_places(ours, vertex)
    span = Span(spans[0].start, spans[-1].end) if spans else place_of(ours, vertex)
    return f"{subject} reads {here}, but in the reference it reads {there}", span


def _operator_place(flow: Flow, vertex: int) -> Span | None:
    return flow.site(vertex).operator_span(flow.items[vertex]) if flow.node(vertex) else None


class _Change:
    """The ways in which a paired vertex is not like its partner."""

    def __init__(self, outcome: Alignment, vertex: int) -> None:
        self._outcome, self._labels = outcome, outcome.pairing.labels
        self._ours, self._theirs = outcome.pairing.ours, outcome.pairing.theirs
        self._vertex, self._partner = vertex, outcome.pairing.forth[vertex]
        self._mine, self._other = self._ours.forms[vertex], self._theirs.forms[self._partner]
        self._subject = _subject(self._ours, vertex)

    def clauses(self) -> Iterator[_Clause]:
        pairing, vertex = self._outcome.pairing, self._vertex
        found = list(self._of_form())
        yield from found
        if self._labels.options.strict_names:
            found += (names := list(self._of_names()))
            yield from names
        if not found:
            yield self._of_signature(), None
        if not pairing.same_links(vertex) and self._ours.operands(vertex) != pairing.wanted_operands(vertex):
            yield _rewiring(pairing, vertex)

    def _of_form(self) -> Iterator[_Clause]:
        mine, other, subject = self._mine, self._other, self._subject
        operator = _operator_place(self._ours, self._vertex)
        if mine.broken:
            yield f"this cannot be read, and the reference has {quoted(self._theirs, self._partner)}", None
        elif mine.operator != other.operator:
            local = ["the local function " if isinstance(form.operator, FunctionCall) else "" for form in (mine, other)]
            right = _subject(self._theirs, self._partner)
            yield f"this is {local[0]}{subject}, but the reference has {local[1]}{right}", operator
        elif mine.edition != other.edition:
            yield (
                f"{subject} means something else at opset {mine.opset} than at the reference's {other.opset}",
                operator,
            )
        else:
            if mine.results != other.results:
                count, their_count = sum(mine.results), sum(other.results)
                right = str(their_count) if count != their_count else "other ones"
                yield f"{subject} gives {counted(count, 'result')}, but {right} in the reference", None
            if not self._labels.same_kernel_shape(self._vertex, self._partner):
                message = self._of_value("kernel_shape", mine.kernel_shape, other.kernel_shape)
                yield message, self._attribute_place("kernel_shape") or operator
            for name in sorted({*mine.attributes, *other.attributes}):
                value, their_value = mine.attributes.get(name), other.attributes.get(name)
                if (name in mine.attributes) != (name in other.attributes) or not self._labels.same_value(
                    value, their_value
                ):
                    yield self._of_value(name, value, their_value), self._attribute_place(name) or operator

    def _attribute_place(self, name: str) -> Span | None:
        return places.attribute_place(self._ours, self._vertex, name)

    def _of_value(self, name: str, ours: NormalValue, theirs: NormalValue) -> str:
        subject = self._subject
        if self._mine.kind == "scope" and (name in self._mine.attributes) != (name in self._other.attributes):
            having = "has" if name in self._mine.attributes else "lacks"
            return f"{subject} {having} the attribute `{name}`, unlike in the reference"
        if self._mine.kind != "constant":
            subject = f"the default of {subject}" if self._mine.kind == "input" else f"`{name}` of {subject}"
        if isinstance(ours, Contents) and isinstance(theirs, Contents):
            if ours.type_text != theirs.type_text and not ours.is_attribute:
                return f"{subject} is {ours.type_text}, but {theirs.type_text} in the reference"
            if (
                ours.type_text == theirs.type_text
                and ours.size > _SHOWN_VALUES
                and (gap := self._labels.gap(ours, theirs))
            ):
                size = "" if ours.element == "string" else f", by at most {gap.largest:.3g}"
                example = f"at [{','.join(map(str, gap.place))}] it has {gap.value}, not {gap.reference_value}"
                share = f"{gap.differing:,} of {ours.size:,} values"
                return f"{subject} differs from the reference in {share}{size}: {example}"
        size = ""
        if isinstance(ours, Contents) and isinstance(theirs, Contents) and ours.type_text == theirs.type_text:
            gap = self._labels.gap(ours, theirs) if ours.is_inexact and not ours.is_attribute else None
            size = f" (they differ by {'at most ' if ours.size > 1 else ''}{gap.largest:.3g})" if gap else ""
        if isinstance(ours, bytes) or isinstance(theirs, bytes):
            return f"{subject} differs from the reference"
        opsets = self._mine.opset != self._other.opset and not self._attribute_place(name)
        where = f" at opset {self._mine.opset}" if opsets else "", f", at opset {self._other.opset}" if opsets else ""
        return f"{subject} is {_shown(ours)}{where[0]}, but {_shown(theirs)} in the reference{where[1]}{size}"

    def _of_names(self) -> Iterator[_Clause]:
        (name, label), (their_name, their_label) = (
            names_of(self._ours, self._vertex),
            names_of(self._theirs, self._partner),
        )
        if name != their_name:
            yield f"`{name}` is named `{their_name}` in the reference", None
        if label != their_label:
            here, there = (f"the label `{text}`" if text else "no label" for text in (label, their_label))
            yield f"{self._subject} has {here}, but {there} in the reference", None

    def _of_signature(self) -> str:
        if not type_of(self._ours, self._vertex):
            return f"the inputs or outputs of {self._subject} are in another order in the reference"
        here, there = places.type_text(self._ours, self._vertex), places.type_text(self._theirs, self._partner)
        if here == there:
            return f"{self._subject} is {here} in the reference too, but there its dimensions are tied to others"
        return f"{self._subject} is {here}, but {there} in the reference"


def _shown(value: NormalValue) -> str:
    match value:
        case None:
            return "not set"
        case Contents():
            return _shown_contents(value)
        case Reference():
            return f"@{value.name}"
        case tuple():
            return places.shortened(f"[{', '.join(map(_shown, value[:100]))}]")
        case str():
            return places.shortened(quote(value))
    return str(value)


def _shown_contents(contents: Contents) -> str:
    if contents.size > _SHOWN_VALUES or not contents.is_readable:
        return contents.type_text
    spelt = quote if contents.element == "string" else str
    values = places.shortened(", ".join(spelt(value) for piece in contents.pieces() for value in piece))
    return f"[{values}]" if contents.dims else values
