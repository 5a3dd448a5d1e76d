"""Scales, biases and padding that the layer beside them can apply itself."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Result, rewrite
from onnx_lsp.passes.steps.simplify.folding import new_weight, weights_of
from onnx_lsp.passes.steps.simplify.knowledge import Array, array_of, count_of, numbers_of

_LAYER = "layer = Conv|ConvTranspose|Gemm <...> (x, weight, ...)"
_EXAMPLE = "float[n,2,5] x, float[2,2,1] w = {1, 2, 3, 4}, float[2] p = {0.5, 2}, float[2,1] k = {3, 0.25} -> "


class _Affine(NamedTuple):
    """`y = factor * x + shift`, with one number or one for each channel."""

    factor: Array
    shift: Array


@rewrite(
    f"{_LAYER}  y = BatchNormalization <...> (layer, scale, shift, mean, variance)",
    example=_EXAMPLE + "c = ConvTranspose (x, w) y = BatchNormalization (c, p, p, p, p)",
    group="rounding",
)
def batch_normalization(match: Match, graph: Builder) -> Result:
    node = match.node
    if node.outputs[1:] or node.attribute("training_mode") or not node.attribute("spatial", 1):
        return None
    if (arrays := weights_of(match.room, node.inputs[1:])) is None:
        return None
    scale, shift, mean, variance = (array.astype(np.float64) for array in arrays)
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + node.attribute("epsilon", 1e-5))
        return _followed_by(match, graph, _Affine(factor, shift - mean * factor))


@rewrite(
    f"{_LAYER}  y = Add|Sub|Mul|Div (layer, k)",
    example=_EXAMPLE + "c = Conv (x, w, p) m = Mul (c, k) y = Sub (m, k)",
    group="rounding",
)
def scale_or_bias(match: Match, graph: Builder) -> Result:
    if (numbers := _per_channel(match, match["k"], match["layer"])) is None:
        return None
    one, zero, operator = np.ones(1), np.zeros(1), match.node.operator
    with np.errstate(all="ignore"):
        if operator in ("Add", "Sub"):
            return _followed_by(match, graph, _Affine(one, numbers if operator == "Add" else -numbers))
        return _followed_by(match, graph, _Affine(numbers if operator == "Mul" else 1 / numbers, zero))


def _per_channel(match: Match, constant: Value, tensor: Value) -> Array | None:
    """Returns the numbers of a constant that broadcasts along all axes of the tensor but its channels."""
    sizes, shape = constant.fact.shape, tensor.fact.shape
    if not constant.is_constant or sizes is None or shape is None or len(sizes) > len(shape) or len(shape) < 2:
        return None
    first, channels, *others = (1,) * (len(shape) - len(sizes)) + sizes
    if {first, *others} != {1} or channels not in (1, shape[1]) or not (arrays := weights_of(match.room, [constant])):
        return None
    return arrays[0].astype(np.float64).ravel()


def _followed_by(match: Match, graph: Builder, step: _Affine) -> Result:
    """Returns a layer that gives what the match's layer and then the step do."""
    layer, kernel, scales = match.producer("layer"), match["weight"], bool((step.factor != 1).any())
    channels, bias = (layer.output.fact.shape or (0, 0))[1], layer.operand(2)
    if not (layer.output.is_read_once and kernel.is_constant and isinstance(channels, int)) or graph.graph.opset < 7:
        return None
    if kernel.fact.element != "float" or (bias and count_of(bias) not in (1, channels)):
        return None
    if layer.operator == "Gemm" and (layer.attribute("beta", 1) != 1 or (bias and not _is_a_row(bias))):
        return None
    if scales and (not kernel.is_read_once or 4 * count_of(kernel) > match.room.bytes):
        return None
    if (arrays := weights_of(match.room, [*filter(None, [bias]), *[kernel] * scales])) is None:
        return None
    factor = np.broadcast_to(step.factor, channels)
    new = {"bias": (arrays[0].ravel() if bias else 0) * factor + step.shift} if bias or step.shift.any() else {}
    if scales:
        new = {"folded": _scaled(layer, arrays[-1], factor), **new}
    if not all(map(_is_ordinary, (factor, *new.values()))):
        return None
    made = [new_weight(match, graph, array.astype(np.float32), f"{kernel}_{role}") for role, array in new.items()]
    return graph.value(layer.operator, match["x"], *[kernel] * (not scales), *made, **layer.attributes)


def _is_a_row(bias: Value) -> bool:
    return all(size == 1 for size in (bias.fact.shape or ())[:-1])


def _is_ordinary(array: Array) -> bool:
    """Says whether a float holds these numbers. An infinity in a weight would turn a sum of products into NaN."""
    return bool((np.abs(array) <= np.finfo(np.float32).max).all())


def _scaled(layer: Node, kernel: Array, factor: Array) -> Array:
    """Returns the kernel with each channel of the result multiplied by its factor."""
    area = (1,) * (kernel.ndim - 2)
    if layer.operator == "ConvTranspose":  # its kernel has the channels of the operand first, group by group
        groups = layer.attribute("group", 1)
        scaled = kernel.reshape(groups, -1, *kernel.shape[1:]) * factor.reshape(groups, 1, -1, *area)
        return np.reshape(scaled, kernel.shape)
    by_rows = layer.operator == "Conv" or layer.attribute("transB")
    return np.multiply(kernel, factor.reshape(-1, 1, *area) if by_rows else factor)


@rewrite(
    "m = Mul (x, k)  y = Conv <...> (m, weight, ...)",
    example=_EXAMPLE + "m = Mul (x, k) y = Conv <pads = [1, 1]> (m, w)",
    group="rounding",
)
def scale_before_a_convolution(match: Match, graph: Builder) -> Result:
    node, kernel, factor = match.node, match["weight"], _per_channel(match, match["k"], match["x"])
    if factor is None or not (match["m"].is_read_once and kernel.is_read_once) or kernel.fact.element != "float":
        return None
    if (
        graph.graph.opset < 7
        or 4 * count_of(kernel) > match.room.bytes
        or not (read := weights_of(match.room, [kernel]))
    ):
        return None
    (weights,), groups = read, node.attribute("group", 1)
    by_group = np.broadcast_to(factor, groups * weights.shape[1]).reshape(groups, 1, -1, *(1,) * (weights.ndim - 2))
    scaled = (weights.reshape(groups, -1, *weights.shape[1:]) * by_group).reshape(weights.shape)
    if not _is_ordinary(scaled):
        return None
    folded = new_weight(match, graph, scaled.astype(np.float32), f"{kernel}_folded")
    return graph.Conv(match["x"], folded, *node.inputs[2:], **node.attributes)


@rewrite(
    "p = Pad <...> (x, ...)  y = Conv <...> (p, ...)",
    example="float[n,1,5] x, float[2,1,2] w, int64[6] pads = {0, 0, 1, 0, 0, 2} -> p = Pad (x, pads) y = Conv (p, w)",
)
def padding_of_a_convolution(match: Match, graph: Builder) -> Result:
    """A pool is left alone, since its padding has other rules where the window is larger than the operand."""
    pad, node = match.producer("p"), match.node
    pads, filling = numbers_of(pad, 1, "pads"), array_of(pad.inputs[2]) if pad.operand(2) else pad.attribute("value", 0)
    if not pads or pad.operand(3) or pad.attribute("mode", "constant") != "constant" or filling is None or filling:
        return None
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if not match["p"].is_read_once or min(pads) < 0 or any((*before[:2], *after[:2])) or graph.graph.opset < 7:
        return None
    added, attributes = (*before[2:], *after[2:]), dict(node.attributes)
    if attributes.pop("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return None
    own = node.attribute("pads", (0,) * len(added))
    attributes["pads"] = list(map(int.__add__, own, added))
    return graph.Conv(match["x"], *node.inputs[1:], **attributes)
