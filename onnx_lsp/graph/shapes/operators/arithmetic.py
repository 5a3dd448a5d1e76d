"""Arithmetic, comparison and logic: operators that broadcast, and that compute on known contents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from onnx_lsp.graph.shapes import contents, dims, elements, folding, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.elements import Element
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, doubtful, tensor
from onnx_lsp.graph.shapes.registry import operator

_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")


@operator("Add", "Sub", "Mul", "Div", "Pow", "Mod", "And", "Or", "Xor", *_COMPARISONS)
@operator("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat")
def binary(node: Call) -> Fact:
    if node.operator in ("Div", "Mod"):
        _check_division(node)
    element = "bool" if node.operator in _COMPARISONS else node.fact(0).element
    shape: Shape | None
    if "broadcast" in node.schema.attributes:
        shape = _legacy_broadcast(node)
        if node.attribute("broadcast"):  # its alignment is not numpy's
            return tensor(shape, element=element)
    else:
        shape = broadcast_all(node)
    result = _folded(node, shape, element, folding.BINARY.get(node.operator))
    if result.contents is None:
        return result.replace(extent=_shifted_extent(node))
    if node.sizes and node.operator in ("Add", "Mul", "Div") and _operands_are_sizes(node):
        return result.replace(sizes=result.sizes | doubtful(result.contents))
    return result


def _operands_are_sizes(node: Call) -> bool:
    values = (value for operand in (0, 1) for value in node.maybe_contents(operand) or (UNKNOWN,))
    return all(node.at_most(0, elements.whole(value)) for value in values)


def _check_division(node: Call) -> None:
    element = node.fact(0).element
    is_integer = elements.is_integer_type(element)
    if (
        node.operator == "Mod"
        and not operands.one_of(node, "fmod")
        and element
        and not is_integer
        and node.version < 28
    ):
        blame = ("fmod",) if node.has_attribute("fmod") else ()
        node.fail(
            f"before opset 28, Mod of {element} values needs `fmod = 1`", *blame, code="attribute-value", opset=28
        )
    if is_integer and 0 in (node.maybe_contents(1) or ()) and 0 not in (node.maybe_shape(0) or ()):
        node.fail(f"{node.operator} divides integers by zero: {node.name(1)} holds a 0", 1, code="operand-value")


def broadcast_all(node: Call, chosen: Sequence[int] = ()) -> Shape | None:
    """Operands of unknown rank make the result's rank unknown, but the others must still fit together."""
    result: Shape = ()
    seen: list[int] = []
    chosen = chosen or range(len(node.inputs))
    for operand in chosen:
        if (shape := node.maybe_shape(operand)) is None:
            continue
        if seen and shape != result:
            earlier = node.fact(seen[0]) if len(seen) == 1 else operands.bracketed(result)
            message = f"{node.operator} cannot broadcast {earlier} with {node.fact(operand)}"
            shape = node.broadcast(result, shape, message, *seen[-2:], operand)
        result = shape
        seen.append(operand)
    return result if len(seen) == len(chosen) else None


def _legacy_broadcast(node: Call) -> Shape:
    """Before opset 7, the second operand is stretched only on request, and may be aligned at an axis."""
    shape = node.shape(0)
    if not node.attribute("broadcast"):
        return operands.require_shape(node, 1, shape, "before opset 7, only `broadcast = 1` stretches it")
    other = node.maybe_shape(1)
    if other and dims.product(other) != 1:
        start = operands.axis_of(node, len(shape)) if node.has_attribute("axis") else max(len(shape) - len(other), 0)
        node.require_broadcast(1, shape[start : start + len(other)], 0)
    return shape


def _folded(node: Call, shape: Shape | None, element: str, fold: Callable[..., Element] | None) -> Fact:
    facts = [node.fact(operand) for operand in range(len(node.inputs))]
    sizes = contents.small(shape)
    if fold is None or sizes is None or not elements.is_tracked(element) or all(f.contents is None for f in facts):
        return tensor(shape, element=element)
    arrays = [array for array in map(contents.array_of, facts) if array is not None]
    if len(arrays) < len(facts):
        return tensor(shape, element=element)
    rows = list(zip(*(np.broadcast_to(array, sizes).flat for array in arrays), strict=True))
    if not contents.is_affordable(value for row in set(rows) for value in row):
        return tensor(shape, element=element)
    results = {row: elements.convert(fold(node, *row), element) for row in set(rows)}
    return contents.holding(node, shape, map(results.__getitem__, rows), element)


def _shifted_extent(node: Call) -> tuple[Dim, Dim] | None:
    """Index tensors keep their extent when one number is added to, or multiplies, all elements."""
    left, right = contents.extent_of(node.fact(0)), contents.extent_of(node.fact(1))
    if not left or not right or (left[0] != left[1] and right[0] != right[1]):
        return None
    if node.operator == "Add":
        ends = left[0] + right[0], left[1] + right[1]
    elif node.operator == "Sub":
        ends = left[0] - right[1], left[1] - right[0]
    elif node.operator == "Mul" and dims.at_most(0, left[0]) and dims.at_most(0, right[0]):
        ends = left[0] * right[0], left[1] * right[1]
    else:
        return None
    return (
        ends if all(end is not UNKNOWN and elements.convert(end, node.fact(0).element) == end for end in ends) else None
    )


@operator("Min", "Max", "Sum", "Mean")
def variadic(node: Call) -> Fact:
    operands.require_all_given(node)
    if node.version < 8:
        shape = node.shape(0)
        for operand in range(1, len(node.inputs)):
            shape = operands.require_shape(node, operand, shape, "it broadcasts from opset 8 on")
    pair = folding.BINARY.get(node.operator)
    element = node.fact(0).element

    def fold(node: Call, *values: Element) -> Element:
        return reduce(lambda a, b: elements.convert(pair(node, a, b), element), values) if pair else UNKNOWN

    return _folded(node, broadcast_all(node), element, fold)


@operator("Where")
def where(node: Call) -> Fact:
    return _folded(node, broadcast_all(node), node.fact(1).element or node.fact(2).element, folding.where)


@operator("Neg", "Abs", "Not", "Floor", "Ceil", "Round", "Sqrt", "Reciprocal", "Relu", "Sign")
def unary(node: Call) -> Fact:
    return _folded(node, node.maybe_shape(0), node.fact(0).element, folding.UNARY[node.operator])


@operator("Clip")
def clip(node: Call) -> Fact:
    bounds = [operands.scalar(node, operand) for operand in (1, 2)]
    fact = node.fact(0)
    if fact.contents is None or node.version < 11:
        return tensor(fact.shape)

    def clipped(value: Element) -> Element:
        value = folding.maximum(node, value, bounds[0]) if node.has(1) else value
        return elements.convert(folding.minimum(node, value, bounds[1]) if node.has(2) else value, fact.element)

    return contents.holding(node, fact.shape, map(clipped, fact.contents), fact.element)


@operator("PRelu")
def prelu(node: Call) -> Shape | None:
    shape, slope = node.shape(0), node.maybe_shape(1)
    if slope is None or node.version < 7:  # then a slope may also have one entry for each channel
        return shape
    message = operands.needs(node, 1, f"broadcast to {operands.bracketed(shape)}")
    result = node.broadcast(shape, slope, message, 0, 1)
    if len(result) > len(shape) or any(map(dims.differ, result, shape)):
        node.warn(f"{message}; onnxruntime stretches the input instead", 0, 1)
        return None
    return result
