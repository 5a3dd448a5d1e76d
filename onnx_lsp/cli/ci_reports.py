"""Reports for continuous integration: GitHub's annotations, and SARIF 2.1.0."""

from __future__ import annotations

import importlib.metadata
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from onnx_lsp.api.checking import Diagnostic, Location
from onnx_lsp.lint.findings.catalog import Rule, all_rules
from onnx_lsp.text.syntax.spelling import printable

_ANNOTATIONS = {"error": "error", "warning": "warning", "info": "notice", "hint": "notice"}
_LEVELS = {"error": "error", "warning": "warning", "info": "note", "hint": "note"}
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_IN_MESSAGES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTIES = _IN_MESSAGES | str.maketrans({":": "%3A", ",": "%2C"})
_BRACKETS = str.maketrans({"[": "\\[", "]": "\\]"})
_BRACES = str.maketrans({"{": "{{", "}": "}}"})  # SARIF reads `{0}` as a placeholder


def _repository_path(location: Location) -> Path:
    """Relative to the checkout, as annotations need it; absolute if it lies outside."""
    path = Path(os.path.normpath(Path(location.path or "-").absolute()))
    root = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    return path.relative_to(root) if path.is_relative_to(root) else path


def _message(diagnostic: Diagnostic) -> str:
    """With the line of text, where the file does not show it."""
    shown = (diagnostic.as_text or diagnostic).location
    line = f"\n{printable(shown.excerpt.strip())}" if shown.is_printed and shown.excerpt else ""
    return printable(diagnostic.message) + line


def github(diagnostic: Diagnostic) -> str:
    at = diagnostic.location
    properties: dict[str, object] = {"title": f"onnx-lsp ({diagnostic.code})", "file": _repository_path(at).as_posix()}
    if not at.is_printed:
        properties |= {"line": at.line, "endLine": at.end_line}
        if at.line == at.end_line:  # GitHub takes columns only then
            properties |= {"col": at.column, "endColumn": at.end_column}
    listed = ",".join(f"{key}={str(value).translate(_IN_PROPERTIES)}" for key, value in properties.items())
    # The log shows only the message, so that names the place too.
    message = f"{printable(at.path or '-')}:{at.line}:{at.column}: {_message(diagnostic)}"
    return f"::{_ANNOTATIONS[diagnostic.severity]} {listed}::{message.translate(_IN_MESSAGES)}"


def sarif(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    codes = sorted({diagnostic.code for diagnostic in diagnostics})
    driver = {
        "name": "onnx-lsp",
        "version": importlib.metadata.version("onnx-lsp"),
        "rules": [_rule(all_rules()[code]) for code in codes],
    }
    results = [
        {
            "ruleId": diagnostic.code,
            "ruleIndex": codes.index(diagnostic.code),
            "level": _LEVELS[diagnostic.severity],
            "message": _text(_message(diagnostic)),
            "locations": [_location(diagnostic.location)],
            "relatedLocations": [
                {"id": index, "message": _text(printable(note.message)), **_location(note.location)}
                for index, note in enumerate(diagnostic.notes)
            ],
        }
        for diagnostic in diagnostics
    ]
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _text(message: str) -> dict[str, str]:
    """SARIF reads `[text](target)` in a message as a link, and a user's name could spell one."""
    return {"text": (message.translate(_BRACKETS) if "](" in message else message).translate(_BRACES)}


def _rule(rule: Rule) -> dict[str, Any]:
    summary, explanation = rule.summary.translate(_BRACES), rule.explanation.translate(_BRACES)
    return {
        "id": rule.code,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": explanation or summary},
        "help": {"text": f"{summary}\n\n{explanation}", "markdown": f"{summary}\n\n{explanation}"},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
    }


def _location(at: Location) -> dict[str, Any]:
    path = _repository_path(at)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"startLine": at.line, "startColumn": at.column, "endLine": at.end_line, "endColumn": at.end_column}
    # A binary model has no lines, but GitHub refuses a result without one.
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1} if at.is_printed else region}
    }
