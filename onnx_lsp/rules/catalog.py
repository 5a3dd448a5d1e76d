"""The rules and the checks that report them. Each module of this package registers its own."""

from __future__ import annotations

import importlib
import pkgutil
import textwrap
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from onnx_lsp.rules.finding import Finding, Severity

if TYPE_CHECKING:
    from onnx_lsp.rules.context import Context

Check = Callable[["Context"], Iterable[Finding]]


class Rule(NamedTuple):
    code: str
    severity: Severity
    summary: str
    explanation: str  # Markdown
    bad: str  # a text that gets this finding
    good: str  # the same text put right


class Catalog(NamedTuple):
    rules: dict[str, Rule]
    checks: list[Check]
    # Each with a test of whether it has anything to do. After an edit these run once the rest is published.
    slow_checks: list[tuple[Check, Callable[[Context], bool]]]


_catalog = Catalog({}, [], [])


def rule(code: str, severity: Severity, text: str, *, bad: str, good: str) -> None:
    """The first line of `text` is the summary, and the rest explains it."""
    summary, _, explanation = _trimmed(text).partition("\n")
    _catalog.rules[code] = Rule(code, severity, summary, explanation.strip(), _trimmed(bad), _trimmed(good))


def _trimmed(text: str) -> str:
    return textwrap.dedent(text).strip("\n")


def check(function: Check) -> Check:
    """It runs on every keystroke, so it may not loop in Python over all nodes: see `Context.remember`."""
    _catalog.checks.append(function)
    return function


def slow_check(applies: Callable[[Context], bool]) -> Callable[[Check], Check]:
    def register(function: Check) -> Check:
        _catalog.slow_checks.append((function, applies))
        return function

    return register


@cache
def catalog() -> Catalog:
    package = importlib.import_module(__name__.rpartition(".")[0])
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _catalog
