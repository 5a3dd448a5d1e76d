"""Which local functions may be expanded: those that are not recursive, too deep or too large."""

from __future__ import annotations

from collections.abc import Mapping, Set
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.graph.traits import is_standard
from onnx_lsp.text.syntax.tree import Callee, Graph


class Expansion(NamedTuple):
    cycles: list[list[Callee]]  # each function calls the next, and the last calls the first
    too_large: frozenset[Callee]
    unsafe: frozenset[Callee]  # all that must not be expanded, with those that reach a cycle
    extents: Mapping[Callee, tuple[int, int]]  # the nodes and the levels that each expands to


NO_EXPANSION = Expansion([], frozenset(), frozenset(), {})


def plan_expansion(functions: Mapping[Callee, Graph], stale: Set[Callee], before: Expansion) -> Expansion:
    """The plan for these functions, of which only the `stale` ones expand otherwise than they did `before`."""
    calls = {
        callee: {other: n for other, n in function.callees.items() if other in functions and not is_standard(other)}
        for callee, function in functions.items()
        if callee in stale
    }
    cycles: list[list[Callee]] = []
    recursive: set[Callee] = set()
    while True:
        try:
            order = list(TopologicalSorter({f: () if f in recursive else calls[f] for f in calls}).static_order())
            break
        except CycleError as error:
            cycles.append(list(reversed(error.args[1][1:])))
            recursive.update(cycles[-1])
    if (cycles or before.cycles) and len(calls) < len(functions):  # which cycles are named depends on all functions
        return plan_expansion(functions, functions.keys(), NO_EXPANSION)
    extents = dict(before.extents)
    too_large = {callee for callee in before.too_large if callee in functions and callee not in stale}
    for callee in filter(calls.__contains__, order):
        if callee in recursive or not recursive.isdisjoint(calls[callee]):
            recursive.add(callee)
            continue
        inner = [(n, *extents[other]) for other, n in calls[callee].items()]
        size = functions[callee].callees.total() + sum(n * size for n, size, _ in inner)
        depth = functions[callee].depth + max((depth for _, _, depth in inner), default=0)
        extents[callee] = min(size, 2 * limits.EXPANDED_NODES), depth
        if size > limits.EXPANDED_NODES or depth > limits.CALL_DEPTH:
            too_large.add(callee)
    return Expansion(cycles, frozenset(too_large), frozenset(too_large | recursive), extents)
