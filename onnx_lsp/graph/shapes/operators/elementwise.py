"""Operators whose result has the shape of their first operand, and casts."""

from __future__ import annotations

from onnx_lsp.graph.shapes import contents, elements, folding, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.elements import Element, Ratio
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import Fact, Shape, tensor
from onnx_lsp.graph.shapes.registry import operator
from onnx_lsp.text.spec.tensors import bits_of
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES


@operator("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh")
@operator("Erf", "Exp", "Expm1", "Log", "Log1p", "IsInf", "IsNaN", "BitwiseNot", "RegexFullMatch")
@operator("Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu", "Shrink", "Sigmoid")
@operator("Softplus", "Softsign", "Swish", "ThresholdedRelu")
def same_shape(node: Call) -> Shape:
    return node.shape(0)


@operator("Identity")
def identity(node: Call) -> Fact:
    return node.fact(0)


@operator("SwiGLU", "GeGLU")
def gated(node: Call) -> Shape:
    return operands.require_shape(node, 1, node.shape(0) if node.maybe_shape(0) is not None else node.shape(1))


@operator("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "LogCumSumExp")
def along_axis(node: Call) -> Shape:
    if node.operator == "LpNormalization":
        operands.one_of(node, "p", (1, 2))
    shape = node.shape(0)
    operands.axis_of(node, len(shape))
    return shape


@operator("Dropout")
def dropout(node: Call) -> list[Shape]:
    ratio = operands.scalar(node, 1, leeway="none") if node.version >= 12 else UNKNOWN
    training = operands.scalar(node, 2, leeway="none")
    if isinstance(ratio, float) and not 0 <= ratio < 1 and training == 1:
        node.fail(f"the ratio of Dropout must be at least 0 and below 1, not {ratio:g}", 1, code="operand-value")
    return [node.shape(0)] * 2


@operator("Trilu")
def trilu(node: Call) -> Shape:
    operands.scalar(node, 1)
    return operands.shape_of_rank(node, 0, 2)


@operator("Cast")
def cast(node: Call) -> Fact:
    if node.version >= 6:
        return _cast(node, operands.element_type(node, "to"))
    name = node.attribute("to").lower()
    if name not in ELEMENT_TYPES:
        node.fail('before opset 6, `to` is the name of an element type, such as "FLOAT"', "to", code="attribute-value")
    return _cast(node, name)


@operator("CastLike")
def cast_like(node: Call) -> Fact:
    return _cast(node, node.fact(1).element)


def _cast(node: Call, element: str) -> Fact:
    fact = node.fact(0)
    if element == fact.element and element:
        return fact

    def converted(value: Element) -> Element:
        if isinstance(value, Ratio) and elements.is_integer_type(element):
            value = folding.truncated_quotient(node, value.numerator, value.denominator)
        return elements.convert(value, element)

    if fact.contents is not None and elements.is_tracked(element):
        return contents.holding(node, fact.shape, map(converted, fact.contents), element)
    keeps_extent = elements.is_integer_type(element) and all(converted(end) == end for end in fact.extent or ())
    return Fact("tensor", element, fact.shape, extent=fact.extent if keeps_extent else None)


@operator("BitCast")
def bit_cast(node: Call) -> Fact:
    source, target = node.fact(0).element, operands.element_type(node, "to")
    if source and target and bits_of(source) != bits_of(target):
        message = f"BitCast needs types of one width, but {node.describe(0)} and `to` is {target}"
        node.fail(message, 0, "to", code="type-mismatch")
    return tensor(node.maybe_shape(0), element=target)
