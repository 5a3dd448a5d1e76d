"""The steps that make a model smaller without changing what it computes. The other files here have the rules."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

from onnx_lsp import limits
from onnx_lsp.graph import traits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.graph import Graph, Node
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.rules import Room, rules_of
from onnx_lsp.passes.steps.dimensions import unname_shared_placeholders
from onnx_lsp.passes.steps.registry import Offer, step
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.passes.steps.simplify.branches import inline_settled_branches
from onnx_lsp.passes.steps.simplify.repeats import share_constants
from onnx_lsp.passes.steps.weight_inputs import freeze_exported_weights
from onnx_lsp.text.spec import tensors
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Callee

_GROWTH = 0.02  # of the weights


def _offers_on_a_selection(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := selected_nodes(model.tree, selection)) and len(found[1]) > 1:
        yield Offer(f"Simplify these {len(found[1]):,} nodes", model.nodes_of(*found), is_incidental=True)


@step("simplify", "Simplify the model")
def simplify(edit: Editor) -> None:
    freeze_exported_weights(edit)
    _simplify(edit, None)


@step(
    "simplify-nodes",
    "Simplify only these nodes",
    kind="refactor.rewrite.simplify",
    offers=_offers_on_a_selection,
    on_a_block="Simplify {}",
)
def simplify_nodes(edit: Editor, nodes: list[NodeHandle]) -> None:
    _simplify(edit, nodes)


def _simplify(edit: Editor, only: Collection[NodeHandle] | None) -> None:
    count = node_count(edit.model)
    apply_rules(edit, only, keeps_rounding=False)
    if (left := node_count(edit.model)) < count:
        edit.notes.append(f"simplifying left {left:,} of {count:,} nodes, constants aside")


def apply_rules(edit: Editor, only: Collection[NodeHandle] | None = None, *, keeps_rounding: bool) -> None:
    """Simplifies the model and its functions, or `only` some nodes of one graph, and commits that."""
    require_sound(before := edit.model)
    room = Room(limits.FOLDED_BYTES, _spare_bytes(edit), has_a_store=edit.keep is not None)
    # The sizes after an inlined branch may settle the next If, so they are inferred anew.
    while only is None and _inline_branches(edit):
        edit.commit()
    chosen = None if only is None else {edit.node(each) for each in only}
    driver = Driver(rules_of("folding", "exact", *(() if keeps_rounding else ("rounding",)), "last"), chosen, room)
    for root in {node.graph for node in chosen} if chosen else map(edit.graph, edit.model.top_level):
        if chosen:
            _pin_all_but(root, chosen)
        for graph in [root] if chosen else reversed(list(root.graphs())):
            _prune(graph)
            graph.prune(() if chosen else list(graph.initializers))
            share_constants(graph)
        driver.run(root)
        while inline_settled_branches(root, chosen, is_as_read=False):
            driver.run(root)
    unname_shared_placeholders(edit, before)


def _spare_bytes(edit: Editor) -> float:
    """Returns how much larger folding may make the weights. An editor with no store would get them as text."""
    literals = (each.tensor for graph in edit.model.tree.graphs for each in graph.values if each.tensor and edit.keep)
    return _GROWTH * sum(
        tensors.byte_size(each.type.element, math.prod(tensors.dims_of(each))) or 0 for each in literals
    )


def _inline_branches(edit: Editor) -> bool:
    roots = [edit.graph(site) for site in edit.model.top_level if Callee("", "If") in site.graph.mentions]
    for graph in (graph for root in roots for graph in reversed(list(root.graphs()))):
        _prune(graph)
    inlined = [inline_settled_branches(root, None, is_as_read=True) for root in roots]
    return any(inlined)


def _prune(graph: Graph) -> None:
    graph.prune(value for node in graph for value in node.outputs if not value.readers)


def _pin_all_but(graph: Graph, chosen: Collection[Node]) -> None:
    """Keeps the other nodes as they are. A Constant still goes with its last reader."""
    for node in graph:
        if node not in chosen and not (node.operator == "Constant" and node.output.readers):
            for value in filter(None, (*node.reads, *node.outputs)):
                value.is_pinned = True


def node_count(model: Model) -> int:
    """Returns how many nodes are written, without constants."""
    return sum(node.operation.callee != traits.CONSTANT for site in model.graphs() for node in site.graph.nodes)
