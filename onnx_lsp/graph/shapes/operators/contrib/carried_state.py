"""Layers that carry a state of fixed size from token to token: linear attention, causal convolutions, n-gram hashes."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators.attention import split_heads
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator

_HISTORY = "the samples that a kernel reaches back to"
_PER_HEAD = "one value for each head"


def _windowed(node: Call, state: Shape) -> Shape:
    """With `state_window`, there is a state for each of the last tokens."""
    window = operands.at_least(node, "state_window", 0)
    return (window, *state) if window else state


def _require_gates(node: Call, decay: int, beta: int) -> None:
    rule = needs.option(node, "update_rule", "linear", "gated", "delta", "gated_delta")
    wanted = [operand for operand, word in ((decay, "gated"), (beta, "delta")) if word in rule]
    needs.given(node, *wanted, reason=f'with the rule "{rule}"')


def _captured(node: Call, counts: int, batch: Dim) -> int:
    """How many steps of each sequence are kept, so that they can be undone."""
    capacity = operands.one_of(node, "state_update_capacity", range(9))
    if capacity:
        needs.given(node, counts, reason="with `state_update_capacity`", blame=("state_update_capacity",))
    elif node.has(counts):
        node.fail(f"{node.name(counts)} needs a positive `state_update_capacity`", counts, code="wrong-arity")
    operands.require_shape(node, counts, (batch,), "a count for each sequence")
    return capacity


@operator("LinearAttention", domain=MICROSOFT)
def linear_attention(node: Call) -> list[Fact]:
    batch, query_heads, length, key_size = split_heads(node, 0, "q_num_heads")
    operands.require_shape(node, 2, (batch, length, UNKNOWN), "batch, length, features")
    _, heads, _, value_size = split_heads(node, 2, "kv_num_heads")
    operands.require_filled(node, 0, (key_size,), "queries with features")
    operands.require_filled(node, 2, (value_size,), "values with features")
    _, _, width = operands.require_shape(node, 1, (batch, length, UNKNOWN), "batch, length, features")
    key_heads = operands.require_multiple(node, width, key_size, "keys with the head size of the queries", 0, 1)
    operands.require_multiple(node, heads, key_heads, "value heads that share key heads evenly", "kv_num_heads", 1)
    most, fewest = dims.maximum(query_heads, heads), dims.minimum(query_heads, heads)
    operands.require_multiple(node, most, fewest, "query and value heads that pair evenly", "kv_num_heads")
    state = _windowed(node, (batch, heads, key_size, value_size))
    state = operands.require_shape(node, 3, state, "batch, value heads, key size, value size")
    _require_gates(node, 4, 5)
    for operand, widths in ((4, (heads, heads * key_size)), (5, (heads, 1))):
        needs.one_shape_of(node, operand, *((batch, length, each) for each in widths), meaning="gates for each token")
    element = node.fact(3 if node.has(3) else 0).element
    return [tensor((batch, length, most * value_size)), tensor(state, element=element)]


@operator("LinearAttentionGate", domain=MICROSOFT)
def linear_attention_gate(node: Call) -> list[Shape]:
    shape = operands.require_shape(node, 3, operands.shape_of_rank(node, 0, 1), f"that of {node.name(0)}")
    for operand in (1, 2):
        needs.elements(node, operand, shape[-1], "one for each head")
    if node.has_result(1):
        needs.given(node, 3, reason="for a second result")
    return [shape, shape]


def _delta_heads(node: Call) -> tuple[Shape, Dim, Dim, Dim, Dim]:
    """The axes that count tokens, and the number and the size of the key heads and of the value heads."""
    needs.together(node, 1, 2)
    if node.has(1):
        query = operands.require_shape(node, 1, operands.shape_of_rank(node, 0, 3, 4), "that of the queries")
        tokens, (key_heads, key_size) = query[:-2], query[-2:]
        *_, heads, value_size = operands.require_shape(node, 2, (*tokens, UNKNOWN, UNKNOWN), "tokens, heads, head size")
    else:
        needs.given(node, 6, reason="to find the heads in packed queries, keys and values")
        packed, (_, heads, value_size, key_size) = operands.shape_of_rank(node, 0, 2, 3), node.shape(6, rank=4)
        tokens, rest = packed[:-1], packed[-1] - heads * value_size
        node.require_at_most(1, rest, f"{node.describe(0)}, too narrow for the heads of {node.name(6)}", 6, 0)
        key_heads = operands.require_multiple(node, rest, 2 * key_size, "queries and keys that fill whole heads", 6, 0)
    operands.require_filled(node, 0, (*tokens, key_heads, key_size, heads, value_size), "tokens and heads")
    operands.require_multiple(node, heads, key_heads, "value heads that share key heads evenly", 0)
    return tokens, key_heads, key_size, heads, value_size


@operator("GatedDeltaNet", domain=MICROSOFT)
def gated_delta_net(node: Call) -> list[Shape]:
    tokens, key_heads, key_size, heads, value_size = _delta_heads(node)
    batch = tokens[0] if len(tokens) == 2 else needs.packed_batch(node, 3, tokens[0]) if node.has(3) else UNKNOWN
    meaning = "batch, value heads, value size, key size"
    state = operands.require_shape(node, 6, (batch, heads, value_size, key_size), meaning)
    if len(tokens) == 1 and not node.has(3):
        needs.given(node, 6, reason="to find the batch size")
        operands.require_multiple(node, tokens[0], state[0], "sequences of one length", 6, 0)
    _require_gates(node, 4, 5)
    needs.one_shape_of(node, 4, (*tokens, heads), (*tokens, heads, key_size), meaning="gates for each token")
    operands.require_shape(node, 5, (*tokens, heads), "gates for each token")
    if node.attribute("gate_activation") != "none":
        needs.given(node, 7, 8, reason="with `gate_activation`", blame=("gate_activation",))
    operands.require_shape(node, 7, (heads,), _PER_HEAD)
    needs.one_shape_of(node, 8, (heads,), (heads, key_size), (heads * key_size,), meaning="a bias for each decay")
    rank = node.fact(4).rank if node.has(4) else len(tokens) + 1
    decays = UNKNOWN if rank is None else heads if rank == len(tokens) + 1 else heads * key_size
    steps = _captured(node, 9, state[0]) * (decays + key_heads * key_size + heads * value_size)
    return [(*tokens, heads, value_size), state, (state[0], steps)]


def _history(node: Call, channels: Dim, bias: int, axes: int = 1) -> tuple[Dim, Dim]:
    """Checks the kernels and the bias. Returns the channels, and how far back a kernel reaches."""
    kernels = operands.require_shape(node, 1, (channels, 1, *(UNKNOWN,) * axes), "a kernel for each channel")
    node.require_at_most(1, kernels[-1], operands.needs(node, 1, "hold kernels that are not empty"), 1)
    operands.require_shape(node, bias, kernels[:1], needs.PER_CHANNEL)
    return kernels[0], (kernels[-1] - 1) * operands.at_least(node, "dilation", 1)


@operator("CausalConvWithState", domain=MICROSOFT)
def causal_conv(node: Call) -> list[Shape | None]:
    axes, is_last = operands.one_of(node, "ndim", (1, 2, 3)), operands.one_of(node, "channels_last")
    shape = operands.shape_of_rank(node, 0, 3) if is_last else node.shape(0, rank=axes + 2)
    if chosen := operands.at_least(node, "input_channels", 0):
        shape = (*shape[:-1], chosen)
    features = shape[2:] if is_last else shape[1:-1]
    channels, history = _history(node, dims.product(features) if is_last else shape[1], bias=2, axes=axes)
    history = operands.at_least(node, "state_length", 0) or history
    is_state_last = {0: False, 1: True}.get(node.attribute("state_channels_last"), bool(is_last))
    state = (shape[0], history, *features) if is_state_last else (shape[0], *features, history)
    steps = (shape[0], operands.at_least(node, "state_update_capacity", 0), channels)
    return [shape, operands.require_shape(node, 3, _windowed(node, state), _HISTORY), steps]


@operator("VarlenCausalConvWithState", domain=MICROSOFT)
def packed_causal_conv(node: Call) -> list[Shape]:
    tokens, channels = node.shape(0, rank=2)
    channels, history = _history(node, channels, bias=3)
    state = operands.require_shape(node, 4, (needs.packed_batch(node, 2, tokens), channels, history), _HISTORY)
    needs.together(node, 6, 7)
    return [(tokens, channels), state, (state[0], _captured(node, 5, state[0]), channels)]


@operator("NGramHashMapping", "VarlenNGramHashMapping", domain=MICROSOFT)
def ngram_hashes(node: Call) -> list[Shape]:
    is_packed = node.operator == "VarlenNGramHashMapping"
    tokens, past = node.shape(0, rank=2 - is_packed), 3 + is_packed
    history = operands.at_least(node, "max_ngram_size", 2) - 1
    heads = history * operands.at_least(node, "n_head_per_ngram", 1)
    (multipliers,) = node.shape(1, rank=1)
    node.require_at_most(history + 1, multipliers, operands.needs(node, 1, "hold `max_ngram_size` values"), 1)
    for operand in (2, past + 1):
        operands.require_shape(node, operand, (heads,), _PER_HEAD)
    batch = needs.packed_batch(node, 3, tokens[0]) if is_packed else tokens[0]
    state = operands.require_shape(node, past, (batch, history), "the last tokens of each sequence")
    needs.scalars(node, past + 2)
    operands.require_shape(node, past + 3, tokens, "that of the token ids")
    steps = _captured(node, 9, batch) if is_packed else 0
    return [(*tokens, heads), state, state, (batch, steps, history)]
