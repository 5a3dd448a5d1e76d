"""Attributes that became operands in some opset, moved one way or the other."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, LostAttribute, Node, Value
from onnx_lsp.graph.shapes.facts import Fact, tensor
from onnx_lsp.text.spec.schemas import Schema

# Where the operand has another name than the attribute had.
_RENAMED = {("Pad", "value"): "constant_value", ("TopK", "k"): "K"}


def operand_for(schema: Schema, attribute: str) -> int | None:
    name = _RENAMED.get((schema.name, attribute), attribute)
    return next((position for position, parameter in enumerate(schema.inputs) if parameter.name == name), None)


def fact_of(node: Node, position: int) -> Fact | None:
    """Returns what is known of an operand, or None if it is omitted."""
    return value.type if (value := node.operand(position)) else None


def constant_for(node: Node, role: str, element: str, numbers: Any) -> Value:
    """Adds a Constant before the node, which is named after its role there. A tuple gives a vector."""
    value = Builder.before(node).literal(
        element, numbers, f"{node.results[0] if node.results else node.operator}_{role}"
    )
    is_vector = isinstance(numbers, tuple)
    value.type = tensor((len(numbers),) if is_vector else (), numbers if is_vector else (numbers,), element)
    return value


def to_operand(node: Node, schema: Schema, attribute: str) -> None:
    position, numbers = operand_for(schema, attribute), node.attribute(attribute)
    assert position is not None
    parameter, data = schema.inputs[position], fact_of(node, 0)
    if position and parameter.constraint == schema.inputs[0].constraint:
        element = data.element if data else ""
    else:
        wanted = ("float", "int64") if isinstance(numbers, float) else ("int64", "int32", "float", "bool")
        element = next((name for name in wanted if f"tensor({name})" in parameter.types), "")
    if not element:
        raise OnnxLspError(f"the element type for `{parameter.name}` is not known")
    is_vector = schema.name == "TopK" or (attribute == "axes" and not isinstance(numbers, tuple))
    value = constant_for(node, parameter.name, element, (numbers,) if is_vector else numbers)
    assert value.producer
    value.producer.heirlooms = (LostAttribute(node.origin, attribute),) if node.at >= 0 else ()
    del node.attributes[attribute]
    node.set_operand(position, value)


def to_attribute(node: Node, position: int, schema: Schema, attribute: str) -> None:
    """`schema` is the version that has the attribute. A constant that only the node read goes."""
    if (fact := fact_of(node, position)) is None:
        return
    values, operand = [value for value in fact.contents or () if isinstance(value, int | float)], node.inputs[position]
    kind = schema.attributes[attribute].kind
    if fact.contents is None or len(values) < len(fact.contents) or (len(values) != 1 and not kind.endswith("s")):
        raise OnnxLspError(f"`{attribute}` must be an attribute, and `{operand}` is no constant")
    numbers = tuple(map(float if kind.startswith("float") else int, values))
    with np.errstate(over="ignore"):
        stored = np.array(numbers, np.float32).tolist() if kind.startswith("float") else values
    if not np.array_equal(stored, values, equal_nan=True):
        raise OnnxLspError(f"`{attribute}` must be an attribute, which would round `{operand}` to float")
    node.attributes[attribute] = numbers if kind.endswith("s") else numbers[0]
    node.set_operand(position, OMITTED)
    node.graph.prune([operand], heir=node)
