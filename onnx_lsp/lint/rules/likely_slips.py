"""Nodes that run, and hardly compute what was meant. These rules use nothing but the API of plugins."""

from __future__ import annotations

import math

from onnx_lsp.lint.rules.plugins.handles import Node, Value
from onnx_lsp.lint.rules.plugins.lints import lint

_SOFTMAX = """<ir_version: 7, opset_import: ["" : {}]>
g (float[1,2,4,4] x) => (float[1,2,4,4] y) {{ y = Softmax <axis = 1> (x) }}"""
_QUANTISED = "g (float[2] x) => (uint8[2] y) <float scale = {{{}}}> {{ y = QuantizeLinear (x, scale) }}"
# The operands that are scales. The one that is divided by comes last, or is None.
_SCALES = {"QuantizeLinear": (1,), "DequantizeLinear": (1, None), "QLinearConv": (1, 4, 6), "QLinearMatMul": (1, 4, 6)}
_MOST_SCALES = 64


@lint("Softmax", "LogSoftmax", "Hardmax", severity="info", bad=_SOFTMAX.format(11), good=_SOFTMAX.format(13))
def flattening_softmax(node: Node) -> str | None:
    """Before opset 13, a Softmax, LogSoftmax or Hardmax spans its axis and all later ones.

    On the channels of a picture, it so sums over the pixels too. From opset 13 on, it spans its axis alone. To get that
    at an older opset, transpose the axis to the end. It is reported only if several of those axes can be larger than 1.
    """
    if (node.opset or 13) >= 13 or not (shape := next((each.shape for each in node.inputs if each), None)):
        return None
    axis = node.attribute("axis")
    if not isinstance(axis, int) or sum(size not in (0, 1, None) for size in shape[axis:]) <= 1:
        return None
    axis %= len(shape)
    return f"before opset 13, {node.operator} spans axes {axis} to {len(shape) - 1}, and not axis {axis} alone"


@lint(
    *_SCALES,
    "com.microsoft.QuantizeLinear",
    "com.microsoft.DequantizeLinear",
    bad=_QUANTISED.format(0),
    good=_QUANTISED.format(0.1),
)
def zero_scale(node: Node) -> tuple[str, Value] | None:
    """A quantisation scale is 0.

    Quantising divides by the scale, and dequantising with it gives only zeros. Calibration on data that never varies
    leaves such a scale. Zeros for only some channels of a dequantised weight are not reported, since pruning leaves
    those. Scales of more than 64 elements are not looked at.
    """
    places, name = _SCALES[node.operator.removeprefix("com.microsoft.")], node.operator
    for at, scale in enumerate(node.inputs):
        if at not in places or not scale or scale.shape is None:
            continue
        count = math.prod(size if isinstance(size, int) else math.inf for size in scale.shape)
        if 0 < count <= _MOST_SCALES and (numbers := scale.constant) is not None:
            if at == places[-1] and not numbers.all():
                return f"{name} divides by zero: the scale `{scale.name}` holds a 0", scale
            if not numbers.any():
                return f"the scale `{scale.name}` is 0, so every value becomes 0", scale
    return None
