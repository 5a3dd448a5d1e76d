"""The boxes of one graph, level by level. A box names the values that it reads and gives, and the view joins them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, filterfalse

from onnx_lsp.api.example_sizes import example_sizes
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.blocks.provenance import provenance_of
from onnx_lsp.ide.graph_view.call_marks import marks_of_calls
from onnx_lsp.ide.graph_view.carrying import carried
from onnx_lsp.ide.graph_view.interface import interface_boxes
from onnx_lsp.ide.graph_view.marks import Mark, PlacedMarks, marked, marks_of_findings
from onnx_lsp.ide.graph_view.operators import Call, Json, call_of, identity_of, short
from onnx_lsp.ide.graph_view.parts import Item, Part, nodes_of
from onnx_lsp.ide.graph_view.structure import Structure
from onnx_lsp.ide.graph_view.values import Values
from onnx_lsp.ide.run_results import verdict_of
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.breakdown import Breakdown
from onnx_lsp.lint.project.run_results import percent
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import counted
from onnx_lsp.text.syntax.tree import Operation

DEFAULT_SIZE = 60  # the most boxes in one level


@dataclass(frozen=True, eq=False)
class Subject:
    """This is what is drawn, and how."""

    view: View
    size: int = DEFAULT_SIZE
    has_short_names: bool = True
    has_positions: bool = True  # a page has no text to go to
    has_weights: bool = True  # without them, no long list of values is shown, so that a page can be passed on
    seconds: Mapping[Site, Mapping[int, float]] = field(default_factory=dict)  # that each node took
    changes: Sequence[Mark] | None = None  # from another model; they stand in place of the findings
    breakdown: Breakdown | None = None  # of the main graph, if it is at hand
    earlier: Mapping[str, Structure] = field(default_factory=dict)  # to carry over an edit, by the prefix of the ids

    @cached_property
    def marks(self) -> list[Mark]:
        own = sorted(marks_of_findings(self.view) if self.changes is None else self.changes)
        model = self.view.snapshot.model
        return sorted([*own, *marks_of_calls(model.top_level, model.functions, own)])


class Levels:
    """The ids of a body's boxes start with its `prefix`, so that it can be drawn inside the graph around it."""

    def __init__(self, subject: Subject, site: Site, outer: Levels | None = None) -> None:
        self.subject, self.view, self.site, self.graph, self.outer = subject, subject.view, site, site.graph, outer
        self.prefix: str = f"{outer.id_of(site.holder[0])}/{site.holder[1]}/" if outer else ""
        self.identity = identity_of(site.root)
        self.marks: PlacedMarks = PlacedMarks(self.view, site, subject.marks, outer.marks.of_values if outer else {})
        earlier = subject.earlier.get(self.prefix)
        self._outline = (earlier and carried(earlier, site.graph, self.marks.kept)) or self.structure
        self.root, self.folding, self.cost_unit = self._outline.root, self._outline.folding, self._outline.cost_unit
        self.exact: dict[str, Structure] = outer.exact if outer else dict(subject.earlier)  # the latest of each graph
        if isinstance(self._outline, Structure):
            self.exact[self.prefix] = self._outline
        self.values: Values = Values(
            self.view,
            site,
            self.folding,
            self.marks.of_values,
            outer.values if outer else None,
            self.prefix,
            has_short_names=subject.has_short_names,
            has_weights=subject.has_weights,
        )
        self.operators: dict[str, Json] = outer.operators if outer else {}
        self._calls: dict[Operation, Call] = {}
        self._bodies: dict[int, list[Levels]] = {}
        self._made: dict[Part, list[Json]] = {}

    @cached_property
    def structure(self) -> Structure:
        """It is exact, and takes a pass over all nodes."""
        snapshot, site = self.view.snapshot, self.site
        scope = snapshot.inference.scope_of(site)
        if self.outer:
            around = self.outer.structure
            hierarchy, breakdown = around.hierarchy.bodies[site.holder[0]][site.holder[1]], around.breakdown
        else:
            hierarchy, given = snapshot.model.hierarchy(site), None if site.is_function else self.subject.breakdown
            breakdown = given or Breakdown(hierarchy, scope, example_sizes(snapshot.inference, {}))
        return Structure(hierarchy, scope, breakdown, self.marks.kept, self.subject.size)

    def id_of(self, item: Item) -> str:
        """A node with bodies goes by its result, so that it stays open when the nodes before it change."""
        if isinstance(item, Part):
            return self.prefix + item.id
        node = self.graph.nodes.items[item]
        name = next(filter(None, node.outputs), "") if node.operation.bodies else ""
        return (
            f"{self.prefix}holder:{name}"
            if name and self.graph.producers[name] == item
            else f"{self.prefix}node:{item}"
        )

    def is_constant(self, index: int) -> bool:
        """Says whether it is a folded Constant node, which never gets a box."""
        return self.folding.is_folded[index] and self.graph.nodes.items[index].operation.callee == traits.CONSTANT

    def bodies(self, index: int) -> list[Levels]:
        if index not in self._bodies:
            sites = (self.site.body(index, position) for position in self.graph.nodes[index].operation.bodies)
            self._bodies[index] = [Levels(self.subject, site, self) for site in sites]
        return self._bodies[index]

    @cached_property
    def holders(self) -> list[int]:
        """The nodes that have bodies."""
        nodes = enumerate(self.graph.nodes) if self.graph.depth > 1 else ()
        return [index for index, node in nodes if node.operation.bodies]

    def walk(self) -> Iterator[Levels]:
        """Yields these levels, and then those of every body."""
        yield self
        for index in self.holders:
            for body in self.bodies(index):
                yield from body.walk()

    def owner_of(self, key: str) -> tuple[Levels, str]:
        """Returns the graph that defines the value with that key, and its name there."""
        bodies = (
            body for index in self.holders if key.startswith(f"{self.id_of(index)}/") for body in self.bodies(index)
        )
        inner = next((body for body in bodies if key.startswith(body.prefix)), None)
        return inner.owner_of(key) if inner else (self, key.removeprefix(self.prefix))

    @cached_property
    def chain(self) -> list[str]:
        """The ids that lead from the outermost level into this graph."""
        return [*self.outer.chain_to(self.site.holder[0]), self.id_of(self.root)] if self.outer else []

    def chain_to(self, index: int) -> list[str]:
        """Returns the ids that lead to a node. For a folded Constant they lead to the first node that reads it."""
        host = self.folding.hosts.get(index, index)
        if self.is_constant(index):
            index = next(iter(self.graph.chunks.readers(self.graph.nodes[index].outputs[0])), host)
        around, part = list[str](), self.root
        while inner := next((each for each in part.items if isinstance(each, Part) and each.holds(host)), None):
            around.append(self.id_of(part := inner))
        return [*self.chain, *around, self.id_of(index)]

    def boxes(self, part: Part) -> list[Json]:
        if part not in self._made:
            boxes, guests = list[Json](), self.folding.guests
            for item in part.items:
                if isinstance(item, Part):
                    boxes.append(self._of_part(item))
                else:
                    if item in guests:
                        boxes += map(self._of_node, filterfalse(self.is_constant, guests[item]))
                    boxes.append(self._of_node(item))
            self._made[part] = [*self.interface[0], *boxes, *self.interface[1]] if part is self.root else boxes
        return self._made[part]

    @cached_property
    def interface(self) -> tuple[list[Json], list[Json]]:
        """The boxes of its inputs, and those of its outputs."""
        outer = self.outer.values if self.outer else None
        return interface_boxes(self.view, self.site, self.values, outer, self.subject.marks, self.prefix)

    @property
    def frame(self) -> Json:
        """The box that a body is drawn in."""
        assert self.outer
        attribute = self.outer.graph.nodes[self.site.holder[0]].operation.attributes[self.site.holder[1]]
        box = {"id": self.id_of(self.root), "kind": "body", "title": short(attribute.name), "name": ""}
        rows = [{"text": counted(self.graph.node_count, "node")}]
        return box | {"rows": rows, "range": self.view.range(self.site.name_span)}

    @cached_property
    def name_of(self) -> Callable[[str], str]:
        """It gives what a node's result is called in its box."""
        return self.structure.short_names.in_its_place if self.subject.has_short_names else str

    def _of_node(self, index: int) -> Json:
        node, site, values = self.graph.nodes.items[index], self.site, self.values
        operation, reads = node.operation, node.reads
        if (call := self._calls.get(operation)) is None:
            call = call_of(self.view, site, index, self.operators, has_weights=self.subject.has_weights)
            self._calls[operation] = call
        box: Json = {
            "id": self.id_of(index),
            "kind": "node",
            "title": call.title,
            "name": short(", ".join(map(self.name_of, filter(None, node.outputs)))),
            "inputs": list(map(values.key, node.inputs)),
            "outputs": list(map(values.key, node.outputs)),
        }
        if node.label:
            box["label"] = node.label
        if call.attributes or call.rows:
            box["rows"], box["attributes"] = call.rows, call.attributes
        if self.folding.is_folded[index]:
            box["isFolded"] = True
        elif (self.outer or not self.folding.origins.keys().isdisjoint(reads)) and (sizes := self._sizes(reads)):
            box["sizes"] = sizes
        if operation.bodies:
            box["captures"] = list(map(values.key, reads[len(node.inputs) :]))
        if marks := self.marks.of_nodes.get(index):
            box |= marked(marks) | {"former": [values.key(name) for mark in marks for name in mark.former]}
        if index in self.marks.shares:
            box["share"] = self.marks.shares[index]
        if cost := self._costs[0][index]:
            box["cost"] = round(cost / self._costs[1], 5)
        if self._has_sources and (found := provenance_of(site, index, self.view.snapshot.text)):
            box["source"] = [str(found).replace("`", ""), short(found.frame.code) if found.frame else ""]
        if self.subject.has_positions:
            box["range"] = self.view.range(site.operator_span(index))
        return box

    @cached_property
    def _has_sources(self) -> bool:
        """Whether it is worth asking each node. For the few nodes of an editor's answer it always is."""
        return self.subject.has_positions or '"key": ' in self.view.snapshot.text

    def _sizes(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(map(self.values.sizes_behind, names))))

    @cached_property
    def _costs(self) -> tuple[Sequence[float], float]:
        """What each node costs and what all do, in seconds if those were measured."""
        if whole := sum(self.subject.seconds.get(self.site.root, {}).values()):
            seconds = self.subject.seconds.get(self.site, {})
            return [seconds.get(index, 0.0) for index in range(len(self.graph.nodes))], whole
        costs, total = self._outline.costs
        return costs, total or 1

    def _of_part(self, part: Part) -> Json:
        marks, (costs, total) = self.marks, self._costs
        texts = filter(None, (*self._outline.rows_of(part), self._drift(part)))
        box = {
            "id": self.id_of(part),
            "kind": "block",
            "title": short(part.title),
            "name": short(part.block.kind) if part.block else "",
            "repeats": part.repeats,
            "rows": [{"text": short(text)} for text in texts],
            "cost": round(sum(map(costs.__getitem__, part.nodes)) / total, 5),
        }
        if part.id.startswith("block:") and part.block:
            box["path"] = part.block.path
        if marks.of_nodes or marks.shares:
            box |= marks.of_a_block(self.shown_in(part))
        if self.subject.has_positions:
            first = next(filterfalse(self.folding.is_folded.__getitem__, part.nodes))
            box["range"] = self.view.range(self.site.operator_span(first))
        return box

    def shown_in(self, item: Item) -> list[int]:
        return list(filterfalse(self.folding.is_folded.__getitem__, nodes_of(item)))

    def _drift(self, part: Part) -> str:
        verdict = verdict_of(self.view)
        if verdict is None or self.graph is not self.view.snapshot.tree.main:
            return ""
        error = self.structure.hierarchy.error_after(part.nodes, verdict.drift)
        return f"result off by {percent(error)}" if error else ""

    def crossing(self, part: Part, *, is_unfolded: bool) -> tuple[Json, set[str]]:
        """Returns the fields that say what a closed part reads, and the keys of all that it computes."""
        needed, made = self._outline.border_of(part, is_unfolded=is_unfolded)
        inputs, sizes = self.values.entering(needed, made, is_unfolded=is_unfolded)
        return {"inputs": inputs, "sizes": sizes}, set(map(self.prefix.__add__, made)) if self.prefix else made
