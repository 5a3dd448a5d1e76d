"""Findings and their fixes, as data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from onnx_lsp.syntax.text import Edit, Source, Span

if TYPE_CHECKING:
    from onnx_lsp.rules.context import Context

# Makes the edits for the subjects of any number of fixes at once. It may raise OnnxLspError.
Maker = Callable[["Context", list[Any]], Iterable[Edit]]
Severity = Literal["error", "warning", "info", "hint"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info", "hint")


class OtherFile(NamedTuple):
    path: Path
    source: Source  # its text, or the text that a binary model is shown as


class Related(NamedTuple):
    span: Span
    message: str
    file: OtherFile | None = None  # None for the finding's own file


@dataclass(frozen=True, slots=True)
class Fix:
    """Checks run on every keystroke, so a fix that takes work gives `make` and `subject` in place of `edits`."""

    title: str
    edits: tuple[Edit, ...] = ()
    safe: bool = False  # it guesses nothing, and cannot change what a valid model computes
    make: Maker | None = None
    subject: Any = field(default=None, compare=False, repr=False)

    def made(self, context: Context) -> list[Edit]:
        return list(self.make(context, [self.subject]) if self.make else self.edits)


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    span: Span
    message: str
    related: tuple[Related, ...] = ()
    fixes: tuple[Fix, ...] = ()
    label: str = ""  # a few words beside the underline
    severity: Severity | None = None  # None until the rule's default and the settings have been applied


def replacement(span: Span, text: str | None) -> tuple[Fix, ...]:
    return () if text is None else (Fix(f"Change to `{text}`", (Edit(span, text),)),)


def guessed(span: Span, message: str) -> tuple[Fix, ...]:
    """For a message that ends in `spelling.did_you_mean`, about the text at the span."""
    guess = message.partition("; did you mean `")[2]
    return replacement(span, guess.removesuffix("`?") or None)
