"""Blames a Slice that reaches past its tensor, where a later node fails for want of the missing elements."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.graph.shapes import elements, operands
from onnx_lsp.graph.shapes.scope import Outcome, Scope
from onnx_lsp.lint.findings.finding import Finding, Related
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.lint.rules.node_problems import NodeProblem, plain_finding, words

_MOST_NODES = 24  # that are searched above the one that fails


class _Cut(NamedTuple):
    axis: int
    size: int
    start: int
    end: int
    length: int


@words("shape-mismatch")
def mismatches(context: Context, occurrences: list[NodeProblem]) -> Iterator[Finding]:
    for occurrence in occurrences[: limits.FINDINGS + 1]:
        finding = plain_finding(context, occurrence)
        yield _on_the_slice(context, occurrence, finding) or finding


def _on_the_slice(context: Context, occurrence: NodeProblem, failure: Finding) -> Finding | None:
    """The node that fails must have both the length that the Slice gave and the one that it was asked for."""
    site, scope, failing, _ = occurrence
    facts = [fact for fact in occurrence.outcome.inputs if fact]
    sizes = {size for fact in facts for size in fact.shape or ()}
    named = {size for fact in facts if fact.element == "int64" and fact.rank == 1 for size in fact.contents or ()}
    for index in islice(_above(scope, failing), _MOST_NODES):
        node = site.graph.nodes[index]
        for axis, size, start, end, length in (
            _cuts(scope.outcomes[index]) if str(node.operation.callee) == "Slice" else ()
        ):
            if length < end - start and end > 0 and length in sizes and end - start in sizes | named:
                message = (
                    f"Slice takes {start} to {end} on axis {axis} of `{node.inputs[0]}`, which has only {size}, so it "
                    f"gives {length} where the {occurrence.node.operation.callee} on line "
                    f"{context.line(failure.span.start)} needs {end - start}"
                )
                return Finding(
                    failure.code, site.operator_span(index), message, (Related(failure.span, failure.message),)
                )
    return None


def _above(scope: Scope, index: int) -> Iterator[int]:
    """Yields the nodes that one depends on, the nearest first."""
    found = [index]
    for reader in found:
        for name in filter(None, scope.graph.nodes[reader].inputs[:_MOST_NODES]):
            if (producer := scope.graph.chunks.producer(name, reader)) is not None and producer not in found:
                found.append(producer)
                yield producer


def _cuts(outcome: Outcome) -> Iterator[_Cut]:
    """Yields those of a Slice with steps of 1 whose numbers are all known."""
    given = [fact.contents if fact else () for fact in (*outcome.inputs[1:], None, None, None, None)[:4]]
    data, result = outcome.inputs[0] if outcome.inputs else None, outcome.outputs[0].shape
    if None in given or outcome.problems or not data or not data.shape or not result:
        return
    starts, ends, axes, steps = (operands.numbers(list(map(elements.whole, each or ()))) for each in given)
    if starts and ends and axes is not None and steps is not None and {*steps} <= {1}:
        for axis, start, end in zip(axes or range(len(starts)), starts, ends, strict=False):
            if isinstance(size := data.shape[axis], int) and isinstance(length := result[axis], int):
                yield _Cut(axis, size, start, end, length)
