"""What a restriction is, and how one is applied to a node."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from onnx_lsp.discovery import import_modules_of
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.problems import Blame, operand_name
from onnx_lsp.targets.kinds import Kind, Origin, Untold
from onnx_lsp.targets.problems import UNKNOWN_SUPPORT, Remedy, TargetProblem

ANY_OPERATOR = "*"
_FORMS = {Origin.WRITTEN: "an initializer", Origin.FOLDABLE: "a constant", Origin.SIZED: "computed from sizes at most"}


class Violation(NamedTuple):
    fact: str  # completes "…, but"
    blame: Blame | None = None
    step: Remedy | None = None
    is_certain: bool = True
    is_of_a_fusion: bool = False


Test = Callable[[Kind], Violation | None]
TestInPlace = Callable[[NodeHandle], Violation | None]


class Restriction(NamedTuple):
    operators: frozenset[str]
    demand: str  # follows the target's name; `{}` is the operator
    test: Test
    test_in_place: TestInPlace | None = None


_restrictions: dict[str, Restriction] = {}


def restriction(name: str, operators: str, demand: str) -> Callable[[Test], Test]:
    def register(test: Test) -> Test:
        _restrictions[name] = Restriction(frozenset(operators.split()), demand, test)
        return test

    return register


def restriction_in_place(name: str, operators: str, demand: str) -> Callable[[TestInPlace], TestInPlace]:
    """Registers one that hangs on the nodes around, so that it cannot be told from a node's kind."""

    def register(test: TestInPlace) -> TestInPlace:
        _restrictions[name] = Restriction(frozenset(operators.split()), demand, lambda _: None, test)
        return test

    return register


def refused_values(name: str, operators: str, attribute: str, *values: object) -> None:
    """A restriction against some values of an attribute."""

    @restriction(name, operators, f"runs {{}} with some values of `{attribute}` only")
    def test(node: Kind) -> Violation | None:
        value = node.attribute(attribute)
        shown = f'"{value}"' if isinstance(value, str) else value
        return Violation(f"not with {shown}", attribute) if value in values else None


def fixing_step(fact: Fact) -> Remedy | None:
    """What gives a value fixed sizes, and folds what is computed from those."""
    if not fact.symbols or any(symbol.kind != "model" for symbol in fact.symbols):
        return None
    return Remedy("simplify", before=" ".join(sorted(f"--dim {shlex.quote(f'{s.name}=SIZE')}" for s in fact.symbols)))


def folding_step(node: Kind, operand: int) -> Remedy | None:
    """What turns an operand into an initializer."""
    origin = node.origins[operand]
    if origin == Origin.SIZED:
        return fixing_step(node.fact(operand))
    return Remedy("simplify") if origin == Origin.FOLDABLE else None


def late_operands(kind: Kind, latest_origins: Mapping[str, str]) -> Iterator[TargetProblem]:
    """Yields a problem for each operand that is known later than the `constants` of its operator's table allow."""
    for place, word in latest_origins.items():
        at, latest = int(place), Origin[word.upper()]
        if kind.has(at) and kind.fact(at).shape != (0,) and (origin := kind.origins[at]) > latest:
            # The runtime may follow sizes where the survey could not make it, or where our inference does not.
            may_be_sizes = origin == Origin.SIZED or (origin == Origin.COMPUTED and kind.fact(at).contents is not None)
            code = UNKNOWN_SUPPORT if may_be_sizes and latest > Origin.WRITTEN else "target-restriction"
            message = f"needs this operand of {kind.callee} to be {_FORMS[latest]}, but {operand_name(at)} is not"
            yield TargetProblem(code, message, at, folding_step(kind, at))


def constant_operands(name: str, operators: str, latest: Origin, *operands: int) -> None:
    """A restriction to operands that are known when the model is loaded."""

    @restriction(name, operators, f"needs this operand of {{}} to be {_FORMS[latest]}")
    def test(node: Kind) -> Violation | None:
        late = next((at for at in operands if node.has(at) and node.origins[at] > latest), None)
        return None if late is None else Violation(f"{operand_name(late)} is not one", late, folding_step(node, late))


@cache
def all_restrictions() -> dict[str, Restriction]:
    import_modules_of("onnx_lsp.targets.restrictions")
    return _restrictions


def _problem(demand: str, violation: Violation) -> TargetProblem:
    code = "target-restriction" if violation.is_certain else UNKNOWN_SUPPORT
    return TargetProblem(
        code, f"{demand}, but {violation.fact}", violation.blame, violation.step, violation.is_of_a_fusion
    )


def breaches_in_place(
    names: Iterable[str], kind: Kind, nodes: Iterable[NodeHandle]
) -> Iterator[tuple[TargetProblem, NodeHandle]]:
    """The `nodes` are all of that kind. They are taken only if a restriction applies, which is rare."""
    named = map(all_restrictions().__getitem__, names)
    applying = [each for each in named if each.test_in_place and kind.key in each.operators]
    alike = list(nodes) if applying else []
    for _, demand, _, test in applying:
        for node in alike:
            if test and (violation := test(node)):
                yield _problem(demand.format(kind.callee), violation), node


def breaches(names: Iterable[str], kind: Kind) -> Iterator[TargetProblem]:
    key = kind.key
    for operators, demand, test, _ in map(all_restrictions().__getitem__, names):
        if key not in operators and ANY_OPERATOR not in operators:
            continue
        demand = demand.format(kind.callee)
        try:
            if violation := test(kind):
                yield _problem(demand, violation)
        except Untold as untold:
            yield TargetProblem(UNKNOWN_SUPPORT, f"{demand}, and {untold.what} is not known", untold.blame)
