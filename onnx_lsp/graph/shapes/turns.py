"""Single turns of a Loop. What holds in all of them at once is too little to show a fault of the second."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.call import Call
from onnx_lsp.graph.shapes.declared import misfits
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact, tensor
from onnx_lsp.graph.shapes.localize import localize, outer_symbols
from onnx_lsp.graph.shapes.problems import Problem, Result
from onnx_lsp.graph.shapes.scope import Outcome, Scope
from onnx_lsp.text.syntax.sites import DeclarationRole

_FIRST_TURNS = 3
_DEEPEST = 2  # each level of loops multiplies the turns

Turns = Mapping[int, Scope]  # by the iteration number, in order


class Outgrown(NamedTuple):
    """A declaration in a Loop's body that one of the turns does not keep to."""

    role: DeclarationRole
    item: int
    declared: Fact
    turn: int
    fact: Fact
    axes: tuple[int, ...]  # that are off; none if it is more than sizes


def check_turns(node: Call, body: Scope, limit: Dim, *, starts: bool, runs_to_limit: bool) -> bool:
    """`body` holds for every turn. Returns whether it was inferred anew. `rules/loops.py` words the problems."""
    if body.graph.depth > _DEEPEST or body.first_failure is not None:
        return False
    given = [body.fact(each.name) for each in body.graph.inputs.items[: max(len(node.inputs), 2)]]
    start = [node.fact(operand) for operand in range(2, len(node.inputs))]
    turns: dict[int, Scope] = {}
    is_sure, failure = starts, None
    if [fact.without_contents for fact in start] != given[2:] or any(outgrown({0: body}, body)):
        for number, scope in _first_turns(node, given, start, limit):
            is_sure &= not node.has(0) or dims.at_most(number + 1, limit)
            # Past a wrong declaration, the state may hold a size that was taken from it.
            if scope.first_failure is not None and not any(outgrown(turns, body)):
                failure = is_sure and not _reads_a_declared_size(scope)
            turns[number] = scope
            is_sure &= scope.results[0].contents == (1,)
            if number:  # a traced declaration holds for the first turn
                is_sure &= not _any_as_declared(
                    scope, (each.name for each in body.graph.outputs.items[1 : len(start) + 1])
                )
    reads_number = any(body.graph.inputs[0].name in names for names in body.graph.mention_sets)
    if failure is None and reads_number and runs_to_limit and isinstance(limit, int) and limit - 1 not in turns:
        turns[limit - 1] = last = _turn(node, given, limit - 1, given[2:])
        failure = None if last.first_failure is None else not _reads_a_declared_size(last)
    if failure is not None:
        node.problems.append(Problem("failing-turn", "a turn of this Loop fails", is_error=failure))
    if any(outgrown(turns, body)):
        node.problems.append(Problem("loop-state", "", is_error=False))
    return bool(turns)


def _first_turns(node: Call, given: Sequence[Fact], state: Sequence[Fact], limit: Dim) -> Iterator[tuple[int, Scope]]:
    for number in range(min(limit, _FIRST_TURNS) if isinstance(limit, int) else _FIRST_TURNS):
        scope = _turn(node, given, number, state)
        yield number, scope
        goes_on, *results = localize(scope.results, outer_symbols(scope), lambda _: UNKNOWN)
        changes_kind = any(before.kind != after.kind for before, after in zip(state, results, strict=False))
        if scope.first_failure is not None or goes_on.contents == (0,) or changes_kind:
            return
        state = results[: len(state)]


def _turn(node: Call, given: Sequence[Fact], number: int, state: Sequence[Fact]) -> Scope:
    counters = (
        tensor(fact.shape or (), (value,), fact.element) for fact, value in zip(given, (number, 1), strict=False)
    )
    return node.infer_body("body", [*counters, *state])


def _reads_a_declared_size(turn: Scope) -> bool:
    """Whether the node that fails may do so only because a declaration for another turn filled a gap."""
    assert turn.first_failure is not None
    return _any_as_declared(turn, turn.graph.nodes[turn.first_failure].inputs)


def _any_as_declared(turn: Scope, names: Iterable[str]) -> bool:
    computed = (name for name in names if name not in turn.initial)
    claims = ((claim, turn.fact(name)) for name in computed for claim in turn.declarations.types.get(name, ()))
    return any(claim.shape is not None and claim.shape == fact.shape for claim, fact in claims)


def turns_of(loop: Outcome) -> Turns:
    """Those that `check_turns` followed."""
    numbers = ((inputs[0].contents, scope) for (_, inputs, _), scope in (loop.rounds or {}).items() if inputs)
    return {number[0]: scope for number, scope in numbers if number and isinstance(number[0], int)}


def outgrown(turns: Turns, body: Scope) -> Iterator[Outgrown]:
    """A result that does not even fit what `body` says of all turns has a finding of its own, and is left out."""
    before = None
    for turn, scope in turns.items():
        for role, item in _suspects(scope):
            name, declared, _ = getattr(scope.declarations, role).values[item]
            fact = scope.fact(name)
            axes = _axes_off(declared, fact, before.fact(name) if before else fact)
            if (axes or misfits(declared, fact)) and (role == "inputs" or not misfits(declared, body.fact(name))):
                yield Outgrown(role, item, declared, turn, fact, axes)
        before = scope


def _suspects(turn: Scope) -> Iterator[tuple[DeclarationRole, int]]:
    graph = turn.graph
    yield from (("inputs", item) for item in range(2, len(graph.inputs)))
    yield from (("outputs", item) for item in range(1, len(graph.outputs)))
    for index in turn.reportable:
        stale = (problem.blame[0] for problem in turn.outcomes[index].problems if problem.code == "declared-type")
        names = (graph.nodes[index].outputs[result.position] for result in stale if isinstance(result, Result))
        yield from (("values", graph.values.by_name[name]) for name in names if name in graph.values.by_name)


def _axes_off(declared: Fact, fact: Fact, before: Fact) -> tuple[int, ...]:
    """No number is right for a size that changes, even if nothing else is known of it."""
    if not declared.shape or not fact.shape or declared.rank != fact.rank:
        return ()
    earlier = before.shape if before.shape and before.rank == fact.rank else fact.shape
    return tuple(
        axis
        for axis, (claim, size, old) in enumerate(zip(declared.shape, fact.shape, earlier, strict=True))
        if misfits(tensor((claim,)), tensor((size,))) or (isinstance(claim, int) and dims.differ(size, old))
    )
