"""`check --fix`. Only ONNX text is changed; a model in another format is just checked."""

from __future__ import annotations

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from onnx_lsp.cli import files
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.formats.kinds import format_of_name, host_language
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.files.workspace.safe_writes import write_text
from onnx_lsp.lint.analysis.reviewing import editor_of, safe_fixes
from onnx_lsp.lint.project.settings import Layer
from onnx_lsp.passes.steps.fix import fix
from onnx_lsp.text.syntax.spelling import counted, printable


def fix_files(paths: list[Path], layers: tuple[Layer, ...]) -> list[str]:
    """Returns a message for each file that could not be written."""
    texts = [path for path in paths if format_of_name(path) != "binary" and path.is_file()]
    results = list(files.for_each(texts, partial(_fix_file, layers=layers), "Fixing"))
    for path in paths:
        if format_of_name(path) not in (None, "text"):
            click.echo(
                printable(f"note: --fix changes only ONNX text, so {path} is left as it is; see `onnx-lsp edit --fix`"),
                err=True,
            )
    if count := results.count(True):
        click.echo(f"Fixed {counted(count, 'file')}", err=True)
    return [result for result in results if isinstance(result, str)]


def _fix_file(path: Path, layers: tuple[Layer, ...]) -> bool | str:
    try:
        document = files.read(path)
    except OnnxLspError:  # the check that follows reports it
        return False
    if (text := _fixed(document, layers).text) == document.text:
        return False
    try:
        write_text(path, text)
    except OnnxLspError as error:
        return str(error)
    return True


def fix_standard_input(name: Path | None, layers: tuple[Layer, ...]) -> Document:
    """Writes the text, changed or not, to standard output."""
    document = _fixed(files.read(files.STANDARD_INPUT, name), layers)
    if document.format != "text":
        raise OnnxLspError("--fix takes only ONNX text from standard input")
    sys.stdout.buffer.write(document.text.encode())
    return document


def _fixed(document: Document, layers: tuple[Layer, ...]) -> Document:
    if document.format != "text" or host_language(document.path):  # a test may need its string just as it is
        return document
    if not safe_fixes(snapshot := analyze_document(document, layers)):
        return document
    fix(edit := editor_of(snapshot))
    return replace(document, text=edit.model.source.text)
