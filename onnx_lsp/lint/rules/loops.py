"""What only single turns of a Loop show. `shapes/turns.py` follows them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from onnx_lsp import limits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.graph.shapes.turns import Outgrown, outgrown, turns_of
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related, Severity
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.lint.rules.node_problems import NodeProblem, plain_finding, words
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.spelling import counted

_Place = tuple[DeclarationRole, int]


def _growing(state: str, longer: str, joined: str) -> str:
    return f"""
    g (float[2] x) => (float[?] y) <int64 turns = {{3}}, bool go = {{1}}> {{
      y = Loop (turns, go, x) <body = turn (int64 i, bool c, {state} state) => (bool more, {longer} longer) {{
        more = Identity (c)
        sum = Add ({joined}, x)
        longer = Concat <axis = 0> (state, sum)
      }}>
    }}
    """


rule(
    "loop-state",
    "warning",
    """
    A Loop's body declares a size that does not hold on every turn.

    An exporter that traces one turn writes that turn's sizes. A default onnxruntime session takes a declared number
    for the result of a Shape, so a test of the state's length never changes, and the Loop makes the wrong number of
    turns with no error. Write `?` for a size that changes.
    """,
    bad=_growing("float[2]", "float[4]", "x"),
    good=_growing("float[?]", "float[?]", "x"),
)
rule(
    "failing-turn",
    "error",
    """
    A node in a Loop's body fails on one of the turns.

    The state has changed its shape by then, or the iteration number has run past the end of a tensor. It is a warning
    if the Loop may end before that turn.
    """,
    bad=_growing("float[?]", "float[?]", "state"),
    good=_growing("float[?]", "float[?]", "x"),
)


def _body_of(loop: NodeProblem) -> tuple[Site, Scope]:
    position = loop.node.operation.index_of("body") or 0
    return loop.site.body(loop.at, position), (loop.outcome.bodies or {})[position]


@words("failing-turn")
def failing_turns(context: Context, occurrences: list[NodeProblem]) -> Iterator[Finding]:
    for loop in occurrences[: limits.FINDINGS + 1]:
        site, _ = _body_of(loop)
        failures = ((turn, scope, scope.first_failure) for turn, scope in turns_of(loop.outcome).items())
        turn, scope, index = next((turn, scope, index) for turn, scope, index in failures if index is not None)
        problem = next((each for each in scope.outcomes[index].problems if each.is_error), None)
        if problem:
            found = plain_finding(context, NodeProblem(site, scope, index, problem))
        else:
            cause = f"the call of `{site.graph.nodes[index].operation.callee}` fails"
            found = Finding("failing-turn", site.operator_span(index), cause)
        is_sure = loop.problem.is_error
        when = f"on turn {turn + 1:,} of the Loop" if is_sure else f"if the Loop gets to turn {turn + 1:,}"
        severity: Severity | None = None if is_sure else "warning"
        yield replace(found, code="failing-turn", cause=f"{when}, {found.message}", fixes=(), severity=severity)


@words("loop-state")
def outgrown_declarations(context: Context, occurrences: list[NodeProblem]) -> Iterator[Finding]:
    for loop in occurrences[: limits.FINDINGS + 1]:
        site, body = _body_of(loop)
        places: dict[_Place, list[Outgrown]] = {}
        for one in outgrown(turns_of(loop.outcome), body):
            places.setdefault((one.role, one.item), []).append(one)
        first, *others = (found[0] for found in places.values())
        declaration = site.declarations(first.role)[first.item]
        message = (
            f"`{declaration.name}` is declared {first.declared}, but on turn {first.turn + 1:,} it is {first.fact}; "
            "a runtime may take the declared size for every turn and give wrong results, so leave it open"
        )
        if others:
            message += f" ({counted(len(others), 'more declaration')} too)"
        related = tuple(
            Related(site.type_span(one.role, one.item), f"on turn {one.turn + 1:,} this is {one.fact}")
            for one in others[:5]
        )
        fix = Fix("Leave the sizes open that do not hold on every turn", partial(_leave_open, site, places))
        yield Finding("loop-state", site.type_span(first.role, first.item), message, related, (fix,))


def _leave_open(site: Site, places: dict[_Place, list[Outgrown]], edit: Editor) -> None:
    for (role, item), found in places.items():
        type_, span = site.declarations(role)[item].type, site.type_span(role, item)
        if type_ and all(one.axes for one in found):
            for axis in {axis for one in found for axis in one.axes}:
                edit.replace_token(type_.dim_spans[axis].shifted(span.start), "?")
        elif shapeless := found[0].declared.type_only.declaration():
            edit.replace_token(span, shapeless)
