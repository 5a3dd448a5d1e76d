"""A node as an operator rule sees it: operands, attributes, and ways to say what it needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from onnx_lsp.graph.shapes import dim_text, dims, exact_sizes
from onnx_lsp.graph.shapes.assumptions import Assumptions
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.declared import DimNames, fact_of_tensor, fact_of_type
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, SymbolKind, size_of
from onnx_lsp.graph.shapes.facts import ANYTHING, Element, Fact, Shape
from onnx_lsp.graph.shapes.problems import Blame, Problem, operand_name
from onnx_lsp.text.spec.schemas import Schema
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.tree import Graph, Operation, Tensor, TypeExpr

if TYPE_CHECKING:
    from onnx_lsp.graph.shapes.scope import Scope

# Takes the attribute's position, the body's inputs, and whether the body can run at all.
InferBody = Callable[[int, Sequence[Fact], bool], "Scope"]


class Undecided(Exception):
    """Too little is known to go on. The results keep their element types."""


class Refused(Exception):
    """The node cannot run; its problem has been recorded."""


class Call(Assumptions):
    """Methods that return a plain value raise Undecided when it is not known; `maybe_` ones return None.

    `blame` arguments are operand indexes and attribute names. The last one is underlined.
    """

    first_spatial_axis = 2  # of an image, for messages

    def __init__(
        self,
        schema: Schema,
        operation: Operation,
        inputs: Sequence[Fact | None],
        output_names: Sequence[str],
        names: DimNames,
        weights: Weights | None,
        infer_body: InferBody,
    ) -> None:
        super().__init__(inputs)
        self.schema = schema
        self.operator = schema.name
        self.version = schema.since
        self.operation = operation
        self.output_count = len(output_names)
        self.problems: list[Problem] = []
        self.conditions: list[Condition] = []
        self.made_names = False
        self.is_cautious = names.cautious
        self._attributes = {attribute.name: attribute for attribute in operation.attributes}
        self._output_names = output_names
        self._names = names
        self._weights = weights
        self._infer_body = infer_body

    # Operands

    def has(self, operand: int) -> bool:
        return operand < len(self.inputs) and self.inputs[operand] is not None

    def has_result(self, position: int) -> bool:
        return position < self.output_count and bool(self._output_names[position])

    def fact(self, operand: int) -> Fact:
        return (self.inputs[operand] if operand < len(self.inputs) else None) or ANYTHING

    def maybe_shape(self, operand: int) -> Shape | None:
        return self.fact(operand).shape

    def shape(self, operand: int, rank: int | None = None) -> Shape:
        """With a rank, this requires it, and an operand of unknown rank is taken to have it."""
        shape = self.maybe_shape(operand)
        if shape is None:
            if rank is None:
                raise Undecided
            return (UNKNOWN,) * rank
        if rank is not None and len(shape) != rank:
            self.fail(
                f"{self.operator} needs {self.role(operand)} of rank {rank}, but {self.describe(operand)}", operand
            )
        return shape

    def maybe_contents(self, operand: int) -> tuple[Element, ...] | None:
        return self.fact(operand).contents

    def name(self, operand: int) -> str:
        """The user's name for an operand, in backticks."""
        return operand_name(operand)

    def describe(self, operand: int) -> str:
        """Such as: `x` is float[2,3]"""
        return f"{operand_name(operand)} is {self.fact(operand)}"

    def role(self, operand: int) -> str:
        """The specification's name for an operand."""
        parameter = self.schema.input(operand)
        return f"its operand {parameter.name}" if parameter else "an operand"

    # Attributes

    def has_attribute(self, name: str) -> bool:
        """Whether it is written."""
        if name in self._attributes and self._attributes[name].reference is not None:
            raise Undecided
        return name in self._attributes

    def attribute(self, name: str, default: Any = None) -> Any:
        """The written value, else the schema's default, else `default`. A list is a tuple, a tensor or type a Fact."""
        if not self.has_attribute(name):
            known = self.schema.attributes.get(name)
            return default if known is None or known.default is None else known.default
        attribute = self._attributes[name]
        if attribute.is_list:
            return attribute.values
        value = attribute.values[0]
        if isinstance(value, Tensor):
            return fact_of_tensor(value, self._weights)
        return fact_of_type(value, self._names) if isinstance(value, TypeExpr) else value

    def axis(self, axis: int, rank: int, *blame: Blame) -> int:
        """An axis counted from the front."""
        if not -rank <= axis < rank:
            allowed = f"it must be from {-rank} to {rank - 1}" if rank else "a scalar has no axes"
            self.fail(f"axis {axis} is out of range for rank {rank}: {allowed}", *blame, code="axis-out-of-range")
        return axis % rank

    # Verdicts

    def fail(self, message: str, *blame: Blame, code: str = "shape-mismatch", opset: int | None = None) -> NoReturn:
        self.problems.append(Problem(code, message, blame, opset=opset))
        raise Refused

    def warn(self, message: str, *blame: Blame, code: str = "beyond-spec") -> None:
        self.problems.append(Problem(code, message, blame, is_error=False))

    def require(self, condition: Condition, message: str, *blame: Blame, code: str = "shape-mismatch") -> None:
        """An error if it holds at no size, or only for empty tensors; a recorded condition if at some."""
        verdict = condition.verdict()
        if verdict is False or (verdict is None and condition.needs_empty):
            self.fail(message, *blame, code=code)
        is_assumed = (
            verdict is None and condition.relation == "at-most" and self.at_most(condition.left, condition.right)
        )
        if verdict is None and UNKNOWN not in condition and not is_assumed:
            self.conditions.append(condition.simplified())

    def require_equal(self, left: Dim, right: Dim, what: str, *blame: Blame) -> Dim:
        """Returns the plainer of the two."""
        if left != right:
            message = f"{self.operator} needs equal {what}, but has {dim_text.show(left)} and {dim_text.show(right)}"
            self.require(Condition("equal", left, right), self._with_operands(message, blame), *blame)
        return plainer(left, right)

    def require_at_most(
        self, small: Dim, large: Dim, message: str, *blame: Blame, code: str = "shape-mismatch"
    ) -> None:
        self.require(Condition("at-most", small, large), message, *blame, code=code)

    def _with_operands(self, message: str, blame: Sequence[Blame]) -> str:
        described = [self.describe(operand) for operand in blame if isinstance(operand, int)]
        return f"{message}: {', '.join(described)}" if described else message

    def broadcast(self, left: Shape, right: Shape, message: str, *blame: Blame) -> Shape:
        """Multidirectional broadcasting."""
        rank = max(len(left), len(right))
        result = []
        for a, b in zip((1,) * (rank - len(left)) + left, (1,) * (rank - len(right)) + right, strict=True):
            if a != b:
                a, b = self.settled(a), self.settled(b)
            if a == b or a == 1 or b == 1:
                result.append(b if a == 1 else a)
                continue
            self.require(Condition("broadcast", a, b), message, *blame)
            fixed = [dim for dim in (a, b) if exact_sizes.decides_broadcast(dim, b if dim is a else a)]
            joined = exact_sizes.broadcast if self.is_cautious else dims.maximum
            result.append(plainer(fixed[0], fixed[-1]) if fixed else joined(a, b))
        return tuple(result)

    def require_broadcast(self, operand: int, to: Shape, *blame: Blame) -> None:
        """Unidirectional broadcasting, if the operand is given and its rank known."""
        shape = self.maybe_shape(operand)
        if shape is None:
            return
        target = f"[{', '.join(map(dim_text.show, to))}]"
        message = f"{self.operator} needs {self.role(operand)} to broadcast to {target}, but {self.describe(operand)}"
        if len(shape) > len(to):
            self.fail(message, *blame, operand)
        for dim, wanted in zip(reversed(shape), reversed(to), strict=False):
            if dim not in (1, wanted):
                self.require(Condition("one-or-equal", dim, wanted), message, *blame, operand)

    # Sizes that hang on data, and bodies

    def fresh(self, suffix: str = "", kind: SymbolKind = "fresh") -> Dim:
        """A new size, named after the node's first result. A suffix tells several apart."""
        self.made_names = True
        return fresh_size(self._output_names, suffix, kind, self._names.owner)

    def body(self, name: str) -> Graph:
        position = self.operation.index_of(name)
        if position not in self.operation.bodies:
            raise Undecided
        return self.operation.bodies[position]

    def declared_inputs(self, body: str) -> list[tuple[str, Fact]]:
        return [(given.name, fact_of_type(given.type, self._names)) for given in self.body(body).inputs]

    def infer_body(self, name: str, inputs: Sequence[Fact], *, can_run: bool = True) -> Scope:
        """The last inference of a body is the one that is reported. One that cannot run sees no outer shapes."""
        self.body(name)
        return self._infer_body(self.operation.index_of(name) or 0, inputs, can_run)


def fresh_size(output_names: Sequence[str], suffix: str, kind: SymbolKind, owner: str) -> Dim:
    result = next(filter(None, output_names), "")
    readable = re.sub(r"[^A-Za-z0-9\x80-\U0010ffff]+", "_", result).strip("_")
    return dims.symbol("_".join(filter(None, ("n", readable, suffix))), kind, f"{owner}/{result}")


def plainer(left: Dim, right: Dim) -> Dim:
    """Returns the one that says more, of two sizes that are equal whenever the node runs."""
    return min(
        left, right, key=lambda d: (d is UNKNOWN, not dim_text.is_nameable(d), not isinstance(d, int), size_of(d))
    )
