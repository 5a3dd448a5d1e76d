"""All that a target's verdict on a node hangs on."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

from onnx_lsp.graph.model.handles import value_of
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, Shape
from onnx_lsp.graph.shapes.problems import Blame, operand_name
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tree import Callee, Operation


class Origin(IntEnum):
    """How early a value is known."""

    WRITTEN = 0  # an initializer or a Constant
    FOLDABLE = 1  # computed from those, or from fixed sizes
    SIZED = 2  # computed from the sizes of the inputs
    COMPUTED = 3


class Need(IntEnum):
    """Why an optimiser may drop a node."""

    NEEDED = 0
    UNTAKEN = 1  # in a branch that is never taken
    UNUSED = 2  # no output hangs on it


class Untold(Exception):
    """The text does not tell this of an operand, or of an attribute that a caller passes."""

    def __init__(self, blame: Blame, what: str) -> None:
        self.blame, self.what = blame, what


class Kind(NamedTuple):
    operation: Operation
    opset: int  # 0 in text with no header
    operands: tuple[Fact | None, ...]
    results: tuple[Fact | None, ...]
    origins: tuple[Origin, ...]  # of the operands, and then of what its bodies capture
    bodies: tuple[Scope, ...]  # in the order of the attributes, and then a Loop's first turn if that differs
    need: Need
    is_call: bool  # of a local function
    gives_an_output: bool = False  # of its graph

    @property
    def callee(self) -> Callee:
        return self.operation.callee

    @property
    def key(self) -> str:
        """Spells the operator as the targets' data does."""
        return f"{self.callee.domain}.{self.callee.name}".lstrip(".")

    @property
    def schema(self) -> schemas.Schema | None:
        return schemas.find(self.callee.domain, self.callee.name, self.opset)

    def has(self, operand: int) -> bool:
        return operand < len(self.operands) and self.operands[operand] is not None

    def gives(self, result: int) -> bool:
        return result < len(self.results) and self.results[result] is not None

    def fact(self, operand: int) -> Fact:
        return (self.operands[operand] if self.has(operand) else None) or ANYTHING

    def shape(self, operand: int) -> Shape:
        if (shape := self.fact(operand).shape) is None:
            raise Untold(operand, f"the rank of {operand_name(operand)}")
        return shape

    def values(self, operand: int) -> tuple[Any, ...]:
        """Numbers, or expressions over sizes."""
        contents = self.fact(operand).contents
        if contents is None or any(value is UNKNOWN for value in contents):
            raise Untold(operand, f"what {operand_name(operand)} holds")
        return contents

    def attribute(self, name: str, default: Any = None) -> Any:
        if (position := self.operation.index_of(name)) is None:
            return default
        attribute = self.operation.attributes[position]
        if attribute.reference is not None:
            raise Untold(name, f"the value of `{name}`")
        return value_of(attribute)

    def describe(self, operand: int) -> str:
        return f"{operand_name(operand)} is {self.fact(operand)}"
