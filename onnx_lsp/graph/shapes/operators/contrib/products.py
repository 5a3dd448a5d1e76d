"""Fused and quantised matrix products."""

from __future__ import annotations

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators import linear_algebra
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.operators.linear_algebra import matrix_product, transposed
from onnx_lsp.graph.shapes.registry import operator

operator("FusedGemm", domain=MICROSOFT)(linear_algebra.gemm)


@operator("FusedMatMul", "TransposeMatMul", "FusedMatMulActivation", "SparseToDenseMatMul", domain=MICROSOFT)
def fused_matmul(node: Call) -> Shape:
    def arranged(operand: int, side: str) -> Shape:
        shape = node.shape(operand)
        if node.attribute(f"transBatch{side}"):
            node.shape(1 - operand, rank=len(operands.shape_of_rank(node, operand, 3)))
            shape = (*shape[1:-1], shape[0], shape[-1])
        return transposed(shape, node.attribute(f"trans{side}"))

    return matrix_product(node, 0, 1, arranged(0, "A"), arranged(1, "B"))


@operator("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MatMulInteger16", "GemmFastGelu", domain=MICROSOFT)
def biased_matmul(node: Call) -> Shape:
    product = matrix_product(node, 0, 1, node.shape(0), node.shape(1))
    columns = node.shape(1)[-1] if len(node.shape(1)) > 1 else 1
    for operand, parameter in enumerate(node.schema.inputs):
        if parameter.name == "bias":
            needs.elements(node, operand, columns, "one for each column")
        elif parameter.name == "a_zero_point":
            needs.one_value(node, operand)
        elif parameter.name == "b_zero_point" and (node.fact(operand).rank or 0) > 1:
            operands.require_shape(node, operand, (*node.shape(1)[:-2], 1, columns), "one value for each column")
        elif parameter.name in ("a_scale", "b_scale", "b_zero_point") and (shape := node.maybe_shape(operand)):
            # A scale that is not one for each column multiplies the result.
            node.require_broadcast(operand, (product or (1,)) if len(shape) <= len(product) else shape)
    return product


def _gemm(node: Call, right: int, bias: int) -> Shape:
    left = transposed(node.shape(0, rank=2), node.attribute("transA"))
    product = matrix_product(node, 0, right, left, transposed(node.shape(right, rank=2), node.attribute("transB")))
    node.require_broadcast(bias, product)
    return product


@operator("QGemm", domain=MICROSOFT)
def quantized_gemm(node: Call) -> Fact:
    product = _gemm(node, right=3, bias=6)
    needs.one_value(node, 1, 2, 7, 8)
    needs.one_or_each(node, 4, product[1], "column")
    if (scales := node.maybe_shape(4)) is not None:
        operands.require_shape(node, 5, scales, "that of the scale")
    return tensor(product, element=node.fact(8).element if node.has(8) else "float")


@operator("GemmFloat8", domain=MICROSOFT)
def float8_gemm(node: Call) -> Fact:
    return tensor(_gemm(node, right=1, bias=2), element=operands.element_type(node, "dtype"))


@operator("QOrderedMatMul", domain=MICROSOFT)
def ordered_matmul(node: Call) -> Shape:
    return matrix_product(node, 0, 2, node.shape(0), node.shape(2))


@operator("MatMulFpQ4", domain=MICROSOFT)
def blob_matmul(node: Call) -> Shape:
    operands.require_shape(node, 2, (2,), "the rows and the columns of the weights")
    rows, columns = operands.entries(node, 2) or (UNKNOWN, UNKNOWN)
    shape = operands.shape_of_rank(node, 0, 1)
    operands.require_shape(node, 0, (*shape[:-1], rows), f"as many features as {node.name(2)} says")
    operands.require_least(node, (columns,), 0, 2)
    return *shape[:-1], columns


@operator("CDist", domain=MICROSOFT)
def distances(node: Call) -> Shape:
    rows, features = node.shape(0, rank=2)
    return rows, operands.require_shape(node, 1, (UNKNOWN, features))[0]
