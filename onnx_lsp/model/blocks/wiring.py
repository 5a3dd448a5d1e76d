"""Which nodes of a graph feed which, in the form that passes over all of them need."""

from __future__ import annotations

from functools import cached_property

from onnx_lsp.spec import traits
from onnx_lsp.syntax.tree import Callee, Graph, Tensor

SIZES = (Callee("", "Shape"), Callee("", "Size"))


class Wiring:
    def __init__(self, graph: Graph) -> None:
        self.graph, made = graph, graph.producers
        self.producers = [[made[name] for name in node.reads if name and name in made] for node in graph.nodes]
        self.readers: list[list[int]] = [[] for _ in graph.nodes]
        for index, producers in enumerate(self.producers):
            for producer in producers:
                self.readers[producer].append(index)

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        """The initializers."""
        return {each.name: each.tensor for each in (*self.graph.inputs, *self.graph.values) if each.tensor}

    def matrices(self, index: int) -> tuple[tuple[object, ...], ...]:
        """The shapes of the matrices and kernels that a node reads. Copies of a layer agree in them."""
        shapes = (weight.type.dims or () for weight in map(self.weights.get, self.graph.nodes[index].inputs) if weight)
        return tuple(shape for shape in shapes if len(shape) - shape.count(1) > 1)

    @cached_property
    def is_constant(self) -> list[bool]:
        """For each node, whether it gives the same on any input."""
        return self._closed_over(())

    @cached_property
    def is_auxiliary(self) -> list[bool]:
        """For each node, whether it needs no more than constants and the shapes of values."""
        return self._closed_over(SIZES)

    def _closed_over(self, sources: tuple[Callee, ...]) -> list[bool]:
        known, flags = {"", *self.weights}, []
        for node in self.graph.nodes:
            callee = node.operation.callee
            flags.append(callee in sources or (known.issuperset(node.reads) and callee not in traits.RANDOM))
            if flags[-1]:
                known.update(node.outputs)
        return flags
