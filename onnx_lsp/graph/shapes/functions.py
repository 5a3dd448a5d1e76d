"""Local functions, inferred for each distinct call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import reduce
from itertools import filterfalse
from typing import Any

from onnx_lsp import limits
from onnx_lsp.graph.shapes import custom
from onnx_lsp.graph.shapes.call import fresh_size
from onnx_lsp.graph.shapes.declared import Declarations, DimNames, contradicts, dimension_names
from onnx_lsp.graph.shapes.evaluator import Evaluator, Inputs
from onnx_lsp.graph.shapes.expansion import NO_EXPANSION, plan_expansion
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.graph.shapes.forward_pass import infer_scope
from onnx_lsp.graph.shapes.localize import localize
from onnx_lsp.graph.shapes.problems import AttributeName, Problem, Result, operand_name
from onnx_lsp.graph.shapes.scope import Basis, Facts, Outcome, Pace, Scope
from onnx_lsp.graph.shapes.signature import kind_problem
from onnx_lsp.graph.traits import is_standard
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Opsets
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.spelling import counted, nearest
from onnx_lsp.text.syntax.tree import Attribute, Callee, Graph, Operation, Tree

_REMEMBERED_CALLS = 20_000


class Functions:
    """A model's functions for one analysis, with those that the `schemas` setting adds."""

    def __init__(self, library: Sequence[Graph], weights: Weights | None, *, cautious: bool = False) -> None:
        self._library, self._weights, self._lineage = library, weights, object()
        self._cautious = cautious
        self.local: Sequence[Graph] = []
        self.by_callee: dict[Callee, Graph] = {}
        self.expansion = NO_EXPANSION
        self._revisions: dict[Callee, int] = {}
        self._deaths: Counter[str] = Counter()
        # Caches, which versions share for as long as every entry holds for both.
        self._memos: dict[Any, dict[Any, Outcome]] = {}
        self._calls: dict[Any, Scope] = {}
        self._alone: dict[Graph, Scope] = {}
        self._alone_before: dict[Callee, Scope] = {}

    def for_tree(self, tree: Tree) -> Functions:
        """Those of the next analysis. It keeps all that is known of functions that reach no changed one."""
        result = copy(self)
        result.local, result._deaths = tree.functions, Counter()
        if result.local == self.local and (self.by_callee or not self._library):
            return result
        functions = result.by_callee = {f.callee: f for f in (*self._library, *reversed(result.local))}
        changed = {callee for callee, _ in functions.items() ^ self.by_callee.items()}
        if list(functions) != list(self.by_callee):  # so what is said of an unknown callee may change too
            called = {callee for graph in (*self._library, *tree.graphs) for callee in graph.callees}
            changed.update(filterfalse(is_standard, called - functions.keys()))
            result._memos = {}
        stale = _with_callers(changed, functions)
        result.expansion = plan_expansion(functions, stale, self.expansion)
        result._revisions = self._revisions | {callee: self._revisions.get(callee, 0) + 1 for callee in stale}
        kept = {function for function in (*self._library, *result.local) if not _calls_any(function, stale)}
        alone = list(self._alone.items())
        result._alone = {function: scope for function, scope in alone if function in kept}
        result._alone_before = {function.callee: scope for function, scope in alone if function not in kept}
        result._calls = {key: scope for key, scope in list(self._calls.items()) if key[0] in kept}
        return result

    def evaluator(self, opsets: Opsets | None, names: DimNames, arguments: Mapping[str, Attribute] | None) -> Evaluator:
        # Types in attributes are read with `names`, but only a function's own names are ever ignored.
        memo = self._memos.setdefault((opsets is None, frozenset((opsets or {}).items()), bool(names.owner)), {})
        basis = Basis((self._lineage, opsets, names), self._revisions, arguments)
        return Evaluator(opsets, names, self._weights, memo, self.by_callee, self._call, basis, self._deaths)

    def evaluator_alone(self, function: Graph) -> Evaluator:
        owner = str(function.callee) or "?"
        names = DimNames(dimension_names(function.inputs.items), owner=owner, cautious=self._cautious)
        return self.evaluator(schemas.opsets_of(function.header), names, None)

    def alone(self, function: Graph) -> Scope:
        """The function with nothing known of its operands but their declared types."""
        if function not in self._alone:
            names = self.evaluator_alone(function).names
            self._alone[function] = self._infer(function, names, None, None, self._alone_before.get(function.callee))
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
        if previous and previous.basis.fixed != evaluator.basis.fixed:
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
            names = DimNames(owner=str(function.callee) or "?", ignored=True, cautious=self._cautious)
            self._calls[key] = self._infer(function, names, inputs, arguments)
        return self._calls[key]


def _with_callers(callees: set[Callee], functions: Mapping[Callee, Graph]) -> set[Callee]:
    found, new = set(callees), callees
    for _ in range(limits.CALL_DEPTH):
        new = {caller for caller, function in functions.items() if _calls_any(function, new)} - found
        if not new:
            return found
        found |= new
    return found | functions.keys()


def _calls_any(function: Graph, callees: set[Callee]) -> bool:
    return not function.callees.keys().isdisjoint(callees)  # which goes through the smaller of the two


def _call_problems(function: Graph, operation: Operation, inputs: Inputs, results: Sequence[str]) -> Iterator[Problem]:
    callee: Callee = operation.callee
    if len(inputs) > (most := len(function.inputs)):
        yield Problem("wrong-arity", f"`{callee}` takes {counted(most, 'operand')}, but has {len(inputs)}", (most,))
    if len(results) > (most := len(function.outputs)):
        message = f"`{callee}` gives {counted(most, 'result')}, not {len(results)}"
        yield Problem("wrong-arity", message, (Result(most),))
    declared = {attribute.name: attribute for attribute in function.attributes}
    for attribute in operation.attributes:
        if attribute.name not in declared:
            guess = nearest(attribute.name, declared)
            message = f"`{callee}` has no attribute `{attribute.name}`" + (
                f"; did you mean `{guess}`?" if guess else ""
            )
            yield Problem("ignored-attribute", message, (AttributeName(attribute.name),), guess, is_error=False)
        elif (kind := declared[attribute.name].kind) and (problem := kind_problem(f"`{callee}`", attribute, kind)):
            yield problem


def _operand_problems(function: Graph, scope: Scope, inputs: Iterable[Fact | None]) -> Iterator[Problem]:
    for index, (fact, (name, declared, _)) in enumerate(zip(inputs, scope.declarations.inputs.values, strict=False)):
        if fact and contradicts(declared, fact):
            message = f"`{function.callee}` declares `{name}` as {declared}, but {operand_name(index)} is {fact}"
            yield Problem("beyond-spec", message, (index,), is_error=False)
