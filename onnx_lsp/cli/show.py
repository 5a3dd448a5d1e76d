"""`onnx-lsp show`."""

from __future__ import annotations

from pathlib import Path

import click


@click.command("show")
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True), metavar="MODEL")
@click.option(
    "--git",
    "for_git",
    is_flag=True,
    help="For git's textconv: leave external data unread, and print why a file cannot be read in place of failing.",
)
def command(path: Path, for_git: bool) -> None:
    """Print a model for reading and for diffs.

    Names are short, nodes stand by block, and a digest stands for each weight. For ONNX text, use `convert`.
    """
    from onnx_lsp.api.showing import text_for_reading
    from onnx_lsp.cli import files
    from onnx_lsp.files.workspace.documents import UnreadableError
    from onnx_lsp.text.syntax.spelling import printable

    try:
        text, notes = text_for_reading(files.read(path), reads_external_data=not for_git)
    except UnreadableError as error:
        if not for_git:
            raise
        text, notes = f"# {printable(error.cause)}\n", []
    click.echo(text.encode(errors="replace"), nl=False)
    for note in notes:
        click.echo(printable(f"note: {note}"), err=True)
