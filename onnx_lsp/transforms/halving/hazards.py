"""What float16 cannot hold, as far as that shows without a run."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from onnx_lsp.model.handles import NodeHandle, Use, Value
from onnx_lsp.spec import halves, traits
from onnx_lsp.transforms.halving.floats import Floats

MASK = 30_000.0  # two masks and a score add up to a finite float16
_HUGE = 1e8  # a factor from here up is a mask, and no scale
_COPIES = traits.MOVE_ELEMENTS | {"Cast", "CastLike"}
_GUARDS = {"Add", "Clip", "Max"}
_REDUCTIONS = {"ReduceMean", "ReduceSum"}
_OF_A_STATISTIC = _COPIES | _GUARDS | _REDUCTIONS | {"Div", "Mul", "Pow", "Reciprocal", "Sqrt"}
_PASS_A_MASK_ON = _COPIES | {
    *("Add", "Concat", "Div", "LogSoftmax", "Max", "Min", "Mul", "Neg", "Pad", "ReduceMax", "ReduceMin"),
    *("ScatterElements", "ScatterND", "Split", "Sub", "Sum", "Trilu", "Where"),
}
_ABSORB_A_MASK = {"ArgMax", "ArgMin", "Exp", "Hardmax", "Shape", "Sigmoid", "Size", "Softmax", "Tanh"}


class Masks(NamedTuple):
    """The constants of one magnitude beyond float16. They go together, since a model may compare them."""

    fills: dict[Value, float]  # the magnitude that can stand for each; empty if their own counts
    reach: set[Value]  # they, and the values that hold them


def masks_of(floats: Floats) -> list[Masks]:
    groups: dict[float, list[Value]] = defaultdict(list)
    for value, stored in floats.stored.items():
        if stored.magnitude > halves.LARGEST:
            groups[stored.magnitude].append(value)
    return [_followed(floats, constants, magnitude) for magnitude, constants in groups.items()]


def _followed(floats: Floats, constants: list[Value], magnitude: float) -> Masks:
    reach, pending = set(constants), list(constants)
    is_mask = all(floats.stored[each].is_rewritable for each in constants)
    while pending:
        value = pending.pop()
        is_mask &= not value.is_graph_output
        for use in floats.uses.get(value, ()):
            if not _absorbs(floats, use, value):
                results, operator = floats.results[use.node], use.node.operator
                passes = operator in _PASS_A_MASK_ON and (operator not in ("Mul", "Div") or magnitude >= _HUGE)
                is_mask &= passes and bool(results) and (operator, use.operand) != ("Div", 1)
                pending += (result for result in results if passes and result not in reach)
                reach.update(results if passes or value in floats.stored else ())
    is_bound = {each: all(_is_a_bound(floats, use, each) for use in floats.uses[each]) for each in constants}
    return Masks({each: halves.LARGEST if is_bound[each] else MASK for each in constants if is_mask}, reach)


def _is_a_bound(floats: Floats, use: Use, value: Value) -> bool:
    operator, stored = use.node.operator, floats.stored.get(value)
    if stored and operator in ("Max", "Min"):
        return (stored.high if operator == "Max" else -stored.low) <= halves.LARGEST
    return operator == "Clip" and use.operand > 0


def _absorbs(floats: Floats, use: Use, value: Value) -> bool:
    node = use.node
    if node.operator in _ABSORB_A_MASK or node.operator.endswith("Attention") or _is_a_bound(floats, use, value):
        return True
    return (node.operator, use.operand) == ("CastLike", 1) or {each.type.element for each in node.outputs} == {"bool"}


def statistics_of(floats: Floats) -> set[Value]:
    """Sums of squares, epsilons and what is made of them alone. Real data may overflow them where samples do not."""
    tiny = {
        value
        for value, stored in floats.stored.items()
        if math.prod(stored.sizes) == 1 and 0 < stored.magnitude < halves.SMALLEST
    }
    wide = set(tiny)
    for node in floats.nodes:
        operator, operands, results = node.operator, floats.operands[node], floats.results[node]
        if operator in _COPIES and operands.get(0) in tiny:
            tiny.update(results)
        is_guarded = operator in _GUARDS and not tiny.isdisjoint(operands.values())
        goes_on = operator in _OF_A_STATISTIC and _are_all_in(floats.computed(node), wide)
        if is_guarded or goes_on or _is_a_summed_square(floats, node) or not tiny.isdisjoint(results):
            wide.update(results)
    return wide


def _are_all_in(values: list[Value], wanted: set[Value]) -> bool:
    return bool(values) and wanted.issuperset(values)


def _is_a_summed_square(floats: Floats, node: NodeHandle) -> bool:
    if node.operator != "Pow" and (node.operator != "Mul" or len(set(node.syntax.inputs)) > 1):
        return False
    return any(use.node.operator in _REDUCTIONS for value in floats.results[node] for use in floats.uses.get(value, ()))


def bookkeeping_of(floats: Floats) -> set[Value]:
    """Positions, sizes and masks: floats made of integers and small constants. float16 counts only to 2,048."""
    found = {value for value, stored in floats.stored.items() if sum(size > 1 for size in stored.sizes) < 2}
    for node in floats.nodes:
        sources: Iterable[Value] = list(floats.operands[node].values())
        if node.operator in ("Cast", "CastLike"):
            element = node.input.type.element
            is_found = "int" in element or element == "bool" or node.input in found
        else:
            is_found = bool(sources) and found.issuperset(sources) and all(map(_is_small_or_float, node.inputs))
        found.update(floats.results[node] if is_found and not node.bodies else ())
    return found


def _is_small_or_float(value: Value) -> bool:
    """As against the codes of a quantised value."""
    return not value.name or value.type.element in ("float", "int64", "int32", "bool")
