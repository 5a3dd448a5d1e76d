"""Applies all safe fixes, round after round, until none is left."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_lsp.graph.editing.editor import Change, Editor
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.passes.steps.registry import step

# A round sees no more findings than the limit, so a large file may need many.
_ROUNDS = 200


# `ide/actions/quick_fixes.py` offers it, since only findings tell whether there is anything to do.
@step("fix", "Apply all safe fixes", kind="source.fixAll", offers=lambda *_: (), moves_text=True)
def fix(edit: Editor) -> None:
    for _ in range(_ROUNDS):
        if not (edit.reviewer and _some_work(edit, *edit.reviewer.safe_fixes(edit.model))):
            break


def _some_work(edit: Editor, model: Model, changes: Sequence[Change]) -> bool:
    """Where fixes get in each other's way, the others wait for the next round."""
    half = len(changes) // 2
    parts = (changes[:half], changes[half:]) if half else ()
    return edit.attempt(model, changes) or any(_some_work(edit, model, part) for part in parts)
