"""Makes a model smaller without changing what it computes. `simplifying/` has the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from onnx_lsp import limits
from onnx_lsp.editing.editor import Editor
from onnx_lsp.model.handles import Model, NodeHandle
from onnx_lsp.model.selection import selected_nodes
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.spec import traits
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.registry import Offer, transformation
from onnx_lsp.transforms.simplifying import chains, folding, fusions, no_ops, sweeping
from onnx_lsp.transforms.simplifying.certainty import certain_facts, require_sound, without_claims
from onnx_lsp.transforms.simplifying.plan import Plan, Rule


def _merged(*tables: Mapping[str, Sequence[Rule]]) -> dict[str, list[Rule]]:
    rules = defaultdict[str, list[Rule]](list)
    rules[""] += folding.known_integers, folding.of_constants, folding.sizes_of_an_input
    for table in tables:
        for operator, more in table.items():
            rules[operator] += more
    return rules


_RULES = _merged(no_ops.RULES, fusions.RULES, chains.RULES)
EXACT_RULES = _merged(no_ops.RULES, chains.RULES)  # these change no rounding


def _offers_on_a_selection(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := selected_nodes(model.tree, selection)) and len(found[1]) > 1:
        yield Offer(f"Simplify these {len(found[1]):,} nodes", model.nodes_of(*found), is_incidental=True)


@transformation("simplify", "Simplify the model")
def simplify(edit: Editor) -> None:
    _simplify(edit, None)


@transformation(
    "simplify-nodes", "Simplify only these nodes", kind="refactor.rewrite.simplify", offers=_offers_on_a_selection
)
def simplify_nodes(edit: Editor, nodes: list[NodeHandle]) -> None:
    _simplify(edit, nodes)


def _simplify(edit: Editor, only: Collection[NodeHandle] | None) -> None:
    count = node_count(edit.model)
    simplify_by(edit, _RULES, only)
    if (left := node_count(edit.model)) < count:
        edit.notes.append(f"simplifying left {left:,} of {count:,} nodes, constants aside")


def simplify_by(edit: Editor, rules: Mapping[str, Sequence[Rule]], only: Collection[NodeHandle] | None = None) -> None:
    """`only` has nodes of one graph."""
    require_sound(edit.model)
    room, chosen = limits.FOLDED_BYTES, {(node.site, node.at) for node in only or ()}
    for depth in {site.depth for site, _ in chosen} or range(max(site.graph.depth for site in edit.model.top_level)):
        model, facts = edit.model, dict[Site, dict[str, Fact]]()
        cautious = without_claims(model)
        for site, twin in zip(model.graphs(), cautious.graphs(), strict=True):
            if site.depth <= depth and (scope := cautious.inference.scope_of(twin)):
                facts[site] = certain_facts(scope, facts.get(site.parent, {}) if site.parent else {})
                if site.depth == depth:
                    plan = Plan(edit, site, facts[site], {at for home, at in chosen if home == site} if only else None)
                    plan.room = room
                    sweeping.simplify(plan, rules)
                    plan.write()
                    room = plan.room
        edit.commit()


def node_count(model: Model) -> int:
    """As they are written, and without constants."""
    return sum(node.operation.callee != traits.CONSTANT for site in model.graphs() for node in site.graph.nodes)
