"""The stages of a convolutional network whose names tell nothing: a new one begins where the resolution changes."""

from __future__ import annotations

from itertools import pairwise

from onnx_lsp.graph import traits
from onnx_lsp.graph.model.blocks.repeats import crossings_before
from onnx_lsp.graph.model.blocks.wiring import Wiring
from onnx_lsp.text.syntax.tree import Operation

_FEWEST = 3  # with fewer, the strides are those of a stem
_LEAD = 6  # nodes that a residual block may have before its stride
_RESAMPLING = ("Resize", "Upsample", "DepthToSpace", "SpaceToDepth")


def stages_of(wiring: Wiring, indexes: list[int]) -> list[list[int]]:
    """Cuts these nodes into stretches, each of which has weights. With no stages, all of them are one stretch."""
    crossings, changes = crossings_before(wiring, indexes), dict[int, int]()
    starts, most = [0], 0
    for position, index in enumerate(indexes):
        before = max((changes.get(producer, 0) for producer in wiring.producers[index]), default=0)
        changes[index] = before + _changes_resolution(wiring.graph.nodes[index].operation)
        if changes[index] > most:  # a shortcut beside a stride changes it no further
            most = changes[index]
            start = min(range(position, max(position - _LEAD, starts[-1]), -1), key=crossings.item, default=0)
            starts += [start] if any(map(wiring.matrices, indexes[starts[-1] : start])) else []
    if starts[1:] and not any(map(wiring.matrices, indexes[starts[-1] :])):
        starts.pop()
    return [indexes[a:b] for a, b in pairwise([*starts, len(indexes)])] if len(starts) >= _FEWEST else [indexes]


def _changes_resolution(operation: Operation) -> bool:
    position = operation.index_of("strides") if operation.callee.name in traits.WINDOWED else None
    strides = () if position is None else operation.attributes[position].values
    return operation.callee.name in _RESAMPLING or any(stride != 1 for stride in strides)
