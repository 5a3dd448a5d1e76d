"""Puts a step's result in its text or its file, with the settings under which its reference still holds."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.copying import Progress
from onnx_lsp.files.workspace.formats.kinds import format_of_name
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.files.workspace.ownership import bytes_on_disk
from onnx_lsp.files.workspace.pinned_settings import pin_settings, pinned_settings
from onnx_lsp.files.workspace.projects import real_path
from onnx_lsp.files.workspace.saving import warnings_of
from onnx_lsp.ide.dimensions import reference_text
from onnx_lsp.ide.reference_keeping import settings_to_keep_the_reference, with_directives
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import configuration_of
from onnx_lsp.server.step_reports import Outcome
from onnx_lsp.server.step_requests import StepRequest
from onnx_lsp.text.syntax.directives import directives

if TYPE_CHECKING:
    from onnx_lsp.api.editing import Edited


def written(view: View, request: StepRequest, edited: Edited, progress: Progress) -> Outcome:
    """Writes the files that the result needs. `progress` is called before the first, and may raise to prevent it."""
    (before, after), target = edited.models(), request.target
    if target is None and after.source.text == before.source.text:
        return Outcome(edited)
    settings = settings_to_keep_the_reference(view.snapshot, after, keeps_results=edited.keeps_results)
    is_text = target is None or format_of_name(target) == "text"
    moved = _moved_reference(view, target) if target and is_text else {}
    if is_text:
        edited = edited.with_model(with_directives(after, moved))
    if target and settings and not _has_the_reference(view, edited, target):
        settings = {}
    if is_text:
        edited = edited.with_model(with_directives(edited.models()[1], settings))
    setter = "a directive" if is_text else "the editor"
    notes = [f"it is built otherwise than its reference, so {setter} now sets `{key}`" for key in settings]
    progress(0, 1)
    if target is None:
        source, data = edited.source_in_place(progress)
        return Outcome(edited, source, [data] if data else [], notes)
    if request.is_target_changed:
        raise OnnxLspError(f"{target.name} has changed meanwhile, so it is not replaced")
    old_bytes = bytes_on_disk(view.path) if view.path else 0
    saved = edited.saved_as(target, progress)
    if pinned := {} if is_text else settings:
        pin_settings(target, {**pinned_settings(target), **pinned})
    return Outcome(edited, None, saved.files, [*notes, *warnings_of(saved)], old_bytes, pinned)


def _moved_reference(view: View, target: Path) -> dict[str, Any]:
    """A directive's path starts at its file, so a text in another folder needs another path."""
    snapshot = view.snapshot
    layer, reference = next(snapshot.configuration.layers_with("reference"), None), snapshot.settings.reference
    if not (layer and layer.span and reference) or target.parent / layer.values["reference"] == reference:
        return {}
    return {"reference": reference_text(str(reference), target.parent)}


def _has_the_reference(view: View, edited: Edited, target: Path) -> bool:
    """Says whether the saved model will have the same reference as the open one."""
    own, is_text = view.snapshot.host, format_of_name(target) == "text"
    assert isinstance(own, FileHost)
    host = FileHost(target, own.overrides)
    host.pinned, host.opened, host.confirmed = {} if is_text else pinned_settings(target), own.opened, own.confirmed
    theirs = configuration_of(list(directives(edited.models()[1].tree)) if is_text else [], host).settings.reference
    ours = view.snapshot.settings.reference
    return bool(ours and theirs and real_path(ours) == real_path(theirs))
