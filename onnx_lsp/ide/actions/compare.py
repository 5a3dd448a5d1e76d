"""Compare with the reference, and look for the selection in this model or in that one."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types as lsp

from onnx_lsp.graph.model.selection import selected_nodes
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.registry import provides
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.text import Span

COMPARE = "onnx-lsp.compare"
FIND = "onnx-lsp.findSelection"


@provides("source.compare")
def compare(view: View, selection: Span) -> Iterator[Action]:
    """Also with no reference: the answer then says how to set one."""
    reference = view.snapshot.settings.reference
    title = f"Compare with {reference.name if reference else 'a reference'}"
    by_numbers = reference is not None and view.snapshot.settings.compare == "numbers"
    command = "onnx-lsp.compareNumbers" if by_numbers else COMPARE
    yield Action(title, "source.compare", command=lsp.Command(title, command, arguments=[{"uri": view.uri}]))


@provides("source.find")
def find(view: View, selection: Span) -> Iterator[Action]:
    if selection.start == selection.end or view.origin or not selected_nodes(view.snapshot.tree, selection):
        return
    titles = {"document": "Find this selection elsewhere"}
    if view.snapshot.settings.reference:
        titles["reference"] = "Is this selection in the reference?"
    for where, title in titles.items():
        argument = {"uri": view.uri, "range": view.range(selection), "in": where}
        yield Action(title, "source.find", command=lsp.Command(title, FIND, arguments=[argument]))
