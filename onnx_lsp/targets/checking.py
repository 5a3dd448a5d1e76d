"""Holds a model against targets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from onnx_lsp.graph.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.graph.model.interface import weights_among_inputs
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.declared_sizes import stale_sizes, unnamed_sizes
from onnx_lsp.targets.gpus import gap, gpu_objections, is_on_gpu, is_removed
from onnx_lsp.targets.kernels import kernel_objection, table_at
from onnx_lsp.targets.kinds import Kind, Need
from onnx_lsp.targets.placed_problems import PlacedProblem
from onnx_lsp.targets.problems import REFUSALS, UNKNOWN_SUPPORT, WEIGHTS_AS_INPUTS, Remedy, TargetProblem
from onnx_lsp.targets.restrictions.registry import breaches, breaches_in_place, late_operands
from onnx_lsp.targets.sorting import Place, Sorted
from onnx_lsp.targets.value_limits import casts_inside, interface_objections, value_objections
from onnx_lsp.targets.versions import opset_step, version_complaints
from onnx_lsp.targets.web_builds import across_builds
from onnx_lsp.targets.web_memory import oversized_results, oversized_weights
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.spelling import first_few


def judge(
    model: Model, nodes: Sorted, target: Target, checkpoint: Callable[[], None] = lambda: None
) -> list[PlacedProblem]:
    placed_problems = [
        *version_complaints(model, target),
        *_interface(model, target),
        *unnamed_sizes(model, target),
        *stale_sizes(model, target),
        *oversized_weights(model, target),
        *_nodes(model, nodes, target, checkpoint),
        *casts_inside(model, nodes, target),
    ]
    if target.newer:
        reason = f"there is no data for the installed {target.newer}"
        return [each._replace(problem=each.problem.as_doubt(reason)) for each in placed_problems]
    return placed_problems


def _interface(model: Model, target: Target) -> Iterator[PlacedProblem]:
    if (main := model.main) is None or (scope := model.inference.main) is None:
        return
    yield from interface_objections(model, target)
    if weights := weights_among_inputs(model):
        yield _listed_weights(main, weights, target)
    fed = [
        (at, scope.fact(each.name))
        for at, each in enumerate(main.graph.inputs)
        if not model.value(main, each.name).initializer
    ]
    roles: dict[DeclarationRole, list[tuple[int, Fact]]] = {"inputs": fed, "outputs": list(enumerate(scope.results))}
    for role, values in roles.items():
        found: dict[TargetProblem, list[int]] = {}
        for at, fact in values:
            if problem := _form_objection(fact, role, target):
                found.setdefault(problem, []).append(at)
        for problem, indexes in found.items():
            names = first_few([main.declarations(role)[at].name for at in indexes])
            named = problem._replace(message=f"{problem.message}: {names}")
            yield PlacedProblem(named, span=main.declared_name_span(role, indexes[0]), about=f"the {role} {names}")


def _form_objection(fact: Fact, role: str, target: Target) -> TargetProblem | None:
    refused = target.interface[role]
    if fact.kind == "optional" and fact.inner and _form_objection(fact.inner, role, target):
        return TargetProblem(UNKNOWN_SUPPORT, f"is not known to have {role} of type {fact}")
    if (form := fact.element if fact.kind == "tensor" else fact.kind) in refused:
        return TargetProblem("target-restriction", f"cannot have {role} of type {form}")
    if fact.kind == "tensor" and fact.shape is None and "unranked" in refused:
        return TargetProblem("target-restriction", f"cannot have {role} of unknown rank")
    return None


def _listed_weights(main: Site, indexes: list[int], target: Target) -> PlacedProblem:
    names = first_few([main.graph.inputs[at].name for at in indexes])
    effect = (
        "does not fold, fuse or pack a weight that is an input too"
        if target.takes_overrides
        else "takes no other value for an input that has an initializer"
    )
    problem = TargetProblem(WEIGHTS_AS_INPUTS, f"{effect}: {names}", step=Remedy("freeze-weights"))
    return PlacedProblem(problem, span=main.declared_name_span("inputs", indexes[0]), about="weights listed as inputs")


def _nodes(model: Model, nodes: Sorted, target: Target, checkpoint: Callable[[], None]) -> Iterator[PlacedProblem]:
    places: dict[TargetProblem, set[Place]] = {}
    for kind, alike in nodes.kinds.items():
        checkpoint()
        if kind.need == Need.UNUSED and target.drops_unused:
            continue
        in_place = breaches_in_place(target.restrictions, kind, (NodeHandle(model, *place) for place in alike))
        for problem, where in (
            *((problem, alike) for problem in objections(kind, target)),
            *((problem, [Place(node.site, node.at)]) for problem, node in in_place),
        ):
            weighed = problem.as_doubt("its branch is never taken") if kind.need == Need.UNTAKEN else problem
            places.setdefault(weighed, set()).update(where)
    for problem, found in places.items():
        ordered, step = sorted(found, key=lambda place: place.site.node_start(place.at)), problem.step
        if step and step.name == "opset" and step.argument:  # it must suit the other nodes too
            step = opset_step(model, opsets_at(ordered[0].site)[""], step.argument)
        yield PlacedProblem(problem._replace(step=step), ordered)


def objections(kind: Kind, target: Target) -> Iterator[TargetProblem]:
    """Yields what the target has against such a node."""
    return across_builds(target, lambda build: list(_objections(kind, build)))


def _objections(kind: Kind, target: Target) -> Iterator[TargetProblem]:
    if kind.is_call:
        if not target.takes_functions:
            yield TargetProblem("target-restriction", "runs no local functions", step=Remedy("inline-functions"))
        return
    if not kind.opset:
        yield TargetProblem(UNKNOWN_SUPPORT, "has its operators by opset, and this text imports none")
        return
    opset = target.nearest_opset(kind.callee.domain, kind.opset)
    yield from oversized_results(kind, target)
    if target.gpu and is_removed(kind):
        return
    if on_gpu := is_on_gpu(target, kind, opset):
        yield from gpu_objections(target, kind)
        return
    problems = list(_cpu_objections(kind, target, opset))
    if on_gpu is None:
        yield from (problem.as_doubt(f"that is on the CPU, and {target.gpu} may take it") for problem in problems)
        return
    yield from problems
    if not any(problem.code in REFUSALS for problem in problems):
        yield from gap(target, kind, opset)


def _cpu_objections(kind: Kind, target: Target, opset: int) -> Iterator[TargetProblem]:
    problem = kernel_objection(target, kind, opset)
    if problem and problem.code != UNKNOWN_SUPPORT:
        yield problem
        return
    others = [*value_objections(kind, target), *breaches(target.restrictions, kind)]
    if isinstance(table := table_at(target.operators, kind.key, opset), Mapping):
        others += late_operands(kind, table.get("constants", {}))
    if problem and not any(other.code in REFUSALS for other in others):
        yield problem
    yield from others
