"""Helpers for tests that read like bug reports."""

import re
import textwrap
from contextlib import suppress

import numpy as np
import pytest
from click.testing import CliRunner

from onnx_lsp.cli.main import commands
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
_MARK = re.compile(r"^\s*#\s*?(\^+) ([a-z-]+)(?:: (.*))?$")


def analysis(text, path=None):
    """The snapshot of a dedented text."""
    return analyze_document(Document(textwrap.dedent(text).lstrip("\n"), path))


def cursor(text):
    """The snapshot of a text, and the offset of the `$0` that was in it."""
    text = textwrap.dedent(text).lstrip("\n")
    return analyze_document(Document(text.replace("$0", ""))), text.index("$0")


def check(text, path=None, hints=False):
    """Assert that the findings are just those marked under their lines, and return the snapshot.

    A mark is `#   ^^^ code` or `#   ^^^ code: part of the message`. Its first caret stands under the finding's start;
    several carets give its width too. Hints count only if asked for.
    """
    snapshot = analysis(text, path)
    expected, code_line = [], 0
    for number, line in enumerate(snapshot.text.split("\n")):
        if mark := _MARK.match(line):
            expected.append((code_line, mark.start(1), mark[2], len(mark[1]), mark[3] or ""))
        else:
            code_line = number
    findings = [finding for finding in snapshot.findings if hints or finding.severity != "hint"]
    found = sorted(((*snapshot.source.position(f.span.start), f.code, f) for f in findings), key=lambda row: row[:3])
    shown = "\n".join(f"{line + 1}:{column + 1} {code}: {finding.message}" for line, column, code, finding in found)
    assert [row[:3] for row in found] == [row[:3] for row in sorted(expected)], shown
    for (*_, finding), (*_, width, words) in zip(found, sorted(expected), strict=True):
        assert words in finding.message, shown
        assert width in (1, finding.span.end - finding.span.start), shown
    return snapshot


def types(text):
    """The type of each value of the main graph, as it is shown to users."""
    return {name: str(fact) for name, fact in analysis(text).inference.main.facts.items() if fact}


def assert_close(got, wanted, *tolerances, **more):
    """With the same shape and type. numpy 1 has no `strict` for that."""
    assert (np.shape(got), np.asarray(got).dtype) == (np.shape(wanted), np.asarray(wanted).dtype), more
    np.testing.assert_allclose(got, wanted, *tolerances, **more)


def link(path, target):
    """Skips the test where it cannot be made: Windows asks for a privilege."""
    with suppress(OSError):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("no links can be made here")


def cli(*arguments, input=None):
    """The command line, in this process."""
    return CliRunner().invoke(commands, list(map(str, arguments)), input=input, catch_exceptions=False)
