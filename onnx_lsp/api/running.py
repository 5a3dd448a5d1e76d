"""Running a model, and saving samples, as the command line and the Python API do."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.api import run_preparation
from onnx_lsp.api.checking import Diagnostic, diagnostics_of
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.processes import Monitor
from onnx_lsp.project.run_results import LastRun, Summary
from onnx_lsp.runtime import nesting
from onnx_lsp.runtime.findings import value_span
from onnx_lsp.runtime.runs import Run
from onnx_lsp.runtime.sample_files import read_sample, write_sample
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.workspace.documents import Document, ModelLike, as_document
from onnx_lsp.workspace.host import analyze_document
from onnx_lsp.workspace.models import without_file_checksums
from onnx_lsp.workspace.writing import write_file

_REPORTED = ("run-failure", "not-finite", "numeric-difference", "inner-difference", "module-signature")


@dataclass(frozen=True)
class NumericDifference:
    """`max_error` is None where it is no number: the shapes differ, or only one side has a NaN or an infinity."""

    value: str
    line: int | None  # None in a binary model
    reference_value: str
    max_error: float | None


@dataclass(frozen=True)
class RunResult:
    runtime: str
    inputs: Mapping[str, Any] = field(repr=False)
    outputs: Mapping[str, Any] = field(repr=False)
    values: Mapping[str, Summary] = field(repr=False)  # of the main graph
    dims: Mapping[str, int]
    first_difference: NumericDifference | None
    diagnostics: list[Diagnostic]

    def nested(self, like: Any = None) -> Any:
        """The outputs, in order, in place of the leaves of `like`; or else nested as their names spell."""
        if like is None:
            return nesting.nested_by_name(self.outputs.items())
        return nesting.shaped_like(like, list(self.outputs.values()))


def first_difference(run: Run, snapshot: Snapshot, document: Document | None = None) -> NumericDifference | None:
    site = snapshot.context.main
    if run.difference is None or site is None:
        return None
    value, other, gap = run.difference
    line = snapshot.context.line(value_span(site, value).start)
    is_binary = document is not None and document.format == "binary"
    return NumericDifference(value, None if is_binary else line, other, gap.max_error)


def report_of(run: Run, snapshot: Snapshot, document: Document | None = None) -> dict[str, Any]:
    """The JSON of `onnx-lsp run`."""
    assert snapshot.tree.main
    difference = first_difference(run, snapshot, document)
    return {
        "outputs": {output.name: asdict(run.values[output.name]) for output in snapshot.tree.main.outputs},
        "first_difference": asdict(difference) if difference else None,
        "runtime": run.runtime,
        "dims": sizes_of(run, snapshot),
    }


def sizes_of(run: Run, snapshot: Snapshot) -> dict[str, int]:
    names = snapshot.inference.evaluator.names
    return {name: size for name, size in names.bound.items() if name in names.on_inputs} | run.feeds.dims


def run_document(
    document: Document, settings: Mapping[str, Any], origin: str, monitor: Monitor, *, force: bool, **options: Any
) -> tuple[Run, Snapshot, list[Diagnostic]]:
    """A failure at a node is among the diagnostics; any other is raised."""
    snapshot = analyze_document(document, run_preparation.arguments({**settings, "compare": "numbers"}, origin))
    how = "`force=True`" if origin == "the call" else "--force"
    run_preparation.require_runnable(snapshot, document.path, force=force, how_to_force=how)
    if unknown := next((f for f in snapshot.findings if f.code == "unknown-dimension" and settings.get("dims")), None):
        raise OnnxLspError(unknown.message)
    if run_preparation.needs_export(snapshot):
        run_preparation.export_reference(snapshot, monitor)
    run = run_preparation.run_snapshot(snapshot, monitor, **options)
    snapshot = run_preparation.with_findings(snapshot, LastRun(snapshot.source, run.values, tuple(run.findings)))
    return run, snapshot, [d for d in diagnostics_of(snapshot, document) if d.code in _REPORTED]


def failure_of(run: Run, diagnostics: list[Diagnostic]) -> OnnxLspError:
    assert run.failure
    return OnnxLspError(next((str(d) for d in diagnostics if d.code == "run-failure"), run.failure.message))


def run(
    model: ModelLike,
    sample: Any = None,
    *,
    dims: Mapping[str, int] | None = None,
    reference: str | os.PathLike[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    runtime: str | None = None,
    timeout: float | None = None,
    force: bool = False,
) -> RunResult:
    """Runs a model in another process. With a `reference`, also finds where their numbers part.

    `sample` is a file, or arrays nested as the model's caller would nest them. With none, a seeded one is made. A
    model that fails raises OnnxLspError, which names the line. One with errors is tried only with `force`.
    """
    settings = {"dims": dims, "reference": reference and os.fspath(reference), "rtol": rtol, "atol": atol}
    if sample is not None:
        is_file = isinstance(sample, str | os.PathLike)
        settings["sample"], sample = (os.fspath(sample), None) if is_file else ("", sample)
    document = without_file_checksums(as_document(model)) if force else as_document(model)
    options = {"sample": sample, "seed": seed, "runtime": runtime, "keep_outputs": True}
    done, snapshot, diagnostics = run_document(
        document, settings | {"timeout": timeout}, "the call", Monitor(), force=force, **options
    )
    if done.failure:
        raise failure_of(done, diagnostics)
    assert snapshot.tree.main
    outputs = {output.name: value for output, value in zip(snapshot.tree.main.outputs, done.outputs, strict=True)}
    difference = first_difference(done, snapshot, document)
    return RunResult(
        done.runtime, done.feeds.values, outputs, done.values, sizes_of(done, snapshot), difference, diagnostics
    )


def save_sample(sample: Any, path: str | os.PathLike[str]) -> None:
    """Writes a nested sample as `.json` or `.npz`, with its structure."""
    target = Path(path)
    write_file(target, lambda file: write_sample(sample, file, target.suffix.lower()))


def load_sample(path: str | os.PathLike[str]) -> Any:
    """A saved sample, nested as it was, with numpy arrays for tensors. A class that is not loaded becomes a dict."""
    return read_sample(Path(path))


def verdict(run: Run, snapshot: Snapshot) -> str:
    """A sentence or two about a run that got to its end."""
    sizes = ", ".join(f"{name} = {size}" for name, size in sizes_of(run, snapshot).items())
    runtime = "onnx's reference evaluator" if run.runtime == "reference" else run.runtime
    text = f"Ran on {runtime} with {run.sample}{f' ({sizes})' if sizes else ''}."
    if run.difference:
        return f"{text} The numbers differ from the reference's."
    if run.compared is None:
        return text
    return f"{text} The numbers agree with the reference's ({counted(run.compared, 'value')} compared)."
