"""The functions that look for findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from onnx_lsp.discovery import import_modules_of, load_installed_plugins
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.rules.context import Context

Check = Callable[[Context], Iterable[Finding]]


class Checks(NamedTuple):
    quick: list[Check]
    # Each with a test of whether it has anything to do. After an edit these run once the rest is published.
    slow: list[tuple[Check, Callable[[Context], bool]]]


_checks = Checks([], [])


def check(function: Check) -> Check:
    """Registers a check that runs on every keystroke. It may not loop over all nodes: see `Context.remember`."""
    _checks.quick.append(function)
    return function


def slow_check(applies: Callable[[Context], bool]) -> Callable[[Check], Check]:
    def register(function: Check) -> Check:
        _checks.slow.append((function, applies))
        return function

    return register


@cache
def all_checks() -> Checks:
    import_modules_of("onnx_lsp.lint.rules")
    load_installed_plugins()
    return _checks
