"""Runs one region of each model on the same operands, real and made-up, and says whether they agree."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np

from onnx_lsp.graph import traits
from onnx_lsp.running.numbers.deviations import (
    GROSS_ERROR,
    Deviation,
    Scale,
    Tolerance,
    deviation_of,
    relative_error,
    rtol_of,
)
from onnx_lsp.running.regions.cones import Region, lead_up
from onnx_lsp.running.regions.operands import LOUD, Draw, OperandMaker
from onnx_lsp.running.regions.pieces import Operands, Piece, PieceError
from onnx_lsp.running.regions.terms import Kind, Node, Term, draws
from onnx_lsp.running.regions.values import MISSING, Values
from onnx_lsp.running.runtimes.backends import ReferenceRuntime, Runtime
from onnx_lsp.running.runtimes.rounding import jittered
from onnx_lsp.text.spec import halves

_LEAD_UP_LEVELS = (1, 3, 10)
_JITTERED_RUNS = 16
_JITTER_MARGIN = 4
_OTHER_ARITHMETIC = 0.3  # a relative error that float16 does not reach, even on loud operands
_SMALL_BYTES = 256
_QUANTISED = ("float8", "float4", "uantiz", "Integer", "NBits", "QAttention", "QGemm", "QLinear")  # types and operators
_SUMMING = ("ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "AveragePool", "GlobalAveragePool")
_REAL = "the operands that a run gave it"


class Result(NamedTuple):
    """`close` is within a threshold only. `untried` is no evidence either way, and `words` then says why."""

    verdict: Literal["same", "close", "differs", "untried"]
    words: str = ""  # the operands on which they differ
    deviation: Deviation | None = None
    failure: str = ""  # of the model's nodes, where the reference's ran
    is_hidden: bool = False  # they agree on real operands that showed something, and differ on others


@dataclass
class Tester:
    values: Values
    passed: set[bytes]  # the regions that agreed on every draw; repeated layers are tried in full only once
    excuses: Callable[[Any, Any], bool] | None  # whether a value is within a threshold of another, if one is set
    least_rtol: float = 0.0  # for floats, where that is more than their own types allow

    def on_real_operands(self, region: Region) -> Result:
        first = self._first(_Trial(region, self.least_rtol, rounds=self.excuses is not None), is_reached=True)
        return first if isinstance(first, Result) else first[0]

    def _first(self, trial: _Trial, *, is_reached: bool) -> Result | tuple[Result, Operands, Any]:
        """Returns the verdict on the real operands, with those and the reference's result if it could run."""
        if (real := self._real(trial.operands)) is None:
            return Result("untried", "its operands cannot be computed")
        try:
            wanted = trial.reference_result(real)
        except PieceError as error:
            return Result("untried", failure=str(error))
        return self._judged(trial, real, wanted, None, is_reached=is_reached), real, wanted

    def test(self, region: Region, *, is_reached: bool) -> Result:
        """Where a run has reached the region, the outputs of that run decide what a threshold accepts."""
        trial = _Trial(region, self.least_rtol, rounds=self.excuses is not None)
        if _is_only_another_opset(region) and (known := self._real(trial.operands)) and trial.key(known) in self.passed:
            return Result("same")
        if isinstance(tried := self._first(trial, is_reached=is_reached), Result):
            return tried
        first, real, wanted = tried
        if first.verdict == "differs":
            # A stand-in need not fit the operands that it should have been computed from.
            is_unreal = not self.values.unreal.isdisjoint(real)
            return Result("same") if is_unreal and self._is_explained(region, trial, real) else first
        # An input that only one model has would be varied on one side alone.
        is_varied = all(term.is_shared or term.kind is Kind.CONSTANT for term in real)
        if self.excuses and is_reached and _has_only_rounded_weights(region, real):
            return first  # on huge operands, any gate or threshold would magnify that rounding
        if self.excuses and trial.is_narrowed:
            # A quantiser is meant only for the range that it was calibrated on.
            is_gross = is_varied and not trial.is_quantised and self._gross_difference(region, real)
            if is_gross:
                return is_gross._replace(is_hidden=varies(wanted))
            is_varied = False
        result = self._on_draws(trial, real, wanted) if is_varied else None
        if result is None:
            is_shown = varies(wanted) or all(term.kind is not Kind.DATA for term in real)
            return first if is_shown else Result("untried", "its result is empty, NaN or constant")
        if result.verdict == "differs" and not self._is_explained(region, trial, real):
            return result._replace(is_hidden=varies(wanted))
        tables, theirs = _tables_in(region.nodes), _tables_in(region.reference_nodes)
        if not self.excuses and tables and theirs and tables != theirs:
            return Result("untried", "no operands reach every entry of its table", is_hidden=True)
        return first if result.verdict != "close" and result.verdict != "untried" else result

    def _real(self, terms: Sequence[Term]) -> Operands | None:
        values = self.values.of(terms)
        return None if any(value is MISSING for value in values) else dict(zip(terms, values, strict=True))

    def _on_draws(self, trial: _Trial, real: Operands, usual: Any) -> Result | None:
        """Returns None if the reference ran on no made-up operands."""
        key, maker = trial.key(real), OperandMaker(trial.nodes, real)
        result, is_live = None, varies(usual)
        for draw, drawn in maker.draws():
            if is_live and key in self.passed:
                return result or Result("same")
            try:
                wanted = trial.reference_result(operands := trial.tied(drawn))
            except PieceError:
                continue
            is_live = is_live or varies(wanted) or _are_apart(wanted, usual)
            judged = self._judged(trial, operands, wanted, draw)
            result = judged if result is None or judged.verdict != "same" else result
            if judged.verdict == "differs":
                return judged
        if result and not is_live:
            return Result("untried", "its result is empty, NaN or constant")
        if result and result.verdict == "same":
            self.passed.add(key)
        return result

    def _gross_difference(self, region: Region, real: Operands) -> Result | None:
        """Finds other arithmetic behind float16's error. Nothing is rounded, and an overflow does not count."""
        if any(term.kind is Kind.DATA for term in region.operands ^ region.reference_operands):
            return None  # one side has read further back, so the two would get unrelated operands
        trial = _Trial(region, self.least_rtol, rounds=False)
        for draw, operands in OperandMaker(trial.nodes, real).draws(LOUD):
            with suppress(PieceError):
                wanted, value = trial.reference_result(operands), trial.result(operands)
                are_floats = all(isinstance(each, np.ndarray) and each.dtype.kind == "f" for each in (value, wanted))
                deviation = trial.deviation(value, wanted, None) if are_floats and np.isfinite(value).all() else None
                is_gross = deviation and deviation.max_error and deviation.relative > _OTHER_ARITHMETIC
                if is_gross and not (trial.magnifies(operands, wanted) or trial.leaves_float16(operands)):
                    return Result("differs", str(draw), deviation)
        return None

    def _is_explained(self, region: Region, trial: _Trial, real: Operands) -> bool:
        """Says whether the two agree on all that the nodes before the region can give it."""
        count = 0
        for levels in _LEAD_UP_LEVELS:
            nodes = lead_up(region, levels)
            if len(nodes) == count:
                return False
            count, made = len(nodes), {term for node in nodes for term in node.results}
            lead = Piece(nodes, given := [term for term in real if term in made])
            start = self._real([*lead.operands, *(term for term in real if term not in made)])
            if start is not None and self._agree_behind(lead, given, trial, start, real):
                return True
        return False

    def _agree_behind(self, lead: Piece, given: list[Term], trial: _Trial, start: Operands, real: Operands) -> bool:
        seen, last = list[Operands](), None
        # By whether the operands kept their real shapes. Sizes that were computed from those may fit no others.
        is_live, differs = {True: False, False: False}, False
        for draw, drawn in OperandMaker([*lead.nodes, *trial.nodes], start).draws():
            try:
                operands = trial.tied({**drawn, **dict(zip(given, lead.run(drawn), strict=True))})
                wanted = trial.reference_result(operands)
            except PieceError:
                continue
            fits = all(getattr(operands[t], "shape", 0) == getattr(real[t], "shape", 0) for t in given)
            if self._judged(trial, operands, wanted, draw).verdict == "differs":
                if fits or all(term.kind is not Kind.SIZED for term in real):
                    return False
                differs = True
            is_live[fits], last = is_live[fits] or varies(wanted) or _are_apart(wanted, last), wanted
            seen += [{term: _extremes(operands[term]) for term in given}]
        sums = any(node.proto.op_type in _SUMMING for node in lead.nodes)
        is_shown = is_live[True] or (is_live[False] and not differs)
        return is_shown and (not sums or self._agree_between(seen, trial, real))

    def _agree_between(self, seen: Sequence[Operands], trial: _Trial, real: Operands) -> bool:
        """Sums of noise crowd around a few values, though other inputs give all that lies between those."""
        maker = OperandMaker(trial.nodes, real)
        if len(maker.varied) != 1 or (term := maker.varied[0]) not in seen[0]:
            return True
        ends = np.concatenate([each[term] for each in seen])
        for draw, operands in maker.draws() if ends.size and (ends != np.rint(ends)).any() else ():
            inside = {**operands, term: np.asarray(np.clip(operands[term], ends.min(), ends.max()))}
            with suppress(PieceError):
                if self._judged(trial, inside, trial.reference_result(inside), draw).verdict == "differs":
                    return False
        return True

    def _judged(
        self, trial: _Trial, operands: Operands, wanted: Any, draw: Draw | None, *, is_reached: bool = True
    ) -> Result:
        words = str(draw) if draw else _REAL
        try:
            value = trial.result(operands)
        except PieceError as error:
            return Result("differs", words, failure=str(error))
        deviation = trial.deviation(value, wanted, draw)
        if not deviation.differs:
            return Result("same")
        is_left_to_the_outputs = is_reached and (deviation.relative <= GROSS_ERROR or (trial.is_narrowed and not draw))
        if self.excuses and not deviation.mismatch and (is_left_to_the_outputs or self.excuses(value, wanted)):
            return Result("close")
        return (
            Result("same")
            if trial.is_rounding(operands, value, wanted, deviation)
            else Result("differs", words, deviation)
        )


class _Trial:
    """The two sides of a region, ready to run."""

    def __init__(self, region: Region, least_rtol: float, *, rounds: bool) -> None:
        self._region = region
        self._ours = Piece(region.nodes, [region.value], rounds=rounds)
        self._theirs = Piece(region.reference_nodes, [region.reference_value], rounds=rounds)
        self.nodes = [*region.reference_nodes, *region.nodes]
        self.operands = list(dict.fromkeys((*self._theirs.operands, *self._ours.operands)))
        self._tied = [term for term in _results(region.ties) if term in self.operands]
        self._ties = Piece(region.ties, self._tied) if self._tied else None
        self.operands += [term for term in (self._ties.operands if self._ties else ()) if term not in self.operands]
        self._evaluator: Runtime | None = None
        self._usual_size: float | None = None
        computed = (region.reference_value, *_results(region.reference_nodes))
        rtol = rtol_of(term.form.element for term in computed)
        self._tolerance = Tolerance(rtol and max(rtol, least_rtol))
        elements = {term.form.element for term in (*self.operands, *_results(self.nodes))}
        words = {*elements, *(node.proto.op_type for node in self.nodes)}
        self.is_quantised = any(part in word for word in words for part in _QUANTISED)
        self._is_unrolled = _count_of_loops(region.nodes) < _count_of_loops(region.reference_nodes)
        self.is_narrowed = self.is_quantised or any("float16" in element for element in elements)

    def tied(self, operands: Operands) -> Operands:
        """Returns made-up operands in which those that come from others do so again."""
        if self._ties is None:
            return operands
        return {**operands, **dict(zip(self._tied, self._ties.run_anywhere(operands)[0], strict=True))}

    def reference_result(self, operands: Operands) -> Any:
        if self._evaluator:
            return self._theirs.run(operands, self._evaluator)[0]
        (result,), self._evaluator = self._theirs.run_anywhere(operands)
        return result

    def result(self, operands: Operands) -> Any:
        """Where the runtime has all that the reference needs, it must have all that the model needs."""
        return self._ours.run(operands, self._evaluator and ReferenceRuntime())[0]

    def key(self, real: Operands) -> bytes:
        """Returns what is equal for regions that differ in the same way, whatever weights both sides read."""
        digest = hashlib.sha256()
        for piece in (self._ours, self._theirs):
            digest.update(piece.model.SerializeToString(deterministic=True))
            digest.update(repr(list(map(self.operands.index, piece.operands))).encode())
        both = set(self._ours.operands) & set(self._theirs.operands)
        for term, value in real.items():
            digest.update(repr((term.kind, getattr(value, "dtype", None), getattr(value, "ndim", None))).encode())
            if term.is_mask and isinstance(value, np.ndarray):
                digest.update(np.unique(value).tobytes())
            if term.kind is Kind.CONSTANT and isinstance(value, np.ndarray):
                is_weight = term in both and value.nbytes > _SMALL_BYTES
                digest.update(
                    b"" if is_weight else repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
                )
        return digest.digest()

    def deviation(self, value: Any, wanted: Any, draw: Draw | None) -> Deviation:
        if not (isinstance(value, np.ndarray) and isinstance(wanted, np.ndarray) and value.shape == wanted.shape):
            return deviation_of(value, wanted, self._tolerance)
        if value.dtype == wanted.dtype and np.array_equal(value, wanted):
            return Deviation()
        if wanted.dtype.kind != "f":
            return deviation_of(value, wanted, self._tolerance)
        if draw:  # where the reference has no number, the operands are outside what it is meant for
            value = np.where(np.isfinite(wanted), value, wanted)
        if draw and self._usual_size is None:
            self._usual_size = Scale.of(wanted).typical if draw.scale == 1 else 0.0
        deviation = deviation_of(value, wanted, self._tolerance)
        # Kernels for functions such as Erf are exact only to the last bits of their usual results, not of tiny ones.
        floor = (self._usual_size or 0.0) * (self._tolerance.rtol or 0.0) / 20
        if deviation.differs and draw and floor:
            return deviation_of(
                value, wanted, Tolerance(deviation.tolerance.rtol, (deviation.tolerance.atol or 0.0) + floor)
            )
        return deviation

    def is_rounding(self, operands: Operands, value: Any, wanted: Any, deviation: Deviation) -> bool:
        """Says whether the reference itself strays as far, when its values are a little off."""
        if deviation.mismatch or not isinstance(wanted, np.ndarray) or wanted.dtype.kind not in "fiub":
            return False
        if any(draws(node.proto) for node in self.nodes) or deviation.max_error is None:
            return False
        exact, rtol = wanted.astype(np.float64), deviation.tolerance.rtol or 0.0
        excess = np.abs(value.astype(np.float64) - exact) - (deviation.tolerance.atol or 0.0) - rtol * np.abs(exact)
        region, spread = self._region, np.zeros_like(exact)
        for spread in self._spreads(region.reference_nodes, region.reference_value, operands, exact):
            if not (excess > _JITTER_MARGIN * spread).any():
                return True
        # Jitter does not reach into a loop. The turns that it was unrolled to show how far they carry a last bit.
        for carried in (
            self._spreads(region.nodes, region.value, operands, value.astype(np.float64)) if self._is_unrolled else ()
        ):
            if not (excess > _JITTER_MARGIN * np.fmax(spread, np.nanmax(carried, initial=0))).any():
                return True
        # Where a cancellation leaves the reference nothing but its rounding, the model may be left with its own.
        is_off, own = excess > _JITTER_MARGIN * spread, value.astype(np.float64)
        if wanted.dtype.kind != "f" or not ((np.abs(exact) <= spread) & (spread > 0))[is_off].all():
            return False
        spreads = self._spreads(region.nodes, region.value, operands, own)
        return any((np.abs(own) <= each)[is_off].all() for each in spreads)

    def magnifies(self, operands: Operands, wanted: Any) -> bool:
        """Says whether the reference itself strays far when its operands are 1% off, as a saturated Softmax does."""
        random = np.random.default_rng(0)
        floats = [term for term, value in operands.items() if term.kind is Kind.DATA and _extremes(value).size]
        for _ in range(_JITTER_MARGIN):
            off = {
                t: (operands[t] * random.normal(1, 0.01, operands[t].shape)).astype(operands[t].dtype) for t in floats
            }
            if relative_error(self.reference_result({**operands, **off}), wanted) > _OTHER_ARITHMETIC / 3:
                return True
        return False

    def leaves_float16(self, operands: Operands) -> bool:
        """Says whether some value inside the reference's side is too large for float16, or nearly so."""
        nodes = self._region.reference_nodes
        computed = [term for term in _results(nodes) if term.kind is Kind.DATA]
        values = Piece(nodes, computed).run(operands, self._evaluator)
        return any(np.abs(_extremes(value)).max(initial=0) > halves.LARGEST / 4 for value in values)

    def _spreads(self, nodes: Sequence[Node], result: Term, operands: Operands, exact: Any) -> Iterator[Any]:
        """Yields how far each element of one side has strayed, after each further run with jittered values."""
        random, spread = np.random.default_rng(0), np.zeros_like(exact)
        # A comparison rounds nothing, so an operand that only such nodes read stays exact.
        rounded = {
            term
            for node in nodes
            if rtol_of(each.form.element for each in _results([node]))
            for term in node.reads
            if term.kind is Kind.DATA
        }
        for seed in range(1, _JITTERED_RUNS + 1):
            off = {t: jittered(v, random, is_strong=True) if t in rounded else v for t, v in operands.items()}
            try:
                (found,) = Piece(nodes, [result], jitter=seed).run(off, self._evaluator)
            except PieceError:  # a jittered float may have been a size
                return
            if isinstance(found, np.ndarray) and found.shape == exact.shape:
                yield np.fmax(spread, np.abs(found.astype(np.float64) - exact), out=spread)


def _results(nodes: Sequence[Node]) -> Iterator[Term]:
    return (term for node in nodes for term in node.results if term)


def _count_of_loops(nodes: Sequence[Node]) -> int:
    return sum(node.proto.op_type in ("Loop", "Scan", *traits.RECURRENT) for node in nodes)


def _has_only_rounded_weights(region: Region, real: Operands) -> bool:
    """Says whether both sides are the same nodes, whose large weights differ by no more than int8 would round."""
    sides = ([(node.proto.op_type, node.proto.attribute) for node in n] for n in (region.nodes, region.reference_nodes))
    if next(sides) != next(sides):
        return False
    reads = ([term for node in nodes for term in node.reads] for nodes in (region.nodes, region.reference_nodes))
    pairs = [(a, b) for a, b in zip_longest(*reads) if a is not b and (a in real or b in real)]
    if not all(a in real and b in real and a.kind is b.kind is Kind.CONSTANT for a, b in pairs):
        return False
    return bool(pairs) and all(_is_rounded(real[ours], real[theirs]) for ours, theirs in pairs)


def _is_rounded(weight: Any, exact: Any) -> bool:
    are_floats = all(isinstance(each, np.ndarray) and each.dtype.kind == "f" for each in (weight, exact))
    is_large = are_floats and weight.shape == exact.shape and exact.nbytes > _SMALL_BYTES
    return is_large and bool(np.abs(weight - exact).max() <= np.abs(exact).max() / 127)


def _is_only_another_opset(region: Region) -> bool:
    """Says whether both sides are the same node, of an operator that never changed its meaning for some shapes."""
    if len(region.nodes) != 1 or len(region.reference_nodes) != 1 or region.operands != region.reference_operands:
        return False
    ours, theirs = region.nodes[0].proto, region.reference_nodes[0].proto
    return (ours.op_type, ours.attribute) == (theirs.op_type, theirs.attribute) and ours.op_type not in traits.CHANGES


def _tables_in(nodes: Sequence[Node]) -> set[bytes]:
    """Returns the lists that operators of classical machine learning hold, such as keys, and the branches of trees."""
    attributes = (each for node in nodes if node.proto.domain == "ai.onnx.ml" for each in node.proto.attribute)
    return {each.SerializeToString() for each in attributes if each.name.startswith(("keys_", "values_", "nodes_"))}


def _extremes(value: Any) -> Any:
    """Returns the least and the greatest finite float that a value holds, or nothing."""
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    numbers = value[np.isfinite(value)] if is_float else np.zeros(0, np.float32)
    return np.array([numbers.min(), numbers.max()]) if numbers.size else numbers


def varies(value: Any) -> bool:
    """Says whether a value holds two different numbers, or only one number at all."""
    if isinstance(value, list | dict):
        return any(map(varies, value)) if isinstance(value, list) else bool(value)
    if not isinstance(value, np.ndarray) or not value.size:
        return False
    numbers = value.reshape(-1) if value.dtype.kind in "OUSiub" else value[np.isfinite(value)]
    if value.size == 1:
        return bool(numbers.size and numbers[0] and value.dtype.kind != "b")
    return bool(numbers.size and (numbers != numbers[0]).any())


def _are_apart(value: Any, other: Any) -> bool:
    if not (isinstance(value, np.ndarray) and isinstance(other, np.ndarray)) or value.dtype.kind in "OUS":
        return False
    return value.size > 0 and bool(np.isfinite(value).any()) and not np.array_equal(value, other)
