"""The actions on a block that is selected in the graph."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.graph.model.selection import scope_of
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.extract_model import block_extraction
from onnx_lsp.ide.actions.steps import block_action, names_of
from onnx_lsp.ide.blocks import NamedNodes
from onnx_lsp.ide.graph_view.levels import DEFAULT_SIZE, Levels, Subject
from onnx_lsp.ide.graph_view.overview import open_items
from onnx_lsp.ide.graph_view.parts import Part
from onnx_lsp.ide.graph_view.places import graph_at
from onnx_lsp.ide.view import View
from onnx_lsp.passes.steps.registry import all_steps


def actions_on_a_box(view: View, position: lsp.Position, identity: str, size: int) -> list[Action]:
    """The box is one of the graph at that position, as it is drawn with `size` boxes in a level."""
    site, subject = graph_at(view, view.offset(position)), Subject(view, size or DEFAULT_SIZE, has_short_names=False)
    for levels, part in open_items(Levels(subject, site), None) if site else ():
        if isinstance(part, Part) and levels.id_of(part) == identity:
            names = names_of(view.snapshot.model.nodes_of(levels.site, sorted(part.nodes)))
            block = NamedNodes(f"the block `{part.title}`", names, scope_of(levels.site))
            steps = (step for step in all_steps().values() if step.on_a_block)
            return [block_extraction(view, block), *(block_action(view, step, block) for step in steps)]
    return []
