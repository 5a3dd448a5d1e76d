"""Several nodes that one standard operator does. These may change how a result is rounded."""

from __future__ import annotations

import math
from functools import partial

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.rewriting.rules import Match, Result, rewrite
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import bounds_of
from onnx_lsp.passes.steps.simplify.knowledge import array_of, have_one_shape, numbers_of, shape_of
from onnx_lsp.passes.steps.simplify.no_ops import ANY_RESHAPE

fusion = partial(rewrite, group="rounding")

_GATES = (
    f"s = Div (x, {math.sqrt(2)})  e = Erf (s)",
    f"s = Mul (x, {math.sqrt(0.5)})  e = Erf (s)",
    f"p = Pow (x, 3)  c = Mul (p, 0.044715)  a = Add (x, c)  s = Mul (a, {math.sqrt(2 / math.pi)})  e = Tanh (s)",
)
_PRODUCTS = ("m = Mul (x, g)  y = Mul (m, 0.5)", "m = Mul (x, 0.5)  y = Mul (m, g)", "m = Mul (g, 0.5)  y = Mul (x, m)")


@fusion(*(f"{gate}  g = Add (e, 1)  {product}" for gate in _GATES for product in _PRODUCTS), example="float[8] x")
def gelu(match: Match, graph: Builder) -> Result:
    if graph.graph.opset < 20 or match["y"].fact.element != "float" or not match["x"].fact.rank:
        return None
    return graph.Gelu(match["x"], **({"approximate": "tanh"} if match.producer("e").operator == "Tanh" else {}))


@fusion(
    "a = Add (x, 3)  g = Clip (a, 0, 6)  m = Mul (x, g)  y = Div (m, 6)",
    f"a = Add (x, 3)  g = Clip (a, 0, 6)  m = Mul (x, g)  y = Mul (m, {1 / 6})",
    "a = Add (x, 3)  g = Clip (a, 0, 6)  m = Div (g, 6)  y = Mul (x, m)",
    example="float[8] x",
)
def hard_swish(match: Match, graph: Builder) -> Result:
    x = match["x"]
    if x.fact.element != "float" or not x.fact.rank or not all(match[name].is_read_once for name in "agm"):
        return None
    return graph.Mul(x, graph.HardSigmoid(x, alpha=1 / 6)) if graph.graph.opset < 14 else graph.HardSwish(x)


_NORMALISATION = """
    mean = ReduceMean {}  centred = Sub (x, mean)  square = Pow (centred, 2)  variance = ReduceMean {}
    safe = Add (variance, epsilon)  deviation = Sqrt (safe)  unit = Div (centred, deviation)
    scaled = Mul (unit, scale)  y = Add (scaled, bias)"""


@fusion(
    _NORMALISATION.format("<...> (x, ...)", "<...> (square, ...)"),
    example="float[2,4] x, float[4] scale, float[4] bias, float epsilon = {1e-5}, int64[1] last = {-1} ->"
    + _NORMALISATION.format("(x, last)", "(square, last)"),
)
def layer_normalization(match: Match, graph: Builder) -> Result:
    shape, epsilon = match["x"].fact.shape or (0,), array_of(match["epsilon"], 1)
    if graph.graph.opset < 17 or match["y"].fact.element != "float" or epsilon is None or epsilon.ndim > 1:
        return None
    for mean in map(match.producer, ("mean", "variance")):
        if numbers_of(mean, 1, "axes") not in ([-1], [len(shape) - 1]) or not mean.attribute("keepdims", 1):
            return None
    # onnxruntime cannot normalise an empty axis.
    if bounds_of(shape[-1])[0] <= 0 or not shape_of(match["scale"]) == shape_of(match["bias"]) == shape[-1:]:
        return None
    return graph.LayerNormalization(match["x"], match["scale"], match["bias"], epsilon=float(epsilon.item()))


@fusion("p = MatMul (a, b)  y = Add (p, bias)", example="float[n,3] a, float[3,2] b, float[2] bias = {1, 2}")
def gemm(match: Match, graph: Builder) -> Result:
    product, operands = match["p"], [match[name] for name in ("a", "b", "bias")]
    if not (product.is_read_once and operands[2].is_constant) or [each.fact.rank for each in operands[:2]] != [2, 2]:
        return None
    is_possible = graph.graph.opset >= 7 and product.fact.element in ("float", "double", "float16")
    return graph.Gemm(*operands) if is_possible and have_one_shape(match["y"], product) else None


@fusion(
    "t = Transpose <...> (x)  y = Gemm <...> (t, b, ...)",
    "t = Transpose <...> (x)  y = Gemm <...> (a, t, ...)",
    example="float[3,2] x, float[3,4] b -> t = Transpose (x) y = Gemm (t, b)",
)
def gemm_without_a_transpose(match: Match, graph: Builder) -> Result:
    if match.producer("t").attribute("perm", (1, 0)) != (1, 0):
        return None
    operands = list(match.node.inputs)
    position = operands.index(match["t"])
    operands[position], flag = match["x"], ("transA", "transB")[position]
    return graph.Gemm(*operands, **{**match.node.attributes, flag: int(not match.node.attribute(flag, 0))})


@fusion(
    f"flat = {ANY_RESHAPE} <...> (x, ...)  g = Gemm (flat, weight, bias)  y = Reshape <...> (g, target)",
    example="float[2,3,4] x, float[4,5] w, float[5] b, int64[3] target = {2, 3, 5} ->"
    " flat = Flatten <axis = 2> (x) g = Gemm (flat, w, b) y = Reshape (g, target)",
)
def product_of_any_rank(match: Match, graph: Builder) -> Result:
    """A Gemm between two Reshapes that only fold and unfold its rows is a MatMul and an Add."""
    before, matrix, after = (shape_of(match[name]) for name in ("x", "weight", "y"))
    if not (before and matrix and after and match["g"].is_read_once) or len(before) != len(after):
        return None
    fits = all(map(dims.same, (*before, matrix[1]), (*after[:-1], matrix[0], after[-1])))
    if not fits or graph.graph.opset < 7 or match["bias"].fact.rank != 1:
        return None
    rows = graph.MatMul(match["x"], match["weight"], name=f"{match['g']}_rows")
    graph.made[-1].label = match.producer("g").label  # it says which layer this is
    return graph.Add(rows, match["bias"])
