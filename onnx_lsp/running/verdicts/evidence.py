"""What a verdict of agreement rests on. A run shows only what it reached, so each changed region is also run alone."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from onnx_lsp.graph import traits
from onnx_lsp.graph.model.interface import names_of, pairs_of
from onnx_lsp.graph.model.order import nodes_in_order
from onnx_lsp.lint.project.run_results import Summary
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.running.blame.findings import plain_cause
from onnx_lsp.running.numbers.criteria import Criteria
from onnx_lsp.running.regions.sweep import Doubt, Sweep, Swept
from onnx_lsp.running.regions.trying import Result
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples import arrays
from onnx_lsp.running.samples.feeding import is_mask
from onnx_lsp.running.verdicts.trials import Trial
from onnx_lsp.text.syntax.spelling import counted, first_few
from onnx_lsp.text.syntax.tree import Graph

_FAINT = 1e-5  # floats that stay this close together are what is left when a gate has shut
_SHUT = 0.01


@dataclass
class Evidence:
    samples: int = 0  # on which the whole models were compared
    dead: Sequence[str] = ()  # the outputs that showed nothing on them
    regions: int = 0  # how many were run alone
    is_approximate: bool = False  # some region is only within a threshold
    difference: Doubt | None = None
    lack: str = ""  # why there is no verdict; it goes on from "since"
    untried: Sequence[str] = ()  # the value whose region lacks evidence

    @property
    def dead_in_words(self) -> str:
        verb = "is" if len(self.dead) == 1 else "are"
        return f"{first_few(list(self.dead))} {verb} empty, NaN or all but constant on every sample"


def dead_outputs(graph: Graph, compared: Iterable[int], runs: Sequence[Sequence[Summary]]) -> list[str]:
    """Returns the outputs that should depend on the inputs, and that no run has seen do so."""
    fed, gated = {given.name for given in graph.inputs}, set[str]()
    for node in graph.nodes:
        operator = node.operation.callee.name
        if operator not in traits.READ_ONLY_SIZES and not fed.isdisjoint(node.reads):
            fed.update(filter(None, node.outputs))
        if operator == "Sigmoid" or (operator in traits.MOVE_ELEMENTS and not gated.isdisjoint(node.inputs[:1])):
            gated.update(node.outputs)
    names = {index: graph.outputs[index].name for index in compared}
    seen = {name: [outputs[index] for outputs in runs if outputs] for index, name in names.items() if name in fed}
    return [name for name in seen if not _is_live(seen[name]) or (name in gated and _is_shut(seen[name]))]


def _is_shut(summaries: Sequence[Summary]) -> bool:
    """Says whether a Sigmoid stays in one of its tails, where it shows nothing of the scores that matter."""
    return all((each.max or 0) < _SHUT for each in summaries) or all((each.min or 0) > 1 - _SHUT for each in summaries)


def _is_live(summaries: Sequence[Summary]) -> bool:
    if any(each.min is None and not each.nans and not each.infinities and _may_hold(each) for each in summaries):
        return True
    seen = [(each.min, each.max, each.mean) for each in summaries if each.min is not None and each.max is not None]
    if not seen or (len(seen) > 1 and len(set(seen)) == 1):
        return False
    low, high = min(each[0] for each in seen), max(each[1] for each in seen)
    if len(summaries) == 1 and low == high and set(summaries[0].shape or ()) <= {1}:  # one number is all there is
        low = min(low, 0) if high else low
        high = max(high, 0)
    return high - low > (0 if arrays.is_whole(summaries[0].type) else _FAINT * max(1, -low, high))


def _may_hold(summary: Summary) -> bool:
    """Says whether it holds strings or maps, of which a summary has no numbers."""
    return 0 not in (summary.shape or ()) and ("string" in summary.type or "map" in summary.type)


@dataclass
class RegionProof:
    """Tries each region in which a model differs from its reference, on as many trials as that needs."""

    model: Runnable
    reference: Runnable
    outputs: Mapping[int, int]
    hints: Mapping[str, str]
    criteria: Criteria
    worker: WorkerClient
    _passed: set[bytes] = field(default_factory=set)

    def evidence(self, trials: Sequence[Trial], samples: int, dead: Sequence[str]) -> Evidence:
        """The whole models agreed on so many `samples`, which is evidence for what leads to an output that lives."""
        graph, evidence = self.model.graph, Evidence(samples, dead)
        live = {graph.outputs[index].name for index in self.outputs if samples} - set(dead)
        witnessed = live | {name for index in nodes_in_order(graph, live) for name in graph.nodes[index].outputs}
        try:
            unproved = self._unproved(trials, evidence, witnessed)
        except (CrashError, OutOfTimeError) as error:
            return replace(evidence, lack=f"the changed nodes could not be tried alone: {error}")
        if not unproved:
            return evidence
        name = self.model.place_at(*unproved[0].spot).name
        return replace(evidence, lack=self._lack(name, unproved[0].result, evidence), untried=[name])

    def _unproved(self, trials: Sequence[Trial], evidence: Evidence, witnessed: Collection[str]) -> list[Doubt]:
        """Returns the regions that no trial gave evidence for. A last attempt makes up what no trial can compute."""
        unproved: list[Doubt] | None = None
        idle, taken = dict[tuple[int, str], Doubt](), set[tuple[int, str]]()
        padded = [trial for trial in trials[1:] if _is_padded(trial)][:1]
        ordered = [trials[0], *padded, *(trial for trial in trials[1:] if not any(trial is each for each in padded))]
        for number, trial in enumerate((*ordered, trials[0])):
            is_last = number == len(ordered)
            if is_last and not any(doubt.result.verdict == "untried" for doubt in unproved or ()):
                break
            is_witnessed = bool(evidence.samples and not evidence.dead)
            is_repeat = number > len(padded) and any(trial.feeds.sizes == each.feeds.sizes for each in ordered[:number])
            if is_witnessed and is_repeat and not unproved and not idle:
                continue
            swept = self._sweep(trial, forgives_failures=is_last, runs_bodies=not is_witnessed)
            evidence.regions, evidence.difference = max(evidence.regions, swept.regions), swept.difference
            evidence.is_approximate |= any(doubt.result.verdict == "close" for doubt in swept.weak)
            if swept.difference:
                return []
            taken |= swept.taken_branches
            idle = {branch: doubt for branch, doubt in (swept.in_idle_branches | idle).items() if branch not in taken}
            weak = {doubt.spot: doubt for doubt in swept.weak if not _is_witnessed(doubt, witnessed)}
            unproved = list(weak.values()) if unproved is None else [d for d in unproved if d.spot in weak]
            # At other sizes, the whole models speak only for what they reach and show.
            is_covered = swept.is_all_reached and not idle and (not swept.regions or is_witnessed)
            if is_covered and not unproved and not (swept.reads_masks and padded and not number):
                break
        evidence.difference = next(iter(idle.values()), None)
        return [] if idle else unproved or []

    def _sweep(self, trial: Trial, *, forgives_failures: bool, runs_bodies: bool) -> Swept:
        ours, theirs = self.model.graph, self.reference.graph
        names, their_names = names_of(ours, "input"), names_of(theirs, "input")
        inputs = {names[index]: their_names[other] for index, other in pairs_of(ours, theirs, "input").items()}
        sides = self.model.outline(trial.feeds), self.reference.outline(trial.reference_feeds)
        swept = self.worker.do(
            Sweep(*sides, inputs, self.outputs, self.hints, self.criteria, self._passed, forgives_failures, runs_bodies)
        )
        self._passed = swept.passed
        return swept

    def _lack(self, name: str, result: Result, evidence: Evidence) -> str:
        if result.verdict == "close":
            unseen = evidence.dead_in_words if evidence.dead else "no sample reaches it"
            cause = unseen if evidence.samples else "the whole model does not run here"
            return f"`{name}` is only approximated, and {cause}"
        cause = f"it fails in the reference too: {plain_cause(result.failure)}" if result.failure else result.words
        return f"`{name}` has changed and cannot be tried: {cause}"


def _is_padded(trial: Trial) -> bool:
    return any(is_mask(name) and isinstance(v, np.ndarray) and not v.all() for name, v in trial.feeds.values.items())


def _is_witnessed(doubt: Doubt, witnessed: Collection[str]) -> bool:
    """Later nodes may magnify an approximation, so only a run that reaches it shows what it does to the outputs."""
    return (
        doubt.top in witnessed and doubt.is_reached and (not doubt.result.is_hidden or doubt.result.verdict == "close")
    )


def regions_in_words(count: int) -> str:
    return f"{counted(count, 'changed region')} tried alone"
