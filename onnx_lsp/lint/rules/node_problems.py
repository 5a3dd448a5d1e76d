"""Puts the problems that inference found on their tokens, with where the operands came from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live import graph as live
from onnx_lsp.graph.shapes.problems import AttributeName, Blame, Problem, Result, fill_names
from onnx_lsp.graph.shapes.scope import Outcome, Scope
from onnx_lsp.lint.findings.catalog import all_rules, rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related, StepChange, replacement
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context, with_bodies
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Node

rule(
    "call-fails",
    "error",
    """
    A local function cannot run on the operands or attributes of this call.

    A function is checked once alone, and again for each call with that call's types. A fault that only a call
    brings out is shown in the function's body and at the call.
    """,
    bad="""
    <ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
    g (float[2,3] x) => (float[?,?] y) { y = lib.Square (x) }
    <domain: "lib", opset_import: ["" : 21]>
    Square (a) => (b) { b = MatMul (a, a) }
    """,
    good="""
    <ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
    g (float[3,3] x) => (float[?,?] y) { y = lib.Square (x) }
    <domain: "lib", opset_import: ["" : 21]>
    Square (a) => (b) { b = MatMul (a, a) }
    """,
)


class NodeProblem(NamedTuple):
    """One problem at one node."""

    site: Site
    scope: Scope
    at: int
    problem: Problem

    @property
    def node(self) -> Node:
        return self.site.graph.nodes[self.at]

    def live_in(self, edit: Editor) -> live.Node:
        return edit.graph(self.site).as_read[self.at]

    @property
    def outcome(self) -> Outcome:
        return self.scope.outcomes[self.at]

    @property
    def span(self) -> Span:
        return span_of(self.site, self.at, self.problem.blame[-1] if self.problem.blame else None)

    @property
    def position(self) -> int:
        """Returns the position of the operand or the result that is blamed."""
        blame = self.problem.blame[-1]
        return blame.position if isinstance(blame, Result) else blame if isinstance(blame, int) else 0


Wording = Callable[[Context, list[NodeProblem]], Iterable[Finding]]
_wordings: dict[str, Wording] = {}


def words(code: str) -> Callable[[Wording], Wording]:
    """Register what turns all problems of one code into findings, in place of `plain_finding`."""

    def register(wording: Wording) -> Wording:
        _wordings[code] = wording
        return wording

    return register


Remedy = Callable[[NodeProblem], Iterable[Fix]]
_remedies: dict[str, Remedy] = {}


def remedy(*codes: str) -> Callable[[Remedy], Remedy]:
    """Register what gives the fixes of a plain finding, in place of the problem's own suggestion."""

    def register(function: Remedy) -> Remedy:
        _remedies.update(dict.fromkeys(codes, function))
        return function

    return register


def span_of(site: Site, index: int, blame: Blame | None) -> Span:
    node = site.graph.nodes[index]
    if isinstance(blame, Result) and blame.position < len(node.outputs):
        span = site.result_span(index, blame.position)
    elif isinstance(blame, int) and blame < len(node.inputs):
        span = site.operand_span(index, blame)
    elif isinstance(blame, str | AttributeName):
        position = node.operation.index_of(blame if isinstance(blame, str) else blame.name)
        if position is None:
            return site.operator_span(index)
        attribute = node.operation.attributes[position]
        whole_value = isinstance(blame, str) and not attribute.body and attribute.length < 200
        span = (attribute.value_span if whole_value else attribute.name_span).shifted(
            site.attribute_start(index, position)
        )
    else:
        return site.operator_span(index)
    return span if span.end > span.start else Span(span.start, span.start + 1)


def plain_finding(context: Context, occurrence: NodeProblem) -> Finding:
    site, _, index, problem = occurrence
    node, inputs = occurrence.node, occurrence.outcome.inputs
    related, label = [], ""
    for blame in problem.blame:
        if not isinstance(blame, int) or blame >= len(inputs) or (fact := inputs[blame]) is None or not fact.kind:
            continue
        name, note = node.inputs[blame], str(fact)
        if definition := site.definition(name, index):
            if definition.role == "nodes":
                origin = f"from {definition.site.graph.nodes[definition.item].operation.callee}"
            else:
                origin = "declared"
            note += f", {origin} on line {context.line(definition.span.start)}"
            related.append(Related(definition.span, f"`{name}` is {fact}, {origin} here"))
        if blame == problem.blame[-1]:
            label = note
        else:
            related.append(Related(site.operand_span(index, blame), note))
    span, message = occurrence.span, fill_names(problem.message, node.inputs)
    fixes = tuple(_remedies[problem.code](occurrence)) if problem.code in _remedies else ()
    fixes = fixes or replacement(span, problem.suggestion)
    if problem.opset and not context.tree.has_errors:
        fixes += (Fix(f"Change the opset to {problem.opset}", StepChange("opset", problem.opset)),)
    return Finding(problem.code, span, message, tuple(related), fixes, label)


def _findings_in(context: Context, scopes: Iterable[tuple[Site, Scope]]) -> Iterator[Finding]:
    by_code: dict[str, list[NodeProblem]] = {}
    for site, scope in scopes:
        for index in scope.reportable:
            for problem in scope.outcomes[index].problems:
                by_code.setdefault(problem.code, []).append(NodeProblem(site, scope, index, problem))
    for code, occurrences in by_code.items():
        if code in _wordings:
            yield from _wordings[code](context, occurrences)
        else:
            yield from (plain_finding(context, occurrence) for occurrence in occurrences[: limits.FINDINGS + 1])


@check
def node_problems(context: Context) -> Iterator[Finding]:
    own = list(_findings_in(context, context.scopes))
    yield from own
    yield from _Calls(context, own).findings()


class _Calls:
    """Findings in functions that only their calls bring out."""

    def __init__(self, context: Context, known: list[Finding]) -> None:
        self._context = context
        self._indexes = dict(zip(context.tree.graphs, count()))
        self._always = {(finding.code, finding.span) for finding in known}
        self._found: dict[tuple[str, Span], Finding] = {}
        self._first_errors: dict[Scope, Finding | None] = {}

    def findings(self) -> Iterable[Finding]:
        self._visit_calls(self._context.scopes)
        return self._found.values()

    def _visit_calls(self, scopes: list[tuple[Site, Scope]]) -> Finding | None:
        """Returns the first error behind any of the calls in these scopes."""
        first = None
        for site, scope in scopes:
            for index in scope.reportable:
                callee = scope.outcomes[index].callee
                if callee is None or len(self._found) > limits.FINDINGS:
                    continue
                span = site.operator_span(index)
                if cause := self._first_error(callee, span, scope.outcomes[index]):
                    first = first or cause
                    message = f"this call of `{callee.graph.callee}` fails: {cause.message}"
                    related = (Related(cause.span, "it fails here"),) if callee.graph in self._indexes else ()
                    self._found.setdefault(("call-fails", span), Finding("call-fails", span, message, related))
        return first

    def _first_error(self, callee: Scope, call: Span, outcome: Outcome) -> Finding | None:
        if callee in self._first_errors:
            return self._first_errors[callee]
        if callee.graph not in self._indexes:  # it stands in a `schemas` file
            return _first_problem(callee) if callee.graph in self._context.inference.environment.library else None
        scopes = list(with_bodies(self._context.top_site(self._indexes[callee.graph]), callee))
        note = Related(call, f"when called here with ({', '.join(str(fact or '') for fact in outcome.inputs)})")
        errors = []
        for finding in _findings_in(self._context, scopes):
            if (key := (finding.code, finding.span)) not in self._always:
                # What would put the function right for this call may put it wrong for another.
                self._found.setdefault(key, replace(finding, related=(*finding.related, note), fixes=()))
                errors += [finding] if (finding.severity or all_rules()[finding.code].severity) == "error" else []
        deeper = self._visit_calls(scopes)
        self._first_errors[callee] = errors[0] if errors else deeper
        return self._first_errors[callee]


def _first_problem(scope: Scope) -> Finding | None:
    for index in scope.reportable:
        for problem in scope.outcomes[index].problems:
            if problem.is_error and problem.message:
                return Finding(problem.code, Span(0, 0), fill_names(problem.message, scope.graph.nodes[index].inputs))
    return None
