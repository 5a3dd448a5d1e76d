"""What the rules of the simplifier ask about values."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.graph.live.graph import SMALL, Node, Value
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Expr
from onnx_lsp.graph.shapes.facts import Element, Fact, Shape
from onnx_lsp.text.spec.tensors import tensor_to_array
from onnx_lsp.text.spec.weights import WeightsError

Array = NDArray[Any]


def shape_of(value: Value) -> Shape | None:
    """Returns the shape only if every size is certain."""
    shape = value.fact.shape
    return None if shape is None or UNKNOWN in shape else shape


def have_one_shape(value: Value, other: Value) -> bool:
    ours, theirs = shape_of(value), shape_of(other)
    return ours is not None and theirs is not None and len(ours) == len(theirs) and all(map(dims.same, ours, theirs))


def count_of(value: Value) -> float:
    """Returns the count of its elements, which is infinite unless it is fixed."""
    shape = value.fact.shape
    is_fixed = shape is not None and all(isinstance(size, int) for size in shape)
    return math.prod(shape) if is_fixed else math.inf  # type: ignore[arg-type]


@lru_cache(1 << 12)
def sizes_in(fact: Fact) -> tuple[Element, ...] | None:
    """Returns the contents of a tensor of sizes, indices or flags, if all of them are known."""
    is_whole = fact.kind == "tensor" and fact.element in ("int64", "int32", "bool") and fact.contents is not None
    is_known = is_whole and all(isinstance(each, int | Expr) and each is not UNKNOWN for each in fact.contents or ())
    return fact.contents if is_known else None


def array_of(value: Value, most: float = SMALL) -> Array | None:
    """Returns the numbers of a constant with no more elements than that, if they can be read."""
    try:
        return value.constant if value.is_constant and count_of(value) <= most else None
    except WeightsError:
        return None


def numbers_of(node: Node, position: int, attribute: str) -> list[int] | None:
    """Returns what is an operand from some opset on, and was an attribute before."""
    given = array_of(node.inputs[position]) if node.operand(position) else node.attribute(attribute)
    return None if given is None else [int(each) for each in np.ravel(given)]


def filling_of(node: Node) -> Array | None:
    """Returns the one element that a ConstantOfShape repeats, unless that lies in a file."""
    literal = node.attribute("value")
    return np.zeros(1, np.float32) if literal is None else None if literal.external else tensor_to_array(literal, None)
