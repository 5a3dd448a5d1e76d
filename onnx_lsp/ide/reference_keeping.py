"""A change that keeps a model's meaning must not turn its reference into a source of errors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.text_edits.directives import set_directive
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.lint.project.settings import Layer
from onnx_lsp.lint.rules.reference import compared


def settings_to_keep_the_reference(before: Snapshot, changed: Model, *, keeps_results: bool) -> dict[str, Any]:
    """Returns the setting that the changed model needs to pass where it did before.

    Unless the change `keeps_results`, a difference of structure may be a real one, and must stay in view.
    """
    if before.settings.reference is None or before.settings.compare != "structure" or _differs(before):
        return {}
    assert isinstance(before.host, FileHost)
    host = before.host.with_layer(Layer({}, None, "the change"))
    host.use_weights(changed.environment.weights)  # the new ones are in no file yet
    after = analyze(changed.source, host, before)
    if not _differs(after):
        return {}
    if compared(after.context).differs_only_in_functions:
        return {"inline-functions": True}
    return {"compare": "numbers"} if keeps_results else {}


def with_directives(model: Model, settings: Mapping[str, Any]) -> Model:
    for key, value in settings.items():
        model = model.edited(set_directive(model.source, model.tree, key, value))
    return model


def _differs(snapshot: Snapshot) -> bool:
    return any(finding.code == "reference-mismatch" for finding in snapshot.findings)
