"""Operators that make a tensor from attributes, or from sizes alone."""

from __future__ import annotations

import math

from onnx_lsp import limits
from onnx_lsp.graph.shapes import contents, dims, elements, operands
from onnx_lsp.graph.shapes.call import Call, Undecided
from onnx_lsp.graph.shapes.elements import Element
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.problems import AttributeName
from onnx_lsp.graph.shapes.registry import operator

_CONSTANT_TYPES = {"int": "int64", "float": "float", "string": "string"}


@operator("Constant")
def constant(node: Call) -> Fact | None:
    written = [name for name in node.schema.attributes if node.has_attribute(name)]
    if not written:
        node.fail("Constant needs a value, such as `value_int = 1`", code="missing-attribute")
    if len(written) > 1:
        message = f"Constant takes one value, but has `{written[0]}` and `{written[1]}`"
        node.fail(message, *map(AttributeName, written[:2]), code="attribute-value")
    value = node.attribute(written[0])
    if not written[0].startswith("value_"):
        return value if isinstance(value, Fact) and value.kind == "tensor" else None
    element = _CONSTANT_TYPES[written[0].removeprefix("value_").removesuffix("s")]
    shape, values = ((len(value),), value) if isinstance(value, tuple) else ((), (value,))
    if element == "string" or len(values) > limits.KNOWN_ELEMENTS:
        return tensor(shape, element=element)
    return contents.holding(node, shape, (elements.convert(entry, element) for entry in values), element)


@operator("ConstantOfShape")
def constant_of_shape(node: Call) -> Fact:
    try:
        value: Fact = node.attribute("value", tensor((1,), (0.0,), "float"))
    except Undecided:
        value = tensor((1,))
    if value.shape != (1,):
        node.fail(f"`value` of ConstantOfShape must have shape [1], but is {value}", "value", code="attribute-value")
    shape = operands.vector(node, 0, any_rank=node.fact(0).rank != 0)
    operands.require_least(node, shape or (), 0, 0)
    if (sizes := contents.small(shape)) is not None and value.contents:
        return tensor(sizes, value.contents * math.prod(sizes), value.element)
    return Fact("tensor", value.element, shape, extent=contents.extent_of(value))


@operator("Shape")
def shape_(node: Call) -> Fact:
    shape = node.maybe_shape(0)
    if shape is None:
        return tensor((UNKNOWN,))
    sizes = shape[node.attribute("start") : node.attribute("end")]
    return contents.holding(node, (len(sizes),), sizes, "int64")


@operator("Size")
def size(node: Call) -> Fact:
    shape = node.maybe_shape(0)
    return contents.holding(node, (), [UNKNOWN if shape is None else dims.product(shape)], "int64")


@operator("Range")
def range_(node: Call) -> Fact:
    values = [operands.scalar(node, operand) for operand in range(3)]
    if values[2] == 0:
        node.fail(f"the step of Range, {node.name(2)}, is 0", 2, code="operand-value")
    start, _, step = map(elements.whole, values)
    length, element = range_length(node, *values), node.fact(0).element
    if length is UNKNOWN:
        return tensor((node.fresh(),))
    if start is UNKNOWN or step is UNKNOWN:
        return tensor((length,))
    most = limits.KNOWN_ELEMENTS if isinstance(start, int) and isinstance(step, int) else limits.RANK
    is_exact = elements.is_integer_type(element) or (element != "float16" and _is_modest(start, step))
    if isinstance(length, int) and length <= most and is_exact:
        entries = (elements.convert(start + index * step, element) for index in range(length))
        return contents.holding(node, (length,), entries, element)
    if not isinstance(step, int) or not elements.is_integer_type(element):
        return tensor((length,))
    last = elements.whole(values[1]) - step if abs(step) == 1 else start + (length - 1) * step
    return Fact("tensor", element, (length,), extent=(start, last) if step > 0 else (last, start))


def _is_modest(*values: Dim) -> bool:
    """Whether a float adds these up without rounding."""
    return all(isinstance(value, int) and abs(value) < 1 << 12 for value in values)


def range_length(node: Call, start: Element, limit: Element, step: Element) -> Dim:
    first, last, stride = map(elements.whole, (start, limit, step))
    if UNKNOWN not in (first, last, stride):
        if dims.at_most(stride, 0):
            first, last, stride = last, first, -stride
        return dims.ceil_divide(node.maximum(last - first, 0), stride) if node.at_most(0, stride) else UNKNOWN
    if not (isinstance(start, int | float) and isinstance(limit, int | float) and isinstance(step, int | float)):
        return UNKNOWN
    # Runtimes divide in different precisions. Where that matters, the length is open.
    element = node.fact(0).element
    span = elements.convert(limit - start, element)
    if not isinstance(span, float):
        return UNKNOWN
    steps = ((limit - start) / step, span / step, elements.convert(span / step, element))
    lengths = {max(math.ceil(s), 0) if isinstance(s, float) and abs(s) < 1 << 62 else UNKNOWN for s in steps}
    return lengths.pop() if len(lengths) == 1 else UNKNOWN


@operator("RandomNormal", "RandomUniform")
def random(node: Call) -> Fact:
    shape: Shape = node.attribute("shape")
    operands.require_least(node, shape, 0, "shape")
    return tensor(shape, element=operands.element_type(node, "dtype"))


@operator("RandomNormalLike", "RandomUniformLike", "Bernoulli", "EyeLike")
def like(node: Call) -> Fact:
    shape = node.shape(0, rank=2) if node.operator == "EyeLike" else node.maybe_shape(0)
    return tensor(shape, element=operands.element_type(node, "dtype", node.fact(0).element))


@operator("Multinomial")
def multinomial(node: Call) -> Fact:
    batch, classes = node.shape(0, rank=2)
    operands.require_filled(node, 0, (classes,), "a class to draw")
    return tensor((batch, operands.at_least(node, "sample_size", 1)), element=operands.element_type(node, "dtype"))


@operator("OneHot")
def one_hot(node: Call) -> Fact:
    if (rank := node.fact(1).rank) and rank > 1:
        node.fail(operands.needs(node, 1, "be a scalar"), 1)
    depth = elements.whole(elements.floor(operands.single(node, 1)))
    operands.require_least(node, (depth,), 1, 1)
    operands.require_shape(node, 2, (2,), "the off value and the on value")
    if node.version < 11:
        operands.require_least(node, contents.extent_of(node.fact(0)) or (), 0, 0)
    shape = operands.shape_of_rank(node, 0, 1)
    axis = operands.axis_of(node, len(shape) + 1)
    return tensor((*shape[:axis], depth, *shape[axis:]))
