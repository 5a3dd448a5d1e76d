"""Declared types against inferred ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from onnx_lsp import limits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.editing.types import Declared, retype
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.declared import DimNames, contradicts, fact_of_type, misfits, misnamed_axis
from onnx_lsp.graph.shapes.facts import Fact, types_conflict
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Related, Severity
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context, key_of
from onnx_lsp.lint.rules.node_problems import NodeProblem, words
from onnx_lsp.lint.rules.stale_casts import (
    giving_declared_types,
    is_a_missed_conversion,
    is_needed_as_declared,
    type_attribute,
)
from onnx_lsp.lint.rules.stale_causes import PARAMETER, Stale, by_cause
from onnx_lsp.text.proto.carried import is_sparse_stand_in
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.text import Span

_TRACED = 2_000  # stale values, to their causes; a keystroke has no time for more
_CASTS_TRIED = 8  # of one cause

rule(
    "declared-type",
    "error",
    """
    A declared type contradicts the type that the value has.

    The inferred type is used from there on. When one change, such as another input size, leaves many declarations
    stale, they are one finding with one fix. In a function, for the sizes that a Loop gives, for a second
    declaration of an input, and for the shape of a Constant in a model that imports `com.microsoft`, it is a warning,
    since the model still runs. Where the nodes below a Cast need the declared element type, as after a float16
    converter missed it, the fix changes the Cast. onnxruntime overlooks a wrong shape on an output of the model, so
    `run` needs no `--force` for that.
    """,
    bad="g (float[2,3] x) => (float[2,3] y) { y = Transpose (x) }",
    good="g (float[2,3] x) => (float[3,2] y) { y = Transpose (x) }",
)
rule(
    "declared-dimension",
    "warning",
    """
    A declared dimension is right for one input size at most.

    The same name means the same size throughout a model. Tools that plan memory or fold shapes from the
    declarations go wrong at every other size. A default onnxruntime session is one of them: it takes a declared number
    for the result of a Shape, and then fails or gives wrong numbers. Update the declarations, or remove the inner ones.
    """,
    bad="g (float[N] x) => (float[N] y) { y = Concat <axis = 0> (x, x) }",
    good='g (float[N] x) => (float["2 * N"] y) { y = Concat <axis = 0> (x, x) }',
)


@words("declared-type")
def stale_results(context: Context, occurrences: list[NodeProblem]) -> Iterator[Finding]:
    scopes = {site: scope for scope, site in {found.scope: found.site for found in occurrences}.items()}
    stale = [one for site, scope in scopes.items() for one in _stale_parameters(context, site, scope)]
    stale += _stale_in(occurrences[:_TRACED])
    if ignored := [one for one in stale if _is_ignored_by_its_runtime(context, one)]:
        yield _finding(context, ignored)
        stale = [one for one in stale if not _is_ignored_by_its_runtime(context, one)]
    *groups, last = by_cause(stale, scopes) or [[]]
    yield from (_finding(context, group) for group in groups[: limits.FINDINGS])
    if last:
        yield _finding(context, last, occurrences[_TRACED:])


def _stale_in(occurrences: Sequence[NodeProblem]) -> Iterator[Stale]:
    for occurrence in occurrences:
        site, scope, index, _ = occurrence
        name, inferred = occurrence.node.outputs[occurrence.position], occurrence.outcome.outputs[occurrence.position]
        yield from (Stale(site, *misfit, inferred, index) for misfit in _misfits(scope, name, inferred))


@check
def stale_parameters(context: Context) -> Iterator[Finding]:
    """Declarations of values that no node computes. Where results are stale too, `stale_results` takes them in."""
    for site, scope in context.scopes:
        problems = (problem for index in scope.reportable for problem in scope.outcomes[index].problems)
        stale = _stale_parameters(context, site, scope)
        if stale and all(problem.code != "declared-type" for problem in problems):
            yield from (_finding(context, [one]) for one in stale)


def _stale_parameters(context: Context, site: Site, scope: Scope) -> list[Stale]:
    declarations = scope.declarations
    holder = site.parent.graph.nodes[site.holder[0]].operation.callee.name if site.parent else ""
    # The shapes on the inputs of a Loop's body bind nothing, since carried values may change theirs.
    is_held_to_operands = holder in ("Scan", "SequenceMap")

    def compute() -> list[tuple[DeclarationRole, int, Fact, Fact]]:
        found: list[tuple[DeclarationRole, int, Fact, Fact]] = []
        for index, (name, declared, _) in enumerate(declarations.inputs.values):
            passed = (scope.initial if is_held_to_operands else declarations.initializers).get(name)
            if passed and contradicts(declared, passed):
                found.append(("inputs", index, declared, passed))
        for name, claims in declarations.types.items():
            if (fact := scope.initial.get(name)) and any(contradicts(claim, fact) for claim in claims):
                found += ((*misfit, fact) for misfit in _misfits(scope, name, fact))
        return found[: limits.FINDINGS + 1]

    given = scope.initial.values() if site.parent or site.is_function else ()
    inputs = (declarations.inputs, declarations.outputs, declarations.values, is_held_to_operands, *given)
    stale = (Stale(site, *found) for found in context.remember(("stale", key_of(site)), inputs, compute))
    return [one for one in stale if not _is_sparse_stand_in(context, one)]


def _is_sparse_stand_in(context: Context, stale: Stale) -> bool:
    """The syntax can write a sparse initializer only as a dense one."""
    declared, values = stale.declared, stale.site.graph.values
    dense = Fact("tensor", declared.element, declared.shape)
    if declared.kind != "sparse_tensor" or contradicts(dense, stale.inferred):
        return False
    ends = (values.span_of(index).end for index, value in enumerate(values) if value.name == stale.name)
    return any(is_sparse_stand_in(context.tree.text, stale.site.origin + end) for end in ends)


def _misfits(scope: Scope, name: str, inferred: Fact) -> Iterator[tuple[DeclarationRole, int, Fact]]:
    """The declarations of a name that do not fit."""
    declarations, graph = scope.declarations, scope.graph
    places: list[tuple[DeclarationRole, int]] = []
    if name in graph.outputs.by_name:
        places += [("outputs", index) for index, item in enumerate(graph.outputs) if item.name == name]
    last = graph.values.by_name.get(name)
    if last is not None and not graph.values[last].tensor and len(declarations.types.get(name, ())) <= len(places) + 1:
        places.append(("values", last))
    elif last is not None:
        places += [("values", i) for i, item in enumerate(graph.values) if item.name == name and not item.tensor]
    for role, index in places:
        declared = (declarations.outputs if role == "outputs" else declarations.values).values[index].fact
        if misfits(declared, inferred):
            yield role, index, declared


def _stops_a_run(stale: Stale) -> bool:
    """A declared name that is bound to the wrong size does not."""
    written = fact_of_type(stale.site.declarations(stale.role)[stale.item].type, DimNames())
    return contradicts(written, stale.inferred)


def _is_size_from_loop(stale: Stale) -> bool:
    declared, inferred, site = stale.declared, stale.inferred, stale.site
    if declared.type_only is not inferred.type_only or declared.rank != inferred.rank:
        return False
    index = site.producer(stale.name)
    while (
        index is not None and (node := site.graph.nodes[index]).operation.callee == ("", "Identity", "") and node.inputs
    ):
        index = site.producer(node.inputs[0], index)
    return index is not None and site.graph.nodes[index].operation.callee == ("", "Loop", "")


def _is_ignored_by_its_runtime(context: Context, stale: Stale) -> bool:
    """onnxruntime ignores the declared shape of a Constant, and onnxruntime-genai declares each one a scalar."""
    if stale.role != "values" or stale.node == PARAMETER or stale.declared.element != stale.inferred.element:
        return False
    is_constant = stale.site.graph.nodes[stale.node].operation.callee == ("", "Constant", "")
    return is_constant and "com.microsoft" in (context.inference.evaluator.opsets or ())


def _finding(context: Context, group: list[Stale], untraced: Sequence[NodeProblem] = ()) -> Finding:
    error = next(filter(_stops_a_run, group), None)
    shown = error or group[0]
    site, role, index, _, inferred, _ = shown
    names = DimNames(context.inference.evaluator.names.on_inputs)
    written = fact_of_type(site.declarations(role)[index].type, names)
    message = f"`{shown.name}` is declared {written}, but it is {inferred}{'' if error else _agreement(shown)}"
    related = []
    if definition := site.definition(shown.name):
        is_computed = definition.role == "nodes" and definition.site is site
        origin = f"{site.graph.nodes[definition.item].operation.callee} gives" if is_computed else "it is"
        related.append(Related(definition.span, f"{origin} {inferred} here"))
    if more := len(group) - 1:
        message += f" ({more:,} more declaration{'s are' if more > 1 else ' is'} stale for the same reason)"
        related += [Related(_type_span(one), f"this one is {one.inferred}") for one in group[:6] if one is not shown]
    if untraced:
        message += f"; {len(untraced):,} more are stale further on"
    code = "declared-type" if error else "declared-dimension"
    fixes = _fixes(context, group, untraced)
    # Neither onnx nor a runtime holds a function to its declared types, or a Loop to its declared sizes.
    # An input's own type stands above a second declaration of it.
    is_harmless = _is_size_from_loop(shown) or all(
        one.site.is_function
        or (one.role == "values" and one.name in one.site.graph.inputs.by_name)
        or _is_ignored_by_its_runtime(context, one)
        for one in group
    )
    severity: Severity | None = "warning" if is_harmless else None
    is_runnable = not untraced and all(
        one.role == "outputs"
        and one.node != PARAMETER
        and one.site.parent is None
        and not types_conflict(one.declared, one.inferred)
        for one in group
    )
    return Finding(code, _type_span(shown), message, tuple(related), fixes, f"it is {inferred}", severity, is_runnable)


def _agreement(stale: Stale) -> str:
    declared, inferred = stale.declared, stale.inferred
    axis = misnamed_axis(declared, inferred)
    if axis is None or not declared.shape or not inferred.shape:
        return ""
    solved = dims.solve(declared.shape[axis], inferred.shape[axis])
    return f"; these agree only if {dim_text.show(dims.symbol(solved[0].name))} is {solved[1]}" if solved else ""


def _type_span(stale: Stale) -> Span:
    return stale.site.type_span(stale.role, stale.item)


def _fixes(context: Context, group: list[Stale], untraced: Sequence[NodeProblem]) -> tuple[Fix, ...]:
    places = [one.place for one in group if one.role != "inputs"]
    # The model's outputs are a promise to its callers. If only they are off, a node is as likely to be wrong.
    is_safe = any(role == "values" or site.parent for site, role, _ in places)
    title = "Update the stale declarations" if len(places) > 1 else f"Update the declared type of `{group[0].name}`"
    casts = list(filter(type_attribute, group))
    suspects = casts[:_CASTS_TRIED] or [one for one in group[:1] if one.node != PARAMETER]
    is_node_wrong = bool(suspects) and all(_is_declared_rightly(context, one) for one in suspects)
    retyping = (Fix(title, partial(_retype, places, untraced), is_safe and not is_node_wrong),) if places else ()
    recasting = (
        (giving_declared_types(casts, safe=is_node_wrong and all(map(is_a_missed_conversion, casts))),) if casts else ()
    )
    return (*recasting, *retyping) if is_node_wrong else (*retyping, *recasting)


def _is_declared_rightly(context: Context, stale: Stale) -> bool:
    scope = context.inference.scope_of(stale.site)
    return bool(scope and stale.declared.element != stale.inferred.element and is_needed_as_declared(stale, scope))


def _retype(places: list[Declared], untraced: Sequence[NodeProblem], edit: Editor) -> None:
    retype(edit, chain(places, (one.place for one in _stale_in(untraced))))
