"""What a model stores: the tensors of its initializers and Constant nodes, also in bodies."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from operator import attrgetter

from onnx_lsp.graph.model.blocks.hierarchy import Hierarchy
from onnx_lsp.graph.model.blocks.wiring import tensor_in
from onnx_lsp.text.spec import tensors
from onnx_lsp.text.syntax.tree import Graph, Tensor

_NO_WEIGHTS = ("int64", "bool", "string")  # shapes, indices, masks and labels


def parameter_count(graph: Graph) -> int:
    return sum(uses * _parameters_in(tensor) for tensor, uses in _stored_in(graph))


def bytes_by_element(graphs: Iterable[Graph]) -> dict[str, int]:
    """The largest come first."""
    sizes = Counter[str]()
    for tensor, uses in (each for graph in graphs for each in _stored_in(graph)):
        sizes[tensor.type.element] += uses * (tensors.byte_size(tensor.type.element, _elements_in(tensor)) or 0)
    return dict(sizes.most_common())


def parameters_by_node(top: Hierarchy) -> dict[Hierarchy, list[int]]:
    """For a graph and for each body in it. A weight counts for the first node that reads it, and for those around."""
    unread, found = dict[str, Tensor](), dict[Hierarchy, list[int]]()

    in_operation = cache(lambda operation: _parameters_in(tensor_in(operation)))

    def first_read_by(operands: tuple[str, ...]) -> int:
        return sum(_parameters_in(unread.pop(name)) for name in operands if name in unread)

    def visit(hierarchy: Hierarchy) -> int:
        unread.update(hierarchy.wiring.weights)
        counts = found[hierarchy] = [
            in_operation(node.operation)
            + (0 if unread.keys().isdisjoint(node.inputs) else first_read_by(node.inputs))
            + (sum(map(visit, hierarchy.bodies[index].values())) if node.operation.bodies else 0)
            for index, node in enumerate(hierarchy.graph.nodes)
        ]
        return sum(counts)

    visit(top)
    return found


def _stored_in(graph: Graph) -> Iterator[tuple[Tensor, int]]:
    """Yields each tensor with how often it stands there, since equal nodes share theirs."""
    yield from ((given.tensor, 1) for given in (*graph.inputs, *graph.values) if given.tensor)
    for operation, uses in Counter(map(attrgetter("operation"), graph.nodes)).items():
        if tensor := tensor_in(operation):
            yield tensor, uses
        for body in operation.bodies.values():
            yield from ((inner, uses * count) for inner, count in _stored_in(body))


def _elements_in(tensor: Tensor) -> int:
    return math.prod(max(size, 0) for size in tensors.dims_of(tensor))


def _parameters_in(tensor: Tensor | None) -> int:
    return _elements_in(tensor) if tensor and tensor.type.element not in _NO_WEIGHTS else 0
