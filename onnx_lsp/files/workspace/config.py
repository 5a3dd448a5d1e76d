"""Settings files: `onnx-lsp.toml`, and `[tool.onnx-lsp]` in `pyproject.toml`; and a user's own targets."""

from __future__ import annotations

import tomllib
from functools import lru_cache
from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.stamps import Stamp, Stamps
from onnx_lsp.lint.project.settings import Layer
from onnx_lsp.targets.catalog import Target
from onnx_lsp.targets.own_target import target_in


def file_layers(folder: Path, stamps: Stamps) -> tuple[Layer, ...]:
    """The settings of the nearest folder that has any. Its `onnx-lsp.toml` wins over its `pyproject.toml`."""
    for place in (folder, *folder.parents):
        paths = (place / "pyproject.toml", place / "onnx-lsp.toml")
        layers = tuple(layer for path in paths if (stamp := stamps.note(path)) and (layer := _read(path, stamp)))
        if layers:
            return layers
    return ()


@lru_cache(maxsize=256)
def _read(path: Path, _: Stamp) -> Layer | None:
    is_ours = path.name == "onnx-lsp.toml"
    try:
        text = path.read_text(encoding="utf-8-sig")
        if not is_ours and "onnx-lsp" not in text:
            return None
        values: object = tomllib.loads(text)
    except (OSError, UnicodeError) as error:
        return Layer({}, path.parent, path.name, error=f"it cannot be read: {error}") if is_ours else None
    except (ValueError, RecursionError) as error:
        return Layer({}, path.parent, path.name, error=f"it cannot be read: {error}")
    if not is_ours and isinstance(values, dict):
        tools = values.get("tool")
        values = tools.get("onnx-lsp") if isinstance(tools, dict) else None
    if isinstance(values, dict):
        return Layer(values, path.parent, path.name, shared=True)
    return None if values is None else Layer({}, path.parent, path.name, error="`tool.onnx-lsp` must be a table")


@lru_cache(maxsize=16)
def read_target(path: Path, _version: object) -> Target:
    """Returns the target in a file, which is read again once it has another version."""
    try:
        return target_in(path.read_text(encoding="utf-8-sig"), path)
    except OSError as error:
        raise OnnxLspError(f"cannot read the target {path}: {error.strerror}") from None
    except UnicodeError:
        raise OnnxLspError(f"cannot read the target {path}: it is not UTF-8, as TOML must be") from None
