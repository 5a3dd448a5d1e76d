"""What a body is given, so that it can be looked into like a graph of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_lsp.running.regions.terms import Kind, Node, Term
from onnx_lsp.running.regions.values import MISSING, Values
from onnx_lsp.running.runtimes.tasks import Form


def is_entered(node: Node, body: str, values: Values) -> bool | None:
    """Says whether the sample makes a node run that body. None means that this cannot be told."""
    deciding = node.operands[: {"If": 1, "Loop": 2}.get(node.proto.op_type, 0)]
    known = values.of([term for term in deciding if term])
    if not node.is_known or not all(isinstance(value, np.ndarray) and value.size == 1 for value in known):
        return None
    if not values.unreal.isdisjoint(term.resolved for term in deciding if term):
        return None
    return all(value.item() > 0 for value in known) == (body != "else_branch")


def first_turn(node: Node, body: str, values: Values) -> list[Term]:
    """Returns a term for each input of the body, which both models share. Its value is that of an early turn."""
    inputs = node.bodies[body].input
    forms = node.side.outline.body_forms.get((node.offset, body)) or [Form()] * len(inputs)
    leaves = [node.side.leaf(given.name, Kind.DATA, form) for given, form in zip(inputs, forms, strict=True)]
    operands = [values.of([term])[0] if term else None for term in node.operands] if inputs else []
    passed = _passed(node, operands, forms)
    for leaf, given, value in zip(leaves, inputs, (*passed, *[MISSING] * len(inputs)), strict=False):
        # A list that a loop fills starts out empty.
        if value is MISSING or (isinstance(value, np.ndarray) and not value.size):
            value = value if (made_up := values.stand_in(leaf, value)) is MISSING else made_up
        values.given[leaf], leaf.is_shared = value, True
        leaf.type = given.type if given.type.WhichOneof("value") not in (None, "tensor_type") else None
    if not values.unreal.isdisjoint(node.reads):
        values.unreal.update(leaves)
    return leaves


def _passed(node: Node, operands: list[Any], forms: list[Form]) -> list[Any]:
    if not operands or any(value is MISSING for value in operands):
        return []
    if node.proto.op_type == "Loop" and len(forms) >= 2:
        # The second turn's number, since an index of 0 looks like a constant.
        turn = int(operands[0] is None or operands[0].item(0) > 1)
        return [np.full(forms[0].shape or (), turn), np.full(forms[1].shape or (), True), *operands[2:]]
    if node.proto.op_type == "SequenceMap":
        return [(value[0] if value else MISSING) if isinstance(value, list) else value for value in operands]
    if node.proto.op_type == "Scan" and len(operands) == len(forms):
        attributes = {each.name: each for each in node.proto.attribute}
        count = len(operands) - attributes["num_scan_inputs"].i
        axes = attributes["scan_input_axes"].ints if "scan_input_axes" in attributes else [0] * len(operands)
        scanned = zip(operands[count:], axes, strict=False)
        return [*operands[:count], *(np.asarray(v.take(0, axis)) if v.size else MISSING for v, axis in scanned)]
    return []
