"""Nodes that run, and hardly compute what was meant. The operators' own rules in `shapes/` find them."""

from onnx_lsp.lint.findings.catalog import rule

_SOFTMAX = """<ir_version: 7, opset_import: ["" : {}]>
g (float[1,2,4,4] x) => (float[1,2,4,4] y) {{ y = Softmax <axis = 1> (x) }}"""
_QUANTISED = "g (float[2] x) => (uint8[2] y) <float scale = {{{}}}> {{ y = QuantizeLinear (x, scale) }}"

rule(
    "flattening-softmax",
    "info",
    """
    Before opset 13, a Softmax, LogSoftmax or Hardmax spans its axis and all later ones.

    On the channels of a picture, it so sums over the pixels too. From opset 13 on, it spans its axis alone. To get that
    at an older opset, transpose the axis to the end. It is reported only if several of those axes can be larger than 1.
    """,
    bad=_SOFTMAX.format(11),
    good=_SOFTMAX.format(13),
)
rule(
    "zero-scale",
    "warning",
    """
    A quantisation scale is 0.

    Quantising divides by the scale, and dequantising with it gives only zeros. Calibration on data that never varies
    leaves such a scale. Zeros for only some channels of a dequantised weight are not reported, since pruning leaves
    those. Scales of more than 64 elements are not looked at.
    """,
    bad=_QUANTISED.format(0),
    good=_QUANTISED.format(0.1),
)
