"""What inference finds at one node. Nothing here holds a position or a value's name, so nodes can share it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from onnx_lsp.shapes.conditions import Condition
from onnx_lsp.shapes.facts import Fact

if TYPE_CHECKING:
    from onnx_lsp.shapes.scope import Scope

_PLACEHOLDER = re.compile("\0([0-9]{1,9})\0")


class Result(NamedTuple):
    position: int


class AttributeName(NamedTuple):
    name: str


# An int is an operand, a str is the value of that attribute. With none, the operator is meant.
Blame: TypeAlias = int | str | Result | AttributeName


class Problem(NamedTuple):
    code: str  # of a rule in `rules/`
    message: str  # may hold `operand_name` placeholders
    blame: tuple[Blame, ...] = ()  # the last is underlined; the others are shown beside it
    suggestion: str | None = None  # text that would put the underlined token right
    is_error: bool = True


def operand_name(index: int) -> str:
    """Stands in a message for the user's name of an operand."""
    return f"\0{index}\0"


def fill_names(message: str, operands: Sequence[str]) -> str:
    return _PLACEHOLDER.sub(lambda m: f"`{operands[int(m[1])]}`" if int(m[1]) < len(operands) else "it", message)


class Outcome:
    __slots__ = ("bodies", "callee", "conditions", "inputs", "needs_report", "outputs", "problems")

    def __init__(
        self,
        outputs: tuple[Fact, ...],
        inputs: tuple[Fact | None, ...] = (),
        problems: tuple[Problem, ...] = (),
        conditions: tuple[Condition, ...] = (),
        bodies: dict[int, Scope] | None = None,
        callee: Scope | None = None,
    ) -> None:
        self.outputs = outputs
        self.inputs = inputs
        self.problems = problems
        self.conditions = conditions
        self.bodies = bodies  # by the position of the attribute
        self.callee = callee  # a local function, inferred for these operands
        self.needs_report = bool(problems or bodies or (callee and callee.needs_report))

    def amended(self, outputs: tuple[Fact, ...], problems: Sequence[Problem]) -> Outcome:
        return Outcome(outputs, self.inputs, (*problems, *self.problems), self.conditions, self.bodies, self.callee)

    @property
    def has_errors(self) -> bool:
        scopes = (*(self.bodies or {}).values(), self.callee)
        return any(problem.is_error for problem in self.problems) or any(s and s.has_errors for s in scopes)
