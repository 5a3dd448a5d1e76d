"""Other places where selected nodes occur, and where a call could stand in for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.dependencies import references_in
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.model.order import CycleError, in_order
from onnx_lsp.graph.traits import CONSTANT
from onnx_lsp.passes.comparison import patterns
from onnx_lsp.passes.comparison.options import Options, Side
from onnx_lsp.passes.extraction.cuts import free_values, nodes_in_between
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site, site_at


class Occurrence(NamedTuple):
    nodes: Sequence[NodeHandle]  # that the call replaces, in order
    names: Mapping[str, str]  # for each name in the selection, the one here
    exposed: frozenset[str]  # the selection's names for the results that are read from outside


def may_recur(selected: Sequence[NodeHandle]) -> bool:
    """A quick test: whether the model has enough of each operator for a second occurrence."""
    wanted, model = Counter(node.callee for node in selected if node.callee != CONSTANT), selected[0].model
    return bool(wanted) and all(any(islice(model.nodes(callee), 2 * n - 1, None)) for callee, n in wanted.items())


def other_occurrences(edit: Editor, selected: Sequence[NodeHandle]) -> list[Occurrence]:
    """They share no node with the selection or with each other, and their calls need no cycle."""
    model, site, _ = selected[0]
    side, indexes = Side(model.tree, model.environment.weights), {node.at for node in selected}
    has_references = bool(references_in(node.syntax for node in selected))
    first = next((value.name for node in selected if node.callee != CONSTANT for value in node.outputs), None)
    found: dict[Site, list[Occurrence]] = {site: [Occurrence(selected, {}, frozenset())]}
    taken, inputs = set(selected), [value.name for value in free_values(selected)]
    for match in patterns.find_selection(side, site, indexes, side, Options()) if first else ():
        homes = (site_at(model.tree, span.start) for span in match.nodes)
        home = next((home for home in homes if home and match.values[first or ""] in home.graph.producers), None)
        is_usable = home and match.is_certain and not (has_references and home.root != site.root)
        if home and is_usable and (occurrence := _occurrence(edit, selected, inputs, home, match.values, taken)):
            found.setdefault(home, []).append(occurrence)
            taken.update(occurrence.nodes)
    return [each for group in found.values() for each in _without_cycles(group) if each.nodes is not selected]


def _occurrence(
    edit: Editor,
    selected: Sequence[NodeHandle],
    inputs: list[str],
    home: Site,
    values: Mapping[str, str],
    taken: set[NodeHandle],
) -> Occurrence | None:
    model, graph = edit.model, home.graph
    names = {name: values[name] for name in inputs}
    computed = {value.name: values[value.name] for n in selected if n.callee != CONSTANT for value in n.outputs}
    indexes = {graph.producers[name] for name in computed.values()}
    twins = ((n, graph.producers[computed[n.output.name]]) for n in selected if n.callee != CONSTANT and n.outputs)
    if not taken.isdisjoint(model.nodes_of(home, indexes)) or not set(names.values()).isdisjoint(computed.values()):
        return None
    if nodes_in_between(home, indexes) or any(
        _spelling(n) != _spelling(NodeHandle(model, home, at)) for n, at in twins
    ):
        return None

    def is_read_outside(name: str) -> bool:
        return name in model.pinned_names(home) or not indexes.issuperset(graph.chunks.readers(name))

    exposed, operands = frozenset(name for name, here in computed.items() if is_read_outside(here)), set(names.values())
    for value in (value for node in selected if node.callee == CONSTANT for value in node.outputs):
        here = values.get(value.name, "")
        node = model.value(home, here).producer if here and here not in operands else None
        if node and node.site == home and node not in taken and not is_read_outside(here):  # else the constant stays
            indexes.add(node.at)
    return Occurrence(model.nodes_of(home, sorted(indexes)), names | computed, exposed)


def _spelling(node: NodeHandle) -> Counter[object]:
    """What a search takes as understood, though it may hold only for operands of one rank or type."""

    def parts(node: NodeHandle) -> Iterator[object]:
        known = node.schema.attributes if node.schema else {}
        for each in node.syntax.operation.attributes:
            if node.callee != CONSTANT and each.name in known and known[each.name].default is None:
                yield node.callee, each.name, each.values if each.kind == "ints" else None
        for body in node.bodies:
            for role in DECLARATION_ROLES:
                types = (each.type for each in body.declarations(role) if each.type and not each.tensor)
                yield from ((role, type_.kind, type_.element, type_.dims) for type_ in types)
            yield from (part for inner in node.model.nodes_of(body) for part in parts(inner))

    return Counter(parts(node))


def _without_cycles(occurrences: list[Occurrence]) -> list[Occurrence]:
    """Two occurrences in a graph may each need a result of the other. The later one then stays as it is."""
    graph = occurrences[0].nodes[0].site.graph
    while True:
        groups = {each.nodes[0].at: [node.at for node in each.nodes] for each in occurrences}
        leaders = {index: leader for leader, members in groups.items() for index in members}

        def needs(unit: int) -> set[int]:
            reads = (name for index in groups.get(unit, [unit]) for name in graph.nodes[index].reads)  # noqa: B023
            made = (graph.producers[name] for name in reads if name and name in graph.producers)
            return {leaders.get(index, index) for index in made} - {unit}  # noqa: B023

        try:
            in_order(groups, needs)
            return occurrences
        except CycleError as error:
            if (last := next((o for o in reversed(occurrences) if o.nodes[0].at in error.members), None)) is None:
                raise
            occurrences.remove(last)
