"""Nodes that give one of their operands."""

from __future__ import annotations

import numpy as np

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Graph, Value
from onnx_lsp.graph.rewriting.patterns import ANY_NODE
from onnx_lsp.graph.rewriting.rules import Match, Result, rewrite
from onnx_lsp.passes.steps.simplify.knowledge import (
    array_of,
    count_of,
    filling_of,
    have_one_shape,
    numbers_of,
    sizes_in,
)

ANY_RESHAPE = "|".join(sorted(traits.RESHAPES))
_NEUTRAL = {"Add": 0, "And": 1, "Div": 1, "Mul": 1, "Or": 0, "Pow": 1, "Sub": 0}
_BROADCASTING = "|".join(sorted(traits.BROADCASTING - {"Where"}))
_KEEP_ZEROS = traits.MOVE_ELEMENTS | traits.CASTS | {"Concat", "Split"}
_LARGEST_STATE = 1 << 20  # elements
# These give the same for 0.0 and -0.0.
_FORGET_SIGNS = traits.READ_ONLY_SIZES | {"Abs", "Cos", "Exp", "Sigmoid", "Softmax"}


def _is_uniform(value: Value, number: int) -> bool:
    return (array := array_of(value)) is not None and array.dtype.kind in "fiub" and bool((array == number).all())


@rewrite(ANY_NODE, example="float[n] x, int64 one = {1} -> s = Shape (x) m = Div (s, one) y = ConstantOfShape (m)")
def equal_sizes(match: Match, graph: Builder) -> Result:
    """Arithmetic on sizes may leave them as they are."""
    node, fact = match.node, match.node.output.fact
    if not fact.contents or node.outputs[1:] or not (sizes := sizes_in(fact)):
        return None
    wanted = fact.element, fact.shape, sizes
    return next((v for v in node.inputs if (v.fact.element, v.fact.shape, v.fact.contents) == wanted), None)


@rewrite("y = Identity|Concat|Sum|Min|Max <...> (x)", example="float[2] x -> i = Identity (x) y = Neg (i)")
def lone_operand(match: Match, graph: Builder) -> Result:
    return match["x"]


@rewrite("y = Split <...> (x, ...)", example="float[2] x, int64[1] all = {2} -> s = Split (x, all) y = Neg (s)")
def lone_part(match: Match, graph: Builder) -> Result:
    return None if match.node.outputs[1:] else match["x"]


@rewrite(
    "y = ReduceMax|ReduceMean|ReduceMin|ReduceProd|ReduceSum <...> (x, ...)",
    example="float[n,1] x, int64[1] one = {1} -> r = ReduceMean (x, one) y = Neg (r)",
)
def nothing_to_reduce(match: Match, graph: Builder) -> Result:
    return match["x"] if have_one_shape(match["y"], match["x"]) else None


@rewrite("y = Dropout <...> (x, ...)", example="float[2] x -> d = Dropout (x) y = Neg (d)")
def dropout_outside_training(match: Match, graph: Builder) -> Result:
    return match["x"] if graph.graph.opset >= 7 else None


@rewrite(f"y = {ANY_RESHAPE}|Expand|Tile <...> (x, ...)", example="float[n,3] x -> y = Flatten (x)")
def same_shape(match: Match, graph: Builder) -> Result:
    return match["x"] if have_one_shape(match["y"], match["x"]) else None


@rewrite("y = Cast|CastLike <...> (x, ...)", example="float[2] x -> y = Cast <to = 1> (x)")
def same_type(match: Match, graph: Builder) -> Result:
    element = match["y"].fact.element
    return match["x"] if element and element == match["x"].fact.element and not element.startswith("float8") else None


@rewrite("y = Slice <...> (x, ...)", example="float[2] x, int64[1] a = {0}, int64[1] b = {9} -> y = Slice (x, a, b)")
def whole_slice(match: Match, graph: Builder) -> Result:
    steps = numbers_of(match.node, 4, "steps") if match.node.operand(4) else [1]
    return match["x"] if steps and min(steps) > 0 and have_one_shape(match["y"], match["x"]) else None


@rewrite("y = Pad <...> (x, ...)", example="float[2] x, int64[2] pads = {0, 0} -> y = Pad (x, pads)")
def no_padding(match: Match, graph: Builder) -> Result:
    pads = numbers_of(match.node, 1, "pads")
    return match["x"] if pads is not None and not any(pads) else None


@rewrite("y = Transpose <...> (x)", example="float[2,3] x -> y = Transpose <perm = [0, 1]> (x)")
def same_order(match: Match, graph: Builder) -> Result:
    order = match.node.attribute("perm")
    return match["x"] if order is not None and list(order) == sorted(order) else None


@rewrite("y = Where (condition, a, b)", example="bool condition = {1}, float[2] a, float[2] b")
def settled_choice(match: Match, graph: Builder) -> Result:
    chosen = (match[name] for flag, name in enumerate("ba") if _is_uniform(match["condition"], flag))
    return next((value for value in chosen if have_one_shape(match["y"], value)), None)


@rewrite("y = Add|Sub (x, neutral)", example="float[2] x, float neutral = {0}")
@rewrite("y = Mul|Div|Pow (x, neutral)", example="float[2] x, float neutral = {1}")
@rewrite("y = And (x, neutral)", example="bool[2] x, bool neutral = {1}")
@rewrite("y = Or (x, neutral)", example="bool[2] x, bool neutral = {0}")
def neutral_operand(match: Match, graph: Builder) -> Result:
    x, neutral = match["x"], match["neutral"]
    if not _is_uniform(neutral, _NEUTRAL[match.node.operator]) or _changes_a_zero_that_counts(match):
        return None
    if match.node.operator == "Mul" and neutral.fact.rank == 1 and _is_divided_by_a_root_of_a_mean(x):
        return None  # onnxruntime fuses a normalisation only with its scale
    is_scalar = count_of(neutral) == 1 and (neutral.fact.rank or 0) <= (x.fact.rank or 0)
    return x if graph.graph.opset >= 7 and (is_scalar or have_one_shape(match["y"], x)) else None


def _is_divided_by_a_root_of_a_mean(value: Value) -> bool:
    nodes = [value.producer] if value.producer else []
    for operator in ("Sqrt", "Add", "ReduceMean"):
        sources = (each.producer for node in nodes for each in node.inputs)
        nodes = [each for each in sources if each and each.operator == operator]
    return bool(nodes) and value.producer is not None and value.producer.operator == "Div"


def _changes_a_zero_that_counts(match: Match) -> bool:
    """Adding 0.0 turns -0.0 into 0.0, and a division further on turns that sign into the sign of an infinity."""
    zeros, operator = array_of(match["neutral"]), match.node.operator
    if operator not in ("Add", "Sub") or zeros is None or zeros.dtype.kind != "f":
        return False
    if _divisors not in match.notes:
        match.notes[_divisors] = _divisors(match.node.graph)
    return bool((np.signbit(zeros) == (operator == "Sub")).any()) and match["y"] in match.notes[_divisors]


def _divisors(graph: Graph) -> set[Value]:
    """Returns the values whose zeros may reach a division with their signs, also in a body or in the caller."""
    found = set(graph.outputs if graph.holder or graph.site.is_function else ())
    for node in reversed(list(graph)):
        operator = node.operator
        number = array_of(node.operand(1), 1) if operator in ("Add", "Pow") else None
        is_positive = number is not None and bool((number > 0).all())
        is_opaque = bool(node.bodies or node.callee.domain) or not traits.is_standard(node.callee)
        if is_opaque or operator in ("BitCast", "Reciprocal") or (operator == "Pow" and not is_positive):
            found.update(node.reads)
        elif operator not in _FORGET_SIGNS and not (operator == "Add" and is_positive):
            found.update(node.inputs if found.intersection(node.results) else ())
        found.update(node.inputs[1:] if operator == "Div" else ())
    return found


@rewrite(
    "y = Concat <...> (...)",
    example="float[2,n] x, int64[1] z = {0} -> none = Slice (x, z, z) y = Concat <axis = 0> (x, none, x)",
)
def empty_parts(match: Match, graph: Builder) -> Result:
    node, axis = match.node, match.node.attribute("axis", 1)
    parts = [each for each in node.inputs if not (shape := each.fact.shape) or shape[axis] != 0]
    if not 0 < len(parts) < len(node.inputs):
        return None
    # Where all parts are empty, onnxruntime takes the other sizes from the first.
    joined = graph.Concat(*parts, axis=axis)
    return joined if parts[0] is node.input or have_one_shape(joined, match["y"]) else None


@rewrite(
    "y = RNN|GRU|LSTM <...> (...)",
    example="float[3,n,1] x, float[1,1,1] w, float[1,1,1] r, float zero = {0}, int64[1] one = {1} -> "
    "n = Shape <start = 1> (x) s = Concat <axis = 0> (one, n) h = Expand (zero, s) "
    'y = RNN <hidden_size = 1> (x, w, r, "", "", h)',
)
def zero_initial_state(match: Match, graph: Builder) -> Result:
    """A recurrent layer starts from zeros if it is given no state."""
    node = match.node
    operands = [OMITTED if at in (5, 6) and _is_zero(each) else each for at, each in enumerate(node.inputs)]
    if tuple(operands) == node.inputs:
        return None
    while not operands[-1]:
        operands.pop()
    results = [graph.graph.new_value(each.name) if each else OMITTED for each in node.outputs]
    return graph.node(node.callee, operands, results, node.attributes).outputs


def _is_zero(value: Value) -> bool:
    """Says whether it holds only zeros, whatever its shape."""
    pending, seen = [value], {value}
    while pending:
        node = (value := pending.pop()).producer
        if node and node.operator == "ConstantOfShape":
            if (filling := filling_of(node)) is None or filling.any():
                return False
        elif node and node.operator in _KEEP_ZEROS:
            sources = set(node.inputs if node.operator == "Concat" else node.inputs[:1]) - seen
            pending += sources
            seen |= sources
        elif (array := array_of(value, _LARGEST_STATE)) is None or array.dtype.kind not in "fiu" or array.any():
            return False
    return True


@rewrite(
    f"e = Expand (x, sizes)  y = {_BROADCASTING} <...> (e, other)",
    f"e = Expand (x, sizes)  y = {_BROADCASTING} <...> (other, e)",
    example="float[n,1] x, float[n,3] z -> s = Shape (z) e = Expand (x, s) y = Sub (z, e)",
)
def broadcast_anyway(match: Match, graph: Builder) -> Result:
    """An operator that broadcasts needs no Expand for the sizes that its other operand has."""
    if graph.graph.opset < 8 or not match["e"].is_read_once:
        return None
    operands = (match["x"] if each is match["e"] else each for each in match.node.inputs)
    plain = graph.value(match.node.operator, *operands, **match.node.attributes)
    return plain if have_one_shape(plain, match["y"]) else None
