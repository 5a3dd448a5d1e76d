"""Other places where selected nodes occur, and where a call could stand in for them."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from onnx_lsp.comparison import patterns
from onnx_lsp.comparison.options import Options, Side
from onnx_lsp.extraction.cuts import Place, free_values, nodes_in_between
from onnx_lsp.extraction.merging import schedule
from onnx_lsp.extraction.needs import references_in
from onnx_lsp.extraction.rewriting import Names, value_names
from onnx_lsp.spec.tensors import usable_external
from onnx_lsp.spec.weights import Weights, WeightsError, available
from onnx_lsp.syntax.literal_sites import literals_in
from onnx_lsp.syntax.sites import Site, site_at, top_level_sites
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Callee, Tree

_CONSTANT = Callee("", "Constant")


class Occurrence(NamedTuple):
    site: Site
    indexes: Sequence[int]  # the nodes that the call replaces, in order
    names: Mapping[str, str]  # for each name in the selection, the one here
    exposed: frozenset[str]  # the selection's names for the results that are read from outside


def may_recur(tree: Tree, site: Site, indexes: Collection[int]) -> bool:
    """A quick test: whether the model has enough of each operator for a second occurrence."""
    wanted = Counter(site.graph.nodes[index].operation.callee for index in indexes)
    sites = (inner for top in top_level_sites(tree) for inner in top.walk())
    found = Counter(node.operation.callee for inner in sites for node in inner.graph.nodes.items)
    del wanted[_CONSTANT]
    return bool(wanted) and all(found[callee] >= 2 * times for callee, times in wanted.items())


def other_occurrences(tree: Tree, weights: Weights | None, site: Site, indexes: range) -> list[Occurrence]:
    """They share no node with the selection or with each other, and their calls need no cycle."""
    model, selection = Side(tree, weights), [Place(site, index) for index in indexes]
    unread = sorted(_unreadable_tensors(tree, weights))

    def is_unproven(spans: Sequence[Span]) -> bool:
        return any(bisect_left(unread, start) != bisect_left(unread, end) for start, end in spans)

    if is_unproven([site.node_span(index) for index in indexes]):
        return []
    has_references = bool(references_in(place.node for place in selection))
    inputs = [value.name for value in free_values(selection)]
    results = {name: place.node.operation.callee for place in selection for name in place.node.outputs if name}
    graphs = {site: _Candidates(site, indexes)}
    for found in patterns.find_selection(model, site, indexes, model, Options()):
        made = [found.values[name] for name, callee in results.items() if callee != _CONSTANT]
        homes = (site_at(tree, span.start) for span in found.nodes)
        home = next((home for home in homes if home and made and made[0] in home.graph.producers), None)
        if home and not is_unproven(found.nodes) and not (has_references and home.root != site.root):
            if home not in graphs:
                graphs[home] = _Candidates(home, ())
            graphs[home].consider(found.values, inputs, results)
    return [occurrence for candidates in graphs.values() for occurrence in candidates.without_cycles()]


def _unreadable_tensors(tree: Tree, weights: Weights | None) -> Iterator[int]:
    """A search takes them to be equal to any other, which is not enough here."""
    for start, tensor in literals_in(tree):
        if tensor.external is not None:
            try:
                next(available(weights).pieces(usable_external(tensor), 1), None)
            except WeightsError:
                yield start


class _Candidates:
    """The occurrences in one graph."""

    def __init__(self, site: Site, selection: Sequence[int]) -> None:
        self._site, self._selection = site, selection
        self._taken = set(selection)
        self._found: list[Occurrence] = []
        self._reads = Counter(chain(site.graph.outputs.by_name, *(node.reads for node in site.graph.nodes)))
        self._names = Names(value_names(site.root))

    def consider(self, values: Mapping[str, str], inputs: Sequence[str], results: Mapping[str, Callee]) -> None:
        nodes, producers = self._site.graph.nodes, self._site.graph.producers
        names = {name: values[name] for name in inputs}
        computed = {name: values[name] for name, callee in results.items() if callee != _CONSTANT}
        indexes = {producers[name] for name in computed.values()}
        operands = set(names.values())
        if not self._taken.isdisjoint(indexes) or not operands.isdisjoint(computed.values()):
            return
        if nodes_in_between(self._site, indexes):
            return
        inside = Counter(chain.from_iterable(nodes[index].reads for index in indexes))
        exposed = frozenset(name for name, here in computed.items() if self._reads[here] > inside[here])
        for name in results.keys() - computed.keys():  # a constant stays if anything else reads it
            here = values.get(name, "")
            is_private = here not in operands and 0 < self._reads[here] == inside[here]
            if is_private and here in producers and producers[here] not in self._taken:
                indexes.add(producers[here])
            names[name] = self._names.fresh(f"{name}_unused")
        self._taken |= indexes
        self._found.append(Occurrence(self._site, sorted(indexes), names | computed, exposed))

    def without_cycles(self) -> list[Occurrence]:
        """Two occurrences may each need a result of the other."""
        found = self._found
        while found:
            groups = [occurrence.indexes for occurrence in found] + [self._selection] * bool(self._selection)
            if not (stuck := set(schedule(self._site, groups)[1])):
                break
            found.remove(next(occurrence for occurrence in found if occurrence.indexes[0] in stuck))
        return found
