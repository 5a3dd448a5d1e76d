"""Attributes that became operands in some opset, moved one way or the other."""

from __future__ import annotations

import numpy as np

from onnx_lsp.editing.drafts import NodeDraft
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.spec.schemas import Schema

# Where the operand has another name than the attribute had.
_RENAMED = {("Pad", "value"): "constant_value", ("TopK", "k"): "K"}


def operand_for(schema: Schema, attribute: str) -> int | None:
    name = _RENAMED.get((schema.name, attribute), attribute)
    return next((position for position, parameter in enumerate(schema.inputs) if parameter.name == name), None)


def to_operand(draft: NodeDraft, schema: Schema, attribute: str) -> None:
    position, value = operand_for(schema, attribute), draft.value(attribute)
    assert position is not None
    parameter, data = schema.inputs[position], draft.operand(0)
    if position and parameter.constraint == schema.inputs[0].constraint:
        element = data.element if data else ""
    else:
        wanted = ("float", "int64") if isinstance(value, float) else ("int64", "int32", "float", "bool")
        element = next((name for name in wanted if f"tensor({name})" in parameter.types), "")
    if not element:
        raise OnnxLspError(f"the element type for `{parameter.name}` is not known")
    is_vector = schema.name == "TopK" or (attribute == "axes" and not isinstance(value, tuple))
    del draft.attributes[attribute]
    draft.set_operand(
        position, draft.constant(parameter.name, element, (value,) if is_vector else value, in_place_of=attribute)
    )


def to_attribute(draft: NodeDraft, position: int, schema: Schema, attribute: str) -> None:
    """`schema` is the version that has the attribute."""
    if (fact := draft.operand(position)) is None:
        return
    values = [value for value in fact.contents or () if isinstance(value, int | float)]
    kind = schema.attributes[attribute].kind
    if fact.contents is None or len(values) < len(fact.contents) or (len(values) != 1 and not kind.endswith("s")):
        raise OnnxLspError(f"`{attribute}` must be an attribute, and `{draft.inputs[position]}` is no constant")
    numbers = tuple(map(float if kind.startswith("float") else int, values))
    with np.errstate(over="ignore"):
        if kind.startswith("float") and not np.array_equal(
            np.array(numbers, np.float32).tolist(), values, equal_nan=True
        ):
            raise OnnxLspError(
                f"`{attribute}` must be an attribute, which would round `{draft.inputs[position]}` to float"
            )
    draft.attributes[attribute] = numbers if kind.endswith("s") else numbers[0]
    draft.set_operand(position, "")
