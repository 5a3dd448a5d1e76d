"""Fourier transforms and windows."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, elements, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.registry import operator


def _require_parts(node: Call, parts: Dim, wanted: int | None) -> None:
    """The last axis holds a real number, or the two parts of a complex one."""
    kinds = {None: "1 (real) or 2 (complex)", 1: "1, since `onesided` takes real input", 2: "2, to invert `onesided`"}
    condition = Condition("one-or-equal", parts, 2) if wanted is None else Condition("equal", parts, wanted)
    node.require(condition, operands.needs(node, 0, f"end in an axis of size {kinds[wanted]}"), 0)


def _unless_constant(node: Call, operand: int, leeway: operands.Leeway = "any-rank") -> operands.Leeway:
    return "none" if operands.is_constant(node, operand) else leeway


@operator("DFT")
def fourier_transform(node: Call) -> Shape:
    onesided, inverse = node.attribute("onesided"), node.attribute("inverse")
    given = operands.count(node, 1, least=1, leeway=_unless_constant(node, 1, "vector"))
    axis = operands.scalar(node, 2, leeway=_unless_constant(node, 2, "any-size"))
    axis = axis if node.has(2) else node.attribute("axis", -2)
    *signal, parts = operands.shape_of_rank(node, 0, 2)
    _require_parts(node, parts, (2 if inverse else 1) if onesided else None)
    parts = 1 if onesided and inverse else 2
    if not isinstance(axis, int):
        return *((UNKNOWN,) * len(signal) if onesided or node.has(1) else signal), parts
    source: int | str = 2 if node.has(2) else "axis"
    axis = node.axis(axis, len(signal) + 1, 0, source)
    if axis == len(signal):
        node.fail("the last axis holds real and imaginary parts, not a signal", 0, source, code="axis-out-of-range")
    length = given if node.has(1) else 2 * (signal[axis] - 1) if onesided and inverse else signal[axis]
    node.require_at_most(0, length, f"DFT has no signal to invert: {node.describe(0)}", 0)
    return *operands.replaced(tuple(signal), axis, length // 2 + 1 if onesided and not inverse else length), parts


@operator("STFT")
def short_time_transform(node: Call) -> Shape:
    onesided = operands.one_of(node, "onesided")
    if node.fact(0).rank == 2:  # a real signal
        operands.tolerate(node, operands.needs(node, 0, "have rank 3"), 0)
    batch, length, parts = (*node.shape(0), 1) if node.fact(0).rank == 2 else node.shape(0, rank=3)
    _require_parts(node, parts, None)
    if onesided and parts == 2:
        operands.tolerate(node, operands.needs(node, 0, "be real, since `onesided` is set"), 0)
    if (node.fact(1).rank or 0) > 1:
        operands.scalar(node, 1, leeway="any-rank")
    step = elements.whole(operands.single(node, 1))
    operands.require_least(node, (step,), 1, 1)
    frame = operands.count(node, 3, least=1, leeway=_unless_constant(node, 3)) if node.has(3) or node.has(2) else length
    (frame,) = operands.require_shape(node, 2, (frame,), "the frame length")
    node.require_at_most(1, frame, "a frame of STFT cannot be empty", 2 if node.has(2) else 0)
    node.require_at_most(frame, length, f"a frame of {show(frame)} is longer than the signal: {node.describe(0)}", 0)
    frames = dims.floor_divide(length - frame, step) + 1 if node.has(2) or node.has(3) else 1
    return batch, frames, frame // 2 + 1 if onesided else frame, 2


@operator("BlackmanWindow", "HammingWindow", "HannWindow")
def window(node: Call) -> Fact:
    size = operands.count(node, 0, least=1, leeway=_unless_constant(node, 0))
    return tensor((size,), element=operands.element_type(node, "output_datatype"))


@operator("MelWeightMatrix")
def mel_weight_matrix(node: Call) -> Fact:
    bins = operands.count(node, 0, leeway=_unless_constant(node, 0))
    length = elements.whole(operands.scalar(node, 1, leeway=_unless_constant(node, 1)))
    if length == -1:  # halved towards zero
        operands.tolerate(node, f"MelWeightMatrix needs {node.name(1)} to be 0 or more, but it holds -1", 1)
        length = 0
    operands.require_least(node, (length,), 0, 1)
    rate = operands.count(node, 2, least=1, leeway="any-rank")
    for operand in (3, 4):
        hertz = operands.scalar(node, operand, leeway="any-rank")
        if isinstance(hertz, float) and isinstance(rate, int) and isinstance(length, int):
            message = f"{hertz:g} Hz is outside the spectrum at a sample rate of {rate}"
            if not 0 <= (length + 1) * hertz / rate < length // 2 + 1:
                node.fail(message, 2, operand, code="operand-value")
    return tensor((length // 2 + 1, bins), element=operands.element_type(node, "output_datatype"))
