"""The float tensors of a main graph and its bodies: who reads them, and how large the stored ones are."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.editing.listings import items_of
from onnx_lsp.model.handles import Model, NodeHandle, Use, Value
from onnx_lsp.spec import halves, tensors, traits
from onnx_lsp.spec.weights import External, available
from onnx_lsp.syntax.sites import DeclarationRole, Site
from onnx_lsp.syntax.tree import Tensor

COPIES = traits.MOVE_ELEMENTS | {"Cast", "CastLike"}


class Stored(NamedTuple):
    """The numbers of an initializer, a Constant or a ConstantOfShape."""

    literal: Tensor | None  # None for `value_float`, `value_floats`, and a fill that is left out
    start: int  # of the literal
    external: External | None
    array: NDArray[Any] | None  # unless they are external
    low: float  # of the finite ones and 0
    high: float
    is_rewritable: bool

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tensors.dims_of(self.literal) if self.literal else getattr(self.array, "shape", ())


def is_float(value: Value) -> bool:
    fact = value.type
    return fact.kind == "tensor" and fact.element == "float"


class Floats:
    def __init__(self, model: Model, *, can_store: bool) -> None:
        """Without `can_store`, external numbers cannot be written anew."""
        self.model, self.can_store = model, can_store
        self.nodes = list(_in_order(model, model.top_level[0]))
        self.operands: dict[NodeHandle, dict[int, Value]] = {}  # by position
        self.results: dict[NodeHandle, list[Value]] = {}
        self.uses: dict[Value, list[Use]] = defaultdict(list)
        self.stored: dict[Value, Stored] = {}
        for node in self.nodes:
            self.operands[node] = {at: value for at, value in enumerate(node.inputs) if value.name and is_float(value)}
            self.results[node] = list(filter(is_float, node.outputs))
            for at, value in self.operands[node].items():
                self.uses[value].append(Use(node, at))
        for value in self.uses:
            if stored := self._stored(value):
                self.stored[value] = stored

    def computed(self, node: NodeHandle) -> list[Value]:
        """The operands that its results' numbers come from, but for stored ones."""
        given = self.operands[node].items()
        return [each for at, each in given if each not in self.stored and (node.operator, at) != ("CastLike", 1)]

    def _stored(self, value: Value) -> Stored | None:
        node, site, source = value.producer, value.site, self.model.source
        literal: object
        if node and node.operator in ("Constant", "ConstantOfShape"):
            attributes, comments = node.syntax.operation.attributes, items_of(source, site, "nodes").beside(node.at)
            literal = attributes[0].values[0] if attributes and attributes[0].kind == "tensor" else None
            start = site.attribute_start(node.at, 0) + attributes[0].spans[0].start if literal else 0
        elif node and node.operator == "Cast" and node.input.type.element == "double":
            array = node.input.constant
            doubles = None if array is None else Stored(None, 0, None, array, *_range_of(array), False)
            return doubles if doubles and doubles.magnitude > halves.LARGEST else None
        elif made := value.initializer:
            role: DeclarationRole = "inputs" if made.role == "inputs" else "values"
            literal, start = site.declarations(role)[made.item].tensor, site.declaration_start(role, made.item)
            comments = items_of(source, site, role).beside(made.item)
        else:
            return None
        is_plain = (node is not None or value.is_constant) and not any(
            comment.changes_the_model for comment in comments
        )
        if not isinstance(literal, Tensor):
            array = value.constant if value.is_constant else np.zeros(1, np.float32)
            return None if array is None else Stored(None, 0, None, array, *_range_of(array), is_plain)
        if literal.external is None:
            array = tensors.tensor_to_array(literal, None)
            return Stored(literal, start, None, array, *_range_of(array), is_plain)
        if (external := tensors.external_of(literal)) is None:  # it is sparse
            return None
        pieces = available(self.model.environment.weights).pieces(external)
        lows, highs = zip((0.0, 0.0), *(_range_of(np.frombuffer(piece, "<f4")) for piece in pieces), strict=True)
        return Stored(literal, start, external, None, min(lows), max(highs), is_plain and self.can_store)


def _in_order(model: Model, site: Site) -> Iterator[NodeHandle]:
    for node in model.nodes_of(site):
        for body in node.bodies:
            yield from _in_order(model, body)
        yield node


def _range_of(array: NDArray[Any]) -> tuple[float, float]:
    low, high = float(array.min(initial=0)), float(array.max(initial=0))
    return (low, high) if math.isfinite(high - low) else _range_of(array[np.isfinite(array)])
