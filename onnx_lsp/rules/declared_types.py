"""Declared types against inferred ones."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.graph.carried import is_sparse_stand_in
from onnx_lsp.graph.sites import DeclarationRole, Site
from onnx_lsp.rules.catalog import check, rule
from onnx_lsp.rules.context import Context, key_of
from onnx_lsp.rules.finding import Finding, Related
from onnx_lsp.rules.node_problems import Occurrence, words
from onnx_lsp.shapes import dim_text, dims
from onnx_lsp.shapes.declared import DimNames, contradicts, fact_of_type, misnamed_axis
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.shapes.scope import Scope
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Declaration

rule(
    "declared-type",
    "error",
    """
    A declared type contradicts the type that the value has.

    The inferred type is used from there on. When one change, such as another input size, leaves many declarations
    stale, they are one finding.
    """,
    bad="g (float[2,3] x) => (float[2,3] y) { y = Transpose (x) }",
    good="g (float[2,3] x) => (float[3,2] y) { y = Transpose (x) }",
)
rule(
    "declared-dimension",
    "warning",
    """
    A declared dimension is right for one input size at most.

    The same name means the same size throughout a model. The model runs, but tools that plan memory or fold shapes
    from its declarations go wrong.
    """,
    bad="g (float[N] x) => (float[N] y) { y = Concat <axis = 0> (x, x) }",
    good='g (float[N] x) => (float["2 * N"] y) { y = Concat <axis = 0> (x, x) }',
)


class Stale(NamedTuple):
    """A declaration that does not fit its value."""

    role: DeclarationRole
    item: int
    declared: Fact
    inferred: Fact


def _stale_declarations(scope: Scope, name: str, inferred: Fact) -> Iterator[Stale]:
    declarations, graph = scope.declarations, scope.graph
    places: list[tuple[DeclarationRole, int]] = []
    if name in graph.outputs.by_name:
        places += [("outputs", index) for index, item in enumerate(graph.outputs) if item.name == name]
    last = graph.values.by_name.get(name)
    if last is not None and not graph.values[last].tensor and len(declarations.types.get(name, ())) <= len(places) + 1:
        places.append(("values", last))
    elif last is not None:
        places += [
            ("values", index) for index, item in enumerate(graph.values) if item.name == name and not item.tensor
        ]
    for role, index in places:
        declared = (declarations.outputs if role == "outputs" else declarations.values).values[index].fact
        if contradicts(declared, inferred) or misnamed_axis(declared, inferred) is not None:
            yield Stale(role, index, declared, inferred)


@words("declared-type")
def stale_results(context: Context, occurrences: list[Occurrence]) -> Iterator[Finding]:
    by_scope: dict[Scope, list[Occurrence]] = {}
    for occurrence in occurrences:
        by_scope.setdefault(occurrence.scope, []).append(occurrence)
    for scope, found in by_scope.items():
        site = found[0].site
        stale = [
            (o.at, s)
            for o in found
            for s in _stale_declarations(scope, o.node.outputs[o.position], o.outcome.outputs[o.position])
        ]
        for group in _by_cause(site, stale)[: limits.FINDINGS + 1]:
            yield _finding(context, site, group)


def _difference(stale: Stale) -> Hashable:
    """The first thing in which the two types differ."""
    declared, inferred = stale.declared, stale.inferred
    if declared.element == inferred.element and declared.shape and inferred.shape and declared.rank == inferred.rank:
        return next(
            (
                pair
                for pair in zip(declared.shape, inferred.shape, strict=True)
                if pair[0] != pair[1] and dims.UNKNOWN not in pair
            ),
            None,
        )
    return declared.element, inferred.element, declared.rank == inferred.rank


def _by_cause(site: Site, stale: list[tuple[int, Stale]]) -> list[list[Stale]]:
    """A stale declaration joins an earlier one that it follows from, or that shares an ancestor and a difference."""
    if len(stale) < 2:
        return [[one] for _, one in stale]
    at_node: dict[int, list[Stale]] = {}
    for index, one in stale:
        at_node.setdefault(index, []).append(one)
    groups: list[list[Stale]] = []
    group_of: dict[str, list[Stale]] = {}  # for values below a stale one
    siblings: dict[tuple[str, Hashable], list[Stale]] = {}
    for index, node in enumerate(site.graph.nodes.items[stale[0][0] : stale[-1][0] + 1], stale[0][0]):
        reads = node.reads
        group = next((group_of[name] for name in reads if name in group_of), None)
        for one in at_node.get(index, ()):
            keys = [(name, _difference(one)) for name in reads]
            group = group or next((siblings[key] for key in keys if key in siblings), None)
            if group is None:
                groups.append(group := [])
            group.append(one)
            siblings.update(dict.fromkeys(keys, group))
        if group:
            group_of.update(dict.fromkeys(filter(None, node.outputs), group))
    return groups


def _finding(context: Context, site: Site, group: list[Stale]) -> Finding:
    def is_error(stale: Stale) -> bool:
        # A declared name that is bound to the wrong size does not stop a run.
        written = fact_of_type(site.declarations(stale.role)[stale.item].type, DimNames())
        return contradicts(written, stale.inferred)

    stale = next(filter(is_error, group), None)
    code = "declared-type" if stale else "declared-dimension"
    role, index, declared, inferred = stale or group[0]
    declaration = site.declarations(role)[index]
    written = fact_of_type(declaration.type, DimNames(context.inference.evaluator.names.on_inputs))
    message, related = f"`{declaration.name}` is declared {written}, but it is {inferred}", []
    if not stale and (axis := misnamed_axis(declared, inferred)) is not None and declared.shape and inferred.shape:
        solved = dims.solve(declared.shape[axis], inferred.shape[axis])
        message += (
            f"; these agree only if {dim_text.show(dims.symbol(solved[0].name))} is {solved[1]}" if solved else ""
        )
    if definition := site.definition(declaration.name):
        origin = (
            site.graph.nodes[definition.item].operation.callee
            if definition.role == "nodes" and definition.site is site
            else None
        )
        related.append(
            Related(definition.span, f"{origin} gives {inferred} here" if origin else f"it is {inferred} here")
        )
    if len(group) > 1:
        message += (
            f" ({len(group) - 1:,} more declaration{'s are' if len(group) > 2 else ' is'} stale for the same reason)"
        )
        others = [other for other in group[:6] if other[:2] != (role, index)]
        related += [Related(_type_span(site, o.role, o.item), f"this one is {o.inferred}") for o in others]
    return Finding(code, _type_span(site, role, index), message, tuple(related), label=f"it is {inferred}")


def _type_span(site: Site, role: DeclarationRole, index: int) -> Span:
    declaration: Declaration = site.declarations(role)[index]
    start = site.declaration_start(role, index)
    return Span(start, start + (declaration.type.length if declaration.type else declaration.length))


@check
def stale_parameters(context: Context) -> Iterator[Finding]:
    """Declarations of values that no node computes."""
    for site, scope in context.scopes:
        declarations = scope.declarations
        inputs = (
            declarations.inputs,
            declarations.outputs,
            declarations.values,
            *(scope.initial.values() if site.parent else ()),
        )
        for stale in context.remember(("stale", key_of(site)), inputs, partial(_stale_parameters, scope)):
            if not _is_sparse_stand_in(context, site, stale):
                yield _finding(context, site, [stale])


def _is_sparse_stand_in(context: Context, site: Site, stale: Stale) -> bool:
    """The syntax can write a sparse initializer only as a dense one."""
    declared, name = stale.declared, site.declarations(stale.role)[stale.item].name
    if declared.kind != "sparse_tensor" or contradicts(
        Fact("tensor", declared.element, declared.shape), stale.inferred
    ):
        return False
    ends = (site.graph.values.span_of(i).end for i, value in enumerate(site.graph.values) if value.name == name)
    return any(is_sparse_stand_in(context.tree.text, site.origin + end) for end in ends)


def _stale_parameters(scope: Scope) -> list[Stale]:
    declarations, found = scope.declarations, []
    for index, (name, declared, _) in enumerate(declarations.inputs.values):
        if (default := declarations.initializers.get(name)) and contradicts(declared, default):
            found.append(Stale("inputs", index, declared, default))
    for name in declarations.types:
        if fact := scope.initial.get(name):
            claims = declarations.types[name]
            found += _stale_declarations(scope, name, fact) if any(contradicts(claim, fact) for claim in claims) else ()
    return found[: limits.FINDINGS + 1]
