"""The attention of language models: query heads share key heads, and a cache keeps the earlier tokens."""

from __future__ import annotations

from onnx_lsp.graph.shapes import contents, dim_text, dims, elements, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators.attention import match_heads, past_length, split_heads
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs, rotary
from onnx_lsp.graph.shapes.operators.contrib.attention import require_score_bias
from onnx_lsp.graph.shapes.registry import operator

_CACHE = "batch, key heads, past length, head size"


def _head_counts(node: Call) -> tuple[int, int]:
    heads, key_heads = operands.at_least(node, "num_heads", 1), operands.at_least(node, "kv_num_heads", 1)
    operands.require_multiple(node, heads, key_heads, "query heads that share key heads evenly", "kv_num_heads")
    return heads, key_heads


def _queries_and_keys(node: Call) -> tuple[Shape, Shape]:
    """Returns their shapes as batch, heads, length and head size. The first operand may hold keys and values too."""
    heads, key_heads = _head_counts(node)
    needs.together(node, 1, 2)
    if not node.has(1):
        batch, _, length, size = split_heads(node, 0, "num_heads", heads + 2 * key_heads)
        return (batch, heads, length, size), (batch, key_heads, length, size)
    query, key = split_heads(node, 0, "num_heads"), split_heads(node, 1, "kv_num_heads")
    value = split_heads(node, 2, "kv_num_heads")
    match_heads(node, query, key, value)
    node.require_equal(key[3], value[3], "head sizes", 1, 2)
    return query, key


def _require_angles(node: Call, cosines: int, size: Dim, total: Dim) -> None:
    """The rows of the cosines and sines are the model's context limit."""
    needs.together(node, cosines, cosines + 1)
    if node.attribute("do_rotary") != 1:
        return
    needs.given(node, cosines, reason="with `do_rotary`", blame=("do_rotary",))
    if node.maybe_shape(cosines) is None:
        return
    if len(node.shape(cosines)) > 2:
        operands.tolerate(node, operands.needs(node, cosines, "have rank 2"), cosines)
    table = operands.require_shape(node, cosines + 1, operands.shape_of_rank(node, cosines, 2), "that of the cosines")
    rotary.require_positions(node, cosines, table[0], total)
    message = f"{node.describe(cosines)}, with an angle for each pair of values, but a head has only {show(size)}"
    node.require_at_most(2 * table[1], size, message, 0, cosines)
    if dims.differ(table[1] % 8, 0):
        node.warn(f"onnxruntime rotates only multiples of 8 pairs of values, but {node.describe(cosines)}", cosines)


def _require_head_weights(node: Call, sinks: int, norms: int, heads: Dim, size: Dim) -> None:
    operands.require_shape(node, sinks, (heads,), "one value for each head")
    needs.together(node, norms, norms + 1)
    for operand in (norms, norms + 1):
        operands.require_shape(node, operand, (size,), "one value for each feature of a head")


def _require_cache_scales(node: Call, first: int, key_heads: Dim, size: Dim) -> None:
    for operand, name in ((first, "k_quant_type"), (first + 1, "v_quant_type")):
        if (kind := node.attribute(name)) in ("PER_TENSOR", "PER_CHANNEL"):
            needs.given(node, operand, reason=f"with `{name}`", blame=(name,))
            needs.elements(node, operand, 1 if kind == "PER_TENSOR" else key_heads * size, f'`{name}` is "{kind}"')


def _total_length(node: Call, operand: int) -> Dim:
    needs.one_value(node, operand)
    total = elements.whole(operands.single(node, operand))
    operands.require_least(node, (total,), 1, operand)
    return total


def _present_length(node: Call, cached: Dim, new: Dim, total: Dim) -> Dim:
    """A cache either grows by the new keys, or is a buffer that keeps its length."""
    if node.attribute("sliding_window_cache"):
        window = operands.at_least(node, "local_window_size", 1)
        message = f"the window spans {window} keys, but {node.describe(3)}"
        node.require_at_most(window, cached if node.has(3) else window, message, "local_window_size", 3)
        return cached if node.has(3) else UNKNOWN
    if node.has(16):  # the total is then a mere bound
        return UNKNOWN
    message = f"{node.name(6)} holds {show(total)} as the total length, but there are {show(new)} new keys"
    node.require_at_most(new, total, message, 0, 6, code="operand-value")
    if dims.below(cached, total) and dims.differ(total, cached + new):
        node.fail(f"{message} and {show(cached)} past ones", 6, code="operand-value")
    return node.maximum(cached, total)


def _require_ends(node: Call, batch: Dim, kept: Dim) -> None:
    """Operand 5 holds the last position of each sequence."""
    if node.maybe_shape(5) is not None:
        operands.shape_of_rank(node, 5, 1)
    needs.elements(node, 5, batch, "one for each batch entry")
    if extent := contents.extent_of(node.fact(5)):
        operands.require_least(node, extent[:1], 0, 5)
        if not node.attribute("sliding_window_cache"):
            operands.require_indices(node, 5, kept, "the cache's axis of positions", negative=False)


def _require_step(node: Call, batch: Dim, length: Dim, total: Dim) -> None:
    """A step has one sequence, one token of each, or no past."""
    message = f"GroupQueryAttention adds several tokens to a past only at batch size 1, but {node.describe(0)}"
    if not node.has(16) and UNKNOWN not in (batch, length, total):
        node.require_at_most(dims.minimum(batch, length, total - length + 1), 1, message, 6, 0)


@operator("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(node: Call) -> list[Fact]:
    (batch, heads, length, size), (_, key_heads, new, _) = _queries_and_keys(node)
    operands.require_filled(node, 0, (length, size), "queries")
    if node.has(3) and dims.differ(new, 0):  # with no keys, it reads another layer's cache
        node.require_equal(length, new, "numbers of queries and new keys", 0, 1)
    is_quantized = node.attribute("k_quant_type") not in (None, "NONE")
    bits = operands.one_of(node, "kv_cache_bit_width", (4, 8)) if is_quantized else node.attribute("kv_cache_bit_width")
    cache = (batch, key_heads, UNKNOWN, dims.ceil_divide(size, 2) if bits == 4 else size)
    cached, total = past_length(node, 3, cache, cache), _total_length(node, 6)
    kept = _present_length(node, cached, new, total)
    _require_ends(node, batch, kept)
    _require_angles(node, 7, size, UNKNOWN if node.has(16) else total)
    if node.maybe_shape(9) is not None:
        positions = operands.shape_of_rank(node, 9, 2)
        node.require_equal(batch, positions[0], "batch sizes", 0, 9)
        node.require_at_most(length, positions[1], operands.needs(node, 9, "hold a position for each token"), 0, 9)
        if node.attribute("do_rotary") == 1 and (table := node.maybe_shape(7)):
            operands.require_indices(node, 9, table[0], f"axis 0 of {node.name(7)}", negative=False)
    scores = (batch, heads, length, total)
    require_score_bias(node, 10, operands.replaced(scores, 3, UNKNOWN) if node.has(16) else scores)
    _require_head_weights(node, 11, 14, heads, size)
    _require_cache_scales(node, 12, key_heads, size)
    operands.require_shape(node, 16, (batch,), "a length for each batch entry")
    if node.has_result(3):
        operands.one_of(node, "qk_output", (1, 2))
    _require_step(node, batch, length, total)
    if dims.differ(size % 8, 0):
        node.warn(f"onnxruntime needs heads whose size is a multiple of 8, but they have size {show(size)}", 0)
    # A present has its past's name for the head size, as onnxruntime-genai declares it.
    named = (node.maybe_shape(3) or cache)[3]
    shape = (batch, key_heads, kept, cache[3] if not dim_text.is_nameable(named) else named)
    present = tensor(shape, element=node.fact(3).element if node.has(3) else "" if bits else node.fact(0).element)
    return [tensor((batch, length, heads * size)), present, present, tensor(scores)]


@operator("SparseAttention", domain=MICROSOFT)
def sparse_attention(node: Call) -> list[Shape]:
    (batch, heads, length, size), (_, key_heads, new, _) = _queries_and_keys(node)
    node.require_equal(length, new, "numbers of queries and new keys", 0, 1)
    cache = operands.require_shape(node, 3, (batch, key_heads, UNKNOWN, size), _CACHE)
    cache = operands.require_shape(node, 4, cache, _CACHE)
    layouts, _ = node.shape(5, rank=2)
    operands.require_shape(node, 6, (layouts, UNKNOWN), "the blocks of each layout")
    operands.require_multiple(node, heads, layouts, "heads that share the layouts evenly", "num_heads", 5)
    total = _total_length(node, 7)
    node.require_at_most(total, cache[2], f"there are {show(total)} keys in all, but {node.describe(3)}", 7, 3)
    _require_angles(node, 9, size, total)
    return [(batch, length, heads * size), cache, cache]


@operator("PagedAttention", domain=MICROSOFT)
def paged_attention(node: Call) -> list[Shape | None]:
    (heads, key_heads), (tokens, width) = _head_counts(node), node.shape(0, rank=2)
    is_latent = node.attribute("kv_cache_layout") == "LATENT"  # the values are part of the keys
    if not is_latent:
        needs.together(node, 1, 2)
        needs.together(node, 3, 4)
    packed = heads if node.has(1) or is_latent else heads + 2 * key_heads
    size = operands.require_multiple(node, width, packed, "heads of one size", "num_heads", 0)
    for operand in (1, 2):
        operands.require_shape(node, operand, (tokens, key_heads * size), "tokens, features of all key heads")
    stored = UNKNOWN if node.fact(3).element in ("", "uint8") else size  # a byte may hold two values
    blocks: Shape = (UNKNOWN, UNKNOWN, key_heads, stored)
    for operand in (3, 4):
        blocks = operands.require_shape(node, operand, blocks, "blocks, tokens of a block, key heads, head size")
    (batch,) = operands.require_shape(node, 6, (needs.sequence_count(node, 5),), "a length for each sequence")
    operands.require_shape(node, 7, (batch, UNKNOWN), "the blocks of each sequence")
    _require_angles(node, 8, size, UNKNOWN)
    operands.require_shape(node, 10, (tokens,), "a slot for each token")
    _require_head_weights(node, 11, 12, heads, size)
    _require_cache_scales(node, 14, key_heads, size)
    value_size = operands.at_least(node, "v_head_size", 0, default=0) or size
    return [(tokens, heads * value_size), blocks, blocks]
