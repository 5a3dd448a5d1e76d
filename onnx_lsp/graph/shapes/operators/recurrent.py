"""RNN, GRU and LSTM."""

from __future__ import annotations

from onnx_lsp.graph.shapes import operands
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.registry import operator

_GATES_AND_ACTIVATIONS = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3), "DynamicQuantizeLSTM": (4, 3)}


def _require_quantized_weights(node: Call, directions: int, features: Dim, hidden: Dim) -> None:
    for weights, scale, rows in ((1, 8, features), (2, 10, hidden)):
        operands.require_shape(node, weights, (directions, rows, 4 * hidden), "directions, rows, gates")
        for operand in (scale, scale + 1):
            wanted = (directions, 4 * hidden) if node.fact(operand).rank == 2 else (directions,)
            operands.require_shape(node, operand, wanted, "one value for each direction, or for each column")


@operator("RNN", "GRU", "LSTM")
@operator("DynamicQuantizeLSTM", domain="com.microsoft")
def recurrent(node: Call) -> list[Shape]:
    gates, activations = _GATES_AND_ACTIVATIONS[node.operator]
    directions = 2 if node.attribute("direction") == "bidirectional" else 1
    named = node.attribute("activations") if node.has_attribute("activations") else None
    if named is not None and not (node.operator == "RNN" and len(named) == 2):  # as its default is
        operands.require_length(node, named, activations * directions, "activations", f"{activations} a direction")
    batch_first = operands.one_of(node, "layout")
    steps, batch, features = node.shape(0, rank=3)
    if batch_first:
        steps, batch = batch, steps
    hidden: Dim = operands.at_least(node, "hidden_size", 1) if node.has_attribute("hidden_size") else UNKNOWN
    if hidden is UNKNOWN:
        node.warn(f"onnxruntime does not load {node.operator} without `hidden_size`")
    if node.operator == "DynamicQuantizeLSTM":
        _require_quantized_weights(node, directions, features, hidden)
    else:
        hidden = operands.require_shape(node, 2, (directions, gates * hidden, hidden), "directions, gates, state")[2]
        operands.require_shape(node, 2, (directions, gates * hidden, hidden), "directions, gates, state")
        operands.require_shape(node, 1, (directions, gates * hidden, features), "directions, gates, features")
    operands.require_shape(node, 3, (directions, 2 * gates * hidden), "directions, two biases for each gate")
    operands.require_shape(node, 4, (batch,), "a length for each sequence")
    operands.require_lengths(node, 4, steps)
    state = (batch, directions, hidden) if batch_first else (directions, batch, hidden)
    operands.require_shape(node, 5, state)
    operands.require_shape(node, 6, state)
    operands.require_shape(node, 7, (directions, 3 * hidden), "directions, three peepholes")
    return [(batch, steps, directions, hidden) if batch_first else (steps, *state), state, state]
