"""What inference finds wrong at one node. Nothing here holds a position or a value's name, so nodes can share it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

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
    opset: int | None = None  # at which the node would be right


def operand_name(index: int) -> str:
    """Stands in a message for the user's name of an operand."""
    return f"\0{index}\0"


def fill_names(message: str, operands: Sequence[str]) -> str:
    return _PLACEHOLDER.sub(lambda m: f"`{operands[int(m[1])]}`" if int(m[1]) < len(operands) else "it", message)
