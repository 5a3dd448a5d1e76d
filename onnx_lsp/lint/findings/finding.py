"""Findings and their fixes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from onnx_lsp.text.syntax.text import Edit, Source, Span

if TYPE_CHECKING:  # a check that finds nothing to fix need not load the editor
    from onnx_lsp.graph.editing.editor import Change, Editor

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
    """Checks run on every keystroke, so all work belongs in `change`. That may raise OnnxLspError."""

    title: str
    change: Change
    safe: bool = False  # it guesses nothing, and cannot change what a valid model computes

    @classmethod
    def replacing(cls, title: str, text: str, *spans: Span, safe: bool = False) -> Fix:
        return cls(title, lambda edit: edit.replace_all(Edit(span, text) for span in spans), safe)


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    span: Span
    cause: object  # the message, or a typed value that gives the message as its string
    related: tuple[Related, ...] = ()
    fixes: tuple[Fix, ...] = ()
    label: str = ""  # a few words beside the underline
    severity: Severity | None = None  # None until the rule's default and the settings have been applied
    is_runnable: bool = False  # onnxruntime runs the model in spite of this error
    repeats: tuple[Span, ...] = ()  # all other places that have the same fault

    @property
    def message(self) -> str:
        return str(self.cause)


def replacement(span: Span, text: str | None, *, safe: bool = False) -> tuple[Fix, ...]:
    return () if text is None else (Fix.replacing(f"Change to `{text}`", text, span, safe=safe),)


@dataclass(frozen=True)
class StepChange:
    """A registered step as a fix. It is loaded only when it is chosen."""

    name: str
    argument: object
    options: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each flag with its names

    def __call__(self, edit: Editor) -> None:
        from onnx_lsp.passes.steps.registry import step_named

        step_named(self.name).run(edit, self.argument, **dict(self.options))
