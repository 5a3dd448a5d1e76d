"""The functions and the opsets that some nodes need."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

from onnx_lsp.text.syntax.tree import Callee, Graph, Node, Tree


def callees_of(nodes: Iterable[Node]) -> set[Callee]:
    """Those of their bodies too."""
    operations = {node.operation for node in nodes}
    bodies = (body for operation in operations for body in operation.bodies.values())
    return {*(operation.callee for operation in operations), *_callees_in(bodies)}


def references_in(nodes: Iterable[Node]) -> dict[str, str]:
    """The function attributes that the nodes or their bodies refer to, each with its type if one is written."""
    found: dict[str, str] = {}
    for operation in dict.fromkeys(node.operation for node in nodes):
        inner = (references_in(body.nodes).items() for body in operation.bodies.values())
        own = ((a.reference, a.annotation) for a in operation.attributes if a.reference is not None)
        for name, kind in chain(own, *inner):
            found[name] = found.get(name) or kind
    return found


def with_functions(tree: Tree, callees: set[Callee]) -> tuple[list[int], set[Callee]]:
    """The indexes in `tree.graphs` of the functions that are called, at any depth, and all that is called then."""
    local = {graph.callee: index for index, graph in reversed(list(enumerate(tree.graphs))) if graph is not tree.main}
    called, pending = set(callees), list(callees)
    while pending:
        if (index := local.get(pending.pop())) is not None:
            function = tree.graphs[index]
            defaults = (attribute.body for attribute in function.attributes if attribute.body)
            more = set(_callees_in((function, *defaults))) - called
            called |= more
            pending += more
    return sorted(local[callee] for callee in called if callee in local), called


def domains_of(callees: Iterable[Callee]) -> set[str]:
    return {"" if callee.domain == "ai.onnx" else callee.domain for callee in callees}


def _callees_in(graphs: Iterable[Graph]) -> Iterator[Callee]:
    return (mention for graph in graphs for mention in graph.mentions if isinstance(mention, Callee))
