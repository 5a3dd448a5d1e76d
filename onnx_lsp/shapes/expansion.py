"""Which local functions may be expanded: those that are not recursive, too deep or too large."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.spec import schemas
from onnx_lsp.syntax.tree import Callee, Graph


class Expansion(NamedTuple):
    cycles: list[list[Callee]]  # each function calls the next, and the last calls the first
    too_large: frozenset[Callee]
    unsafe: frozenset[Callee]  # all that must not be expanded, with those that reach a cycle


def plan_expansion(functions: Mapping[Callee, Graph]) -> Expansion:
    calls: dict[Callee, Counter[Callee]] = {}
    sizes: dict[Callee, int] = {}
    depths: dict[Callee, int] = {}
    for callee, function in functions.items():
        used: Counter[Callee] = Counter()
        depths[callee] = _count_callees(function, used)
        sizes[callee] = used.total()
        calls[callee] = Counter(
            {other: n for other, n in used.items() if other in functions and not _is_standard(other)}
        )
    cycles: list[list[Callee]] = []
    recursive: set[Callee] = set()
    while True:
        try:
            order = list(TopologicalSorter({f: () if f in recursive else calls[f] for f in calls}).static_order())
            break
        except CycleError as error:
            cycles.append(list(reversed(error.args[1][1:])))
            recursive.update(cycles[-1])
    too_large = set()
    for callee in order:
        if callee in recursive or not recursive.isdisjoint(calls[callee]):
            recursive.add(callee)
            continue
        sizes[callee] = min(
            sizes[callee] + sum(n * sizes[f] for f, n in calls[callee].items()), 2 * limits.EXPANDED_NODES
        )
        depths[callee] += max((depths[other] for other in calls[callee]), default=0)
        if sizes[callee] > limits.EXPANDED_NODES or depths[callee] > limits.CALL_DEPTH:
            too_large.add(callee)
    return Expansion(cycles, frozenset(too_large), frozenset(too_large | recursive))


def _is_standard(callee: Callee) -> bool:
    return callee.domain in schemas.STANDARD_DOMAINS and bool(schemas.history(callee.domain, callee.name))


def _count_callees(graph: Graph, used: Counter[Callee]) -> int:
    """Returns how deep the graph's bodies nest."""
    used.update(node.operation.callee for node in graph.nodes)
    return 1 + max((_count_callees(b, used) for node in graph.nodes for b in node.operation.bodies.values()), default=0)
