"""Operators on single elements that fewer of them can do."""

from __future__ import annotations

import math

import numpy as np

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.rewriting.driver import PLAIN_TYPES
from onnx_lsp.graph.rewriting.rules import Match, Result, rewrite
from onnx_lsp.passes.steps.simplify.knowledge import array_of, filling_of, have_one_shape
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_LARGEST = float(np.finfo(np.float32).max)
_MODEST = 1 << 10
_OF_ONE_OPERAND = traits.UNARY - traits.RANDOM - {"CastLike"}


@rewrite(*(f"once = {name} (x)  y = {name} (once)" for name in sorted(traits.IDEMPOTENT)), example="float[8] x")
def applied_twice(match: Match, graph: Builder) -> Result:
    return match["once"]


@rewrite("n = Not (x)  m = Not (n)", example="bool[8] x -> n = Not (x) m = Not (n) y = Xor (m, n)")
def double_negation(match: Match, graph: Builder) -> Result:
    return match["x"]


@rewrite("n = Not (condition)  y = Where (n, a, b)", example="bool[8] condition, float[8] a, float[8] b")
def negated_choice(match: Match, graph: Builder) -> Result:
    return graph.Where(match["condition"], match["b"], match["a"]) if match["n"].is_read_once else None


@rewrite("y = CastLike <...> (x, like)", example="float[2] x, double[1] d -> like = Neg (d) y = CastLike (x, like)")
def cast_to_a_known_type(match: Match, graph: Builder) -> Result:
    to = ELEMENT_TYPES.get(match["like"].fact.element)
    return graph.Cast(match["x"], to=to, **match.node.attributes) if to else None


@rewrite(
    "c = ConstantOfShape <...> (sizes)  y = Cast <...> (c)",
    example="float[n] x -> s = Shape (x) c = ConstantOfShape <value = float[1] {3}> (s) y = Cast <to = 7> (c)",
)
def filled_in_its_last_type(match: Match, graph: Builder) -> Result:
    filling, element = filling_of(match.producer("c")), match["y"].fact.element
    if filling is None or element not in PLAIN_TYPES or not match["c"].is_read_once:
        return None
    with np.errstate(all="ignore"):
        converted = filling.astype(dtype_of(element))
    return graph.ConstantOfShape(match["sizes"], value=converted) if converted.item() == filling.item() else None


@rewrite(
    "c = Relu|Clip <...> (x, ...)  y = Relu|Clip <...> (c, ...)",
    "c = Max (x, low)  y = Min (c, high)",
    "c = Min (x, high)  y = Max (c, low)",
    example="float[8] x, float a = {-1}, float b = {0.5} -> c = Clip (x, a, b) y = Relu (c)",
)
def one_clip(match: Match, graph: Builder) -> Result:
    first, second = _bounds_of(match.producer("c")), _bounds_of(match.node)
    if not (first and second and match["c"].is_read_once) or match["x"].fact.element != "float":
        return None
    low, high = max(first[0], second[0]), min(first[1], second[1])
    if not (low <= high and have_one_shape(match["y"], match["x"])) or match["x"].is_constant:
        return None
    if graph.graph.opset < 11:
        return graph.Clip(match["x"], min=low, max=high) if math.isfinite(high - low) else None
    return graph.Clip(match["x"], low, high)


def _bounds_of(node: Node) -> tuple[float, float] | None:
    """Returns the least and the greatest result of a Relu, Clip, Min or Max, if they are two numbers."""
    if node.operator == "Relu":
        return 0.0, math.inf
    if node.operator != "Clip":
        arrays = [array for each in node.inputs if (array := array_of(each, 1)) is not None and array.size]
        number = float(arrays[0].item()) if len(arrays) == 1 else math.nan
        bounds = [number, math.inf] if node.operator == "Max" else [-math.inf, number]
    else:
        bounds = [node.attribute("min", -_LARGEST), node.attribute("max", _LARGEST)]
        for position in filter(node.operand, (1, 2)):
            array = array_of(node.inputs[position], 1)
            bounds[position - 1] = math.nan if array is None or not array.size else float(array.item())
    return (bounds[0], bounds[1]) if bounds[0] <= bounds[1] else None


@rewrite(
    "y = Reshape <...> (e, target)",
    example="float[2,3] x, int64[1] all = {6}, int64[2] back = {2, 3} -> "
    "r = Reshape (x, all) e = Tanh (r) y = Reshape (e, back)",
)
def between_two_reshapes(match: Match, graph: Builder) -> Result:
    node = match.made_by(match["e"], *_OF_ONE_OPERAND) if match["e"].is_read_once else None
    first = match.made_by(node.input, *traits.RESHAPES) if node else None
    if not (node and first and have_one_shape(match["y"], first.input)):
        return None
    return graph.value(node.operator, first.input, *node.inputs[1:], **node.attributes)


@rewrite(
    "m = Mul (x, first)  y = Mul (m, second)",
    example="float[8] x, float first = {0.3}, float second = {7}",
    group="rounding",
)
def one_factor(match: Match, graph: Builder) -> Result:
    first, second = array_of(match["first"]), array_of(match["second"])
    if first is None or second is None or not match["m"].is_read_once or first.dtype != np.float32:
        return None
    # With extreme factors, one way could overflow where the other does not.
    is_modest = all(((np.abs(each) > 1 / _MODEST) & (np.abs(each) < _MODEST)).all() for each in (first, second))
    if not is_modest or graph.graph.opset < 7 or np.broadcast(first, second).size > max(first.size, second.size):
        return None
    return graph.Mul(match["x"], np.asarray(first * second))


@rewrite(
    "root = Sqrt (v)  r = Reciprocal (root)  y = Mul (x, r)",
    example="float[8] x -> v = Exp (x) root = Sqrt (v) r = Reciprocal (root) y = Mul (x, r)",
    group="rounding",
)
@rewrite(
    "root = Sqrt (v)  r = Div (1, root)  y = Mul (x, r)",
    example="float[8] x, float one = {1} -> v = Exp (x) root = Sqrt (v) r = Div (one, root) y = Mul (x, r)",
    group="rounding",
)
def quotient_by_a_root(match: Match, graph: Builder) -> Result:
    """PyTorch writes `rsqrt` like this. With a Div, onnxruntime recognises the normalisation around it."""
    is_possible = match["r"].is_read_once and match["y"].fact.element == "float" and graph.graph.opset >= 7
    is_possible &= match.producer("r").operator == "Reciprocal" or bool(
        match["root"].fact.rank
    )  # the 1 may have an axis
    return graph.Div(match["x"], match["root"]) if is_possible else None
