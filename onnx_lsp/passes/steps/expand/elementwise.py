"""Spellings of elementwise operators, where onnx has no definition, a longer one, or one that loses digits."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np
from onnx import TensorProto

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Value
from onnx_lsp.graph.rewriting.rules import Match, Result
from onnx_lsp.passes.steps.expand.spelling import floats, spelling
from onnx_lsp.passes.steps.simplify.knowledge import array_of
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_PAIR = "float[2,4] a, float[4] b"
_FLAGS = "float[8] u, float[8] v, float zero = {0} -> a = Less (u, zero) b = Less (v, zero) "
_SWAPPED = {"Less": "Greater", "Greater": "Less", "LessOrEqual": "GreaterOrEqual", "GreaterOrEqual": "LessOrEqual"}


@spelling("y = Neg (x)", example="float[4] x")
def negative(match: Match, graph: Builder) -> Result:
    return graph.Mul(match["x"], -1)


@spelling("y = Reciprocal (x)", example="float[4] x")
def reciprocal(match: Match, graph: Builder) -> Result:
    return graph.Div(1, match["x"])


@spelling("y = Sub (a, b)", example=_PAIR)
def difference(match: Match, graph: Builder) -> Result:
    return None if match["b"].fact.element.startswith("u") else graph.Add(match["a"], graph.Neg(match["b"]))


@spelling("y = Add (a, b)", example=_PAIR)
def sum_of_two(match: Match, graph: Builder) -> Result:
    return None if match["b"].fact.element.startswith("u") else graph.Sub(match["a"], graph.Neg(match["b"]))


@spelling("y = Div (a, b)", example="float[4] a, float b = {8}")
def quotient_by_a_power_of_two(match: Match, graph: Builder) -> Result:
    divisor = array_of(floats(match["b"]))
    is_exact = divisor is not None and (np.abs(np.frexp(divisor)[0]) == 0.5).all() and (np.abs(divisor) > 1e-4).all()
    return graph.Mul(match["a"], np.asarray(1 / divisor, divisor.dtype)) if divisor is not None and is_exact else None


@spelling("y = Div (a, b)", example=_PAIR, group="approximation")
def quotient(match: Match, graph: Builder) -> Result:
    """It rounds twice, so 41 / 41 comes out below 1."""
    return graph.Mul(match["a"], graph.Reciprocal(floats(match["b"])))


@spelling("y = Sum|Mean (a, ...)", example=f"{_PAIR} -> y = Mean (a, b, a)")
def sum_of_several(match: Match, graph: Builder) -> Result:
    total = reduce(graph.Add, match.node.inputs)
    return total if match.node.operator == "Sum" else graph.Div(total, len(match.node.inputs))


@spelling("y = Pow (x, exponent)", example="float[4] x, float exponent = {3}")
def whole_power(match: Match, graph: Builder) -> Result:
    exponent = array_of(match["exponent"], 1)
    if exponent is None or exponent.item() not in (2, 3, 4) or exponent.ndim > (match["x"].fact.rank or 0):
        return None
    return reduce(graph.Mul, [match["x"]] * int(exponent.item()))


@spelling("y = Sqrt (x)", example="float[4] u -> x = Abs (u) y = Sqrt (x)")
def root(match: Match, graph: Builder) -> Result:
    return graph.Pow(match["x"], 0.5)


@spelling("y = Abs (x)", example="float[4] x")
def magnitude(match: Match, graph: Builder) -> Result:
    return match["x"] if match["x"].fact.element.startswith("u") else graph.Max(match["x"], graph.Neg(match["x"]))


@spelling("y = Ceil (x)", example="float[4] x")
def ceiling(match: Match, graph: Builder) -> Result:
    return graph.Neg(graph.Floor(graph.Neg(match["x"])))


@spelling("y = Round (x)", example="float[8] u -> t = Floor (u) x = Mul (t, 0.5) y = Round (x)")
def nearest_even(match: Match, graph: Builder) -> Result:
    x = match["x"]
    below = graph.Floor(x)
    rest, odd = graph.Sub(x, below), graph.Sub(below, graph.Mul(graph.Floor(graph.Mul(below, 0.5)), 2))
    is_above, is_tied = graph.Greater(rest, 0.5), graph.Equal(rest, 0.5)
    return graph.Where(is_above, graph.Add(below, 1), graph.Where(is_tied, graph.Add(below, odd), below))


@spelling("y = Sign (x)", example="float[4] x")
def sign(match: Match, graph: Builder) -> Result:
    x = match["x"]
    positive = graph.Where(graph.Greater(x, 0), 1, x)
    return positive if x.fact.element.startswith("u") else graph.Where(graph.Less(x, 0), -1, positive)


@spelling("y = Tan (x)", example="float[4] x")
def tangent(match: Match, graph: Builder) -> Result:
    return graph.Div(graph.Sin(match["x"]), graph.Cos(match["x"]))


@spelling("y = Min|Max (a, b)", example=_PAIR)
def other_extreme(match: Match, graph: Builder) -> Result:
    other = "Max" if match.node.operator == "Min" else "Min"
    return graph.Neg(graph.value(other, graph.Neg(floats(match["a"])), graph.Neg(match["b"])))


@spelling("y = Min|Max (a, b)", example=_PAIR)
def chosen_extreme(match: Match, graph: Builder) -> Result:
    a, b = match["a"], match["b"]
    is_second = graph.Less(b, a) if match.node.operator == "Min" else graph.Greater(b, a)
    # A comparison with NaN is false, which would lose a NaN in the second operand.
    is_number = "int" in b.fact.element or ((array := array_of(b)) is not None and not np.isnan(array).any())
    return graph.Where(is_second if is_number else graph.Or(is_second, graph.IsNaN(b)), b, a)


@spelling("y = Min|Max (x, limit)", example="float[4] x, float limit = {1}")
def one_limit(match: Match, graph: Builder) -> Result:
    x, limit = match["x"], array_of(match["limit"], 1)
    if limit is None or limit.ndim > (x.fact.rank or 0) or np.isnan(limit).any():
        return None
    return _between(graph, x, *((None, limit.item()) if match.node.operator == "Min" else (limit.item(), None)))


@spelling("y = Relu (x)", example="float[4] x")
def relu(match: Match, graph: Builder) -> Result:
    return _between(graph, match["x"], 0, None)


def _between(graph: Builder, x: Value, low: float | None, high: float | None) -> Value:
    """A Clip that lacks a bound would turn an infinity into the largest number."""
    least, most = (OMITTED, OMITTED) if "int" in x.fact.element else (-math.inf, math.inf)
    return graph.Clip(x, least if low is None else low, most if high is None else high)


@spelling(
    "y = Clip <...> (x, ...)", example="float[8] x, float low = {-1}, float high = {2} -> y = Clip (x, low, high)"
)
def clip(match: Match, graph: Builder) -> Result:
    node, result = match.node, match["x"]
    for position, name, operator in ((1, "min", "Max"), (2, "max", "Min")):
        if (limit := node.operand(position) or node.attribute(name)) is not None:
            result = graph.value(operator, result, limit)
    return result


@spelling("y = HardSigmoid <...> (x)", example="float[8] x -> y = HardSigmoid <beta = 0.25> (x)")
def hard_sigmoid(match: Match, graph: Builder) -> Result:
    scaled = graph.Mul(match["x"], match.node.attribute("alpha", 0.2))
    return graph.Clip(graph.Add(scaled, match.node.attribute("beta", 0.5)), 0, 1)


@spelling("y = LeakyRelu <...> (x)", example="float[8] x -> y = LeakyRelu <alpha = 0.3> (x)")
def leaky_relu(match: Match, graph: Builder) -> Result:
    slope = match.node.attribute("alpha", 0.01)
    return graph.Max(match["x"], graph.Mul(match["x"], slope)) if 0 < slope <= 1 else None


@spelling("y = LeakyRelu <...> (x)", "y = PRelu (x, slope)", example="float[8] x, float[8] s -> y = PRelu (x, s)")
def two_slopes(match: Match, graph: Builder) -> Result:
    x, slope = floats(match["x"]), match.node.operand(1) or match.node.attribute("alpha", 0.01)
    return graph.Sub(graph.Relu(x), graph.Mul(graph.Relu(graph.Neg(x)), slope))


@spelling("y = Sigmoid (x)", example="float[8] x")
def sigmoid(match: Match, graph: Builder) -> Result:
    return graph.Reciprocal(graph.Add(graph.Exp(graph.Neg(match["x"])), 1))


@spelling("y = Softplus (x)", example="float[8] x")
def softplus(match: Match, graph: Builder) -> Result:
    """onnx's definition takes the exponential of the operand itself, which overflows from 89 on."""
    small = graph.Exp(graph.Mul(graph.Abs(match["x"]), -1))
    total = graph.Add(small, 1)
    lost = graph.Div(graph.Sub(small, graph.Sub(total, 1)), total)  # what the addition has rounded away
    return graph.Add(graph.Relu(match["x"]), graph.Add(graph.Log(total), lost))


@spelling(
    "y = Less|Greater|LessOrEqual|GreaterOrEqual (a, b)", example=f"{_PAIR} -> c = Less (a, b) y = Where (c, a, b)"
)
def swapped_comparison(match: Match, graph: Builder) -> Result:
    return graph.value(_SWAPPED[match.node.operator], match["b"], match["a"])


@spelling("y = LessOrEqual|GreaterOrEqual (a, b)", example="int64[8] a, int64[8] b")
def negated_comparison(match: Match, graph: Builder) -> Result:
    opposite = "Greater" if match.node.operator == "LessOrEqual" else "Less"
    return graph.Not(graph.value(opposite, match["a"], match["b"])) if "int" in match["a"].fact.element else None


@spelling("y = And|Or (a, b)", example=f"{_FLAGS} y = Or (a, b)")
def de_morgan(match: Match, graph: Builder) -> Result:
    other = "Or" if match.node.operator == "And" else "And"
    return graph.Not(graph.value(other, graph.Not(match["a"]), graph.Not(match["b"])))


@spelling("y = And|Or|Xor (a, b)", example=f"{_FLAGS} y = Xor (a, b)")
def logic_by_numbers(match: Match, graph: Builder) -> Result:
    operator = {"And": "Mul", "Or": "Add", "Xor": "Sub"}[match.node.operator]
    number = graph.value(operator, *(graph.Cast(match[name], to=TensorProto.FLOAT) for name in "ab"))
    return graph.Cast(number, to=TensorProto.BOOL)


@spelling("y = Not (a)", example=f"{_FLAGS} y = Not (a)")
def negation(match: Match, graph: Builder) -> Result:
    return graph.Cast(graph.Sub(1, graph.Cast(match["a"], to=TensorProto.FLOAT)), to=TensorProto.BOOL)


@spelling("y = IsNaN (x)", example="float[8] u -> x = Sqrt (u) y = IsNaN (x)")
def is_not_a_number(match: Match, graph: Builder) -> Result:
    return graph.Not(graph.Equal(match["x"], match["x"]))


@spelling("y = IsInf (x)", example="float[8] u -> r = Relu (u) x = Log (r) y = IsInf (x)")
def is_infinite(match: Match, graph: Builder) -> Result:
    return graph.Equal(graph.Abs(match["x"]), math.inf)


@spelling("y = Mod (a, b)", example="int64[8] a, int64[8] b = {3, -3, 2, -2, 5, -5, 4, -4}")
def floored_remainder(match: Match, graph: Builder) -> Result:
    """Div cuts towards 0, so its remainder has the sign of the dividend, and Mod's that of the divisor."""
    a, b = match["a"], match["b"]
    if "int" not in a.fact.element:
        return None
    rest = graph.Sub(a, graph.Mul(graph.Div(a, b), b))
    is_across = graph.Or(
        *(graph.And(graph.Less(one, 0), graph.Greater(other, 0)) for one, other in ((rest, b), (b, rest)))
    )
    return graph.Where(is_across, graph.Add(rest, b), rest)


@spelling("y = Identity (x)", "y = Dropout <...> (x, ...)", example="float[4] x -> d = Dropout (x) y = Abs (d)")
def nothing(match: Match, graph: Builder) -> Result:
    return match["x"]


@spelling("y = Identity (x)", "y = Dropout <...> (x, ...)", example="float[4] x -> y = Identity (x)")
def copy_by_a_cast(match: Match, graph: Builder) -> Result:
    """An output that is also an input or another output needs some node of its own."""
    return graph.Cast(match["x"], to=ELEMENT_TYPES[match["x"].fact.element])


@spelling("y = Identity (x)", "y = Dropout <...> (x, ...)", example="float[4] x -> y = Identity (x)")
def copy_by_a_product(match: Match, graph: Builder) -> Result:
    return None if match["x"].fact.element in ("bool", "string") else graph.Mul(match["x"], 1)


@spelling("y = Erf (x)", example="float[8] x", group="approximation")
def erf_by_tanh(match: Match, graph: Builder) -> Result:
    """The first terms of the series of artanh(erf(x)), with the last fitted. It is off by less than 4e-4."""
    x = floats(match["x"])
    return graph.Tanh(graph.Mul(x, graph.Add(graph.Mul(graph.Mul(x, x), 0.1009), 2 / math.sqrt(math.pi))))


@spelling("y = Tanh (x)", example="float[8] x", group="approximation")
def tanh_by_sigmoid(match: Match, graph: Builder) -> Result:
    """Near 0, the subtraction leaves few digits."""
    return graph.Sub(graph.Mul(graph.Sigmoid(graph.Mul(match["x"], 2)), 2), 1)


@spelling("y = Sigmoid (x)", example="float[8] x", group="approximation")
def sigmoid_by_tanh(match: Match, graph: Builder) -> Result:
    """Far below 0, the addition leaves few digits."""
    return graph.Add(graph.Mul(graph.Tanh(graph.Mul(match["x"], 0.5)), 0.5), 0.5)
