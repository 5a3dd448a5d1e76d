"""Adds nodes and constants to a live graph: `Builder.before(node).Add(x, y)`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.graph.live.attributes import new_operation
from onnx_lsp.graph.live.graph import SMALL, Graph, Node, Value
from onnx_lsp.graph.model.names import Names
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.text_edits.numbers import literal_text
from onnx_lsp.graph.text_edits.pieces import Written
from onnx_lsp.text.spec.elements import dtype_of, element_of
from onnx_lsp.text.syntax.tree import Callee


class Builder:
    """Puts new nodes at one place, one after the other. Any operator is a method, which returns the node's result.

    An operand is a value, an array, a list of integers, or a number of the type of the values beside it.
    """

    __slots__ = ("_after", "_near", "_next", "graph", "made")

    def __init__(self, graph: Graph, before: Node | None = None, after: Node | None = None) -> None:
        """With neither node, the place is the end of the graph."""
        self.graph, self._next, self._after = graph, before or graph.end, after
        self._near = after or before
        self.made: list[Node] = []

    @property
    def _stem(self) -> str:
        near = self._near
        return next((each.name for each in near.outputs if each), near.operator) if near else "value"

    @classmethod
    def before(cls, node: Node) -> Builder:
        return cls(node.graph, node)

    @classmethod
    def after(cls, node: Node) -> Builder:
        return cls(node.graph, node.next, node)

    @classmethod
    @contextmanager
    def on_trial(cls, node: Node) -> Iterator[Builder]:
        """Gives a builder before the node. What it adds is taken away again, and uses up no names."""
        root, before, names = node.graph.root, node.previous, node.graph.root.names
        root.names = Names(())
        try:
            yield cls.before(node)
        finally:
            root.names = names
            node.graph.prune(value for each in nodes_between(before, node) for value in each.results)

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.value, operator)

    def value(self, operator: str | Callee, /, *operands: Any, name: str = "", **attributes: Any) -> Value:
        """Adds a node with one result, which gets the `name` or a like one."""
        callee = Callee("", operator) if isinstance(operator, str) else operator
        result = self.graph.new_value(name or f"{self._stem}_{callee.name.lower()}")
        self.node(callee, operands, [result], attributes)
        return result

    def node(self, callee: Callee, operands: Any, results: Any, attributes: Any = None) -> Node:
        node = Node(self.graph, new_operation(callee, attributes or {}))
        node.set_inputs([each if isinstance(each, Value) else self._operand(each, operands) for each in operands])
        node.set_outputs(results)
        return self.add(node)

    def add(self, node: Node) -> Node:
        """Puts a node here that is new, or stood elsewhere."""
        self.graph.insert(node, self._next)
        if self._after:
            node.place, node.follows_its_place = (
                self._after.place,
                self._after.slot >= 0 or self._after.follows_its_place,
            )
        self.made.append(node)
        return node

    def _operand(self, given: Any, operands: Sequence[Any]) -> Value:
        if isinstance(given, np.ndarray):
            return self.constant(given)
        if isinstance(given, list | tuple):
            return self.integers(given)
        elements = [each.fact.element for each in operands if isinstance(each, Value) and each]
        element = next((each for each in elements if each != "bool"), elements[0])  # as in Where
        return self.constant(np.array(given, dtype_of(element)))

    def constant(self, array: NDArray[Any], name: str = "") -> Value:
        """Returns an initializer, or in a function a Constant. Equal small ones are made once."""
        graph, name = self.graph, name or f"{self._stem}_constant"
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= SMALL and array.dtype != object else ()
        if (known := graph.shared_constants.get(key)) and (known in graph.initializers or known.readers):
            return known
        if graph.site.is_function:
            value = Builder(graph, graph.end.next).value("Constant", name=name, value=array)
        else:
            value = graph.new_value(name, "initializer")
            value.array, value.is_fixed, graph.initializers[value] = array, True, None
            contents = map(int, array.ravel().tolist()) if key and array.dtype.kind in "iub" else None
            value.assume(Fact("tensor", element_of(array), array.shape, contents))
        if key:
            graph.shared_constants[key] = value
        return value

    def integers(self, numbers: Sequence[int] | int, name: str = "") -> Value:
        return self.constant(np.array(numbers, np.int64), name)

    def literal(self, element: str, numbers: Any, name: str) -> Value:
        """Adds a Constant node of one number or, for a tuple, of a vector."""
        return self.value("Constant", name=name, value=Written(literal_text(element, numbers)))


def nodes_between(before: Node, after: Node) -> list[Node]:
    nodes, node = [], before.next
    while node is not after:
        nodes.append(node)
        node = node.next
    return nodes
