"""Takes a graph's nodes in order, and gives each the lane that needs the fewest moves."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.model.selection import describe_node
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.passes.steps.dynamic.lanes import RULES, Lane, NoLaneError, Seen
from onnx_lsp.passes.steps.dynamic.layouts import STACKED, Layout, Mover, cost_of_move
from onnx_lsp.passes.steps.dynamic.sequences import SequenceCheck
from onnx_lsp.text.syntax.sites import Site


class Batcher:
    def __init__(self, edit: Editor, site: Site, scope: Scope, mover: Mover, inputs: Mapping[str, int]) -> None:
        self._edit, self._site, self._scope, self._mover = edit, site, scope, mover
        self.layouts = dict(inputs)  # of the values that differ by row
        self._sequences = SequenceCheck(site.graph, inputs)
        self.changed: set[Node] = set()  # the model's own nodes that are now written differently
        self._released: list[tuple[Value, Node]] = []  # operands that a node may no longer read

    def run(self) -> None:
        for node, outcome in zip(self._edit.model.nodes_of(self._site), self._scope.outcomes, strict=True):
            if _draws(node) or not self.layouts.keys().isdisjoint(node.syntax.reads):
                facts = [self._scope.fact(name) if name else None for name in node.syntax.inputs]
                seen = Seen(node, facts, outcome.outputs, list(map(self.layouts.get, node.syntax.inputs)), self._mover)
                try:
                    self._sequences.require_independent(seen)
                    self._take(seen, _cheapest(seen))
                except NoLaneError as error:
                    is_needed = any(value.uses or value.is_pinned for value in node.outputs)
                    way_out = "" if is_needed else "; nothing needs it, so put `--simplify` first"
                    raise OnnxLspError(f"{describe_node(node)} {error}{way_out}").at(node.syntax.outputs) from None
        for value, reader in self._released:  # only now, since a later node may have needed one again
            reader.graph.prune([value], heir=reader)

    def _take(self, seen: Seen, lane: Lane) -> None:
        node, mover = self._edit.node(seen.handle), self._mover
        moved = {at: new for at, new in lane.inputs.items() if new is not None and new != seen.layouts[at]}
        finish, old = None, (node.operation, node.inputs)
        if moved or lane.patch:
            mover.builder = Builder.before(node)
            for at, new in moved.items():
                node.set_operand(at, mover.move(node.inputs[at], seen.shape(at), seen.layouts[at], new))
            finish = lane.patch and lane.patch(node)
            self.changed.update([node] if old != (node.operation, node.inputs) else ())
            self._released += ((value, node) for value in old[1] if value.name not in self.layouts)
        mover.builder = Builder.after(node)
        for at, (value, fact) in enumerate(zip(node.outputs, seen.results, strict=False)):
            layout = lane.outputs[at] if isinstance(lane.outputs, tuple) else lane.outputs
            is_an_output = value.name in self._site.graph.outputs.by_name
            wanted = _for_a_caller(value.name, fact, layout) if is_an_output else layout
            if value and (wanted != layout or (finish and at == 0)):
                self._finish(node, value, finish if at == 0 else None, fact, layout, wanted)
            if value and wanted is not None:
                self.layouts[value.name] = wanted

    def _finish(
        self, node: Node, value: Value, finish: Callable[[Value], Value] | None, fact: Fact, old: Layout, new: Layout
    ) -> None:
        """The last of the nodes after it gives the result."""
        raw = node.graph.new_value(f"{value}_raw")
        node.replace_result(value, raw)
        last = finish(raw) if finish else raw
        last = last if new is None else self._mover.move(last, fact.shape or (), old, new)
        node.graph.hand_over(value, last)
        self.changed.update([] if last is raw else [node])


def _draws(node: NodeHandle) -> bool:
    if traits.draws(node.operator, node.syntax.inputs):
        training = node.inputs[2].constant if node.operator == "Dropout" else None
        return training is None or bool(training.any())
    return any(_draws(inner) for body in node.bodies for inner in node.model.nodes_of(body))


def _for_a_caller(name: str, fact: Fact, layout: Layout) -> Layout:
    """An output keeps its rank, and has its rows where it had a size of 1."""
    if layout is None or (fact.shape is None and layout != STACKED):
        return layout
    if not fact.shape:
        raise NoLaneError(f"gives the output `{name}`, which has no axis for the rows")
    ones = [axis for axis, size in enumerate(fact.shape) if size == 1]
    return layout if layout in ones else ones[0] if ones else max(layout, 0)


def _cheapest(seen: Seen) -> Lane:
    best: tuple[float, Lane] | None = None
    for cost, lane in _with_costs(seen):
        if cost == 0:
            return lane
        best = (cost, lane) if best is None or cost < best[0] else best
    if best:
        return best[1]
    node = seen.handle
    if node.bodies:
        raise NoLaneError("reads the rows or draws numbers in a body, where rows are not kept apart")
    if node.operator not in RULES:
        cause = (
            "draws one value for all rows" if node.operator in traits.RANDOM else "has no form that keeps rows apart"
        )
        raise NoLaneError(cause)
    varying = [name for name, layout in zip(node.syntax.inputs, seen.layouts, strict=True) if layout is not None]
    raise NoLaneError(f"takes one `{varying[-1]}` for all rows, but each row has its own")


def _with_costs(seen: Seen) -> Iterator[tuple[float, Lane]]:
    varying = [at for at, layout in enumerate(seen.layouts) if layout is not None]
    for lane in (lane for rule in RULES.get(seen.handle.operator, ()) for lane in rule(seen)):
        if all(lane.inputs.get(at) is not None for at in varying):
            moves = ((at, new) for at, new in lane.inputs.items() if new is not None and new != seen.layouts[at])
            cost = sum(cost_of_move(seen.shape(at), seen.layouts[at], new) for at, new in moves)
            yield cost + (lane.outputs == STACKED) / 2, lane
