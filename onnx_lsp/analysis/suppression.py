"""`# onnx-lsp: ignore[code]` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from onnx_lsp.rules.catalog import catalog
from onnx_lsp.rules.finding import Finding, Fix
from onnx_lsp.rules.settings import Settings
from onnx_lsp.syntax.directives import Directive
from onnx_lsp.syntax.spelling import did_you_mean
from onnx_lsp.syntax.text import Edit, Source, Span

IGNORE = re.compile(r"ignore\[([^\]]*)\]")


def without_ignored(
    findings: Sequence[Finding], directives: Sequence[Directive], source: Source, settings: Settings, *, complete: bool
) -> Iterator[Finding]:
    """A comment covers its own line or, if it stands alone, the next line of code."""
    ignores: dict[tuple[int, str], tuple[Directive, Span]] = {}
    for directive in directives:
        if match := IGNORE.match(directive.text):
            line = _covered_line(directive, source)
            for word in re.finditer(r"[^,\s]+", match[1]):
                ignores[line, word[0]] = directive, Span(*word.span()).shifted(directive.span.start + match.start(1))
    used = set()
    for finding in findings:
        if ignores and (key := (source.line_of(finding.span.start), finding.code)) in ignores:
            used.add(key)
        else:
            yield finding
    for (line, code), (directive, span) in ignores.items():
        if code not in catalog().rules:
            yield Finding("bad-setting", span, f"`{code}` is no rule{did_you_mean(code, catalog().rules)}")
        elif complete and (line, code) not in used and settings.reports(code):
            fix = Fix("Remove the unused ignore", (_removal(directive, span, source),), safe=True)
            yield Finding("unused-ignore", span, f"there is no `{code}` here to ignore", fixes=(fix,))


def _covered_line(directive: Directive, source: Source) -> int:
    line = source.line_of(directive.span.start)
    while directive.alone and line + 1 < source.line_count:
        line += 1
        start, end = source.line_span(line)
        if source.text[start : min(end, start + 200)].lstrip()[:1] not in ("", "#"):
            break
    return line


def _removal(directive: Directive, code: Span, source: Source) -> Edit:
    text = source.text
    if comma := re.compile(r"\s*,\s*").match(text, code.end):
        return Edit(Span(code.start, comma.end()), "")
    before = text[directive.span.start : code.start].rstrip()
    if before.endswith(","):
        return Edit(Span(directive.span.start + len(before) - 1, code.end), "")
    number = source.line_of(code.start)
    line = source.line_span(number)
    kept = text[line.start : directive.comment.start].rstrip()
    if not kept and number + 1 < source.line_count:
        return Edit(Span(line.start, source.line_span(number + 1).start), "")
    return Edit(Span(line.start + len(kept), directive.comment.end), "")
