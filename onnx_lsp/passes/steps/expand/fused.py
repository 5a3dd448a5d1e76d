"""Spellings of the operators that onnxruntime's optimisers fuse, and that other runtimes lack."""

from __future__ import annotations

import math

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED
from onnx_lsp.graph.rewriting.rules import Match, Result
from onnx_lsp.passes.steps.expand.layers import normalized
from onnx_lsp.passes.steps.expand.spelling import rank_of, spelling

_ROWS = "float[2,3,4] x, float[4] b"


@spelling("y = com.microsoft.Gelu|BiasGelu|FastGelu (x, ...)", example=f"{_ROWS} -> y = com.microsoft.FastGelu (x, b)")
def gelu(match: Match, graph: Builder) -> Result:
    node = match.node
    x = graph.Add(*node.inputs) if node.operand(1) else node.input
    if node.callee.name == "FastGelu":
        cubic = graph.Add(x, graph.Mul(graph.Mul(graph.Mul(x, x), x), 0.044715))
        gate = graph.Tanh(graph.Mul(cubic, math.sqrt(2 / math.pi)))
    else:
        gate = graph.Erf(graph.Div(x, math.sqrt(2)))
    return graph.Mul(graph.Mul(x, 0.5), graph.Add(gate, 1))


@spelling("y = com.microsoft.QuickGelu <...> (x)", example="float[8] x -> y = com.microsoft.QuickGelu (x)")
def quick_gelu(match: Match, graph: Builder) -> Result:
    return graph.Mul(match["x"], graph.Sigmoid(graph.Mul(match["x"], match.node.attribute("alpha", 1.702))))


@spelling(
    "y = com.microsoft.FusedMatMul <...> (a, b)",
    example="float[2,3,4] a, float[5,4] b -> y = com.microsoft.FusedMatMul <transB = 1, alpha = 0.5> (a, b)",
)
def scaled_product(match: Match, graph: Builder) -> Result:
    node, operands = match.node, [match["a"], match["b"]]
    if node.attribute("transBatchA") or node.attribute("transBatchB"):
        return None
    for at, name in enumerate(("transA", "transB")):
        if node.attribute(name) and (rank := rank_of(operands[at])) > 1:
            operands[at] = graph.Transpose(operands[at], perm=[*range(rank - 2), rank - 1, rank - 2])
    product, alpha = graph.MatMul(*operands), node.attribute("alpha", 1.0)
    return product if alpha == 1 else graph.Mul(product, alpha)


@spelling(
    "y = SimplifiedLayerNormalization <...> (x, scale)", example=f"{_ROWS} -> y = SimplifiedLayerNormalization (x, b)"
)
def root_mean_square(match: Match, graph: Builder) -> Result:
    node, rank = match.node, rank_of(match["x"])
    if match["scale"].fact.element != match["x"].fact.element:
        return None
    axes = list(range(node.attribute("axis", -1) % rank - rank, 0))
    return graph.Mul(
        normalized(graph, match["x"], axes, node.attribute("epsilon", 1e-5), is_centred=False)[0], match["scale"]
    )


@spelling(
    "y = com.microsoft.SkipLayerNormalization|SkipSimplifiedLayerNormalization <...> (x, skip, scale, ...)",
    example=f"{_ROWS}, float[2,3,4] s, float[4] c -> y = com.microsoft.SkipLayerNormalization (x, s, b, c, b)",
)
def sum_and_normalization(match: Match, graph: Builder) -> Result:
    node, is_centred = match.node, "Simplified" not in match.node.operator
    shift, bias = (node.operand(3), node.operand(4)) if is_centred else (OMITTED, node.operand(3))
    total = graph.Add(match["x"], match["skip"])
    total = graph.Add(total, bias) if bias else total
    unit, *_ = normalized(graph, total, [-1], node.attribute("epsilon", 1e-12), is_centred=is_centred)
    scaled = graph.Mul(unit, match["scale"])
    return [graph.Add(scaled, shift) if shift else scaled, OMITTED, OMITTED, total]
