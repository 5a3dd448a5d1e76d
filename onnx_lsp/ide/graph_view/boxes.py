"""The boxes of single nodes and values, and where a graph lies among others."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from onnx_lsp.files.reading.attributes import is_default
from onnx_lsp.graph.shapes import elements
from onnx_lsp.graph.shapes.facts import ANYTHING
from onnx_lsp.ide.run_results import suspects_in
from onnx_lsp.ide.view import View
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.sites import Definition, Site, site_at, top_level_sites
from onnx_lsp.text.syntax.spelling import shortened
from onnx_lsp.text.syntax.text import Span

Json = dict[str, Any]
STATUSES = ("error", "difference", "warning")
MESSAGES = 5
_DIFFERENCES = ("reference-mismatch", "numeric-difference", "interface-mismatch")
_ROWS = 6
_TEXT_LENGTH = 200
_SHOWN_ELEMENTS = 6


def graph_at(view: View, offset: int) -> Site | None:
    return site_at(view.snapshot.tree, offset) or next(iter(top_level_sites(view.snapshot.tree)), None)


def node_on_line(view: View, site: Site, offset: int) -> tuple[int, bool]:
    """The node at or before an offset, or -1, and whether it is on that line. In an indentation, it is the next."""
    source, nodes = view.snapshot.source, site.graph.nodes
    line = source.line_span(source.line_of(offset)).shifted(-site.origin)
    index = nodes.index_before(offset - site.origin)
    is_on_line = index >= 0 and nodes.span_of(index).end >= line.start
    if not is_on_line and index + 1 < len(nodes) and nodes.start(index + 1) <= line.end:
        return index + 1, True
    return index, is_on_line


def status_of(finding: Finding) -> str:
    if finding.code in _DIFFERENCES:
        return "difference"
    return finding.severity if finding.severity in ("error", "warning") else ""


def short(text: str) -> str:
    return shortened(text, _TEXT_LENGTH)


class Boxes:
    def __init__(
        self, view: View, site: Site, is_folded: Callable[[int], bool], name_of: Callable[[str], str] = str
    ) -> None:
        """A folded node has no box: its result is a row of those that read it."""
        self.view, self.site, self.graph, self._is_folded, self.name_of = view, site, site.graph, is_folded, name_of
        self.findings = [(finding.span.start, finding) for finding in view.snapshot.findings if status_of(finding)]
        self._scope, self._opsets = view.snapshot.inference.scope_of(site), schemas.opsets_of(site.root.graph.header)

    def of_node(self, index: int) -> Json:
        node, site = self.graph.nodes[index], self.site
        spans, rows = [site.node_span(index)], list(self._attribute_rows(index))
        for name in dict.fromkeys(filter(None, node.reads)):
            if (definition := site.definition(name, index)) and (span := self.constant_span(definition)):
                spans.append(span)
                text = self._with_contents(name) or f"{self.type_of(name)} {self.name_of(name)}"
                rows.append(self.row(text.rstrip(), span.start))
        if len(rows) > _ROWS:
            rows[_ROWS - 1 :] = [self.row(f"and {len(rows) - _ROWS + 1:,} more", spans[0].start)]
        declared = (self.graph.values.by_name.get(name) for name in node.outputs)
        spans += (self.graph.values.span_of(at).shifted(site.origin) for at in declared if at is not None)
        title = str(node.operation.callee) if node.operation.callee.name else "?"
        return self.box(f"node:{index}", "node", title, spans) | {
            "name": short(", ".join(map(self.name_of, filter(None, node.outputs)))),
            "type": short(", ".join(self.type_of(name) for name in node.outputs[:_ROWS] if name)),
            "rows": rows,
            "range": self.view.range(site.operator_span(index)),
        }

    def of_value(self, identity: str, kind: str, name: str, span: Span) -> Json:
        return self.box(identity, kind, name, [span]) | {"name": short(name), "type": short(self.type_of(name))}

    def _attribute_rows(self, index: int) -> Iterator[Json]:
        operation, text = self.graph.nodes[index].operation, self.view.snapshot.text
        if function := self.view.snapshot.model.functions.get(operation.callee):
            yield self.row(f"function {function.graph.name}", function.name_span.start, function)
        for position, attribute in enumerate(operation.attributes):
            if attribute.body:
                body = self.site.body(index, position)
                yield self.row(attribute.name, body.origin, body)
            elif not is_default(operation.callee, attribute, self._opsets or {}):
                first, last = attribute.value_span.shifted(start := self.site.attribute_start(index, position))
                value = " ".join(text[first : min(last, first + _TEXT_LENGTH)].split())
                yield self.row(f"{attribute.name} = {value}", start)

    def constant_span(self, definition: Definition) -> Span | None:
        site, role, item, _ = definition
        if role == "values":
            return site.graph.values.span_of(item).shifted(site.origin)
        return site.node_span(item) if role == "nodes" and site is self.site and self._is_folded(item) else None

    def box(self, identity: str, kind: str, title: str, spans: list[Span]) -> Json:
        findings = sorted(
            (finding for span in dict.fromkeys(spans) for finding in self._findings_in(span)),
            key=lambda finding: STATUSES.index(status_of(finding)),
        )
        return {
            "id": identity,
            "kind": kind,
            "title": short(title),
            "rows": [],
            "range": self.view.range(spans[0]),
            "status": status_of(findings[0]) if findings else None,
            "messages": [finding.message for finding in findings[:MESSAGES]],
            "share": sum(suspect.share for _, suspect in suspects_in(self.view, spans[0])),
        }

    def _findings_in(self, span: Span) -> Iterator[Finding]:
        first, last = (bisect_left(self.findings, end, key=lambda entry: entry[0]) for end in span)
        return (finding for _, finding in islice(self.findings, first, last))

    def edge(self, source: str, target: str, name: str) -> Json:
        type_ = self._with_contents(name) or self.type_of(name)
        return {"source": source, "target": target, "name": short(name), "type": short(type_)}

    def row(self, text: str, offset: int, opens: Site | None = None) -> Json:
        leads = {"graph": identity_of(opens)} if opens else {}
        return {"text": short(text), "position": self.view.position(offset), "opens": opens is not None, **leads}

    def type_of(self, name: str) -> str:
        fact = self._scope.fact(name) if self._scope else ANYTHING
        return "?" if fact is ANYTHING else str(fact)

    def _with_contents(self, name: str) -> str | None:
        """For a small tensor whose elements are known, such as a shape that the model computes."""
        contents = self._scope.fact(name).contents if self._scope else None
        if contents is None or len(contents) > _SHOWN_ELEMENTS:
            return None
        return f"{self.type_of(name)} {{{', '.join(map(elements.show, contents))}}}"

    def path(self) -> list[Json]:
        """The graphs around this one, outermost first. The position of each is the node that leads further in."""
        steps, site, offset = [], self.site, self.site.name_span.start
        while site.parent:
            node, attribute = site.holder
            operation = site.parent.graph.nodes[node].operation
            steps.append((f"{operation.callee} {operation.attributes[attribute].name}", offset, site))
            offset, site = site.parent.node_start(node), site.parent
        steps.append((site.graph.name or "graph", offset, site))
        if site.is_function and (main := self.view.snapshot.model.main):
            steps.append((main.graph.name or "graph", main.name_span.start, main))
        return [
            {"name": short(name), "position": self.view.position(offset), "graph": identity_of(each)}
            for name, offset, each in reversed(steps)
        ]


def identity_of(site: Site) -> str:
    """Returns a name for a graph that outlasts most edits."""
    if site.parent is None:
        return f"function:{site.graph.callee}" if site.is_function else "main"
    holder = site.parent.graph.nodes[site.holder[0]]
    return f"{identity_of(site.parent)}/{next(filter(None, holder.outputs), site.holder[0])}/{site.holder[1]}"
