"""Local functions, inferred for each distinct call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

from onnx_lsp import limits
from onnx_lsp.shapes import custom
from onnx_lsp.shapes.call import fresh_size
from onnx_lsp.shapes.declared import Declarations, DimNames, contradicts, dimension_names
from onnx_lsp.shapes.evaluator import Evaluator, Inputs
from onnx_lsp.shapes.expansion import Expansion, plan_expansion
from onnx_lsp.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.shapes.forward_pass import infer_scope
from onnx_lsp.shapes.localize import localize
from onnx_lsp.shapes.problems import AttributeName, Problem, Result, operand_name
from onnx_lsp.shapes.scope import Facts, Outcome, Pace, Scope
from onnx_lsp.shapes.signature import kind_problem
from onnx_lsp.spec import schemas
from onnx_lsp.spec.schemas import Opsets
from onnx_lsp.spec.weights import Weights
from onnx_lsp.syntax.spelling import nearest
from onnx_lsp.syntax.tree import Attribute, Callee, Graph, Operation

_REMEMBERED_CALLS = 20_000


class Functions:
    """One version of a model's functions, with those that the `schemas` setting adds."""

    def __init__(self, local: Sequence[Graph], library: Sequence[Graph], weights: Weights | None) -> None:
        self.local, self._library, self._weights = local, library, weights
        self.by_callee = {function.callee: function for function in (*library, *reversed(local))}
        self._memos: dict[Any, dict[Any, Outcome]] = {}
        self._calls: dict[Any, Scope] = {}
        self._alone: dict[Graph, Scope] = {}
        self._alone_before: dict[Callee, Scope] = {}

    def edited(self, local: Sequence[Graph]) -> Functions:
        """The next version, which keeps what does not depend on the functions."""
        result = Functions(local, self._library, self._weights)
        result._alone_before = {function.callee: scope for function, scope in list(self._alone.items())}
        leaves = {f for f in local if not any(any(map(may_be_call, block.operations)) for _, block in f.blocks)}
        result._alone = {function: scope for function, scope in list(self._alone.items()) if function in leaves}
        result._calls = {key: scope for key, scope in list(self._calls.items()) if key[0] in leaves}
        for opsets, memo in list(self._memos.items()):
            result._memos[opsets] = {key: known for key, known in list(memo.items()) if not may_be_call(key[0])}
        return result

    @cached_property
    def expansion(self) -> Expansion:
        return plan_expansion(self.by_callee)

    def evaluator(self, opsets: Opsets | None, names: DimNames, arguments: Mapping[str, Attribute] | None) -> Evaluator:
        # Types in attributes are read with `names`, but only a function's own names are ever ignored.
        memo = self._memos.setdefault((opsets is None, frozenset((opsets or {}).items()), bool(names.owner)), {})
        return Evaluator(opsets, names, self._weights, memo, self.by_callee, self._call, arguments)

    def alone(self, function: Graph) -> Scope:
        """The function with nothing known of its operands but their declared types."""
        if function not in self._alone:
            names = DimNames(dimension_names(function.inputs.items), owner=str(function.callee) or "?")
            self._alone[function] = self._infer(
                function, names, None, None, self._alone_before.pop(function.callee, None)
            )
        return self._alone[function]

    def _infer(
        self,
        function: Graph,
        names: DimNames,
        inputs: Inputs | None,
        arguments: Mapping[str, Attribute] | None,
        previous: Scope | None = None,
    ) -> Scope:
        evaluator = self.evaluator(schemas.opsets_of(function.header), names, arguments)
        before = previous.evaluator if previous else None
        if previous and isinstance(before, Evaluator) and (before.opsets, before.names) == (evaluator.opsets, names):
            previous = previous.invalidated(may_be_call)
        else:
            previous = None
        declarations = (previous.declarations if previous else Declarations()).updated(function, names, self._weights)
        initial: Facts = dict(declarations.initializers)
        declared = [
            reduce(refine, declarations.types.get(name, ()), fact) for name, fact, _ in declarations.inputs.values
        ]
        given = declared if inputs is None else [*inputs, *(None,) * (len(declared) - len(inputs))]
        if any(fact and contradicts(claim, fact) for claim, fact in zip(declared, given, strict=True)):
            # The function's types were written for another call. onnx and the runtimes do not hold this one to them.
            declarations, declared = replace(declarations, types={}), [ANYTHING] * len(declared)
        for parameter, claim, fact in zip(function.inputs, declared, given, strict=True):
            initial[parameter.name] = fact and refine(fact, claim)
        return infer_scope(function, declarations, initial, evaluator, previous, Pace())

    def _call(
        self, function: Graph, operation: Operation, inputs: Inputs, results: Sequence[str], owner: str
    ) -> Outcome:
        unknown = (ANYTHING,) * len(results)
        if function.broken or any(item.broken for item in (*function.inputs, *function.outputs)):
            return Outcome(unknown, inputs)
        problems = tuple(_call_problems(function, operation, inputs, results))
        if len(results) < (count := len(function.outputs)) and function not in self._library:
            message = f'`{operation.callee}` gives {count} results, not {len(results)}; write "" to leave one out'
            problems += (Problem("wrong-arity", message),)
        if any(problem.is_error for problem in problems):
            return Outcome(unknown, inputs, problems)
        if not function.nodes and function in self._library:
            outcome = custom.apply_signature(function, inputs, results, owner)
            return outcome.amended(outcome.outputs, problems)
        if operation.callee in self.expansion.unsafe:
            if operation.callee in self.expansion.too_large and not owner:
                message = (
                    f"`{operation.callee}` expands to more than {limits.EXPANDED_NODES:,} nodes or "
                    f"{limits.CALL_DEPTH} levels, so this call is not checked"
                )
                problems += (Problem("not-checked", message, is_error=False),)
            return Outcome(unknown, inputs, problems)
        scope = self._scope_of_call(function, operation, inputs)
        problems += () if scope.has_errors else tuple(_operand_problems(function, scope, inputs))
        known = frozenset().union(*(fact.symbols for fact in inputs if fact))
        inside = [scope.fact(output.name) for output in function.outputs.items[: len(results)]]
        outputs = localize(inside, known, lambda n: fresh_size(results, n, "fresh", owner))
        conditions = tuple(condition for condition in scope.conditions if condition.symbols <= known)
        return Outcome(tuple(outputs), inputs, problems, conditions, callee=scope)

    def _scope_of_call(self, function: Graph, operation: Operation, inputs: Inputs) -> Scope:
        key = (function, inputs, tuple((a.name, a.kind, a.values) for a in operation.attributes))
        if key not in self._calls:
            if len(self._calls) >= _REMEMBERED_CALLS:
                self._calls.clear()
            defaults = (attribute for attribute in function.attributes if attribute.values or attribute.is_list)
            arguments = {attribute.name: attribute for attribute in (*defaults, *operation.attributes)}
            names = DimNames(owner=str(function.callee) or "?", ignored=True)
            self._calls[key] = self._infer(function, names, inputs, arguments)
        return self._calls[key]


def may_be_call(operation: Operation) -> bool:
    """Whether what it does may hang on the model's functions."""
    domain, name, _ = operation.callee
    return bool(operation.bodies) or domain not in schemas.STANDARD_DOMAINS or not schemas.history(domain, name)


def _call_problems(function: Graph, operation: Operation, inputs: Inputs, results: Sequence[str]) -> Iterator[Problem]:
    callee: Callee = operation.callee
    if len(inputs) > (most := len(function.inputs)):
        yield Problem(
            "wrong-arity", f"`{callee}` takes {most} operand{'s' * (most != 1)}, but has {len(inputs)}", (most,)
        )
    if len(results) > (most := len(function.outputs)):
        message = f"`{callee}` gives {most} result{'s' * (most != 1)}, not {len(results)}"
        yield Problem("wrong-arity", message, (Result(most),))
    declared = {attribute.name: attribute for attribute in function.attributes}
    for attribute in operation.attributes:
        if attribute.name not in declared:
            guess = nearest(attribute.name, declared)
            message = f"`{callee}` has no attribute `{attribute.name}`" + f"; did you mean `{guess}`?" * bool(guess)
            yield Problem("ignored-attribute", message, (AttributeName(attribute.name),), guess, is_error=False)
        elif (kind := declared[attribute.name].kind) and (problem := kind_problem(f"`{callee}`", attribute, kind)):
            yield problem


def _operand_problems(function: Graph, scope: Scope, inputs: Iterable[Fact | None]) -> Iterator[Problem]:
    for index, (fact, (name, declared, _)) in enumerate(zip(inputs, scope.declarations.inputs.values, strict=False)):
        if fact and contradicts(declared, fact):
            message = f"`{function.callee}` declares `{name}` as {declared}, but {operand_name(index)} is {fact}"
            yield Problem("beyond-spec", message, (index,), is_error=False)
