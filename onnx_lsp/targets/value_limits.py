"""Whether values keep to the types, the rank and the fixed sizes that a user's own target asks for."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes.declared import is_placeholder, place_name
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.problems import Blame, Result, operand_name
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.kinds import Kind, Origin
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.problems import UNKNOWN_SUPPORT, Remedy, TargetProblem
from onnx_lsp.targets.sorting import Place, Sorted
from onnx_lsp.text.syntax.sites import DeclarationRole
from onnx_lsp.text.syntax.spelling import first_few

_RESTRICTION = "target-restriction"


def _values_of(kind: Kind) -> Iterator[tuple[Blame, str, Fact]]:
    yield from ((at, operand_name(at), fact) for at, fact in enumerate(kind.operands) if fact)
    yield from ((Result(at), "its result", fact) for at, fact in enumerate(kind.results) if fact)


def _has_no_choice(kind: Kind, blame: Blame) -> bool:
    """Says whether ONNX fixes the type of this result or constant, as for ArgMax and for the sizes of a Reshape."""
    if kind.schema and isinstance(blame, Result):
        return len(kind.schema.outputs[min(blame[0], len(kind.schema.outputs) - 1)].types) == 1 and _is_int64(
            kind.results[blame[0]]
        )
    if not isinstance(blame, int) or kind.origins[blame] != Origin.WRITTEN or not kind.schema:
        return False
    return (parameter := kind.schema.input(blame)) is not None and len(parameter.types) == 1


def _is_int64(fact: Fact | None) -> bool:
    return fact is not None and fact.element == "int64"


def value_objections(kind: Kind, target: Target) -> Iterator[TargetProblem]:
    """A Cast is judged by `casts_inside`, since one at an input or an output may have any type."""
    if target.types is not None and kind.key != "Cast":
        foreign = (
            (blame, name, fact)
            for blame, name, fact in _values_of(kind)
            if fact.element not in target.types and not _has_no_choice(kind, blame)
        )
        for blame, name, fact in foreign:
            if fact.kind == "tensor" and fact.element:
                yield TargetProblem(_RESTRICTION, f"has no {fact.element}, which {kind.callee} has as {name}", blame)
            else:
                yield TargetProblem(
                    UNKNOWN_SUPPORT, f"has only some types, and that of {name} is not among them", blame
                )
            break
    for blame, name, fact in _values_of(kind) if target.max_rank else ():
        limit = f"has {target.max_rank} axes at most"
        if fact.rank is None:
            yield TargetProblem(UNKNOWN_SUPPORT, f"{limit}, and the rank of {name} is not known", blame)
        elif fact.rank > (target.max_rank or 0):
            yield TargetProblem(_RESTRICTION, f"{limit}, but {kind.callee} has {fact.rank} on {name}", blame)
        else:
            continue
        break
    is_open = any(fact and not _is_fixed(fact) and not hangs_on_free_sizes(fact) for fact in kind.results)
    if target.needs_fixed_sizes and is_open and all(map(_is_fixed, kind.operands)):
        yield TargetProblem(_RESTRICTION, f"needs fixed sizes, but only a run tells those that {kind.callee} gives")


def hangs_on_free_sizes(fact: Fact) -> bool:
    """Says whether sizes of the model's inputs, and no others, are open in it."""
    return bool(fact.symbols) and all(symbol.kind == "model" for symbol in fact.symbols)


def _is_fixed(fact: Fact | None) -> bool:
    return fact is None or (fact.shape is not None and all(isinstance(size, int) for size in fact.shape))


def casts_inside(model: Model, nodes: Sorted, target: Target) -> Iterator[PlacedProblem]:
    """Yields the Casts from or to a type that the target lacks, other than at an input or an output of the model."""
    main, found = model.top_level[0], dict[str, list[Place]]()
    unavoidable = {
        name
        for kind, places in (nodes.kinds.items() if target.types is not None else ())
        for at in range(len(kind.results))
        if _has_no_choice(kind, Result(at))
        for name in (site.graph.nodes[index].outputs[at] for site, index in places)
    }
    for kind, places in nodes.kinds.items() if target.types is not None else ():
        for site, at in places if kind.key == "Cast" else ():
            node = site.graph.nodes[at]
            ends = (
                (kind.operands[0], node.inputs[0], main.graph.inputs),
                (kind.results[0], node.outputs[0], main.graph.outputs),
            )
            for fact, name, edge in ends:
                if (
                    fact
                    and fact.element not in {"", *(target.types or ())}
                    and name not in edge.by_name
                    and name not in unavoidable
                ):
                    found.setdefault(fact.element, []).append(Place(site, at))
    for element, places in found.items():
        yield PlacedProblem(TargetProblem(_RESTRICTION, f"has no {element}, which this Cast has"), places)


def interface_objections(model: Model, target: Target) -> Iterator[PlacedProblem]:
    main, scope = model.top_level[0], model.inference.main
    assert scope
    free: dict[str, int] = {}
    for at, given in enumerate(main.graph.inputs if target.needs_fixed_sizes else ()):
        if (fact := scope.fact(given.name)).kind != "tensor" or fact.shape is None:
            problem = TargetProblem(_RESTRICTION, f"needs fixed sizes, but `{given.name}` is {fact}")
            yield PlacedProblem(problem, span=main.declared_name_span("inputs", at), about=f"the input `{given.name}`")
        for axis, size in enumerate(given.type.dims or () if given.type else ()):
            if not isinstance(size, int) or size < 0:
                is_named = isinstance(size, str) and size.isidentifier() and not is_placeholder(size)
                free.setdefault(str(size) if is_named else place_name(given.name, axis), at)
    if free:
        remedy = Remedy("dim", words=" ".join(shlex.quote(f"{name}=SIZE") for name in free))
        problem = TargetProblem(
            _RESTRICTION, f"needs fixed sizes, but has none for {first_few(list(free))}", step=remedy
        )
        yield PlacedProblem(problem, span=main.declared_name_span("inputs", min(free.values())), about="free sizes")
    roles: tuple[DeclarationRole, ...] = ("inputs", "outputs")
    for role in roles if target.max_rank else ():
        for at, each in enumerate(main.declarations(role)):
            if (rank := scope.fact(each.name).rank or 0) > (target.max_rank or 0) and not each.tensor:
                problem = TargetProblem(
                    _RESTRICTION, f"has {target.max_rank} axes at most, but `{each.name}` has {rank}"
                )
                yield PlacedProblem(problem, span=main.declared_name_span(role, at), about=f"the rank of `{each.name}`")
