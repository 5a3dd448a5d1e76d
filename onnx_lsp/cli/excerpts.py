"""A finding drawn under the lines that it is about."""

from __future__ import annotations

import unicodedata
from dataclasses import replace
from typing import NamedTuple

import click

from onnx_lsp.api.checking import Diagnostic, Location
from onnx_lsp.text.syntax.spelling import printable

COLOURS = {"error": "red", "warning": "yellow", "info": "blue", "hint": "cyan"}


class _Mark(NamedTuple):
    location: Location
    message: str
    primary: bool


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    "))


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in _shown(text))


def _marks(diagnostic: Diagnostic) -> list[_Mark]:
    marks = [_Mark(diagnostic.location, diagnostic.label, True)]
    marks += (_Mark(note.location, note.message, False) for note in diagnostic.notes)
    if diagnostic.as_text is None:
        return marks
    # `node {` says nothing, so show the ONNX text, under the line numbers of the file.
    return [
        shown._replace(location=replace(at, line=line, end_line=line + at.end_line - at.line))
        for mark, shown in zip(marks, _marks(diagnostic.as_text), strict=True)
        for at, line in [(shown.location, mark.location.line)]
    ]


def render(diagnostic: Diagnostic) -> str:
    place, colour = diagnostic.location, COLOURS[diagnostic.severity]
    marks = _marks(diagnostic)
    gutter = " " * max(len(str(mark.location.line)) for mark in marks)
    title = click.style(f"{diagnostic.severity}[{diagnostic.code}]", fg=colour, bold=True)
    lines = [f"{title}: {click.style(printable(diagnostic.message), bold=True)}"]
    by_line: dict[tuple[bool, str, int, int, str], list[_Mark]] = {}
    for mark in marks:
        at = mark.location
        by_line.setdefault((at.path != place.path, at.path or "-", at.line, at.excerpt_column, at.excerpt), []).append(
            mark
        )
    shown_path, shown_line = None, 0
    for (_, path, line, *_), here in sorted(by_line.items()):
        if path != shown_path:
            at = here[0].location if shown_path else place
            how = " (shown as ONNX text)" if here[0].location.is_printed else ""
            lines.append(f"{gutter}{_frame('-->')} {printable(path)}:{at.line}:{at.column}{how}")
        elif line > shown_line + 1:
            lines.append(_frame("..."))
        shown_path, shown_line = path, line
        if here[0].location.excerpt:
            lines += _excerpt(here, gutter, colour)
    return "\n".join([*lines, ""])


def _frame(text: str) -> str:
    return click.style(text, fg="blue", bold=True)


def _excerpt(marks: list[_Mark], gutter: str, colour: str) -> list[str]:
    first = marks[0].location
    lead = "…" if first.excerpt_column > 1 else ""
    lines = [f"{_frame(f'{first.line:>{len(gutter)}} |')} {lead}{_shown(first.excerpt)}"]
    for at, message, primary in sorted(marks, key=lambda mark: -mark.location.column):
        start = at.column - at.excerpt_column
        end = at.end_column - at.excerpt_column if at.end_line == at.line else len(at.excerpt)
        underline = ("^" if primary else "-") * max(1, _width(at.excerpt[start:end]))
        drawn = click.style(f"{underline} {printable(message)}".rstrip(), fg=colour if primary else "blue", bold=True)
        lines.append(f"{gutter} {_frame('|')} {' ' * (len(lead) + _width(at.excerpt[:start]))}{drawn}")
    return lines
