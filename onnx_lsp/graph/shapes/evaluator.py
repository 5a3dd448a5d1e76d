"""What one operation does to the facts of its operands: find the callee, check the node, run the rule."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from onnx_lsp.graph.shapes import native, old_onnx, registry, signature, unreached
from onnx_lsp.graph.shapes.call import Call, Refused, Undecided
from onnx_lsp.graph.shapes.declared import Declarations, DimNames
from onnx_lsp.graph.shapes.doubts import with_doubts
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine, tensor
from onnx_lsp.graph.shapes.forward_pass import infer_scope
from onnx_lsp.graph.shapes.lookup import missing_operator
from onnx_lsp.graph.shapes.problems import Problem, Result
from onnx_lsp.graph.shapes.scope import Basis, Facts, Outcome, Pace, Round, Scope
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Opsets, Schema
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.tree import Callee, Graph, Node, Operation

_MEMO_ENTRIES = 50_000
_MEMO_NODE_LENGTH = 8192  # a longer node holds weights, which the memo must not keep alive
_log = logging.getLogger(__name__)

Inputs = tuple[Fact | None, ...]


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Evaluates the nodes of one graph with a header, and of the bodies in it."""

    opsets: Opsets | None  # None: any opset will do
    names: DimNames
    weights: Weights | None
    memo: dict[Any, Outcome]
    functions: Mapping[Callee, Graph]
    call_function: Callable[[Graph, Operation, Inputs, Sequence[str], str], Outcome]
    basis: Basis
    deaths: Counter[str]
    is_reached: bool = True

    def for_unreached_body(self) -> Evaluator:
        """It shares no outcome with nodes that can run."""
        basis = self.basis._replace(fixed=(self.basis.fixed, "unreached"))
        return replace(self, memo={}, basis=basis, is_reached=False) if self.is_reached else self

    def evaluate(self, node: Node, inputs: Inputs, visible: Facts, earlier: Outcome, pace: Pace) -> Outcome:
        operation = with_arguments(node.operation, self.basis)
        key = (operation, inputs, len(node.outputs) if all(node.outputs) else tuple(map(bool, node.outputs)))
        if known := self.memo.get(key):
            return known
        bodies = _Bodies(self, operation, visible, earlier, pace)
        shared = not operation.bodies and operation is node.operation and node.length < _MEMO_NODE_LENGTH
        unknown = (ANYTHING,) * len(node.outputs)
        try:
            if node.broken:
                outcome, shared = Outcome(unknown, inputs), False
            elif function := self._function(operation.callee):
                outcome = self.call_function(function, operation, inputs, node.outputs, self.names.owner)
                outcome = outcome if self.is_reached else unreached.call_of(outcome)
                outcome, shared = outcome.amended(outcome.outputs, self._import_problems(operation.callee)), False
            else:
                outcome, made_names = self._operator(node, operation, inputs, bodies)
                outcome, shared = old_onnx.excused(outcome, operation.callee, self.opsets), shared and not made_names
        except Exception as error:  # one rule's bug must not cost the other findings
            _log.debug("inference failed on %s", operation.callee, exc_info=True)
            message = f"onnx-lsp failed on this node, so it is not checked ({type(error).__name__}: {error})"
            outcome = Outcome(unknown, inputs, (Problem("not-checked", message, is_error=False),))
        outcome = with_doubts(operation, outcome, is_cautious=self.names.cautious)
        if operation.bodies:
            # A dropped reference shifts the positions of the attributes after it.
            scopes = dict(zip(node.operation.bodies, bodies.all(), strict=True))
            found = outcome.problems, outcome.conditions
            return Outcome(outcome.outputs, inputs, *found, scopes, outcome.callee, bodies.rounds)
        if shared:
            if len(self.memo) >= _MEMO_ENTRIES:
                self.memo.clear()
            self.memo[key] = outcome
        return outcome

    def _function(self, callee: Callee) -> Graph | None:
        """The local function that is called. A standard operator of that name wins, as it does for onnx."""
        function = self.functions.get(callee)
        return (
            function if function and not (callee.domain in schemas.STANDARD_DOMAINS and self._schemas(callee)) else None
        )

    def _schemas(self, callee: Callee) -> list[Schema]:
        """The schemas that the node may mean, newest first."""
        if self.opsets is None:
            return [schema for schema in schemas.history(callee.domain, callee.name) if not schema.deprecated]
        schema = schemas.find(callee.domain, callee.name, self.opsets.get(callee.domain))
        return [schema] if schema and not schema.deprecated else []

    def _import_problems(self, callee: Callee) -> list[Problem]:
        if self.opsets is None or callee.domain in self.opsets or callee.domain == "ai.onnx":
            return []
        return [Problem("missing-import", "")]

    def _operator(self, node: Node, operation: Operation, inputs: Inputs, bodies: _Bodies) -> tuple[Outcome, bool]:
        callee = operation.callee
        problems = self._import_problems(callee)
        candidates = self._schemas(callee)
        if problems and candidates:  # with no import, no opset is the wrong one
            candidates = replace(self, opsets=None)._schemas(callee)
        if not candidates:
            problems += missing_operator(callee, self.opsets, self.functions)
            return Outcome((ANYTHING,) * len(node.outputs), inputs, tuple(problems)), False
        attempts = []
        for schema in candidates:
            call = Call(schema, operation, inputs, node.outputs, self.names, self.weights, bodies.infer)
            call.version = old_onnx.later_opset(callee.domain, self.opsets) or call.version  # our rules may know it
            outputs = _run(call, node.outputs, self.deaths)
            attempts.append((call, outputs))
            if not any(problem.is_error for problem in call.problems):
                break
        call, outputs = min(attempts, key=lambda attempt: _distance(attempt[0].problems))
        if call.schema.runtime_only and not callee.domain and not old_onnx.is_later(call.schema):
            problems.append(Problem("runtime-operator", "", is_error=False))
        conditions = () if any(p.is_error for p in call.problems) else tuple(dict.fromkeys(call.conditions))
        problems += call.problems if self.is_reached else unreached.problems_of(call, self.deaths)
        return Outcome(outputs, inputs, tuple(problems), conditions), call.made_names


def with_arguments(operation: Operation, basis: Basis) -> Operation:
    """With each `@name` replaced by what the call passed, or dropped if it passed nothing."""
    if not operation.has_references or basis.arguments is None:
        return operation
    attributes = []
    for attribute in operation.attributes:
        if attribute.reference is None:
            attributes.append(attribute)
        elif passed := basis.arguments.get(attribute.reference):
            opaque = passed.body or passed.reference is not None
            attributes.append(attribute if opaque else replace(passed, name=attribute.name))
    return Operation(operation.callee, tuple(attributes))


def _distance(problems: Sequence[Problem]) -> tuple[int, int]:
    """How far a node is from fitting one version of its operator."""
    errors = [problem.code for problem in problems if problem.is_error]
    return sum(code in ("wrong-arity", "unknown-attribute", "missing-attribute") for code in errors), bool(errors)


def _run(call: Call, output_names: Sequence[str], deaths: Counter[str]) -> tuple[Fact, ...]:
    schema = call.schema
    call.problems += signature.arity_problems(schema, call.inputs, output_names)
    call.problems += signature.attribute_problems(schema, call.operation)
    malformed = any(problem.is_error for problem in call.problems)
    types, type_problems = signature.result_types(schema, call.inputs, call.output_count)
    if malformed or type_problems:
        miscounted = any(problem.code == "wrong-arity" for problem in call.problems)
        call.problems += () if miscounted else type_problems
        return tuple(types)
    try:
        rule = registry.rule_for(schema.domain, schema.name)
        inferred = rule(call) if rule else native.infer(call, deaths)
    except (Undecided, Refused):
        return tuple(types)
    for position, result in enumerate((inferred if isinstance(inferred, list) else [inferred])[: len(types)]):
        if result is not None:
            fact = refine(result if isinstance(result, Fact) else tensor(result), types[position])
            parameter = schema.output(position)
            if parameter and not signature.allows(parameter, fact):
                allowed = signature.listed(parameter.types)
                message = f"{schema.name} gives {allowed}, not {str(fact.type_only).replace('[]', '')}, at this opset"
                call.problems.append(Problem("type-mismatch", message, (Result(position),)))
            types[position] = call.passed_on(fact)
    return tuple(types)


class _Bodies:
    """The bodies of one node, each as it was last inferred."""

    def __init__(
        self, evaluator: Evaluator, operation: Operation, visible: Facts, earlier: Outcome, pace: Pace
    ) -> None:
        self._evaluator, self._graphs, self._visible, self._pace = evaluator, operation.bodies, visible, pace
        self._earlier = earlier.rounds or {}
        self._scopes: dict[int, Scope] = {}
        self.rounds: dict[Round, Scope] = {}

    def infer(self, position: int, inputs: Sequence[Fact], can_run: bool) -> Scope:
        graph, key = self._graphs[position], (position, tuple(inputs), can_run)
        evaluator = self._evaluator if can_run else self._evaluator.for_unreached_body()
        # The nearest start is a round with the same inputs, and then any round of this body.
        others = (scope for (other, _, _), scope in self._earlier.items() if other == position)
        previous = self.rounds.get(key) or self._earlier.get(key) or self._scopes.get(position) or next(others, None)
        if previous and previous.basis.fixed != evaluator.basis.fixed:
            previous = None
        declarations = (previous.declarations if previous else Declarations()).updated(
            graph, evaluator.names, evaluator.weights
        )
        names, mentioned = self._visible.keys(), list[Set[object]](graph.mention_sets)
        if len(mentioned) > 8:  # a set of all visible names is too slow to make for each small body
            mentioned[1:] = graph.chunks.mentioned(frozenset(names), "visible")
        outer = {name: self._visible[name] for mentions in mentioned for name in names & mentions}
        initial = outer if can_run else {name: fact and fact.type_only for name, fact in outer.items()}
        initial |= declarations.initializers
        for index, (name, declared, _) in enumerate(declarations.inputs.values):
            initial[name] = refine(inputs[index], declared.type_only) if index < len(inputs) else declared
        scope = infer_scope(graph, declarations, initial, evaluator, previous, self._pace)
        self._scopes[position] = self.rounds[key] = scope
        return scope

    def all(self) -> list[Scope]:
        """Bodies that no rule asked for are still checked."""
        return [self._scopes.get(position) or self.infer(position, (), True) for position in self._graphs]
