"""Rotary position embeddings."""

from __future__ import annotations

from onnx_lsp.graph.shapes import elements, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.operators.attention import split_heads
from onnx_lsp.graph.shapes.operators.contrib import MICROSOFT, needs
from onnx_lsp.graph.shapes.registry import operator


def require_positions(node: Call, cosines: int, rows: Dim, reached: Dim) -> None:
    message = f"{node.name(cosines)} has angles for {show(rows)} positions, but the tokens reach {show(reached)}"
    node.require_at_most(reached, rows, message, cosines, code="index-out-of-range")


def _table(node: Call, shape: Shape) -> Shape:
    """Holds the cosines and sines to the heads. Returns their shape: positions, rotated pairs."""
    table = operands.require_shape(node, 3, node.shape(2, rank=2), "that of the cosines")
    rotated = operands.at_least(node, "rotary_embedding_dim", 0, default=0)
    needs_heads = bool(rotated) or (node.operator == "MRotaryEmbedding" and len(shape) == 3)
    heads = operands.at_least(node, "num_heads", int(needs_heads), default=0)
    if len(shape) == 3 and not heads:
        operands.require_multiple(node, shape[2], 2 * table[1], f"heads of the size that {node.name(2)} rotates", 0, 2)
        return table
    size = shape[3] if len(shape) == 4 else split_heads(node, 0, "num_heads")[3]
    message = f"`rotary_embedding_dim` is {rotated}, but the heads of {node.name(0)} have size {show(size)}"
    node.require_at_most(rotated, size, message, 0, "rotary_embedding_dim")
    options = [(table[0], part // 2) for part in (rotated or size, size)]
    needs.one_shape_of(node, 2, *options, meaning="an angle for each rotated pair")
    return table


def _require_each_position(node: Call, shape: Shape, rows: Dim, *streams: int) -> None:
    if not node.attribute("is_packed_batching"):
        operands.require_shape(node, 1, (*streams, shape[0], shape[-2]), "a position for each token")
        require_positions(node, 2, rows, shape[-2])
    operands.require_indices(node, 1, rows, f"axis 0 of {node.name(2)}", negative=False)


@operator("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(node: Call) -> Shape:
    shape = operands.shape_of_rank(node, 0, 3, 4)
    rows, _ = _table(node, shape)
    if node.fact(1).rank in (0, 1):  # the position of the first token
        first = elements.whole(operands.single(node, 1))
        operands.require_least(node, (first,), 0, 1)
        if not node.attribute("is_packed_batching"):
            require_positions(node, 2, rows, shape[-2] if first is UNKNOWN else first + shape[-2])
    else:
        _require_each_position(node, shape, rows)
    return shape


@operator("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(node: Call) -> Shape:
    shape, sections = operands.shape_of_rank(node, 0, 3, 4), node.attribute("mrope_section")
    operands.require_length(node, sections, 3, "mrope_section", "for time, height and width")
    operands.require_least(node, sections, 0, "mrope_section")
    operands.one_of(node, "mrope_layout")
    _require_each_position(node, shape, _table(node, shape)[0], 3)
    return shape


@operator("GemmaRotaryEmbedding", domain=MICROSOFT)
def gemma_rotary_embedding(node: Call) -> list[Shape]:
    batch, length, size = node.shape(0, rank=3)
    shape: Shape = (batch, UNKNOWN, length, size)
    for operand in (1, 2):
        shape = operands.require_shape(node, operand, shape, "batch, heads, length, head size")
    return [shape, shape]


@operator("RMSNormRotary", domain=MICROSOFT)
def normalized_rotary_embedding(node: Call) -> list[Fact]:
    batch, length, heads, stride = node.shape(0, rank=4)
    width = operands.at_least(node, "input_width", 0) or stride
    operands.require_shape(node, 1, (width,), needs.PER_FEATURE)
    pairs = operands.at_least(node, "rotary_embedding_dim", 2) // 2
    operands.require_shape(node, 4, operands.require_shape(node, 3, (UNKNOWN, pairs), "an angle for each rotated pair"))
    tokens = (1, batch * length) if node.attribute("flatten_batch") else (batch, length)
    element = "float16" if node.attribute("output_fp16") else "bfloat16"
    return [tensor((*tokens, heads * width), element=element), tensor((batch, length, heads, width))]
