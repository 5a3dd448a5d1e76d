"""Changes a model in any format, step by step."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import onnx

from onnx_lsp.analysis.reviewing import editor_of
from onnx_lsp.api.checking import Diagnostic, check_document
from onnx_lsp.editing.editor import NewFaultError
from onnx_lsp.errors import DisprovedError, OnnxLspError
from onnx_lsp.processes import Monitor
from onnx_lsp.project.settings import Layer
from onnx_lsp.proto.externals import externals_in
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.transforms.registry import step_options, transformation_named
from onnx_lsp.workspace.copying import Progress
from onnx_lsp.workspace.detaching import detached
from onnx_lsp.workspace.documents import Document, ModelLike, as_document
from onnx_lsp.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.workspace.host import analyze_document, arguments, require_readable
from onnx_lsp.workspace.models import model_of, without_file_checksums
from onnx_lsp.workspace.saving import Saved, save_document, warnings_of
from onnx_lsp.workspace.weights import INLINE_LOCATION

# A step is held against the model before it, and nothing else.
_ALONE = (Layer({"reference": "", "sample": ""}, None, "editing", wins=True),)


@dataclass(frozen=True, eq=False)
class Edited:
    """A changed model. Until it is saved, its weights are still read from the original's files."""

    _document: Document = field(repr=False)
    _has_data_file: bool = field(repr=False)
    notes: tuple[str, ...]  # what each step did and chose, and how far it is verified

    @property
    def text(self) -> str:
        return detached(self._document.text, self._document.weights_or_folder()).text

    @cached_property
    def errors(self) -> list[Diagnostic]:
        """Those that it still has. Lines are those of `text`."""
        return [found for found in check_document(self._document, _ALONE) if found.severity == "error"]

    def to_proto(self) -> onnx.ModelProto:
        """With its weights read into it."""
        return model_of(self._document, load_weights=True)

    def save(self, path: str | os.PathLike[str]) -> list[str]:
        """In the format of the suffix, also over the original. Returns warnings about the file."""
        return warnings_of(self.saved_as(Path(path)))

    def saved_as(self, target: Path, progress: Progress | None = None) -> Saved:
        return save_document(
            self._document, target, progress=progress, external_data=self._has_data_file, in_place=True
        )


def edit_document(
    document: Document,
    steps: Iterable[tuple[str, Any]],
    *,
    force: bool = False,
    bench: Bench | None = None,
    samples: Sequence[Any] = (),
    thresholds: Mapping[str, Any] | None = None,
) -> Edited:
    """With a `bench`, each step is run against the model before it. Their options stand among the steps."""
    steps, options = _without_options(list(steps))
    given = {name.replace("_", "-"): value for name, value in (thresholds or {}).items()}
    layers = (*arguments(given, "the call"), *_ALONE)
    weights = document.weights if isinstance(document.weights, InlineWeights) else InlineWeights(document.path)
    document = replace(document, weights=weights, original=None)
    snapshot = analyze_document(document, layers)
    require_readable(snapshot, document.path)
    edit = editor_of(snapshot, weights.keep, force=force)
    notes = edit.notes
    prover = None
    if bench:
        from onnx_lsp.api.proving import Prover

        edit.runner = prover = Prover(snapshot, samples, bench)
    for name, value in steps:
        step, before = transformation_named(name), edit.model
        try:
            step.run_as_asked(edit, value, options)
            edit.finish()
            scope = edit.model.inference.main
            if prover and force and scope and scope.has_errors:
                notes.append(f"--{name} is unverified, since the result has errors")
            elif prover and step.promise and edit.model is not before:
                notes.append(f"--{name} {prover.prove(step.promise, before, edit.model)}")
        except OnnxLspError as error:
            way_out = "; --force makes the change all the same" if isinstance(error, NewFaultError) else ""
            way_out = "; --no-verify makes the change all the same" if isinstance(error, DisprovedError) else way_out
            raise OnnxLspError(f"--{name}: {error}{way_out}") from None
        notes += [f"--{name} changed nothing"] if edit.model is before else []
    has_data_file = document.format != "text" and any(
        e.location != INLINE_LOCATION for e, _ in externals_in(snapshot.tree)
    )
    return Edited(replace(document, text=edit.model.source.text), has_data_file, tuple(notes))


def _without_options(steps: list[tuple[str, Any]]) -> tuple[list[tuple[str, Any]], dict[str, Any]]:
    owners, options = step_options(), dict[str, Any]()
    for flag, names in steps:
        if flag in owners and all(name != owners[flag] for name, _ in steps):
            raise OnnxLspError(f"--{flag} goes with --{owners[flag]}")
        if flag in owners:
            options[flag] = [*options[flag], *names] if options.get(flag) and names else names
    return [step for step in steps if step[0] not in owners], options


def edit(
    model: ModelLike, *, force: bool = False, verify: bool = True, samples: Sequence[Any] = (), **steps: Any
) -> Edited:
    """Change a model by the steps of `onnx-lsp edit`, in the order given, as in `edit(model, fix=True, opset=21)`.

    A step that is None or False is left out. One that would put an error into the model is refused, unless `force`.
    With `verify`, so is one that changes the results on the `samples`, or else on seeded ones. `max_error`,
    `min_cosine` and `min_snr` say how far the results may be off, as they do for `run`.
    """
    thresholds = {name: steps.pop(name, None) for name in ("max_error", "min_cosine", "min_snr")}
    document = without_file_checksums(as_document(model)) if force else as_document(model)
    given = (
        (name.replace("_", "-"), value) for name, value in steps.items() if value is not None and value is not False
    )
    with Bench(Monitor()) if verify else nullcontext() as bench:
        return edit_document(document, given, force=force, bench=bench, samples=samples, thresholds=thresholds)
