"""What a pairing leaves unexplained, gathered so that one edit is one difference."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from onnx_lsp.passes.comparison.flow import BODY, CALLEE, NONE, RESULT, Flow
from onnx_lsp.passes.comparison.normal_forms import FunctionCall
from onnx_lsp.passes.comparison.pairing import Pairing
from onnx_lsp.passes.comparison.signatures import Signatures

DifferenceKind = Literal["changed", "inserted", "removed", "rewired"]
_LEAVES = ("constant", "free", "input")


@dataclass(eq=False)
class Difference:
    """All are vertices of ours, except those that are `removed`."""

    changed: list[int] = field(default_factory=list)  # paired, but with another operator, attribute, value or type
    rewired: list[int] = field(default_factory=list)  # paired and equal, but linked to something else
    inserted: list[int] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    kind: DifferenceKind = "changed"
    is_sharing: bool = False  # one side has one constant where the other has several equal ones

    def __len__(self) -> int:
        return len(self.changed) + len(self.rewired) + len(self.inserted) + len(self.removed)


def differences_of(pairing: Pairing, signatures: Signatures, *, is_isomorphism: bool = False) -> list[Difference]:
    """In the order of our vertices, with that of shared constants last."""
    changed, rewired = set(signatures.differing()), set()
    if is_isomorphism:
        return [Difference([vertex]) for vertex in sorted(changed)]
    changed.update(_reordered(pairing))
    for vertex, partner in pairing:
        if not (pairing.labels.agree(vertex, partner) or _differs_only_by_its_function(pairing, vertex)):
            changed.add(vertex)
        elif not pairing.same_links(vertex):
            rewired.add(vertex)
    rewired -= changed
    inserted = [vertex for vertex, partner in enumerate(pairing.forth) if partner == NONE]
    removed = [vertex for vertex, partner in enumerate(pairing.back) if partner == NONE]
    sharing = _sharing(pairing, rewired, inserted, removed)
    rewired -= set(sharing.rewired)
    inserted, removed = sorted({*inserted} - {*sharing.inserted}), sorted({*removed} - {*sharing.removed})
    groups = _Groups()
    for first, second in _connections(pairing, changed | rewired, inserted, removed):
        groups.join(first, second)
    found: dict[int, Difference] = defaultdict(Difference)
    for vertex in sorted((*changed, *rewired, *inserted)):
        difference = found[groups.find(vertex)]
        place = difference.changed if vertex in changed else difference.rewired
        (difference.inserted if pairing.forth[vertex] == NONE else place).append(vertex)
    for vertex in removed:
        found[groups.find(~vertex)].removed.append(vertex)
    for difference in found.values():
        difference.kind = _kind_of(difference, pairing)
    return [*found.values(), *([sharing] if sharing else [])]


def _sharing(pairing: Pairing, rewired: set[int], inserted: list[int], removed: list[int]) -> Difference:
    """Optimisers merge equal constants all over a model, and that is one edit."""
    readers = set(filter(pairing.reads_equal_constants, rewired))
    their_readers = {pairing.forth[vertex] for vertex in readers}

    def spare(flow: Flow, vertices: list[int], users: set[int]) -> list[int]:
        constants = (vertex for vertex in vertices if flow.kind(vertex) == "constant" and flow.uses[vertex])
        return [vertex for vertex in constants if all(user in users for _, user in flow.uses[vertex])]

    extra, lacking = spare(pairing.ours, inserted, readers), spare(pairing.theirs, removed, their_readers)
    return Difference([], sorted(readers), extra, lacking, "rewired", is_sharing=True)


def _reordered(pairing: Pairing) -> Iterator[int]:
    """The scopes whose paired parameters stand in another order."""
    for scope in pairing.ours.sites:
        for parameters in (pairing.ours.inputs[scope], pairing.ours.outputs[scope]):
            partners = [pairing.forth[vertex] for vertex in parameters if pairing.forth[vertex] != NONE]
            if partners != sorted(partners):
                yield scope


def _differs_only_by_its_function(pairing: Pairing, vertex: int) -> bool:
    """A changed default is one difference, at the function, and not one more at each call that takes it."""
    ours, theirs, partner = pairing.ours, pairing.theirs, pairing.forth[vertex]
    mine, other = ours.forms[vertex], theirs.forms[partner]
    node, their_node = ours.node(vertex), theirs.node(partner)
    if not (
        node and their_node and isinstance(mine.operator, FunctionCall) and isinstance(other.operator, FunctionCall)
    ):
        return False
    if pairing.labels.options.strict_names or mine.results != other.results or mine.broken:
        return False
    written = {attribute.name for attribute in (*node.operation.attributes, *their_node.operation.attributes)}
    return all(pairing.labels.same_value(mine.attributes.get(name), other.attributes.get(name)) for name in written)


def _connections(
    pairing: Pairing, faulty: set[int], inserted: list[int], removed: list[int]
) -> Iterator[tuple[int, int]]:
    """Vertices that belong to one difference. A paired one goes by our number; an unpaired one of theirs is `~v`."""
    families = pairing.labels.families
    replaced = {v for v in faulty if pairing.ours.kind(v) == "node" and families[0][v] != families[1][pairing.forth[v]]}
    sides: Iterable[tuple[Flow, list[int], list[int]]] = (
        (pairing.ours, pairing.forth, [*inserted, *faulty]),
        (pairing.theirs, pairing.back, [*removed, *(pairing.forth[vertex] for vertex in faulty)]),
    )
    for flow, partners, vertices in sides:

        def number(vertex: int, flow: Flow = flow) -> int:
            return vertex if flow is pairing.ours else ~vertex if pairing.back[vertex] == NONE else pairing.back[vertex]

        claimed = set()
        for vertex in sorted(vertices):
            for slot, source in flow.links[vertex]:
                if partners[source] != NONE:
                    # A paired node takes in its own extra results, and the rest of what has replaced it.
                    if partners[vertex] == NONE and (
                        slot == RESULT or (0 <= slot < BODY and number(source) in replaced)
                    ):
                        yield number(vertex), number(source)
                elif slot != CALLEE and flow.kind(source) not in _LEAVES:
                    yield number(vertex), number(source)
                elif source not in claimed:
                    # Edits far apart may share a new constant or function. It goes with the first of them.
                    claimed.add(source)
                    yield number(vertex), number(source)
        for vertex in vertices:
            scope = flow.scopes[vertex]
            if partners[vertex] == NONE and scope != NONE and partners[scope] == NONE and not flow.links[vertex]:
                yield number(vertex), number(scope)


def _kind_of(difference: Difference, pairing: Pairing) -> DifferenceKind:
    # A node that reads another constant, or an undefined name, is rewired: no step was added.
    passive = ("constant", "free") if difference.rewired else ()
    gained = any(pairing.ours.kind(vertex) not in passive for vertex in difference.inserted)
    lost = any(pairing.theirs.kind(vertex) not in passive for vertex in difference.removed)
    if difference.changed or (gained and lost):
        return "changed"
    return "inserted" if gained else "removed" if lost else "rewired"


class _Groups:
    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def find(self, item: int) -> int:
        parents = self._parents
        while (parent := parents.get(item, item)) != item:
            parents[item] = parents.get(parent, parent)
            item = parents[item]
        return item

    def join(self, first: int, second: int) -> None:
        self._parents[self.find(first)] = self.find(second)
