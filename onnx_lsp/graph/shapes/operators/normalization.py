"""Normalisation layers."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.problems import Result
from onnx_lsp.graph.shapes.registry import operator

_PER_CHANNEL = "one value for each channel"


@operator("BatchNormalization")
def batch_normalization(node: Call) -> list[Shape]:
    if node.version >= 14:
        wanted = 3 if node.attribute("training_mode") else 1
        if node.output_count != wanted:
            message = (
                f"BatchNormalization gives {'3 results with' if wanted == 3 else '1 result without'} `training_mode`"
            )
            node.fail(message, Result(node.output_count - 1), code="wrong-arity")
    elif node.output_count not in (1, 5):
        node.fail(f"BatchNormalization gives 1 or 5 results, not {node.output_count}", code="wrong-arity")
    shape = operands.shape_of_rank(node, 0, 1)
    statistics = (shape[1:] if node.version == 7 and not node.attribute("spatial") else shape[1:2]) or (1,)
    for operand in range(1, 5):
        statistics = operands.require_shape(node, operand, statistics, _PER_CHANNEL)
    return [shape, *[statistics] * 4]


@operator("InstanceNormalization")
def instance_normalization(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 3)
    for operand in (1, 2):
        operands.require_shape(node, operand, shape[1:2], _PER_CHANNEL)
    return shape


@operator("GroupNormalization")
def group_normalization(node: Call) -> Shape:
    groups = operands.at_least(node, "num_groups", 1)
    shape = operands.shape_of_rank(node, 0, 2)
    operands.require_multiple(node, shape[1], groups, "channels that fill its groups", 0, "num_groups")
    for operand in (1, 2):
        operands.expect_shape(node, operand, shape[1:2], _PER_CHANNEL, counts=(1,))
    return shape


@operator("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(node: Call) -> list[Fact]:
    shape = node.maybe_shape(0)
    statistics = None
    if node.operator == "LayerNormalization" and (node.has_result(1) or node.has_result(2)):
        operands.one_of(node, "stash_type", (1, 16))
    if shape is not None:
        axis = operands.axis_of(node, len(shape))
        node.require_broadcast(1, shape, 0)
        if node.maybe_shape(2) == (0,) and operands.is_constant(node, 2) and dims.differ(shape[-1], 0):
            operands.tolerate(node, operands.needs(node, 2, "hold values, or be left out"), 2)
        else:
            node.require_broadcast(2, shape, 0)
        statistics = (*shape[:axis], *(1,) * (len(shape) - axis))
    return [tensor(shape), *[tensor(statistics, element=operands.element_type(node, "stash_type"))] * 2]


@operator("MeanVarianceNormalization")
def mean_variance_normalization(node: Call) -> Shape:
    shape = node.shape(0)
    axes = node.attribute("axes", ())
    inside = [axis for axis in axes if axis < len(shape)]
    for axis in inside or axes:
        node.axis(axis, len(shape), 0, "axes")
    if len(inside) < len(axes):
        operands.tolerate(node, f"`axes` is {operands.bracketed(axes)}, but {node.describe(0)}", "axes", 0)
    return shape


@operator("LRN")
def local_response_normalization(node: Call) -> Shape:
    operands.at_least(node, "size", 1)
    return operands.shape_of_rank(node, 0, 3)
