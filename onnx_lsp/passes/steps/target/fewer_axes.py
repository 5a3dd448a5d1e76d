"""Lets a node work at a lower rank, between Reshapes. Those between two such nodes fall away."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Result
from onnx_lsp.passes.steps.expand.search import Way
from onnx_lsp.passes.steps.expand.spelling import at_any_opset, fixed, numbers, reshaped, several, size_of

_ALONG_AN_AXIS = {"ArgMax": 0, "ArgMin": 0, "Concat": 0, "Gather": 0, "Split": 0, **dict.fromkeys(traits.SOFTMAXES, -1)}


def ways_to_fewer_axes(node: Node) -> Iterator[Way]:
    operator = node.operator
    for function, applies in (
        (_one_reshape, operator in traits.RESHAPES),
        (_elementwise, operator in traits.ELEMENTWISE or operator in ("Expand", "PRelu")),
        (_merged_transpose, operator == "Transpose"),
        (_transpose_in_moves, operator == "Transpose"),
        (_along_an_axis, operator in _ALONG_AN_AXIS),
        (_reduction, operator in traits.REDUCTIONS),
        (_slice, operator == "Slice"),
        (_product, operator == "MatMul"),
    ):
        if applies:
            yield Way(at_any_opset(function))


def _shaped(graph: Builder, value: Value, sizes: Sequence[int]) -> Value:
    """Returns the value in this shape, made from whatever it was reshaped from."""
    while (source := value.producer) and source.operator in traits.RESHAPES and source.graph is graph.graph:
        value = source.input
    return reshaped(graph, value, sizes)


def _restored(graph: Builder, value: Value, like: Value) -> Value:
    return reshaped(graph, value, fixed(like.fact.shape))


def _runs(sizes: Sequence[int], keys: Sequence[Hashable]) -> list[list[int]]:
    """Returns the axes that can be merged: neighbours with one key. Those of size 1 are left out."""
    return [list(run) for _, run in groupby((axis for axis, size in enumerate(sizes) if size != 1), keys.__getitem__)]


def _merged(sizes: Sequence[int], runs: Sequence[Sequence[int]]) -> list[int]:
    return [math.prod(sizes[axis] for axis in run) for run in runs]


def _aligned(shapes: Sequence[Sequence[int]], whole: Sequence[int]) -> list[list[int]]:
    """Returns shapes of the lowest rank that are broadcast in the same way."""
    padded = [[1] * (len(whole) - len(shape)) + list(shape) for shape in shapes]
    runs = _runs(whole, [tuple(size == 1 for size in sizes) for sizes in zip(*padded, strict=True)])
    return [_merged(shape, runs) for shape in padded]


def _one_reshape(match: Match, graph: Builder) -> Result:
    node = match.node
    is_chained = node.input.producer is not None and node.input.producer.operator in traits.RESHAPES
    is_plain = node.operator == "Reshape" and node.operand(1).is_constant
    return _shaped(graph, node.input, fixed(node.output.fact.shape)) if is_chained or not is_plain else None


def _elementwise(match: Match, graph: Builder) -> Result:
    node, whole = match.node, fixed(match.node.output.fact.shape)
    if node.operator == "Expand":
        own, wanted = _aligned([fixed(node.input.fact.shape), whole], whole)
        return _restored(graph, graph.Expand(_shaped(graph, node.input, own), wanted), node.output)
    tensors = [each for each in node.inputs if each and each.fact.rank]
    shapes = dict(zip(tensors, _aligned([fixed(each.fact.shape) for each in tensors], whole), strict=True))
    operands = [_shaped(graph, each, shapes[each]) if each in shapes else each for each in node.inputs]
    result = graph.graph.new_value(f"{node.output}_flat")
    Builder.node(graph, node.callee, operands, [result], dict(node.attributes))  # as the graph's own opset has it
    return _restored(graph, result, node.output)


def _permutation(node: Node) -> tuple[list[int], list[int]]:
    """Returns the fewest sizes of a Transpose's operand, and their order in its result."""
    sizes = fixed(node.input.fact.shape)
    order = [axis for axis in node.attribute("perm", reversed(range(len(sizes)))) if sizes[axis] != 1]
    places = {axis: number for number, axis in enumerate(sorted(order))}
    runs = [[axis for _, axis in run] for _, run in groupby(enumerate(order), lambda each: places[each[1]] - each[0])]
    return _merged(sizes, sorted(runs)), [sorted(runs).index(run) for run in runs]


def _merged_transpose(match: Match, graph: Builder) -> Result:
    sizes, order = _permutation(match.node)
    operand = _shaped(graph, match.node.input, sizes)
    return _restored(graph, graph.Transpose(operand, perm=order) if order[1:] else operand, match.node.output)


def _transpose_in_moves(match: Match, graph: Builder) -> Result:
    """Each move brings one axis to its place, and has four axes: what is settled, what is passed, it, and the rest."""
    (sizes, order), result = _permutation(match.node), match.node.input
    axes = list(range(len(sizes)))
    for place, axis in enumerate(order):
        if (at := axes.index(axis)) != place:
            runs = [axes[:place], axes[place:at], [axis], axes[at + 1 :]]
            present = [number for number, run in enumerate(runs) if run]
            operand = _shaped(graph, result, _merged(sizes, [runs[number] for number in present]))
            result = graph.Transpose(
                operand, perm=[present.index(number) for number in (0, 2, 1, 3) if number in present]
            )
            axes.insert(place, axes.pop(at))
    return _shaped(graph, result, fixed(match.node.output.fact.shape))


def _around(graph: Builder, value: Value, axis: int) -> Value:
    """Returns the value with three axes, of which that one is the second."""
    sizes = fixed(value.fact.shape)
    axis %= len(sizes)
    return _shaped(graph, value, [math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])])


def _along_an_axis(match: Match, graph: Builder) -> Result:
    node, operator = match.node, match.node.operator
    axis = node.attribute("axis", _ALONG_AN_AXIS[operator])
    if operator in traits.SOFTMAXES:
        axis = node.attribute("axis", -1 if node.graph.opset >= 13 else 1)
        sizes = fixed(node.input.fact.shape)
        if node.graph.opset < 13 or axis in (-1, len(sizes) - 1):  # it works on all the axes from there on
            rows = _shaped(graph, node.input, [math.prod(sizes[:axis]), math.prod(sizes[axis:])])
            return _restored(graph, graph.value(operator, rows, axis=-1), node.output)
    operands: list[object] = [_around(graph, each, axis) for each in node.inputs[: None if operator == "Concat" else 1]]
    if operator == "Gather":
        operands.append(_shaped(graph, node.inputs[1], [math.prod(fixed(node.inputs[1].fact.shape))]))
    elif operator == "Split":
        operands.append([size_of(each, axis) for each in node.outputs])
    attributes = {name: value for name, value in node.attributes.items() if name != "num_outputs"} | {"axis": 1}
    results = several(graph, operator, len(node.outputs), operands, attributes)
    return [_restored(graph, result, like) for result, like in zip(results, node.outputs, strict=True)]


def _reduction(match: Match, graph: Builder) -> Result:
    node, sizes = match.node, fixed(match.node.input.fact.shape)
    given = numbers(node, 1, "axes") or range(0 if node.attribute("noop_with_empty_axes") else len(sizes))
    axes = {axis % len(sizes) for axis in given}
    runs = _runs(sizes, [axis in axes for axis in range(len(sizes))])
    merged, reduced = _merged(sizes, runs), [at for at, run in enumerate(runs) if run[0] in axes]
    if not reduced:  # some reductions change even a single element
        merged, reduced = [*merged, 1], [len(merged)]
    return _restored(graph, graph.value(node.operator, _shaped(graph, node.input, merged), reduced), node.output)


def _slice(match: Match, graph: Builder) -> Result:
    node, result = match.node, match.node.input
    starts, ends, sizes = numbers(node, 1, "starts"), numbers(node, 2, "ends"), fixed(result.fact.shape)
    axes, steps = numbers(node, 3, "axes") or range(len(starts)), numbers(node, 4) or [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        sizes[axis] = size_of(node.output, axis)
        result = reshaped(graph, graph.Slice(_around(graph, result, axis), [start], [end], [1], [step]), sizes)
    return result


def _product(match: Match, graph: Builder) -> Result:
    node = match.node
    shapes = [fixed(each.fact.shape) for each in node.inputs]
    if min(map(len, shapes)) < 2:
        return None
    batches = _aligned([shape[:-2] for shape in shapes], fixed(node.output.fact.shape)[:-2])
    triples = zip(node.inputs, batches, shapes, strict=True)
    operands = [_shaped(graph, value, [*batch, *shape[-2:]]) for value, batch, shape in triples]
    return _restored(graph, graph.MatMul(*operands), node.output)
