"""The task that ranks nodes by what their added error does to the outputs.

Each error is put on the reference's own value, with all others left out, and the reference runs on from there. Errors
are tried in groups, so that the many harmless ones cost few runs.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.running.blame.added_errors import AddedErrors, Anchored, added_errors, carrier_of
from onnx_lsp.running.numbers.deviations import Deviation, relative_error
from onnx_lsp.running.runtimes.sessions import session_of, with_detours
from onnx_lsp.running.runtimes.tasks import Note, Progress
from onnx_lsp.running.samples.arrays import bytes_of
from onnx_lsp.text.spec.elements import dtype_of
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES

_NEGLIGIBLE = 0.01  # of the largest effect
_FIRST_SINGLES = 8
_PARTS = 4
_GROUP_BYTES = 64 << 20


class Blamed(NamedTuple):
    value: str
    reference_value: str
    deviation: Deviation  # what it adds
    effect: float  # the relative error that this alone gives the outputs
    share: float


@dataclass
class Ranking:
    suspects: list[Blamed] = field(default_factory=list)
    first: Blamed | None = None  # the earliest that adds more than the tolerance, and that matters
    is_whole: bool = False  # no node that is left out can outrank these


@dataclass
class Blame(Anchored):
    outputs: Sequence[int]  # those of the reference that matter
    seconds: float

    def run(self, note: Note) -> Ranking:
        errors = added_errors(self, note)
        if errors is None:
            return Ranking()
        try:
            search = _Search(self, errors, note)
        except OnnxLspError:
            raise
        except Exception:
            return Ranking()
        return search.ranking()


class _Search:
    def __init__(self, task: Blame, errors: AddedErrors, note: Note) -> None:
        self._task, self._errors, self._note = task, errors, note
        self._names = [name for name in errors.found if name in errors.pushes]
        self._idle = dict(task.reference.feeds)
        self._inputs: list[onnx.ValueInfoProto] = []
        model = with_detours(task.reference, dict.fromkeys(self._names), self._detour)
        model.graph.input.extend(self._inputs)
        self._run = session_of(task.reference, model)
        self._clean = self._run(self._idle)
        self._effects: dict[tuple[str, ...], float] = {}  # of groups that share no member
        self._runs, self._deadline = 0, time.monotonic() + task.seconds

    def _detour(self, name: str, own: str) -> Iterator[onnx.NodeProto]:
        element, (_, rank, is_forced) = self._task.anchors[name].element, self._errors.found[name]
        amount = self._input(f"{name}@amount", carrier := carrier_of(element), rank)
        if carrier != element:
            yield make_node("Cast", [own], [own := f"{name}@wide"], to=ELEMENT_TYPES[carrier])
        result = name if carrier == element else f"{name}@pushed"
        yield make_node("Add", [own, amount], [f"{name}@sum" if is_forced else result])
        if is_forced:
            yield make_node("Where", [self._input(f"{name}@forced", "bool", rank), amount, f"{name}@sum"], [result])
        if carrier != element:
            yield make_node("Cast", [result], [name], to=ELEMENT_TYPES[element])

    def _input(self, name: str, element: str, rank: int) -> str:
        self._inputs.append(make_tensor_value_info(name, ELEMENT_TYPES[element], [None] * rank))
        self._idle[name] = np.zeros([1] * rank, dtype_of(element))
        return name

    def _measure(self, names: Sequence[str]) -> None:
        """A group that is too large for memory is measured in parts."""
        feeds: dict[str, Any] = {}
        for count, name in enumerate(names):
            if count and bytes_of(list(feeds.values())) > _GROUP_BYTES:
                self._effects[tuple(names[:count])] = self._effect(feeds)
                feeds.clear()
                return self._measure(names[count:])
            amount, forced = self._errors.pushes[name]
            feeds |= {f"{name}@amount": amount} | ({} if forced is None else {f"{name}@forced": forced})
        if names:
            self._effects[tuple(names)] = self._effect(feeds)
        return None

    def _effect(self, feeds: Mapping[str, Any]) -> float:
        self._runs += 1
        self._note(Progress("Ranking the nodes", min(99, 100 * self._runs // limits.RANKING_RUNS)))
        try:
            results = self._run(self._idle | dict(feeds))
        except Exception:  # it has changed a size, or an index is out of range
            return math.inf
        return math.hypot(*(relative_error(results[index], self._clean[index]) for index in self._task.outputs))

    @property
    def _has_time(self) -> bool:
        return self._runs < limits.RANKING_RUNS and time.monotonic() < self._deadline

    def _singles(self) -> list[tuple[float, str]]:
        order = {name: index for index, name in enumerate(self._names)}
        found = [(effect, names[0]) for names, effect in self._effects.items() if len(names) == 1]
        return sorted(found, key=lambda entry: (-entry[0], order[entry[1]]))

    def _least_of_note(self) -> float:
        """Errors are much like independent noise, so no member of a group does more harm than the group."""
        effects = [effect for effect, _ in self._singles()]
        largest = next((effect for effect in effects if effect < math.inf), 0.0)
        return max(_NEGLIGIBLE * largest, effects[limits.SUSPECTS - 1] if len(effects) >= limits.SUSPECTS else 0.0)

    def _open_group(self) -> tuple[str, ...] | None:
        least = self._least_of_note()
        groups = [names for names, effect in self._effects.items() if len(names) > 1 and effect > least]
        return max(groups, key=self._effects.__getitem__, default=None)

    def ranking(self) -> Ranking:
        likely = sorted(self._names, key=lambda name: -self._errors.found[name].deviation.relative)
        for name in likely[:_FIRST_SINGLES]:
            self._measure([name])
        self._measure(likely[_FIRST_SINGLES:])
        while (group := self._open_group()) and self._has_time:
            del self._effects[group]
            length = -(-len(group) // _PARTS)
            for start in range(0, len(group), length):
                self._measure(group[start : start + length])
        singles, is_whole = self._singles(), self._errors.is_whole and self._open_group() is None
        finite = [effect for effect in self._effects.values() if effect < math.inf]
        total, broken = math.hypot(*finite), len(self._effects) - len(finite)

        def blamed(name: str, effect: float) -> Blamed:
            share = (effect == math.inf) / broken if broken else (effect / total) ** 2
            return Blamed(self._task.anchors[name].value, name, self._errors.found[name].deviation, effect, share)

        least = _NEGLIGIBLE * next((effect for effect, _ in singles if effect < math.inf), 0.0)
        suspects = [blamed(name, effect) for effect, name in singles[: limits.SUSPECTS] if effect > least]
        first = self._first(least)
        return Ranking(suspects, first and blamed(*first), is_whole)

    def _first(self, least: float) -> tuple[str, float] | None:
        of_groups = {name: effect for names, effect in self._effects.items() for name in names}
        outside = [
            name for name in self._names if self._errors.found[name].deviation.differs and of_groups[name] > least
        ]
        for name in outside[: limits.SUSPECTS]:
            if (name,) not in self._effects:
                self._measure([name])
            if self._effects[name,] > least:
                return name, self._effects[name,]
        return None
