"""Makes a rule of `check` from a function of one node."""

from __future__ import annotations

import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.lint.findings.catalog import is_a_rule, rule
from onnx_lsp.lint.findings.finding import SEVERITIES, Finding, Fix, Severity, StepChange
from onnx_lsp.lint.rules.checks import slow_check
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.lint.rules.node_problems import span_of
from onnx_lsp.lint.rules.plugins.handles import Node, Value
from onnx_lsp.text.spec.weights import WeightsError
from onnx_lsp.text.syntax.tree import Callee

Report = str | tuple[str, Value | str] | None
Lint = TypeVar("Lint", bound=Callable[[Node], Report])
PLUGIN_FAILURE = "plugin-failure"


def code_of(function: Callable[..., Any]) -> str:
    return function.__name__.strip("_").replace("_", "-")


def summary_of(function: Callable[..., Any]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


def register_rule(function: Callable[..., Any], severity: Severity, bad: str = "", good: str = "") -> str:
    """Enters the function in the catalog of rules, and returns its code."""
    code, is_ours = code_of(function), function.__module__.startswith("onnx_lsp.")
    if not re.fullmatch("[a-z][a-z0-9-]*", code) or not summary_of(function):
        raise OnnxLspError(f"`{function.__name__}` needs a name in lower case, and a docstring that explains it")
    if severity not in SEVERITIES:
        raise OnnxLspError(f"the severity of `{code}` must be one of {', '.join(SEVERITIES)}")
    if not is_ours and is_a_rule(code):
        raise OnnxLspError(f"there is a rule `{code}` already; begin the function's name with your team's")
    rule(code, severity, inspect.getdoc(function) or "", bad=bad, good=good, is_ours=is_ours)
    return code


def failure_in(function: Callable[..., Any], error: Exception) -> str:
    """Returns a message that leads to the line in the plugin's own file."""
    own = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == function.__code__.co_filename]
    where = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    return f"the rule `{code_of(function)}` failed{where} ({type(error).__name__}: {error})"


def fix_by(rewrite: Callable[..., Any], node: NodeHandle) -> tuple[Fix, ...]:
    name = next(filter(None, node.syntax.outputs), "")
    return (
        (Fix(summary_of(rewrite).rstrip("."), StepChange(code_of(rewrite), None, (("only", (name,)),))),)
        if name
        else ()
    )


def register_check(code: str, operators: Iterable[str], findings: Callable[[Context], Iterable[Finding]]) -> None:
    """Has the findings looked for after each edit, in a model that has one of the operators, if any are named."""
    callees = callees_of(operators)

    def applies(context: Context) -> bool:
        mentions = (not callees or not callees.isdisjoint(graph.callees) for graph in context.tree.graphs)
        return context.settings.reports(code) and not context.tree.has_errors and any(mentions)

    slow_check(applies)(findings)


def callees_of(operators: Iterable[str]) -> set[Callee]:
    return {Callee(*each.rpartition(".")[::2]) for each in operators}


def lint(
    *operators: str,
    severity: Severity = "warning",
    fix: Callable[..., Any] | None = None,
    bad: str = "",
    good: str = "",
) -> Callable[[Lint], Lint]:
    """Makes a rule of a function that is called for each node of these operators, or for every node.

    The function's name is the rule's code, and its docstring explains it. It returns None, a message, or a message and
    the operand or the attribute's name that it is about. `fix` is a function under `rewrite`. `bad` and `good` are
    examples in ONNX text, for the explanation.
    """
    if not all(isinstance(each, str) for each in operators):
        raise OnnxLspError('`lint` is called with operators, as in @lint("Conv"), or with none, as in @lint()')

    def register(function: Lint) -> Lint:
        code = register_rule(function, severity, bad, good)

        def findings(context: Context) -> Iterator[Finding]:
            for node in context.model.nodes(*callees_of(operators)):
                context.checkpoint()
                if node.syntax.operation.has_references:  # only a call knows such an attribute
                    continue
                try:
                    yield from _findings_on(node, code, function(Node(node)), fix)
                except WeightsError:  # another rule reports that
                    continue
                except Exception as error:
                    yield Finding(PLUGIN_FAILURE, span_of(node.site, node.at, None), failure_in(function, error))
                    return

        register_check(code, operators, findings)
        return function

    return register


def _findings_on(node: NodeHandle, code: str, report: object, fix: Callable[..., Any] | None) -> Iterator[Finding]:
    message, about = report if isinstance(report, tuple) else (report, None)
    if not message:
        return
    if not isinstance(message, str):
        raise TypeError(f"it must return None, a message, or a message and its subject, and not {report!r}")
    if isinstance(about, Value):
        about = node.syntax.inputs.index(about.name) if about.name in node.syntax.inputs else None
    yield Finding(code, span_of(node.site, node.at, about), message, fixes=fix_by(fix, node) if fix else ())
