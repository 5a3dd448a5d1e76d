"""Tells what a case still has of the user's. It looks at the result itself, and not at what was done to it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import onnx
from google.protobuf.message import Message

from onnx_lsp.running.reducing.cases import Case, graphs_in, holds_sizes, is_a_constant, nodes_in

FOR_PEOPLE = (
    *("doc_string", "metadata_props", "producer_name", "producer_version", "model_version", "denotation"),
    *("quantization_annotation", "training_info", "configuration", "device_configurations"),
)
_NAMES = ("name", "input", "output", "dim_param")
_OUR_NAME = re.compile(r"|graph|[xywvd][0-9]+")
_LONGEST_SETTING = 10  # elements of an attribute; a longer one holds weights, as those of a tree or a scaler do
_A_MODE = re.compile(rb"\w{0,24}")  # any other text may be a path, or a whole compiled model


def fields_in(message: Message) -> Iterator[tuple[Message, str, Any]]:
    """Yields each field that is set, at any depth, with the message that has it."""
    for each, value in message.ListFields():
        yield message, each.name, value
        for inner in ([value] if isinstance(value, Message) else value) if each.message_type else ():
            yield from fields_in(inner)


def _fields_of(case: Case) -> Iterator[tuple[Message, str, Any]]:
    return (found for side in (case, case.reference) if side for found in fields_in(side.model))


def has_metadata(case: Case) -> bool:
    return any(field in FOR_PEOPLE and value for _, field, value in _fields_of(case))


def has_names(case: Case) -> bool:
    """The names of operators and of their attributes do not count."""
    named = (
        v for owner, field, v in _fields_of(case) if field in _NAMES and not isinstance(owner, onnx.AttributeProto)
    )
    names = (name for value in named for name in ([value] if isinstance(value, str | bytes) else value))
    return any(not isinstance(name, Message) and not _OUR_NAME.fullmatch(str(name)) for name in names)


def users_numbers(case: Case) -> list[str]:
    """Returns the names of the inputs and weights that still hold them, and of the nodes' results and functions."""
    weights = (n for n, tensors in case.tensors().items() if n in case.private or not all(map(holds_sizes, tensors)))
    names = [name for name in (*case.feeds, *weights) if name not in case.made_up]
    names += (each.values.name for graph in graphs_in(case.model.graph) for each in graph.sparse_initializer)
    own = (node for node in nodes_in(case.model.graph) if not is_a_constant(node))
    for node in (*own, *(node for function in case.model.functions for node in nodes_in(function))):
        names += node.output[:1] if any(_holds_weights(node, each) for each in node.attribute) else ()
    constant = onnx.NodeProto(op_type="Constant")  # which a function's default may become
    names += (f.name for f in case.model.functions if any(_holds_weights(constant, e) for e in f.attribute_proto))
    return list(dict.fromkeys((*names, *(users_numbers(case.reference) if case.reference else ()))))


def _holds_weights(node: onnx.NodeProto, attribute: onnx.AttributeProto) -> bool:
    if attribute.HasField("t"):
        return not holds_sizes(attribute.t) and node.op_type != "ConstantOfShape"
    has_numbers = attribute.floats or attribute.strings or attribute.HasField("f") or attribute.HasField("s")
    if has_numbers and (node.domain == "ai.onnx.ml" or node.op_type == "Constant"):
        return True
    if node.op_type != "Einsum" and not all(map(_A_MODE.fullmatch, (attribute.s, *attribute.strings))):
        return True
    longest = max(len(attribute.floats), len(attribute.ints), len(attribute.strings))
    return bool(attribute.tensors) or attribute.HasField("sparse_tensor") or longest > _LONGEST_SETTING
