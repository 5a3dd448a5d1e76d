"""The rules and the settings as Markdown, for `onnx-lsp rule` and for the reference pages."""

from __future__ import annotations

from onnx_lsp.lint.findings.catalog import Rule, all_rules
from onnx_lsp.text.syntax.tokens import BYTE_ORDER_MARK

_INTRODUCTION = """\
# Rules

`onnx-lsp rule CODE` explains one rule, and `onnx-lsp rule --markdown` writes this page. The settings `select`, `ignore`
and `severity` take these codes, and so does a comment that silences a finding on one line:

    y = Foo (x)  # onnx-lsp: ignore[unknown-operator]
"""
_EXAMPLE_LINES = 14


def rules_in_order() -> list[Rule]:
    return sorted(all_rules().values())


def explanation(rule: Rule) -> str:
    """The heading is the bare code, since diagnostics link to it."""
    parts = (
        f"## {rule.code}",
        f"**{rule.severity.capitalize()}.** {rule.summary}",
        rule.explanation,
        rule.bad and f"Reported:\n\n{_example(rule.bad)}",
        rule.good and f"Not reported:\n\n{_example(rule.good)}",
    )
    return "\n\n".join(filter(None, parts)) + "\n"


def _example(text: str) -> str:
    lines = [line if len(line) <= 200 else f"{line[:100]}…" for line in text.split("\n")]
    shown = lines if len(lines) <= _EXAMPLE_LINES else [*lines[: _EXAMPLE_LINES // 2], "…"]
    return "\n".join(("```", *shown, "```")).replace(BYTE_ORDER_MARK, "<U+FEFF>")


def rules_page() -> str:
    rows = (f"| [{rule.code}](#{rule.code}) | {rule.severity} | {rule.summary} |\n" for rule in rules_in_order())
    table = "| Code | Severity | Finding |\n|---|---|---|\n" + "".join(rows)
    return "\n".join((_INTRODUCTION, table, *map(explanation, rules_in_order())))
