"""The contents of small tensors as numpy arrays of objects, so that rules can move them with numpy."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnx_lsp import limits
from onnx_lsp.graph.shapes import elements
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.elements import Element
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Expr
from onnx_lsp.graph.shapes.facts import Fact, Shape

Array: TypeAlias = NDArray[Any]
_DEEPEST = 16  # well within what every numpy function takes
_MOST_SYMBOLIC = 2 * limits.RANK  # enough for the pads of any tensor


def small(shape: Sequence[Dim] | None) -> tuple[int, ...] | None:
    """The shape, if a tensor of it is small enough to have known contents."""
    if shape is None or len(shape) > _DEEPEST:
        return None
    sizes = tuple(size for size in shape if isinstance(size, int) and size >= 0)
    fits = len(sizes) == len(shape) and math.prod(max(size, 1) for size in sizes) <= limits.KNOWN_ELEMENTS
    return sizes if fits else None


def array_of(fact: Fact) -> Array | None:
    """None for a tensor that is not small. Elements that are not known are UNKNOWN."""
    shape = small(fact.shape)
    if shape is None:
        return None
    if fact.contents is None:
        return np.full(shape, UNKNOWN, object)
    return np.fromiter(fact.contents, object, len(fact.contents)).reshape(shape)


def is_affordable(values: Iterable[Element]) -> bool:
    """Arithmetic on expressions is slow, and shapes need few of them."""
    return sum(isinstance(value, Expr | elements.Ratio) and value is not UNKNOWN for value in values) <= _MOST_SYMBOLIC


def holding(node: Call, shape: Iterable[Dim] | None, values: Iterable[Element], element: str) -> Fact:
    """A tensor with contents that come from the node's operands."""
    contents = tuple(values)
    if not element or not is_affordable(contents) or (contents and all(value is UNKNOWN for value in contents)):
        return Fact("tensor", element, shape)
    symbolic = any(isinstance(value, Expr | elements.Ratio) for value in contents)
    return Fact("tensor", element, shape, contents, sizes=node.sizes if symbolic else frozenset())


def moved(node: Call, shape: Shape, move: Callable[..., Any], operands: Iterable[int] = (0,)) -> Fact:
    """A result of this shape, whose elements `move` picks from the operands' arrays if all are small."""
    facts = [node.fact(operand) for operand in operands]
    if small(shape) is not None and any(fact.contents is not None for fact in facts):
        arrays = list(map(array_of, facts))
        if all(array is not None for array in arrays):
            return holding(node, shape, np.asarray(move(*arrays), object).flat, facts[0].element)
    return Fact("tensor", facts[0].element, shape)


def reshaped(node: Call, shape: Iterable[Dim] | None) -> Fact:
    """The first operand's elements, in the same order."""
    fact = node.fact(0)
    return Fact("tensor", fact.element, shape, fact.contents, fact.extent, sizes=fact.sizes)


def repeated(node: Call, shape: Shape, move: Callable[[Array], Any]) -> Fact:
    """A result in which every element of the first operand occurs, unless it is empty."""
    result = moved(node, shape, move)
    return result if result.contents is not None else result.replace(extent=extent_of(node.fact(0)))


def extent_of(fact: Fact) -> tuple[Dim, Dim] | None:
    """The least and the greatest element of an integer tensor."""
    if not elements.is_integer_type(fact.element) or 0 in (fact.shape or ()):
        return None
    values = [elements.whole(value) for value in fact.contents or ()]
    numbers = [value for value in values if isinstance(value, int)]
    if values and len(numbers) == len(values):
        return min(numbers), max(numbers)
    return (values[0], values[0]) if len(set(values)) == 1 and values[0] is not UNKNOWN else fact.extent
