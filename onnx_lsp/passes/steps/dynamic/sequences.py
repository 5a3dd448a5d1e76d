"""Tells the steps of a sequence from the rows of a batch, in a model that was traced with one of each.

Such a model has no node that joins one step to the next, so its nodes could be made to take many as a batch. The result
would look like a model for a longer sequence, and compute something else.
"""

from __future__ import annotations

from collections.abc import Mapping

from onnx_lsp.graph import traits
from onnx_lsp.graph.model.interface import defaults_of
from onnx_lsp.passes.steps.dynamic.axes import softmax_axes
from onnx_lsp.passes.steps.dynamic.lanes import NoLaneError, Seen
from onnx_lsp.text.syntax.tree import Graph

_PAST_KEY = 4  # of Attention


class SequenceCheck:
    def __init__(self, graph: Graph, inputs: Mapping[str, int]) -> None:
        """`inputs` has the axis of the rows in each input that has them."""
        self._is_first_axis = 0 in inputs.values()
        # What the other inputs' numbers reach, such as a cache. Their sizes alone are no history.
        self._shared = graph.inputs.by_name.keys() - inputs.keys() - defaults_of(graph)
        for node in graph.nodes if self._shared else ():
            if node.operation.callee.name not in traits.READ_ONLY_SIZES and not self._shared.isdisjoint(node.reads):
                self._shared.update(filter(None, node.outputs))

    def require_independent(self, node: Seen) -> None:
        """Refuses a node that treats its row as one step after others."""
        if history := self._history_of(node):
            raise NoLaneError(f"appends one step to `{history}`, so the rows are steps of a sequence, not independent")
        if not self._is_first_axis and _mixes_one_step(node):
            raise NoLaneError("works along an axis of size 1, so the rows are steps of a sequence, not independent")

    def _history_of(self, node: Seen) -> str | None:
        names, operator = node.handle.syntax.inputs, node.handle.operator
        shared = [name for name, at in zip(names, node.layouts, strict=True) if at is None and name in self._shared]
        if shared and operator == "Concat":
            axis = node.attribute("axis") % len(node.result)
            steps = [
                layout for at, layout in enumerate(node.layouts) if layout is not None and node.shape(at)[axis] == 1
            ]
            return shared[0] if axis in steps or (steps and not self._is_first_axis) else None
        is_cached = operator == "Attention" and node.has(_PAST_KEY) and names[_PAST_KEY] in shared
        return names[_PAST_KEY] if is_cached and not self._is_first_axis and node.shape(1)[-2] == 1 else None


def _mixes_one_step(node: Seen) -> bool:
    """Says whether the node is there to combine steps and has only one, which makes sense only at other lengths."""
    operator = node.handle.operator
    if operator in ("Softmax", "LogSoftmax"):
        return all(node.shape()[axis] == 1 for axis in softmax_axes(node))
    if operator == "CumSum":
        return all(node.shape()[axis] == 1 for axis in node.axes(1, node.rank()) or [0])
    if operator in traits.RECURRENT:
        time: int = node.attribute("layout", 0)
        return node.layouts[0] == time and node.shape()[time] == 1
    if operator in ("Conv", "ConvTranspose") and (axis := node.layouts[0] or 0) >= 2:
        return node.shape()[axis] == 1 and node.shape(1)[axis] != 1
    return operator == "Attention" and node.shape(1)[-2] == 1 and not node.has(_PAST_KEY)
