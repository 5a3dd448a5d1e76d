"""Makes a model smaller without changing what it computes. `simplifying/` has the rules."""

from __future__ import annotations

from collections import defaultdict

from onnx_lsp import limits
from onnx_lsp.editing.editor import Editor
from onnx_lsp.model.handles import Model
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.spec import traits
from onnx_lsp.syntax.sites import Site
from onnx_lsp.transforms.registry import transformation
from onnx_lsp.transforms.simplifying import chains, folding, fusions, no_ops, sweeping
from onnx_lsp.transforms.simplifying.certainty import certain_facts, require_sound, without_claims
from onnx_lsp.transforms.simplifying.plan import Plan, Rule

_RULES: dict[str, list[Rule]] = defaultdict(list, {"": [folding.known_integers, folding.of_constants]})
for _table in (no_ops.RULES, fusions.RULES, chains.RULES, {"": (folding.sizes_of_an_input,)}):
    for _operator, _rules in _table.items():
        _RULES[_operator] += _rules


@transformation("simplify", "Simplify the model")
def simplify(edit: Editor) -> None:
    require_sound(edit.model)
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


def _depth_of(site: Site) -> int:
    return 1 + _depth_of(site.parent) if site.parent else 0


def _node_count(model: Model) -> int:
    return sum(node.operation.callee != traits.CONSTANT for site in model.graphs() for node in site.graph.nodes)
