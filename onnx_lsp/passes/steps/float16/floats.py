"""The float tensors of a main graph and its bodies: who reads them, and how large the stored ones are."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.text_edits.listings import items_of
from onnx_lsp.text.spec import halves, tensors
from onnx_lsp.text.spec.weights import External, available
from onnx_lsp.text.syntax.tree import Tensor

COPIES = traits.MOVE_ELEMENTS | traits.CASTS


class Stored(NamedTuple):
    """The numbers of an initializer, a Constant or a ConstantOfShape."""

    external: External | None
    array: NDArray[Any] | None  # unless they are external
    sizes: tuple[int, ...]
    low: float  # of the finite ones and 0
    high: float
    is_rewritable: bool

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)


def is_float(value: Value) -> bool:
    fact = value.type
    return fact.kind == "tensor" and fact.element == "float"


class Floats:
    def __init__(self, graph: Graph, ranges: dict[External, tuple[float, float]], *, can_store: bool) -> None:
        """`ranges` keeps the ranges of external weights. Without `can_store`, no such weight can be written anew."""
        self.graph, self._ranges, self.can_store = graph, ranges, can_store
        self.nodes = list(graph.nodes())
        self.operands = {n: {at: v for at, v in enumerate(n.inputs) if is_float(v)} for n in self.nodes}  # by position
        self.results = {node: [value for value in node.outputs if is_float(value)] for node in self.nodes}
        self.read = dict.fromkeys(value for operands in self.operands.values() for value in operands.values())
        self.stored = {value: stored for value in self.read if (stored := self._stored(value))}

    def computed(self, node: Node) -> list[Value]:
        """The operands that its results' numbers come from, but for stored ones."""
        given = self.operands[node].items()
        return [each for at, each in given if each not in self.stored and (node.operator, at) != ("CastLike", 1)]

    def _stored(self, value: Value) -> Stored | None:
        node, literal = value.producer, value.literal
        if node and node.operator == "Cast" and node.input.type.element == "double":
            array = node.input.constant
            doubles = None if array is None else Stored(None, array, array.shape, *_range_of(array), False)
            return doubles if doubles and doubles.magnitude > halves.LARGEST else None
        if node and node.operator in ("Constant", "ConstantOfShape"):
            literal = next((each for each in node.attributes.values() if isinstance(each, Tensor)), None)
        elif literal is None:
            return None
        is_plain = (node is not None or value.is_constant) and not carries_more(value)
        if literal is None or literal.external is None:
            array = tensors.tensor_to_array(literal, None) if literal else value.constant
            array = np.zeros(1, np.float32) if array is None and not value.is_constant else array
            return None if array is None else Stored(None, array, array.shape, *_range_of(array), is_plain)
        if (external := tensors.external_of(literal)) is None:  # it is sparse
            return None
        if external not in self._ranges:
            pieces = available(self.graph.model.environment.weights).pieces(external)
            lows, highs = zip((0.0, 0.0), *(_range_of(np.frombuffer(each, "<f4")) for each in pieces), strict=True)
            self._ranges[external] = min(lows), max(highs)
        return Stored(external, None, tensors.dims_of(literal), *self._ranges[external], is_plain and self.can_store)


def carries_more(value: Value) -> bool:
    """Says whether a `carry` comment changes the numbers that the text shows."""
    site, source = value.graph.site, value.graph.model.source
    if value.producer:
        comments = items_of(source, site, "nodes").beside(value.producer.at)
    elif made := value.graph.model.value(site, value.name).initializer:
        comments = items_of(source, site, made.role).beside(made.item)
    return any(comment.changes_the_model for comment in comments)


def _range_of(array: NDArray[Any]) -> tuple[float, float]:
    low, high = float(array.min(initial=0)), float(array.max(initial=0))
    return (low, high) if math.isfinite(high - low) else _range_of(array[np.isfinite(array)])
