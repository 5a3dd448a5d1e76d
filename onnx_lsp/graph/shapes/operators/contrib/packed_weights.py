"""Products with, and rows of, weights that are stored in blocks of a few bits each."""

from __future__ import annotations

from onnx_lsp.graph.shapes import contents, dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator

_PER_COLUMN = "one value for each column of the result"


def _rows(node: Call, features: Dim, meaning: str = "`K` features") -> Shape:
    """The axes of the first operand that the result keeps."""
    shape = operands.shape_of_rank(node, 0, 1)
    return operands.require_shape(node, 0, (*shape[:-1], features), meaning)[:-1]


def _bytes(count: Dim, bits: int) -> Dim:
    return dims.ceil_divide(count * bits, 8)


def _require_per_block(node: Call, operand: int, columns: int, each: Dim, meaning: str) -> None:
    needs.one_shape_of(node, operand, (columns, each), (columns * each,), meaning=meaning)


def _columns(node: Call, name: str, weights: int, bias: int | None, zero_points: int | None = None) -> int:
    """Checks one matrix in the layout of MatMulNBits, with its scales in the next operand."""
    columns, block = operands.at_least(node, name, 0), needs.block_size(node)
    bits, blocks = operands.one_of(node, "bits", range(2, 9)), dims.ceil_divide(node.attribute("K"), block)
    if bias is not None:
        operands.require_shape(node, bias, (columns,), _PER_COLUMN)
    stored = node.maybe_shape(weights)
    if stored is None or node.attribute("weight_prepacked"):
        return columns
    wanted = (columns, blocks, _bytes(block, bits))
    if len(stored) == 3 and not all(dims.differ(size, 0) for size in stored):  # empty weights switch an adapter off
        return columns
    operands.require_shape(node, weights, wanted, f"`{name}`, blocks, bytes of a block")
    _require_per_block(node, weights + 1, columns, blocks, "a scale for each block")
    if zero_points is not None and (element := node.fact(zero_points).element):
        packing = f", of {bits} bits each" if element == "uint8" else ""
        each = _bytes(blocks, bits) if packing else blocks
        _require_per_block(node, zero_points, columns, each, f"a zero point for each block{packing}")
    return columns


@operator("MatMulNBits", domain=MICROSOFT)
def blockwise_matmul(node: Call) -> Shape:
    features, block = operands.at_least(node, "K", 0), needs.block_size(node)
    columns = _columns(node, "N", weights=1, bias=5, zero_points=3)
    if 0 not in (node.maybe_shape(1) or (0,)):
        padded = dims.ceil_divide(features, block) * block
        needs.one_shape_of(node, 4, (features,), (padded,), meaning="a block for each feature")
    return *_rows(node, features), columns


@operator("MatMulNBitsQLoRA", domain=MICROSOFT)
def adapted_matmul(node: Call) -> Shape:
    return *_rows(node, operands.at_least(node, "K", 0)), _columns(node, "N", weights=1, bias=None)


@operator("MatMulNBitsMlp", "MatMulNBitsQkv", domain=MICROSOFT)
def normalized_matmuls(node: Call) -> list[Shape]:
    features = operands.at_least(node, "K", 0)
    rows, names = _rows(node, features), ("N", "N") if node.operator == "MatMulNBitsMlp" else ("Nq", "Nkv", "Nkv")
    operands.require_shape(node, 2, (features,), needs.PER_FEATURE)
    products = [(*rows, _columns(node, name, weights=3 * n, bias=3 * n + 2)) for n, name in enumerate(names, 1)]
    return [*(products[:1] if node.operator == "MatMulNBitsMlp" else products), (*rows, features)]


@operator("MatMulBnb4", domain=MICROSOFT)
def four_bit_matmul(node: Call) -> Shape:
    features, columns = operands.at_least(node, "K", 1), operands.at_least(node, "N", 1)
    operands.one_of(node, "quant_type")
    count = features * columns
    for operand, least in ((1, _bytes(count, 4)), (2, dims.ceil_divide(count, needs.block_size(node)))):
        if (shape := node.maybe_shape(operand)) is not None:
            message = operands.needs(node, operand, f"hold {show(least)} values, for {count} weights")
            node.require_at_most(least, dims.product(shape), message, operand)
    if not node.attribute("transB"):
        features, columns = columns, features
    return *_rows(node, features), columns


@operator("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight", domain=MICROSOFT)
def small_float_matmul(node: Call) -> Shape:
    columns, stored = node.shape(1, rank=2)
    features, bias = (2 * stored, 5) if "Fp4" in node.operator else (stored, 4)
    blocks = dims.ceil_divide(features, operands.at_least(node, "block_size", 1))
    operands.require_shape(node, 2, (columns, blocks), "a scale for each block")
    operands.require_shape(node, bias, (columns,), _PER_COLUMN)
    return *_rows(node, features, f"as many features as {node.name(1)} has"), columns


@operator("MatMulPacked", domain=MICROSOFT)
def packed_matmul(node: Call) -> Shape:
    columns = operands.at_least(node, "N", 0)
    operands.require_shape(node, 1, (columns, UNKNOWN), "`N`, bytes of a row")
    return *_rows(node, operands.at_least(node, "K", 0)), columns


@operator("GatherPacked", domain=MICROSOFT)
def packed_gather(node: Call) -> Fact:
    node.shape(0, rank=2)
    return tensor(
        (*node.shape(1), operands.at_least(node, "K", 1)), element=operands.element_type(node, "output_dtype")
    )


def _require_block_scales(node: Call, shape: Shape, per_byte: Dim) -> None:
    axis = node.axis(node.attribute("quantize_axis"), len(shape), 0, "quantize_axis")
    if not node.fact(0).element.endswith(("int4", "int8", "int2")):  # the scales of small floats broadcast
        node.shape(2, rank=len(shape))
        return
    scales = operands.replaced(shape, axis, dims.ceil_divide(shape[axis], needs.block_size(node)))
    operands.require_shape(node, 2, scales, "a scale for each block")
    points = operands.replaced(scales, axis, dims.ceil_divide(scales[axis], per_byte))
    operands.require_shape(node, 3, points, "a zero point for each block, packed as the data is")


@operator("GatherBlockQuantized", domain=MICROSOFT)
def quantized_gather(node: Call) -> Shape:
    shape, element = operands.shape_of_rank(node, 0, 2), node.fact(0).element
    per_byte = 8 // operands.one_of(node, "bits", (2, 4, 8)) if element == "uint8" else 1 if element else UNKNOWN
    shape = (*shape[:-1], shape[-1] * per_byte)
    _require_block_scales(node, shape, per_byte)
    axis = node.axis(node.attribute("gather_axis"), len(shape), 0, "gather_axis")
    if (extent := contents.extent_of(node.fact(1))) and 0 not in (node.maybe_shape(1) or ()):
        size = shape[axis]
        if dims.below(extent[0], -size) or dims.at_most(size, extent[1]):
            message = (
                f"{node.name(1)} holds an index outside axis {axis} of {node.name(0)}, which has size {show(size)}"
            )
            node.warn(f"{message}; onnxruntime gives zeros for it", 1)
    return operands.replaced(shape, axis, *node.shape(1))
