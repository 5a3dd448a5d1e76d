"""Attention, rotary embeddings, and the layers with a carried state that stand in for attention."""

from __future__ import annotations

from typing import NoReturn

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call, Undecided
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor, types_conflict
from onnx_lsp.graph.shapes.problems import AttributeName
from onnx_lsp.graph.shapes.registry import operator


def split_heads(node: Call, operand: int, attribute: str, heads: int | None = None) -> Shape:
    """An operand with its heads side by side on the last axis, as batch, heads, length, head size."""
    batch, length, width = node.shape(operand, rank=3)
    heads = heads or operands.at_least(node, attribute, 1)
    return batch, heads, length, operands.require_multiple(node, width, heads, "heads of one size", attribute, operand)


def match_heads(node: Call, query: Shape, key: Shape, value: Shape) -> Dim:
    """Checks three operands as batch, heads, length, head size. Returns the batch size."""
    batch = node.require_equal(query[0], key[0], "batch sizes", 0, 1)
    node.require_equal(query[3], key[3], "head sizes", 0, 1)
    for axis, what in enumerate(("batch sizes", "numbers of heads", "lengths")):
        node.require_equal(key[axis], value[axis], what, 1, 2)
    operands.require_multiple(node, query[1], key[1], "query heads that share key heads evenly", 0, 1)
    return batch


def past_length(node: Call, first: int, key: Shape, value: Shape) -> Dim:
    """Checks the past keys and values, which are two operands in a row."""
    if node.has(first) != node.has(first + 1):
        given = first if node.has(first) else first + 1
        node.fail(f"{node.operator} needs past keys and past values together", given, code="wrong-arity")
    meaning = "batch, heads, past length, head size"
    length = operands.require_shape(node, first, operands.replaced(key, 2, UNKNOWN), meaning)[2]
    return (
        operands.require_shape(node, first + 1, operands.replaced(value, 2, length), meaning)[2]
        if node.has(first)
        else 0
    )


@operator("Attention")
def attention(node: Call) -> list[Shape]:
    operands.one_of(node, "qk_matmul_output_mode", range(4))
    for name in ("left_window_size", "right_window_size"):
        operands.at_least(node, name, -1, default=-1)
    is_packed = len(operands.shape_of_rank(node, 0, 3, 4)) == 3
    counts = ("q_num_heads", "kv_num_heads", "kv_num_heads")
    for name in filter(node.has_attribute, counts if node.version >= 25 and not is_packed else ()):
        node.fail(f"`{name}` is only for operands of rank 3, but {node.describe(0)}", 0, name, code="attribute-value")
    heads = (split_heads(node, i, name) if is_packed else node.shape(i, 4) for i, name in enumerate(counts))
    query = next(heads)
    key, value = (node.version >= 25 and is_packed and _regrouped(node, query)) or heads
    if node.version >= 25 and not node.has(4) and _stretches(query, key, value, is_packed):
        _give_up(node)
    batch = match_heads(node, query, key, value)
    total = past_length(node, 4, key, value) + key[2]
    scores = (batch, query[1], query[2], total)
    if node.version >= 25 and _stretches_scores(node, scores):
        _give_up(node)
    if mask := node.maybe_shape(3):
        if node.version >= 24:  # a short mask is padded
            message = operands.needs(node, 3, f"cover at most {show(total)} keys")
            if node.version >= 25 and total != 0 and dims.below(dims.maximum(total, 1), mask[-1]):  # and a long one cut
                operands.tolerate(node, message, 3)
            else:
                node.require_at_most(mask[-1], dims.maximum(total, 1), message, 3)
        node.require_broadcast(3, (*scores[:3], mask[-1]) if node.version >= 24 else scores)
    operands.require_shape(node, 6, (batch,), "a length for each batch entry")
    output = (batch, query[2], query[1] * value[3]) if is_packed else (*scores[:3], value[3])
    return [output, operands.replaced(key, 2, total), operands.replaced(value, 2, total), scores]


def _regrouped(node: Call, query: Shape) -> tuple[Shape, Shape] | None:
    """Packed keys and values that fit the queries only as the operator's defining function reshapes them."""
    key, value = (operands.numbers(node.maybe_shape(operand)) or () for operand in (1, 2))
    is_regular = key[:-1] == value[:-1] and len(key) == 3 and not dims.differ(key[0], query[0])
    if is_regular or min(len(key), len(value)) < 3:
        return None
    rows = (query[0], operands.at_least(node, "kv_num_heads", 1), key[-2])
    key_size, value_size = (dims.divide_exactly(dims.product(shape), dims.product(rows)) for shape in (key, value))
    if not key_size or not value_size or key_size != query[3]:
        return None
    message = f"Attention needs operands that agree in batch and length, but {node.describe(1)} and {node.describe(2)}"
    operands.tolerate(node, message, 1, 2)
    return (*rows, key_size), (*rows, value_size)


def _stretches(query: Shape, key: Shape, value: Shape, is_packed: bool) -> bool:
    """Whether a size of 1 meets another, as the operator's defining function allows."""
    pairs = [(query[0], key[0]), *zip(key[:2], value[:2], strict=True)]
    pairs += [(other, size) for size, other in pairs]
    if not is_packed and query[3] != 0:
        pairs += (key[3], query[3]), (value[2], key[2])
    return any(size == 1 and dims.differ(other, 1) for size, other in pairs)


def _stretches_scores(node: Call, scores: Shape) -> bool:
    """The same for the mask and the lengths."""
    mask, lengths = node.maybe_shape(3) or (), node.maybe_shape(6) or ()
    if lengths in ((1, 1), (scores[0], 1)) or (lengths == (1,) and dims.differ(scores[0], 1)):
        return True
    pairs = list(zip(scores[2::-1], mask[-2::-1], strict=False))
    if any(Condition("broadcast", *pair).verdict() is False for pair in pairs):
        return False
    return len(mask) > 4 or any(size == 1 and dims.differ(other, 1) for size, other in pairs)


def _give_up(node: Call) -> NoReturn:
    node.warn("the operands of Attention fit only by broadcasting, which the specification does not promise")
    raise Undecided


@operator("FlexAttention", domain="ai.onnx.preview")
def flex_attention(node: Call) -> Shape:
    query, key, value = (node.shape(operand, rank=4) for operand in range(3))
    batch = match_heads(node, query, key, value)
    implied = {"": "", "double": "double"}.get(node.fact(0).element, "float")
    scores = tensor((batch, *query[1:3], key[2]), element=operands.element_type(node, "softmax_precision", implied))
    if node.has_attribute("softmax_precision"):
        operands.one_of(node, "softmax_precision", (1, 10, 11, 16))
    for name in filter(node.has_attribute, ("score_mod", "prob_mod")):
        body = node.body(name)
        if (len(body.inputs), len(body.outputs)) != (1, 1):
            node.fail(f"`{name}` must take one input and give one output", AttributeName(name), code="wrong-arity")
        (result,) = node.infer_body(name, [scores]).results
        message = f"`{name}` must keep its input's type, {scores}, but gives {result}"
        if types_conflict(result, scores) or result.rank not in (None, 4):
            node.fail(message, AttributeName(name), code="type-mismatch")
        if any(map(dims.differ, result.shape or (), scores.shape or ())):
            node.fail(message, AttributeName(name))
    return batch, *query[1:3], value[3]


@operator("RotaryEmbedding")
def rotary_embedding(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 3, 4)
    batch, _, length, head_size = shape if len(shape) == 4 else split_heads(node, 0, "num_heads")
    rotated = operands.at_least(node, "rotary_embedding_dim", 0) or head_size
    message = f"`rotary_embedding_dim` is {show(rotated)}, but the heads of {node.name(0)} have size {show(head_size)}"
    node.require_at_most(rotated, head_size, message, 0, "rotary_embedding_dim")
    if dims.differ(rotated % 2, 0):
        node.warn(f"RotaryEmbedding rotates pairs of values, but {show(rotated)} is odd", 0)
    angles: Shape = (UNKNOWN, rotated // 2) if node.has(3) else (batch, length, rotated // 2)
    for operand in (1, 2):
        angles = operands.require_shape(node, operand, angles, "an angle for each rotated pair")
    operands.require_shape(node, 3, (batch, length), "a position for each token")
    operands.require_indices(node, 3, angles[0], f"axis 0 of {node.name(1)}", negative=False)
    return shape


@operator("LinearAttention")
def linear_attention(node: Call) -> list[Fact]:
    query, key = split_heads(node, 0, "q_num_heads"), split_heads(node, 1, "kv_num_heads")
    own_heads = operands.at_least(node, "v_num_heads", 0, default=0)
    _, heads, _, value_size = value = split_heads(node, 2, "v_num_heads" if own_heads else "kv_num_heads")
    batch = match_heads(node, query, key, operands.replaced(value, 1, key[1]))
    length = node.require_equal(query[2], key[2], "lengths", 0, 1)
    if own_heads:
        node.require_equal(query[1], key[1], "numbers of query and key heads", "v_num_heads")
        operands.require_multiple(node, heads, key[1], "value heads that share key heads evenly", "v_num_heads")
    state = operands.require_shape(node, 3, (batch, heads, key[3], value_size), "batch, heads, key size, value size")
    rule = node.attribute("update_rule")
    for operand, word, widths in ((4, "gated", (heads, heads * key[3])), (5, "delta", (heads, 1))):
        if node.has(operand) != (word in rule):
            message = (
                f'with the rule "{rule}", LinearAttention {"takes no" if node.has(operand) else "needs its"} operand'
            )
            node.fail(f"{message} {node.schema.inputs[operand].name}", "update_rule", code="wrong-arity")
        width = operands.require_shape(node, operand, (batch, length, UNKNOWN))[2]
        if all(dims.differ(width, allowed) for allowed in widths):
            node.fail(
                operands.needs(node, operand, f"end in an axis of size {' or '.join(map(show, widths))}"), operand
            )
    element = node.fact(3 if node.has(3) else 0).element
    output = tensor((batch, length, (own_heads or query[1]) * value_size))
    return [output, tensor(state, element=element), tensor((batch, length, *state[1:]), element=element)]


@operator("CausalConvWithState")
def causal_conv(node: Call) -> list[Shape]:
    shape = node.shape(0, rank=3)
    channels, _, kernel = operands.require_shape(node, 1, (shape[1], 1, UNKNOWN), "a kernel for each channel")
    node.require(Condition("at-most", 1, kernel), operands.needs(node, 1, "hold kernels that are not empty"), 1)
    operands.require_shape(node, 2, (channels,), "one value for each channel")
    history = (kernel - 1) * operands.at_least(node, "dilation", 1, default=1)
    return [
        shape,
        operands.require_shape(node, 3, (shape[0], channels, history), "the samples that a kernel reaches back to"),
    ]
