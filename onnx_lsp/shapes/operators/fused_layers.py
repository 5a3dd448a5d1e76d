"""onnxruntime's fused activations, normalisations, products and quantised layers."""

from __future__ import annotations

from onnx_lsp.shapes import contents, dims, operands, windows
from onnx_lsp.shapes.call import Call
from onnx_lsp.shapes.dim_text import show
from onnx_lsp.shapes.expressions import UNKNOWN
from onnx_lsp.shapes.facts import Fact, Shape, tensor
from onnx_lsp.shapes.operators import convolution, linear_algebra, slicing
from onnx_lsp.shapes.operators.arithmetic import broadcast_all
from onnx_lsp.shapes.operators.linear_algebra import matrix_product, transposed
from onnx_lsp.shapes.registry import operator

MICROSOFT = "com.microsoft"
_PER_FEATURE = "one value for each feature"


@operator("Gelu", "QuickGelu", "QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", domain=MICROSOFT)
@operator("GroupNorm", "BiasSoftmax", "BiasAdd", "Inverse", "Trilu", domain=MICROSOFT)
@operator("Affine", "ParametricSoftplus", "Scale", "ScaledTanh", "MemcpyFromHost", "MemcpyToHost")
def same_shape(node: Call) -> Shape:
    return node.shape(0)


@operator("ImageScaler")
def image_scaler(node: Call) -> Shape | None:
    shape = node.shape(0)
    return shape if len(shape) <= 4 else None  # onnxruntime drops further axes


@operator("BiasGelu", "FastGelu", "BiasSplitGelu", domain=MICROSOFT)
def biased_gelu(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 1)
    (width,) = operands.require_shape(node, 1, shape[-1:], _PER_FEATURE)
    if node.operator == "BiasSplitGelu":
        return *shape[:-1], operands.require_multiple(node, width, 2, "two halves of one size", 0)
    return shape


@operator("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_normalization(node: Call) -> list[Shape]:
    shape = operands.shape_of_rank(node, 0, 2, 3)
    if node.maybe_shape(1) is not None:
        operands.require_shape(node, 1, (*operands.shape_of_rank(node, 1, 2, 3)[:-2], *shape[-2:]))
        skip = node.shape(1)
        if len(skip) == len(shape) == 3 and all(dims.differ(skip[0], size) for size in (0, 1, shape[0])):
            operands.tolerate(node, operands.needs(node, 1, f"have a batch size of 1 or {show(shape[0])}"), 0, 1)
        else:
            node.require_broadcast(1, shape, 0)
    for operand in range(2, len(node.inputs)):
        operands.require_shape(node, operand, shape[-1:], _PER_FEATURE)
    return [shape, (*shape[:-1], 1), (*shape[:-1], 1), shape]


@operator("EmbedLayerNormalization", domain=MICROSOFT)
def embed_normalization(node: Call) -> list[Shape]:
    tokens = node.shape(0, rank=2)
    for operand in (1, 7):
        tokens = operands.require_shape(node, operand, tokens, "that of the token ids")
    given = node.maybe_shape(8) or ()
    if len(given) > 2 and 0 not in given and not any(map(dims.differ, given, tokens)):
        operands.tolerate(node, operands.needs(node, 8, "have rank 2"), 8)
    else:
        node.require_broadcast(8, tokens, 0)
    width = node.shape(2, rank=2)[1]
    positions, _ = operands.require_shape(node, 3, (UNKNOWN, width))
    operands.require_shape(node, 4, (UNKNOWN, width))
    for operand in (5, 6):
        operands.require_shape(node, operand, (width,), _PER_FEATURE)
    if not node.has(8):
        message = f"{node.name(3)} has {show(positions)} positions, but {node.describe(0)}"
        node.require_at_most(tokens[1], positions, message, 3, 0, code="index-out-of-range")
    return [(*tokens, width), tokens[:1], (*tokens, width)]


@operator("FusedMatMul", "TransposeMatMul", "FusedMatMulActivation", domain=MICROSOFT)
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
    for operand, parameter in enumerate(node.schema.inputs):
        if parameter.name in ("bias", "b_scale", "b_zero_point") and node.fact(operand).rank == 1:
            node.require_broadcast(operand, product[-1:] or (1,))
    return product


operator("FusedGemm", domain=MICROSOFT)(linear_algebra.gemm)
operator("FusedConv", domain=MICROSOFT)(convolution.conv)


@operator("QGemm", domain=MICROSOFT)
def quantized_gemm(node: Call) -> Fact:
    left = transposed(node.shape(0, rank=2), node.attribute("transA"))
    product = matrix_product(node, 0, 3, left, transposed(node.shape(3, rank=2), node.attribute("transB")))
    node.require_broadcast(6, product)
    return tensor(product, element=node.fact(8).element if node.has(8) else "float")


@operator("MatMulNBits", "MatMulBnb4", domain=MICROSOFT)
def packed_matmul(node: Call) -> Shape:
    rows, columns = operands.at_least(node, "K", 0), operands.at_least(node, "N", 0)
    block, shape = operands.at_least(node, "block_size", 1), operands.shape_of_rank(node, 0, 1)
    if not node.attribute("transB", 1):
        rows, columns = columns, rows
    operands.require_shape(node, 0, (*shape[:-1], rows), "`K` features")
    if node.operator == "MatMulNBits":
        operands.require_shape(node, 5, (columns,), "`N` values")
        weights = node.maybe_shape(1)
        if weights is not None and 0 not in weights and not node.attribute("weight_prepacked"):
            blocks, size = dims.ceil_divide(rows, block), dims.ceil_divide(block * node.attribute("bits"), 8)
            operands.require_shape(node, 1, (columns, blocks, size), "`N`, blocks, bytes of a block")
            if (scales := node.maybe_shape(2)) is not None:
                node.require_equal(dims.product(scales), columns * blocks, "numbers of scales and blocks", 2)
    return *shape[:-1], columns


@operator("GatherBlockQuantized", domain=MICROSOFT)
def quantized_gather(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 2)
    blocked = node.axis(node.attribute("quantize_axis"), len(shape), 0, "quantize_axis")
    scales = operands.replaced((*shape[:-1], UNKNOWN), blocked, UNKNOWN)  # the last axis may be packed
    operands.require_shape(node, 2, scales, "a scale for each block")
    axis = node.axis(node.attribute("gather_axis"), len(shape), 0, "gather_axis")
    if (extent := contents.extent_of(node.fact(1))) and 0 not in (node.maybe_shape(1) or ()):
        size = shape[axis]
        if dims.below(extent[0], -size) or dims.at_most(size, extent[1]):
            message = (
                f"{node.name(1)} holds an index outside axis {axis} of {node.name(0)}, which has size {show(size)}"
            )
            node.warn(f"{message}; onnxruntime gives zeros for it", 1)
    if node.fact(0).element in ("uint8", ""):  # a byte holds several values
        per_byte = 8 // operands.one_of(node, "bits", (2, 4, 8)) if node.fact(0).element else UNKNOWN
        shape = (*shape[:-1], shape[-1] * per_byte)
    return operands.replaced(shape, axis, *node.shape(1))


@operator("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def quantized_binary(node: Call) -> Shape | None:
    return broadcast_all(node, (0, 3))


@operator("QLinearWhere", domain=MICROSOFT)
def quantized_where(node: Call) -> Shape | None:
    return broadcast_all(node, (0, 1, 4))


@operator("QLinearConcat", domain=MICROSOFT)
def quantized_concat(node: Call) -> Shape | None:
    return slicing.joined(node, range(2, len(node.inputs), 3)).shape


@operator("QLinearAveragePool", "QLinearGlobalAveragePool", domain=MICROSOFT)
def quantized_pool(node: Call) -> Shape:
    shape, channels_last = operands.shape_of_rank(node, 0, 3), node.attribute("channels_last")
    area = shape[1:-1] if channels_last else shape[2:]
    if node.operator == "QLinearAveragePool":
        area = windows.positions(node, area, windows.per_axis(node, "kernel_shape", len(area), 1), is_pool=True)
    else:
        area = (1,) * len(area)
    return (shape[0], *area, shape[-1]) if channels_last else (*shape[:2], *area)


@operator("CDist", domain=MICROSOFT)
def distances(node: Call) -> Shape:
    rows, features = node.shape(0, rank=2)
    return rows, operands.require_shape(node, 1, (UNKNOWN, features))[0]
