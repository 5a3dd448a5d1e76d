"""Carries a node from one version of its operator to the next, or to the one before.

Most versions only add types, or options that default to the old behaviour, or turn attributes into operands; the
schemas tell those. What a version changed beyond that is listed here. Each function raises OnnxLspError to refuse.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnx_lsp.editing.drafts import NewTensor, NodeDraft
from onnx_lsp.editing.pieces import new_node
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.shapes import dims
from onnx_lsp.shapes.facts import ANYTHING
from onnx_lsp.spec.schemas import Schema
from onnx_lsp.syntax.tokens import ELEMENT_NAMES
from onnx_lsp.transforms import operands

# The opsets whose changes this file covers. A later one must be read through before it is added.
OLDEST, NEWEST = 7, 29
SUCCESSORS = {"Upsample": "Resize", "Scatter": "ScatterElements"}

Change = Callable[[NodeDraft, bool], None]  # the flag says whether it goes up
_changes: dict[tuple[str, int], Change] = {}
_AXES = ("axis", "axes", "scan_input_axes", "scan_output_axes")


def step(node: NodeDraft, source: Schema, target: Schema) -> None:
    is_up = target.since > source.since
    since = max(source.since, target.since)
    node.operator = target.name
    if change := _changes.get((source.name, since)):
        change(node, is_up)
    for name, schema in source.attributes.items():
        if name in target.attributes:
            continue
        if is_up and operands.operand_for(target, name) is not None:
            if name in node.attributes:
                operands.to_operand(node, target, name)
        elif name in node.attributes:
            if not _is_neutral(name, node.value(name), schema.default):
                raise OnnxLspError(f"`{name}` exists only {'before' if is_up else 'from'} opset {since}")
            del node.attributes[name]
    for name in () if is_up else target.attributes:
        if name not in source.attributes and (position := operands.operand_for(source, name)) is not None:
            operands.to_attribute(node, position, target, name)
    if not is_up and since == 11:
        _count_axes_from_front(node)


def _is_neutral(name: str, value: Any, default: Any) -> bool:
    return bool(value == default or (name == "dilations" and set(value) == {1}))


def _change(operators: str, since: int) -> Callable[[Change], Change]:
    def register(change: Change) -> Change:
        _changes.update(((name, since), change) for name in operators.split())
        return change

    return register


def _rank(node: NodeDraft) -> int:
    if (rank := (node.operand(0) or ANYTHING).rank) is None:
        raise OnnxLspError("the rank of its operand must be known, and is not")
    return rank


def _constants(node: NodeDraft, position: int) -> tuple[Any, ...] | None:
    return (node.operand(position) or ANYTHING).contents


def _is_empty(node: NodeDraft, position: int) -> bool:
    return (fact := node.operand(position)) is None or fact.shape == (0,)


def _count_axes_from_front(node: NodeDraft) -> None:
    """Negative axes came with opset 11."""
    for name in _AXES:
        value = node.value(name, ())
        axes = value if isinstance(value, tuple) else (value,)
        if any(axis < 0 for axis in axes) and node.operator != "OneHot":
            if node.operator == "Scan":
                raise OnnxLspError("negative axes exist only from opset 11")
            rank = _rank(node) + len(axes) * (node.operator == "Unsqueeze")
            axes = tuple(axis + rank * (axis < 0) for axis in axes)
            node.attributes[name] = axes if isinstance(value, tuple) else axes[0]


@_change("Softmax LogSoftmax Hardmax", 13)
def _softmax(node: NodeDraft, is_up: bool) -> None:
    """Before 13, it works on all axes from `axis` on as one."""
    axis = node.value("axis", 1 if is_up else -1)
    if axis == -1 or axis == (rank := _rank(node)) - 1:
        node.attributes.setdefault("axis", axis)
        return
    data, result, sizes = node.inputs[0], node.outputs[0], (node.operand(0) or ANYTHING).shape or ()
    node.inputs[0], node.outputs[0], node.attributes["axis"] = node.fresh("in"), node.fresh("out"), -1
    if is_up:
        # Without `allowzero`, a 0 copies a size of the flat tensor, which is right only for a lone first axis.
        is_copied_wrongly = not all(dims.at_most(1, size) for size in sizes[axis % rank == 1 :])
        if is_copied_wrongly and node.opset < 14:
            raise OnnxLspError("its operand may be empty, which only opset 14 and later can put back into shape")
        shape, options = node.fresh("shape"), {"allowzero": 1} if is_copied_wrongly else {}
        node.before += [new_node("Shape", [data], [shape]), new_node("Flatten", [data], node.inputs[:1], axis=axis)]
        node.after.append(new_node("Reshape", [node.outputs[0], shape], [result], **options))
    else:
        swapped = list(range(rank))
        swapped[axis], swapped[-1] = swapped[-1], swapped[axis]
        node.attributes["axis"] = rank - 1
        node.before.append(new_node("Transpose", [data], node.inputs[:1], perm=tuple(swapped)))
        node.after.append(new_node("Transpose", node.outputs[:1], [result], perm=tuple(swapped)))


@_change("Split", 18)
def _split(node: NodeDraft, is_up: bool) -> None:
    count = len(node.outputs)
    if is_up:
        if node.operand(1) is None:
            node.attributes["num_outputs"] = count
    elif node.attributes.pop("num_outputs", None) is not None:
        shape = (node.operand(0) or ANYTHING).shape
        size = shape[node.value("axis", 0)] if shape else None
        if not isinstance(size, int):
            raise OnnxLspError("before opset 18 it splits only evenly, and the size of its axis is not fixed")
        if size % count:
            part = -(-size // count)
            node.set_operand(1, node.constant("split", "int64", (*[part] * (count - 1), size - part * (count - 1))))


_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare"


@_change("ReduceSum", 13)
@_change(" ".join(f"Reduce{name}" for name in _REDUCTIONS.split()), 18)
def _reduction(node: NodeDraft, is_up: bool) -> None:
    if not is_up and _constants(node, 1):
        node.attributes.pop("noop_with_empty_axes", None)
    elif not is_up and _is_empty(node, 1):
        node.set_operand(1, "")


@_change("Reshape", 14)
def _reshape(node: NodeDraft, is_up: bool) -> None:
    """`allowzero` does nothing for a shape that has no 0."""
    sizes = _constants(node, 1)
    if not is_up and sizes is not None and all(isinstance(size, int) and size for size in sizes):
        node.attributes.pop("allowzero", None)


@_change("Shape", 15)
def _shape(node: NodeDraft, is_up: bool) -> None:
    if is_up or not node.attributes:
        return
    start, end = node.value("start", 0), node.value("end")
    sizes = range(_rank(node))[start:end]
    result, node.outputs[0] = node.outputs[0], node.fresh("all")
    node.attributes.clear()
    indices = node.constant("axes", "int64", tuple(sizes))
    node.after.append(new_node("Gather", [node.outputs[0], indices], [result]))


@_change("AveragePool MaxPool LpPool", 22)
def _pooling(node: NodeDraft, is_up: bool) -> None:
    """22 drops a last window that would start in the padding. Runtimes always did, but the older spec keeps it."""
    if is_up or not node.value("ceil_mode", 0):
        return
    kernel, shape = node.value("kernel_shape"), (node.operand(0) or ANYTHING).shape
    ones = (1,) * len(kernel)
    pads, dilations = node.value("pads", (0, 0) * len(kernel)), node.value("dilations", ones)
    for axis, stride in enumerate(node.value("strides", ones)):
        reach, size = (kernel[axis] - 1) * dilations[axis] + 1, shape[2 + axis] if shape else None
        overhang = (
            (reach - size - pads[axis] - pads[len(kernel) + axis]) % stride if isinstance(size, int) else stride - 1
        )
        if pads[len(kernel) + axis] + overhang >= reach:
            raise OnnxLspError("before opset 22, its last window may start in the padding")


@_change("Clip", 11)
def _clip(node: NodeDraft, is_up: bool) -> None:
    low, high = _constants(node, 1), _constants(node, 2)
    if not is_up and low and high and all(isinstance(limit, float) for limit in (*low, *high)) and low > high:
        raise OnnxLspError("before opset 11, `min` may not be greater than `max`")


@_change("MeanVarianceNormalization", 29)
def _normalized_axes(node: NodeDraft, is_up: bool) -> None:
    """Before 29, onnx's checker fails unless the default is written out."""
    if not is_up:
        node.attributes.setdefault("axes", (0, 2, 3))


@_change("Slice", 10)
def _slice(node: NodeDraft, is_up: bool) -> None:
    if not is_up and node.operand(4):
        if set(_constants(node, 4) or ()) != {1}:
            raise OnnxLspError("steps exist only from opset 10")
        node.set_operand(4, "")


@_change("Resize", 11)
def _resize_modes(node: NodeDraft, is_up: bool) -> None:
    if not is_up:
        raise OnnxLspError("before opset 11 it places its samples differently")
    node.attributes["coordinate_transformation_mode"] = "asymmetric"
    if node.value("mode", "nearest") == "nearest":
        # Before 11, runtimes round down when they enlarge, and up when they shrink.
        scales = _constants(node, 1)
        if not scales or not all(isinstance(scale, float) for scale in scales) or min(scales) < 1 < max(scales):
            if node.node.callee.name != "Upsample":
                raise OnnxLspError("its rounding depends on its scales, which must be constants on one side of 1")
            scales = (1.0,)
        node.attributes["nearest_mode"] = "floor" if min(scales) >= 1 else "ceil"
    node.inputs[1:] = [node.constant("roi", "float", ()), *node.inputs[1:]]


@_change("Resize", 13)
def _resize_operands(node: NodeDraft, is_up: bool) -> None:
    """From 13 on, `roi` and `scales` are left out where they were empty."""
    for position, role in ((1, "roi"), (2, "scales")):
        if is_up and role == "scales" and _is_empty(node, position):
            node.set_operand(position, "")
        elif not is_up and node.operand(position) is None:
            node.set_operand(position, node.constant(role, "float", ()))


@_change("RoiAlign", 16)
def _roi_align(node: NodeDraft, is_up: bool) -> None:
    if is_up:
        node.attributes["coordinate_transformation_mode"] = "output_half_pixel"
    elif node.value("coordinate_transformation_mode") == "output_half_pixel":
        del node.attributes["coordinate_transformation_mode"]
    else:
        raise OnnxLspError("`half_pixel` coordinates exist only from opset 16")


@_change("GridSample", 20)
def _grid_sample(node: NodeDraft, is_up: bool) -> None:
    if not is_up and _rank(node) != 4:
        raise OnnxLspError("before opset 20 it takes only images of rank 4")
    if (mode := node.value("mode", "nearest")) != "nearest":
        node.attributes["mode"] = mode.removeprefix("bi") if is_up else f"bi{mode}"


@_change("DFT", 20)
def _dft(node: NodeDraft, is_up: bool) -> None:
    """The default axis went from 1 to -2."""
    if is_up:
        node.attributes.setdefault("axis", 1)
    elif node.operand(2) is None:
        node.attributes["axis"] = -2


@_change("Dropout", 10)
def _dropout_mask(node: NodeDraft, _: bool) -> None:
    """10 changed the type of the mask, and 12 what it holds outside training."""
    if any(node.outputs[1:]):
        if (mask := node.node.outputs[-1]).is_graph_output or mask.uses:
            raise OnnxLspError("its mask is used, and opsets 10 and 12 changed that")
        node.outputs[1] = ""


@_change("Dropout", 12)
def _dropout(node: NodeDraft, is_up: bool) -> None:
    _dropout_mask(node, is_up)
    if not is_up:
        if node.operand(2) and _constants(node, 2) != (0,):
            raise OnnxLspError("training mode exists only from opset 12")
        node.set_operand(2, "")
        node.attributes.pop("seed", None)


@_change("BatchNormalization", 14)
def _batch_normalization(node: NodeDraft, _: bool) -> None:
    if len(node.outputs) > 1:
        raise OnnxLspError("its results for training changed in opset 14")


@_change("QuantizeLinear DequantizeLinear", 13)
def _quantization(node: NodeDraft, is_up: bool) -> None:
    if not is_up:
        if (node.operand(1) or ANYTHING).shape not in ((), (1,)):
            raise OnnxLspError("a scale for each channel exists only from opset 13")
        node.attributes.pop("axis", None)


@_change("Max Min Sum Mean", 8)
def _broadcasting(node: NodeDraft, is_up: bool) -> None:
    shapes = {(node.operand(position) or ANYTHING).shape for position in range(len(node.inputs))}
    if not is_up and (len(shapes) > 1 or None in shapes):
        raise OnnxLspError("it broadcasts only from opset 8")


@_change("OneHot", 11)
def _one_hot(node: NodeDraft, _: bool) -> None:
    indices = _constants(node, 0)
    if indices is None or not all(isinstance(index, int | float) and index >= 0 for index in indices):
        raise OnnxLspError("opset 11 changed what a negative index means, and its indices may be negative")


@_change("Gemm", 11)
def _gemm_bias(node: NodeDraft, is_up: bool) -> None:
    if not is_up and node.operand(2) is None and (element := (node.operand(0) or ANYTHING).element):
        node.set_operand(2, node.constant("bias", element, (0,)))


@_change("Constant", 12)
def _constant(node: NodeDraft, is_up: bool) -> None:
    kinds = {"value_int": "int64", "value_ints": "int64", "value_float": "float", "value_floats": "float"}
    for name in () if is_up else kinds.keys() & node.attributes.keys():
        node.attributes["value"] = NewTensor(kinds[name], node.value(name))
        del node.attributes[name]


@_change("Mod", 28)
def _modulo(node: NodeDraft, is_up: bool) -> None:
    element = (node.operand(0) or ANYTHING).element
    if not is_up and not node.value("fmod", 0) and "int" not in element:
        raise OnnxLspError("before opset 28, floats need `fmod = 1`, which rounds the other way")


@_change("Cast CastLike", 24)
def _saturation(node: NodeDraft, _: bool) -> None:
    target = (
        (node.operand(1) or ANYTHING).element if node.operator == "CastLike" else ELEMENT_NAMES.get(node.value("to"))
    )
    if (target or "").endswith("fnuz") and node.value("saturate", 1):
        raise OnnxLspError(f"opset 24 changed what an infinity becomes in `{target}`")


@_change("Gemm", 29)
def _gemm_rank(node: NodeDraft, is_up: bool) -> None:
    if not is_up and _rank(node) != 2:
        raise OnnxLspError("before opset 29 it takes only matrices")


@_change("GroupNormalization", 21)
@_change("Scan", 9)
def _redesigned(node: NodeDraft, _: bool) -> None:
    raise OnnxLspError(f"its operands mean something else from opset {21 if node.operator != 'Scan' else 9} on")
