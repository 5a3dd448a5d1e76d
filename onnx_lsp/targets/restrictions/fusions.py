"""Groups of nodes that a runtime tries to fuse, and fails on."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.shapes.problems import operand_name
from onnx_lsp.targets.restrictions.registry import Violation, restriction_in_place

_CLOSE = 1e-6


@restriction_in_place(
    "matmul-deep-bias", "Add", "fuses a MatMul and this {} into a Gemm, whose bias has two axes at most"
)
def deep_bias(node: NodeHandle) -> Violation | None:
    for at, bias in enumerate(node.inputs):
        product = node.inputs[1 - at].producer
        if product and product.operator == "MatMul" and (bias.type.rank or 0) > 2 and bias.is_constant:
            weights, sizes = product.inputs[1], bias.type.shape or ()
            is_a_row = math.prod(s for s in sizes if isinstance(s, int)) in (1, *(weights.type.shape or ())[-1:])
            if weights.is_constant and weights.type.rank == 2 and is_a_row:
                return Violation(f"{operand_name(at)} is {bias.type}", at, is_of_a_fusion=True)
    return None


@restriction_in_place(
    "quantised-gemm-bias", "Gemm", "fuses a quantised {} into one layer, which fails on a quantised bias"
)
def quantised_bias(node: NodeHandle) -> Violation | None:
    sources = [each.producer for each in node.inputs]
    operands = [len(each.syntax.inputs) if each and each.operator == "DequantizeLinear" else 0 for each in sources]
    is_fused = operands == [3, 3, 3] and [use.node.operator for use in node.output.uses] == ["QuantizeLinear"]
    return Violation(f"{operand_name(2)} is one", 2, is_of_a_fusion=True) if is_fused else None


def _chains(node: NodeHandle, operators: Sequence[str]) -> Iterator[list[NodeHandle]]:
    """Yields each run of nodes of these operators that ends in this one, and in which each reads the one before."""
    if node.operator != operators[-1]:
        return
    if len(operators) == 1:
        yield [node]
    for value in node.inputs if operators[1:] else ():
        if (producer := value.producer) and producer.site == node.site:
            yield from ([*chain, node] for chain in _chains(producer, operators[:-1]))


def _gelu(name: str, operators: str, operand: int, numbers: dict[int, float]) -> None:
    """The runtime matches the operators alone. It then reads one operand of some nodes, until a number is wrong."""
    side = ("first", "second")[operand]

    @restriction_in_place(name, "Mul", "crashes on a Gelu that is spelt out in another order than its own")
    def test(node: NodeHandle) -> Violation | None:
        for chain in _chains(node, operators.split()):
            for link, wanted in numbers.items():
                if not (value := chain[link].inputs[operand]).is_constant:
                    return Violation(
                        f"this ends one that lacks {wanted:.4g} as the {side} operand of its {chain[link].operator}",
                        is_of_a_fusion=True,
                    )
                if (held := value.constant) is None or not held.size or abs(held.flat[0] - wanted) > _CLOSE:
                    break
        return None


_gelu("gelu-erf-order", "Div Erf Add Mul Mul", 1, {0: math.sqrt(2), 2: 1, 4: 0.5})
_gelu(
    "gelu-tanh-order", "Mul Mul Mul Add Mul Tanh Add Mul Mul", 0, {2: 0.044715, 4: math.sqrt(2 / math.pi), 6: 1, 8: 0.5}
)
