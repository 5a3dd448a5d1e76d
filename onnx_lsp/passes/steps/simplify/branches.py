"""Finds the Ifs that always take one branch, and inlines it."""

from __future__ import annotations

from collections.abc import Collection

from onnx_lsp.graph.live.branches import BranchInliner, branch_of
from onnx_lsp.graph.live.graph import Graph, Node
from onnx_lsp.graph.shapes.suppositions import failing_nodes


def inline_settled_branches(root: Graph, only: Collection[Node] | None, *, is_as_read: bool) -> bool:
    """Inlines each If that always takes one branch, at any depth, and says whether there was one.

    While the graph `is_as_read`, a branch after which a later node is certain to fail counts as never taken.
    """
    nodes = (node for node in root.nodes("If") if only is None or node in only)
    settled = {node: branch for node in nodes if (branch := _taken_branch(node, is_as_read))}
    if not settled:
        return False
    inliner = BranchInliner(root)
    # Outer ones come first, so that nothing is moved within a branch that then goes.
    done = [inliner.inline(node, settled[node]) for node in reversed(settled) if _is_alive(node)]
    return any(done)


def _is_alive(node: Node | None) -> bool:
    return node is None or (not node.is_removed and _is_alive(node.graph.holder))


def _taken_branch(node: Node, is_as_read: bool) -> Graph | None:
    condition, *_ = node.input.fact.contents or (None,)
    if not isinstance(condition, int) and is_as_read:
        possible = [value for value in (False, True) if not _leads_to_a_failure(node, value)]
        condition = possible[0] if len(possible) == 1 else None
    return branch_of(node, condition=bool(condition)) if isinstance(condition, int) else None


def _leads_to_a_failure(node: Node, condition: bool) -> bool:
    """PyTorch writes `squeeze` as an If whose branches differ in rank, and the next layer takes only one of those."""
    graph, scope, flag = node.graph, node.graph.cautious_scope, node.input
    # Several Ifs may hang on one flag, each through nodes of its own.
    while (source := flag.producer) and source.graph is graph and source.operator in ("Cast", "Identity", "Not"):
        if source.input.fact.element != "bool":
            break
        flag, condition = source.input, condition != (source.operator == "Not")
    first = min(reader.at for reader in flag.readers if reader.graph is graph)
    failing = failing_nodes(scope, graph.root.evaluator, first, flag.name, value=condition) if scope else ()
    return any(not graph.as_read[index].is_removed for index in failing)
