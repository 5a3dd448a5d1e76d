"""What a spelling is: a rule that writes one node with other operators, once for all opsets."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Refusal, Result, Rewrite, rewrite
from onnx_lsp.graph.shapes.facts import Shape, tensor
from onnx_lsp.passes.steps.operator_versions import versions
from onnx_lsp.passes.steps.simplify.knowledge import numbers_of
from onnx_lsp.text.spec.elements import element_of
from onnx_lsp.text.syntax.tree import Callee

WRITTEN_AT = 18


class AnyOpsetBuilder(Builder):
    """Takes nodes as one opset has them, and carries each to the graph's own. Raises OnnxLspError if it cannot."""

    __slots__ = ("_written_at",)

    def __init__(self, builder: Builder, written_at: int = WRITTEN_AT) -> None:
        for name in Builder.__slots__:
            setattr(self, name, getattr(builder, name))
        self._written_at = written_at

    def node(self, callee: Callee, operands: Any, results: Any, attributes: Any = None) -> Node:
        if any(isinstance(each, Value) and each and not each.fact.element for each in operands):
            raise OnnxLspError(f"the operand of its {callee} needs an operator that takes no such type at this opset")
        node = super().node(callee, operands, results, attributes)
        for value in node.inputs:  # a number may have to become an attribute
            if value.array is not None and value.array.ndim == 0 and value.array.dtype.kind == "f":
                value.type = tensor((), (float(value.array),), element_of(value.array))
        # An operand that becomes an attribute is pruned, but the spelling may need it again.
        held = [each for each in operands if isinstance(each, Value) and each and not each.is_pinned]
        try:
            for value in held:
                value.is_pinned = True
            for source, target in (
                () if callee.domain else versions.way_of(callee.name, self._written_at, self.graph.opset)
            ):
                versions.step(node, source, target)
        except OnnxLspError as error:
            raise OnnxLspError(f"it needs a {callee}, and {error}") from None
        finally:
            for value in held:
                value.is_pinned = False
        return node


def at_any_opset(function: Rewrite) -> Rewrite:
    """Lets a rule write its nodes as opset 18 has them, and refuse by raising OnnxLspError."""

    @wraps(function)
    def carried(match: Match, graph: Builder) -> Result:
        try:
            return function(match, AnyOpsetBuilder(graph))
        except OnnxLspError as error:
            return Refusal(str(error))

    return carried


def spelling(*patterns: str, example: str, group: str = "spelling") -> Callable[[Rewrite], Rewrite]:
    """Registers a way to write the pattern's one node. A rule of the group "approximation" needs a threshold."""
    return lambda function: rewrite(*patterns, example=example, group=group)(at_any_opset(function))


def floats(value: Value) -> Value:
    if "float" not in value.fact.element and value.fact.element != "double":
        raise OnnxLspError("that is known only for floats")
    return value


def rank_of(value: Value) -> int:
    if (rank := value.fact.rank) is None:
        raise OnnxLspError("the rank of its operand is not known")
    return rank


def fixed(sizes: Shape | None) -> list[int]:
    if sizes is None or not all(isinstance(size, int) for size in sizes):
        raise OnnxLspError("that needs fixed sizes, which `--dim` gives")
    return [size for size in sizes if isinstance(size, int)]


def size_of(value: Value, axis: int) -> int:
    return fixed(value.fact.shape and [value.fact.shape[axis]])[0]  # type: ignore[arg-type]


def numbers(node: Node, position: int, attribute: str = "") -> list[int]:
    """Returns the integers in an operand, or in the attribute that it once was. There are none if it is left out."""
    if (found := numbers_of(node, position, attribute)) is None and node.operand(position):
        raise OnnxLspError(f"`{node.inputs[position]}` is no constant")
    return found or []


def reshaped(graph: Builder, value: Value, sizes: Sequence[object]) -> Value:
    """Returns the value in a shape of which at most one size is free."""
    target = [size if isinstance(size, int) else -1 for size in sizes]
    if target.count(-1) > 1 or 0 in target:
        raise OnnxLspError("that needs fixed sizes, which `--dim` gives")
    return value if value.fact.shape == tuple(sizes) and -1 not in target else graph.Reshape(value, target)


def several(
    graph: Builder, operator: str, count: int, operands: Sequence[Any], attributes: Mapping[str, Any]
) -> list[Value]:
    """Adds a node with several results."""
    results = [graph.graph.new_value(f"{operands[0]}_{operator.lower()}") for _ in range(count)]
    graph.node(Callee("", operator), operands, results, attributes)
    return results
