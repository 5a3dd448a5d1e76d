"""Lanes of operators that work along some axes and leave the others apart."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.attributes import new_operation
from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.shapes import dims
from onnx_lsp.passes.steps.dynamic.lanes import Lane, NoLaneError, Patch, Seen, lanes_of, setting
from onnx_lsp.passes.steps.dynamic.layouts import STACKED
from onnx_lsp.text.syntax.tree import Callee

_SOFTMAX_ALONG_ONE_AXIS = 13
_END = (1 << 63) - 1


def apart_from(
    node: Seen, worked: Collection[int], patch: Patch | None, operands: Sequence[int] = (0,), *, drops: bool = False
) -> Iterator[Lane]:
    """The patch is for stacked rows. With `drops`, the result lacks the axes that are worked along."""
    for axis in range(node.rank()):
        if axis not in worked:
            yield Lane(dict.fromkeys(operands, axis), axis - sum(drops and other < axis for other in worked))
    yield Lane(dict.fromkeys(operands, STACKED), STACKED, patch)


def _axis(node: Seen, default: int) -> tuple[int, Patch | None]:
    """Counted from the front, and what moves it for stacked rows."""
    axis: int = node.attribute("axis", default)
    return axis % node.rank(), None if axis < 0 else setting(axis=axis + 1)


def softmax_axes(node: Seen) -> Sequence[int]:
    flattens = node.mover.opset < _SOFTMAX_ALONG_ONE_AXIS
    axis, _ = _axis(node, 1 if flattens else -1)
    return range(axis, node.rank()) if flattens else [axis]


@lanes_of(traits.SOFTMAXES)
def softmax(node: Seen) -> Iterator[Lane]:
    _, patch = _axis(node, 1 if node.mover.opset < _SOFTMAX_ALONG_ONE_AXIS else -1)
    return apart_from(node, softmax_axes(node), patch)


@lanes_of("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def normalization(node: Seen) -> Iterator[Lane]:
    axis, patch = _axis(node, -1)
    scaled = (back for at in node.given(1, 2) for back, size in enumerate(node.shape(at)[::-1], 1) if size != 1)
    return apart_from(node, {*range(axis, node.rank()), *(node.rank() - back for back in scaled)}, patch)


@lanes_of("ArgMax ArgMin Concat LpNormalization Split TopK")
def along_one_axis(node: Seen) -> Iterator[Lane]:
    operator = node.handle.operator
    axis, patch = _axis(node, -1 if operator in ("LpNormalization", "TopK") else 0)
    operands = node.given() if operator == "Concat" else [0]
    return apart_from(node, [axis], patch, operands, drops=not node.attribute("keepdims", 1))


@lanes_of("GatherElements Scatter ScatterElements")
def by_element(node: Seen) -> Iterator[Lane]:
    axis, patch = _axis(node, 0)
    unequal = (at for at, pair in enumerate(zip(node.shape(), node.shape(1), strict=True)) if not dims.same(*pair))
    return apart_from(node, {axis, *unequal}, patch, node.given())


@lanes_of("DequantizeLinear QuantizeLinear")
def quantising(node: Seen) -> Iterator[Lane]:
    if node.attribute("block_size"):
        axis, patch = _axis(node, 1)
        return apart_from(node, [axis], patch, node.given())
    if dims.product(node.shape(1)) == 1:
        return apart_from(node, (), None)
    axis, patch = _axis(node, 1)
    return apart_from(node, [axis], patch)


@lanes_of("Trilu Det com.microsoft.MatMulNBits")
def on_the_last_axes(node: Seen) -> Iterator[Lane]:
    return apart_from(node, range(node.rank() - (1 if node.handle.callee.domain else 2), node.rank()), None)


@lanes_of("CumSum")
def running_sum(node: Seen) -> Iterator[Lane]:
    (axis,) = node.axes(1, node.rank()) or [0]
    return apart_from(node, [axis], lambda live: live.set_operand(1, node.mover.integers(axis + 1)))


@lanes_of(traits.REDUCTIONS | {"MeanVarianceNormalization"})
def reduction(node: Seen) -> Iterator[Lane]:
    default = (0, 2, 3) if node.handle.operator == "MeanVarianceNormalization" else range(node.rank())
    axes = node.axes(1, node.rank()) or list(default if not node.attribute("noop_with_empty_axes") else ())
    if not axes and not node.attribute("noop_with_empty_axes"):
        raise NoLaneError("reduces a scalar")
    patch = (lambda live: node.set_axes(live, 1, [axis + 1 for axis in axes])) if axes else None
    return apart_from(node, axes, patch, drops=not node.attribute("keepdims", 1))


@lanes_of("Squeeze")
def squeeze(node: Seen) -> Iterator[Lane]:
    given = node.axes(1, node.rank())
    if not given and not all(dims.differ(size, 1) or size == 1 for size in node.shape()):
        raise NoLaneError("has no `axes`, and drops sizes that may be 1")
    axes = given or [axis for axis, size in enumerate(node.shape()) if size == 1]

    def written(shift: int) -> Patch:
        def patch(live: Node) -> None:
            if axes:
                node.set_axes(live, 1, [axis + shift for axis in axes])
            else:
                live.operation = new_operation(Callee("", "Identity"), {})
                live.set_inputs(live.inputs[:1])

        return patch

    for lane in apart_from(node, axes, written(1), drops=True):
        yield lane if given or lane.patch else lane._replace(patch=written(0))


@lanes_of("OneHot Unsqueeze")
def with_new_axes(node: Seen) -> Iterator[Lane]:
    rank, is_one_hot = len(node.result), node.handle.operator == "OneHot"
    axes = [node.attribute("axis", -1) % rank] if is_one_hot else node.axes(1, rank) or []
    for old, new in enumerate(axis for axis in range(rank) if axis not in axes):
        yield Lane({0: old}, new)
    shifted = [axis + 1 for axis in axes]
    yield Lane(
        {0: STACKED}, STACKED, setting(axis=shifted[0]) if is_one_hot else lambda d: node.set_axes(d, 1, shifted)
    )


@lanes_of("Transpose")
def transpose(node: Seen) -> Iterator[Lane]:
    order = node.attribute("perm") or range(node.rank())[::-1]
    for new, old in enumerate(order):
        yield Lane({0: old}, new)
    yield Lane({0: STACKED}, STACKED, setting(perm=(0, *(axis + 1 for axis in order))))


@lanes_of("Slice")
def slicing(node: Seen) -> Iterator[Lane]:
    count = node.shape(1)[0] if node.has(1) else len(node.attribute("starts"))
    if not isinstance(count, int):
        raise NoLaneError("works along axes that are only known when it runs")
    axes = node.axes(3, node.rank()) or list(range(count))
    starts, ends, steps = node.numbers(1), node.numbers(2), node.numbers(4) if node.has(4) else (1,) * count
    index = fact.element if node.has(1) and (fact := node.facts[1]) else "int64"

    def to_the_end(at: int) -> Patch:
        return lambda live: live.set_operand(
            2, node.mover.integers((*ends[:at], _END, *ends[at + 1 :]) if ends else ())
        )

    def shift(live: Node) -> None:
        if index == "int64":
            node.set_axes(live, 3, [axis + 1 for axis in axes])
        else:
            live.set_operand(
                3, node.mover.builder.literal(index, tuple(axis + 1 for axis in axes), f"{live.output}_axes")
            )

    for at, axis in enumerate(axes if starts and ends and steps and index == "int64" else ()):
        if starts and steps and (starts[at], steps[at]) == (0, 1) and dims.same(node.shape()[axis], node.result[axis]):
            yield Lane({0: axis}, axis, None if ends and ends[at] == _END else to_the_end(at))
    yield from apart_from(node, axes, shift)


@lanes_of("Pad")
def padding(node: Seen) -> Iterator[Lane]:
    rank, mover = node.rank(), node.mover
    pads = node.contents(1) if node.has(1) else node.attribute("pads")
    axes = node.axes(3, rank)
    along = range(rank) if axes is None else axes
    worked = [axis for at, axis in enumerate(along) if not pads or (pads[at], pads[at + len(along)]) != (0, 0)]

    def shift(live: Node) -> None:
        if axes is not None:
            node.set_axes(live, 3, [axis + 1 for axis in axes])
        elif not node.has(1):
            live.attributes["pads"] = (0, *node.attribute("pads")[:rank], 0, *node.attribute("pads")[rank:])
        elif known := node.numbers(1):
            live.set_operand(1, mover.integers((0, *known[:rank], 0, *known[rank:])))
        else:
            longer = mover.joined([0], live.inputs[1], wanted=f"{live.inputs[1]}_rows")
            live.set_operand(1, mover.pick(longer, (*range(rank + 1), 0, *range(rank + 1, 2 * rank + 1))))

    return apart_from(node, worked, shift)


@lanes_of("Tile")
def tile(node: Seen) -> Iterator[Lane]:
    repeats, known = node.contents(1), node.numbers(1)

    def shift(live: Node) -> None:
        mover, old = node.mover, live.inputs[1]
        live.set_operand(1, mover.integers((1, *known)) if known else mover.joined([1], old, wanted=f"{old}_rows"))

    return apart_from(node, [axis for axis in range(node.rank()) if not repeats or repeats[axis] != 1], shift)


@lanes_of("Resize Upsample")
def resize(node: Seen) -> Iterator[Lane]:
    axes, mover = node.axes(4, node.rank()) or list(range(node.rank())), node.mover
    by_sizes = node.has(3) and node.shape(3) != (0,)
    scales = node.attribute("scales") or node.contents(2 if len(node.facts) > 2 else 1)
    is_plain = node.attribute("coordinate_transformation_mode") != "tf_crop_and_resize"
    is_plain &= node.attribute("keep_aspect_ratio_policy", "stretch") == "stretch"

    def multiply(live: Node) -> None:
        live.set_operand(3, mover.node("Mul", [live.inputs[3], mover.factors(len(axes), axes.index(0))]))

    if 0 not in axes or (is_plain and not by_sizes and scales and scales[axes.index(0)] == 1):
        yield Lane({0: 0}, 0)
    elif is_plain and by_sizes and dims.same(node.shape()[0], node.result[0]):
        yield Lane({0: 0}, 0, multiply)
    else:
        raise NoLaneError("may resize its first axis")
