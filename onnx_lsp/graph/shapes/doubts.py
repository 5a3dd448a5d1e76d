"""Marks the facts that rest on a guess, and all that follows from them. docs/shapes.md lists the guesses."""

from __future__ import annotations

from onnx_lsp.graph import traits
from onnx_lsp.graph.shapes.facts import Doubt, Fact
from onnx_lsp.graph.shapes.scope import Outcome
from onnx_lsp.text.syntax.tree import Operation


def with_doubts(operation: Operation, outcome: Outcome, *, is_cautious: bool) -> Outcome:
    """Returns the outcome with each result marked as far as it can be trusted."""
    outputs = tuple(
        fact
        if (doubt := _doubt(operation, outcome, fact, is_cautious)) == fact.doubt or not fact.kind
        else fact.replace(doubt=doubt)
        for fact in outcome.outputs
    )
    return outcome if outputs == outcome.outputs else outcome.amended(outputs, ())


def _doubt(operation: Operation, outcome: Outcome, result: Fact, is_cautious: bool) -> Doubt:
    operator = operation.callee.name
    inherited: Doubt = max((fact.doubt for fact in outcome.inputs if fact), default="")
    # A Loop is taken to make a turn, and a window to fit into its input.
    is_guessed = operator in traits.POOLS and not all(isinstance(size, int) for size in (result.shape or ())[2:])
    is_guessed = is_guessed or bool(operation.bodies)
    if is_cautious and (operator in traits.POOLS or operation.callee == ("", "If", "")):
        is_guessed, inherited = False, max(inherited, result.doubt)  # these guess nothing there
    if is_guessed or outcome.callee or any(problem.is_error for problem in outcome.problems):
        return "sizes"
    if inherited == "sizes" or (inherited and operator not in traits.ELEMENTWISE):
        return "sizes"
    # A size is taken to fit into any type that it is cast to. Below `limits.FREE_SIZE`, it does fit into these two.
    is_narrowed = operator in traits.CASTS and result.element not in ("int32", "int64")
    has_sizes = is_narrowed and not all(isinstance(each, int | float) for each in result.contents or ())
    return "contents" if result.contents and (inherited or has_sizes) else ""
