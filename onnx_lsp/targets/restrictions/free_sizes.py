"""What a runtime that works out all free sizes when it loads a model may fail to follow."""

from __future__ import annotations

from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.expressions import Expr
from onnx_lsp.graph.shapes.problems import Result, operand_name
from onnx_lsp.targets.kinds import Kind, Origin
from onnx_lsp.targets.restrictions.registry import Violation, fixing_step, restriction, restriction_in_place


@restriction("sizes-leave-int64", "Cast", "follows free sizes only while they are int64")
def narrowed_sizes(node: Kind) -> Violation | None:
    result = node.results[0]
    if node.origins[0] != Origin.SIZED or not result or result.element == "int64" or node.fact(0).element != "int64":
        return None
    fact = f"{operand_name(0)} holds some, and becomes {result.element}"
    return Violation(fact, 0, fixing_step(node.fact(0)), is_certain=False)


@restriction("concat-unproved-sizes", "Concat", "must prove that the operands of {} fit at any size")
def unproved_sizes(node: Kind) -> Violation | None:
    first = node.fact(0).shape or ()
    axis = node.attribute("axis", 1) % max(len(first), 1)
    for at in range(1, len(node.operands)):
        pairs = enumerate(zip(first, node.fact(at).shape or (), strict=False))
        if any(other != axis and not dims.same(*sizes) for other, sizes in pairs):
            fact = f"{operand_name(0)} and {operand_name(at)} fit only at some"
            return Violation(fact, at, fixing_step(node.fact(at)), is_certain=False)
    return None


@restriction("broadcast-unproved-sizes", "Add Div Mul Sub", "loses track of a size where {} joins two computed ones")
def joined_sizes(node: Kind) -> Violation | None:
    pairs = zip(reversed(node.fact(0).shape or ()), reversed(node.fact(1).shape or ()), strict=False)
    plain = {dims.symbol(each.name) for each in node.fact(0).symbols | node.fact(1).symbols}
    computed = (pair for pair in pairs if all(isinstance(size, Expr) and size not in plain for size in pair))
    if all(dims.same(*pair) for pair in computed) or not (step := fixing_step(node.fact(1))):
        return None
    fact = f"{operand_name(0)} and {operand_name(1)} fit only at some sizes"
    return Violation(fact, 1, step, is_certain=False)


@restriction_in_place("sizes-as-output", "Cast Shape Size", "computes sizes in a type that its API cannot hand out")
def sizes_as_output(node: NodeHandle) -> Violation | None:
    is_output = node.site.parent is None and node.output.is_graph_output and node.output.type.element == "int64"
    return Violation(f"the int64 of this {node.operator} is an output", Result(0)) if is_output else None
