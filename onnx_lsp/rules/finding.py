"""Findings and their fixes, as data."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from onnx_lsp.syntax.text import Edit, Source, Span

Severity = Literal["error", "warning", "info", "hint"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info", "hint")


class OtherFile(NamedTuple):
    path: Path
    source: Source  # its text, or the text that a binary model is shown as


class Related(NamedTuple):
    span: Span
    message: str
    file: OtherFile | None = None  # None for the finding's own file


class Fix(NamedTuple):
    title: str
    edits: tuple[Edit, ...]
    safe: bool = False  # it cannot change what a valid model computes


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    span: Span
    message: str
    related: tuple[Related, ...] = ()
    fixes: tuple[Fix, ...] = ()
    label: str = ""  # a few words beside the underline
    severity: Severity | None = None  # None until the rule's default and the settings have been applied


def replacement(span: Span, text: str | None, *, safe: bool = False) -> tuple[Fix, ...]:
    return () if text is None else (Fix(f"Change to `{text}`", (Edit(span, text),), safe),)
