"""One version of a document with all that is known about it, and the step from one version to the next."""

from __future__ import annotations

import logging
import tomllib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.inference import Environment, Inference, infer
from onnx_lsp.graph.shapes.places import by_name
from onnx_lsp.graph.shapes.scope import Pace
from onnx_lsp.graph.text_edits.directives import IGNORE
from onnx_lsp.lint.analysis.clean_scopes import clean_scopes
from onnx_lsp.lint.analysis.suppression import without_ignored
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.findings.finding import SEVERITIES, Finding, Related
from onnx_lsp.lint.project.host import Host
from onnx_lsp.lint.project.settings import Configuration, Layer, Settings, guessed_in_directive
from onnx_lsp.lint.project.trust import confined
from onnx_lsp.lint.rules.checks import Check, all_checks
from onnx_lsp.lint.rules.context import Context, Memory
from onnx_lsp.text.syntax.directives import Directive, directives
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.spelling import Misspelling
from onnx_lsp.text.syntax.text import Source, Span, Unchanged, unchanged_by
from onnx_lsp.text.syntax.tree import Graph, Tree, TreeKind

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Immutable, so requests can read one while the next is being made."""

    source: Source
    inference: Inference
    configuration: Configuration
    host: Host
    findings: list[Finding]  # in the order of the text, each with its severity
    complete: bool  # if not, some findings and facts are those of an earlier version
    slow_findings: list[Finding]
    memory: Memory

    @property
    def text(self) -> str:
        return self.source.text

    @property
    def tree(self) -> Tree:
        return self.inference.tree

    @property
    def settings(self) -> Settings:
        return self.configuration.settings

    @property
    def model(self) -> Model:
        return self.context.model

    @cached_property
    def context(self) -> Context:
        return Context(self.source, self.inference, self.configuration, self.host, earlier=self.memory)


def analyze(
    source: Source,
    host: Host,
    previous: Snapshot | None = None,
    *,
    pace: Pace | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    kind: TreeKind | None = None,
) -> Snapshot:
    """With no pace, the result is complete. It equals a fresh analysis whatever `previous` is.

    `should_stop` makes a slow check raise Cancelled.
    """
    text, pace = source.text, pace or Pace()
    refusal, obstacle = _refusal(text), host.obstacle
    is_read = not (refusal or obstacle)  # a view that does not show its file holds no model
    edits = source.edits_since(previous.source) if previous else []
    if previous and previous.tree.graphs and is_read:  # the tree of a refused text is not of that text
        tree = previous.tree if previous.text is text else parse(text, previous.tree, kind, edits)
    else:
        tree = parse(text if is_read else "", kind=kind)
    comments = list(directives(tree))
    configuration = configuration_of(comments, host)
    settings = configuration.settings
    library, unread_schemas = _library(settings, host)
    if (sizes := by_name(settings.dims, tree.main)) is not settings.dims:
        configuration = replace(configuration, settings=(settings := replace(settings, dims=sizes)))
    environment = Environment(_sizes(tree, settings, host), host.weights, library)
    inference = infer(tree, environment, previous.inference if previous else None, pace)
    earlier, memory = previous.memory if previous else Memory(), Memory()
    context = Context(source, inference, configuration, host, should_stop, earlier, memory)
    if obstacle:
        first_line = Finding("unreadable-file", source.line_span(0), obstacle, severity="error")
        return Snapshot(source, inference, configuration, host, [first_line], inference.complete, [], memory)
    if refusal or not tree.graphs:
        finding = refusal or Finding(
            "unreadable-file", Span(0, 0), "the file is empty" if not text.strip() else "the file holds only comments"
        )
        return Snapshot(source, inference, configuration, host, _presented([finding], context), True, [], memory)

    findings = [finding for check in all_checks().quick for finding in _run(check, context)]
    memory.clean_scopes = clean_scopes(context, findings)
    findings += (Finding("bad-setting", context.setting_span("schemas"), message) for message in unread_schemas)
    findings += (_bad_setting(context, layer, message) for layer, message in configuration.complaints)
    findings += (
        Finding("untrusted-path", each.layer.span or context.file_span, str(each)) for each in configuration.refusals
    )
    slow_checks = [check for check, applies in all_checks().slow if applies(context)]
    complete = inference.complete and (pace.catch_up or not slow_checks)
    if complete:
        slow = [finding for check in slow_checks for finding in _run(check, context)]
    elif previous and slow_checks:
        slow = list(_moved(previous.slow_findings, unchanged_by(previous.text, edits)))
        memory.comparison = earlier.comparison
    else:
        slow = []
    kept = without_ignored([*findings, *slow], comments, source, settings, complete=complete and not tree.has_errors)
    return Snapshot(source, inference, configuration, host, _presented(kept, context), complete, slow, memory)


def _bad_setting(context: Context, layer: Layer, message: Misspelling) -> Finding:
    if layer.span is None:
        return Finding("bad-setting", context.file_span, f"{layer.origin}: {message}")
    return Finding(
        "bad-setting", layer.span, message, fixes=guessed_in_directive(context.tree.text, layer.span, message)
    )


def _refusal(text: str) -> Finding | None:
    if len(text) > limits.TEXT_BYTES:
        message = f"the text is larger than the limit of {limits.TEXT_BYTES >> 20:,} MB; keep weights as external data"
        return Finding("limit-exceeded", Span(0, 0), message)
    if "\0" in text[:4096].partition('"')[0] or text.startswith("\x08"):
        message = "this is binary data or UTF-16, not UTF-8 text; a binary model's name must end in `.onnx`"
        return Finding("unreadable-file", Span(0, 0), message)
    if "\n" not in text and (comment := text.find("#")) >= 0 and "\r" in text[comment:].rstrip():
        message = "lines end in CR alone, so for onnx a comment runs to the end of the file; save it with LF or CRLF"
        return Finding("unreadable-file", Span(comment, comment + 1), message)
    return None


def configuration_of(comments: list[Directive], host: Host) -> Configuration:
    return confined(Configuration.of((*host.layers(), *_directive_layers(comments, host))), host)


def _directive_layers(comments: list[Directive], host: Host) -> Iterator[Layer]:
    for directive in comments:
        if IGNORE.match(directive.text):
            continue
        try:
            yield Layer(tomllib.loads(directive.text), host.folder, "a directive", directive.span)
        except (tomllib.TOMLDecodeError, RecursionError):
            error = 'a directive is `ignore[code]`, or a line of TOML such as `reference = "model.onnx"`'
            yield Layer({}, host.folder, "a directive", directive.span, error=error)


def _sizes(tree: Tree, settings: Settings, host: Host) -> Mapping[str, int]:
    if not settings.sample or tree.main is None:
        return settings.dims
    return {**host.sample_fit(settings.sample[0], tree.main, settings.dims).dims, **settings.dims}


def _library(settings: Settings, host: Host) -> tuple[tuple[Graph, ...], list[str]]:
    functions: list[Graph] = []
    failures = []
    for path in settings.schemas:
        try:
            functions += host.functions_in(path)
        except OnnxLspError as error:
            failures.append(f"`schemas`: {error}")
    return tuple(functions), failures


def _run(check: Check, context: Context) -> list[Finding]:
    findings: list[Finding] = []
    try:
        findings.extend(check(context))
    except Exception as error:  # one rule's bug must not cost the other findings
        _log.debug("the check %s failed", check.__name__, exc_info=True)
        message = (
            f"onnx-lsp's check `{check.__name__}` failed, so findings may be missing ({type(error).__name__}: {error})"
        )
        findings.append(Finding("not-checked", context.file_span, message))
    return findings


def _moved(findings: list[Finding], stretches: list[Unchanged]) -> Iterator[Finding]:
    """Findings of an earlier text at their places in the new one. Their fixes are stale, and go."""

    old_starts = [stretch.start - stretch.shift for stretch in stretches]

    def moved(span: Span) -> Span:
        first, last = (stretches[max(bisect_right(old_starts, at) - 1, 0)] for at in (span.start, span.end - 1))
        start = min(span.start + first.shift, first.end)
        return Span(start, max(start, min(span.end + last.shift, last.end)))

    for finding in findings:
        related = tuple(r if r.file else Related(moved(r.span), r.message) for r in finding.related)
        yield replace(finding, span=moved(finding.span), related=related, fixes=(), repeats=())


def _presented(findings: Iterable[Finding], context: Context) -> list[Finding]:
    """Those that the settings ask for, with severities, in order, and no more than the limit."""
    settings, rules = context.settings, all_rules()
    rated = {
        (f.span, f.code, f.message): replace(
            f, severity=settings.severity.get(f.code) or f.severity or rules[f.code].severity
        )
        for f in findings
        if settings.reports(f.code)
    }
    ordered = [rated[key] for key in sorted(rated)]
    if len(ordered) <= limits.FINDINGS:
        return ordered
    ordered.sort(key=lambda finding: SEVERITIES.index(finding.severity or "error"))
    left_out = ordered[limits.FINDINGS]
    message = f"only the {limits.FINDINGS:,} most severe findings are shown; the next is here"
    note = Finding("limit-exceeded", left_out.span, message, severity=left_out.severity)
    return sorted([*ordered[: limits.FINDINGS], note], key=lambda finding: finding.span)
