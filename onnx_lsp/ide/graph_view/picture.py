"""The answer to `onnx/graph`: the nodes near the cursor, without blocks. docs/protocol.md describes it."""

from __future__ import annotations

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.ide.graph_view.boxes import Boxes, Json, graph_at, node_on_line
from onnx_lsp.ide.graph_view.neighbourhood import is_folded, neighbourhood
from onnx_lsp.ide.graph_view.numbers import numbers_of
from onnx_lsp.ide.view import View
from onnx_lsp.syntax.sites import Definition, Site
from onnx_lsp.syntax.text import Span

DEFAULT_SIZE = 60


def picture(view: View, position: lsp.Position, size: int = DEFAULT_SIZE) -> Json | None:
    """None if the text holds no graph."""
    site = graph_at(view, offset := view.offset(position))
    return _Picture(view, site, offset, max(1, min(size, limits.GRAPH_VIEW_NODES))).json() if site else None


class _Picture:
    def __init__(self, view: View, site: Site, offset: int, size: int) -> None:
        self.view, self.site, self.graph = view, site, site.graph
        self.maker = Boxes(view, site, lambda index: is_folded(self.graph, self.graph.nodes[index]))
        self.boxes: dict[str, Json] = {}
        self.edges: dict[tuple[str, str, str], Json] = {}
        self.focus, centre = self._at(offset - site.origin)
        self.shown = set(neighbourhood(site, centre, size))
        self.room_for_values = 2 * size  # one Concat may read thousands of inputs

    def json(self) -> Json:
        for index in sorted(self.shown):
            self._add_node(index)
        self._add_interface()
        return {
            "version": self.view.version,
            "path": self.maker.path(),
            "total": len(self.graph.nodes),
            "partial": any(not is_folded(self.graph, n) for i, n in enumerate(self.graph.nodes) if i not in self.shown),
            "focus": self.focus if self.focus in self.boxes else None,
            "boxes": list(self.boxes.values()),
            "edges": list(self.edges.values()),
            "numbers": numbers_of(self.view),
        }

    def _at(self, offset: int) -> tuple[str | None, int | None]:
        """The box that the cursor is on, and the node to centre on."""
        graph, last = self.graph, max(len(self.graph.nodes) - 1, 0)
        if (index := graph.inputs.index_at(offset)) is not None:
            return f"input:{index}", self._first_reader(graph.inputs[index].name)
        if (index := graph.outputs.index_at(offset)) is not None:
            return f"output:{index}", self._unfolded(graph.producers.get(graph.outputs[index].name, last))
        if (index := graph.values.index_at(offset)) is not None:
            name = graph.values[index].name
            centre = self._unfolded(graph.producers[name]) if name in graph.producers else self._first_reader(name)
            return f"node:{centre}" if name in graph.producers or graph.chunks.readers(name) else None, centre
        index, is_on_line = node_on_line(self.view, self.site, offset + self.site.origin)
        if index < 0:
            return None, None
        return f"node:{self._unfolded(index)}" if is_on_line else None, self._unfolded(index)

    def _first_reader(self, name: str) -> int | None:
        return next(iter(self.graph.chunks.readers(name)), None)

    def _unfolded(self, index: int) -> int:
        if self.graph.nodes and is_folded(self.graph, node := self.graph.nodes[index]):
            return self.graph.chunks.readers(node.outputs[0])[0]
        return index

    def _add_node(self, index: int) -> None:
        node, identity, hidden_before = self.graph.nodes[index], f"node:{index}", 0
        for name in dict.fromkeys(filter(None, node.reads)):
            if (definition := self.site.definition(name, index)) and not self.maker.constant_span(definition):
                if source := self._source(name, definition):
                    self._connect(source, identity, name)
                else:
                    hidden_before += 1
        later = {other for name in node.outputs for other in self.graph.chunks.readers(name)}
        hidden = {"hiddenBefore": hidden_before, "hiddenAfter": len(later - self.shown)}
        self.boxes[identity] = self.maker.of_node(index) | hidden

    def _source(self, name: str, definition: Definition) -> str | None:
        """The box that a value comes from, if that is in the picture."""
        if definition.site is not self.site:
            return self._add_value(f"outer:{name}", "outer", name, definition.span)
        if definition.role == "inputs":
            return self._add_input(definition.item)
        return f"node:{definition.item}" if definition.item in self.shown else None

    def _add_input(self, index: int) -> str | None:
        name, span = self.graph.inputs[index].name, self.graph.inputs.span_of(index).shifted(self.site.origin)
        identity = f"input:{index}"
        if identity not in self.boxes and self._add_value(identity, "input", name, span):
            self.boxes[identity]["hiddenAfter"] = len(set(self.graph.chunks.readers(name)) - self.shown)
        return identity if identity in self.boxes else None

    def _add_value(self, identity: str, kind: str, name: str, span: Span) -> str | None:
        if identity not in self.boxes:
            if self.room_for_values <= 0 and identity != self.focus:
                return None
            self.room_for_values -= 1
            self.boxes[identity] = self.maker.of_value(identity, kind, name, span) | {
                "hiddenBefore": 0,
                "hiddenAfter": 0,
            }
        return identity

    def _add_interface(self) -> None:
        """The outputs of the nodes that are shown, and what no node touches."""
        for index, given in enumerate(self.graph.inputs):
            if not self.graph.chunks.readers(given.name) or self.focus == f"input:{index}":
                self._add_input(index)
        for index, result in enumerate(self.graph.outputs):
            definition = self.site.definition(result.name)
            is_drawn = definition and not self.maker.constant_span(definition)
            source = self._source(result.name, definition) if definition and is_drawn else None
            span = self.graph.outputs.span_of(index).shifted(self.site.origin)
            if source or not is_drawn:
                target = self._add_value(f"output:{index}", "output", result.name, span)
                if source and target:
                    self._connect(source, target, result.name)

    def _connect(self, source: str, target: str, name: str) -> None:
        self.edges[source, target, name] = self.maker.edge(source, target, name)
