"""Carries a node from one version of its operator to the next, or to the one before.

Most versions only add types, or options that default to the old behaviour, or turn attributes into operands; the
schemas tell those. What a version changed beyond that is listed here. Each function raises OnnxLspError to refuse.
"""

from __future__ import annotations

from collections.abc import Callable, Set
from itertools import pairwise
from typing import Any

import numpy as np

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Node
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.text_edits.numbers import literal_text
from onnx_lsp.graph.text_edits.pieces import Written
from onnx_lsp.passes.steps.operator_versions import operands
from onnx_lsp.passes.steps.operator_versions.operands import constant_for, fact_of
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.spec.schemas import Schema
from onnx_lsp.text.syntax.tree import Callee

SUCCESSORS = {"Upsample": "Resize", "Scatter": "ScatterElements"}

Change = Callable[[Node, bool], None]  # the flag says whether it goes up
_changes: dict[tuple[str, int], Change] = {}
_AXES = ("axis", "axes", "scan_input_axes", "scan_output_axes")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def way_of(name: str, old: int, new: int) -> list[tuple[Schema, Schema]]:
    """Returns each version of an operator on the way from one opset to another, with the next."""
    if (first := schemas.find("", name, old)) is None:
        return []  # a local function, or an error that is reported already
    way = [first]
    for opset in range(old + 1, new + 1) if new > old else range(old - 1, new - 1, -1):
        schema = schemas.find("", name, opset)
        if schema and schema.deprecated and new > old and name in SUCCESSORS:
            name = SUCCESSORS[name]
            schema = schemas.find("", name, opset)
        if schema is None or (schema.runtime_only and not first.runtime_only):
            raise OnnxLspError(f"it exists only from opset {way[-1].since} on")
        if schema is not way[-1]:
            way.append(schema)
    return list(pairwise(way))


def step(node: Node, source: Schema, target: Schema) -> None:
    is_up = target.since > source.since
    since = max(source.since, target.since)
    node.callee = Callee("", target.name)
    if change := _changes.get((source.name, since)):
        change(node, is_up)
    for name, schema in source.attributes.items():
        if name in target.attributes:
            continue
        if is_up and operands.operand_for(target, name) is not None:
            if name in node.attributes:
                operands.to_operand(node, target, name)
        elif name in node.attributes:
            if not _is_neutral(name, node.attribute(name), schema.default):
                raise OnnxLspError(f"`{name}` exists only {'before' if is_up else 'from'} opset {since}")
            del node.attributes[name]
    for name in () if is_up else target.attributes:
        if name not in source.attributes and (position := operands.operand_for(source, name)) is not None:
            operands.to_attribute(node, position, target, name)
    if not is_up and since == 11:
        _count_axes_from_front(node)


def _is_neutral(name: str, value: Any, default: Any) -> bool:
    return bool(value == default or (name == "dilations" and set(value) == {1}))


def _change(operators: str | Set[str], since: int) -> Callable[[Change], Change]:
    def register(change: Change) -> Change:
        _changes.update(
            ((name, since), change) for name in (operators.split() if isinstance(operators, str) else operators)
        )
        return change

    return register


def _is_affected(node: Node, since: int) -> bool:
    """Says whether that opset changed the meaning of this node, by the table that a comparison reads too."""
    usage = traits.Usage(node.attributes, node.outputs, [each.type if each else None for each in node.inputs])
    return any(each.since == since and each.affects(usage) for each in traits.CHANGES[node.operator])


def _rank(node: Node) -> int:
    if (rank := node.operand(0).type.rank) is None:
        raise OnnxLspError("the rank of its operand must be known, and is not")
    return rank


def _constants(node: Node, position: int) -> tuple[Any, ...] | None:
    return node.operand(position).type.contents


def _is_empty(node: Node, position: int) -> bool:
    return (fact := fact_of(node, position)) is None or fact.shape == (0,)


def _count_axes_from_front(node: Node) -> None:
    """Negative axes came with opset 11."""
    for name in _AXES:
        value = node.attribute(name, ())
        axes = value if isinstance(value, tuple) else (value,)
        if any(axis < 0 for axis in axes) and node.operator != "OneHot":
            if node.operator == "Scan":
                raise OnnxLspError("negative axes exist only from opset 11")
            rank = _rank(node) + len(axes) * (node.operator == "Unsqueeze")
            axes = tuple(axis + rank * (axis < 0) for axis in axes)
            node.attributes[name] = axes if isinstance(value, tuple) else axes[0]


@_change(traits.SOFTMAXES, 13)
def _softmax(node: Node, is_up: bool) -> None:
    """Before 13, it works on all axes from `axis` on as one."""
    axis = node.attribute("axis", 1 if is_up else -1)
    if axis == -1 or axis == (rank := _rank(node)) - 1:
        node.attributes.setdefault("axis", axis)
        return
    data, result, sizes = node.input, node.output, node.input.type.shape or ()
    before, after, raw = Builder.before(node), Builder.after(node), node.graph.new_value(f"{result}_out")
    node.replace_result(result, raw)
    if is_up:
        # Without `allowzero`, a 0 copies a size of the flat tensor, which is right only for a lone first axis.
        is_copied_wrongly = not all(dims.at_most(1, size) for size in sizes[axis % rank == 1 :])
        if is_copied_wrongly and node.graph.opset < 14:
            raise OnnxLspError("its operand may be empty, which only opset 14 and later can put back into shape")
        shape, options = before.Shape(data, name=f"{result}_shape"), {"allowzero": 1} if is_copied_wrongly else {}
        node.attributes["axis"] = -1
        node.set_operand(0, before.Flatten(data, name=f"{result}_in", axis=axis))
        node.graph.hand_over(result, after.Reshape(raw, shape, **options))
    else:
        swapped = list(range(rank))
        swapped[axis], swapped[-1] = swapped[-1], swapped[axis]
        node.attributes["axis"] = rank - 1
        node.set_operand(0, before.Transpose(data, name=f"{result}_in", perm=swapped))
        node.graph.hand_over(result, after.Transpose(raw, perm=swapped))


@_change("Split", 18)
def _split(node: Node, is_up: bool) -> None:
    count = len(node.outputs)
    if is_up:
        if not node.operand(1):
            node.attributes["num_outputs"] = count
    elif node.attributes.pop("num_outputs", None) is not None:
        shape = node.operand(0).type.shape
        size = shape[node.attribute("axis", 0)] if shape else None
        if not isinstance(size, int):
            raise OnnxLspError("before opset 18 it splits only evenly, and the size of its axis is not fixed")
        if size % count:
            part = -(-size // count)
            node.set_operand(
                1, constant_for(node, "split", "int64", (*[part] * (count - 1), size - part * (count - 1)))
            )


@_change("ReduceSum", 13)
@_change(traits.REDUCTIONS - {"ReduceSum"}, 18)
def _reduction(node: Node, is_up: bool) -> None:
    if not is_up and _constants(node, 1):
        node.attributes.pop("noop_with_empty_axes", None)
    elif not is_up and _is_empty(node, 1):
        node.set_operand(1, OMITTED)


@_change("Reshape", 14)
def _reshape(node: Node, is_up: bool) -> None:
    """`allowzero` does nothing for a shape that has no 0."""
    sizes = _constants(node, 1)
    if not is_up and sizes is not None and all(isinstance(size, int) and size for size in sizes):
        node.attributes.pop("allowzero", None)


@_change("Shape", 15)
def _shape(node: Node, is_up: bool) -> None:
    if is_up or not node.attributes:
        return
    start, end = node.attribute("start", 0), node.attribute("end")
    sizes = range(_rank(node))[start:end]
    result, indices = node.output, constant_for(node, "axes", "int64", tuple(sizes))
    node.attributes.clear()
    node.replace_result(result, whole := node.graph.new_value(f"{result}_all"))
    node.graph.hand_over(result, Builder.after(node).Gather(whole, indices))


@_change(traits.POOLS, 22)
def _pooling(node: Node, is_up: bool) -> None:
    """22 drops a last window that would start in the padding. Runtimes always did, but the older spec keeps it."""
    if is_up or not node.attribute("ceil_mode", 0):
        return
    kernel, shape = node.attribute("kernel_shape"), node.operand(0).type.shape
    ones = (1,) * len(kernel)
    pads, dilations = node.attribute("pads", (0, 0) * len(kernel)), node.attribute("dilations", ones)
    for axis, stride in enumerate(node.attribute("strides", ones)):
        reach, size = (kernel[axis] - 1) * dilations[axis] + 1, shape[2 + axis] if shape else None
        overhang = (
            (reach - size - pads[axis] - pads[len(kernel) + axis]) % stride if isinstance(size, int) else stride - 1
        )
        if pads[len(kernel) + axis] + overhang >= reach:
            raise OnnxLspError("before opset 22, its last window may start in the padding")


@_change("Clip", 11)
def _clip(node: Node, is_up: bool) -> None:
    if _is_affected(node, 11):  # a missing bound was the largest float, and then double
        if is_up:
            node.attributes.setdefault("min", -_LARGEST_FLOAT)
            node.attributes.setdefault("max", _LARGEST_FLOAT)
        elif not (node.operand(1) and node.operand(2)):
            raise OnnxLspError("before opset 11, a missing bound clips doubles to the range of floats")
    low, high = _constants(node, 1), _constants(node, 2)
    if not is_up and low and high and all(isinstance(limit, float) for limit in (*low, *high)) and low > high:
        raise OnnxLspError("before opset 11, `min` may not be greater than `max`")


@_change("MeanVarianceNormalization", 29)
def _normalized_axes(node: Node, is_up: bool) -> None:
    """Before 29, onnx's checker fails unless the default is written out."""
    if not is_up:
        node.attributes.setdefault("axes", (0, 2, 3))


@_change("Slice", 10)
def _slice(node: Node, is_up: bool) -> None:
    if not is_up and node.operand(4):
        if set(_constants(node, 4) or ()) != {1}:
            raise OnnxLspError("steps exist only from opset 10")
        node.set_operand(4, OMITTED)


@_change("Resize", 11)
def _resize_modes(node: Node, is_up: bool) -> None:
    if not is_up:
        raise OnnxLspError("before opset 11 it places its samples differently")
    node.attributes["coordinate_transformation_mode"] = "asymmetric"
    if node.attribute("mode", "nearest") == "nearest":
        # Before 11, runtimes round down when they enlarge, and up when they shrink.
        scales = _constants(node, 1)
        if not scales or not all(isinstance(scale, float) for scale in scales) or min(scales) < 1 < max(scales):
            if node.at < 0 or node.origin.operator != "Upsample":
                raise OnnxLspError("its rounding depends on its scales, which must be constants on one side of 1")
            scales = (1.0,)
        node.attributes["nearest_mode"] = "floor" if min(scales) >= 1 else "ceil"
    node.set_inputs([node.input, constant_for(node, "roi", "float", ()), *node.inputs[1:]])


@_change("Resize", 13)
def _resize_operands(node: Node, is_up: bool) -> None:
    """From 13 on, `roi` and `scales` are left out where they were empty."""
    for position, role in ((1, "roi"), (2, "scales")):
        if is_up and role == "scales" and _is_empty(node, position):
            node.set_operand(position, OMITTED)
        elif not is_up and not node.operand(position):
            node.set_operand(position, constant_for(node, role, "float", ()))


@_change("RoiAlign", 16)
def _roi_align(node: Node, is_up: bool) -> None:
    if is_up:
        node.attributes["coordinate_transformation_mode"] = "output_half_pixel"
    elif node.attribute("coordinate_transformation_mode") == "output_half_pixel":
        del node.attributes["coordinate_transformation_mode"]
    else:
        raise OnnxLspError("`half_pixel` coordinates exist only from opset 16")


@_change("GridSample", 20)
def _grid_sample(node: Node, is_up: bool) -> None:
    if not is_up and _rank(node) != 4:
        raise OnnxLspError("before opset 20 it takes only images of rank 4")
    if (mode := node.attribute("mode", "nearest")) != "nearest":
        node.attributes["mode"] = mode.removeprefix("bi") if is_up else f"bi{mode}"


@_change("DFT", 20)
def _dft(node: Node, is_up: bool) -> None:
    """The default axis went from 1 to -2."""
    if is_up:
        node.attributes.setdefault("axis", 1)
    elif not node.operand(2):
        node.attributes["axis"] = -2


@_change("Dropout", 10)
def _dropout_mask(node: Node, _: bool) -> None:
    """10 changed the type of the mask, and 12 what it holds outside training."""
    if any(node.outputs[1:]):
        if node.outputs[1].is_used:
            raise OnnxLspError("its mask is used, and opsets 10 and 12 changed that")
        node.replace_result(node.outputs[1], OMITTED)


@_change("Dropout", 12)
def _dropout(node: Node, is_up: bool) -> None:
    _dropout_mask(node, is_up)
    if not is_up:
        if node.operand(2) and _constants(node, 2) != (0,):
            raise OnnxLspError("training mode exists only from opset 12")
        node.set_operand(2, OMITTED)
        node.attributes.pop("seed", None)


@_change("BatchNormalization", 14)
def _batch_normalization(node: Node, _: bool) -> None:
    if len(node.outputs) > 1:
        raise OnnxLspError("its results for training changed in opset 14")


@_change("QuantizeLinear DequantizeLinear", 13)
def _quantization(node: Node, is_up: bool) -> None:
    if not is_up:
        if node.operand(1).type.shape not in ((), (1,)):
            raise OnnxLspError("a scale for each channel exists only from opset 13")
        node.attributes.pop("axis", None)


@_change("Max Min Sum Mean", 8)
def _broadcasting(node: Node, is_up: bool) -> None:
    shapes = {node.operand(position).type.shape for position in range(len(node.inputs))}
    if (
        not is_up
        and node.inputs[1:]
        and (len(shapes) > 1 or any(each is None or dims.UNKNOWN in each for each in shapes))
    ):
        raise OnnxLspError("it broadcasts only from opset 8")


@_change("OneHot", 11)
def _one_hot(node: Node, _: bool) -> None:
    indices = _constants(node, 0)
    if indices is None or not all(isinstance(index, int | float) and index >= 0 for index in indices):
        raise OnnxLspError("opset 11 changed what a negative index means, and its indices may be negative")


@_change("Gemm", 11)
def _gemm_bias(node: Node, is_up: bool) -> None:
    if not is_up and not node.operand(2) and (element := node.operand(0).type.element):
        node.set_operand(2, constant_for(node, "bias", element, (0,)))


@_change("Constant", 12)
def _constant(node: Node, is_up: bool) -> None:
    kinds = {"value_int": "int64", "value_ints": "int64", "value_float": "float", "value_floats": "float"}
    for name in () if is_up else kinds.keys() & set(node.attributes):
        node.attributes["value"] = Written(literal_text(kinds[name], node.attribute(name)))
        del node.attributes[name]


@_change("Mod", 28)
def _modulo(node: Node, is_up: bool) -> None:
    element = node.operand(0).type.element
    if not is_up and not node.attribute("fmod", 0) and "int" not in element:
        raise OnnxLspError("before opset 28, floats need `fmod = 1`, which rounds the other way")


@_change(traits.CASTS, 24)
def _saturation(node: Node, _: bool) -> None:
    if _is_affected(node, 24):
        raise OnnxLspError("opset 24 changed what an infinity becomes in a float8 type that has none")


@_change("Attention", 24)
def _attention_mask(node: Node, _: bool) -> None:
    if _is_affected(node, 24) and ((node.operand(1).type.shape or ())[-2:-1] != (1,) or node.operand(4)):
        raise OnnxLspError("a mask for one key is broadcast before opset 24, and padded from then on")


@_change("BitShift", 28)
def _bit_shift(node: Node, is_up: bool) -> None:
    element, shifts = node.operand(0).type.element, _constants(node, 1)
    bits = 8 * dtype_of(element or "uint8").itemsize
    if not is_up and (shifts is None or not all(isinstance(shift, int) and shift < bits for shift in shifts)):
        raise OnnxLspError(f"before opset 28 a shift by {bits} or more is undefined, and its shifts may be so large")


@_change("HammingWindow", 29)
def _hamming_window(node: Node, is_up: bool) -> None:
    """The coefficients became attributes, whose defaults are not the old ones."""
    for name, old in traits.OLD_HAMMING.items():
        if is_up:
            node.attributes[name] = float(np.float32(old))
        elif np.float32(node.attribute(name, 0.0)) == np.float32(old):
            del node.attributes[name]
        else:
            raise OnnxLspError(f"before opset 29 its `{name}` is always {old:.8f}")


@_change("Gemm", 29)
def _gemm_rank(node: Node, is_up: bool) -> None:
    if not is_up and _rank(node) != 2:
        raise OnnxLspError("before opset 29 it takes only matrices")


@_change("GroupNormalization", 21)
@_change("Scan", 9)
def _redesigned(node: Node, _: bool) -> None:
    raise OnnxLspError(f"its operands mean something else from opset {21 if node.operator != 'Scan' else 9} on")
