"""Which values are the integer codes of a quantised tensor, and what they are called in float."""

from __future__ import annotations

import re

from onnx_lsp.graph import traits
from onnx_lsp.running.blame.observing import Coding
from onnx_lsp.text.syntax.tree import Graph

# The operand that holds the scale of the result. The zero point follows it.
_SCALE_OPERANDS = {
    "QuantizeLinear": 1,
    "QLinearConcat": 0,
    **dict.fromkeys(("QLinearAdd", "QLinearConv", "QLinearConvTranspose", "QLinearMatMul", "QLinearMul"), 6),
    **dict.fromkeys(("QGemm", "QLinearWhere"), 7),
    **dict.fromkeys(
        (
            f"QLinear{name}"
            for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid", "Softmax")
        ),
        3,
    ),
}
_KEEP_CODES = traits.MOVE_ELEMENTS | {"MaxPool", "Pad", "Resize", "Split"}
# What onnxruntime's quantisers add to the name of a float value.
_SUFFIX = re.compile(r"_(?:quantized|(?:Deq|Q)uantizeLinear_(?:Output|Input))(?:_\d+)?\Z")


def float_name(name: str) -> str:
    return _SUFFIX.sub("", name)


def codings_of(graph: Graph) -> dict[str, Coding]:
    codings = {}
    for node in graph.nodes:
        operator, inputs = node.operation.callee.name, (*node.inputs, "")
        if (position := _SCALE_OPERANDS.get(operator)) is not None and position + 1 < len(inputs) and inputs[position]:
            codings.update(dict.fromkeys(node.outputs[:1], Coding(inputs[position], inputs[position + 1])))
        elif operator in _KEEP_CODES and inputs[0] in codings:
            codings.update(dict.fromkeys(node.outputs if operator == "Split" else node.outputs[:1], codings[inputs[0]]))
    return codings


def is_quantised(graph: Graph) -> bool:
    names = {node.operation.callee.name for node in graph.nodes}
    return any("Quant" in name or "NBits" in name or name in _SCALE_OPERANDS for name in names)
