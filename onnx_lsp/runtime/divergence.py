"""Which values of two models are held against each other, and at which of them the numbers part."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from onnx_lsp.comparison.comparing import compare_models
from onnx_lsp.comparison.options import Options, Side
from onnx_lsp.runtime.jobs import Measured
from onnx_lsp.runtime.statistics import Gap
from onnx_lsp.syntax.tree import Graph, Node, Tree

# An error this far below the tolerance is rounding, so no difference further down can stem from above it.
_ROUNDING = 0.1


class Parting(NamedTuple):
    value: str
    reference_value: str
    gap: Gap


class Pairs:
    """A node's result may have two counterparts: the one that the alignment gives it, and its namesake."""

    def __init__(self, model: Tree, reference: Tree, checkpoint: Callable[[], None], *, align: bool = True) -> None:
        assert model.main and reference.main
        self._ours, self._theirs = model.main, reference.main
        options = Options(ignore_weights=True)
        self._aligned = compare_models(Side(model), Side(reference), options, checkpoint).values if align else {}
        self._taken = set(self._aligned.values())
        self._outputs = list(zip(_names(self._ours), _names(self._theirs), strict=False))
        self.candidates: dict[str, list[str]] = {}
        for name in (name for node in self._ours.nodes for name in node.outputs if name):
            others = dict.fromkeys((self._aligned.get(name, name), name))
            if found := [other for other in others if other in self._theirs.producers]:
                self.candidates[name] = found

    def first_difference(self, measured: Measured) -> Parting | None:
        """The earliest value outside tolerance from which a difference reaches an output. None if the outputs agree."""
        outputs = [Parting(*pair, gap) for pair, gap in zip(self._outputs, measured.output_gaps, strict=True)]
        found = [parting for parting in outputs if parting.gap.differs]
        producers, pending = self._ours.producers, [parting.value for parting in found]
        seen = set(pending)
        while pending:
            index = producers.get(pending.pop())
            for name in () if index is None else self._ours.nodes[index].reads:
                gaps = measured.gaps.get(name, {})
                if name and name not in seen and all(gap.excess > _ROUNDING for gap in gaps.values()):
                    seen.add(name)
                    pending.append(name)
                    found += self._partings(name, gaps)
        return min(found, key=lambda parting: producers.get(parting.value, len(self._ours.nodes)), default=None)

    def first_inner_difference(self, measured: Measured) -> Parting | None:
        partings = (parting for name, gaps in measured.gaps.items() for parting in self._partings(name, gaps))
        return next((parting for parting in partings if not parting.gap.mismatch), None)

    def _partings(self, name: str, gaps: Mapping[str, Gap]) -> Iterable[Parting]:
        if all(gap.differs for gap in gaps.values()):
            yield from (Parting(name, other, gap) for other, gap in gaps.items() if self._is_sound(name, other))

    def _is_sound(self, name: str, other: str) -> bool:
        """Whether the two are meant to be equal. After a fusion, an alignment also pairs values that are not."""
        aligned = self._aligned.get(name)
        if name == other and (aligned == other or (aligned is None and other not in self._taken)):
            return True
        made, made_there = _producer(self._ours, name), _producer(self._theirs, other)
        if name == other and made.inputs == made_there.inputs:
            return True
        if aligned == other and made.operation.callee == made_there.operation.callee:
            return True
        return any(
            ours.operation.callee == theirs.operation.callee
            and any(not set(theirs.outputs).isdisjoint(self.candidates.get(result, ())) for result in ours.outputs)
            for ours in _readers(self._ours, name)
            for theirs in _readers(self._theirs, other)
        )


def _names(graph: Graph) -> list[str]:
    return [output.name for output in graph.outputs]


def _producer(graph: Graph, name: str) -> Node:
    return graph.nodes[graph.producers[name]]


def _readers(graph: Graph, name: str) -> list[Node]:
    return [graph.nodes[index] for index in graph.blocks.readers(name)]
