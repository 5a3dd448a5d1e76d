"""Settings that a user chose in the editor for a file that can hold no directive. They outlive the server."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.safe_writes import write_text


def pinned_settings(model: Path) -> Mapping[str, Any]:
    try:
        return dict(json.loads(_file_for(model).read_bytes())["settings"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def pin_settings(model: Path, settings: Mapping[str, Any]) -> None:
    file = _file_for(model)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if settings:
            write_text(file, json.dumps({"model": str(model), "settings": dict(settings)}))
        else:
            file.unlink(missing_ok=True)
    except OSError as error:
        raise OnnxLspError(f"cannot keep the setting in {file.parent}: {error.strerror}") from None


def _file_for(model: Path) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.normcase(model.absolute()))).hexdigest()[:32]
    return platformdirs.user_state_path("onnx-lsp", appauthor=False) / "settings" / f"{name}.json"
