"""Running a model, and saving samples, as the command line and the Python API do."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnx_lsp.api import run_preparation
from onnx_lsp.api.checking import Diagnostic, diagnostics_of
from onnx_lsp.api.run_reports import NumericDifference, blocks_of, dims_of, first_difference, suspects_of
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document, ModelLike, as_document
from onnx_lsp.files.workspace.host import analyze_document, arguments
from onnx_lsp.files.workspace.models import without_file_checksums
from onnx_lsp.files.workspace.safe_writes import write_file
from onnx_lsp.graph.model.interface import InterfaceChange
from onnx_lsp.lint.analysis.error_growth import BlockError
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.run_results import OutputError, Summary, Suspect
from onnx_lsp.processes import Monitor
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples import nesting
from onnx_lsp.running.samples.sample_files import read_sample, write_sample
from onnx_lsp.running.verdicts.outcomes import Run

_REPORTED = (
    *("run-failure", "not-finite", "optimiser-difference", "misleading-dimension"),
    *("numeric-difference", "inner-difference", "interface-mismatch", "module-signature"),
)
Threshold = float | Mapping[str, float] | None


@dataclass(frozen=True)
class RunResult:
    """This is the result of the first trial that fails, or else of the first.

    It has no `outputs` if only the reference runs on that.
    """

    runtime: str
    inputs: Mapping[str, Any] = field(repr=False)
    outputs: Mapping[str, Any] = field(repr=False)
    values: Mapping[str, Summary] = field(repr=False)  # of the main graph
    dims: Mapping[str, int]
    first_difference: NumericDifference | None
    diagnostics: list[Diagnostic]
    errors: Mapping[str, OutputError] = field(default_factory=dict)  # by output
    suspects: Sequence[Suspect] = ()  # the node that adds the most error first
    interface: Sequence[InterfaceChange] = ()  # what a caller of the reference would notice
    notes: Sequence[str] = ()  # what was left undone, and why
    blocks: Sequence[BlockError] = ()  # how the error grows
    seconds: Mapping[str, float] = field(default_factory=dict)  # of a run of the "model" and of the "reference"

    def nested(self, like: Any = None) -> Any:
        """The outputs, in order, in place of the leaves of `like`; or else nested as their names spell."""
        if like is None:
            return nesting.nested_by_name(self.outputs.items())
        return nesting.shaped_like(like, list(self.outputs.values()))


def run_document(
    document: Document, settings: Mapping[str, Any], origin: str, worker: WorkerClient, *, force: bool, **options: Any
) -> tuple[Run, Snapshot, list[Diagnostic]]:
    """A failure at a node is among the diagnostics; any other is raised."""
    snapshot = analyze_document(document, arguments({**settings, "compare": "numbers"}, origin))
    how = "`force=True`" if origin == "the call" else "--force"
    run_preparation.require_runnable(snapshot, document.path, force=force, how_to_force=how)
    if unknown := next((f for f in snapshot.findings if f.code == "unknown-dimension" and settings.get("dims")), None):
        raise OnnxLspError(unknown.message)
    if run_preparation.needs_export(snapshot):
        run_preparation.export_reference(snapshot, worker.monitor)
    run = run_preparation.run_on(worker, snapshot, is_timed=True, **options)
    snapshot = run_preparation.with_findings(snapshot, run.kept_for(snapshot.source))
    return run, snapshot, [d for d in diagnostics_of(snapshot, document) if d.code in _REPORTED]


def failure_of(run: Run, diagnostics: list[Diagnostic]) -> OnnxLspError:
    assert run.failure
    return OnnxLspError(next((str(d) for d in diagnostics if d.code == "run-failure"), run.failure.message))


def run(
    model: ModelLike,
    sample: Any = None,
    *,
    samples: Sequence[Any] = (),
    dims: Mapping[str, int] | None = None,
    reference: str | os.PathLike[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    max_error: Threshold = None,
    min_cosine: Threshold = None,
    min_snr: Threshold = None,
    ignore_interface: bool = False,
    seed: int = 0,
    runtime: str | None = None,
    provider: str | None = None,
    provider_options: Mapping[str, str | float] | None = None,
    provider_library: str | os.PathLike[str] | None = None,
    operator_libraries: Sequence[str | os.PathLike[str]] = (),
    timeout: float | None = None,
    force: bool = False,
    trust: bool = False,
) -> RunResult:
    """Runs a model in another process. With a `reference`, also finds how far their numbers part, and where.

    `sample` is a file, or arrays nested as the model's caller would nest them; `samples` are several. With none, seeded
    ones are made. A threshold is a number, or one for each output's name. A model that fails raises OnnxLspError, which
    names the line. One with errors is tried only with `force`. `trust` is as for `check`.
    """
    settings: dict[str, Any] = {"dims": dims, "reference": reference and os.fspath(reference)}
    settings |= {"rtol": rtol, "atol": atol, "max-error": max_error, "min-cosine": min_cosine, "min-snr": min_snr}
    settings |= {"provider": provider, "timeout": timeout, "trust": trust}
    settings |= {
        "provider-options": provider_options,
        "provider-library": provider_library and os.fspath(provider_library),
    }
    settings["operator-libraries"] = [os.fspath(each) for each in operator_libraries] or None
    if isinstance(samples, str | os.PathLike | Mapping):
        raise TypeError("`samples` takes a list of samples")
    given = [*([] if sample is None else [sample]), *samples]
    given = [Path(each).absolute() if isinstance(each, str | os.PathLike) else each for each in given]
    given = run_preparation.with_folders_opened(given)
    files = {"sample": [str(each) for each in given if isinstance(each, Path)]} if given else {}
    options = {"samples": given, "seed": seed, "runtime": runtime, "ignore_interface": ignore_interface}
    with WorkerClient(Monitor()) as worker:
        document = without_file_checksums(as_document(model)) if force else as_document(model)
        done, snapshot, diagnostics = run_document(
            document, settings | files, "the call", worker, force=force, **options
        )
    if done.failure:
        raise failure_of(done, diagnostics)
    assert snapshot.tree.main
    has_lines = document.format != "binary"
    return RunResult(
        done.engine.runtime,
        done.feeds.values,
        {output.name: value for output, value in zip(snapshot.tree.main.outputs, done.outputs, strict=False)},
        done.values,
        dims_of(done),
        first_difference(done, snapshot, has_lines=has_lines),
        diagnostics,
        done.verdict.errors if done.verdict else {},
        suspects_of(done, has_lines=has_lines),
        done.interface,
        done.notes,
        blocks_of(done, snapshot),
        done.seconds,
    )


def save_sample(sample: Any, path: str | os.PathLike[str]) -> None:
    """Writes a nested sample as `.json` or `.npz`, with its structure."""
    target = Path(path)
    write_file(target, lambda file: write_sample(sample, file, target.suffix.lower()))


def load_sample(path: str | os.PathLike[str]) -> Any:
    """A saved sample, nested as it was, with numpy arrays for tensors. A class that is not loaded becomes a dict."""
    return read_sample(Path(path))
