"""The files that a client's URIs name."""

from __future__ import annotations

import re
from pathlib import Path

from pygls.uris import to_fs_path

from onnx_lsp.files.workspace.formats.kinds import format_of_name

_THIS_MACHINE = re.compile(r"^file://localhost(?=/)", re.IGNORECASE)  # pygls takes any host for a network share
_SCHEME = re.compile(r"^(?!untitled:)[^:/]+:(?=/)")


def path_of(uri: str) -> Path | None:
    """None unless the URI is a file's."""
    try:
        path = to_fs_path(_THIS_MACHINE.sub("file://", uri))
    except ValueError:
        return None
    # pygls gives a drive letter in lower case, and Windows in upper case.
    return Path(path[0].upper() + path[1:]) if path and "\0" not in path else None


def model_path_of(uri: str) -> Path | None:
    """Also for the text view of a binary model, whose URI is the file's under any scheme."""
    viewed = path_of(_SCHEME.sub("file:", uri))
    return viewed if format_of_name(viewed) == "binary" else path_of(uri)
