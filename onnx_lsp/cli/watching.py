"""`onnx-lsp check --watch`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic, sleep
from typing import NamedTuple

from onnx_lsp.api.checking import Diagnostic, check_file, link_out
from onnx_lsp.cli.files import Found
from onnx_lsp.files.workspace.documents import read_document
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.files.workspace.stamps import Stamp, stamp_of
from onnx_lsp.lint.project.settings import Layer

_PAUSE_SECONDS = 0.3


class _Checked(NamedTuple):
    stamp: Stamp
    host: FileHost | None  # None for a file that may not be read
    diagnostics: list[Diagnostic]


def rounds(find: Callable[[], Found], layers: tuple[Layer, ...]) -> Iterator[tuple[list[Diagnostic], int]]:
    """All findings and the count of files: at once, and again whenever a model or a file that it uses changes."""
    before: dict[Path, _Checked] | None = None
    while True:
        started = monotonic()
        (paths, links), known = find(), before or {}
        listing_seconds = monotonic() - started
        now = {path: _checked(path, known.get(path), layers) for path in paths}
        now |= {link: _Checked(None, None, [link_out(link)]) for link in links}
        if before is None or now != known:
            yield [diagnostic for checked in now.values() for diagnostic in checked.diagnostics], len(now)
        before = now
        sleep(max(_PAUSE_SECONDS, 5 * listing_seconds))  # a huge tree must not keep a core busy


def _checked(path: Path, before: _Checked | None, layers: tuple[Layer, ...]) -> _Checked:
    stamp = stamp_of(path)
    if before and before.host and before.stamp == stamp and not before.host.is_outdated:
        return before
    host = FileHost(path, layers)
    diagnostics = check_file(path, host, lambda: read_document(path))
    if isinstance(weights := host.weights, InlineWeights):  # they may be large, and the file's stamp stands for them
        host.use_weights(weights.beside)
    return _Checked(stamp, host, diagnostics)
