"""Operators on single elements, which may be symbolic. Callers convert the result to the tensor's type."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from onnx_lsp.graph.shapes import dims, elements
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.elements import Element, Ratio, exact_ratio, ratio, whole
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Expr

Binary = Callable[[Call, Element, Element], Element]
_HIGHEST_POWER = 64
_NO_LIMIT = (1 << 63) - 1


def _is_integer(node: Call) -> bool:
    return elements.is_integer_type(node.fact(0).element)


def add(node: Call, a: Element, b: Element) -> Element:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a + b
    for fraction, other in ((a, b), (b, a)):
        if isinstance(fraction, Ratio) and whole(other) is not UNKNOWN:
            return ratio(fraction.numerator + whole(other) * fraction.denominator, fraction.denominator)
    x, y = exact_ratio(a), exact_ratio(b)
    if x is None or y is None:
        return UNKNOWN
    return _quotient(x.numerator * y.denominator + y.numerator * x.denominator, x.denominator * y.denominator)


def _quotient(numerator: Dim, denominator: Dim) -> Element:
    return numerator if denominator == 1 else ratio(numerator, denominator)


def negate(node: Call, a: Element) -> Element:
    return Ratio(-a.numerator, a.denominator) if isinstance(a, Ratio) else -a


def multiply(node: Call, a: Element, b: Element) -> Element:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a * b
    if not _is_integer(node) and UNKNOWN in (a, b):  # even 0 times it may be NaN
        return UNKNOWN
    x, y = exact_ratio(a), exact_ratio(b)
    if x and y:
        return _quotient(x.numerator * y.numerator, x.denominator * y.denominator)
    for size, factor in ((a, b), (b, a)):
        if isinstance(size, Expr) and isinstance(factor, float):
            return elements.scaled(size, factor, node.fact(0).element)
    return UNKNOWN


def truncated_quotient(node: Call, a: Dim, b: Dim) -> Dim:
    if isinstance(b, int) and b < 0:
        a, b = -a, -b
    if not node.at_most(0, b):
        return UNKNOWN
    if (exact := dims.divide_exactly(a, b)) is not None:
        return exact
    if node.at_most(0, a):
        return dims.floor_divide(a, b)
    return dims.floor_divide(node.maximum(a, 0), b) - dims.floor_divide(node.maximum(-a, 0), b)


def divide(node: Call, a: Element, b: Element) -> Element:
    if _is_integer(node):
        return truncated_quotient(node, whole(a), whole(b))
    if isinstance(a, int | float) and isinstance(b, int | float):
        return a / b if b else UNKNOWN
    x, y = exact_ratio(a), exact_ratio(b)
    return ratio(x.numerator * y.denominator, x.denominator * y.numerator) if x and y else UNKNOWN


def _modulo(node: Call, a: Element, b: Element) -> Element:
    x, y = whole(a), whole(b)
    if y == 0:
        return UNKNOWN
    return x - y * (truncated_quotient(node, x, y) if node.attribute("fmod") else dims.floor_divide(x, y))


def _power(node: Call, a: Element, b: Element) -> Element:
    exponent = whole(b)
    if whole(a) is not UNKNOWN and isinstance(exponent, int) and 0 <= exponent <= _HIGHEST_POWER:
        result = dims.product([whole(a)] * exponent)
        return UNKNOWN if isinstance(result, int) and abs(result) >= 1 << 31 else result  # runtimes go through floats
    return _square_root(node, a) if b == 0.5 and not _is_integer(node) else UNKNOWN


def _square_root(node: Call, a: Element) -> Element:
    return math.sqrt(a) if isinstance(a, int | float) and a >= 0 else UNKNOWN


def minimum(node: Call, a: Element, b: Element) -> Element:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return min(a, b)
    for size, limit in ((a, b), (b, a)):
        if limit == _NO_LIMIT:
            return size
    return node.minimum(whole(a), whole(b))


def maximum(node: Call, a: Element, b: Element) -> Element:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return max(a, b)
    return node.maximum(whole(a), whole(b))


def _less(node: Call, a: Element, b: Element) -> Dim:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return int(a < b)
    return node.less(whole(a), whole(b))


def _equal(node: Call, a: Element, b: Element) -> Element:
    if any(isinstance(value, float) and math.isnan(value) for value in (a, b)) or dims.differ(whole(a), whole(b)):
        return 0
    below, above = _less(node, a, b), _less(node, b, a)
    return 0 if 1 in (below, above) else 1 - below - above


def _at_most(node: Call, a: Element, b: Element) -> Element:
    if isinstance(a, int | float) and isinstance(b, int | float):
        return int(a <= b)
    return 1 - _less(node, b, a)


def where(node: Call, condition: Element, a: Element, b: Element) -> Element:
    if isinstance(condition, int):
        return a if condition else b
    flag, x, y = whole(condition), whole(a), whole(b)
    if flag is not UNKNOWN:  # some converters write Min and Max this way
        if flag in (dims.less(x, y), 1 - dims.less(y, x)):
            return dims.minimum(x, y)
        if flag in (dims.less(y, x), 1 - dims.less(x, y)):
            return dims.maximum(x, y)
    return dims.choose(flag, x, y)


def _or(node: Call, a: Element, b: Element) -> Element:
    return 1 if 1 in (a, b) else dims.maximum(whole(a), whole(b))


def _bitwise(compute: Callable[[int, int], int]) -> Binary:
    return lambda _, a, b: compute(a, b) if isinstance(a, int) and isinstance(b, int) else UNKNOWN


BINARY: dict[str, Binary] = {
    "Add": add,
    "Sum": add,
    "Sub": lambda node, a, b: add(node, a, negate(node, b)),
    "Mul": multiply,
    "Div": divide,
    "Mod": _modulo,
    "Pow": _power,
    "Min": minimum,
    "Max": maximum,
    "Equal": _equal,
    "Less": _less,
    "Greater": lambda node, a, b: _less(node, b, a),
    "LessOrEqual": _at_most,
    "GreaterOrEqual": lambda node, a, b: _at_most(node, b, a),
    "And": lambda _, a, b: whole(a) * whole(b),
    "Or": _or,
    "Xor": lambda _, a, b: whole(a) + whole(b) - 2 * whole(a) * whole(b),
    "BitwiseAnd": _bitwise(operator.and_),
    "BitwiseOr": _bitwise(operator.or_),
    "BitwiseXor": _bitwise(operator.xor),
}

UNARY: dict[str, Callable[[Call, Element], Element]] = {
    "Neg": negate,
    "Abs": lambda node, a: maximum(node, a, negate(node, a)),
    "Not": lambda _, a: 1 - whole(a),
    "Floor": lambda _, a: elements.floor(a),
    "Ceil": lambda _, a: elements.ceil(a),
    "Round": lambda _, a: round(a, 0) if isinstance(a, float) else whole(a),
    "Sqrt": _square_root,
    "Reciprocal": lambda _, a: 1 / a if isinstance(a, int | float) and a else UNKNOWN,
    "Relu": lambda node, a: maximum(node, a, 0),
    "Sign": lambda node, a: _less(node, 0, a) - _less(node, a, 0),
}
