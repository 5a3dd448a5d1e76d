"""Attention in which each query head has a key head of its own."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, elements, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.operators.attention import match_heads, past_length, split_heads
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator

_BIASES = "biases for queries, keys and values"
_TOKENS = "batch, length"


def require_score_bias(node: Call, operand: int, scores: Shape) -> None:
    """Only the batch and the heads broadcast."""
    if node.maybe_shape(operand) is not None:
        operands.require_shape(node, operand, (UNKNOWN, UNKNOWN, *scores[2:]), "batch, heads, queries, keys")
        node.require_broadcast(operand, scores)


def _projected_widths(node: Call, features: Dim, weights: int = 1, bias: int = 2) -> Shape:
    """Returns the widths of queries, keys and values, which one matrix makes."""
    heads = operands.at_least(node, "num_heads", 1)
    _, columns = operands.require_shape(node, weights, (features, UNKNOWN), "a row for each feature")
    (columns,) = operands.require_shape(node, bias, (columns,), "a bias for each column of the weights")
    widths: Shape = node.attribute("qkv_hidden_sizes", ())
    if widths:
        operands.require_length(node, widths, 3, "qkv_hidden_sizes", "for queries, keys and values")
        operands.require_least(node, widths, 1, "qkv_hidden_sizes")
        node.require_equal(dims.total(widths), columns, "widths in `qkv_hidden_sizes` and the weights", weights)
        node.require_equal(widths[0], widths[1], "widths of queries and keys", "qkv_hidden_sizes")
    else:
        widths = (operands.require_multiple(node, columns, 3, "weights for queries, keys and values", weights),) * 3
    for width in widths:
        operands.require_multiple(node, width, heads, "heads of one size", weights, "num_heads")
    return widths


def _require_mask_or_index(node: Call, operand: int, batch: Dim, length: Dim, total: Dim) -> None:
    mask = node.maybe_shape(operand)
    if mask is None:
        return
    if len(mask) == 2 and not dims.differ(mask[1], 1):  # one value for all keys
        node.require_broadcast(operand, (batch, total))
        return
    indexes = [(batch,), (2 * batch,), (3 * batch + 2,)]
    masks = [(batch, total), (batch, length, total), (batch, 1, UNKNOWN, UNKNOWN)]
    needs.one_shape_of(node, operand, *indexes, *masks, meaning="the ends of the sequences, or a mask of the keys")


@operator("Attention", "QAttention", "DecoderMaskedSelfAttention", domain=MICROSOFT)
def projected_attention(node: Call) -> list[Shape]:
    heads, (batch, length, features) = operands.at_least(node, "num_heads", 1), node.shape(0, rank=3)
    widths = _projected_widths(node, features)
    is_quantized, size = node.operator == "QAttention", widths[1] // heads
    mask, past = (5, 8) if is_quantized else (3, 4)
    meaning = "keys and values, batch, heads, past length, head size"
    cached = operands.require_shape(node, past, (2, batch, heads, UNKNOWN, size), meaning)[3] if node.has(past) else 0
    is_buffer = node.attribute("past_present_share_buffer") or node.operator == "DecoderMaskedSelfAttention"
    total = UNKNOWN if is_buffer else cached + length
    _require_mask_or_index(node, mask, batch, length, total)
    if is_quantized:
        needs.one_value(node, 3, 6)
        for operand in (4, 7):
            needs.one_or_each(node, operand, dims.total(widths), "column of the weights")
    else:
        require_score_bias(node, 5, (batch, heads, length, total))
    return [(batch, length, widths[2]), (2, batch, heads, cached if is_buffer else total, size)]


def _heads_of_operands(node: Call) -> tuple[Shape, Shape, Shape]:
    """Queries, keys and values as batch, heads, length, head size."""
    heads = operands.at_least(node, "num_heads", 1)
    if len(node.shape(0)) == 5:
        batch, length, _, _, size = operands.require_shape(node, 0, (UNKNOWN, UNKNOWN, heads, 3, UNKNOWN))
        return ((batch, heads, length, size),) * 3
    if node.operator == "DecoderMaskedMultiHeadAttention" and not node.has(1) and not node.has(2):
        batch, _, length, size = split_heads(node, 0, "num_heads", 3 * heads)
        return ((batch, heads, length, size),) * 3
    query = split_heads(node, 0, "num_heads")
    if not node.has(1) or (not node.has(2) and len(node.shape(1)) != 5):
        node.fail(f"{node.operator} needs keys and values, apart or packed", code="wrong-arity")
    if len(node.shape(1)) == 5:
        if node.has(2):
            node.fail(f"{node.describe(1)}, which packs keys and values, so {node.name(2)} is one too many", 1, 2)
        batch, length, _, _, size = operands.require_shape(node, 1, (UNKNOWN, UNKNOWN, heads, 2, UNKNOWN))
        return query, (batch, heads, length, size), (batch, heads, length, size)
    if len(node.shape(1)) == 4:
        key = operands.require_shape(node, 1, operands.replaced(query, 2, UNKNOWN), "batch, heads, length, head size")
        return query, key, operands.require_shape(node, 2, key, "that of the keys")
    return query, split_heads(node, 1, "num_heads"), split_heads(node, 2, "num_heads")


@operator("MultiHeadAttention", "DecoderMaskedMultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(node: Call) -> list[Shape]:
    is_one_step = node.operator != "MultiHeadAttention"
    bias, mask, score_bias, past, steps = (10, 3, 4, 5, 7) if is_one_step else (3, 4, 5, 6, 8)
    query, key, value = _heads_of_operands(node)
    batch, (_, heads, length, size) = match_heads(node, query, key, value), query
    if is_one_step:
        node.require(Condition("equal", length, 1), operands.needs(node, 0, "hold one token of each sequence"), 0)
    operands.require_shape(node, bias, (heads * (2 * size + value[3]),), _BIASES)
    cached = past_length(node, past, key, value)
    is_buffer = node.has(past) and (node.has(steps) or is_one_step)  # of a fixed length
    total = UNKNOWN if is_buffer else cached + key[2]
    ends = [(batch,), (3 * batch + 2,)]
    masks = [(batch, total), (batch, key[2]), (batch, length, total)]
    needs.one_shape_of(node, mask, *ends, *masks, meaning="the ends of the sequences, or a mask of the keys")
    require_score_bias(node, score_bias, scores := (batch, heads, length, total))
    kept = cached if is_buffer else total
    output = (batch, length, heads * value[3])
    return [output, operands.replaced(key, 2, kept), operands.replaced(value, 2, kept), scores]


@operator("DecoderAttention", domain=MICROSOFT)
def decoder_attention(node: Call) -> list[Shape]:
    """Which keys it keeps hangs on the values of its switches."""
    heads, (length, batch, width) = operands.at_least(node, "num_heads", 1), node.shape(0, rank=3)
    size = operands.require_multiple(node, width, heads, "heads of one size", "num_heads", 0)
    operands.require_shape(node, 1, (UNKNOWN, batch, width), "length, batch, features")
    operands.require_shape(node, 2, (width, width), "the weights of the queries")
    operands.require_shape(node, 3, (width, 2 * width), "the weights of keys and values")
    operands.require_shape(node, 4, (3 * width,), _BIASES)
    return [(length, batch, width), *[(batch, heads, UNKNOWN, size)] * 2]


@operator("LongformerAttention", "QOrderedLongformerAttention", domain=MICROSOFT)
def longformer_attention(node: Call) -> Shape:
    weights, bias, mask, is_global = (1, 2, 3, 6) if node.operator == "LongformerAttention" else (2, 4, 7, 12)
    batch, _, length, _ = split_heads(node, 0, "num_heads")
    window = operands.at_least(node, "window", 1)
    operands.require_multiple(node, length, 2 * window, "a length that fills whole windows", "window", 0)
    width = node.shape(0)[2] if node.maybe_shape(0) else UNKNOWN
    needs.elements(node, weights, 3 * width * width, "the weights of queries, keys and values")
    node.shape(bias, rank=1)
    for operand in (mask, is_global):
        operands.require_shape(node, operand, (batch, length), _TOKENS)
    return batch, length, width


@operator("QOrderedAttention", domain=MICROSOFT)
def ordered_attention(node: Call) -> Shape:
    batch, length, _ = node.shape(0, rank=3)
    (width,) = node.shape(13, rank=1)
    return batch, length, width


def _require_packing(node: Call, offsets: int, heads: int) -> None:
    """The operands that say where the tokens of each sequence are, and the bias after them."""
    batch, length = node.shape(offsets, rank=2)
    operands.require_shape(node, offsets + 1, (batch + 1,), "the start of each sequence, and the last end")
    require_score_bias(node, offsets + 2, (batch, heads, length, length))


@operator("PackedAttention", domain=MICROSOFT)
def packed_attention(node: Call) -> Shape:
    tokens, features = node.shape(0, rank=2)
    widths = _projected_widths(node, features)
    _require_packing(node, 3, node.attribute("num_heads"))
    return tokens, widths[2]


@operator("PackedMultiHeadAttention", domain=MICROSOFT)
def packed_multi_head_attention(node: Call) -> Shape:
    heads = operands.at_least(node, "num_heads", 1)
    _require_packing(node, 4, heads)
    needs.together(node, 1, 2)
    if node.has(1):
        tokens, width = operands.require_shape(node, 1, node.shape(0, rank=2), "that of the queries")
        _, value_width = operands.require_shape(node, 2, (tokens, UNKNOWN), "a row for each token")
    else:
        tokens, _, _, size = operands.require_shape(node, 0, (UNKNOWN, heads, 3, UNKNOWN), "queries, keys and values")
        width = value_width = heads * size
    operands.require_shape(node, 3, (2 * width + value_width,), _BIASES)
    return tokens, value_width


@operator("RemovePadding", domain=MICROSOFT)
def remove_padding(node: Call) -> list[Shape]:
    batch, length, width = node.shape(0, rank=3)
    operands.require_shape(node, 1, (batch,), "a length for each sequence")
    return [(node.fresh(), width), (batch, length), (batch + 1,), (1,)]


@operator("RestorePadding", domain=MICROSOFT)
def restore_padding(node: Call) -> Shape:
    return *node.shape(1, rank=2), node.shape(0, rank=2)[1]


@operator("RelativePositionBias", domain=MICROSOFT)
def relative_position_bias(node: Call) -> Shape:
    queries, keys = (elements.whole(operands.single(node, operand)) for operand in (1, 2))
    for operand, length in ((1, queries), (2, keys)):
        operands.require_least(node, (length,), 0, operand)
    return 1, node.shape(0, rank=2)[1], queries, keys


@operator("GatedRelativePositionBias", domain=MICROSOFT)
def gated_position_bias(node: Call) -> Shape:
    heads, query = operands.at_least(node, "num_heads", 1), node.shape(0, rank=2 if node.has(6) else 3)
    batch, length = node.shape(6, rank=2) if node.has(6) else query[:2]
    size = operands.require_multiple(node, query[-1], heads, "heads of one size", "num_heads", 0)
    operands.require_shape(node, 1, query[-1:], needs.PER_FEATURE)
    operands.require_shape(node, 2, (1, heads, length, length), f"a bias for each pair of {show(length)} tokens")
    operands.require_shape(node, 4, operands.require_shape(node, 3, (size, UNKNOWN))[1:], "a bias for each column")
    operands.require_shape(node, 5, (1, heads, 1, 1), "one value for each head")
    return batch, heads, length, length
