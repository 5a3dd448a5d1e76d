"""Which nodes of a graph feed which, in the form that passes over all of them need."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import cached_property
from itertools import compress

from onnx_lsp.graph import traits
from onnx_lsp.text.syntax.tree import Callee, Graph, Operation, Tensor

SIZES = (Callee("", "Shape"), Callee("", "Size"))
_CONVERSIONS = traits.QUANTISERS | traits.CASTS | {"Identity", "Transpose"}


def tensor_in(operation: Operation) -> Tensor | None:
    """Returns the tensor of a Constant."""
    values = operation.attributes[0].values if operation.callee == traits.CONSTANT and operation.attributes else ()
    return values[0] if values and isinstance(values[0], Tensor) else None


def weights_of(graph: Graph) -> dict[str, Tensor]:
    """Returns the initializers."""
    return {each.name: each.tensor for each in (*graph.inputs, *graph.values) if each.tensor}


class Wiring:
    def __init__(self, graph: Graph, outer_constants: Iterable[str] = ()) -> None:
        self._outer_constants = outer_constants
        self.graph, made = graph, graph.producers
        self.producers = [[made[name] for name in node.reads if name and name in made] for node in graph.nodes]
        self.readers: list[list[int]] = [[] for _ in graph.nodes]
        for index, producers in enumerate(self.producers):
            for producer in producers:
                self.readers[producer].append(index)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        return weights_of(self.graph)

    @cached_property
    def stored(self) -> dict[str, tuple[str, Tensor]]:
        """For each value that is a stored tensor, at most converted or transposed, the name and the tensor."""
        found = {name: (name, tensor) for name, tensor in self.weights.items()}
        for node in compress(self.graph.nodes, self.is_constant):
            if node.outputs and (tensor := tensor_in(node.operation)):
                found[node.outputs[0]] = node.outputs[0], tensor
            elif (
                node.outputs and node.operation.callee.name in _CONVERSIONS and node.inputs and node.inputs[0] in found
            ):
                found[node.outputs[0]] = found[node.inputs[0]]
        return found

    def matrices(self, index: int) -> tuple[tuple[object, ...], ...]:
        """The shapes of the matrices and kernels that a node reads. Copies of a layer agree in them."""
        names = self.graph.nodes.items[index].inputs
        return () if self.is_auxiliary[index] else tuple(filter(None, map(self._matrices.get, names)))

    @cached_property
    def _matrices(self) -> dict[str, tuple[object, ...]]:
        shapes = ((name, tensor.type.dims or ()) for name, (_, tensor) in self.stored.items())
        return {name: shape for name, shape in shapes if len(shape) - shape.count(1) > 1}

    @cached_property
    def is_constant(self) -> list[bool]:
        """For each node, whether it gives the same on any input."""
        return self._closed_over(())

    @cached_property
    def is_auxiliary(self) -> list[bool]:
        """For each node, whether it needs no more than constants and the shapes of values."""
        return self._closed_over(traits.READ_ONLY_SIZES)

    def _closed_over(self, sources: Container[str]) -> list[bool]:
        known, flags = {"", *self.weights, *self._outer_constants}, []
        for node in self.graph.nodes:
            name = node.operation.callee.name
            flags.append(name in sources or (known.issuperset(node.reads) and not traits.draws(name, node.inputs)))
            if flags[-1]:
                known.update(node.outputs)
        return flags
