"""The blocks around the cursor, as things that one action can extract or change."""

from __future__ import annotations

from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.graph.model.blocks.hierarchy import Block
from onnx_lsp.graph.model.blocks.series import series_in
from onnx_lsp.graph.model.selection import scope_of
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.text import Span

_LEAST_NODES = 5  # a smaller block is quicker to select than to find in a menu


class NamedNodes(NamedTuple):
    title: str  # as an action's title has it
    names: list[str]  # as `chosen_nodes` takes them
    scope: str | None


def blocks_at(view: View, selection: Span) -> list[NamedNodes]:
    """Returns the repeated layer that holds the node under a cursor, and the smallest block of some size."""
    found = view.selected_nodes(selection) if selection.start == selection.end else None
    if found is None or (view.is_own_text and len(found[0].graph.nodes) > limits.WHOLE_FILE_NODES):
        return []  # the blocks of a long text would be worked out again after each key
    site, (index, *_) = found
    hierarchy = view.snapshot.model.hierarchy(site)

    def is_repeated(block: Block) -> bool:
        return any(each.repeats > 1 and block in each.blocks for each in series_in(hierarchy, block.around[-1]))

    chain = hierarchy.block_of[index].chain[1:]
    large = [block for block in chain if _LEAST_NODES <= len(block.nodes) < len(site.graph.nodes)]
    wanted = dict.fromkeys((*filter(is_repeated, large),)[:1] + tuple(large[-1:]))
    return [NamedNodes(f"the block `{block.path}`", [block.path], scope_of(site)) for block in wanted]
