"""onnxruntime's attention operators."""

from __future__ import annotations

from onnx_lsp.shapes import dims, elements, operands
from onnx_lsp.shapes.call import Call
from onnx_lsp.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.shapes.facts import Fact, Shape, tensor
from onnx_lsp.shapes.operators.attention import match_heads, past_length, split_heads
from onnx_lsp.shapes.operators.fused_layers import MICROSOFT
from onnx_lsp.shapes.registry import operator


@operator("Attention", "QAttention", domain=MICROSOFT)
def projected_attention(node: Call) -> list[Shape]:
    heads, (batch, length, features) = operands.at_least(node, "num_heads", 1), node.shape(0, rank=3)
    _, columns = operands.require_shape(node, 1, (features, UNKNOWN), "a row for each feature")
    (columns,) = operands.require_shape(node, 2, (columns,), "a bias for each column of the weights")
    widths: Shape = node.attribute("qkv_hidden_sizes", ())
    if widths:
        operands.require_length(node, widths, 3, "qkv_hidden_sizes", "for queries, keys and values")
        operands.require_least(node, widths, 1, "qkv_hidden_sizes")
        node.require_equal(dims.total(widths), columns, "widths in `qkv_hidden_sizes` and the weights", 1)
        node.require_equal(widths[0], widths[1], "widths of queries and keys", "qkv_hidden_sizes")
    else:
        widths = (operands.require_multiple(node, columns, 3, "weights for queries, keys and values", 1),) * 3
    sizes = [operands.require_multiple(node, width, heads, "heads of one size", 1, "num_heads") for width in widths]
    past = 4 if node.operator == "Attention" else 8
    cached = operands.require_shape(node, past, (2, batch, heads, UNKNOWN, sizes[1]))[3] if node.has(past) else 0
    total = cached if node.attribute("past_present_share_buffer") else cached + length
    return [(batch, length, widths[2]), (2, batch, heads, total, sizes[1])]


@operator("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(node: Call) -> list[Shape]:
    heads = operands.at_least(node, "num_heads", 1)
    query: Shape
    key: Shape
    value: Shape
    if len(node.shape(0)) == 5:
        batch, length, _, _, size = operands.require_shape(node, 0, (UNKNOWN, UNKNOWN, heads, 3, UNKNOWN))
        query = key = value = (batch, heads, length, size)
    else:
        query = split_heads(node, 0, "num_heads")
        if not node.has(1) or (not node.has(2) and len(node.shape(1)) != 5):
            node.fail("MultiHeadAttention needs keys and values, apart or packed", code="wrong-arity")
        if len(node.shape(1)) == 5:
            batch, length, _, _, size = operands.require_shape(node, 1, (UNKNOWN, UNKNOWN, heads, 2, UNKNOWN))
            key = value = (batch, heads, length, size)
        elif len(node.shape(1)) == 4:
            key, value = node.shape(1), node.shape(2, rank=4)
        else:
            key, value = split_heads(node, 1, "num_heads"), split_heads(node, 2, "num_heads")
    batch = match_heads(node, query, key, value)
    operands.require_shape(node, 3, (heads * (2 * query[3] + value[3]),), "biases for queries, keys and values")
    cached = past_length(node, 6, key, value)
    total = UNKNOWN if node.has(8) else cached + key[2]  # with that operand, the cache is a buffer of fixed length
    scores = (batch, heads, query[2], total)
    node.require_broadcast(5, scores)
    kept = cached if node.has(8) else total
    output = (batch, query[2], heads * value[3])
    return [output, operands.replaced(key, 2, kept), operands.replaced(value, 2, kept), scores]


@operator("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(node: Call) -> list[Fact]:
    heads, key_heads = operands.at_least(node, "num_heads", 1), operands.at_least(node, "kv_num_heads", 1)
    operands.require_multiple(node, heads, key_heads, "query heads that share key heads evenly", "kv_num_heads")
    if node.has(1) != node.has(2):
        node.fail("GroupQueryAttention needs keys and values together, or both in the query", code="wrong-arity")
    if node.has(1):
        query = split_heads(node, 0, "num_heads")
        match_heads(node, query, split_heads(node, 1, "kv_num_heads"), split_heads(node, 2, "kv_num_heads"))
    else:
        query = split_heads(node, 0, "num_heads", heads + 2 * key_heads)
    batch, _, length, size = query
    is_packed = bool(node.attribute("kv_cache_bit_width"))
    cache = operands.require_shape(node, 3, (batch, key_heads, UNKNOWN, UNKNOWN if is_packed else size))
    cached = past_length(node, 3, cache, cache)
    total = elements.whole(operands.single(node, 6))
    operands.require_least(node, (total,), 1, 6)
    if (lengths := node.maybe_shape(5)) is not None:
        node.require_equal(dims.product(lengths), batch, "numbers of lengths and of batch entries", 0, 5)
    # A cache that is longer than the total is a buffer, and keeps its length.
    kept: Dim = node.maximum(cached, total)
    if node.attribute("sliding_window_cache") or node.has(16):
        kept = UNKNOWN
    present = tensor(operands.replaced(cache, 2, kept), element=node.fact(3 if node.has(3) else 0).element)
    return [tensor((batch, length, heads * size)), present, present, tensor((batch, heads, length, total))]


@operator("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 3, 4)
    angles = operands.require_shape(node, 3, node.shape(2, rank=2), "that of the cosines")
    message = f"the angles are for more values than there are: {node.describe(2)}, {node.describe(0)}"
    node.require_at_most(2 * angles[1], shape[-1], message, 0, 2)
    if node.fact(1).rank == 2 and not node.attribute("is_packed_batching"):
        node.require_broadcast(1, (shape[0], shape[-2]), 0)
    operands.require_indices(node, 1, angles[0], f"axis 0 of {node.name(2)}", negative=False)
    return shape
