"""Decoding images, and choosing among detected boxes."""

from __future__ import annotations

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.registry import operator


@operator("ImageDecoder")
def image_decoder(node: Call) -> Shape:
    node.shape(0, rank=1)
    return node.fresh("height"), node.fresh("width"), 1 if node.attribute("pixel_format") == "Grayscale" else 3


@operator("NonMaxSuppression")
def non_max_suppression(node: Call) -> Shape:
    operands.one_of(node, "center_point_box")
    batch, boxes, _ = operands.require_shape(node, 0, (UNKNOWN, UNKNOWN, 4), "batch, boxes, coordinates")
    operands.require_shape(node, 1, (batch, UNKNOWN, boxes), "batch, classes, boxes")
    overlap = (node.maybe_contents(3) or (UNKNOWN,))[0]
    if isinstance(overlap, float) and not 0 <= overlap <= 1:
        node.fail(f"the overlap threshold must be from 0 to 1, not {overlap:g}", 3, code="operand-value")
    for operand in (2, 3, 4):
        operands.expect_single(node, operand)
    return node.fresh(), 3
