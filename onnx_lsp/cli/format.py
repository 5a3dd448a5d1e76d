"""`onnx-lsp format`."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.text.syntax.spelling import counted


class _Outcome(NamedTuple):
    changed: bool = False
    failure: str = ""


@click.command("format")
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True), metavar="PATH...")
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if a file would change.")
def command(paths: tuple[Path, ...], check: bool) -> None:
    """Lay out ONNX text in files and folders, or from standard input (-) to standard output.

    Only white space changes. A file with a syntax error is left as it is, and the status is then 2.
    """
    from onnx_lsp.cli import files
    from onnx_lsp.files.workspace.documents import TEXT_SUFFIXES
    from onnx_lsp.files.workspace.walking import is_model_file
    from onnx_lsp.text.syntax.spelling import printable

    found, links = files.expand(paths, wanted=lambda path: path.suffix.lower() in TEXT_SUFFIXES and is_model_file(path))
    outcomes = list(files.for_each(found, partial(_format, check=check, named=frozenset(paths)), "Formatting"))
    outcomes += (_Outcome(failure=f"{link} leads out of the project; name it to have it read") for link in links)
    for path, (changed, failure) in zip((*found, *links), outcomes, strict=True):
        if failure:
            click.echo(printable(f"Error: {failure}"), err=True)
        elif changed and check:
            click.echo(printable(f"Would format {path}"))
    count = sum(outcome.changed for outcome in outcomes)
    if found != [files.STANDARD_INPUT]:
        verb = "would be formatted" if check else "formatted"
        click.echo(f"{count:,} of {counted(len(found), 'file')} {verb}", err=True)
    raise SystemExit(2 if any(outcome.failure for outcome in outcomes) else int(check and count > 0))


def _format(path: Path, check: bool, named: frozenset[Path]) -> _Outcome:
    from onnx_lsp.cli import files
    from onnx_lsp.files.workspace.formats.kinds import host_language
    from onnx_lsp.files.workspace.models import require_no_syntax_errors
    from onnx_lsp.files.workspace.safe_writes import write_text
    from onnx_lsp.text.syntax.formatter import format_edits
    from onnx_lsp.text.syntax.parser import parse
    from onnx_lsp.text.syntax.text import Source, apply_edits

    try:
        document = files.read(path)
        if document.format != "text" or host_language(path):  # in a folder, it is another tool's file with our suffix
            return _Outcome(failure=f"{path} is not ONNX text, so it is left as it is" if path in named else "")
        tree = parse(document.text)
        edits = format_edits(Source(document.text), tree)
        if path == files.STANDARD_INPUT and not check:
            sys.stdout.buffer.write(apply_edits(document.text, edits).encode())
        elif edits and not check:
            write_text(path, apply_edits(document.text, edits))
        if tree.has_errors:
            require_no_syntax_errors(tree, document.path)
    except OnnxLspError as error:
        return _Outcome(failure=str(error))
    return _Outcome(changed=bool(edits))
