"""Takes a graph's nodes in order, and gives each the lane that needs the fewest moves."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from onnx_lsp.editing.editor import Editor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import NodeHandle
from onnx_lsp.model.selection import describe_node
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.shapes.scope import Scope
from onnx_lsp.spec import traits
from onnx_lsp.syntax.sites import Site
from onnx_lsp.transforms.batching import arithmetic, axes, indexing  # noqa: F401  (they fill RULES)
from onnx_lsp.transforms.batching.lanes import RULES, Lane, NoLaneError, Seen
from onnx_lsp.transforms.batching.layouts import STACKED, Layout, Mover, cost_of_move


class Batcher:
    def __init__(self, edit: Editor, site: Site, scope: Scope, mover: Mover, inputs: Mapping[str, int]) -> None:
        self._edit, self._site, self._scope, self._mover = edit, site, scope, mover
        self.layouts = dict(inputs)  # of the values that differ by row
        self.changed = 0

    def run(self) -> None:
        for node, outcome in zip(self._edit.model.nodes_of(self._site), self._scope.outcomes, strict=True):
            if _draws(node) or not self.layouts.keys().isdisjoint(node.syntax.reads):
                facts = [self._scope.fact(name) if name else None for name in node.syntax.inputs]
                seen = Seen(node, facts, outcome.outputs, list(map(self.layouts.get, node.syntax.inputs)), self._mover)
                try:
                    self._take(seen, _cheapest(seen))
                except NoLaneError as error:
                    is_needed = any(value.uses or value.is_graph_output for value in node.outputs)
                    way_out = "" if is_needed else "; nothing needs it, so put `--simplify` first"
                    raise OnnxLspError(f"{describe_node(node)} {error}{way_out}") from None

    def _take(self, seen: Seen, lane: Lane) -> None:
        node, mover = seen.handle, self._mover
        moved = {at: new for at, new in lane.inputs.items() if new is not None and new != seen.layouts[at]}
        finish = None
        if moved or lane.patch:
            draft = self._edit.draft(node)
            mover.pieces = draft.before
            for at, new in moved.items():
                draft.inputs[at] = mover.move(draft.inputs[at], seen.shape(at), seen.layouts[at], new)
            finish = lane.patch and lane.patch(draft)
            self.changed += draft.is_changed or bool(finish)
            for value in node.reads:
                if value.name not in draft.inputs and value.name not in self.layouts:
                    self._edit.remove_unused(value, heir=node)
        for at, (name, fact) in enumerate(zip(node.syntax.outputs, seen.results, strict=False)):
            layout = lane.outputs[at] if isinstance(lane.outputs, tuple) else lane.outputs
            wanted = _for_a_caller(name, fact, layout) if name in self._site.graph.outputs.by_name else layout
            if name and (wanted != layout or (finish and at == 0)):
                self._finish(node, at, finish if at == 0 else None, fact, layout, wanted)
            if name and wanted is not None:
                self.layouts[name] = wanted

    def _finish(
        self, node: NodeHandle, at: int, finish: Callable[[str], str] | None, fact: Fact, old: Layout, new: Layout
    ) -> None:
        """The last of the nodes after it gives the result under its name."""
        draft, mover, name = self._edit.draft(node), self._mover, node.syntax.outputs[at]
        mover.pieces, raw = draft.after, mover.fresh(f"{name}_raw")
        last = finish(raw) if finish else raw
        last = last if new is None else mover.move(last, fact.shape or (), old, new)
        if last != raw:
            draft.outputs[at] = raw
            mover.rename_last(name)


def _draws(node: NodeHandle) -> bool:
    if node.operator == "Dropout":
        trains = [each.constant for each in node.inputs[2:] if each.name]
        return any(flag is None or flag.any() for flag in trains)
    return node.callee in traits.RANDOM or any(_draws(n) for body in node.bodies for n in node.model.nodes_of(body))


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
        cause = "draws one value for all rows" if node.callee in traits.RANDOM else "has no form that keeps rows apart"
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
