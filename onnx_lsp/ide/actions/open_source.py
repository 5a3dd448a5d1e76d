"""Open the line of Python that a node was exported from."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp.graph.model.blocks.provenance import Frame, provenance_of
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.registry import provides
from onnx_lsp.ide.markup import one_line
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.text import Span

KIND = "source.open"
OPEN_SOURCE = "onnx-lsp.openSource"


def frame_at(view: View, offset: int) -> Frame | None:
    source = view.snapshot.source
    selected = view.selected_nodes(Span(offset, offset)) or view.selected_nodes(
        source.line_span(source.line_of(offset))
    )
    found = provenance_of(selected[0], selected[1][0], source.text) if selected else None
    return found.frame if found else None


@provides(KIND)
def open_source(view: View, selection: Span) -> list[Action]:
    if (frame := frame_at(view, selection.start)) is None:
        return []
    title, argument = one_line(f"Open {frame}"), {"uri": view.uri, "position": view.position(selection.start)}
    return [Action(title, KIND, command=lsp.Command(title, OPEN_SOURCE, arguments=[argument]))]
