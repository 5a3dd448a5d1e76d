"""The optimisers and the gradient of ai.onnx.preview.training."""

from __future__ import annotations

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, tensor
from onnx_lsp.graph.shapes.registry import operator

_TRAINING = "ai.onnx.preview.training"


@operator("Adagrad", "Momentum", "Adam", domain=_TRAINING)
def optimizer(node: Call) -> list[Fact]:
    """After the rate and the step come the tensors, then their gradients, then each kind of state."""
    operands.require_all_given(node)
    operands.scalar(node, 0)
    operands.scalar(node, 1)
    kinds = 4 if node.operator == "Adam" else 3
    count, surplus = divmod(len(node.inputs) - 2, kinds)
    if surplus or node.output_count != count * (kinds - 1):
        message = f"{node.operator} takes {kinds} operands and gives {kinds - 1} results for each optimised tensor"
        node.fail(message, code="wrong-arity")
    updated = map(node.fact, (*range(2, 2 + count), *range(2 + 2 * count, len(node.inputs))))
    return [tensor(fact.shape, element=fact.element) for fact in updated]


@operator("Gradient", domain=_TRAINING)
def gradient(node: Call) -> list[Fact]:
    variables = node.attribute("xs")
    if len(node.inputs) != len(variables) + len(node.attribute("zs", ())):
        node.fail("Gradient needs an operand for each name in `xs` and `zs`", "xs", code="wrong-arity")
    facts = map(node.fact, range(len(variables)))
    return [tensor(fact.shape, element=fact.element) if fact.kind else ANYTHING for fact in facts]
