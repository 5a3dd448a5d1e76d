"""What many fused operators need of their operands."""

from __future__ import annotations

from onnx_lsp.graph.shapes import dims, operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.problems import Blame

PER_FEATURE = "one value for each feature"
PER_CHANNEL = "one value for each channel"


def fits(shape: Shape, wanted: Shape) -> bool:
    """Whether the two may be equal."""
    return len(shape) == len(wanted) and not any(map(dims.differ, shape, wanted))


def one_shape_of(node: Call, operand: int, *options: Shape, meaning: str) -> None:
    if (shape := node.maybe_shape(operand)) is None:
        return
    possible = [option for option in dict.fromkeys(options) if fits(shape, option)]
    if not possible:
        shapes = " or ".join(dict.fromkeys(map(operands.bracketed, options)))
        node.fail(operands.needs(node, operand, f"have shape {shapes} ({meaning})"), operand)
    if len(possible) == 1:
        operands.require_shape(node, operand, possible[0], meaning)


def elements(node: Call, operand: int, count: Dim, meaning: str) -> None:
    """For an operand that is read flat."""
    if (shape := node.maybe_shape(operand)) is not None:
        message = operands.needs(node, operand, f"hold {show(count)} {'value' if count == 1 else 'values'} ({meaning})")
        node.require(Condition("equal", dims.product(shape), count), message, operand)


def one_value(node: Call, *chosen: int) -> None:
    for operand in chosen:
        one_shape_of(node, operand, (), (1,), meaning="one value for the whole tensor")


def scalars(node: Call, *chosen: int) -> None:
    for operand in chosen:
        operands.scalar(node, operand, leeway="none")


def one_or_each(node: Call, operand: int, count: Dim, each: str) -> None:
    one_shape_of(node, operand, (), (1,), (count,), meaning=f"one value, or one for each {each}")


def given(node: Call, *chosen: int, reason: str, blame: tuple[Blame, ...] = ()) -> None:
    for operand in chosen:
        if not node.has(operand):
            node.fail(f"{reason}, {node.operator} needs {node.role(operand)}", *blame, code="wrong-arity")


def together(node: Call, *chosen: int) -> None:
    if (first := next(filter(node.has, chosen), None)) is not None:
        given(node, *chosen, reason=f"with {node.name(first)}", blame=(first,))


def block_size(node: Call, name: str = "block_size") -> int:
    size = operands.at_least(node, name, 16)
    if size & (size - 1):
        node.fail(f"`{name}` of {node.operator} must be a power of 2, not {size}", name, code="attribute-value")
    return size


def option(node: Call, name: str, *options: str) -> str:
    value: str = node.attribute(name)
    if value not in options:
        listed = ", ".join(f'"{each}"' for each in options)
        node.fail(f'`{name}` of {node.operator} takes {listed}, not "{value}"', name, code="attribute-value")
    return value


def sequence_count(node: Call, operand: int) -> Dim:
    """The operand holds where each of several packed sequences starts, and where the last one ends."""
    (bounds,) = node.shape(operand, rank=1)
    if bounds is UNKNOWN:
        return bounds
    node.require_at_most(2, bounds, operands.needs(node, operand, "hold the start and the end of a sequence"), operand)
    return bounds - 1


def packed_batch(node: Call, operand: int, tokens: Dim) -> Dim:
    """Counts the sequences as `sequence_count` does, where they must cover all tokens."""
    batch, bounds = sequence_count(node, operand), operands.entries(node, operand)
    if bounds and (dims.differ(bounds[0], 0) or dims.differ(bounds[-1], tokens)):
        message = f"{node.name(operand)} must run from 0 to {show(tokens)}, the number of tokens"
        node.fail(f"{message}, but runs from {show(bounds[0])} to {show(bounds[-1])}", operand, code="operand-value")
    return batch
