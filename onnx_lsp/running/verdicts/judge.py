"""The part of a run that concerns the reference: the verdict, the first difference and the suspects."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.interface import InterfaceChange, interface_changes, names_of, pairs_of
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.project.host import OtherModel
from onnx_lsp.lint.project.run_results import Accused, OutputError, Suspect, Verdict
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.running.blame import findings
from onnx_lsp.running.blame.divergence import Pairs, Parting
from onnx_lsp.running.blame.observing import Capture, Measured, Observe, measure
from onnx_lsp.running.blame.ranking import Blame, Blamed, Ranking
from onnx_lsp.running.numbers.criteria import Criteria
from onnx_lsp.running.numbers.deviations import Deviation, rtol_of
from onnx_lsp.running.pytorch.exports import Export
from onnx_lsp.running.runtimes.runnable import Runnable, main_graph
from onnx_lsp.running.runtimes.tasks import Failure, Program
from onnx_lsp.running.runtimes.whole_runs import Case, RunWhole, Tried, WholeRun
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.feeding import feed, inputs_of
from onnx_lsp.running.verdicts.evidence import Evidence, RegionProof, dead_outputs
from onnx_lsp.running.verdicts.outcomes import FirstDifference, Run, sizes_in_words
from onnx_lsp.running.verdicts.taken_branches import as_taken
from onnx_lsp.running.verdicts.trials import Trial
from onnx_lsp.text.syntax.sites import DeclarationRole

_DIFFER = "The numbers differ from the reference's"
_KEPT_NAMES = 0.8


def errors_of(names: Sequence[str], deviations: Mapping[int, Deviation]) -> dict[str, OutputError]:
    return {
        names[index]: OutputError(deviation.max_error, deviation.cosine, deviation.snr_db)
        for index, deviation in deviations.items()
    }


class Judge:
    def __init__(
        self,
        snapshot: Snapshot,
        model: Runnable,
        other: OtherModel,
        export: Export | None,
        criteria: Criteria,
        worker: WorkerClient,
    ) -> None:
        """With an `export`, its module decides, and `other` only helps to find a node."""
        self._snapshot, self.model, self._path, self._export = snapshot, model, other.path, export
        self._worker = worker
        theirs = main_graph(other.inference.tree, "the reference")
        self.reference = Runnable(other.source, other.inference, model.engine.for_a_reference)
        self._names, self._their_names = names_of(model.graph, "output"), names_of(theirs, "output")
        if export:  # a module's results have no names, and its inputs a rule of their own
            self._outputs = {index: index for index in range(min(len(self._names), len(export.signature.outputs)))}
            self._interface = [
                InterfaceChange("missing", "output", None, name, f"the model lacks the module's `{name}`")
                for name in export.signature.outputs[len(self._names) :]
            ]
        else:
            self._outputs = pairs_of(model.graph, theirs, "output")
            self._interface = interface_changes(model.graph, theirs)
        rtols = (model if export else self.reference).output_tolerances()
        # An output of a coarser type than the reference's is a change of the interface, and is reported as that.
        own = [rtol_of([model.scope.fact(name).element]) for name in self._names]
        by_name = {self._names[i]: own[i] and max(own[i] or 0, rtols[j] or 0) for i, j in self._outputs.items()}
        self._criteria = replace(criteria, rtols=by_name)
        self._variants: dict[tuple[Runnable, Runnable], Judge] = {(model, self.reference): self}

    def as_taken(self, trial: Trial) -> Judge:
        """Returns the judge of the two models with the branches that they take on a trial in place of their Ifs."""
        pair = (
            as_taken(self.model, trial.feeds, self._worker),
            as_taken(self.reference, trial.reference_feeds, self._worker),
        )
        if pair not in self._variants:
            judge = self._variants[pair] = copy(self)
            judge.model, judge.reference = pair
            vars(judge).pop("_pairs", None)
        return self._variants[pair]

    @cached_property
    def _pairs(self) -> Pairs:
        self._worker.monitor.report("Pairing the values", None)
        trees = self.model.inference.tree, self.reference.inference.tree
        return Pairs(*trees, self._outputs, self._worker.checkpoint, by_position=self._export is not None)

    def whole_task(self, cases: Sequence[Case]) -> RunWhole:
        reference = self.reference
        if self._export:
            rounded = self.model.rounded_values()
            return RunWhole(self.model.whole, self._names, cases, self._criteria, None, rounded, self._outputs)
        if self.model.seeds and reference.seeds:
            reference.take_seeds(self.model, self._pairs.aligned)
        models = self.model.whole, self._names, cases, self._criteria, reference.whole
        return RunWhole(*models, reference.rounded_values(), self._outputs)

    def can_look_for(self, trial: Trial, shown: Tried) -> bool:
        """Says whether the reference's inner values are of use. An export is run only to find a difference."""
        if self._export is None:
            return True
        if self._export.failure or not shown.rejected or len(self._their_names) <= max(shown.rejected):
            return False
        theirs = inputs_of(self.reference.graph, {})
        given = self._export.feeds(trial.feeds.values, inputs_of(self.model.graph, {}), theirs)
        trial.reference_feeds = feed(given, theirs)
        return not trial.reference_feeds.misfits

    def evidence(self, trials: Sequence[Trial], whole_run: WholeRun) -> Evidence:
        """Returns what speaks for agreement, beyond the outputs' being close, or what speaks against it."""
        agreed = [] if whole_run.reference_failure or whole_run.shown.fails else whole_run.tried
        dead = dead_outputs(self.model.graph, self._outputs, [each.summaries for each in agreed]) if agreed else []
        if self._export:
            evidence = Evidence(len(agreed), dead)
            return replace(evidence, lack=evidence.dead_in_words if dead else "")
        usable = [] if whole_run.reference_failure else [trials[index] for index in whole_run.taken]
        usable = usable or [trial for trial in trials if not trial.is_unusual]
        proof = RegionProof(self.model, self.reference, self._outputs, self._hints(), self._criteria, self._worker)
        return proof.evidence(usable, len(agreed), dead)

    def _hints(self) -> Mapping[str, str]:
        """A step keeps most names, and they are then enough to find each value's counterpart."""
        if "_pairs" not in vars(self):
            ours, theirs = (_results_of(each) for each in (self.model, self.reference))
            if len(ours & theirs) >= _KEPT_NAMES * len(ours):
                return {}
        return self._pairs.aligned_anywhere

    def hold_regions_against(self, run: Run, errors: Mapping[str, OutputError]) -> bool:
        """Gives the verdict that the models differ, if a region does. Says whether it did."""
        if run.evidence is None or (doubt := run.evidence.difference) is None:
            return False
        model, reference = next(iter(self._variants))  # the regions are of the models with all their branches
        finding = findings.region_finding(model, reference, self._path, doubt)
        here, there = model.place_at(*doubt.spot), reference.place_at(*doubt.reference_spot)
        run.findings.append(finding)
        max_error = doubt.result.deviation.max_error if doubt.result.deviation else None
        run.difference = FirstDifference(here.name, here.span, there.name, max_error)
        run.verdict = Verdict(False, f"{_DIFFER}, though no sample shows it: {finding.message}.", errors)
        return True

    def judge_by_regions(self, run: Run) -> None:
        """Gives the verdict on two models that do not run as a whole."""
        run.interface = self._interface
        if not self.hold_regions_against(run, {}):
            summary = "Neither model runs here as a whole, but they agree wherever their nodes differ."
            if broken := self._break_of_the_interface(run):
                summary = f"The model cannot stand in for the reference: {broken.message}."
            run.verdict = Verdict(run.difference is None, summary, {})

    def step(self, trial: Trial) -> Observe:
        pairs, (model, reference) = self._pairs, self._programs(trial)
        codings = pairs.codings, pairs.reference_codings
        return Observe(model, self._criteria.tolerance, (), reference, pairs.candidates, self._outputs, *codings)

    def _programs(self, trial: Trial) -> tuple[Program, Program]:
        pairs = self._pairs
        ours, theirs = (
            {name for coding in each.values() for name in coding if name}
            for each in (pairs.codings, pairs.reference_codings)
        )
        wanted = [*(name for names in pairs.candidates.values() for name in names), *self._their_names]
        return self.model.program(trial.feeds, None, ours), self.reference.program(
            trial.reference_feeds, wanted, theirs
        )

    def failure(self, trial: Trial, message: str) -> OnnxLspError:
        """Returns the error for a trial on which the reference fails."""
        reference, runtime = self.reference, self.reference.engine.runtime
        program = reference.program(trial.reference_feeds)
        if isinstance(failure := self._worker.in_stages(Capture(program), program), Failure):
            finding = findings.failure_finding(reference, failure, runtime, {})
        else:
            finding = findings.session_failure(reference, [], runtime, message)
        line = reference.original.source.line_number(finding.span.start)
        return OnnxLspError(f"the reference does not run: {self._path}:{line}: {finding.message}")

    def hold_against(self, run: Run, failure: Finding) -> None:
        """The model fails on a trial that the reference runs."""
        sizes = sizes_in_words(run.feeds.dims)
        run.verdict = Verdict(
            False, f"The model fails {f'with {sizes}' if sizes else 'on a sample'}, and the reference does not.", {}
        )
        index, partner = next(iter(self._outputs.items()), (None, 0))
        names = ("", "") if index is None else (self._names[index], self._their_names[partner])
        run.difference, run.interface = FirstDifference(names[0], failure.span, names[1], None), self._interface

    def blames_the_session(self, whole_run: WholeRun, measured: Measured) -> bool:
        """Whether the outputs would pass if the nodes ran one by one."""
        rejected = () if self._export else whole_run.shown.rejected
        deviations = measured.output_deviations
        return bool(rejected) and all(
            i in deviations and self._criteria.accepts(self._names[i], deviations[i]) for i in rejected
        )

    def judge(self, run: Run, trial: Trial, whole_run: WholeRun, measured: Measured) -> None:
        shown, accused = whole_run.shown, tuple[Accused, ...]()
        run.interface, run.compared = (
            self._interface,
            len(measured.deviations.keys() | {self._names[i] for i in self._outputs}),
        )
        if not whole_run.is_reference_optimised:
            run.notes.append("the reference ran without optimisations, since a default session fails on it")
        # A verdict that passes is only as good as its worst trial.
        deviations = (
            shown.deviations
            if shown.fails
            else {
                i: max((t.deviations[i] for t in whole_run.tried if t.deviations), key=_relative)
                for i in shown.deviations
            }
        )
        errors = errors_of(self._names, deviations)
        dead = run.evidence.dead if run.evidence else ()
        telling = shown.rejected or [index for index in deviations if self._names[index] not in dead]
        worst = max(telling, key=lambda index: deviations[index].relative, default=None)
        lead = "" if worst is None else self._in_words(worst, deviations[worst], errors)
        if shown.rejected:
            summary = f"{_DIFFER}: {lead}."
            if self._export and not self._is_like_the_module(shown, measured):
                self._differs_from_the_module(run, shown, measured)
            else:
                accused = self._differs(run, trial, whole_run, measured, lead)
        elif self.hold_regions_against(run, errors):
            return
        else:
            is_exact = worst is None or not deviations[worst].max_error
            where = (
                " at the sizes that both take"
                if any((c.kind, c.role) == ("shape", "input") for c in self._interface)
                else ""
            )
            summary = f"The numbers agree with the reference's{where}{'' if is_exact else f': {lead}'}."
            if run.evidence and dead:
                summary += f" That rests on their nodes, since {run.evidence.dead_in_words}."
            is_close = any(deviation.differs for deviation in deviations.values())
            if not is_close and measured.deviations and (inner := self._pairs.first_inner_difference(measured)):
                run.findings.append(findings.difference_finding(self.model, self.reference, self._path, inner, None))
        if (broken := self._break_of_the_interface(run)) and not shown.rejected:
            summary = f"The model cannot stand in for the reference: {broken.message}."
        drift = {
            name: min(map(_relative, deviations.values()))
            for name, deviations in measured.deviations.items()
            if name in run.values
        }
        rejected = tuple(self._names[index] for index in shown.rejected)
        run.verdict = Verdict(run.difference is None, summary, errors, rejected, accused, drift)

    def node_by_node(self, trial: Trial) -> Verdict | Failure:
        """The verdict on the outputs that the nodes give one by one."""
        measured = measure(self._worker, self.step(trial))
        if measured.failure:
            return measured.failure
        deviations, errors = measured.output_deviations, errors_of(self._names, measured.output_deviations)
        rejected = [
            index
            for index, deviation in deviations.items()
            if not self._criteria.accepts(self._names[index], deviation)
        ]
        worst = max(rejected or deviations, key=lambda index: deviations[index].relative, default=None)
        lead = "" if worst is None else self._in_words(worst, deviations[worst], errors)
        suspects = self._ranking(trial, rejected, measured).suspects if rejected else []
        names = tuple(self._names[index] for index in rejected)
        return Verdict(not rejected, lead, errors, names, tuple(map(self._accused, suspects)))

    def _in_words(self, index: int, deviation: Deviation, errors: Mapping[str, OutputError]) -> str:
        name = self._names[index]
        if deviation.max_error is None:
            return findings.describe(name, "the reference", deviation)
        missed = self._criteria.missed(name, deviation)
        return f"`{name}` is {errors[name]}" + (f", but {' and '.join(missed)}" if missed else "")

    def _break_of_the_interface(self, run: Run) -> InterfaceChange | None:
        site = self.model.original.top_level[0]
        breaking = [change for change in self._interface if change.is_breaking and self._criteria.interface]
        for change in breaking:
            role: DeclarationRole = "inputs" if change.role == "input" else "outputs"
            index = site.declarations(role).by_name.get(change.name or "")
            span = site.name_span if index is None else site.declared_name_span(role, index)
            run.findings.append(Finding("interface-mismatch", span, change.message))
            run.difference = run.difference or FirstDifference(
                change.name or "", span, change.reference_name or "", None
            )
        return next(iter(breaking), None)

    def _differs(
        self, run: Run, trial: Trial, whole_run: WholeRun, measured: Measured, lead: str
    ) -> tuple[Accused, ...]:
        shown, ranking = whole_run.shown, Ranking(is_whole=True)
        outputs = [
            Parting(self._names[i], self._their_names[self._outputs[i]], shown.deviations[i]) for i in shown.rejected
        ]
        if not measured.failure and not self.blames_the_session(whole_run, measured):
            ranking = self._ranking(trial, shown.rejected, measured)
        if not ranking.is_whole:
            run.notes.append("not every node could be ranked" if ranking.suspects else "the nodes could not be ranked")
        parting = outputs[0]
        if not ranking.suspects or any(output.deviation.mismatch for output in outputs):
            parting = self._pairs.first_difference(measured, outputs)
        elif first := ranking.first:
            parting = next((each for each in outputs if each.value == first.value), Parting(*first[:3]))
        accused = tuple(map(self._accused, ranking.suspects))
        is_all = parting in outputs and lead.startswith(f"`{parting.value}`")
        lead = "" if is_all and not self._criteria.missed(parting.value, parting.deviation) else lead
        run.findings.append(findings.difference_finding(self.model, self.reference, self._path, parting, lead, accused))
        here, there = self.model.place(parting.value), self.reference.place(parting.reference_value)
        run.difference = FirstDifference(here.name, here.span, there.name, parting.deviation.max_error)
        return accused

    def _ranking(self, trial: Trial, rejected: Sequence[int], measured: Measured) -> Ranking:
        programs, anchors = self._programs(trial), self._pairs.anchors(measured)
        outputs = [self._outputs[index] for index in rejected]
        seconds = min(limits.SEARCH_SECONDS, self._worker.seconds / 3 or limits.SEARCH_SECONDS)
        task = Blame(*programs, anchors, self._pairs.codings, self._criteria.tolerance, outputs, seconds)
        with suppress(CrashError, OutOfTimeError):
            return self._worker.do(task)
        return Ranking()

    def _accused(self, blamed: Blamed) -> Accused:
        here, there = self.model.place(blamed.value), self.reference.place(blamed.reference_value)
        assert here.origin and there.origin
        calls, node = here.origin.calls, there.origin.node
        suspect = Suspect(
            here.name,
            self._snapshot.context.line(here.span.start),
            there.name,
            blamed.effect,
            blamed.share,
            blamed.deviation.max_error,
            node.operator,
            node.syntax.label or "",
            next(filter(None, calls[0].syntax.outputs), None) if calls else None,
        )
        return Accused(suspect, here.span, tuple(call.span for call in calls))

    def _is_like_the_module(self, shown: Tried, measured: Measured) -> bool:
        """Says whether the export is as far from the model as the module is, so that it can show where they part."""
        deviations = ((shown.deviations[index], measured.output_deviations.get(index)) for index in shown.rejected)
        return all(
            other and own.mismatch == other.mismatch and math.isclose(own.relative, other.relative, rel_tol=0.1)
            for own, other in deviations
        )

    def _differs_from_the_module(self, run: Run, shown: Tried, measured: Measured) -> None:
        """The export is of no help here, so the difference stands on the output."""
        assert self._export
        index = shown.rejected[0]
        name, other, deviation = self._names[index], self._export.signature.outputs[index], shown.deviations[index]
        run.difference = FirstDifference(name, self.model.place(name).span, other, deviation.max_error)
        message = findings.describe(name, f"the module's own `{other}`", deviation)
        if index in measured.output_deviations:
            message += "; so does a fresh export, so the exporter does not capture the module"
        elif self._export.failure:
            run.notes.append(f"no node is named, since the module could not be exported: {self._export.failure}")
        run.findings.append(Finding("numeric-difference", run.difference.span, message))


def _results_of(model: Runnable) -> set[str]:
    nodes = (node for site in model.site.walk() for node in site.graph.nodes)
    return {name for node in nodes if node.operation.callee != traits.CONSTANT for name in node.outputs}


def _relative(deviation: Deviation) -> float:
    return deviation.relative
