"""Spellings of our own, where onnx has no definition or one that loses digits."""

from __future__ import annotations

from functools import partial

from onnx import TensorProto

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.rewriting.rules import Match, Refusal, Result, rewrite
from onnx_lsp.passes.steps.simplify.chains import reshaped_by_a_constant, with_axes
from onnx_lsp.passes.steps.simplify.knowledge import have_one_shape

spelling = partial(rewrite, group="spelling")
_NO_RANK = Refusal("the rank of its operand is not known")


@spelling("y = Neg (x)", example="float[4] x")
def negative(match: Match, graph: Builder) -> Result:
    return graph.Mul(match["x"], -1)


@spelling("y = Reciprocal (x)", example="float[4] x")
def reciprocal(match: Match, graph: Builder) -> Result:
    return graph.Div(1, match["x"])


@spelling("y = Softplus (x)", example="float[8] x")
def softplus(match: Match, graph: Builder) -> Result:
    """onnx's definition takes the exponential of the operand itself, which overflows from 89 on."""
    rest = graph.Log(graph.Add(graph.Exp(graph.Mul(graph.Abs(match["x"]), -1)), 1))
    return graph.Add(graph.Relu(match["x"]), rest)


@spelling(
    "y = LayerNormalization <...> (x, scale, ...)",
    example="float[2,3,4] x, float[3,4] scale, float[4] bias -> y = LayerNormalization <axis = 1> (x, scale, bias)",
)
def layer_normalization(match: Match, graph: Builder) -> Result:
    """onnx's definition subtracts the square of the mean from the mean of the squares, and those cancel."""
    node, x = match.node, match["x"]
    if (rank := x.fact.rank) is None:
        return _NO_RANK
    axes, is_narrow = list(range(node.attribute("axis", -1) % rank - rank, 0)), "float16" in x.fact.element
    wide = graph.Cast(x, to=TensorProto.FLOAT) if is_narrow else x
    centred = graph.Sub(wide, mean := with_axes(graph, "ReduceMean", wide, axes))
    variance = with_axes(graph, "ReduceMean", graph.Pow(centred, 2), axes)
    deviation = graph.Sqrt(graph.Add(variance, node.attribute("epsilon", 1e-5)))
    unit = graph.Div(centred, deviation)
    scaled = graph.Mul(graph.CastLike(unit, x) if is_narrow else unit, match["scale"])
    result = graph.Add(scaled, node.inputs[2]) if node.operand(2) else scaled
    statistics = (mean, graph.Reciprocal(deviation)) if any(node.outputs[1:]) else ()
    return [result, *(graph.Cast(each, to=node.attribute("stash_type", 1)) for each in statistics)]


@spelling("y = Trilu <...> (x, ...)", example="float[2,n,3] x, int64 k = {1} -> y = Trilu <upper = 0> (x, k)")
def triangle(match: Match, graph: Builder) -> Result:
    node, x = match.node, match["x"]
    sizes, zero, one = graph.Shape(x), graph.integers(0), graph.integers(1)
    rows, columns = (graph.Range(zero, graph.Gather(sizes, graph.integers(axis)), one) for axis in (-2, -1))
    distance = graph.Sub(columns, with_axes(graph, "Unsqueeze", rows, [1]))
    is_cut = graph.value("Less" if node.attribute("upper", 1) else "Greater", distance, node.operand(1) or zero)
    if x.fact.element == "bool":  # onnxruntime has no Where for these
        return graph.And(graph.Not(is_cut), x)
    return graph.Where(is_cut, 0, x)


@rewrite(
    "y = Reshape <allowzero = 1> (x, target)",
    example="float[n,2,m] x -> s = Shape <start = 2> (x) t = Shape <end = 2> (x) u = Concat <axis = 0> (s, t) "
    "y = Reshape <allowzero = 1> (x, u)",
    group="older",
)
def without_allowzero(match: Match, graph: Builder) -> Result:
    """Before opset 14, a 0 in the target always copies a size of the operand."""
    x, target, rank = match["x"], match["target"], match["y"].fact.rank
    plain = graph.Reshape(x, target)
    # The specification allows no 0 beside a -1.
    if -1 in (target.fact.contents or ()) or have_one_shape(plain, match["y"]):
        return plain
    graph.graph.prune([plain])
    graph.made.clear()
    if constant := reshaped_by_a_constant(graph, x, match["y"]):
        return constant
    if not rank:
        return _NO_RANK
    # An empty operand is first made empty on every axis, so that whatever is copied is 0.
    is_filled = graph.Cast(graph.Cast(graph.Size(x), to=TensorProto.BOOL), to=TensorProto.INT64)
    column = graph.Reshape(x, [-1, *[1] * (rank - 1)])
    return graph.Reshape(graph.Expand(column, graph.Expand(is_filled, [rank])), target)
