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

from onnx_lsp.api.checking import Diagnostic, check_document
from onnx_lsp.api.followed_selection import selection_in
from onnx_lsp.api.step_arguments import argument_for
from onnx_lsp.errors import DisprovedError, OnnxLspError, UnprovedError
from onnx_lsp.files.workspace.copying import Progress
from onnx_lsp.files.workspace.detaching import detached
from onnx_lsp.files.workspace.documents import Document, ModelLike, as_document
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.files.workspace.host import FileHost, arguments, require_readable
from onnx_lsp.files.workspace.models import model_of, without_file_checksums
from onnx_lsp.files.workspace.saving import Saved, save_document, store_new_weights, warnings_of
from onnx_lsp.files.workspace.weights import COPIED_VIEW, INLINE_LOCATION
from onnx_lsp.graph.editing.editor import NewFaultError
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.lint.analysis.reviewing import editor_of
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.lint.project.settings import Configuration, Layer
from onnx_lsp.passes.steps.registry import step_named, step_options
from onnx_lsp.processes import Monitor, StoppedError
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.targets.catalog import Target, runtimes_among
from onnx_lsp.text.proto.externals import externals_in
from onnx_lsp.text.syntax.text import Source

# A step is held against the model before it, and nothing else.
_ALONE = (Layer({"reference": "", "sample": ""}, None, "editing", wins=True),)
_TOLERANCES = ("rtol", "atol", "max_error", "min_cosine", "min_snr")


class StepError(OnnxLspError):
    """A step was refused. The message names the flags that get past that, and `cause` has the bare reason."""

    def __init__(self, step: str, cause: OnnxLspError) -> None:
        self.step, self.cause, self.results = step, cause, cause.results
        if isinstance(cause, UnprovedError):
            ways_out = "--sample gives real inputs, and --no-verify makes the change all the same"
            super().__init__(f"--{step} cannot be proved, since {cause}; {ways_out}")
            return
        flag = {NewFaultError: "--force", DisprovedError: "--no-verify"}.get(type(cause))
        super().__init__(f"--{step}: {cause}" + (f"; {flag} makes the change all the same" if flag else ""))


@dataclass(frozen=True, eq=False)
class Edited:
    """A changed model. Until it is saved, its weights are still read from the original's files."""

    _document: Document = field(repr=False)
    _before: Model = field(repr=False)
    _after: Model = field(repr=False)
    _has_data_file: bool = field(repr=False)
    _layers: tuple[Layer, ...] = field(repr=False)
    _is_sound: bool = field(repr=False)  # it had no error, and each step was held to adding none
    notes: tuple[str, ...]  # what each step did and chose, and how far it is verified
    proofs: tuple[str, ...] = field(default=(), repr=False)  # those of the notes that say what was proved
    keeps_results: bool = field(default=False, repr=False)  # each step was proved to, as far as its types allow

    @property
    def text(self) -> str:
        """The model as it would read in the original's folder. Raises OnnxLspError if that needs a new data file."""
        return detached(self._document.text, self._document.weights_or_folder()).text

    @cached_property
    def errors(self) -> list[Diagnostic]:
        """Those that it still has. Lines are those of `text`."""
        findings = [] if self._is_sound else check_document(self._document, self._layers)
        return [found for found in findings if found.severity == "error"]

    def to_proto(self) -> onnx.ModelProto:
        """Returns the model with its weights read into it."""
        return model_of(self._document, load_weights=True)

    def save(self, path: str | os.PathLike[str]) -> list[str]:
        """In the format of the suffix, also over the original. Returns warnings about the file."""
        return warnings_of(self.saved_as(Path(path)))

    def models(self) -> tuple[Model, Model]:
        """Returns the model before the steps, and after them."""
        return self._before, self._after

    def with_model(self, after: Model) -> Edited:
        """Returns the same result with a later version of its text, which has the same weights."""
        return replace(self, _after=after, _document=replace(self._document, text=after.source.text, parsed=after.tree))

    def source_in_place(self, progress: Progress | None = None) -> tuple[Source, Path | None]:
        """Returns the text for an editor that has the original open, and the data file that it wrote for that text."""
        if self._document.path is None:
            return Source(self.text), None
        edits, data = store_new_weights(self._document, progress)
        return self._after.source.edited(edits), data

    def saved_as(self, target: Path, progress: Progress | None = None) -> Saved:
        return save_document(
            self._document, target, progress=progress, external_data=self._has_data_file, in_place=True
        )


def edit_document(
    document: Document,
    steps: Iterable[tuple[str, Any]],
    *,
    force: bool = False,
    worker: WorkerClient | None = None,
    samples: Sequence[Any] = (),
    thresholds: Mapping[str, Any] | None = None,
    trust: bool = False,
    host: FileHost | None = None,
    source: Source | None = None,
    scope: str | None = None,
    selection: Sequence[str] = (),
) -> Edited:
    """With a `worker`, each step is run against the model before it. Their options stand among the steps.

    An editor gives its `host`, for its settings, and its `source`, from which the result's edits then count. `scope` is
    the graph that holds the nodes which a step names. A step on nodes that names none takes the `selection`.
    """
    steps, options = _without_options(list(steps))
    given = {name.replace("_", "-"): value for name, value in (thresholds or {}).items()}
    asked = arguments(given | {"trust": trust}, "the call")
    layers = (*(host.overrides if host else ()), *asked, *_ALONE)
    is_a_copied_view = document.weights is None and INLINE_LOCATION in document.text
    weights = document.weights if isinstance(document.weights, InlineWeights) else InlineWeights(document.path)
    document = replace(document, weights=weights, original=None)
    own = FileHost(document.path, layers, weights)
    if host:
        own.pinned, own.opened, own.confirmed = host.pinned, host.opened, host.confirmed
    snapshot = analyze(source or Source(document.text), own, kind=document.kind)
    require_readable(snapshot, document.path)
    if is_a_copied_view and any(each.location == INLINE_LOCATION for each, _ in externals_in(snapshot.tree)):
        raise OnnxLspError(COPIED_VIEW)  # its entries would come to mean the new weights
    edit = editor_of(snapshot, weights.keep, force=force)
    notes, proofs = edit.notes, list[str]()
    prover, first = None, edit.model
    # A threshold lets any change through, unless it is for a step that rounds by its nature.
    is_loosened = any(each not in (None, {}) for each in given.values())
    keeps_results = not is_loosened or any(step_named(name).promise in ("close", "unseen") for name, _ in steps)
    edit.may_approximate = is_loosened
    if worker:
        from onnx_lsp.api.proving import Prover

        def targets() -> list[Target]:
            of_steps = (argument_for(step_named(name), v, own, weights) for name, v in steps if name == "target")
            return [
                *runtimes_among(snapshot.settings.target, own.target_in),
                *(e for e in of_steps if isinstance(e, Target)),
            ]

        edit.runner = prover = Prover(_with_tolerances_of(asked, snapshot), samples, worker, targets)
    for name, value in steps:
        step, before, shown = step_named(name), edit.model, ""
        try:
            is_on_selection = selection and value is None and step.takes == list[NodeHandle]
            if is_on_selection and not (value := selection_in(before, first, selection, scope)):
                notes.append(f"--{name} changed nothing, since none of the selected nodes is left")
                continue
            edit.begin_step()
            step.run_as_asked(edit, argument_for(step, value, own, weights), options, scope)
            edit.finish()
            if prover and force and _has_errors(edit.model) and not _has_errors(before):
                notes.append(f"--{name} is unverified, since the result has errors")
            elif prover and edit.model is not before and (shown := prover.prove(step.promise, before, edit)):
                notes.append(f"--{name} {shown}")
                proofs.append(notes[-1])
        except StoppedError:
            raise
        except OnnxLspError as error:
            raise StepError(name, error) from None
        notes += [f"--{name} changed nothing"] if edit.model is before else []
        keeps_results &= (bool(shown) and not edit.recipe) or edit.model is before
    # Only now, since a step may be the cure. In a bare list of nodes, free names are the inputs.
    if not force and snapshot.tree.kind != "nodes" and (undefined := edit.model.undefined_names):
        raise OnnxLspError(f"`{undefined[0]}` is not defined; put that right first, or use --force")
    has_data_file = weights.borrows_from_a_data_file or (
        document.format != "text" and any(e.location != INLINE_LOCATION for e, _ in externals_in(snapshot.tree))
    )
    is_sound = not (force or snapshot.settings.target or snapshot.settings.severity) and not any(
        found.severity == "error" for found in snapshot.findings
    )
    edited = replace(document, text=edit.model.source.text, parsed=edit.model.tree)
    said = tuple(notes), tuple(proofs)
    return Edited(edited, snapshot.model, edit.model, has_data_file, layers, is_sound, *said, keeps_results)


def _with_tolerances_of(asked: tuple[Layer, ...], snapshot: Snapshot) -> Snapshot:
    """Those in the settings say how far the model may be from its reference, and not how far a step may move it."""
    own = Configuration.of(asked).settings
    settings = replace(snapshot.settings, **{name: getattr(own, name) for name in _TOLERANCES})
    return replace(snapshot, configuration=replace(snapshot.configuration, settings=settings))


def _has_errors(model: Model) -> bool:
    return model.inference.main is not None and model.inference.main.has_errors


def _without_options(steps: list[tuple[str, Any]]) -> tuple[list[tuple[str, Any]], dict[str, Any]]:
    owners, options = step_options(), dict[str, Any]()
    for flag, names in steps:
        if flag in owners and all(name not in owners[flag] for name, _ in steps):
            raise OnnxLspError(f"--{flag} goes with {' or '.join(f'--{name}' for name in owners[flag])}")
        if flag in owners and options.get(flag) and names:
            if not all(isinstance(each, list | tuple) for each in (options[flag], names)):
                raise OnnxLspError(f"`{flag}` takes a list of names")
            options[flag] = [*options[flag], *names]
        elif flag in owners:
            options[flag] = names
    return [step for step in steps if step[0] not in owners], options


def edit(
    model: ModelLike,
    *,
    force: bool = False,
    verify: bool = True,
    samples: Sequence[Any] = (),
    trust: bool = False,
    **steps: Any,
) -> Edited:
    """Change a model by the steps of `onnx-lsp edit`, in the order given, as in `edit(model, fix=True, opset=21)`.

    A step that is None or False is left out. One that would put an error into the model is refused, unless `force`.
    With `verify`, so is one that changes the results on the `samples`, or else on seeded ones. `max_error`,
    `min_cosine` and `min_snr` say how far the results may be off, as they do for `run`. `trust` is as for `check`.
    """
    thresholds = {name: steps.pop(name, None) for name in ("max_error", "min_cosine", "min_snr")}
    document = without_file_checksums(as_document(model)) if force else as_document(model)
    given = (
        (name.replace("_", "-"), value) for name, value in steps.items() if value is not None and value is not False
    )
    with WorkerClient(Monitor()) if verify else nullcontext() as worker:
        return edit_document(
            document, given, force=force, worker=worker, samples=samples, thresholds=thresholds, trust=trust
        )
