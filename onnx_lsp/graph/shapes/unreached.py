"""Faults in a body that never runs. Only those that keep the model from loading are errors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from onnx_lsp.graph.shapes import native
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.problems import Problem
from onnx_lsp.graph.shapes.scope import Outcome, Scope

_OF_A_RUN = {"axis-out-of-range", "failing-turn", "index-out-of-range", "operand-value", "shape-mismatch"}


def problems_of(node: Call, deaths: Counter[str]) -> list[Problem]:
    """onnx's inference, which its checker and onnxruntime run on every body, decides what stays an error."""
    errors = {problem.code for problem in node.problems if problem.is_error}
    if errors.isdisjoint(_OF_A_RUN) or native.refuses(node, deaths):
        return node.problems
    return [_excused(each) if each.is_error and each.code in _OF_A_RUN else each for each in node.problems]


def _excused(problem: Problem) -> Problem:
    return Problem("unreached-fault", f"this never runs, but would fail: {problem.message}", problem.blame, None, False)


def call_of(call: Outcome) -> Outcome:
    """Without the function's inference, if only running it would fail."""
    if call.callee and call.callee.has_errors and _OF_A_RUN.issuperset(_error_codes(call.callee)):
        problem = _excused(Problem("call-fails", "the function cannot take these operands"))
        return Outcome(call.outputs, call.inputs, (*call.problems, problem))
    return call


def _error_codes(scope: Scope) -> Iterator[str]:
    for outcome in (scope.outcomes[index] for index in scope.reportable):
        yield from (problem.code for problem in outcome.problems if problem.is_error)
        inner = (*(outcome.bodies or {}).values(), outcome.callee)
        yield from (code for each in inner if each and each.has_errors for code in _error_codes(each))
