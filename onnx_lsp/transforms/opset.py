"""Changes the opset of the default domain, node by node, so that the model computes the same."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import onnx

from onnx_lsp.editing import dead_code, types
from onnx_lsp.editing.nodes import NodeDraft
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.rewriting import Names, value_names
from onnx_lsp.shapes.declared import contradicts
from onnx_lsp.shapes.dim_text import is_nameable, show
from onnx_lsp.shapes.facts import ANYTHING, Fact, join, refine
from onnx_lsp.shapes.scope import Outcome, Scope
from onnx_lsp.spec import schemas
from onnx_lsp.spec.schemas import Schema
from onnx_lsp.syntax.sites import Site, top_level_sites
from onnx_lsp.syntax.text import Edit
from onnx_lsp.syntax.tree import Graph, Pair
from onnx_lsp.transforms import versions
from onnx_lsp.transforms.draft import Draft

_MISFITS = ("wrong-arity", "unknown-attribute", "missing-attribute", "attribute-type")


def default_imports(site: Site) -> list[Pair]:
    header = site.graph.header
    return [pair for pair in header.pairs("opset_import") if pair.key in ("", "ai.onnx")] if header else []


def supported_opsets() -> range:
    return range(versions.OLDEST, min(versions.NEWEST, schemas.newest_opset("") or 0) + 1)


def with_opset(draft: Draft, opset: int) -> Draft:
    """In the model and its functions. Raises OnnxLspError, with the first node that cannot be carried over."""
    tops = [site for site in top_level_sites(draft.tree) if default_imports(site)]
    known = supported_opsets()
    if not tops:
        raise OnnxLspError("there is no import of the default domain to change")
    if any(version not in known for version in (opset, *(default_imports(site)[-1].value for site in tops))):
        raise OnnxLspError(f"the opset can be changed only from and to opsets {known[0]} to {known[-1]}")
    edits: list[Edit] = []
    calls = _calls(draft)
    dropped: dict[int, set[str]] = {}  # operands that became attributes, by the number of their graph
    for number, top in enumerate(top_level_sites(draft.tree)):
        if imports := default_imports(top):
            edits += (Edit(pair.value_span.shifted(top.origin), str(opset)) for pair in imports)
            edits += _ir_version(top, opset)
            for node in _carried_over(draft, top, calls, int(imports[-1].value), opset):
                edits += node.edits(draft.source)
                dropped.setdefault(number, set()).update(set(node.node.inputs) - set(node.inputs))
    after = draft.edited(edits)
    if errors := after.new_errors(draft, "runtime-operator", "beyond-spec", "ignored-attribute"):
        raise OnnxLspError(f"cannot change to opset {opset}: {errors[0].message}")
    _require_same_types(draft, after, opset)
    tops = top_level_sites(after.tree)
    unused = [(site, name) for number, names in dropped.items() for site in tops[number].walk() for name in names]
    return after.edited(dead_code.removal(after.tree, [(site, name) for site, name in unused if _defines(site, name)]))


def _defines(site: Site, name: str) -> bool:
    return name in site.graph.producers or site.parameter(name) is not None


def _ir_version(site: Site, opset: int) -> Iterator[Edit]:
    """Raised to the one that came with the opset. IR version 3 stays: later ones read its initializers as defaults."""
    entry = site.graph.header and site.graph.header.get("ir_version")
    needed = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)], ignore_unknown=True)
    if entry and isinstance(entry.value, int) and 3 < entry.value < needed:
        yield Edit(entry.value_span.shifted(site.origin), str(needed))


def _calls(draft: Draft) -> dict[Graph, list[Scope]]:
    """For each function and body, its inference at every place that the model reaches it from."""
    found: dict[Graph, list[Scope]] = {}
    pending = [draft.inference.main] if draft.inference.main and draft.tree.functions else []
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


def _carried_over(draft: Draft, top: Site, calls: dict[Graph, list[Scope]], old: int, new: int) -> Iterator[NodeDraft]:
    names = Names(value_names(top))
    steps: dict[str, list[tuple[Schema, Schema]]] = {}
    for site in top.walk():
        scope = draft.inference.scope_of(site)
        for index, node in enumerate(site.graph.nodes):
            domain, name, _ = node.operation.callee
            try:
                if not domain and name not in steps:
                    steps[name] = _steps(name, old, new)
                outcome = scope.outcomes[index] if scope else None
                # A node that does not fit the old opset may be written for the new one, and stays as it is.
                if not domain and steps[name] and not (outcome and any(p.code in _MISFITS for p in outcome.problems)):
                    called = [call.outcomes[index] for call in calls.get(site.graph, ())]
                    changed = NodeDraft(site, index, names, _operands(outcome, called) if outcome else ())
                    for source, target in steps[name]:
                        versions.step(changed, source, target)
                    yield changed
            except OnnxLspError as error:
                line = draft.source.line_number(site.node_start(index))
                raise OnnxLspError(f"cannot change to opset {new}: the {name} on line {line}: {error}") from None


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


def _require_same_types(before: Draft, after: Draft, opset: int) -> None:
    for old, new in zip(types.all_sites(before.tree), types.all_sites(after.tree), strict=True):
        for name, index in old.graph.producers.items():
            was, now = before.inference.fact(old, name), after.inference.fact(new, name)
            if was is not now and _differ(was, now):
                line = before.source.line_number(old.node_start(index))
                raise OnnxLspError(f"cannot change to opset {opset}: `{name}` on line {line} would be {now}, not {was}")


def _differ(was: Fact, now: Fact) -> bool:
    sizes = zip(was.shape or (), now.shape or (), strict=False)
    return contradicts(was, now) or any(show(a) != show(b) and is_nameable(a) and is_nameable(b) for a, b in sizes)
