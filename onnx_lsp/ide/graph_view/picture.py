"""The answer to `onnx/graph`: boxes and edges for the graph at the cursor. docs/protocol.md describes it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.findings.finding import Finding
from onnx_lsp.ide.graph_view.neighbourhood import is_folded, neighbourhood
from onnx_lsp.ide.graph_view.numbers import numbers_of
from onnx_lsp.ide.markup import shortened
from onnx_lsp.ide.run_results import suspects_in
from onnx_lsp.ide.view import View
from onnx_lsp.shapes import elements
from onnx_lsp.shapes.facts import ANYTHING
from onnx_lsp.syntax.parser import layout_of
from onnx_lsp.syntax.sites import Definition, Site, site_at, top_level_sites
from onnx_lsp.syntax.text import Span

Json = dict[str, Any]
DEFAULT_SIZE = 60
_STATUSES = ("error", "difference", "warning")
_DIFFERENCES = ("reference-mismatch", "numeric-difference", "interface-mismatch")
_ROWS = 6
_MESSAGES = 5
_TEXT_LENGTH = 200
_SHOWN_ELEMENTS = 6


def picture(view: View, position: lsp.Position, size: int = DEFAULT_SIZE) -> Json | None:
    """None if the text holds no graph."""
    tree, offset = view.snapshot.tree, view.offset(position)
    site = site_at(tree, offset) or next(iter(top_level_sites(tree)), None)
    return _Picture(view, site, offset, max(1, min(size, limits.GRAPH_VIEW_NODES))).json() if site else None


class _Picture:
    def __init__(self, view: View, site: Site, offset: int, size: int) -> None:
        self.view, self.site, self.graph = view, site, site.graph
        self.findings = [(finding.span.start, finding) for finding in view.snapshot.findings if _status(finding)]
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
            "path": list(self._path()),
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
        # A cursor in a line's indentation means the node on that line.
        source = self.view.snapshot.source
        line = source.line_span(source.line_of(offset + self.site.origin)).shifted(-self.site.origin)
        index = graph.nodes.index_before(offset)
        is_on_line = index >= 0 and graph.nodes.span_of(index).end >= line.start
        if not is_on_line and index + 1 < len(graph.nodes) and graph.nodes.start(index + 1) <= line.end:
            index, is_on_line = index + 1, True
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
        node, identity = self.graph.nodes[index], f"node:{index}"
        spans, rows, hidden_before = [self.site.node_span(index)], [], 0
        for name in dict.fromkeys(filter(None, node.reads)):
            definition = self.site.definition(name, index)
            if definition and (span := self._constant_span(definition)):
                spans.append(span)
                rows.append(self._row(self._constant_text(name), span.start))
            elif definition and (source := self._source(name, definition)):
                self._connect(source, identity, name)
            elif definition:
                hidden_before += 1
        rows = [*self._attribute_rows(index), *rows]
        if len(rows) > _ROWS:
            rows[_ROWS - 1 :] = [self._row(f"and {len(rows) - _ROWS + 1:,} more", spans[0].start)]
        later = {other for name in node.outputs for other in self.graph.chunks.readers(name)}
        spans += (self._declaration_span(name) for name in node.outputs if name in self.graph.values.by_name)
        box = self._box(identity, "node", str(node.operation.callee) if node.operation.callee.name else "?", spans)
        box |= {
            "name": _short(", ".join(filter(None, node.outputs))),
            "type": _short(", ".join(self._type(name) for name in node.outputs[:_ROWS] if name)),
            "rows": rows,
            "range": self.view.range(self.site.operator_span(index)),
            "hiddenBefore": hidden_before,
            "hiddenAfter": len(later - self.shown),
        }

    def _attribute_rows(self, index: int) -> Iterator[Json]:
        node, text = self.graph.nodes[index], self.view.snapshot.text
        for function in top_level_sites(self.view.snapshot.tree):
            if function.is_function and function.graph.callee == node.operation.callee:
                yield self._row(f"function {function.graph.name}", function.name_span.start, opens=True)
        for position, attribute in enumerate(node.operation.attributes):
            start = self.site.node_start(index) + layout_of(node).attributes[position].start
            if attribute.body:
                yield self._row(attribute.name, self.site.body(index, position).origin, opens=True)
            else:
                first, last = attribute.value_span.shifted(start)
                value = " ".join(text[first : min(last, first + _TEXT_LENGTH)].split())
                yield self._row(f"{attribute.name} = {value}", start)

    def _constant_span(self, definition: Definition) -> Span | None:
        site, role, item, _ = definition
        if role == "values":
            return site.graph.values.span_of(item).shifted(site.origin)
        if role == "nodes" and site is self.site and is_folded(self.graph, self.graph.nodes[item]):
            return site.node_span(item)
        return None

    def _constant_text(self, name: str) -> str:
        return self._type_and_contents(name) or f"{self._type(name)} {name}"

    def _type_and_contents(self, name: str) -> str | None:
        """For a small tensor whose elements are known, such as a shape that the model computes."""
        contents = self.view.snapshot.inference.fact(self.site, name).contents
        if contents is None or len(contents) > _SHOWN_ELEMENTS:
            return None
        return f"{self._type(name)} {{{', '.join(map(elements.show, contents))}}}"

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
            self._box(identity, kind, name, [span]).update(name=_short(name), type=_short(self._type(name)))
        return identity

    def _add_interface(self) -> None:
        """The outputs of the nodes that are shown, and what no node touches."""
        for index, given in enumerate(self.graph.inputs):
            if not self.graph.chunks.readers(given.name) or self.focus == f"input:{index}":
                self._add_input(index)
        for index, result in enumerate(self.graph.outputs):
            definition = self.site.definition(result.name)
            is_drawn = definition and not self._constant_span(definition)
            source = self._source(result.name, definition) if definition and is_drawn else None
            span = self.graph.outputs.span_of(index).shifted(self.site.origin)
            if source or not is_drawn:
                target = self._add_value(f"output:{index}", "output", result.name, span)
                if source and target:
                    self._connect(source, target, result.name)

    def _box(self, identity: str, kind: str, title: str, spans: list[Span]) -> Json:
        findings = sorted(
            (finding for span in dict.fromkeys(spans) for finding in self._findings_in(span)),
            key=lambda finding: _STATUSES.index(_status(finding)),
        )
        self.boxes[identity] = {
            "id": identity,
            "kind": kind,
            "title": _short(title),
            "rows": [],
            "range": self.view.range(spans[0]),
            "status": _status(findings[0]) if findings else None,
            "messages": [finding.message for finding in findings[:_MESSAGES]],
            "share": sum(suspect.share for _, suspect in suspects_in(self.view, spans[0])),
            "hiddenBefore": 0,
            "hiddenAfter": 0,
        }
        return self.boxes[identity]

    def _findings_in(self, span: Span) -> Iterator[Finding]:
        first, last = (bisect_left(self.findings, end, key=lambda entry: entry[0]) for end in span)
        return (finding for _, finding in islice(self.findings, first, last))

    def _declaration_span(self, name: str) -> Span:
        return self.graph.values.span_of(self.graph.values.by_name[name]).shifted(self.site.origin)

    def _connect(self, source: str, target: str, name: str) -> None:
        type_ = self._type_and_contents(name) or self._type(name)
        edge = {"source": source, "target": target, "name": _short(name), "type": _short(type_)}
        self.edges[source, target, name] = edge

    def _row(self, text: str, offset: int, *, opens: bool = False) -> Json:
        return {"text": _short(text), "position": self.view.position(offset), "opens": opens}

    def _type(self, name: str) -> str:
        fact = self.view.snapshot.inference.fact(self.site, name)
        return "?" if fact is ANYTHING else str(fact)

    def _path(self) -> Iterator[Json]:
        """The graphs around this one, outermost first. The position of each is the node that leads further in."""
        steps, site, offset = [], self.site, self.site.name_span.start
        while site.parent:
            node, attribute = site.holder
            operation = site.parent.graph.nodes[node].operation
            steps.append((f"{operation.callee} {operation.attributes[attribute].name}", offset))
            offset, site = site.parent.node_start(node), site.parent
        steps.append((site.graph.name or "graph", offset))
        if site.is_function and self.view.snapshot.tree.main:
            main = top_level_sites(self.view.snapshot.tree)[0]
            steps.append((main.graph.name or "graph", main.name_span.start))
        return ({"name": _short(name), "position": self.view.position(offset)} for name, offset in reversed(steps))


def _status(finding: Finding) -> str:
    if finding.code in _DIFFERENCES:
        return "difference"
    return finding.severity if finding.severity in ("error", "warning") else ""


def _short(text: str) -> str:
    return shortened(text, _TEXT_LENGTH)
