"""Which files may hold ONNX text, and the analysis of what they hold: the entry to this package."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.files.embedded import cpp, markdown, python
from onnx_lsp.files.embedded.holes import certain_findings
from onnx_lsp.files.embedded.snippets import EmbeddedSource, Snippet
from onnx_lsp.files.embedded.stand_ins import with_stand_ins
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.files.workspace.formats.kinds import host_language
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.rules.context import Cancelled
from onnx_lsp.text.syntax.text import Source


class _Finder(NamedTuple):
    sign: str  # a pattern that any host with ONNX text has in it
    snippets_in: Callable[[str], Iterable[Snippet]]


# By the protocol's language id.
HOST_LANGUAGES = {
    "python": _Finder(python.SIGN, python.snippets_in),
    "cpp": _Finder(cpp.SIGN, cpp.snippets_in),
    "c": _Finder(cpp.SIGN, cpp.snippets_in),
    "markdown": _Finder(markdown.SIGN, markdown.snippets_in),
}
_WORDS = ("onnx", "ONNX", "Onnx", "ir_version", "opset_import", "parse_")
# A string is part of a program, and is not the model that a folder's settings compare or run.
_FOR_MODEL_FILES = ("reference", "sample")
# Where the text will be parsed, no folder is known.
_NO_FOLDER = InlineWeights(None)


@cache
def _sign(language: str) -> re.Pattern[str]:
    return re.compile(HOST_LANGUAGES[language].sign)


def may_hold_text(text: str, language: str) -> bool:
    """Plain searches come first, since they are many times faster than the pattern."""
    return (
        len(text) <= limits.HOST_BYTES and any(word in text for word in _WORDS) and bool(_sign(language).search(text))
    )


def is_host_file(path: Path) -> bool:
    """For walking a folder: whether the file is worth checking."""
    language = host_language(path)
    try:
        if language is None or not path.is_file() or path.stat().st_size > limits.HOST_BYTES:
            return False
        return may_hold_text(path.read_text("utf-8", "replace"), language)
    except OSError:
        return False


def analyze_host(
    source: Source,
    language: str,
    host: FileHost,
    previous: Sequence[Snapshot] = (),
    should_stop: Callable[[], bool] = lambda: False,
) -> Iterator[Snapshot]:
    """A snapshot for each text in the file, whose source is an EmbeddedSource."""
    if not may_hold_text(source.text, language):
        return
    asked = {key for layer in host.overrides if not layer.shared for key in layer.values}
    host.pinned = {key: "" for key in _FOR_MODEL_FILES if key not in asked}
    host.use_weights(_NO_FOLDER)
    earlier = {snapshot.text: snapshot for snapshot in previous}
    for snippet in map(with_stand_ins, HOST_LANGUAGES[language].snippets_in(source.text)):
        if should_stop():
            raise Cancelled
        inner = EmbeddedSource(snippet, source)
        if before := earlier.pop(inner.text, None):
            inner.text = before.text  # the very same string is not parsed again
        snapshot = analyze(inner, host, before, should_stop=should_stop, kind=snippet.kind)
        yield replace(snapshot, findings=certain_findings(snapshot, snippet) if snapshot.tree.graphs else [])


def findings_in_host(source: Source, language: str, host: FileHost) -> Iterator[Finding]:
    """Yields the findings in a file's ONNX texts, with spans in that file."""
    for snapshot in analyze_host(source, language, host):
        assert isinstance(snapshot.source, EmbeddedSource)
        outer = snapshot.source.snippet.outer
        for finding in snapshot.findings:
            related = tuple(note if note.file else note._replace(span=outer(note.span)) for note in finding.related)
            yield replace(finding, span=outer(finding.span), related=related, fixes=(), repeats=())
