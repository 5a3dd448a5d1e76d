"""If, Loop and Scan."""

from __future__ import annotations

from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.problems import Result, operand_name
from onnx_lsp.targets.kinds import Kind, Origin
from onnx_lsp.targets.problems import Remedy
from onnx_lsp.targets.restrictions.registry import Violation, folding_step, restriction, restriction_in_place


@restriction("if-ranks-differ", "If", "needs both branches of {} to give the same rank")
def ranks_differ(node: Kind) -> Violation | None:
    if len(node.bodies) != 2 or node.origins[0] == Origin.WRITTEN:  # then only one branch is built
        return None
    for at, (one, other) in enumerate(zip(node.bodies[0].results, node.bodies[1].results, strict=False)):
        if one.rank is not None and other.rank is not None and one.rank != other.rank:
            # The runtime may fold the condition too.
            is_certain = node.origins[0] > Origin.FOLDABLE
            return Violation(f"they give {one} and {other}", Result(at), folding_step(node, 0), is_certain)
    return None


@restriction("if-constant-ranks-differ", "If", "builds both branches of {} even if it has a constant condition")
def constant_ranks_differ(node: Kind) -> Violation | None:
    if node.origins[0] != Origin.WRITTEN:
        return None
    violation = ranks_differ(node._replace(origins=(Origin.COMPUTED, *node.origins[1:])))
    return violation and violation._replace(step=Remedy("simplify"))


@restriction("loop-state-changes-shape", "Loop", "needs the state of a {} to keep its shape")
def growing_state(node: Kind) -> Violation | None:
    body, first_turn = node.bodies[0], node.bodies[-1]
    for at, (given, after) in enumerate(zip(list(body.graph.inputs)[2:], first_turn.results[1:], strict=False), 2):
        before = node.fact(at).shape
        if before is None or _are_same(before, body.fact(given.name).shape):
            continue
        changes = after.shape is not None and (
            len(before) != len(after.shape) or any(map(dims.differ, before, after.shape))
        )
        verb = "changes" if changes else "may change"
        return Violation(f"that of {operand_name(at)} {verb} from turn to turn", at, is_certain=changes)
    return None


def _are_same(shape: Shape, other: Shape | None) -> bool:
    return other is not None and len(shape) == len(other) and all(map(dims.same, shape, other))


@restriction("loop-open-scan", "Loop", "needs a fixed count of turns for the scan outputs of a {}")
def open_scan(node: Kind) -> Violation | None:
    at = max(len(node.operands) - 2, 0)
    shape = result.shape if node.gives(at) and (result := node.results[at]) else (0,)
    is_fixed = shape is not None and isinstance(next(iter(shape), None), int)
    return None if is_fixed else Violation("the count is known only in a run", Result(at), is_certain=False)


@restriction("loop-input-as-output", "Loop", "needs a node between each input and output of the body of a {}")
def input_as_output(node: Kind) -> Violation | None:
    body = node.bodies[0].graph
    name = next((each.name for each in body.outputs if each.name in body.inputs.by_name), None)
    return None if name is None else Violation(f"`{name}` is both; an Identity will do", "body")


@restriction_in_place("loop-state-as-output", "Loop", "needs a node between a {} and the model's outputs")
def state_as_output(node: NodeHandle) -> Violation | None:
    has_only_state = len(node.syntax.outputs) == len(node.syntax.inputs) - 2
    is_output = has_only_state and node.site.parent is None and node.outputs[0].is_graph_output
    return Violation("its first result is an output", Result(0)) if is_output else None


@restriction("scan-captures", "Scan", "lets the body of a {} read only its own inputs and constants")
def captures(node: Kind) -> Violation | None:
    latest = max(node.origins[len(node.operands) :], default=Origin.WRITTEN)
    if latest == Origin.WRITTEN:
        return None
    return Violation("this one reads a value from outside", "body")
