"""The targets that an editor's picker offers."""

from __future__ import annotations

from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.ide.dimensions import reference_text
from onnx_lsp.ide.view import View
from onnx_lsp.passes.steps.registry import Choice
from onnx_lsp.targets.catalog import NAMES, NO_RUNTIME


def chosen_targets(view: View) -> list[str]:
    """Returns those of the setting, as a directive would have them."""
    return [_as_written(each, view) for each in view.snapshot.settings.target]


def target_choices(view: View) -> list[Choice]:
    """Returns the present targets, the user's own beside the model, and the runtimes."""
    host = view.snapshot.host
    files = [path for path in sorted(host.folder.glob("*.toml")) if _is_a_target(path, view)] if host.folder else []
    names = (*chosen_targets(view), *(_as_written(path, view) for path in files), *NAMES)
    return [Choice(name) for name in dict.fromkeys(names) if name != NO_RUNTIME]


def _is_a_target(path: Path, view: View) -> bool:
    try:
        return not view.snapshot.host.way_out(path, path.parent) and bool(view.snapshot.host.target_in(path))
    except OnnxLspError:
        return False


def _as_written(target: str | Path, view: View) -> str:
    return reference_text(str(target), view.snapshot.host.folder) if isinstance(target, Path) else target
