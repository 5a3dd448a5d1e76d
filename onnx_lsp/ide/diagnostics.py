"""Findings as the protocol's diagnostics."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import platformdirs
from lsprotocol import types as lsp

from onnx_lsp.graph.model.blocks.provenance import source_note
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.findings.finding import SEVERITIES, Finding, Related
from onnx_lsp.lint.rules.manual import explanation

_FADED = ("unused-value", "unused-ignore")
_MOST_REPEATS = 200


@cache
def _rules_page() -> Path:
    """The reference of the rules: in the package once installed, and in `docs/` in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "rules.md" if (package / "rules.md").exists() else package.parent / "docs" / "rules.md"


@cache
def _page_about(code: str) -> Path:
    """A plugin's rule is not on our page, so it gets one of its own."""
    if (rule := all_rules().get(code)) is None or rule.is_ours:
        return _rules_page()
    page = platformdirs.user_cache_path("onnx-lsp", appauthor=False) / "rules" / f"{code}.md"
    with suppress(OSError):
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(explanation(rule), "utf-8")
    return page


def diagnostics(view: View) -> list[lsp.Diagnostic]:
    if view.path == _rules_page():  # its examples are wrong on purpose, and every finding links to it
        return []
    if view.embedded is not None:
        return [found for part in view.parts() for found in diagnostics(part)]
    if view.origin:
        original = replace(view, snapshot=replace(view.snapshot, source=view.origin.source))
        return [diagnostic(original, finding) for finding, _ in view.origin.findings(view.snapshot)]
    return [] if _is_yet_to_be_written(view.snapshot) else [diagnostic(view, found) for found in view.snapshot.findings]


def _is_yet_to_be_written(snapshot: Snapshot) -> bool:
    """The text was read, and holds at most comments."""
    return not snapshot.tree.graphs and snapshot.tree.text == snapshot.text and not snapshot.host.obstacle


def diagnostic(view: View, finding: Finding) -> lsp.Diagnostic:
    declares = view.client.diagnostic_capability
    result = lsp.Diagnostic(
        range=view.range(finding.span),
        message=finding.message + ("" if view.origin else source_note(view.snapshot.tree, finding.span.start)),
        severity=lsp.DiagnosticSeverity(1 + SEVERITIES.index(finding.severity or "error")),
        code=finding.code,
        source="onnx-lsp",
    )
    if declares("code_description_support"):
        result.code_description = lsp.CodeDescription(f"{_page_about(finding.code).as_uri()}#{finding.code}")
    if finding.code in _FADED and lsp.DiagnosticTag.Unnecessary in (declares("tag_support.value_set") or ()):
        result.tags = [lsp.DiagnosticTag.Unnecessary]
    if declares("related_information"):
        listed = {related.span for related in finding.related}
        others = (Related(span, "this one too") for span in finding.repeats[:_MOST_REPEATS] if span not in listed)
        result.related_information = [_related(view, related) for related in (*finding.related, *others)]
    else:
        result.message += "".join(f"\n{_in_words(view, related)}" for related in finding.related)
    return result


def _in_words(view: View, related: Related) -> str:
    line = _related(view, related).location.range.start.line + 1
    return f"{related.file.path.name}:{line}: {related.message}" if related.file else f"line {line}: {related.message}"


def _related(view: View, related: Related) -> lsp.DiagnosticRelatedInformation:
    span, message, file = related
    return lsp.DiagnosticRelatedInformation(view.location_in(file, span) if file else view.location(span), message)
