"""The part of a run that concerns the reference: the verdict, the first difference and the suspects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from onnx_lsp import limits
from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.findings.finding import Finding
from onnx_lsp.model.interface import InterfaceChange, interface_changes, names_of, pairs_of
from onnx_lsp.processes import CrashError, OutOfTimeError
from onnx_lsp.project.host import OtherModel
from onnx_lsp.project.run_results import Accused, OutputError, Suspect, Verdict
from onnx_lsp.runtime import findings
from onnx_lsp.runtime.added_errors import OnlyRounding
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.runtime.blame import Blame, Blamed, Ranking
from onnx_lsp.runtime.criteria import Criteria
from onnx_lsp.runtime.divergence import Pairs, Parting
from onnx_lsp.runtime.gaps import Gap
from onnx_lsp.runtime.jobs import Failure, Program
from onnx_lsp.runtime.outcomes import FirstDifference, Run, sizes_in_words
from onnx_lsp.runtime.programs import Runnable, main_graph
from onnx_lsp.runtime.pytorch.exports import Export
from onnx_lsp.runtime.shipping import Case, Ship, Shipped, Tried
from onnx_lsp.runtime.stepping import Capture, Measured, Step, measure
from onnx_lsp.runtime.trials import Trial
from onnx_lsp.syntax.sites import DeclarationRole

_DIFFER = "The numbers differ from the reference's"


def errors_of(names: Sequence[str], gaps: Mapping[int, Gap]) -> dict[str, OutputError]:
    return {names[index]: OutputError(gap.max_error, gap.cosine, gap.snr_db) for index, gap in gaps.items()}


class Judge:
    def __init__(
        self,
        snapshot: Snapshot,
        model: Runnable,
        other: OtherModel,
        export: Export | None,
        criteria: Criteria,
        bench: Bench,
    ) -> None:
        self._snapshot, self._model, self._path, self._export = snapshot, model, other.path, export
        self._criteria, self._bench = criteria, bench
        theirs = main_graph(other.inference.tree, "the reference")
        self.reference = Runnable(other.source, other.inference, model.engine._replace(provider=None))
        self._names, self._their_names = names_of(model.graph, "output"), names_of(theirs, "output")
        if export:  # a module's results have no names, and its inputs a rule of their own
            self._outputs = {index: index for index in range(min(len(self._names), len(self._their_names)))}
            self._interface = [
                InterfaceChange("missing", "output", None, name, f"the model lacks the module's `{name}`")
                for name in export.signature.outputs[len(self._names) :]
            ]
        else:
            self._outputs = pairs_of(model.graph, theirs, "output")
            self._interface = interface_changes(model.graph, theirs)

    @cached_property
    def _pairs(self) -> Pairs:
        self._bench.monitor.report("Pairing the values", None)
        trees = self._model.inference.tree, self.reference.inference.tree
        return Pairs(*trees, self._outputs, self._bench.checkpoint, by_position=self._export is not None)

    def ship(self, cases: Sequence[Case]) -> Ship:
        reference = self.reference
        if self._model.seeds and reference.seeds:
            reference.take_seeds(self._model, self._pairs.aligned)
        models = self._model.whole, self._names, cases, self._criteria, reference.whole
        return Ship(*models, reference.rounded_values(), self._outputs)

    def step(self, trial: Trial) -> Step:
        pairs, (model, reference) = self._pairs, self._programs(trial)
        codings = pairs.codings, pairs.reference_codings
        return Step(model, self._criteria.tolerance, (), reference, pairs.candidates, self._outputs, *codings)

    def _programs(self, trial: Trial) -> tuple[Program, Program]:
        pairs = self._pairs
        ours, theirs = (
            {name for coding in each.values() for name in coding if name}
            for each in (pairs.codings, pairs.reference_codings)
        )
        wanted = [*(name for names in pairs.candidates.values() for name in names), *self._their_names]
        return self._model.program(trial.feeds, None, ours), self.reference.program(
            trial.reference_feeds, wanted, theirs
        )

    def failure(self, trial: Trial, message: str) -> OnnxLspError:
        """Of the reference."""
        reference, runtime = self.reference, self.reference.engine.runtime
        program = reference.program(trial.reference_feeds)
        if isinstance(failure := self._bench.in_stages(Capture(program), program), Failure):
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

    def blames_the_session(self, shipped: Shipped, measured: Measured) -> bool:
        """Whether the outputs would pass if the nodes ran one by one."""
        rejected = () if shipped.shown.is_against_module else shipped.shown.rejected
        gaps = measured.output_gaps
        return bool(rejected) and all(i in gaps and self._criteria.accepts(self._names[i], gaps[i]) for i in rejected)

    def judge(self, run: Run, trial: Trial, shipped: Shipped, measured: Measured) -> None:
        shown, accused = shipped.shown, tuple[Accused, ...]()
        run.interface, run.compared = (
            self._interface,
            len(measured.gaps.keys() | {self._names[i] for i in self._outputs}),
        )
        if not shipped.is_reference_optimised:
            run.notes.append("the reference ran without optimisations, since a default session fails on it")
        # A verdict that passes is only as good as its worst trial.
        gaps = (
            shown.gaps
            if shown.fails
            else {i: max((t.gaps[i] for t in shipped.tried), key=_relative) for i in shown.gaps}
        )
        errors = errors_of(self._names, gaps)
        worst = max(shown.rejected or gaps, key=lambda index: gaps[index].relative, default=None)
        lead = "" if worst is None else self._in_words(worst, gaps[worst], errors)
        if shown.rejected:
            summary = f"{_DIFFER}: {lead}."
            if shown.is_against_module:
                self._differs_from_the_module(run, shown)
            else:
                accused = self._differs(run, trial, shipped, measured, lead)
        else:
            is_exact = worst is None or not gaps[worst].max_error
            where = (
                " at the sizes that both take"
                if any((c.kind, c.role) == ("shape", "input") for c in self._interface)
                else ""
            )
            summary = f"The numbers agree with the reference's{where}{'' if is_exact else f': {lead}'}."
            compared = [tried.summaries[index] for tried in shipped.tried for index in tried.gaps]
            if compared and all(each.nans and each.min is None for each in compared):
                raise OnnxLspError(
                    f"there is no verdict, since both models give only NaN on {trial.words}; give another"
                )
            if not any(gap.differs for gap in gaps.values()) and (
                inner := self._pairs.first_inner_difference(measured)
            ):
                run.findings.append(findings.difference_finding(self._model, self.reference, self._path, inner, None))
        if (broken := self._break_of_the_interface(run)) and not shown.rejected:
            summary = f"The model cannot stand in for the reference: {broken.message}."
        drift = {name: min(map(_relative, gaps.values())) for name, gaps in measured.gaps.items() if name in run.values}
        rejected = tuple(self._names[index] for index in shown.rejected)
        run.verdict = Verdict(run.difference is None, summary, errors, rejected, accused, drift)

    def adds_only_rounding(self, trial: Trial) -> bool | Failure:
        """Whether each node gives what the reference's does on the same operands, however far the outputs drift."""
        measured = measure(self._bench, self.step(trial))
        if measured.failure:
            return measured.failure
        apart = [index for index, gap in measured.output_gaps.items() if gap.differs]
        anchors = self._pairs.anchors(measured)
        if not apart or any(self._their_names[self._outputs[index]] not in anchors for index in apart):
            return not apart
        task = OnlyRounding(*self._programs(trial), anchors, self._pairs.codings, self._criteria.tolerance)
        return self._bench.in_stages(task, task.model, task.reference)

    def node_by_node(self, trial: Trial) -> Verdict | Failure:
        """The verdict on the outputs that the nodes give one by one."""
        measured = measure(self._bench, self.step(trial))
        if measured.failure:
            return measured.failure
        gaps, errors = measured.output_gaps, errors_of(self._names, measured.output_gaps)
        rejected = [index for index, gap in gaps.items() if not self._criteria.accepts(self._names[index], gap)]
        worst = max(rejected or gaps, key=lambda index: gaps[index].relative, default=None)
        lead = "" if worst is None else self._in_words(worst, gaps[worst], errors)
        suspects = self._ranking(trial, rejected, measured).suspects if rejected else []
        names = tuple(self._names[index] for index in rejected)
        return Verdict(not rejected, lead, errors, names, tuple(map(self._accused, suspects)))

    def _in_words(self, index: int, gap: Gap, errors: Mapping[str, OutputError]) -> str:
        name = self._names[index]
        if gap.max_error is None:
            return findings.describe(name, "the reference", gap)
        missed = self._criteria.missed(name, gap)
        return f"`{name}` is {errors[name]}" + (f", but {' and '.join(missed)}" if missed else "")

    def _break_of_the_interface(self, run: Run) -> InterfaceChange | None:
        site = self._model.original.top_level[0]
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

    def _differs(self, run: Run, trial: Trial, shipped: Shipped, measured: Measured, lead: str) -> tuple[Accused, ...]:
        shown, ranking = shipped.shown, Ranking(is_whole=True)
        outputs = [Parting(self._names[i], self._their_names[self._outputs[i]], shown.gaps[i]) for i in shown.rejected]
        if not measured.failure and not self.blames_the_session(shipped, measured):
            ranking = self._ranking(trial, shown.rejected, measured)
        if not ranking.is_whole:
            run.notes.append("not every node could be ranked" if ranking.suspects else "the nodes could not be ranked")
        parting = outputs[0]
        if not ranking.suspects or any(output.gap.mismatch for output in outputs):
            parting = self._pairs.first_difference(measured, outputs)
        elif first := ranking.first:
            parting = next((each for each in outputs if each.value == first.value), Parting(*first[:3]))
        accused = tuple(map(self._accused, ranking.suspects))
        is_all = parting in outputs and lead.startswith(f"`{parting.value}`")
        lead = "" if is_all and not self._criteria.missed(parting.value, parting.gap) else lead
        run.findings.append(
            findings.difference_finding(self._model, self.reference, self._path, parting, lead, accused)
        )
        here, there = self._model.place(parting.value), self.reference.place(parting.reference_value)
        run.difference = FirstDifference(here.name, here.span, there.name, parting.gap.max_error)
        return accused

    def _ranking(self, trial: Trial, rejected: Sequence[int], measured: Measured) -> Ranking:
        programs, anchors = self._programs(trial), self._pairs.anchors(measured)
        outputs = [self._outputs[index] for index in rejected]
        seconds = min(limits.SEARCH_SECONDS, self._bench.seconds / 3 or limits.SEARCH_SECONDS)
        task = Blame(*programs, anchors, self._pairs.codings, self._criteria.tolerance, outputs, seconds)
        with suppress(CrashError, OutOfTimeError):
            return self._bench.do(task)
        return Ranking()

    def _accused(self, blamed: Blamed) -> Accused:
        here, there = self._model.place(blamed.value), self.reference.place(blamed.reference_value)
        assert here.origin and there.origin
        calls, node = here.origin.calls, there.origin.node
        suspect = Suspect(
            here.name,
            self._snapshot.context.line(here.span.start),
            there.name,
            blamed.effect,
            blamed.share,
            blamed.gap.max_error,
            node.operator,
            node.syntax.label or "",
            next(filter(None, calls[0].syntax.outputs), None) if calls else None,
        )
        return Accused(suspect, here.span, tuple(call.span for call in calls))

    def _differs_from_the_module(self, run: Run, shown: Tried) -> None:
        """The model agrees with the export, but that is itself unlike the module."""
        assert self._export
        index = shown.rejected[0]
        name, other, gap = self._names[index], self._export.signature.outputs[index], shown.gaps[index]
        run.difference = FirstDifference(name, self._model.place(name).span, other, gap.max_error)
        message = findings.describe(name, f"the module's own `{other}`", gap)
        message += "; so does a fresh export, so the exporter does not capture the module"
        run.findings.append(Finding("numeric-difference", run.difference.span, message))


def _relative(gap: Gap) -> float:
    return gap.relative
