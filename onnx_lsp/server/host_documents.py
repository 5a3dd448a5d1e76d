"""An open Python, C++ or Markdown document."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from onnx_lsp.files.embedded.hosts import analyze_host
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.server.documents import OpenDocument, Revision
from onnx_lsp.text.syntax.text import Source


class HostDocument(OpenDocument):
    """Its own snapshot is that of an empty text, and stands for those of the texts in it."""

    is_enabled: Callable[[], bool] = staticmethod(lambda: True)
    _texts: tuple[Snapshot, ...] = ()

    async def _analyse(self, revision: Revision) -> None:
        snapshot, self._texts = await asyncio.to_thread(self._read, revision.source, self.is_enabled())
        self.embedded[snapshot.source] = self._texts
        revision.settle(snapshot)
        if not self._is_superseded():
            self._on_snapshot(self, snapshot, revision.version)

    def _read(self, source: Source, is_enabled: bool) -> tuple[Snapshot, tuple[Snapshot, ...]]:
        texts = analyze_host(source, self.language, self.host, self._texts, self._is_superseded) if is_enabled else ()
        return analyze(Source(""), FileHost(None)), tuple(texts)
