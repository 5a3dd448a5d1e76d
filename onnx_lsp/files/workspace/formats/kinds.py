"""The formats, and the suffixes that name them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal

Format = Literal["text", "binary", "json", "textproto"]

TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")
SUFFIXES: dict[str, Format] = {
    **dict.fromkeys(TEXT_SUFFIXES, "text"),
    **dict.fromkeys((".onnx", ".pb"), "binary"),
    **dict.fromkeys((".json", ".onnxjson"), "json"),
    **dict.fromkeys((".textproto", ".txtpb", ".pbtxt", ".prototxt"), "textproto"),
}
_HOST_LANGUAGES = {
    **dict.fromkeys((".py", ".pyi"), "python"),
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".hxx", ".c"), "cpp"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
}
_LEAD = r"\ufeff?(?:\s++|(?:#|//)[^\n]*+)*+"
_MODEL_SCALARS = "ir_version|producer_name|producer_version|domain|model_version|doc_string"
_MODEL_MESSAGES = "graph|opset_import|metadata_props|functions|training_info|configuration"
# In ONNX text a first word is followed by `(`, `<`, `=` or `,`, and a first brace by a node.
_TEXTPROTO = re.compile(rf"{_LEAD}(?:(?:{_MODEL_SCALARS})\s*:|(?:{_MODEL_MESSAGES})\s*[:{{])")
_JSON = re.compile(rf'{_LEAD}\{{\s*"\w+"\s*:')


def format_of_name(path: Path | None) -> Format | None:
    return SUFFIXES.get(path.suffix.lower()) if path else None


def host_language(path: Path | None) -> str | None:
    """Returns the language of a file that is no model, but may have ONNX text in it."""
    return _HOST_LANGUAGES.get(path.suffix.lower()) if path else None


def format_of_text(text: str, path: Path | None) -> Format:
    """Content comes first, since protobuf text is also kept in files named `.onnxtxt`."""
    if _TEXTPROTO.match(text):
        return "textproto"
    named = format_of_name(path)
    return "json" if _JSON.match(text) else named if named in ("json", "textproto") else "text"
