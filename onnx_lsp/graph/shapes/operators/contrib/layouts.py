"""Convolutions and pools as the optimiser rewrites them: fused, with channels last, or in blocks of channels."""

from __future__ import annotations

from collections.abc import Callable

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Fact, Shape
from onnx_lsp.graph.shapes.operators import convolution, normalization, pooling, quantization, resampling, reshaping
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator

_NHWC, _NCHWC = "com.ms.internal.nhwc", "com.microsoft.nchwc"
_CHANNEL_BLOCKS = (8, 16)  # as the processor has it


def _channels_first(shape: Shape) -> Shape:
    return (shape[0], shape[-1], *shape[1:-1]) if len(shape) > 2 else shape


def _channels_last(shape: Shape) -> Shape:
    return (*shape[:1], *shape[2:], *shape[1:2])


class _ChannelsFirst(Call):
    """A node as the standard operator would see it. What is found goes to the node, in the node's own terms."""

    first_spatial_axis = 1

    def __init__(self, node: Call, moved: tuple[int, ...]) -> None:
        vars(self).update(vars(node))
        self._node = node
        self.inputs = [
            Fact(fact.kind, fact.element, _channels_first(fact.shape)) if fact and fact.shape and i in moved else fact
            for i, fact in enumerate(node.inputs)
        ]

    def describe(self, operand: int) -> str:
        return self._node.describe(operand)


def _with_channels_last(node: Call, rule: Callable[[Call], Shape], moved: tuple[int, ...] = (0,)) -> Shape:
    return _channels_last(rule(_ChannelsFirst(node, moved)))


def _in_its_layout(node: Call, rule: Callable[[Call], Shape]) -> Shape:
    is_last = node.schema.domain == _NHWC or node.operator.startswith("Nhwc") or node.attribute("channels_last")
    return _with_channels_last(node, rule) if is_last else rule(node)


@operator("FusedConv", "NhwcFusedConv", domain=MICROSOFT)
@operator("Conv", domain=_NHWC)
def fused_conv(node: Call) -> Shape:
    return operands.require_shape(node, 3, _in_its_layout(node, convolution.conv), "that of the result")


@operator("NhwcConv", domain=MICROSOFT)
def conv_with_moved_weights(node: Call) -> Shape:
    return _with_channels_last(node, convolution.conv, moved=(0, 1))


@operator("QLinearConv", domain=MICROSOFT)
@operator("QLinearConv", domain=_NHWC)
def quantized_conv(node: Call) -> Shape:
    return _in_its_layout(node, quantization.quantized_conv)


@operator("ConvTranspose", domain=_NHWC)
def conv_transpose(node: Call) -> Shape:
    return _with_channels_last(node, convolution.conv_transpose)


@operator("QLinearConvTranspose", domain=_NHWC)
def quantized_conv_transpose(node: Call) -> Shape:
    return _with_channels_last(node, lambda view: convolution.conv_transpose(view, weights=3, bias=8))


@operator("ConvTransposeWithDynamicPads", domain=MICROSOFT)
def conv_transpose_with_pads(node: Call) -> Shape:
    batch, maps, *area = convolution.conv_transpose(node, bias=3)
    needs.given(node, 2, reason="unlike ConvTranspose")
    operands.require_shape(node, 2, (2 * len(area),), "a start and an end for each spatial axis")
    pads = operands.entries(node, 2) or (UNKNOWN,) * 2 * len(area)
    operands.require_least(node, pads, 0, 2)
    if node.attribute("auto_pad") != "NOTSET":
        return batch, maps, *(UNKNOWN,) * len(area)
    area = [size - before - after for size, before, after in zip(area, pads, pads[len(area) :], strict=False)]
    for size in area:
        node.require_at_most(1, size, f"{node.name(2)} leaves nothing of the result: {node.describe(0)}", 0, 2)
    return batch, maps, *area


def _require_blocked(node: Call) -> None:
    if node.schema.domain == _NCHWC:
        _, channels, _, _ = node.shape(0, rank=4)
        operands.require_multiple(node, channels, min(_CHANNEL_BLOCKS), "channels that fill whole blocks", 0)


@operator("NhwcMaxPool", "QLinearAveragePool", "MaxpoolWithMask", domain=MICROSOFT)
@operator("AveragePool", "LpPool", "MaxPool", "QLinearAveragePool", domain=_NHWC)
@operator("AveragePool", "MaxPool", domain=_NCHWC)
def pool(node: Call) -> list[Shape]:
    _require_blocked(node)
    if node.operator == "QLinearAveragePool":
        needs.scalars(node, 1, 2, 3, 4)
    elif node.operator == "MaxpoolWithMask":
        operands.require_shape(node, 1, (UNKNOWN, UNKNOWN, *node.shape(0)[2:]), "a flag for each place")
    return [_in_its_layout(node, lambda view: pooling.pool(view)[0])] * 2


@operator("QLinearGlobalAveragePool", domain=MICROSOFT)
@operator("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", domain=_NHWC)
@operator("GlobalAveragePool", "GlobalMaxPool", domain=_NCHWC)
def global_pool(node: Call) -> Shape:
    _require_blocked(node)
    needs.one_value(node, 1, 2, 3, 4)
    return _in_its_layout(node, pooling.global_pool)


@operator("BatchNormalization", domain=_NHWC)
def batch_normalization(node: Call) -> Shape:
    return _with_channels_last(node, lambda view: normalization.batch_normalization(view)[0])


@operator("InstanceNormalization", domain=_NHWC)
def instance_normalization(node: Call) -> Shape:
    return _with_channels_last(node, normalization.instance_normalization)


operator("LRN", domain=_NHWC)(normalization.local_response_normalization)


@operator("Resize", "MaxUnpool", domain=_NHWC)
def same_rank(node: Call) -> Shape:
    return (UNKNOWN,) * len(node.shape(0))


@operator("GridSample", domain=_NHWC)
def grid_sample(node: Call) -> Shape:
    return _with_channels_last(node, resampling.grid_sample)


@operator("DepthToSpace", "SpaceToDepth", domain=_NHWC)
def blocks_moved(node: Call) -> Shape:
    rule = reshaping.depth_to_space if node.operator == "DepthToSpace" else reshaping.space_to_depth
    return _with_channels_last(node, rule)


@operator("Conv", domain=_NCHWC)
def blocked_conv(node: Call) -> Shape:
    """The optimiser pads the channels of the weights to whole blocks, and keeps the order of their axes."""
    maps = node.shape(1, rank=4)[0]
    operands.require_multiple(node, maps, min(_CHANNEL_BLOCKS), "output channels that fill whole blocks", 1)
    return fused_conv(node)


@operator("ReorderInput", domain=_NCHWC)
def into_blocks(node: Call) -> Shape:
    shape = node.shape(0, rank=4)
    batch, channels, *area = _channels_first(shape) if node.attribute("channels_last") else shape
    operands.require_multiple(node, channels, 4, "channels that come in fours", 0)
    padded = {dims.ceil_divide(channels, block) * block for block in _CHANNEL_BLOCKS}
    return batch, padded.pop() if len(padded) == 1 else UNKNOWN, *area


@operator("ReorderOutput", domain=_NCHWC)
def out_of_blocks(node: Call) -> Shape:
    (batch, padded, *area), channels = node.shape(0, rank=4), operands.at_least(node, "channels", 1)
    node.require_at_most(channels, padded, f"`channels` is {show(channels)}, but {node.describe(0)}", 0, "channels")
    return (batch, *area, channels) if node.attribute("channels_last") else (batch, channels, *area)


@operator("Upsample", domain=_NCHWC)
def blocked_upsample(node: Call) -> Shape:
    _require_blocked(node)
    scales = operands.filled(node, "scales")
    operands.require_length(node, scales, 4, "scales", "one for each axis")
    operands.require_least(node, scales, 1, "scales")
    return tuple(size * scale for size, scale in zip(node.shape(0, rank=4), scales, strict=True))
