"""Spells a node out as the function by which onnx's schema defines its operator."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import OMITTED, Node, Value
from onnx_lsp.graph.rewriting.rules import Match, Refusal
from onnx_lsp.passes.steps.expand.spelling import AnyOpsetBuilder
from onnx_lsp.text.proto.protos import attribute_to_proto
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.text.syntax.tree import Callee

_OF_AXES = {"axes", "noop_with_empty_axes"}  # the attributes that changed when `axes` became an operand
_ARRAY_TYPES = {"value_float": np.float32, "value_floats": np.float32, "value_int": np.int64, "value_ints": np.int64}


def _defining_schemas(operator: str, opset: int) -> Iterator[onnx.defs.OpSchema]:
    """Yields the versions that have a function, from the one in force on. Many got theirs only later."""
    if (first := schemas.find("", operator, opset)) is None or first.runtime_only:
        return
    for later in (each for each in schemas.history("", operator) if each.since >= first.since):
        is_alike = first.attributes.keys() ^ later.attributes.keys() <= _OF_AXES and not later.runtime_only
        if is_alike and _function_opsets(schema := onnx.defs.get_schema(operator, later.since)):
            yield schema


def _function_opsets(schema: Any) -> list[int]:
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def has_a_definition(operator: str, opset: int) -> bool:
    return any(True for _ in _defining_schemas(operator, opset))


def by_definition(match: Match, graph: Builder) -> list[Value] | Refusal:
    """Returns the results of new nodes that do what the node does."""
    node, opset = match.node, graph.graph.opset
    usage = traits.Usage(node.attributes, node.outputs, [each.fact if each else None for each in node.inputs])
    schema = next(_defining_schemas(node.operator, opset), None)
    if schema is None or len({traits.edition_of(node.operator, v, usage) for v in (opset, schema.since_version)}) > 1:
        return Refusal(f"onnx does not define it by other operators at opset {opset}")
    if node.operator == "Shrink" and "int" in node.input.fact.element:
        return Refusal("its definition would cut the attributes to integers")
    written_at = min(_function_opsets(schema), key=lambda version: abs(version - opset))
    function = _function_for(node, schema, written_at)
    if not function.node:
        return Refusal("onnx has no definition for these operands and attributes")
    given = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    given |= {each.name: attribute_to_proto(each) for each in node.operation.attributes}
    values = {"": OMITTED} | {name: node.operand(at) for at, name in enumerate(function.input)}
    if "axes" in node.attributes and "axes" in values:
        values["axes"] = graph.integers(node.attribute("axes"))
    writer = AnyOpsetBuilder(graph, written_at)
    try:
        for inner in function.node:
            operands, attributes = [values[name] for name in inner.input], _attributes_of(inner, given)
            names = [name and f"{node.results[0]}_{name}" for name in inner.output]
            values |= zip(inner.output, _added(writer, inner.op_type, operands, attributes, names), strict=True)
    except OnnxLspError as error:
        return Refusal(f"in its definition, {error}")
    return [values.get(name, OMITTED) for name in function.output]


def _function_for(node: Node, schema: Any, opset: int) -> onnx.FunctionProto:
    if opset in schema.function_opset_versions:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(opset))
    proto = onnx.helper.make_node(node.operator, [v.name for v in node.inputs], [v.name for v in node.outputs])
    proto.attribute.extend(map(attribute_to_proto, node.operation.attributes))
    types = [_type_of(each).SerializeToString() for each in node.inputs]
    build = schema.get_context_dependent_function_with_opset_version
    return onnx.FunctionProto.FromString(build(opset, proto.SerializeToString(), types))


def _type_of(value: Value) -> onnx.TypeProto:
    sizes = value.fact.shape
    shape = None if sizes is None else [size if isinstance(size, int) else None for size in sizes]
    return onnx.helper.make_tensor_type_proto(ELEMENT_TYPES[value.fact.element], shape) if value else onnx.TypeProto()


def _attributes_of(inner: onnx.NodeProto, given: dict[str, onnx.AttributeProto]) -> dict[str, Any]:
    found = {}
    for each in inner.attribute:
        if each.HasField("g"):
            raise OnnxLspError(f"{inner.op_type} has a body")
        if (source := given.get(each.ref_attr_name) if each.ref_attr_name else each) is not None:
            value = onnx.helper.get_attribute_value(source)
            value = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
            found[each.name] = value.decode() if isinstance(value, bytes) else value
    return found


def _added(
    graph: Builder, operator: str, operands: list[Value], attributes: dict[str, Any], names: list[str]
) -> list[Value]:
    """Adds a node of a definition, and returns its results."""
    if operator == "Constant":
        ((name, numbers),) = attributes.items()
        return [graph.constant(np.asarray(numbers, _ARRAY_TYPES.get(name)), names[0])]
    if operator == "CastLike" and (to := ELEMENT_TYPES.get(operands[1].fact.element)):
        return [graph.Cast(operands[0], to=to, name=names[0])]
    results = [graph.graph.new_value(name) if name else OMITTED for name in names]
    graph.node(Callee("", operator), operands, results, attributes)
    return results
