"""Makes a step of `edit`, and a finding with its quick fix, from a pattern and a function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live import builder
from onnx_lsp.graph.live import graph as live
from onnx_lsp.graph.model.handles import opsets_at
from onnx_lsp.graph.model.selection import results_named
from onnx_lsp.graph.rewriting import rules
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.patterns import Bound, parse_pattern, spellings_of
from onnx_lsp.lint.findings.finding import Finding, Severity
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.lint.rules.node_problems import span_of
from onnx_lsp.lint.rules.plugins.handles import Builder, Value
from onnx_lsp.lint.rules.plugins.lints import (
    PLUGIN_FAILURE,
    code_of,
    failure_in,
    fix_by,
    register_check,
    register_rule,
    summary_of,
)
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.expand.spelling import WRITTEN_AT, AnyOpsetBuilder
from onnx_lsp.passes.steps.registry import is_a_step, step
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.text.syntax.spelling import counted

Function = Callable[[Builder, Mapping[str, Value]], Value | None]
Rewriting = TypeVar("Rewriting", bound=Function)
_FLAGS_OF_EDIT = (
    "force",
    "help",
    "max-error",
    "min-cosine",
    "min-snr",
    "no-verify",
    "output-file",
    "plugin",
    "sample",
    "trust",
)


class _RuleError(OnnxLspError):
    """The plugin's own function has raised an exception."""


class _Rewriter:
    def __init__(self, function: Function, patterns: Sequence[str], opset: int) -> None:
        self._function, self._opset, self._domains = function, opset, set[str]()
        try:
            self.patterns = [parse_pattern(each) for pattern in patterns for each in spellings_of(pattern)]
        except (ValueError, LookupError) as error:
            raise OnnxLspError(f"`{code_of(function)}`: {error}") from None

    def _occurrences(self, edit: Editor) -> Iterator[tuple[live.Node, Bound]]:
        def is_free(node: live.Node) -> bool:
            return not (node.bodies or node.operation.has_references or traits.draws(node.operator, node.inputs))

        for root in map(edit.graph, edit.model.top_level):
            for node in filter(is_free, root.nodes(*(each.operator for each in self.patterns))):
                for pattern in self.patterns if node.results[:1] == [node.output] else ():
                    for bound in list(pattern.matches(node, {}, lambda n, g=node.graph: n.graph is g and is_free(n))):  # type: ignore[misc]
                        yield from () if node.is_removed else [(node, bound)]

    def _result(self, bound: Bound, _: rules.Match | None, graph: builder.Builder) -> live.Value | None:
        try:
            result = self._function(
                Builder(AnyOpsetBuilder(graph, self._opset), self._domains), {n: Value(v) for n, v in bound.items()}
            )
            if not isinstance(result, Value | None):
                raise TypeError(f"it must return a value or None, and not {result!r}")
        except OnnxLspError:  # the model's opset lacks what it needs, or a weight cannot be read
            return None
        except Exception as error:
            raise _RuleError(failure_in(self._function, error)) from None
        return result._own if result and isinstance(result._own, live.Value) else None

    def findings(self, context: Context) -> Iterator[Finding]:
        code, found = code_of(self._function), set[live.Node]()
        for node, bound in self._occurrences(Editor(context.model, None)):
            context.checkpoint()
            span = span_of(node.home.site, node.at, None)
            try:
                with builder.Builder.on_trial(node) as graph:
                    applies = node not in found and self._result(bound, None, graph) not in (None, node.output)
            except _RuleError as error:
                yield Finding(PLUGIN_FAILURE, span, str(error))
                return
            if applies:
                found.add(node)
                yield Finding(
                    code, span, summary_of(self._function).rstrip("."), fixes=fix_by(self._function, node.origin)
                )

    def apply(self, edit: Editor, *, only: Sequence[str] = ()) -> None:
        require_sound(before := edit.model)
        chosen, driver = results_named(before, only) if only else None, Driver()
        for node, bound in self._occurrences(edit):
            self._domains.clear()
            is_chosen = chosen is None or node.output.name in chosen
            if is_chosen and driver.apply_at(partial(self._result, bound), [node.output], bound):
                for home in {node.graph.root.site, before.top_level[0]}:
                    for domain in self._domains - opsets_at(home).keys():
                        edit.set_import(home, domain, opsets_at(before.top_level[0]).get(domain, 1))
        edit.notes += [f"replaced {counted(driver.rewrites, 'occurrence')}"] if driver.rewrites else []
        unname_shared_placeholders(edit, before)


def rewrite(
    *patterns: str, severity: Severity | None = "info", opset: int = WRITTEN_AT
) -> Callable[[Rewriting], Rewriting]:
    """Makes a proved step of a function, which gets a builder and the values for the names of a pattern.

    The function returns the value that stands for the pattern's last result, or None to leave an occurrence alone. It
    writes its nodes as `opset` has them, and they are carried to the model's own. Each place where it applies is a
    finding with a quick fix, unless `severity` is None. The function's name is that of the rule and of the step.
    """
    if not patterns or not all(isinstance(each, str) for each in patterns):
        raise OnnxLspError('`rewrite` is called with a pattern, as in @rewrite("y = Neg (x)")')

    def register(function: Rewriting) -> Rewriting:
        rewriter, name = _Rewriter(function, patterns, opset), code_of(function)
        if is_a_step(name) or name in _FLAGS_OF_EDIT:
            raise OnnxLspError(f"`edit` has `--{name}` already; begin the function's name with your team's")
        register_rule(function, severity or "hint")
        if severity:
            register_check(name, (each.operator for each in rewriter.patterns), rewriter.findings)

        @step(name, summary_of(function).rstrip("."), offers=lambda *_: ())
        def apply(edit: Editor, *, only: Sequence[str] = ()) -> None:
            rewriter.apply(edit, only=only)

        return function

    return register
