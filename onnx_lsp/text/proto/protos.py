"""Syntax to protobuf, exactly as onnx.parser would give it. The tree must have no syntax errors."""

from __future__ import annotations

import onnx
from google.protobuf.message import DecodeError

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.text.spec.tensors import tensor_to_proto
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.text.syntax.tree import (
    Attribute,
    Declaration,
    Graph,
    Header,
    Layout,
    Node,
    Operation,
    Reference,
    Tensor,
    Tree,
    TypeExpr,
)

_SAFE_DEPTH = 16  # of bodies; each takes three of protobuf's 100 levels, and its types take some more


def model_to_proto(tree: Tree) -> onnx.ModelProto:
    """Raises OnnxLspError for a text that nests deeper than protobuf reads, since nothing could load that model."""
    model, depth = onnx.ModelProto(), max((graph.depth for graph in tree.graphs), default=0)
    try:
        if tree.main is not None:
            _fill_header(model, tree.main.header)
            model.graph.CopyFrom(graph_to_proto(tree.main))
        model.functions.extend(map(function_to_proto, tree.functions))
        if depth > _SAFE_DEPTH:  # each part may fit where the whole does not
            onnx.ModelProto.FromString(model.SerializeToString())
    except DecodeError:
        raise OnnxLspError(
            "the model is nested too deeply for protobuf, which reads 31 bodies inside each other; "
            "it can only be kept as ONNX text, and no runtime loads it"
        ) from None
    return model


def graph_to_proto(graph: Graph) -> onnx.GraphProto:
    proto = onnx.GraphProto(name=graph.name)
    proto.input.extend(map(declaration_to_proto, graph.inputs))
    proto.output.extend(map(declaration_to_proto, graph.outputs))
    proto.initializer.extend(tensor_to_proto(v.tensor) for v in (*graph.inputs, *graph.values) if v.tensor)
    proto.value_info.extend(declaration_to_proto(value) for value in graph.values if not value.tensor)
    forms: dict[Operation, bytes] = {}  # repeated layers share their operations
    for node in graph.nodes:
        if isinstance(node.placement, Layout) or node.operation.bodies:
            proto.node.append(node_to_proto(node))
            continue
        if (form := forms.get(node.operation)) is None:
            bare = node_to_proto(node)
            for field in ("name", "input", "output"):
                bare.ClearField(field)
            form = forms[node.operation] = bare.SerializeToString()
        proto.node.add(name=node.label, input=node.inputs, output=node.outputs).MergeFromString(form)
    return proto


def function_to_proto(function: Graph) -> onnx.FunctionProto:
    proto = onnx.FunctionProto(name=function.name)
    _fill_header(proto, function.header)
    for attribute in function.attributes:
        if attribute.values or attribute.is_list:
            proto.attribute_proto.append(attribute_to_proto(attribute))
        else:
            proto.attribute.append(attribute.name)
    proto.input.extend(given.name for given in function.inputs)
    proto.output.extend(result.name for result in function.outputs)
    typed = [parameter for parameter in (*function.inputs, *function.outputs) if parameter.type]
    proto.value_info.extend(map(declaration_to_proto, (*typed, *function.values)))
    proto.node.extend(map(node_to_proto, function.nodes))
    return proto


def _fill_header(proto: onnx.ModelProto | onnx.FunctionProto, header: Header | None) -> None:
    for entry in header.entries if header else ():
        if not isinstance(entry.value, tuple):
            setattr(proto, entry.key, entry.value)
        elif entry.key == "opset_import":
            proto.opset_import.extend(onnx.OperatorSetIdProto(domain=p.key, version=int(p.value)) for p in entry.value)
        else:
            proto.metadata_props.extend(onnx.StringStringEntryProto(key=p.key, value=str(p.value)) for p in entry.value)


def node_to_proto(node: Node) -> onnx.NodeProto:
    domain, name, overload = node.operation.callee
    proto = onnx.NodeProto(name=node.label, domain=domain, op_type=name, overload=overload or None)
    layout = node.placement
    if isinstance(layout, Layout) and layout.callee and layout.operator and layout.callee.end > layout.operator.end:
        proto.overload = overload  # it is written, even if as ""
    proto.input.extend(node.inputs)
    proto.output.extend(node.outputs)
    proto.attribute.extend(map(attribute_to_proto, node.operation.attributes))
    return proto


def attribute_to_proto(attribute: Attribute) -> onnx.AttributeProto:
    proto = onnx.AttributeProto(name=attribute.name, type=attribute.kind.upper() or None)
    for value in attribute.values:
        if attribute.is_list:  # onnx.parser drops anything else from a list
            if isinstance(value, str):
                proto.strings.append(value.encode(errors="replace"))
            elif isinstance(value, float):
                proto.floats.append(value)
            elif isinstance(value, int):
                proto.ints.append(value)
            continue
        match value:
            case Reference():
                proto.ref_attr_name = value.name
            case str():
                proto.s = value.encode(errors="replace")
            case float():
                proto.f = value
            case int():
                proto.i = value
            case Tensor():
                proto.t.CopyFrom(tensor_to_proto(value))
            case TypeExpr():
                proto.tp.CopyFrom(type_to_proto(value))
            case Graph():
                proto.g.CopyFrom(graph_to_proto(value))
    return proto


def declaration_to_proto(declaration: Declaration) -> onnx.ValueInfoProto:
    type_ = type_to_proto(declaration.type) if declaration.type else None
    return onnx.ValueInfoProto(name=declaration.name, type=type_)


def type_to_proto(type_: TypeExpr) -> onnx.TypeProto:
    element = ELEMENT_TYPES.get(type_.element) or None
    inner = type_to_proto(type_.inner) if type_.inner else None
    shape = None if type_.dims is None else onnx.TensorShapeProto(dim=map(_dim_to_proto, type_.dims))
    match type_.kind:
        case "tensor":
            return onnx.TypeProto(tensor_type=onnx.TypeProto.Tensor(elem_type=element, shape=shape))
        case "sparse_tensor":
            return onnx.TypeProto(sparse_tensor_type=onnx.TypeProto.SparseTensor(elem_type=element, shape=shape))
        case "seq":
            return onnx.TypeProto(sequence_type=onnx.TypeProto.Sequence(elem_type=inner))
        case "optional":
            return onnx.TypeProto(optional_type=onnx.TypeProto.Optional(elem_type=inner))
        case "map":
            return onnx.TypeProto(map_type=onnx.TypeProto.Map(key_type=element, value_type=inner))
    return onnx.TypeProto(opaque_type=onnx.TypeProto.Opaque(domain=type_.opaque[0], name=type_.opaque[1]))


def _dim_to_proto(dim: int | str | None) -> onnx.TensorShapeProto.Dimension:
    if isinstance(dim, str):
        return onnx.TensorShapeProto.Dimension(dim_param=dim)
    return onnx.TensorShapeProto.Dimension(dim_value=dim)
