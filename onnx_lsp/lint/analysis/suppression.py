"""`# onnx-lsp: ignore[code]` comments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from onnx_lsp import limits
from onnx_lsp.graph.text_edits.directives import covered_line, ignored_codes, unignore
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.findings.finding import Finding, Fix, replacement
from onnx_lsp.lint.project.settings import Settings
from onnx_lsp.text.syntax.directives import Directive
from onnx_lsp.text.syntax.spelling import Misspelling
from onnx_lsp.text.syntax.text import Source, Span


def without_ignored(
    findings: Sequence[Finding], directives: Sequence[Directive], source: Source, settings: Settings, *, complete: bool
) -> Iterator[Finding]:
    """A comment covers its own line or, if it stands alone, the next line of code."""
    ignores: dict[tuple[int, str], tuple[Directive, Span]] = {}
    for directive in directives:
        for code, span in ignored_codes(directive):
            ignores[covered_line(directive, source), code] = directive, span
    used = set()
    for finding in findings:
        if ignores and (key := (source.line_of(finding.span.start), finding.code)) in ignores:
            used.add(key)
        else:
            yield finding
    # A check stops just past the limit, so what it would have found further on is not known.
    cut_short = {code for code, count in Counter(f.code for f in findings).items() if count > limits.FINDINGS}
    for (line, code), (directive, span) in ignores.items():
        if code not in all_rules():
            slip = Misspelling.of(f"`{code}` is no rule", code, all_rules())
            yield Finding("bad-setting", span, slip, fixes=replacement(span, slip.guess))
        elif complete and (line, code) not in used and code not in cut_short and settings.reports(code):
            place, text = unignore(source, directive, span)
            fix = Fix.replacing("Remove the unused ignore", text, place, safe=True)
            yield Finding("unused-ignore", span, f"there is no `{code}` here to ignore", fixes=(fix,))
