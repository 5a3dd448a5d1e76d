"""The operator rules, by domain and name."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache
from typing import TypeAlias, TypeVar

from onnx_lsp.discovery import modules_of
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.facts import Fact, Shape

# A shape stands for a tensor of the schema's element type, and None for a result of unknown rank.
Inferred: TypeAlias = Fact | Shape | None
# A list has one entry for each result. Surplus entries are dropped, and missing ones are unknown.
OperatorRule: TypeAlias = Callable[[Call], "Inferred | list[Fact] | list[Shape] | list[Shape | None]"]
Rule = TypeVar("Rule", bound=OperatorRule)

_PACKAGE = "onnx_lsp.graph.shapes.operators"
_COMMON_FAMILIES = (
    *("arithmetic", "control_flow", "convolution", "elementwise", "generators", "indexing", "linear_algebra"),
    *("normalization", "pooling", "reductions", "reshaping", "slicing"),
)
_rules: dict[tuple[str, str], OperatorRule] = {}


def operator(*names: str, domain: str = "") -> Callable[[Rule], Rule]:
    """Register a rule for every version of these operators. It runs only once the signature has been checked."""

    def register(rule: Rule) -> Rule:
        _rules.update({(domain, name): rule for name in names})
        return rule

    return register


@cache
def _families() -> list[str]:
    standard = sorted(modules_of(_PACKAGE), key=lambda name: name.split(".")[-1] not in _COMMON_FAMILIES)
    return [*standard, *modules_of(f"{_PACKAGE}.contrib")]


def rule_for(domain: str, name: str) -> OperatorRule | None:
    """Loads no more families than it must, since that is much of the time of checking a small file."""
    families = iter(_families())
    while (domain, name) not in _rules and (family := next(families, None)):
        importlib.import_module(family)
    return _rules.get((domain, name))


def rules() -> dict[tuple[str, str], OperatorRule]:
    for family in _families():
        importlib.import_module(family)
    return _rules
