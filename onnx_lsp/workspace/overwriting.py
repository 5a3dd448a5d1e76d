"""Replaces the text of a file where it is."""

from __future__ import annotations

import os
from pathlib import Path

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.workspace.staging import staged


def overwrite(path: Path, text: str) -> None:
    """Atomic, and through symbolic links. A file with hard links is written in place, since only that keeps them."""
    target, data = path.resolve(), text.encode()
    if not os.access(target, os.W_OK):
        raise OnnxLspError(f"cannot write {path}: it is read-only")
    with staged(target) as staging:
        if target.stat().st_nlink == 1:
            staging.open(target).write(data)
            return
        with target.open("r+b") as file:
            # A full disk then fails before any of the old text is lost.
            file.write(b" " * (len(data) - file.seek(0, os.SEEK_END)))
            file.seek(0)
            file.write(data)
            file.truncate()
