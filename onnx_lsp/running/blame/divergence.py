"""Which values of two models are held against each other, and at which of them the numbers part."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from onnx_lsp.graph import traits
from onnx_lsp.passes.comparison.comparing import compare_models
from onnx_lsp.passes.comparison.options import Options, Side
from onnx_lsp.running.blame.added_errors import Anchor
from onnx_lsp.running.blame.codings import codings_of, float_name
from onnx_lsp.running.blame.observing import Measured
from onnx_lsp.running.numbers.deviations import INNER_ROUNDING, Deviation
from onnx_lsp.text.syntax.tree import Graph, Node, Tree

_ALIKE = 0.5  # values with a smaller relative error are not so by chance


class Parting(NamedTuple):
    value: str
    reference_value: str
    deviation: Deviation


class Pairs:
    """A node's result may have several counterparts: the one that the alignment gives it, and its namesakes."""

    def __init__(
        self,
        model: Tree,
        reference: Tree,
        outputs: Mapping[int, int],
        checkpoint: Callable[[], None],
        *,
        by_position: bool,
    ) -> None:
        assert model.main and reference.main
        self._ours, self._theirs = model.main, reference.main
        options = Options(ignore_weights=True, by_position=by_position)
        alignment = compare_models(Side(model), Side(reference), options, checkpoint)
        self.aligned, pairing = alignment.values, alignment.pairing
        self.aligned_anywhere = {pairing.ours.names[ours]: pairing.theirs.names[theirs] for ours, theirs in pairing}
        self._taken = set(self.aligned.values())
        self._outputs = {self._ours.outputs[i].name: self._theirs.outputs[j].name for i, j in outputs.items()}
        self.codings, self.reference_codings = codings_of(self._ours), codings_of(self._theirs)
        self.candidates: dict[str, list[str]] = {}
        for name in (name for node in self._ours.nodes for name in node.outputs if name):
            is_coded = name != float_name(name) in self._theirs.producers  # its name knows better than the alignment
            aligned = None if is_coded else self.aligned.get(name)
            others = dict.fromkeys((self._outputs.get(name), aligned, name, float_name(name)))
            if found := [other for other in others if other is not None and other in self._theirs.producers]:
                self.candidates[name] = found
        self._read_alike = set(self._operands_of_pairs())
        paired = {other for others in self.candidates.values() for other in others}
        lone = {name for name, _ in self._read_alike if name not in self.candidates}
        for name, other in sorted(self._read_alike):
            # What a fused node gives is the last of the values that it stands for.
            if (name in lone or other not in paired) and other not in self.candidates.setdefault(name, []):
                self.candidates[name].append(other)

    def _operands_of_pairs(self) -> Iterator[tuple[str, str]]:
        for name, others in self.candidates.items():
            ours = _producer(self._ours, name)
            for theirs in (_producer(self._theirs, other) for other in others):
                if ours.operation.callee == theirs.operation.callee and len(ours.inputs) == len(theirs.inputs):
                    is_swapped = str(ours.operation.callee) in traits.COMMUTATIVE and self._are_crossed(ours, theirs)
                    pairs = zip(ours.inputs, theirs.inputs[:: -1 if is_swapped else 1], strict=True)
                    yield from (
                        (a, b)
                        for a, b in pairs
                        if a and b and a in self._ours.producers and b in self._theirs.producers
                    )

    def _are_crossed(self, ours: Node, theirs: Node) -> bool:
        pairs = zip(ours.inputs, reversed(theirs.inputs), strict=True)
        return any(name == other or other in self.candidates.get(name, ()) for name, other in pairs)

    def anchors(self, measured: Measured) -> dict[str, Anchor]:
        """One to one: first those that the next nodes read, and among them the closest.

        The reference's own codes are none: it cannot read floats there.
        """
        producers = self._ours.producers
        as_read = {
            (b, measured.deviations[a][b].relative) for a, b in self._read_alike if b in measured.deviations.get(a, ())
        }
        ranked = sorted(
            (
                (other, deviation.relative) not in as_read,
                deviation.relative,
                producers[name],
                other != name,
                name,
                other,
            )
            for name, deviations in measured.deviations.items()
            for other, deviation in deviations.items()
            if not deviation.mismatch and other not in self.reference_codings
            if measured.reference_elements.get(other, "string") not in ("string", "complex64", "complex128")
            if deviation.relative < _ALIKE or self._is_sound(name, other)
            if not deviation.differs
            or self._outputs.get(name) == other
            or all(each.differs for each in deviations.values())
        )
        anchors: dict[str, Anchor] = {}
        taken: dict[str, float] = {}
        for _, relative, _, _, name, other in ranked:
            is_output = self._outputs.get(name) == other
            if other not in anchors and (is_output or taken.setdefault(name, relative) == relative):
                anchors[other] = Anchor(name, measured.reference_elements[other], relative)
        # All that happens up to an output must be laid at some node's door.
        for _, relative, _, _, name, other in ranked:
            if self._outputs.get(name) == other and relative > 1.01 * anchors[other].relative:
                anchors[other] = Anchor(name, anchors[other].element, relative)
        return anchors

    def first_difference(self, measured: Measured, outputs: Sequence[Parting]) -> Parting:
        """The earliest value outside tolerance from which a chain of differences leads to one of these outputs."""
        found, producers = list(outputs), self._ours.producers
        pending = [parting.value for parting in found]
        seen = set(pending)
        while pending:
            index = producers.get(pending.pop())
            for name in () if index is None else self._ours.nodes[index].reads:
                deviations = measured.deviations.get(name, {})
                if name and name not in seen and all(deviation.differs for deviation in deviations.values()):
                    seen.add(name)
                    pending.append(name)
                    found += self._partings(name, deviations)
        return min(found, key=lambda parting: producers.get(parting.value, len(self._ours.nodes)))

    def first_inner_difference(self, measured: Measured) -> Parting | None:
        partings = (
            parting for name, deviations in measured.deviations.items() for parting in self._partings(name, deviations)
        )
        anchored = {(anchor.value, other) for other, anchor in self.anchors(measured).items()}
        inner = (each for each in partings if each[:2] in anchored and each.value not in self._outputs)
        return next((parting for parting in inner if _is_notable(parting.deviation)), None)

    def _partings(self, name: str, deviations: Mapping[str, Deviation]) -> Iterable[Parting]:
        if all(deviation.differs for deviation in deviations.values()):
            yield from (
                Parting(name, other, deviation)
                for other, deviation in deviations.items()
                if self._is_sound(name, other)
            )

    def _is_sound(self, name: str, other: str) -> bool:
        """Whether the two are meant to be equal. After a fusion, an alignment also pairs values that are not."""
        aligned = self.aligned.get(name)
        if self._outputs.get(name) == other or (name != other and float_name(name) == other):
            return True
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


def _is_notable(deviation: Deviation) -> bool:
    return not deviation.mismatch and (
        deviation.max_error is None or (deviation.max_error > INNER_ROUNDING and deviation.relative > INNER_ROUNDING)
    )


def _producer(graph: Graph, name: str) -> Node:
    return graph.nodes[graph.producers[name]]


def _readers(graph: Graph, name: str) -> list[Node]:
    return [graph.nodes[index] for index in graph.chunks.readers(name)]
