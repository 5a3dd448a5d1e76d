"""Changes the opset of the default domain, node by node, so that the model computes the same."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, reduce

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.graph import Node
from onnx_lsp.graph.model.handles import Model, default_bodies, ir_version
from onnx_lsp.graph.shapes.declared import contradicts
from onnx_lsp.graph.shapes.dim_text import is_nameable, show
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, join, refine, tensor
from onnx_lsp.graph.shapes.scope import Outcome, Scope
from onnx_lsp.graph.traits import NEWEST_OPSET, supported_opsets
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.expand.search import Speller, can_be_spelt_out
from onnx_lsp.passes.steps.expand.step import refusal_of, spell_out
from onnx_lsp.passes.steps.operator_versions import versions
from onnx_lsp.passes.steps.operator_versions.fitting import misfit_at
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Callee, Graph, Pair

_COMMON_OPSETS = (13, 17, 18, 21, 23)
_MISFITS = ("wrong-arity", "unknown-attribute", "missing-attribute", "attribute-type")


def default_imports(site: Site) -> list[Pair]:
    header = site.graph.header
    return [pair for pair in header.pairs("opset_import") if pair.key in ("", "ai.onnx")] if header else []


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    site = model.top_level[0]
    entry, imports = site.graph.header and site.graph.header.get("opset_import"), default_imports(site)
    whole = Span(entry.key_span.start, entry.value_span.end).shifted(site.origin) if entry else None
    if whole and imports and whole.touches(selection.start) and whole.touches(selection.end):
        others = sorted({*_COMMON_OPSETS, supported_opsets()[-1]} - {imports[-1].value})
        yield from (Offer(f"Change the opset to {version}", version) for version in others)


def _opsets(model: Model) -> Iterator[Choice]:
    present = [pair.value for pair in default_imports(model.top_level[0])]
    return (Choice(str(each), "the present one" * (each in present)) for each in reversed(supported_opsets()))


@step("opset", "Change the opset", kind="refactor.rewrite.opset", offers=_offers, choices=_opsets)
def change_opset(edit: Editor, opset: int) -> None:
    """In the model and its functions. The refusal names the first node that cannot be carried over."""
    first, known = edit.model, supported_opsets()
    tops = _opsets_of(first)
    if not tops:
        raise OnnxLspError("there is no import of the default domain to change")
    if any(version not in known for version in (opset, *tops.values())):
        needs_newer = known[-1] < max(opset, *tops.values()) <= NEWEST_OPSET
        cause = f", since onnx {onnx.__version__} knows no later one; upgrade it" if needs_newer else ""
        raise OnnxLspError(f"the opset can be changed only from and to opsets {known[0]} to {known[-1]}{cause}")
    if opset < max(tops.values()) and not first.tree.has_errors:
        _without_later_operators(edit, opset)
    before = edit.model
    tops = _opsets_of(before)
    calls, needed = _calls(before), onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)], True)
    for top, old in tops.items():
        edit.set_import(top, "", opset)
        if 3 < (ir_version(top) or 0) < needed:  # 3 stays: later IR versions read its initializers as defaults
            edit.set_header(top, "ir_version", needed)
        _carry_over(edit, top, calls, old, opset)
    edit.verify(f"cannot change to opset {opset}", "runtime-operator", "beyond-spec", "ignored-attribute")
    _require_same_types(before, edit.model, opset)
    if sum(1 for _ in edit.model.nodes()) != sum(1 for _ in first.nodes()):
        unname_shared_placeholders(edit, first)


def _opsets_of(model: Model) -> dict[Site, int]:
    return {site: int(imports[-1].value) for site in model.top_level if (imports := default_imports(site))}


def _without_later_operators(edit: Editor, opset: int) -> None:
    """Spells out the nodes that cannot be carried down to the opset, as far as that can be done."""
    old = max(_opsets_of(edit.model).values())
    has_changed = cache(lambda name: schemas.find("", name, old) is not schemas.find("", name, opset))
    speller = Speller(lambda node: misfit_at(node, opset))
    changed = (edit.node(each) for each in edit.model.nodes() if not each.callee.domain and has_changed(each.operator))
    if not (nodes := [node for node in changed if speller.objection_to(node)]):
        return
    left = spell_out(edit, speller, nodes)
    if stuck := next((node for node in left if can_be_spelt_out(node.operator, old) and _is_absent(node, opset)), None):
        raise OnnxLspError(f"cannot change to opset {opset}: {refusal_of(stuck, speller)}").at(
            stuck.origin.syntax.outputs
        )
    if spelt := sorted({node.operator for node in nodes if node.is_removed}):
        edit.notes.append(f"spelt out, since opset {opset} lacks them in this form: {', '.join(spelt)}")
    edit.commit()


def _is_absent(node: Node, opset: int) -> bool:
    return (schema := schemas.find("", node.operator, opset)) is None or schema.runtime_only


def _calls(model: Model) -> dict[Graph, list[Scope]]:
    """For each function and body, its inference at every place that the model reaches it from."""
    found: dict[Graph, list[Scope]] = {}
    pending = [model.cautious.main] if model.tree.functions and model.cautious.main else []
    seen = set(pending)
    while pending:
        for outcome in pending.pop().outcomes:
            for scope in (outcome.callee, *(outcome.bodies or {}).values()):
                if scope and scope not in seen:
                    seen.add(scope)
                    pending.append(scope)
                    found.setdefault(scope.graph, []).append(scope)
    return found


def _operands(declared: Outcome | None, cautious: Outcome | None, calls: list[Outcome]) -> list[Fact | None]:
    """Returns what is certain of a node's operands. Declared types add only ranks, as for custom operators."""
    facts = list(cautious.inputs) if cautious else []
    for position, fact in enumerate(facts):
        # A function alone knows no shapes, but all of its calls may agree on them.
        if fact and calls:
            fact = refine(fact, reduce(join, (call.inputs[position] or ANYTHING for call in calls)))
        if fact and declared and (rank := (declared.inputs[position] or ANYTHING).rank) is not None:
            fact = refine(fact, tensor((UNKNOWN,) * rank))
        facts[position] = fact
    return facts


def _carry_over(edit: Editor, top: Site, calls: dict[Graph, list[Scope]], old: int, new: int) -> None:
    steps_of = cache(lambda name: versions.way_of(name, old, new))
    for callee in (each for body in default_bodies(top) for each in body.mentions if isinstance(each, Callee)):
        if not callee.domain and steps_of(callee.name):
            raise OnnxLspError(
                f"cannot change to opset {new}: an attribute's default in `{top.graph.name}` has {callee}"
            )
    for site in top.walk():
        scope, cautious = edit.model.inference.scope_of(site), edit.model.cautious.scope_of(site)
        for node in edit.model.nodes_of(site):
            domain, name, _ = node.callee
            try:
                outcome = scope.outcomes[node.at] if scope else None
                # A node that does not fit the old opset may be written for the new one, and stays as it is.
                if domain or not steps_of(name) or (outcome and any(p.code in _MISFITS for p in outcome.problems)):
                    continue
                live, called = edit.node(node), [call.outcomes[node.at] for call in calls.get(site.graph, ())]
                facts = _operands(outcome, cautious.outcomes[node.at] if cautious else None, called)
                operands = live.inputs
                for value, fact in zip(operands, facts, strict=False):
                    if value and fact:
                        value.type = fact
                live.graph.root.opsets[""] = new
                for source, target in steps_of(name):
                    versions.step(live, source, target)
                live.graph.prune(operands, heir=live)
            except OnnxLspError as error:
                line = edit.model.source.line_number(node.span.start)
                cause = f"cannot change to opset {new}: the {name} on line {line}: {error}"
                raise OnnxLspError(cause).at(node.syntax.outputs) from None


def _require_same_types(before: Model, after: Model, opset: int) -> None:
    for old, new in zip(before.graphs(), after.graphs(), strict=True):
        for name, index in old.graph.producers.items():
            was, now = before.inference.fact(old, name), after.inference.fact(new, name)
            if was is not now and _differ(was, now):
                line = before.source.line_number(old.node_start(index))
                cause = f"cannot change to opset {opset}: `{name}` on line {line} would be {now}, not {was}"
                raise OnnxLspError(cause).at([name])


def _differ(was: Fact, now: Fact) -> bool:
    sizes = zip(was.shape or (), now.shape or (), strict=False)
    return contradicts(was, now) or any(show(a) != show(b) and is_nameable(a) and is_nameable(b) for a, b in sizes)
