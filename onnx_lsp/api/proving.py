"""Runs a changed model against what it was."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_lsp.analysis.snapshot import Snapshot
from onnx_lsp.api.run_preparation import samples_of
from onnx_lsp.errors import DisprovedError, OnnxLspError
from onnx_lsp.model.handles import Model
from onnx_lsp.processes import StoppedError
from onnx_lsp.project.host import OtherModel
from onnx_lsp.runtime.bench import Bench
from onnx_lsp.runtime.gaps import rtol_of_the_coarsest
from onnx_lsp.runtime.runs import run_against
from onnx_lsp.runtime.trials import MisfitError
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.workspace.origins import node_note


def prove(snapshot: Snapshot, before: Model, after: Model, samples: Sequence[Any], bench: Bench) -> str:
    """Says how far it was verified, or raises DisprovedError. `snapshot` is of any version, and gives the settings."""
    if after.tree.kind != "model":
        return "is unverified, since only a graph runs"
    changed = replace(snapshot, source=after.source, inference=after.inference, findings=[])
    if snapshot.settings.rtol is None and (scope := before.inference.main):
        rtol = rtol_of_the_coarsest(fact.element for outcome in scope.outcomes for fact in outcome.outputs)
        configuration = replace(snapshot.configuration, settings=replace(snapshot.settings, rtol=rtol))
        changed = replace(changed, configuration=configuration)
    given = samples_of(samples)
    try:
        run = run_against(changed, OtherModel(Path("before this step"), before.source, before.inference), bench, given)
    except StoppedError:
        raise
    except OnnxLspError as error:
        if given and isinstance(error, MisfitError):
            raise
        return f"is unverified: {error}"
    found = run.failure or next((f for f in run.findings if f.code in ("numeric-difference", "run-failure")), None)
    if found and run.is_unsupported:
        return f"is unverified, since the result does not run here: {found.message}"
    if found:
        raise DisprovedError(f"the result is not the same: {found.message}{node_note(after.tree, found.span.start)}")
    return f"gives the same results on {counted(len(run.trials), 'sample')}"
