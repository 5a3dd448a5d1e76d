"""Spellings of products, reductions, normalisations and quantisers."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Result
from onnx_lsp.graph.shapes import dims
from onnx_lsp.passes.steps.expand.spelling import fixed, floats, numbers, rank_of, reshaped, size_of, spelling
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_LAST = "float[2,3,4] x, int64[1] last = {-1}"
_CHANNELS = "float[n,2,3] x, float[2] s = {1, 2}, float[2] b = {0, 1}"
_CODES = ("int8", "uint8", "int16", "uint16")


@spelling(
    "y = Gemm <...> (a, b, ...)",
    example="float[n,3] a, float[4,3] b, float[4] c -> y = Gemm <transB = 1, alpha = 2.0, beta = 0.5> (a, b, c)",
)
def product_and_sum(match: Match, graph: Builder) -> Result:
    node, (alpha, beta) = match.node, (match.node.attribute(name, 1.0) for name in ("alpha", "beta"))
    if (alpha, beta) != (1, 1):
        floats(match["a"])
    pairs = (("a", "transA"), ("b", "transB"))
    result = graph.MatMul(
        *(graph.Transpose(match[v], perm=[1, 0]) if node.attribute(t) else match[v] for v, t in pairs)
    )
    result = result if alpha == 1 else graph.Mul(result, alpha)
    if not node.operand(2) or not beta:
        return result
    return graph.Add(result, node.inputs[2] if beta == 1 else graph.Mul(node.inputs[2], beta))


@spelling("y = MatMul (a, b)", example="float[n,2,3] a, float[3,4] b")
def product_of_rows(match: Match, graph: Builder) -> Result:
    a, b = match["a"], match["b"]
    if rank_of(b) != 2 or rank_of(a) < 2:
        return None
    if rank_of(a) == 2:
        return graph.Gemm(a, b)
    return reshaped(graph, graph.Gemm(graph.Reshape(a, [-1, size_of(a, -1)]), b), match["y"].fact.shape or ())


@spelling(
    "y = Einsum <...> (a, b)", example='float[2,3,4] a, float[5,2,4] b -> y = Einsum <equation = "bik,jbk->jbi"> (a, b)'
)
def contraction(match: Match, graph: Builder) -> Result:
    given, arrow, wanted = match.node.attribute("equation").replace(" ", "").partition("->")
    left, right = given.split(",")
    shapes = [match[name].fact.shape or () for name in "ab"]
    is_plain = all(len(set(each)) == len(each) == len(shape) for each, shape in zip((left, right), shapes, strict=True))
    if not arrow or not is_plain or "." in given or not set(left) ^ set(right) <= set(wanted):
        return None
    sizes = dict(zip(left + right, [*shapes[0], *shapes[1]], strict=True))
    if not all(
        dims.same(sizes[c], size) for c, size in zip(left, shapes[0], strict=True) if c in right
    ):  # or broadcast
        return None
    batch, summed = ([c for c in left if c in right and (c in wanted) == is_kept] for is_kept in (True, False))
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]

    def matrices(value: Value, letters: str, *sides: list[str]) -> Value:
        moved = _transposed(graph, value, [letters.index(c) for group in (batch, *sides) for c in group])
        if all(len(side) == 1 for side in sides):
            return moved
        return graph.Reshape(
            moved, [0] * len(batch) + [math.prod(fixed(tuple(map(sizes.__getitem__, s)))) for s in sides]
        )

    product = graph.MatMul(matrices(match["a"], left, rows, summed), matrices(match["b"], right, summed, columns))
    if (len(rows), len(columns)) != (1, 1):
        product = graph.Reshape(product, [0] * len(batch) + fixed(tuple(sizes[c] for c in (*rows, *columns))))
    return _transposed(graph, product, [[*batch, *rows, *columns].index(letter) for letter in wanted])


def _transposed(graph: Builder, value: Value, order: list[int]) -> Value:
    return value if order == sorted(order) else graph.Transpose(value, perm=order)


@spelling("y = GlobalAveragePool|GlobalMaxPool (x)", example="float[n,2,3,4] x")
def reduced_image(match: Match, graph: Builder) -> Result:
    operator = "ReduceMax" if match.node.operator == "GlobalMaxPool" else "ReduceMean"
    return graph.value(operator, match["x"], list(range(2, rank_of(match["x"]))))


@spelling("y = GlobalAveragePool|GlobalMaxPool (x)", example="float[n,2,3,4] x")
def one_window(match: Match, graph: Builder) -> Result:
    kernel = [size_of(match["x"], axis) for axis in range(2, rank_of(match["x"]))]
    return graph.value(match.node.operator.removeprefix("Global"), match["x"], kernel_shape=kernel)


@spelling("y = GlobalLpPool <...> (x)", example="float[n,2,3,4] x -> y = GlobalLpPool (x)")
def norm_of_an_image(match: Match, graph: Builder) -> Result:
    power, axes = match.node.attribute("p", 2), list(range(2, rank_of(match["x"])))
    return graph.value(f"ReduceL{power}", match["x"], axes) if power in (1, 2) else None


def _along_the_same_axes(graph: Builder, node: Node, operator: str, operand: Value) -> Value:
    """Adds another reduction along the node's own axes."""
    axes = node.operand(1) or numbers(node, 1, "axes")
    kept = {name: node.attribute(name) for name in ("keepdims", "noop_with_empty_axes") if name in node.attributes}
    return graph.value(operator, operand, *([axes] if axes else []), **kept)


@spelling("y = ReduceMin|ReduceMax <...> (x, ...)", example=f"{_LAST} -> y = ReduceMin <keepdims = 0> (x, last)")
def other_extreme_of_all(match: Match, graph: Builder) -> Result:
    other = "ReduceMax" if match.node.operator == "ReduceMin" else "ReduceMin"
    return graph.Neg(_along_the_same_axes(graph, match.node, other, graph.Neg(floats(match["x"]))))


def _count_of_reduced(node: Node) -> int:
    axes = numbers(node, 1, "axes") or range(0 if node.attribute("noop_with_empty_axes") else rank_of(node.input))
    if not (count := math.prod(size_of(floats(node.input), axis) for axis in axes)) or "16" in node.input.fact.element:
        raise OnnxLspError("its operand is empty, or of a type in which a sum may overflow")
    return count


@spelling("y = ReduceMean <...> (x, ...)", example=f"{_LAST} -> y = ReduceMean (x, last)")
def mean_by_a_sum(match: Match, graph: Builder) -> Result:
    return graph.Div(_along_the_same_axes(graph, match.node, "ReduceSum", match["x"]), _count_of_reduced(match.node))


@spelling("y = ReduceSum <...> (x, ...)", example=f"{_LAST} -> y = ReduceSum (x, last)", group="approximation")
def sum_by_a_mean(match: Match, graph: Builder) -> Result:
    """A sum of whole numbers may come out just beside one."""
    return graph.Mul(_along_the_same_axes(graph, match.node, "ReduceMean", match["x"]), _count_of_reduced(match.node))


@spelling("y = ReduceLogSumExp <...> (x, ...)", example=f"{_LAST} -> y = ReduceLogSumExp <keepdims = 0> (x, last)")
def log_of_a_sum(match: Match, graph: Builder) -> Result:
    """onnx's definition does not take the greatest element out first, so its exponentials leave the range."""
    node, x = match.node, floats(match["x"])
    axes = numbers(node, 1, "axes") or list(range(0 if node.attribute("noop_with_empty_axes") else rank_of(x)))
    if not axes or x.fact.element == "bfloat16":
        return None if axes else x
    largest = float(np.finfo(dtype_of(x.fact.element)).max)
    top = graph.Clip(graph.ReduceMax(x, axes), -largest, largest)
    result = graph.Add(graph.Log(graph.ReduceSum(graph.Exp(graph.Sub(x, top)), axes)), top)
    return result if node.attribute("keepdims", 1) else graph.Squeeze(result, axes)


@spelling("y = Softmax|LogSoftmax <...> (x)", example="float[2,3,4] x -> y = LogSoftmax <axis = 1> (x)")
def softmax(match: Match, graph: Builder) -> Result:
    """Before opset 13 it spans all the axes from its own on, and onnx does not define that."""
    node, x, is_old = match.node, match["x"], graph.graph.opset < 13
    axis = node.attribute("axis", 1 if is_old else -1)
    axes = list(range(axis % rank_of(x), rank_of(x))) if is_old and axis != -1 else [axis]
    shifted = graph.Sub(x, graph.ReduceMax(x, axes))
    total = graph.ReduceSum(raised := graph.Exp(shifted), axes)
    return graph.Div(raised, total) if node.operator == "Softmax" else graph.Sub(shifted, graph.Log(total))


@spelling("y = ArgMin|ArgMax <...> (x)", example="float[3,4] x -> y = ArgMin <axis = 1> (x)")
def place_of_the_other_extreme(match: Match, graph: Builder) -> Result:
    other = "ArgMax" if match.node.operator == "ArgMin" else "ArgMin"
    return graph.value(other, graph.Neg(floats(match["x"])), **match.node.attributes)


@spelling("y = CumSum <...> (x, axis)", example="float[n,4,2] x, int64 a = {1} -> y = CumSum <exclusive = 1> (x, a)")
def running_sum(match: Match, graph: Builder) -> Result:
    """Each round adds what lies twice as far back, so a length of 1,024 takes ten."""
    node, result, (axis,) = match.node, match["x"], numbers(match.node, 1)
    length, rank, is_reversed = size_of(result, axis), rank_of(result), node.attribute("reverse")

    def shifted(value: Value, by: int) -> Value:
        pads = [0] * 2 * rank
        pads[axis % rank + rank * bool(is_reversed)] = by
        return graph.Pad(graph.Slice(value, [by if is_reversed else 0], [length if is_reversed else -by], [axis]), pads)

    result = shifted(result, 1) if node.attribute("exclusive") and length else result
    for power in range(max(length - 1, 0).bit_length()):
        result = graph.Add(result, shifted(result, 1 << power))
    return result


def _along(graph: Builder, value: Value, axis: int, rank: int) -> Value:
    """Returns a vector in the shape in which it is broadcast along one axis."""
    if value.fact.shape == (1,):
        return graph.Reshape(value, [])
    trailing = rank - 1 - axis % max(rank, 1)
    return graph.Reshape(value, [-1] + [1] * trailing) if rank_of(value) and trailing else value


@spelling(
    "y = BatchNormalization <...> (x, s, b, m, v)", example=f"{_CHANNELS} -> y = BatchNormalization (x, s, b, b, s)"
)
def scale_and_shift(match: Match, graph: Builder) -> Result:
    node, x = match.node, match["x"]
    if node.outputs[1:] or node.attribute("training_mode") or len({each.fact.element for each in node.inputs}) > 1:
        return None
    if not node.attribute("spatial", 1):  # its statistics are then for each element
        return None
    scale = graph.Div(match["s"], graph.Sqrt(graph.Add(match["v"], node.attribute("epsilon", 1e-5))))
    shift = graph.Sub(match["b"], graph.Mul(match["m"], scale))
    return graph.Add(graph.Mul(x, _along(graph, scale, 1, rank_of(x))), _along(graph, shift, 1, rank_of(x)))


def normalized(graph: Builder, x: Value, axes: list[int], epsilon: float, *, is_centred: bool = True) -> list[Value]:
    """Returns the operand at a variance of 1, with its mean and its deviation. Halves are computed in float."""
    is_narrow = "float16" in x.fact.element
    wide = graph.Cast(x, to=TensorProto.FLOAT) if is_narrow else x
    mean = graph.ReduceMean(wide, axes) if is_centred else OMITTED
    centred = graph.Sub(wide, mean) if mean else wide
    deviation = graph.Sqrt(graph.Add(graph.ReduceMean(graph.Pow(centred, 2), axes), epsilon))
    unit = graph.Div(centred, deviation)
    return [graph.Cast(unit, to=ELEMENT_TYPES[x.fact.element]) if is_narrow else unit, mean, deviation]


@spelling("y = InstanceNormalization <...> (x, s, b)", example=f"{_CHANNELS} -> y = InstanceNormalization (x, s, b)")
def instance_normalization(match: Match, graph: Builder) -> Result:
    rank = rank_of(match["x"])
    unit, *_ = normalized(graph, match["x"], list(range(2, rank)), match.node.attribute("epsilon", 1e-5))
    return graph.Add(graph.Mul(unit, _along(graph, match["s"], 1, rank)), _along(graph, match["b"], 1, rank))


@spelling(
    "y = LayerNormalization <...> (x, scale, ...)",
    example="float[2,3,4] x, float[3,4] scale, float[4] bias -> y = LayerNormalization <axis = 1> (x, scale, bias)",
)
def layer_normalization(match: Match, graph: Builder) -> Result:
    """onnx's definition subtracts the square of the mean from the mean of the squares, and those cancel."""
    node, rank = match.node, rank_of(match["x"])
    axes = list(range(node.attribute("axis", -1) % rank - rank, 0))
    unit, mean, deviation = normalized(graph, match["x"], axes, node.attribute("epsilon", 1e-5))
    scaled = graph.Mul(unit, match["scale"])
    result = graph.Add(scaled, node.inputs[2]) if node.operand(2) else scaled
    statistics = (mean, graph.Reciprocal(deviation)) if any(node.outputs[1:]) else ()
    return [result, *(graph.Cast(each, to=node.attribute("stash_type", 1)) for each in statistics)]


@spelling("y = LpNormalization <...> (x)", example="float[n,4] x -> y = LpNormalization <p = 1> (x)")
def unit_vectors(match: Match, graph: Builder) -> Result:
    norm = graph.value(f"ReduceL{match.node.attribute('p', 2)}", match["x"], [match.node.attribute("axis", -1)])
    return graph.Where(graph.Equal(norm, 0), norm, graph.Div(match["x"], norm))


def _coding(graph: Builder, node: Node, to: int) -> tuple[Value, Value] | None:
    """Returns the scale and the zero point of a quantiser, ready to be broadcast, unless it works in blocks."""
    if node.attribute("block_size") or node.inputs[1].fact.element != "float":
        return None
    axis, rank, zero = node.attribute("axis", 1), rank_of(node.input), node.operand(2)
    is_zero = not zero or set(zero.fact.contents or [1]) == {0}
    return _along(graph, node.inputs[1], axis, rank), OMITTED if is_zero else _along(
        graph, graph.Cast(zero, to=to), axis, rank
    )


@spelling(
    "y = DequantizeLinear <...> (x, scale, ...)",
    example="int8[2,3] x, float[2] s = {0.5, 2}, int8[2] z = {1, -2} -> y = DequantizeLinear <axis = 0> (x, s, z)",
)
def dequantized(match: Match, graph: Builder) -> Result:
    is_plain = match["x"].fact.element in (*_CODES, "int32") and match["y"].fact.element == "float"
    if not is_plain or not (coding := _coding(graph, match.node, TensorProto.FLOAT)):
        return None
    codes = graph.Cast(match["x"], to=TensorProto.FLOAT)
    return graph.Mul(graph.Sub(codes, coding[1]) if coding[1] else codes, coding[0])


@spelling(
    "y = QuantizeLinear <...> (x, scale, ...)",
    example="float[2,3] x, float[3] s = {0.5, 2, 0.01}, int8[3] z = {1, -2, 0} -> y = QuantizeLinear (x, s, z)",
)
def quantized(match: Match, graph: Builder) -> Result:
    element = match["y"].fact.element
    is_plain = element in _CODES and match["x"].fact.element == "float"
    if not is_plain or not (coding := _coding(graph, match.node, TensorProto.FLOAT)):
        return None
    codes, span = graph.Round(graph.Div(match["x"], coding[0])), np.iinfo(dtype_of(element))
    codes = graph.Add(codes, coding[1]) if coding[1] else codes
    return graph.Cast(graph.Clip(codes, span.min, span.max), to=ELEMENT_TYPES[element])


@spelling(
    "y = ConvInteger|MatMulInteger <...> (a, b, ...)",
    example="float[1,1,4,4] x, int8[1,1,2,2] w = {-127, 40, 3, 90}, int8 z = {2} -> "
    "q, s, p = DynamicQuantizeLinear (x) y = ConvInteger (q, w, p, z)",
)
def unsigned_codes(match: Match, graph: Builder) -> Result:
    """Codes and their zero point may both be 128 higher."""
    node = match.node
    operands = [node.operand(at) for at in range(4)]
    if not (signed := [at for at in (0, 1) if operands[at].fact.element == "int8"]):
        return None
    for at in (*signed, *(at + 2 for at in signed)):
        wide = graph.Add(graph.Cast(operands[at], to=TensorProto.INT32), 128) if operands[at] else None
        operands[at] = graph.Cast(wide, to=TensorProto.UINT8) if wide else graph.constant(np.array(128, np.uint8))
    return graph.value(node.operator, *(operands if operands[3] else operands[:3]), **node.attributes)


@spelling(
    "y = MatMulInteger (a, b, ...)", example="uint8[2,3] a, uint8[3,4] b, uint8 z = {3} -> y = MatMulInteger (a, b, z)"
)
def product_of_codes(match: Match, graph: Builder) -> Result:
    node = match.node
    if node.operand(2) and fixed(node.inputs[2].fact.shape) not in ([], [1]):
        return None
    wide = [graph.Cast(each, to=TensorProto.INT32) if each else None for each in map(node.operand, range(4))]
    return graph.MatMul(*(graph.Sub(wide[at], wide[at + 2]) if wide[at + 2] else wide[at] for at in (0, 1)))
