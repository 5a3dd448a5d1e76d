"""Fixes for what inference reports about a node's operands and attributes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.model.handles import schema_at
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.lookup import FORMULAS
from onnx_lsp.graph.shapes.problems import AttributeName
from onnx_lsp.graph.shapes.signature import kind_problem
from onnx_lsp.lint.findings.finding import Fix, replacement
from onnx_lsp.lint.rules.node_problems import NodeProblem, remedy
from onnx_lsp.passes.steps.operator_versions import operands
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.spec.schemas import Parameter, Schema
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES, spell
from onnx_lsp.text.syntax.tree import Callee


@remedy("attribute-type")
def _respelt(occurrence: NodeProblem) -> Iterator[Fix]:
    """The same numbers, so nothing is guessed."""
    site, _, index, problem = occurrence
    if problem.suggestion:
        yield from replacement(occurrence.span, problem.suggestion, safe=True)
        return
    schema, operation = schema_at(site, index), occurrence.node.operation
    for position, attribute in enumerate(operation.attributes):
        if schema and problem.blame == (attribute.name,) and (wanted := schema.attributes.get(attribute.name)):
            unannotated = kind_problem("", replace(attribute, annotation=""), wanted.kind)
            if unannotated and unannotated.suggestion:
                span = Span(attribute.name_span.end, attribute.length).shifted(site.attribute_start(index, position))
                yield Fix.replacing(
                    f"Change to `{unannotated.suggestion}`", f" = {unannotated.suggestion}", span, safe=True
                )


@remedy("unknown-attribute", "ignored-attribute")
def _stray_attribute(occurrence: NodeProblem) -> Iterator[Fix]:
    blame, schema = occurrence.problem.blame[-1:], schema_at(occurrence.site, occurrence.at)
    if not blame or not isinstance(blame[0], AttributeName):
        return
    name = blame[0].name
    if schema and name in _movable(occurrence, schema):
        was_attribute = any(name in version.attributes for version in schemas.history(schema.domain, schema.name))
        yield Fix(f"Pass `{name}` as an operand", partial(_move_to_operands, occurrence, schema), was_attribute)
    yield from replacement(occurrence.span, occurrence.problem.suggestion and spell(occurrence.problem.suggestion))
    yield Fix(f"Remove `{name}`", lambda edit: occurrence.live_in(edit).attributes.__delitem__(name))


def _movable(occurrence: NodeProblem, schema: Schema) -> list[str]:
    given = occurrence.node.inputs
    return [
        attribute.name
        for attribute in occurrence.node.operation.attributes
        if attribute.name not in schema.attributes and attribute.reference is None
        if attribute.kind in ("int", "ints", "float", "floats")
        if (position := operands.operand_for(schema, attribute.name)) and not any(given[position : position + 1])
    ]


def _move_to_operands(occurrence: NodeProblem, schema: Schema, edit: Editor) -> None:
    node = occurrence.live_in(edit)
    for attribute in _movable(occurrence, schema):
        if attribute in node.attributes:  # each of them has a finding with this fix
            operands.to_operand(node, schema, attribute)


@remedy("wrong-arity")
def _early_operand(occurrence: NodeProblem) -> Iterator[Fix]:
    if (schema := schema_at(occurrence.site, occurrence.at)) and (moves := _still_attributes(occurrence, schema)):
        names = " and ".join(f"`{name}`" for name in moves.values())
        title = f"Write {names} as {'attributes' if len(moves) > 1 else 'an attribute'}"
        yield Fix(title, partial(_move_to_attributes, occurrence, schema))


def _still_attributes(occurrence: NodeProblem, schema: Schema) -> dict[int, str]:
    """By position, the surplus operands, if all are attributes at this opset."""
    surplus = range(schema.input_counts.stop - 1, len(occurrence.node.inputs))
    for newer in reversed(schemas.history(schema.domain, schema.name)):
        moves = {operands.operand_for(newer, name): name for name in schema.attributes if name not in newer.attributes}
        if newer.since > schema.since and all(position in moves for position in surplus):
            return {position: moves[position] for position in surplus if occurrence.node.inputs[position]}
    return {}


def _move_to_attributes(occurrence: NodeProblem, schema: Schema, edit: Editor) -> None:
    node = occurrence.live_in(edit)
    for position, name in _still_attributes(occurrence, schema).items():
        operands.to_attribute(node, position, schema, name)


@remedy("type-mismatch")
def _casts(occurrence: NodeProblem) -> Iterator[Fix]:
    inputs, schema = occurrence.outcome.inputs, schema_at(occurrence.site, occurrence.at)
    blamed = [blame for blame in reversed(occurrence.problem.blame) if isinstance(blame, int) and blame < len(inputs)]
    # Widening a whole number loses less than rounding a float.
    for position in sorted(blamed, key=lambda position: _is_float(inputs[position])):
        fact, parameter = inputs[position], schema and schema.input(position)
        if schema and parameter and fact and fact.kind == "tensor" and fact.element:
            peers = [other for i, other in enumerate(inputs) if _shares_type(schema.input(i), parameter) and other]
            if element := _cast_target(fact, parameter, peers):
                title = f"Cast `{occurrence.node.inputs[position]}` to {element}"
                yield Fix(title, partial(_insert_cast, occurrence, position, element))


def _is_float(fact: Fact | None) -> bool:
    return fact is not None and ("float" in fact.element or fact.element == "double")


def _shares_type(first: Parameter | None, second: Parameter) -> bool:
    return first is not None and first.constraint == second.constraint


def _cast_target(fact: Fact, parameter: Parameter, peers: list[Fact]) -> str | None:
    usual = ("float", "int64") if _is_float(fact) else ("int64", "float")
    options = (*(peer.element for peer in peers), *usual, *ELEMENT_TYPES)
    return next((name for name in options if name != fact.element and f"tensor({name})" in parameter.types), None)


def _insert_cast(occurrence: NodeProblem, position: int, element: str, edit: Editor) -> None:
    source = (node := occurrence.live_in(edit)).inputs[position]
    node.set_operand(position, Builder.before(node).Cast(source, name=f"{source}_{element}", to=ELEMENT_TYPES[element]))


@remedy("unknown-operator")
def _formula(occurrence: NodeProblem) -> Iterator[Fix]:
    node, formula = occurrence.node, FORMULAS.get(str(occurrence.node.operation.callee))
    if formula and len(node.inputs) == len(node.outputs) == 1 and _is_float(occurrence.outcome.inputs[0]):
        yield Fix(f"Change to `{formula}`", partial(_write_formula, occurrence, formula))


def _write_formula(occurrence: NodeProblem, formula: str, edit: Editor) -> None:
    node, (left, sign, right) = occurrence.live_in(edit), formula.split()
    graph, one = Builder.before(node), np.ones((), dtype_of(node.input.fact.element))
    node.set_inputs([graph.constant(one) if word == "1" else graph.value(word, node.input) for word in (left, right)])
    node.callee = Callee("", {"-": "Sub", "/": "Div"}[sign])


@remedy("missing-attribute")
def _split_count(occurrence: NodeProblem) -> Iterator[Fix]:
    schema = schema_at(occurrence.site, occurrence.at)
    if schema and (schema.domain, schema.name) == ("", "Split") and "num_outputs" in schema.attributes:
        count = len(occurrence.node.outputs)
        yield Fix(
            f"Add `num_outputs = {count}`",
            lambda edit: occurrence.live_in(edit).attributes.update(num_outputs=count),
        )
