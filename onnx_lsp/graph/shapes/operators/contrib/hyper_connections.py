"""Layers that keep several residual streams side by side, on an axis of their own or in the last one."""

from __future__ import annotations

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator


def _streams(node: Call) -> tuple[Shape, Dim, Dim]:
    """The axes that count tokens, the number of streams, and the features of each."""
    count = operands.at_least(node, "num_branches", 0)
    shape = operands.shape_of_rank(node, 0, 1 if count else 2)
    operands.require_filled(node, 0, shape[-1 if count else -2 :], "streams with features")
    if not count:
        return shape[:-2], shape[-2], shape[-1]
    return (
        shape[:-1],
        count,
        operands.require_multiple(node, shape[-1], count, "streams of one size", "num_branches", 0),
    )


def _require_gates(node: Call, operand: int, tokens: Shape, count: Dim, width: Dim) -> None:
    gates = [(count,), (count, 1), (count, width), *[(count * width,)] * bool(node.attribute("num_branches"))]
    needs.one_shape_of(node, operand, *((*tokens, *gate) for gate in gates), meaning="gates for each stream")


@operator("BranchwiseRMSNorm", domain=MICROSOFT)
def branchwise_normalization(node: Call) -> Shape:
    _, count, width = _streams(node)
    needs.one_shape_of(node, 1, (count * width,), (count, width), (width,), meaning=needs.PER_FEATURE)
    return node.shape(0)


@operator("HyperConnectionPreMix", domain=MICROSOFT)
def mix_before(node: Call) -> Shape:
    tokens, count, width = _streams(node)
    _require_gates(node, 1, tokens, count, width)
    return *tokens, width


@operator("HyperConnectionPostMix", domain=MICROSOFT)
def mix_after(node: Call) -> Shape:
    tokens, count, width = _streams(node)
    operands.require_shape(node, 1, (*tokens, width), "that of one stream")
    _require_gates(node, 2, tokens, count, width)
    operands.require_shape(node, 3, (*tokens, count, count), "a weight for each pair of streams")
    return node.shape(0)


@operator("HyperConnectionLowRankMix", domain=MICROSOFT)
def low_rank_mix(node: Call) -> list[Shape]:
    operands.at_least(node, "num_branches", 1)
    tokens, count, width = _streams(node)
    operands.require_shape(node, 1, (count * width,), needs.PER_FEATURE)
    _, rank = operands.require_shape(node, 2, (count * width, UNKNOWN), "a row for each feature")
    operands.require_shape(node, 3, (rank, count * width), "a column for each feature")
    operands.require_shape(node, 4, (count * width, count), "a column for each stream")
    needs.together(node, 5, 6)
    block, gates = operands.require_shape(node, 5, (*tokens, width)), operands.require_shape(node, 6, (*tokens, count))
    return [block, gates, node.shape(0)]


@operator("EngramGate", domain=MICROSOFT)
def engram_gate(node: Call) -> list[Shape]:
    shape = operands.require_shape(node, 1, node.shape(0, rank=4), "that of the keys")
    operands.require_shape(node, 2, operands.replaced(shape, 2), "batch, length, features")
    for operand in (3, 4, 5):
        operands.require_shape(node, operand, shape[2:], "one value for each feature of each stream")
    if node.has_result(1):
        needs.given(node, 5, reason="for a second result")
    return [shape, shape]
