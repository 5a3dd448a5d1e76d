"""The inside of one part, as boxes and edges. What comes from outside, or leaves, is a port."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from onnx_lsp.api.example_sizes import example_sizes
from onnx_lsp.files.reading.constants import short_name
from onnx_lsp.files.reading.names import ShortNames
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.blocks.provenance import provenance_of
from onnx_lsp.graph.model.blocks.series import series_in
from onnx_lsp.graph.model.order import in_order
from onnx_lsp.ide.graph_view.boxes import MESSAGES, STATUSES, Boxes, Json, identity_of, short, status_of
from onnx_lsp.ide.graph_view.parts import Item, Part, Parts, folded_nodes, id_of, nodes_of
from onnx_lsp.ide.run_results import verdict_of
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.breakdown import Breakdown
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.project.run_results import percent
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.spelling import counted, rounded
from onnx_lsp.text.syntax.text import Span

DEFAULT_SIZE = 60  # the most boxes in one level
_PORTS = 6
_INTERFACE_BOXES = 12
_LISTED = 4
_ROW_LENGTH = 41


class Levels:
    """These are the levels of one graph in one snapshot."""

    def __init__(
        self, view: View, site: Site, size: int, *, has_short_names: bool, seconds: Mapping[int, float] | None = None
    ) -> None:
        self.view, self.site, self.graph, self._seconds = view, site, site.graph, seconds
        self.hierarchy, scope = view.snapshot.model.hierarchy(site), view.snapshot.inference.scope_of(site)
        self._breakdown = Breakdown(self.hierarchy, scope, example_sizes(view.snapshot.inference, {}))
        constants = {i for i, node in enumerate(self.graph.nodes) if node.operation.callee == traits.CONSTANT}
        self.is_folded = folded_nodes(self.hierarchy, scope, {*self._findings, *self._shares} - constants)
        self._names = ShortNames(self.hierarchy, constants, ()) if has_short_names else None
        self.boxes = Boxes(view, site, self.is_folded.__getitem__, self._name_of)
        self.root = Parts(self.hierarchy, self.is_folded, size).root
        self.identity, self._made = identity_of(site), dict[str, Json]()

    def _name_of(self, value: str) -> str:
        if self._names is None:
            return value
        if (index := self.graph.producers.get(value)) is None:
            return short_name(value) if value in self.hierarchy.wiring.weights else value
        return "" if self.is_folded[index] else self._names.name(value, self._names.section_of(index))

    def node_for(self, offset: int) -> int | None:
        """The node that is there, or that makes or first reads what is declared there."""
        graph, at = self.graph, offset - self.site.origin
        if (index := graph.values.index_at(at)) is None:
            return graph.nodes.index_at(at)
        name = graph.values[index].name
        return graph.producers.get(name, next(iter(graph.chunks.readers(name)), None))

    @cached_property
    def _findings(self) -> dict[int, list[Finding]]:
        found: dict[int, list[Finding]] = {}
        for finding in filter(status_of, self.view.snapshot.findings):
            if (index := self.node_for(finding.span.start)) is not None:
                found.setdefault(index, []).append(finding)
        return found

    @cached_property
    def _shares(self) -> dict[int, float]:
        verdict, shares = verdict_of(self.view), dict[int, float]()
        for suspect, own, calls in verdict.accused if verdict else ():
            for index in {self.node_for(span.start) for span in (own, *calls)}:
                shares |= {} if index is None else {index: shares.get(index, 0) + suspect.share}
        return shares

    def level(self, part: Part) -> Json:
        if part.id not in self._made:
            boxes = [self._box(item) for item in part.items]
            self._made[part.id] = _Wires(self, part, boxes).level()
        return self._made[part.id]

    def _box(self, item: Item) -> Json:
        box = self._of_node(item) if isinstance(item, int) else self._of_part(item)
        return box | {"cost": self._cost(nodes_of(item))}

    def _cost(self, nodes: list[int]) -> float:
        """Their share of the time if that was measured, else of the multiply-adds, else of the parameters."""
        breakdown, (_, parameters, work) = self._breakdown, self._breakdown.totals
        if self._seconds:
            return round(sum(self._seconds.get(index, 0.0) for index in nodes) / self._all_seconds, 5)
        own = [(self.hierarchy, nodes)]
        return round(breakdown.work(own) / work if work else breakdown.parameters(own) / max(parameters, 1), 5)

    @cached_property
    def _all_seconds(self) -> float:
        return sum((self._seconds or {}).values()) or 1.0

    @property
    def cost_in_words(self) -> str:
        return "time" if self._seconds else "multiply-adds" if self._breakdown.totals[2] else "parameters"

    def _of_node(self, index: int) -> Json:
        node, found = self.graph.nodes[index], provenance_of(self.site, index, self.view.snapshot.text)
        notes = [
            node.label,
            *(node.outputs[:_LISTED] if self._names else ()),
            found and f"from {found}".replace("`", ""),
        ]
        return self.boxes.of_node(index) | {"notes": [short(note) for note in dict.fromkeys(notes) if note]}

    def _of_part(self, part: Part) -> Json:
        shown = [index for index in part.nodes if not self.is_folded[index]]
        findings = [
            finding for index in sorted(self._findings.keys() & part.nodes) for finding in self._findings[index]
        ]
        findings.sort(key=lambda finding: STATUSES.index(status_of(finding)))
        parameters, start = (
            self._breakdown.parameters([(self.hierarchy, part.nodes)]),
            self.site.operator_span(min(shown)),
        )
        size = [
            counted(self.hierarchy.count(part.nodes), "node"),
            *([f"{rounded(parameters)} parameters"] if parameters > 99 else []),
        ]
        texts = filter(None, (self._made_of(part), ", ".join(size), self._drift(part)))
        return self.boxes.box(part.id, "block", part.title, [Span(start.start, start.start)]) | {
            "name": short(part.block.kind) if part.block else "",
            "type": "",
            "repeats": part.repeats,
            "rows": [self.boxes.row(text, start.start) for text in texts],
            "status": status_of(findings[0]) if findings else None,
            "messages": [finding.message for finding in findings[:MESSAGES]],
            "share": sum(self._shares[index] for index in self._shares.keys() & part.nodes),
        }

    def _made_of(self, part: Part) -> str:
        """Its weightiest blocks, or else its operators."""
        inner = series_in(self.hierarchy, part.block) if part.block else []
        while len(inner) == 1 and inner[0].repeats == 1:
            inner = series_in(self.hierarchy, inner[0].blocks[0])
        if len(inner) > 1:
            weightiest = sorted(inner, key=lambda each: -self._breakdown.importance([(self.hierarchy, each.nodes)]))[
                :_LISTED
            ]
            names, count = [each.title for each in inner if each in weightiest], len(inner)
        else:
            weights = Counter[str]()
            for index in (index for index in part.nodes if not self.is_folded[index]):
                work = self._breakdown.work([(self.hierarchy, [index])])
                weights[self.graph.nodes[index].operation.callee.name] += 1000 if work else 1
            names, count = [name for name, _ in weights.most_common(_LISTED)], len(weights)
        while names[1:] and len(", ".join(names)) > _ROW_LENGTH:
            names.pop()
        return "" if part.id.startswith("group:") else ", ".join([*names, *(["…"] if count > len(names) else [])])

    def _drift(self, part: Part) -> str:
        verdict = verdict_of(self.view)
        if verdict is None or self.graph is not self.view.snapshot.tree.main:
            return ""
        error = self.hierarchy.error_after(part.nodes, verdict.drift)
        return f"result off by {percent(error)}" if error else ""


class _Wires:
    def __init__(self, levels: Levels, part: Part, boxes: list[Json]) -> None:
        self._levels, self._part, self._graph, self._maker = levels, part, levels.graph, levels.boxes
        self._owners = {index: id_of(item) for item in part.items for index in nodes_of(item)}
        self._boxes, self._is_root = boxes, part is levels.root
        self._before: dict[str, Json] = {}
        self._after: dict[str, Json] = {}
        self._edges: dict[tuple[str, str], Json] = {}

    def level(self) -> Json:
        levels, graph = self._levels, self._graph
        inputs = self._interface("inputs", self._before) if self._is_root else {}
        outputs = self._interface("outputs", self._after) if self._is_root else {}
        for index, owner in self._owners.items():
            if levels.is_folded[index]:
                continue
            for name in graph.nodes[index].reads:
                if source := self._source(name, inputs):
                    self._connect(source, owner, name)
            for name in filter(None, () if self._is_root else graph.nodes[index].outputs):
                if name in graph.outputs.by_name or any(
                    r not in self._owners and not levels.is_folded[r] for r in graph.chunks.readers(name)
                ):
                    self._connect(owner, self._port(self._after, "out", name), name)
        for name, target in outputs.items():
            if source := self._source(name, inputs):
                self._connect(source, target, name)
        inner, sources = {box["id"]: box for box in self._boxes}, dict[str, list[str]]()
        for source, target in (pair for pair in self._edges if pair[0] in inner):
            sources.setdefault(target, []).append(source)
        order = in_order(inner, lambda identity: sources.get(identity, ()), breaks_cycles=True)
        boxes = [*self._before.values(), *map(inner.__getitem__, order), *self._after.values()]
        return {"boxes": boxes, "edges": list(self._edges.values())}

    def _source(self, name: str, inputs: Mapping[str, str]) -> str | None:
        producer, levels = self._graph.producers.get(name) if name else None, self._levels
        if producer is not None and (levels.is_folded[producer] or producer in self._owners):
            return None if levels.is_folded[producer] else self._owners[producer]
        if name in inputs or not name or name in levels.hierarchy.wiring.weights:
            return inputs.get(name)
        definition = levels.site.definition(name)
        return self._port(self._before, "in", name) if definition and definition.role != "values" else None

    def _interface(self, role: DeclarationRole, boxes: dict[str, Json]) -> dict[str, str]:
        """The box of each. Among many, those that differ only in a number share one."""
        site, kind = self._levels.site, role.removesuffix("s")
        items, weights = site.declarations(role), self._levels.hierarchy.wiring.weights if role == "inputs" else {}
        indexes = [index for index, each in enumerate(items) if each.name not in weights]
        groups: dict[str, list[int]] = {}
        for index in indexes:
            key = re.sub("[0-9]+", "*", items[index].name) if len(indexes) > _INTERFACE_BOXES else items[index].name
            groups.setdefault(key if key in groups or len(groups) < 2 * _INTERFACE_BOXES else "…", []).append(index)
        for key, group in groups.items():
            span, name = items.span_of(group[0]).shifted(site.origin), items[group[0]].name
            box = boxes[key] = self._maker.of_value(f"{kind}:{group[0]}", kind, name, span)
            box |= {"title": short(key), "repeats": len(group)} if group[1:] else {}
        return {items[index].name: boxes[key]["id"] for key, group in groups.items() for index in group}

    def _port(self, ports: dict[str, Json], side: str, name: str) -> str:
        key = name if name in ports or len(ports) < _PORTS else ""
        if key not in ports:
            definition = self._levels.site.definition(name)
            assert definition
            kind, identity = "outer" if self._is_root else "port", f"{self._part.id}/{side}:{len(ports)}"
            title = self._maker.name_of(name) if side == "out" else self._origin(name)
            box = ports[key] = self._maker.of_value(identity, kind, name, definition.span)
            box |= {"title": short(title) if key else "…", "side": side, "status": None, "messages": [], "share": 0}
        return str(ports[key]["id"])

    def _origin(self, name: str) -> str:
        """The block that a value comes from, as seen from here."""
        hierarchy = self._levels.hierarchy
        if (index := self._graph.producers.get(name)) is None:
            return name
        here = hierarchy.block_of[self._part.nodes[0]]
        outside = next((block for block in hierarchy.block_of[index].chain if not block.holds(here)), None)
        return outside.name if outside else self._maker.name_of(name)

    def _connect(self, source: str, target: str, name: str) -> None:
        """Adds an edge. If several values run between two boxes, it shows the one with the most axes."""
        if source != target:
            edge = self._maker.edge(source, target, name)
            known = self._edges.get((source, target), edge)
            self._edges[source, target] = max(known, edge, key=lambda each: each["type"].count(","))
