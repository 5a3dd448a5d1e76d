"""Pairs the ops of two blocks, as far as they compute alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from onnx_lsp.transforms.decompiling.program import OMITTED, Op, Wire

_ANCHORS = ("Attention", "Conv", "GRU", "Gemm", "LSTM", "MatMul", "RNN", "Softmax")


def is_anchor(operator: str) -> bool:
    """Copies of a layer agree in these, whatever an exporter has shared among them."""
    return any(part in operator for part in _ANCHORS)


class Region:
    """Some ops of one routine, in order."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self.ops = ops
        self.producers = {w: (op, at) for op in ops for at, w in enumerate(op.results) if w is not OMITTED}
        self.readers: dict[Wire, list[Op]] = defaultdict(list)
        for op in ops:
            for wire in op.reads:
                self.readers[wire].append(op)
        self.seeds = [op for op in ops if is_anchor(op.operator)] or [op for op in ops if not op.is_auxiliary][-1:]


def align(ours: Region, theirs: Region) -> dict[Op, Op]:
    """Paired ops have one form, and one feeds another among ours exactly where their partners do."""
    pairs, partners = dict[Op, Op](), dict[Op, Op]()

    def grow(*first: Op) -> None:
        pending = [first]
        while pending:
            op, other = pending.pop()
            if op not in pairs and other not in partners and op.form == other.form:
                pairs[op], partners[other] = other, op
                for wire, twin in zip(op.reads, other.reads, strict=True):
                    if wire in ours.producers and twin in theirs.producers:
                        pending.append((ours.producers[wire][0], theirs.producers[twin][0]))

    for seeds in zip(reversed(ours.seeds), reversed(theirs.seeds), strict=False):
        grow(*seeds)
    for op in ours.ops:
        for at, wire in enumerate(op.reads if op not in pairs else ()):
            if (made := ours.producers.get(wire)) and made[0] in pairs:
                twin = pairs[made[0]].results[made[1]]
                for other in theirs.readers[twin]:
                    if other.reads[at : at + 1] == [twin]:
                        grow(op, other)
    _drop_misfits(ours, theirs, pairs, partners)
    return pairs


def _drop_misfits(ours: Region, theirs: Region, pairs: dict[Op, Op], partners: dict[Op, Op]) -> None:
    """Without its producer, an operand is an input on both sides."""
    for op, other in list(pairs.items()):
        for wire, twin in zip(op.reads, other.reads, strict=True) if op in pairs else ():
            (mine, at), (yours, place) = ours.producers.get(wire, (None, 0)), theirs.producers.get(twin, (None, 0))
            if mine is None or pairs.get(mine) is not yours or at != place:
                for misfit in (mine, yours and partners.get(yours)):
                    if misfit in pairs:
                        del partners[pairs.pop(misfit)]
