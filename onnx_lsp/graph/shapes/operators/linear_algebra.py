"""Matrix products."""

from __future__ import annotations

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.registry import operator


@operator("MatMul")
def matmul(node: Call) -> Shape:
    return matrix_product(node, 0, 1, node.shape(0), node.shape(1))


def matrix_product(node: Call, first: int, second: int, left: Shape, right: Shape) -> Shape:
    """numpy's matmul of two operands, given as they enter the product."""
    refusal = f"{node.operator} cannot multiply {node.fact(first)} by {node.fact(second)}"
    if not left or not right:
        node.fail(f"{refusal}: a scalar has no rows or columns", second if left else first)
    columns, rows = left[-1], right[-2:][0]
    message = f"{refusal}: {show(columns)} columns against {show(rows)} rows"
    node.require(Condition("equal", columns, rows), message, first, second)
    batch = node.broadcast(left[:-2], right[:-2], f"{refusal}: their batch dimensions do not broadcast", first, second)
    return (*batch, *left[-2:-1], *right[1:][-1:])


@operator("Gemm")
def gemm(node: Call) -> Shape:
    left = operands.shape_of_rank(node, 0, 1) if node.version >= 29 else node.shape(0, rank=2)
    right = node.shape(1, rank=2)
    left, right = transposed(left, node.attribute("transA")), transposed(right, node.attribute("transB"))
    product = matrix_product(node, 0, 1, left, right)
    if node.attribute("broadcast", 1):
        node.require_broadcast(2, to=product)
    else:
        operands.require_shape(node, 2, product, "before opset 7, only `broadcast = 1` stretches it")
    return product


def transposed(shape: Shape, swap: int) -> Shape:
    return (*shape[:-2], *shape[-2:][::-1]) if swap else shape


@operator("Det")
def determinant(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 2)
    node.require_equal(shape[-2], shape[-1], "numbers of rows and columns", 0)
    return shape[:-2]


@operator("GroupedMatMul")
def grouped_matmul(node: Call) -> Shape:
    left, right = node.shape(0, rank=2), transposed(node.shape(1, rank=3), node.attribute("transB"))
    rows, columns = matrix_product(node, 0, 1, left, right[1:])
    rows, selections = operands.require_shape(node, 2, (rows, UNKNOWN), "the groups of each row")
    operands.require_indices(node, 2, right[0], f"the group axis of {node.name(1)}", negative=False)
    operands.require_shape(node, 3, (right[0], columns), "a bias for each group")
    return rows, selections, columns
