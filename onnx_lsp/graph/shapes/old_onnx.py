"""Nodes that the installed onnx is too old to judge. What its schemas refuse, a later version may allow."""

from __future__ import annotations

import onnx

from onnx_lsp.graph.shapes import registry
from onnx_lsp.graph.shapes.facts import ANYTHING
from onnx_lsp.graph.shapes.problems import Problem
from onnx_lsp.graph.shapes.scope import Outcome
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Opsets, Schema
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.text.syntax.tree import Callee

_OF_SCHEMAS = frozenset(
    (
        *("unknown-operator", "operator-not-in-opset", "wrong-arity", "type-mismatch"),
        *("unknown-attribute", "missing-attribute", "attribute-type", "attribute-value"),
    )
)
_LATER_ELEMENTS = frozenset(
    name for name, code in ELEMENT_TYPES.items() if code not in onnx.TensorProto.DataType.values()
)


def later_opset(domain: str, opsets: Opsets | None) -> int | None:
    """The imported opset, if the installed onnx does not know it."""
    imported, newest = (opsets or {}).get(domain), schemas.newest_opset(domain)
    return imported if imported and newest and imported > newest else None


def is_later(schema: Schema) -> bool:
    """Whether it is one of a later onnx, that onnxruntime brought along."""
    return later_opset(schema.domain, {schema.domain: schema.since}) is not None


def excused(outcome: Outcome, callee: Callee, opsets: Opsets | None) -> Outcome:
    """With one problem that names the cause, in place of errors that may be none."""
    refusal = next((each for each in outcome.problems if each.is_error and each.code in _OF_SCHEMAS), None)
    if refusal is None:
        return outcome
    installed, opset = f"onnx {onnx.__version__}", later_opset(callee.domain, opsets)
    is_new = refusal.code == "unknown-operator" and registry.rule_for(callee.domain, callee.name)
    if is_new and opsets is not None and not opset:
        message = f"`{callee}` came with a later opset than the import, and than {installed} knows"
        problem = Problem("operator-not-in-opset", message)
    elif is_new:
        problem = _unchecked(f"`{callee}` is newer than {installed}")
    elif opsets is None and (element := _later_element(outcome)):
        problem = _unchecked(f"`{element}` is newer than {installed}")
    elif opset:
        problem = _unchecked(
            f"{installed} does not know opset {opset}",
            f". At its newest, {refusal.message}",
        )
    else:
        return outcome
    others = (each for each in outcome.problems if each.code not in _OF_SCHEMAS)
    return Outcome((ANYTHING,) * len(outcome.outputs), outcome.inputs, (problem, *others))


def _unchecked(cause: str, more: str = "") -> Problem:
    return Problem("unknown-version", f"{cause}; upgrade onnx to have this node checked{more}", is_error=False)


def _later_element(outcome: Outcome) -> str | None:
    facts = (*outcome.inputs, *outcome.outputs)
    return next((fact.element for fact in facts if fact and fact.element in _LATER_ELEMENTS), None)
