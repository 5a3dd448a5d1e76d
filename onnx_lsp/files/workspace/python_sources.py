"""The file on this machine that an exporter's recorded path means."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.model.blocks.provenance import Frame


def source_file(frame: Frame, folders: Iterable[Path]) -> Path:
    """The path itself, or else its longest end that lies in one of the folders or among the installed packages."""
    parts = [part for part in frame.parts if part][-limits.NESTING :]
    # A stranger wrote the path, and Windows would send the user's credentials to a `\\\\host` just to look at it.
    is_local = frame.parts[:2] != ["", ""] and "?" not in frame.path and Path(frame.path).is_absolute()
    ends = (parts[start:] for start in range(len(parts)))
    safe_ends = [end for end in ends if not any(part == ".." or ":" in part for part in end)]
    roots = [*folders, Path(sysconfig.get_path("purelib"))]
    paths = [*([Path(frame.path)] if is_local else []), *(root.joinpath(*end) for end in safe_ends for root in roots)]
    if found := next((path for path in paths if path.suffix == ".py" and os.path.isfile(path)), None):  # noqa: PTH113
        return found
    raise OnnxLspError(f"the model was exported from {frame.path}, and there is no such Python file here")
