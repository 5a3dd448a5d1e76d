"""Holds a model against targets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onnx_lsp.model.handles import Model, ir_version
from onnx_lsp.model.interface import weights_among_inputs
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.shapes.problems import fill_names
from onnx_lsp.syntax.sites import DeclarationRole, Site
from onnx_lsp.syntax.spelling import counted, first_few
from onnx_lsp.syntax.text import Span
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.kernels import kernel_objection
from onnx_lsp.targets.kinds import Kind, Origin, Place, kinds_in
from onnx_lsp.targets.objections import UNKNOWN_SUPPORT, WEBGPU_GAP, WEIGHTS_AS_INPUTS, Objection, Step
from onnx_lsp.targets.restrictions.registry import breaches


class Complaint(NamedTuple):
    """An objection, with all the nodes that it is against, or else with its place in the header or the interface."""

    objection: Objection
    nodes: Sequence[Place] = ()  # in the order of the text
    span: Span | None = None
    about: str = ""  # a few words for that place

    @property
    def subject(self) -> str:
        return self.about or str(self.nodes[0].site.graph.nodes[self.nodes[0].at].operation.callee)

    def message(self, target: Target) -> str:
        text, step = self.objection.message, self.objection.step
        if self.nodes:
            site, at = self.nodes[0]
            text = fill_names(text, site.graph.nodes[at].inputs)
        count = f" ({counted(len(self.nodes), 'node')})" if self.nodes[1:] else ""
        return f"{target} {text}{count}" + (f"; try `onnx-lsp edit {step}`" if step else "")


def judge(
    model: Model, targets: Sequence[Target], checkpoint: Callable[[], None] = lambda: None
) -> dict[Target, list[Complaint]]:
    kinds, found = kinds_in(model, checkpoint), {}
    for target in targets:
        complaints = [*_versions(model, target), *_interface(model, target), *_nodes(kinds, target, checkpoint)]
        if target.newer:
            reason = f"there is no data for the installed {target.newer}"
            complaints = [each._replace(objection=each.objection.as_doubt(reason)) for each in complaints]
        found[target] = complaints
    return found


def _versions(model: Model, target: Target) -> Iterator[Complaint]:
    for site in model.top_level:
        if (header := site.graph.header) is None:
            continue
        entry, newest = header.get("ir_version"), target.ir_version
        if entry and newest and (ir_version(site) or 0) > newest:
            objection = Objection(
                "unsupported-version", f"loads IR versions only up to {newest}", step=Step("ir-version", newest)
            )
            yield Complaint(objection, span=entry.value_span.shifted(site.origin), about=f"IR version {entry.value}")
        for pair in header.pairs("opset_import"):
            domain, opset = "" if pair.key == "ai.onnx" else pair.key, int(pair.value)
            if (nearest := _nearest_opset(target, domain, opset)) != opset:
                bound = "up to" if nearest < opset else "from"
                code, verb = (
                    ("unsupported-version", "loads")
                    if target.refuses_other_opsets
                    else (UNKNOWN_SUPPORT, "is known to run")
                )
                step = None if domain else Step("opset", nearest)
                objection = Objection(code, f"{verb} this domain only {bound} opset {nearest}", step=step)
                yield Complaint(
                    objection, span=pair.value_span.shifted(site.origin), about=f"{domain} opset {opset}".strip()
                )


def _nearest_opset(target: Target, domain: str, opset: int) -> int:
    lowest, highest = target.opsets.get(domain, (opset, opset))
    return min(max(opset, lowest), highest)


def _interface(model: Model, target: Target) -> Iterator[Complaint]:
    if (main := model.main) is None or (scope := model.inference.main) is None:
        return
    if weights := weights_among_inputs(model):
        yield _listed_weights(main, weights, target)
    fed = [
        (at, scope.fact(each.name))
        for at, each in enumerate(main.graph.inputs)
        if not model.value(main, each.name).initializer
    ]
    roles: dict[DeclarationRole, list[tuple[int, Fact]]] = {"inputs": fed, "outputs": list(enumerate(scope.results))}
    for role, values in roles.items():
        found: dict[Objection, list[int]] = {}
        for at, fact in values:
            if objection := _form_objection(fact, role, target):
                found.setdefault(objection, []).append(at)
        for objection, indexes in found.items():
            names = first_few([main.declarations(role)[at].name for at in indexes])
            named = objection._replace(message=f"{objection.message}: {names}")
            yield Complaint(named, span=main.declared_name_span(role, indexes[0]), about=f"the {role} {names}")


def _form_objection(fact: Fact, role: str, target: Target) -> Objection | None:
    refused = target.interface[role]
    if fact.kind == "optional" and fact.inner and _form_objection(fact.inner, role, target):
        return Objection(UNKNOWN_SUPPORT, f"is not known to have {role} of type {fact}")
    if (form := fact.element if fact.kind == "tensor" else fact.kind) in refused:
        return Objection("target-restriction", f"cannot have {role} of type {form}")
    if fact.kind == "tensor" and fact.shape is None and "unranked" in refused:
        return Objection("target-restriction", f"cannot have {role} of unknown rank")
    return None


def _listed_weights(main: Site, indexes: list[int], target: Target) -> Complaint:
    names = first_few([main.graph.inputs[at].name for at in indexes])
    effect = (
        "does not fold, fuse or pack a weight that is an input too"
        if target.takes_overrides
        else "takes no other value for an input that has an initializer"
    )
    objection = Objection(WEIGHTS_AS_INPUTS, f"{effect}: {names}", step=Step("freeze-weights"))
    return Complaint(objection, span=main.declared_name_span("inputs", indexes[0]), about="weights listed as inputs")


def _nodes(kinds: dict[Kind, list[Place]], target: Target, checkpoint: Callable[[], None]) -> Iterator[Complaint]:
    places: dict[Objection, set[Place]] = {}
    for kind, nodes in kinds.items():
        checkpoint()
        for objection in _objections(kind, target):
            places.setdefault(
                objection.as_doubt("its branch is never taken") if kind.is_idle else objection, set()
            ).update(nodes)
    for objection, found in places.items():
        yield Complaint(objection, sorted(found, key=lambda place: place.site.node_start(place.at)))


def _objections(kind: Kind, target: Target) -> Iterator[Objection]:
    opset = _nearest_opset(target, kind.callee.domain, kind.opset)
    objection, is_on_gpu = kernel_objection(target, kind, opset), _is_on_webgpu(target, kind, opset)
    if objection and is_on_gpu and objection.code != UNKNOWN_SUPPORT:
        yield objection._replace(message=f"{objection.message}; that is WebAssembly, and WebGPU lists the operator")
    elif objection:
        yield objection
    if objection and objection.code != UNKNOWN_SUPPORT:
        return
    yield from breaches(target.restrictions, kind)
    if target.webgpu and is_on_gpu:
        for breach in breaches(target.webgpu["restrictions"], kind):
            yield breach._replace(code=WEBGPU_GAP, message=f"on WebGPU {breach.message}")
    elif target.webgpu and max(kind.origins, default=Origin.COMPUTED) == Origin.COMPUTED:  # else it is cheap or folded
        yield Objection(WEBGPU_GAP, f"lists no WebGPU kernel for {kind.callee}, so it would run on the CPU")


def _is_on_webgpu(target: Target, kind: Kind, opset: int) -> bool:
    ranges = target.webgpu["operators"].get(kind.key, ()) if target.webgpu else ()
    since = kind.schema.since if ranges and kind.schema else opset
    return any(first <= since <= (last or since) for first, last in ranges)
