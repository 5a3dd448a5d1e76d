"""Fused activations, normalisations and embeddings."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator


@operator("Gelu", "QuickGelu", "BiasSoftmax", "SampleOp", domain=MICROSOFT)
@operator("Affine", "ParametricSoftplus", "Scale", "ScaledTanh", "MemcpyFromHost", "MemcpyToHost")
@operator("DisentangledAttention_TRT")
def same_shape(node: Call) -> Shape:
    return node.shape(0)


@operator("ScaledSiLU", domain=MICROSOFT)
def scaled_silu(node: Call) -> Shape:
    needs.scalars(node, 1)
    return node.shape(0)


@operator("BiasGelu", "FastGelu", "BiasSplitGelu", domain=MICROSOFT)
def biased_gelu(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 1)
    (width,) = operands.require_shape(node, 1, shape[-1:], needs.PER_FEATURE)
    if node.operator == "BiasSplitGelu":
        return *shape[:-1], operands.require_multiple(node, width, 2, "two halves of one size", 0)
    return shape


@operator("SwiGLU", domain=MICROSOFT)
def gated_activation(node: Call) -> Shape:
    if node.has(1):
        return operands.require_shape(node, 1, node.shape(0), "that of the gates")
    shape = operands.shape_of_rank(node, 0, 1)
    return *shape[:-1], operands.require_multiple(node, shape[-1], 2, "two halves of one size", 0)


@operator("BiasAdd", domain=MICROSOFT)
def bias_add(node: Call) -> Shape:
    shape = operands.require_shape(node, 2, node.shape(0, rank=3), f"that of {node.name(0)}")
    operands.require_shape(node, 1, shape[-1:], needs.PER_FEATURE)
    return shape


@operator("BiasDropout", "BitmaskBiasDropout", "BitmaskDropout", domain=MICROSOFT)
def biased_dropout(node: Call) -> list[Shape]:
    shape = node.shape(0)
    if node.operator != "BitmaskDropout":
        needs.one_shape_of(node, 1, shape[-1:], shape, meaning="one value for each feature, or for each element")
        operands.require_shape(node, 2, shape, f"that of {node.name(0)}")
    return [shape, shape if node.operator == "BiasDropout" else (UNKNOWN,)]


@operator("GatedAdd", domain=MICROSOFT)
def gated_add(node: Call) -> Shape:
    shape = operands.require_shape(node, 1, operands.shape_of_rank(node, 0, 1), f"that of {node.name(0)}")
    features = operands.require_shape(node, 3, (UNKNOWN, 1), "one column")[0] if node.has(3) else 1
    operands.require_shape(node, 2, (*shape[:-1], features), "a gate for each row")
    return shape


@operator("GatedRMSNorm", domain=MICROSOFT)
def gated_normalization(node: Call) -> Shape:
    shape = operands.require_shape(node, 2, operands.shape_of_rank(node, 0, 1), f"that of {node.name(0)}")
    if (scale := node.maybe_shape(1)) is not None:
        operands.require_multiple(node, shape[-1], dims.product(scale), "features that fill whole groups", 0, 1)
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
        operands.require_shape(node, operand, shape[-1:], needs.PER_FEATURE)
    return [shape, (*shape[:-1], 1), (*shape[:-1], 1), shape]


@operator("GroupNorm", "SkipGroupNorm", domain=MICROSOFT)
def group_normalization(node: Call) -> list[Shape]:
    shape = operands.shape_of_rank(node, 0, 3)
    channels = shape[-1 if node.attribute("channels_last") else 1]
    groups = operands.at_least(node, "groups", 1)
    operands.require_multiple(node, channels, groups, "channels that fill its groups", 0, "groups")
    for operand in (1, 2, 4):
        operands.require_shape(node, operand, (channels,), needs.PER_CHANNEL)
    per_image = (shape[0], 1, 1, channels), (shape[0], channels)
    needs.one_shape_of(
        node, 3, shape, *per_image, meaning="one value for each element, or for each channel of an image"
    )
    return [shape, shape]


@operator("EmbedLayerNormalization", "QEmbedLayerNormalization", domain=MICROSOFT)
def embed_normalization(node: Call) -> list[Shape]:
    tokens, is_quantized = node.shape(0, rank=2), node.operator == "QEmbedLayerNormalization"
    for operand in (1, 7):
        tokens = operands.require_shape(node, operand, tokens, "that of the token ids")
    if is_quantized:
        needs.together(node, 1, 4, 10, 15)
        needs.one_value(node, *range(8, 18))
    elif node.has(1):
        needs.together(node, 1, 4)
    has_positions = node.has(8) and not is_quantized
    given = node.maybe_shape(8) or ()
    if has_positions and len(given) > 2 and 0 not in given and not any(map(dims.differ, given, tokens)):
        operands.tolerate(node, operands.needs(node, 8, "have rank 2"), 8)
    elif has_positions:
        operands.require_shape(node, 8, (UNKNOWN, tokens[1]), "a position for each token")
        node.require_broadcast(8, tokens, 0)
    words, width = node.shape(2, rank=2)
    positions, _ = operands.require_shape(node, 3, (UNKNOWN, width))
    segments, _ = operands.require_shape(node, 4, (UNKNOWN, width))
    for operand in (5, 6):
        operands.require_shape(node, operand, (width,), needs.PER_FEATURE)
    for ids, table, rows in ((0, 2, words), (1, 4, segments), *[(8, 3, positions)] * has_positions):
        operands.require_indices(node, ids, rows, f"axis 0 of {node.name(table)}", negative=False)
    if not has_positions:
        message = f"{node.name(3)} has {show(positions)} positions, but {node.describe(0)}"
        node.require_at_most(tokens[1], positions, message, 3, 0, code="index-out-of-range")
    return [(*tokens, width), tokens[:1], (*tokens, width)]


@operator("TorchEmbedding", domain=MICROSOFT)
def embedding(node: Call) -> Shape:
    return *node.shape(1), node.shape(0, rank=2)[1]
