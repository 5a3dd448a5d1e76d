"""The `onnx-lsp` command. A command's module imports nothing heavy until it runs, so that `--help` is instant."""

from __future__ import annotations

import argparse
import atexit
import gc
import importlib
import io
import signal
import sys
from pathlib import Path
from typing import Any

import click

from onnx_lsp.cli.wildcards import with_expanded_paths
from onnx_lsp.discovery import load_plugin_files
from onnx_lsp.errors import OnnxLspError, Terminated

# Each is a module of this package with a `command`.
_COMMANDS = (
    "info",
    "show",
    "check",
    "shapes",
    "extract",
    "edit",
    "compare",
    "find",
    "run",
    "reduce",
    "convert",
    "format",
    "rule",
    "server",
)
_PLUGINS = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
_PLUGINS.add_argument("--plugin", action="append", default=[])


class _Failure(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return with_expanded_paths(importlib.import_module(f"onnx_lsp.cli.{cmd_name}").command)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A plugin brings steps and rules, so it is loaded before a command reads its own words."""
        try:
            given, rest = _PLUGINS.parse_known_args(args)
        except argparse.ArgumentError:
            raise click.UsageError("--plugin takes a Python file.") from None
        ctx.obj = given.plugin
        return super().parse_args(ctx, rest if given.plugin else args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            load_plugin_files(map(Path, ctx.obj))
            return super().invoke(ctx)
        except OnnxLspError as error:
            raise _Failure(str(error)) from None
        except BrokenPipeError:  # click ends quietly
            raise
        except OSError as error:
            raise _Failure(str(error)) from None
        except MemoryError:
            raise _Failure("out of memory") from None


@click.group(cls=_Commands, name="onnx-lsp", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="onnx-lsp", message="onnx-lsp %(version)s")
def commands() -> None:
    """A language server and linter for ONNX models.

    With any command, `--plugin FILE.py` loads rules and rewrites of your own.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Names may be in any script. A terminal may lack it, and Windows gives a pipe a code page of 256 letters.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace", newline="\n")
    # Trees and facts hold no cycles, and the collector would walk them again and again while they are built.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)  # or it walks them once more at the end
    signal.signal(signal.SIGTERM, _terminate)  # so that half-written files are removed
    try:
        commands(prog_name="onnx-lsp", windows_expand_args=False)
    except Terminated:
        sys.exit(128 + signal.SIGTERM)


def _terminate(*_: object) -> None:
    raise Terminated
