"""The values that float16 cannot hold, as far as that shows without a run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.passes.steps.float16.floats import COPIES, Floats
from onnx_lsp.passes.steps.float16.growth import BOUNDED
from onnx_lsp.text.spec import halves

_GUARDS = {"Add", "Clip", "Max"}
_REDUCTIONS = {"ReduceMean", "ReduceSum"}
_OF_A_STATISTIC = COPIES | _GUARDS | _REDUCTIONS | {"Div", "Mul", "Pow", "Reciprocal", "Sqrt"}
_BEFORE_AN_INTEGER = COPIES | {"Ceil", "Clip", "Floor", "ReduceSum", "Round"}


def statistics_of(floats: Floats) -> set[Value]:
    """Sums of squares, epsilons and what is made of them alone. Real data may overflow them where samples do not."""
    tiny = {
        value
        for value, stored in floats.stored.items()
        if (stored.low == 0 or math.prod(stored.sizes) == 1) and 0 < stored.magnitude < halves.SMALLEST
    }
    wide = set(tiny)
    for node in floats.nodes:
        operator, operands, results = node.operator, floats.operands[node], floats.results[node]
        if operator in COPIES and operands.get(0) in tiny:
            tiny.update(results)
        is_guarded = operator in _GUARDS and not tiny.isdisjoint(operands.values())
        goes_on = operator in _OF_A_STATISTIC and _are_all_in(floats.computed(node), wide)
        if is_guarded or goes_on or _is_a_summed_square(floats, node) or not tiny.isdisjoint(results):
            wide.update(results)
    return wide


def _are_all_in(values: list[Value], wanted: set[Value]) -> bool:
    return bool(values) and wanted.issuperset(values)


def _is_a_summed_square(floats: Floats, node: Node) -> bool:
    if node.operator == "ReduceSumSquare":
        return True
    if node.operator != "Pow" and (node.operator != "Mul" or len(set(node.inputs)) > 1):
        return False
    return any(use.node.operator in _REDUCTIONS for value in floats.results[node] for use in value.uses)


def bookkeeping_of(floats: Floats) -> set[Value]:
    """Positions, sizes and masks: floats made of integers and small constants. float16 counts only to 2,048."""
    found = {value for value, stored in floats.stored.items() if sum(size > 1 for size in stored.sizes) < 2}
    for node in floats.nodes:
        sources: Iterable[Value] = list(floats.operands[node].values())
        if node.operator in traits.CASTS:
            element = node.input.type.element
            is_found = "int" in element or element == "bool" or node.input in found
        else:
            is_found = bool(sources) and found.issuperset(sources) and not any(map(_holds_codes, node.inputs))
        found.update(floats.results[node] if is_found and not node.bodies else ())
    return found


def _holds_codes(value: Value) -> bool:
    return bool(value.name) and value.type.element not in ("float", "int64", "int32", "bool")


def counts_of(floats: Floats) -> set[Value]:
    """Floats that stand for whole numbers: sizes, what becomes an integer, and the angles of positions."""
    positions: set[Value] = set()
    for node in floats.nodes:
        is_cast = node.operator == "Cast" and node.input.type.element in ("int64", "int32")
        if is_cast or _are_all_in(floats.computed(node), positions):
            positions.update(floats.results[node] if node.operator not in ("Cos", "Sin") else ())
    angles = (node.input for node in floats.nodes if node.operator in ("Cos", "Sin") and node.input in positions)
    casts = (node for node in floats.nodes if node.operator == "Cast" and "int" in node.output.type.element)
    whole = (value for node in casts for value in floats.computed(node))
    sizes = {v for v in floats.read if not all(isinstance(each, int | float) for each in v.type.contents or ())}
    return sizes.union(
        _with_sources(floats, angles, lambda _: True),
        _with_sources(floats, whole, lambda node: node.operator in _BEFORE_AN_INTEGER),
    )


def carried_by_loops(floats: Floats) -> set[Value]:
    """Returns what a loop's state is made of, with no gate in between. An error in that compounds with each turn."""
    states = list[Value]()
    for node in floats.nodes:
        for body in node.bodies if node.operator in ("Loop", "Scan") else ():
            count = len(body.inputs) - (node.attribute("num_scan_inputs") if node.operator == "Scan" else 1)
            states += body.outputs[:count]

    def is_ungated(node: Node) -> bool:
        return node.graph.holder is not None and node.operator not in BOUNDED and node.operator != "Clip"

    found = _with_sources(floats, states, is_ungated)
    return {value for value in found if value.producer and is_ungated(value.producer)}


def _with_sources(floats: Floats, values: Iterable[Value], goes_through: Callable[[Node], bool]) -> set[Value]:
    found, pending = set[Value](), list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += floats.computed(node) if (node := value.producer) and goes_through(node) else ()
    return found
