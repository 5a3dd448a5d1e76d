"""`onnx-lsp check`."""

from __future__ import annotations

import os
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from onnx_lsp.cli.options import dim_option, runtimes_option, trust_option
from onnx_lsp.errors import OnnxLspError

if TYPE_CHECKING:
    from collections.abc import Callable

    from onnx_lsp.api.checking import Diagnostic
    from onnx_lsp.cli.files import Found
    from onnx_lsp.lint.project.settings import Layer

_FORMATS = ("full", "concise", "json", "github", "sarif")


@click.command("check")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, allow_dash=True, readable=False), metavar="PATH...")
@click.option("--reference", type=click.Path(path_type=Path), help="Also report differences from this model.")
@dim_option
@runtimes_option
@click.option("--fix", is_flag=True, help="First apply the fixes that cannot change what a valid model computes.")
@click.option("--format", "format_", type=click.Choice(_FORMATS), default="full", show_default=True)
@click.option("--error-on-warning", is_flag=True, help="Exit with 1 if there is a warning too.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out what this .gitignore pattern matches.")
@click.option("--force-exclude", is_flag=True, help="Apply excludes also to the paths that are named.")
@click.option(
    "--stdin-filename",
    type=click.Path(path_type=Path, readable=False),
    help="The file that standard input stands for. It picks the format, the settings and the weights.",
)
@click.option("--watch", is_flag=True, help="Check again whenever a file changes.")
@trust_option
def command(
    paths: tuple[Path, ...],
    reference: Path | None,
    dims: dict[str, int],
    targets: list[str] | None,
    fix: bool,
    format_: str,
    error_on_warning: bool,
    exclude: tuple[str, ...],
    force_exclude: bool,
    stdin_filename: Path | None,
    watch: bool,
    trust: bool,
) -> None:
    """Report the faults in files, folders, or standard input (-).

    Exits with 1 if there is an error.
    """
    paths = paths or ((Path("-"),) if stdin_filename else ())
    if not paths:
        raise click.UsageError("Missing argument 'PATH...'.")
    if stdin_filename and Path("-") not in paths:
        raise click.UsageError("--stdin-filename names standard input, so give `-` as a path, or no path.")
    if watch and Path("-") in paths:
        raise click.UsageError("--watch cannot watch standard input.")
    if fix and (watch or (Path("-") in paths and len(paths) > 1)):
        raise click.UsageError("--fix goes neither with --watch, nor with standard input beside other paths.")

    from onnx_lsp.api.checking import link_out
    from onnx_lsp.cli import files, reports
    from onnx_lsp.files.workspace.host import overrides
    from onnx_lsp.files.workspace.walking import is_excluded, is_model_file

    layers = overrides({"reference": reference, "dims": dims, "target": targets, "trust": trust}, "the command line")
    excludes = overrides({"exclude": exclude or None, "trust": trust}, "the command line")
    if force_exclude:
        named = {files.STANDARD_INPUT: stdin_filename}
        paths = tuple(path for path in paths if not ((name := named.get(path, path)) and is_excluded(name, excludes)))

    def is_there(path: Path) -> bool:
        return path == files.STANDARD_INPUT or os.path.lexists(path)

    def find() -> Found:
        there = list(filter(is_there, paths))
        return files.expand(there, excludes, lambda p: is_model_file(p) or _is_host_file(p))

    missing = [str(path) for path in paths if not is_there(path)]
    if watch and not missing:
        _watch(find, layers, format_)
    diagnostics: list[Diagnostic] = []
    unwritten: list[str] = []
    if fix and paths == (files.STANDARD_INPUT,):
        diagnostics = _fix_standard_input(layers, stdin_filename, format_)
    elif not missing or (len(missing) < len(paths) and not watch):
        (found, links), work = find(), partial(_check, layers=layers, stdin_filename=stdin_filename)
        if fix:
            from onnx_lsp.cli.fixing import fix_files

            unwritten = fix_files(found, layers)
        diagnostics = [d for batch in files.for_each(found, work, "Checking") for d in batch]
        diagnostics += map(link_out, links)
        reports.write(diagnostics, format_, len(found) + len(links))
    if missing:
        raise OnnxLspError(f"{', '.join(missing)}: no such file or folder")
    if unwritten:
        raise OnnxLspError("; ".join(unwritten))
    failing = ("error", "warning") if error_on_warning else ("error",)
    raise SystemExit(int(any(diagnostic.severity in failing for diagnostic in diagnostics)))


def _check(path: Path, layers: tuple[Layer, ...], stdin_filename: Path | None) -> list[Diagnostic]:
    from onnx_lsp.api.checking import check_file
    from onnx_lsp.cli import files
    from onnx_lsp.files.workspace.host import FileHost

    name = stdin_filename if path == files.STANDARD_INPUT else path
    host = FileHost(name, layers)
    return check_file(name, host, lambda: files.read(path, stdin_filename))


def _fix_standard_input(layers: tuple[Layer, ...], name: Path | None, format_: str) -> list[Diagnostic]:
    from onnx_lsp.api.checking import check_document
    from onnx_lsp.cli import fixing, reports

    diagnostics = check_document(fixing.fix_standard_input(name, layers), layers)
    with redirect_stdout(sys.stderr):  # standard output holds the text
        reports.write(diagnostics, format_, 1)
    return diagnostics


def _watch(find: Callable[[], Found], layers: tuple[Layer, ...], format_: str) -> None:
    from onnx_lsp.cli import reports
    from onnx_lsp.cli.watching import rounds

    try:
        for diagnostics, file_count in rounds(find, layers):
            click.clear()
            reports.write(diagnostics, format_, file_count)
            reports.echo(f"[{time.strftime('%X')}] Watching for changes; Ctrl+C stops.", err=True)
    except KeyboardInterrupt:
        raise SystemExit(0) from None


def _is_host_file(path: Path) -> bool:
    from onnx_lsp.files.embedded.hosts import is_host_file  # only a folder's search needs all that

    return is_host_file(path)
