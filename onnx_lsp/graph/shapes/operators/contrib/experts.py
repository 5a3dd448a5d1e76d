"""Mixtures of experts, and their routers."""

from __future__ import annotations

from typing import NamedTuple

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator


class _Layer(NamedTuple):
    """Where one layer of all experts is among the operands, and how its weights are stored."""

    weights: int
    bias: int
    bits: int = 8  # of a weight in the last axis, where 8 is a whole element
    scales: int | None = None
    zero_points: int | None = None


def _routed(node: Call, shape: Shape, weights: int) -> Dim:
    """Checks the scores of the router. Returns the number of experts."""
    wanted = (dims.product(shape[:-1]), node.shape(weights, rank=3)[0])
    _, experts = operands.require_shape(node, 1, wanted, "a score for each token and expert")
    _require_choice(node, "k", experts, 1)
    return experts


def _require_choice(node: Call, name: str, experts: Dim, operand: int) -> None:
    chosen = operands.at_least(node, name, 1)
    message = f"`{name}` is {chosen}, but there are only {show(experts)} experts"
    node.require_at_most(chosen, experts, message, operand, name, code="attribute-value")


def _layers(node: Call) -> list[_Layer]:
    if node.operator == "MoE":
        return [_Layer(first, first + 1) for first in (2, 4, 6)]
    names = [f"fc{n}_expert_weight_bits" for n in (1, 2, 3)]
    bits = [operands.one_of(node, n if node.has_attribute(n) else "expert_weight_bits", (2, 3, 4, 8)) for n in names]
    return [_Layer(2 + 3 * n, 4 + 3 * n, bits[n], 3 + 3 * n, 11 + n) for n in range(3)]


def _require_layer(node: Call, layer: _Layer, experts: Dim, given: Dim, made: Dim) -> None:
    def stored(size: Dim) -> Dim:
        return dims.ceil_divide(size * layer.bits, 8)

    # Older models have the two axes the other way round.
    shapes = (experts, made, stored(given)), (experts, given, stored(made))
    needs.one_shape_of(node, layer.weights, *shapes, meaning="a matrix for each expert")
    operands.require_shape(node, layer.bias, (experts, made), "biases for each expert")
    if layer.scales is not None and layer.zero_points is not None and node.has(layer.weights):
        needs.given(node, layer.scales, reason=f"for {node.name(layer.weights)}", blame=(layer.weights,))
        blocks = dims.ceil_divide(given, needs.block_size(node)) if node.attribute("block_size", 0) > 0 else UNKNOWN
        scales = (experts, made), (experts, made, 1), (experts, made, blocks)
        needs.one_shape_of(node, layer.scales, *scales, meaning="a scale for each row, or for each block")
        points = (experts, stored(made)), (experts, made, stored(blocks))
        needs.one_shape_of(node, layer.zero_points, *points, meaning="packed zero points, one for each scale")


@operator("MoE", "QMoE", domain=MICROSOFT)
def mixture_of_experts(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 2, 3)
    experts, width = _routed(node, shape, weights=2), shape[-1]
    operands.require_shape(node, 14, (dims.product(shape[:-1]), experts), "a weight for each token and expert")
    if node.attribute("quant_type", "int") != "int":  # each float format has a layout of its own
        return shape
    up, down, gate = _layers(node)
    count = dims.product(node.shape(down.weights, rank=3)[1:]) * 8 // down.bits
    operands.require_filled(node, down.weights, (count,), "weights")
    inner = operands.require_multiple(node, count, width, "weights that give back its features", 0, down.weights)
    is_gated = node.attribute("activation_type") in ("swiglu", "geglu") and not node.has(gate.weights)
    _require_layer(node, down, experts, inner, width)
    _require_layer(node, up, experts, width, 2 * inner if is_gated else inner)
    _require_layer(node, gate, experts, width, inner)
    return shape


@operator("MoEPacked", domain=MICROSOFT)
def packed_experts(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 1)
    experts = _routed(node, shape, weights=2)
    operands.require_shape(node, 3, (experts, node.shape(2, rank=3)[1], UNKNOWN), "experts, rows, bytes of a row")
    operands.require_shape(node, 4, (experts, shape[-1], UNKNOWN), "experts, features, bytes of a row")
    return shape


@operator("MoEGroupRouter", domain=MICROSOFT)
def group_router(node: Call) -> list[Shape]:
    *tokens, experts = operands.shape_of_rank(node, 0, 2)
    if node.has(2):
        experts, _ = operands.require_shape(node, 2, (UNKNOWN, experts), "a row of weights for each expert")
    needs.elements(node, 1, experts, "one for each expert")
    _require_choice(node, "top_k", experts, 0)
    return [(dims.product(tokens), experts)] * 3


@operator("RouterGateUpProj", domain=MICROSOFT)
def router_projection(node: Call) -> list[Shape]:
    (*tokens, width), experts = operands.shape_of_rank(node, 0, 1), operands.at_least(node, "router_size", 0)
    _, columns = operands.require_shape(node, 1, (width, UNKNOWN), "a row for each feature")
    node.require_at_most(experts, columns, f"`router_size` is {experts}, but {node.describe(1)}", 1, "router_size")
    inner = operands.require_multiple(node, columns - experts, 2, "two halves after the router's columns", 1)
    return [(*tokens, experts), (*tokens, inner)]
