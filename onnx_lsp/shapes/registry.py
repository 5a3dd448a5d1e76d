"""The operator rules, by domain and name."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import TypeAlias, TypeVar

from onnx_lsp.shapes import operators
from onnx_lsp.shapes.call import Call
from onnx_lsp.shapes.facts import Fact, Shape

# A shape stands for a tensor of the schema's element type, and None for a result of unknown rank.
Inferred: TypeAlias = Fact | Shape | None
# A list has one entry for each result. Surplus entries are dropped, and missing ones are unknown.
OperatorRule: TypeAlias = Callable[[Call], "Inferred | list[Fact] | list[Shape] | list[Shape | None]"]
Rule = TypeVar("Rule", bound=OperatorRule)

_rules: dict[tuple[str, str], OperatorRule] = {}


def operator(*names: str, domain: str = "") -> Callable[[Rule], Rule]:
    """Register a rule for every version of these operators. It runs only once the signature has been checked."""

    def register(rule: Rule) -> Rule:
        _rules.update({(domain, name): rule for name in names})
        return rule

    return register


@cache
def rules() -> dict[tuple[str, str], OperatorRule]:
    for module in pkgutil.walk_packages(operators.__path__, f"{operators.__name__}."):
        importlib.import_module(module.name)
    return _rules
