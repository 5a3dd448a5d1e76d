"""The values that terms have on one sample. They are computed when asked for, also in a branch that is not taken."""

from __future__ import annotations

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnx_lsp.graph.model.order import in_order
from onnx_lsp.running.regions.pieces import Piece, PieceError
from onnx_lsp.running.regions.terms import Kind, Node, Term
from onnx_lsp.running.runtimes.backends import is_about_loading
from onnx_lsp.running.runtimes.partial_runs import array_of
from onnx_lsp.running.runtimes.tasks import STAGE_BYTES, Form
from onnx_lsp.running.samples import arrays
from onnx_lsp.running.samples.arrays import bytes_of
from onnx_lsp.text.spec.elements import dtype_of, element_of

MISSING = object()  # the value of a term that cannot be computed
_REMEMBERED_BYTES = 8 * STAGE_BYTES
_STAGE_NODES = 64
_LARGEST_STAND_IN = 1 << 26


class Values:
    """Data that a sample leaves empty, or that a custom operator would give, is made up, and the rest goes on."""

    def __init__(self, *, rounds: bool, forgives_failures: bool) -> None:
        """With `forgives_failures`, data is also made up where any other node fails."""
        self._rounds, self._forgives_failures = rounds, forgives_failures
        self.given: dict[Term, Any] = {}
        self.stand_ins: set[Term] = set()  # their values are made up
        self.unreal: set[Term] = set()  # stand-ins, and all that is computed from them
        self._recent: OrderedDict[Term, Any] = OrderedDict()
        self._recent_bytes = 0

    def of(self, terms: Sequence[Term]) -> list[Any]:
        """Returns the value of each, or MISSING."""
        terms = [term.resolved for term in terms]
        held: dict[Term, Any] = {}

        def makers(reads: Sequence[Term]) -> list[Node]:
            held.update((term, self._recent[term]) for term in reads if term in self._recent)
            return [term.node for term in reads if term.node and term not in held]

        plan = in_order(makers(terms), lambda node: makers(node.reads), breaks_cycles=True)
        uses = Counter((*terms, *(term for node in plan for term in node.reads)))
        stages = deque(_stages(plan))
        while stages:
            results = self._results(stage := stages.popleft(), held)
            if results is None:
                stages.extendleft([node] for node in reversed(stage))
                continue
            for term, value in results.items():
                self._remember(term, value)
                if uses[term]:
                    held[term] = value
            for term in (term for node in stage for term in node.reads):
                uses[term] -= 1
                if not uses[term]:
                    held.pop(term, None)
        return [self._known(term, held) for term in terms]

    def _known(self, term: Term, held: dict[Term, Any]) -> Any:
        if term.tensor is None:
            return self.given.get(term, held.get(term, MISSING))
        if term not in self._recent:
            self._remember(term, array_of(term.tensor, term.side.outline.weights))
        return self._recent[term]

    def _remember(self, term: Term, value: Any) -> None:
        self._recent_bytes += bytes_of(value) - bytes_of(self._recent.pop(term, None))
        self._recent[term] = value
        while self._recent_bytes > _REMEMBERED_BYTES and len(self._recent) > 2:
            self._recent_bytes -= bytes_of(self._recent.popitem(last=False)[1])

    def _results(self, stage: list[Node], held: dict[Term, Any]) -> dict[Term, Any] | None:
        """Returns None if the nodes must be run one by one, since one of them needs a stand-in."""
        wanted = [term for node in stage for term in node.results if term]
        piece = Piece(stage, wanted, rounds=self._rounds)
        operands = {term: self._known(term, held) for term in piece.operands}
        results, may_make_up = [MISSING] * len(wanted), self._forgives_failures or not stage[0].is_known
        if stage[0].is_known and all(value is not MISSING for value in operands.values()):
            try:
                results = piece.run_anywhere(operands)[0] if len(stage) == 1 else piece.run(operands)
                may_make_up = True
            except PieceError as error:
                may_make_up = may_make_up or is_about_loading(str(error))
        values = dict(zip(wanted, results, strict=True))
        lacking = [term for term, value in values.items() if value is MISSING or _is_empty_by_chance(term, value)]
        if lacking and len(stage) > 1:
            return None
        for term in lacking:
            model = next(iter(operands.values()), None) if values[term] is MISSING else values[term]
            if may_make_up and term.kind is Kind.DATA and (value := self.stand_in(term, model)) is not MISSING:
                values[term] = value
        for node in stage:
            if self.unreal and not self.unreal.isdisjoint(node.reads):
                self.unreal.update(filter(None, node.results))
        return values

    def stand_in(self, term: Term, model: Any = None) -> Any:
        """Makes up a value of the term's inferred form. What that leaves open is taken from a `model` value."""
        guess = Form(element_of(model), tuple(n or 3 for n in model.shape)) if isinstance(model, np.ndarray) else Form()
        element = term.form.element or guess.element
        shape = guess.shape if term.form.shape is None else term.form.shape
        if element in ("", "string") or shape is None or math.prod(shape) > _LARGEST_STAND_IN:
            return MISSING
        self.stand_ins.add(term)
        self.unreal.add(term)
        # An integer may be an index, and 0 is inside every axis.
        noise = np.zeros(shape) if arrays.is_whole(element) else np.random.default_rng(0).standard_normal(shape)
        return np.asarray(noise).astype(dtype_of(element))


def _is_empty_by_chance(term: Term, value: Any) -> bool:
    """Says whether data left it empty, as when no box passes a threshold."""
    is_empty = isinstance(value, np.ndarray) and not value.size
    return is_empty and term.kind is Kind.DATA and 0 not in (term.form.shape or ())


def _stages(plan: Sequence[Node]) -> Iterator[list[Node]]:
    stage: list[Node] = []
    used = 0
    for node in plan:
        terms = (*filter(None, node.results), *(term for term in node.reads if term.tensor is not None))
        cost = sum(4 * math.prod(term.form.shape or ()) for term in terms) if node.is_known else STAGE_BYTES + 1
        if stage and (used + cost > STAGE_BYTES or len(stage) == _STAGE_NODES or node.side is not stage[0].side):
            yield stage
            stage, used = [], 0
        stage.append(node)
        used += cost
    if stage:
        yield stage
