"""The steps around a run that the command line, the Python API and the server share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import FileHost, analyze_document, arguments, require_readable
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.project.run_results import LastRun, is_module
from onnx_lsp.lint.project.trust import require_all_paths, require_trust
from onnx_lsp.processes import Monitor
from onnx_lsp.running.pytorch import exports
from onnx_lsp.running.runtimes.runnable import main_graph
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.sample_files import read_sample, samples_at
from onnx_lsp.running.verdicts.outcomes import Run
from onnx_lsp.running.verdicts.runs import run_model
from onnx_lsp.running.verdicts.trials import Sample

# A run is what these errors call for.
_NO_OBSTACLE = ("reference-mismatch", "bad-reference", "numeric-difference", "interface-mismatch", "run-failure")


def needs_export(snapshot: Snapshot) -> bool:
    reference, graph = snapshot.settings.reference, snapshot.tree.main
    return is_module(reference) and graph is not None and not exports.is_current(reference, graph)


def export_reference(snapshot: Snapshot, monitor: Monitor) -> None:
    """Runs the user's Python: only for a command that they gave, or in a workspace that they trust."""
    reference = snapshot.settings.reference
    if not is_module(reference):
        raise OnnxLspError('the reference is no PyTorch module; name one as `reference = "model.py:build"`')
    require_trust(snapshot.configuration)
    if not reference.is_absolute():
        raise OnnxLspError(f"`{reference}` is a relative path, and this text has no folder; save it first")
    exports.export(reference, main_graph(snapshot.tree, "the model"), snapshot.settings.timeout, monitor)


def exported_for(document: Document, reference: Path, monitor: Monitor | None = None) -> Path:
    """The file of a module's export, made now if the cache has none for such a model."""
    snapshot = analyze_document(document, arguments({"reference": reference, "compare": "numbers"}, "the call"))
    require_readable(snapshot, document.path)
    if needs_export(snapshot):
        export_reference(snapshot, monitor or Monitor())
    return snapshot.host.model(reference.absolute(), snapshot.tree.main).path


def first_error(snapshot: Snapshot, *, for_a_run: bool = False) -> Finding | None:
    rules = all_rules()
    errors = (f for f in snapshot.findings if f.severity == rules[f.code].severity == "error")
    return next(
        (finding for finding in errors if finding.code not in _NO_OBSTACLE and not (for_a_run and finding.is_runnable)),
        None,
    )


def require_runnable(snapshot: Snapshot, path: Path | None, *, force: bool, how_to_force: str) -> None:
    require_readable(snapshot, path)
    require_all_paths(snapshot.configuration)
    graph = main_graph(snapshot.tree, str(path or "the text"))
    if force and (lacking := [name for name in graph.captures if name not in graph.producers]):
        raise OnnxLspError(f"{path or 'the text'} cannot run even by force: nothing computes `{lacking[0]}`")
    if not force and (error := first_error(snapshot, for_a_run=True)):
        cause = f"for an error on line {snapshot.context.line(error.span.start)}: {error.message}"
        raise OnnxLspError(f"{path or 'the text'} cannot run, {cause}; to try all the same, use {how_to_force}")


def run_snapshot(snapshot: Snapshot, monitor: Monitor, samples: Sequence[Any] = (), **options: Any) -> Run:
    with WorkerClient(monitor) as worker:
        return run_on(worker, snapshot, samples, **options)


def run_on(worker: WorkerClient, snapshot: Snapshot, samples: Sequence[Any] = (), **options: Any) -> Run:
    """A sample is a path or nested arrays. With none, those of the settings are taken."""
    require_trust(snapshot.configuration)
    return run_model(snapshot, worker, samples_of(samples or snapshot.settings.sample), **options)


def with_folders_opened(given: Iterable[Any]) -> list[Any]:
    return [each for one in given for each in (samples_at(one) if isinstance(one, Path) else [one])]


def samples_of(given: Sequence[Any]) -> list[Sample]:
    samples, given = [], with_folders_opened(given)
    for number, sample in enumerate(given, 1):
        words = f"the sample `{sample.name}`" if isinstance(sample, Path) else f"sample {number}"
        if isinstance(sample, Path) and not sample.is_absolute():
            raise OnnxLspError(f"`{sample}` is a relative path, and this text has no folder; save it first")
        value = read_sample(sample) if isinstance(sample, Path) else sample
        samples.append(Sample(words if len(given) > 1 else "the sample", value))
    return samples


def with_findings(snapshot: Snapshot, run: LastRun | None) -> Snapshot:
    """The same analysis once more, so that `ignore` and `severity` apply to a run's findings too."""
    assert isinstance(snapshot.host, FileHost)
    snapshot.host.last_run = lambda: run
    return analyze(snapshot.source, snapshot.host, snapshot)


def with_reference_checked(snapshot: Snapshot) -> Snapshot:
    """What `check` does beyond linting: export a module that its caller named, and compare numbers if that is asked."""
    assert isinstance(snapshot.host, FileHost)
    if snapshot.tree.main is None or snapshot.tree.has_errors:
        return snapshot
    span = snapshot.context.setting_span("reference")
    try:
        if snapshot.configuration.may_run_python and needs_export(snapshot):
            export_reference(snapshot, Monitor())
            snapshot = with_findings(snapshot, None)
    except OnnxLspError as error:
        failure = Finding("bad-reference", span, f"cannot compare with the reference: {error}")
        snapshot = with_findings(snapshot, LastRun(snapshot.source, {}, (failure,)))
        return replace(snapshot, findings=[f for f in snapshot.findings if f.code != "reference-not-exported"])
    is_missing = any(finding.code in ("bad-reference", "reference-not-exported") for finding in snapshot.findings)
    if snapshot.settings.compare != "numbers" or is_missing or first_error(snapshot, for_a_run=True):
        return snapshot
    try:
        findings = tuple(run_snapshot(snapshot, Monitor()).findings)
    except OnnxLspError as error:
        findings = (Finding("not-compared", span, f"the numbers were not compared: {error}", severity="error"),)
    return with_findings(snapshot, LastRun(snapshot.source, {}, findings))
