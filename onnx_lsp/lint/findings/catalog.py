"""The rules, with their explanations. Each module of `rules/` registers its own."""

from __future__ import annotations

import textwrap
from functools import cache
from typing import NamedTuple

from onnx_lsp.discovery import import_modules_of, load_installed_plugins
from onnx_lsp.lint.findings.finding import Severity


class Rule(NamedTuple):
    code: str
    severity: Severity
    summary: str
    explanation: str  # Markdown
    bad: str  # a text that gets this finding
    good: str  # the same text put right
    is_ours: bool = True  # and not a plugin's


_rules: dict[str, Rule] = {}


def rule(code: str, severity: Severity, text: str, *, bad: str, good: str, is_ours: bool = True) -> None:
    """The first line of `text` is the summary, and the rest explains it."""
    summary, _, explanation = _trimmed(text).partition("\n")
    _rules[code] = Rule(code, severity, summary, explanation.strip(), _trimmed(bad), _trimmed(good), is_ours)


def _trimmed(text: str) -> str:
    return textwrap.dedent(text).strip("\n")


@cache
def all_rules() -> dict[str, Rule]:
    import_modules_of("onnx_lsp.lint.rules")
    load_installed_plugins()
    return _rules


def is_a_rule(code: str) -> bool:
    """It loads no plugin, since one may be asking."""
    import_modules_of("onnx_lsp.lint.rules")
    return code in _rules
