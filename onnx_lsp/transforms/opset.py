"""Changes the opset of the default domain, node by node, so that the model computes the same."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, reduce
from itertools import pairwise

import onnx

from onnx_lsp.editing.editor import Editor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model, default_bodies, ir_version
from onnx_lsp.shapes.declared import contradicts
from onnx_lsp.shapes.dim_text import is_nameable, show
from onnx_lsp.shapes.facts import ANYTHING, Fact, join, refine
from onnx_lsp.shapes.scope import Outcome, Scope
from onnx_lsp.spec import schemas
from onnx_lsp.spec.schemas import Schema
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tree import Callee, Graph, Pair
from onnx_lsp.transforms import versions
from onnx_lsp.transforms.registry import Offer, transformation

_COMMON_OPSETS = (13, 17, 18, 21, 23)
_MISFITS = ("wrong-arity", "unknown-attribute", "missing-attribute", "attribute-type")


def default_imports(site: Site) -> list[Pair]:
    header = site.graph.header
    return [pair for pair in header.pairs("opset_import") if pair.key in ("", "ai.onnx")] if header else []


def supported_opsets() -> range:
    return range(versions.OLDEST, min(versions.NEWEST, schemas.newest_opset("") or 0) + 1)


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    site = model.top_level[0]
    entry, imports = site.graph.header and site.graph.header.get("opset_import"), default_imports(site)
    whole = Span(entry.key_span.start, entry.value_span.end).shifted(site.origin) if entry else None
    if whole and imports and whole.touches(selection.start) and whole.touches(selection.end):
        others = sorted({*_COMMON_OPSETS, supported_opsets()[-1]} - {imports[-1].value})
        yield from (Offer(f"Change the opset to {version}", version) for version in others)


@transformation("opset", "Change the opset of the default domain", kind="refactor.rewrite.opset", offers=_offers)
def change_opset(edit: Editor, opset: int) -> None:
    """In the model and its functions. The refusal names the first node that cannot be carried over."""
    before, known = edit.model, supported_opsets()
    tops = {site: int(imports[-1].value) for site in before.top_level if (imports := default_imports(site))}
    if not tops:
        raise OnnxLspError("there is no import of the default domain to change")
    if any(version not in known for version in (opset, *tops.values())):
        needs_newer = known[-1] < max(opset, *tops.values()) <= versions.NEWEST
        cause = f", since onnx {onnx.__version__} knows no later one; upgrade it" if needs_newer else ""
        raise OnnxLspError(f"the opset can be changed only from and to opsets {known[0]} to {known[-1]}{cause}")
    calls, needed = _calls(before), onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)], True)
    for top, old in tops.items():
        edit.set_import(top, "", opset)
        if 3 < (ir_version(top) or 0) < needed:  # 3 stays: later IR versions read its initializers as defaults
            edit.set_header(top, "ir_version", needed)
        _carry_over(edit, top, calls, old, opset)
    edit.verify(f"cannot change to opset {opset}", "runtime-operator", "beyond-spec", "ignored-attribute")
    _require_same_types(before, edit.model, opset)


def _calls(model: Model) -> dict[Graph, list[Scope]]:
    """For each function and body, its inference at every place that the model reaches it from."""
    found: dict[Graph, list[Scope]] = {}
    pending = [model.inference.main] if model.inference.main and model.tree.functions else []
    seen = set(pending)
    while pending:
        for outcome in pending.pop().outcomes:
            for scope in (outcome.callee, *(outcome.bodies or {}).values()):
                if scope and scope not in seen:
                    seen.add(scope)
                    pending.append(scope)
                    found.setdefault(scope.graph, []).append(scope)
    return found


def _operands(alone: Outcome, calls: list[Outcome]) -> list[Fact | None]:
    """A function alone knows no shapes, but all of its calls may agree on them."""
    facts = list(alone.inputs)
    for position, fact in enumerate(facts):
        passed = [call.inputs[position] or ANYTHING for call in calls]
        facts[position] = refine(fact, reduce(join, passed)) if fact and passed else fact
    return facts


def _carry_over(edit: Editor, top: Site, calls: dict[Graph, list[Scope]], old: int, new: int) -> None:
    steps_of = cache(lambda name: _steps(name, old, new))
    for callee in (each for body in default_bodies(top) for each in body.mentions if isinstance(each, Callee)):
        if not callee.domain and steps_of(callee.name):
            raise OnnxLspError(
                f"cannot change to opset {new}: an attribute's default in `{top.graph.name}` has {callee}"
            )
    for site in top.walk():
        scope = edit.model.inference.scope_of(site)
        for node in edit.model.nodes_of(site):
            domain, name, _ = node.callee
            try:
                outcome = scope.outcomes[node.at] if scope else None
                # A node that does not fit the old opset may be written for the new one, and stays as it is.
                if domain or not steps_of(name) or (outcome and any(p.code in _MISFITS for p in outcome.problems)):
                    continue
                draft, called = edit.draft(node), [call.outcomes[node.at] for call in calls.get(site.graph, ())]
                draft.assume(_operands(outcome, called) if outcome else (), opset=new)
                for source, target in steps_of(name):
                    versions.step(draft, source, target)
            except OnnxLspError as error:
                line = edit.model.source.line_number(node.span.start)
                raise OnnxLspError(f"cannot change to opset {new}: the {name} on line {line}: {error}") from None
            for operand in set(node.syntax.inputs).difference(draft.inputs):  # it became an attribute
                edit.remove_unused(edit.model.value(site, operand, node.at), heir=node)


def _steps(name: str, old: int, new: int) -> list[tuple[Schema, Schema]]:
    """Each version of an operator on the way, with the next."""
    if (first := schemas.find("", name, old)) is None:
        return []  # a local function, or an error that is reported already
    way = [first]
    for opset in range(old + 1, new + 1) if new > old else range(old - 1, new - 1, -1):
        schema = schemas.find("", name, opset)
        if schema and schema.deprecated and new > old and name in versions.SUCCESSORS:
            name = versions.SUCCESSORS[name]
            schema = schemas.find("", name, opset)
        if schema is None or (schema.runtime_only and not first.runtime_only):
            raise OnnxLspError(f"it exists only from opset {way[-1].since} on")
        if schema is not way[-1]:
            way.append(schema)
    return list(pairwise(way))


def _require_same_types(before: Model, after: Model, opset: int) -> None:
    for old, new in zip(before.graphs(), after.graphs(), strict=True):
        for name, index in old.graph.producers.items():
            was, now = before.inference.fact(old, name), after.inference.fact(new, name)
            if was is not now and _differ(was, now):
                line = before.source.line_number(old.node_start(index))
                raise OnnxLspError(f"cannot change to opset {opset}: `{name}` on line {line} would be {now}, not {was}")


def _differ(was: Fact, now: Fact) -> bool:
    sizes = zip(was.shape or (), now.shape or (), strict=False)
    return contradicts(was, now) or any(show(a) != show(b) and is_nameable(a) and is_nameable(b) for a, b in sizes)
