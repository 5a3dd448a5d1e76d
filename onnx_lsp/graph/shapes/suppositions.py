"""What follows if a flag is supposed to have one value."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.graph import traits
from onnx_lsp.graph.shapes.evaluator import Evaluator
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.scope import Facts, Outcome, Pace, Scope

# Runtimes let some faults pass in other operators, such as an empty operand of a Concat that does not fit.
_STRICT = traits.RECURRENT | {"Conv", "ConvTranspose"}
_HORIZON = 256  # nodes that are looked at, so that many flags cost no more than the graph


def failing_nodes(scope: Scope, evaluator: Evaluator, first: int, flag: str, *, value: bool) -> Iterator[int]:
    """Yields the nodes, from the `first` on, that are certain to fail if the flag has this value."""
    changed: dict[str, Fact] = {flag: scope.fact(flag).replace(contents=(int(value),))}
    for index, node in enumerate(scope.graph.nodes.items[first : first + _HORIZON], first):
        if changed.keys().isdisjoint(node.reads):
            continue
        facts: Facts = {name: changed.get(name) or scope.fact(name) for name in node.reads if name}
        outcome = evaluator.evaluate(node, tuple(map(facts.get, node.inputs)), facts, Outcome(()), Pace())
        if any(problem.is_error for problem in outcome.problems):
            is_certain = all(each.is_certain for each in outcome.inputs if each)
            yield from [index] if is_certain and str(node.operation.callee) in _STRICT else ()
        changed |= {name: new for name, new in zip(node.outputs, outcome.outputs, strict=True) if name}
