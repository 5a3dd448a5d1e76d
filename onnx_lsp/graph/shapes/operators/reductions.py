"""Reductions, running totals and losses."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate

from onnx_lsp.graph.shapes import contents, dims, elements, folding, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.elements import Element
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Fact, Shape
from onnx_lsp.graph.shapes.registry import operator

_FOLDS = {
    "ReduceSum": folding.add,
    "ReduceProd": folding.multiply,
    "ReduceMin": folding.minimum,
    "ReduceMax": folding.maximum,
}


@operator(*_FOLDS, "ReduceMean", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare")
def reduction(node: Call) -> Fact | Shape | None:
    entries, source = operands.listed(node, "axes", 1)
    keep, axes = node.attribute("keepdims") == 1, operands.numbers(entries)
    if axes == () and operands.flag(node, "noop_with_empty_axes"):
        return node.shape(0)
    if axes == () and not keep and node.maybe_shape(0) is None:
        return ()
    shape = node.shape(0)
    if axes is None:
        if keep:
            return tuple(1 if size == 1 else UNKNOWN for size in shape)
        return (UNKNOWN,) * (len(shape) - 1) if entries and len(entries) == 1 and shape else None
    if not shape and axes and node.version < (12 if node.operator in ("ReduceMin", "ReduceMax") else 11):
        operands.tolerate(node, f"`axes` is {operands.bracketed(axes)}, but {node.describe(0)}", source, 0)
        axes = ()
    reduced = {node.axis(axis, len(shape), 0, source) for axis in axes} or set(range(len(shape)))
    result = tuple(1 if axis in reduced else size for axis, size in enumerate(shape) if keep or axis not in reduced)
    fact, fold = node.fact(0), _FOLDS.get(node.operator)
    if fold and fact.contents and dims.product(result) == 1 and elements.is_integer_type(fact.element):
        total = reduce(lambda a, b: elements.convert(fold(node, a, b), fact.element), fact.contents)
        return contents.holding(node, result, [total], fact.element)
    if node.operator == "ReduceProd" and fact.shape == (0,):
        return contents.holding(node, result, [elements.convert(1, fact.element)], fact.element)
    return result


@operator("ArgMax", "ArgMin")
def arg_extreme(node: Call) -> Shape:
    shape = node.shape(0)
    if not shape and node.version < 11:
        operands.tolerate(node, operands.needs(node, 0, "have rank 1 or more"), 0)
        return shape
    axis = operands.axis_of(node, len(shape))
    operands.require_filled(node, 0, shape[axis : axis + 1], f"an element to choose on axis {axis}")
    return operands.replaced(shape, axis, *((1,) if node.attribute("keepdims") == 1 else ()))


@operator("CumSum", "CumProd")
def running(node: Call) -> Fact | Shape:
    plain = not (operands.one_of(node, "exclusive") + operands.one_of(node, "reverse"))
    axis = operands.scalar(node, 1)
    shape, fact = operands.shape_of_rank(node, 0, 1), node.fact(0)
    if isinstance(axis, int):
        node.axis(axis, len(shape), 0, 1)
    if not (plain and len(shape) == 1 and fact.contents and elements.is_integer_type(fact.element)):
        return shape
    fold = folding.add if node.operator == "CumSum" else folding.multiply

    def step(total: Element, value: Element) -> Element:
        return elements.convert(fold(node, total, value), fact.element)

    return contents.holding(node, shape, accumulate(fact.contents, step), fact.element)


@operator("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(node: Call) -> list[Shape | None]:
    reduced = node.attribute("reduction") != "none"
    if node.maybe_shape(0) is None:
        return [() if reduced else node.maybe_shape(1)]
    scores = operands.shape_of_rank(node, 0, 2)
    labels = operands.require_shape(node, 1, operands.replaced(scores, 1), "that of the scores, without the classes")
    (weights,) = node.shape(2, rank=1)
    if node.version >= 22:
        operands.require_shape(node, 2, scores[1:2], "a weight for each class")
    elif dims.differ(weights, scores[1]):
        node.warn(operands.needs(node, 2, f"hold a weight for each of the {show(scores[1])} classes"), 0, 2)
    for label in dict.fromkeys(node.maybe_contents(1) or ()):
        if isinstance(label, int) and label != node.attribute("ignore_index"):
            operands.require_index(node, label, scores[1], f"the class axis of {node.name(0)}", 1)
            operands.require_index(node, label, weights, node.name(2), 1)
    return [() if reduced else labels, scores]
