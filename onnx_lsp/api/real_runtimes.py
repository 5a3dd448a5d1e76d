"""Asks an installed runtime itself about a model, where a target's data can only tell what is likely."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Sequence
from dataclasses import replace

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import RuntimeAnswer
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.settings import Settings
from onnx_lsp.processes import StoppedError
from onnx_lsp.running.blame.findings import describe, plain_cause
from onnx_lsp.running.runtimes.backends import is_about_loading, is_installed
from onnx_lsp.running.runtimes.other_runtimes import OTHER_RUNTIMES
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.verdicts.evidence import dead_outputs
from onnx_lsp.running.verdicts.outcomes import sizes_in_words
from onnx_lsp.running.verdicts.runs import Runner
from onnx_lsp.running.verdicts.trials import MisfitError, Sample
from onnx_lsp.text.syntax.spelling import counted


def can_be_asked(spelt: str) -> bool:
    """A target that names a release is about that one, which is not the installed one."""
    return (spelt in OTHER_RUNTIMES or spelt == "onnxruntime") and is_installed(spelt)


def answer_of(
    spelt: str, snapshot: Snapshot, worker: WorkerClient, samples: Sequence[Sample], *, finds_nodes: bool
) -> RuntimeAnswer | None:
    """Returns None if there is no evidence: the runtime is not installed, or no sample is known to suit the model."""
    if not can_be_asked(spelt):
        return None
    own = snapshot.settings  # a reference and its thresholds are about another question
    settings = Settings(dims=own.dims, timeout=own.timeout, operator_libraries=own.operator_libraries)
    snapshot = replace(snapshot, configuration=replace(snapshot.configuration, settings=settings))
    try:
        runner = Runner(snapshot, worker, spelt, ignore_interface=True)
        run = runner.run_whole(samples, 0)
    except OnnxLspError as error:
        if isinstance(error, StoppedError) or (samples and isinstance(error, MisfitError)):
            raise
        return None
    shown, title = runner.whole_run.shown, _title_of(spelt)
    if runner.whole_run.reference_failure or (spelt == "onnxruntime" and shown.failure):
        # Only a failure to load is sure not to be the sample's fault.
        is_refused = spelt == "onnxruntime" and is_about_loading(shown.failure or "")
        return RuntimeAnswer(title, f"fails: {plain_cause(shown.failure or '')}") if is_refused else None
    if not shown.fails:
        snrs = [e.snr_db for trial in run.trials for e in trial.errors.values() if e.max_error and e.snr_db is not None]
        closeness = f"within {min(snrs):.0f} dB of onnxruntime" if snrs else "as onnxruntime does"
        graph = snapshot.model.top_level[0].graph
        dead = dead_outputs(graph, range(len(graph.outputs)), [each.summaries for each in runner.whole_run.tried])
        closeness = "though its outputs showed nothing to compare" if len(dead) == len(graph.outputs) else closeness
        samples_in_words = f"on {counted(len(run.trials), 'sample')}"
        return RuntimeAnswer(title, agreement=samples_in_words + f", {closeness}" * (spelt != "onnxruntime"))
    where = f" with {sizes_in_words(run.feeds.dims)}" if run.feeds.dims else ""
    if shown.failure:
        fault = f"fails{where}: {plain_cause(shown.failure)}"
    else:
        name = snapshot.model.top_level[0].graph.outputs[shown.rejected[0]].name
        fault = f"gives other numbers{where}: {describe(name, 'onnxruntime', shown.deviations[shown.rejected[0]])}"
    return RuntimeAnswer(title, fault, runner.blamed_results(run) if finds_nodes else ())


def _title_of(name: str) -> str:
    title, module, *_ = OTHER_RUNTIMES.get(name, (name, name))
    for package in importlib.metadata.packages_distributions().get(module, ()):
        return f"{title} {'.'.join(importlib.metadata.version(package).split('.')[:2])}"
    return title
