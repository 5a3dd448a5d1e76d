"""What the sizes of a model's inputs must be, for `info` and `shapes`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onnx_lsp.graph.shapes.axis_names import AxisNames
from onnx_lsp.graph.shapes.expressions import Symbol
from onnx_lsp.graph.shapes.requirements import Requirement, requirements
from onnx_lsp.lint.analysis.snapshot import Snapshot

_ROUND_SIZES = (224, 100, 1000, 50, 15)  # one that does not work makes the example


@dataclass(frozen=True)
class SizeCondition:
    words: str
    expression: str  # in Python
    holds: bool | None  # at the sizes that were given; None if they do not decide it
    nearest: Mapping[str, Sequence[int]]  # for each dimension: what works, next to a size that does not
    advice: str  # the same in words

    def __str__(self) -> str:
        return f"{self.words}; {self.advice}" if self.advice else self.words


def size_conditions(snapshot: Snapshot) -> list[SizeCondition]:
    scope = snapshot.model.inference.main
    given = {Symbol(name): size for name, size in snapshot.inference.environment.dims.items()}
    names = AxisNames(scope)
    return [_condition(each, given, names) for each in requirements(scope.conditions if scope else ())]


def _condition(requirement: Requirement, given: dict[Symbol, int], names: AxisNames) -> SizeCondition:
    holds = requirement.holds(given) if given.keys() >= set(requirement.symbols) else None
    nearest, advice = {}, []
    for symbol in requirement.symbols if holds is False or (holds is None and len(requirement.symbols) == 1) else ():
        alone = Requirement(
            [c.substitute({s: n for s, n in given.items() if s != symbol}.get) for c in requirement.conditions], symbol
        )
        examples = () if alone.is_plain else (size for size in _ROUND_SIZES if not alone.holds({symbol: size}))
        size = given.get(symbol, next(iter(examples), None))
        if size is not None and (found := alone.nearest(size)):
            nearest[symbol.name] = found
            sizes = " or ".join(f"{each:,}" for each in found)
            if symbol in given or not alone.lists_sizes:
                advice.append(f"in place of {names.for_name(symbol.name)} = {size:,}, take {sizes}")
    words = names.in_text(str(requirement))
    return SizeCondition(words, requirement.expression, holds, nearest, "; or ".join(advice))
