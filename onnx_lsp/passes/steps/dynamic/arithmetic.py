"""Lanes of elementwise operators, products and the layers that have a batch of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from string import ascii_letters

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.passes.steps.dynamic.lanes import Lane, NoLaneError, Seen, lanes_of, setting
from onnx_lsp.passes.steps.dynamic.layouts import STACKED, Layout


@lanes_of(traits.UNARY - {"CastLike"})
def each_element(node: Seen) -> Iterator[Lane]:
    layout = node.layouts[0]
    if layout is None:  # it draws, and each row must draw for itself
        layout = 0 if node.rank() else STACKED
    yield Lane({0: layout}, layout)


@lanes_of("CastLike")
def cast_like(node: Seen) -> Iterator[Lane]:
    yield Lane(dict(enumerate(node.layouts)), node.layouts[0])


def broadcast_along(node: Seen, shapes: Mapping[int, Shape], back: int) -> dict[int, Layout] | None:
    """The layouts of operands that meet with the rows on one axis, which is counted from the back."""
    sizes = {at: shape[back] if len(shape) >= -back else None for at, shape in shapes.items()}
    spread = {at: size for at, size in sizes.items() if size not in (None, 1) or node.layouts[at] is not None}
    first, *others = spread.values() or [None]
    if first is None or not all(other is not None and dims.same(first, other) for other in others):
        return None
    return {at: len(shapes[at]) + back for at in spread}


@lanes_of(traits.BROADCASTING)
def broadcasting(node: Seen) -> Iterator[Lane]:
    shapes = {at: node.shape(at) for at in node.given()}
    rank = max(map(len, shapes.values()))
    for axis in range(rank):
        if layouts := broadcast_along(node, shapes, axis - rank):
            yield Lane(layouts, axis)
    yield Lane(node.stacked(), STACKED, node.padded(rank))


@lanes_of("PRelu com.microsoft.BiasGelu com.microsoft.FastGelu")
def broadcasting_to_the_first(node: Seen) -> Iterator[Lane]:
    is_bias = node.handle.operator != "PRelu"
    for lane in broadcasting(node):
        if 0 in lane.inputs and not (is_bias and (1 in lane.inputs or lane.outputs == node.rank() - 1)):
            yield lane


@lanes_of("MatMul MatMulInteger QLinearMatMul")
def matrix_product(node: Seen) -> Iterator[Lane]:
    second = 3 if node.handle.operator == "QLinearMatMul" else 1
    left, right, rank = node.shape(), node.shape(second), len(node.result)
    if any(dims.product(node.shape(at)) != 1 for at in {1: node.given(2), 3: node.given(1, 2, 6, 7)}[second]):
        raise NoLaneError("has a scale or a zero point for each row of its matrix")
    leading = {0: left[:-2], second: right[:-2]}
    count = max(map(len, leading.values()))
    for axis in range(count):
        if layouts := broadcast_along(node, leading, axis - count):
            yield Lane(layouts, axis)
    if len(left) > 1:
        yield Lane({0: len(left) - 2}, count)
    if len(right) > 1 and len(node.given()) == 2:
        yield Lane({second: len(right) - 1}, rank - 1)

    def as_matrices(live: Node) -> Callable[[Value], Value] | None:
        vectors = []
        for at, shape, new in ((0, left, -2), (second, right, -1)):
            is_stacked, name = node.layouts[at] is not None, live.inputs[at]
            if len(shape) == 1:
                name = node.mover.along("Unsqueeze", name, [is_stacked + 2 + new])
                vectors.append(count + 3 + new)
            padding = range(1, 1 + count - len(shape[:-2])) if is_stacked else ()
            live.set_operand(at, node.mover.along("Unsqueeze", name, padding))
        return (lambda name: node.mover.along("Squeeze", name, vectors)) if vectors else None

    yield Lane(node.stacked(0, second), STACKED, as_matrices)


@lanes_of("Gemm")
def gemm(node: Seen) -> Iterator[Lane]:
    for axis, flag in enumerate(("transA", "transB")):
        own = axis ^ bool(node.attribute(flag, 0))
        layouts: dict[int, Layout] = {axis: own}
        size = node.shape(2)[axis - 2] if node.has(2) and node.rank(2) + axis >= 2 else None
        if size is not None and dims.same(size, node.shape(axis)[own]) and (node.layouts[2] is not None or size != 1):
            layouts[2] = node.rank(2) + axis - 2
        yield Lane(layouts, axis)


@lanes_of("Einsum")
def einsum(node: Seen) -> Iterator[Lane]:
    given, arrow, result = node.attribute("equation").replace(" ", "").partition("->")
    terms = given.split(",")
    if not arrow:
        result = "..." * ("..." in given) + "".join(c for c in sorted(given) if c.isalpha() and given.count(c) == 1)
    for axis, letter in enumerate(result.partition(".")[0]):
        places = {at: term.index(letter) for at, term in enumerate(terms) if letter in term}
        first, *others = (node.shape(at)[place] for at, place in places.items())
        is_plain = all(terms[at].count(letter) == 1 and "." not in terms[at][:place] for at, place in places.items())
        if is_plain and all(dims.same(first, other) for other in others):
            yield Lane(places, axis)
    new, layouts = next(letter for letter in ascii_letters if letter not in given), node.stacked()
    equation = ",".join(new * (at in layouts) + term for at, term in enumerate(terms))
    yield Lane(layouts, STACKED, setting(equation=f"{equation}->{new}{result}"))


_OPERANDS_WITH_A_BATCH: Mapping[str, Sequence[int]] = {
    "DeformConv": (0, 2, 4),
    "GridSample": (0, 1),
    "com.microsoft.SkipLayerNormalization": (0, 1),
    "com.microsoft.SkipSimplifiedLayerNormalization": (0, 1),
}


@lanes_of(
    "AveragePool BatchNormalization Col2Im Conv ConvInteger ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool "
    "GlobalMaxPool GroupNormalization InstanceNormalization LRN LpPool MaxPool QLinearConv STFT SpaceToDepth "
    f"com.microsoft.FusedConv {' '.join(_OPERANDS_WITH_A_BATCH)}"
)
def with_a_batch(node: Seen) -> Iterator[Lane]:
    operator, has_more = node.handle.operator, any(node.handle.syntax.outputs[1:])
    if operator == "BatchNormalization" and (has_more or node.attribute("training_mode")):
        raise NoLaneError("is in training mode, where it takes statistics over the whole batch")
    if operator == "MaxPool" and any(each.uses or each.is_pinned for each in node.handle.outputs[1:]):
        raise NoLaneError("gives indices that count through the whole batch")
    yield Lane(dict.fromkeys(node.given(*_OPERANDS_WITH_A_BATCH.get(operator, (0,))), 0), 0)


@lanes_of(traits.RECURRENT)
def recurrent(node: Seen) -> Iterator[Lane]:
    axis = 0 if node.attribute("layout") else 1
    yield Lane({at: 0 if at == 4 else axis for at in node.given(0, 4, 5, 6)}, (2 * axis, axis, axis))


@lanes_of("Attention")
def attention(node: Seen) -> Iterator[Lane]:
    layouts: dict[int, Layout] = dict.fromkeys(node.given(0, 1, 2, 4, 5, 6), 0)
    if node.has(3) and node.rank(3) == 4 and dims.same(node.shape(3)[0], node.shape()[0]):
        yield Lane(layouts if node.layouts[3] is None and node.shape(3)[0] == 1 else layouts | {3: 0}, 0)
    elif node.has(3) and node.layouts[3] is not None and node.shape()[0] == 1:
        yield Lane(layouts | {3: STACKED}, 0, node.padded(3, 3))
    else:
        yield Lane(layouts, 0)


@lanes_of("RotaryEmbedding")
def rotary_embedding(node: Seen) -> Iterator[Lane]:
    yield Lane(dict.fromkeys((0, 3) if node.has(3) else (0, 1, 2), 0), 0)


@lanes_of("DynamicQuantizeLinear com.microsoft.DynamicQuantizeLSTM com.microsoft.DynamicQuantizeMatMul")
def quantising_as_it_runs(node: Seen) -> Iterator[Lane]:
    raise NoLaneError("takes one scale from all rows; make the float model dynamic, and quantise that")
