"""The one order of nodes: each after all that it needs, and otherwise as they stand."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.text.syntax.tree import Graph

T = TypeVar("T")


class CycleError(OnnxLspError):
    def __init__(self, members: list[Any], name: str = "a value") -> None:
        super().__init__(f"no order will do: {name} depends on itself")
        self.members = members


def in_order(starts: Iterable[T], needs: Callable[[T], Iterable[T]], *, breaks_cycles: bool = False) -> list[T]:
    """These items and all that they need, each of the latter right before the first that needs it."""
    placed: dict[T, None] = {}
    for start in starts:
        path = {} if start in placed else {start: iter(needs(start))}
        while path:
            last = next(reversed(path))
            needed = next((other for other in path[last] if other not in placed), None)
            if needed is None:
                placed[path.popitem()[0]] = None
            elif needed not in path:
                path[needed] = iter(needs(needed))
            elif not breaks_cycles:
                raise CycleError(list(path)[list(path).index(needed) :])
    return list(placed)


def nodes_in_order(graph: Graph, wanted: Iterable[str] | None = None) -> list[int]:
    """The indexes of all nodes, or of those that compute the wanted values, in an order in which they can run."""

    def producers(names: Iterable[str]) -> list[int]:
        return [graph.producers[name] for name in names if name and name in graph.producers]

    starts = range(len(graph.nodes)) if wanted is None else producers(wanted)
    try:
        return in_order(starts, lambda index: sorted(producers(graph.nodes[index].reads)))
    except CycleError as error:
        raise CycleError(error.members, f"`{next(filter(None, graph.nodes[error.members[0]].outputs))}`") from None
