"""Makes a model smaller without changing what it computes. `simplifying/` has the rules."""

from __future__ import annotations

from collections import defaultdict

from onnx_lsp import limits
from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.sorting import is_unsorted
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model, opsets_at
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.spec import traits
from onnx_lsp.syntax.sites import Site
from onnx_lsp.transforms.registry import transformation
from onnx_lsp.transforms.simplifying import chains, folding, fusions, no_ops, sweeping
from onnx_lsp.transforms.simplifying.certainty import certain_facts, without_claims
from onnx_lsp.transforms.simplifying.plan import Plan, Rule

_RULES: dict[str, list[Rule]] = defaultdict(list, {"": [folding.known_integers, folding.of_constants]})
for _table in (no_ops.RULES, fusions.RULES, chains.RULES, {"": (folding.sizes_of_an_input,)}):
    for _operator, _rules in _table.items():
        _RULES[_operator] += _rules


@transformation("simplify", "Simplify the model")
def simplify(edit: Editor) -> None:
    _require_sound(edit.model)
    count, room = _node_count(edit.model), limits.FOLDED_BYTES
    for depth in range(max(site.graph.depth for site in edit.model.top_level)):
        model, facts = edit.model, dict[Site, dict[str, Fact]]()
        cautious = without_claims(model)
        for site, twin in zip(model.graphs(), cautious.graphs(), strict=True):
            if _depth_of(site) <= depth and (scope := cautious.inference.scope_of(twin)):
                facts[site] = certain_facts(scope, facts.get(site.parent, {}) if site.parent else {})
                if _depth_of(site) == depth:
                    plan = Plan(edit, site, facts[site])
                    plan.room = room
                    sweeping.simplify(plan, _RULES)
                    plan.write()
                    room = plan.room
        edit.commit()
    if (left := _node_count(edit.model)) < count:
        edit.notes.append(f"simplifying left {left:,} of {count:,} nodes, constants aside")


def _require_sound(model: Model) -> None:
    if not model.main or "" not in opsets_at(model.main):
        raise OnnxLspError("the text names no opset, so it is not clear what its nodes mean")
    if any(map(is_unsorted, model.graphs())):
        raise OnnxLspError("its nodes are not in order; --fix before it sorts them")
    for site in model.graphs():
        results = [name for node in site.graph.nodes for name in node.outputs if name]
        scope = model.inference.scope_of(site)
        if len(set(results)) < len(results) or (site == model.main and scope and scope.has_errors):
            raise OnnxLspError("the model has errors, which `onnx-lsp check` shows")


def _depth_of(site: Site) -> int:
    return 1 + _depth_of(site.parent) if site.parent else 0


def _node_count(model: Model) -> int:
    return sum(node.operation.callee != traits.CONSTANT for site in model.graphs() for node in site.graph.nodes)
