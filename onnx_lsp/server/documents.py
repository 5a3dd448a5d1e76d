"""An open document: its text, and the analysis that trails it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.files.workspace.buffers import BinaryFile, BufferContents, is_plain, read_textual_buffer, read_view
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.files.workspace.origins import Origin
from onnx_lsp.graph.shapes.scope import Pace
from onnx_lsp.ide.size_names import SizeNames
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.lint.project.run_results import LastRun
from onnx_lsp.lint.rules.context import Cancelled
from onnx_lsp.text.syntax.text import Edit, Encoding, Source, Span

_log = logging.getLogger(__name__)
# How long inference may go on before the edited place is published.
_EARLY_SECONDS = 0.004
_FIRST_SECONDS = 0.25
_PAUSE_SECONDS = 0.3
_LONG_TEXT_LINES = 1000


def content_modified() -> JsonRpcException:
    return JsonRpcException("the document changed", lsp.LSPErrorCodes.ContentModified)


@dataclass(eq=False)
class Revision:
    """One state of the text. A future gives None if a later revision took its place."""

    source: Source
    version: int
    early: asyncio.Future[Snapshot | None] = field(default_factory=asyncio.Future)
    complete: asyncio.Future[Snapshot | None] = field(default_factory=asyncio.Future)
    readers: int = 0
    run: LastRun | None = None  # whatever brings a later revision may also have changed what a run would show
    run_host: FileHost | None = None  # knows the files that the run read, which its command may have named

    def settle(self, snapshot: Snapshot | None) -> None:
        if not self.early.done():
            self.early.set_result(snapshot)
        if not self.complete.done() and (snapshot is None or snapshot.complete):
            self.complete.set_result(snapshot)


class OpenDocument:
    """All methods are for the event loop. Analysis runs in a thread, one pass at a time."""

    def __init__(
        self,
        item: lsp.TextDocumentItem,
        host: FileHost,
        binary: BinaryFile | None,
        on_snapshot: Callable[[OpenDocument, Snapshot, int], None],
        progress: Callable[[str], AbstractAsyncContextManager[object]],
    ) -> None:
        self.uri, self.language, self.path, self.host = item.uri, item.language_id, host.path, host
        self.binary = binary  # the file that this is a view of
        self.is_for_reading = False
        self.size_names = SizeNames()
        self.revision = Revision(Source(item.text), item.version)
        self.origins: WeakKeyDictionary[Source, Origin] = WeakKeyDictionary()  # by the source of a snapshot
        self.embedded: WeakKeyDictionary[Source, tuple[Snapshot, ...]] = WeakKeyDictionary()  # likewise, in a host
        self._on_snapshot, self._progress = on_snapshot, progress
        self._queue: deque[Revision] = deque()
        self._snapshot: Snapshot | None = None
        self._task: asyncio.Task[None] | None = None
        self._closed = False
        host.last_run = lambda: self.revision.run
        self._enqueue()

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    @property
    def is_outdated(self) -> bool:
        """Whether a file that its analysis or its run rests on has changed."""
        return any(host and host.is_outdated for host in (self.host, self.revision.run_host))

    def uses(self, path: Path) -> bool:
        return any(host and host.uses(path) for host in (self.host, self.revision.run_host))

    def change(self, params: lsp.DidChangeTextDocumentParams, encoding: Encoding) -> None:
        source = self.revision.source
        for change in params.content_changes:
            if isinstance(change, lsp.TextDocumentContentChangePartial):
                ends = (source.offset(at.line, at.character, encoding) for at in (change.range.start, change.range.end))
                source = source.edited([Edit(Span(*sorted(ends)), change.text)])
            else:
                source = Source(change.text)
        self.revision = Revision(source, params.text_document.version)
        self._enqueue()

    def refresh(self) -> None:
        """Analyse the same text again, because something around it changed."""
        self.revision = Revision(self.revision.source, self.revision.version)
        self._enqueue()

    def show_run(self, run: LastRun, run_host: FileHost) -> None:
        """Analyse the same text again with a run's results, which last until the text or one of its files changes."""
        self.revision = Revision(self.revision.source, self.revision.version, run=run, run_host=run_host)
        self._enqueue()

    def compare_structure(self) -> None:
        """Reports the differences of structure from now on, whatever the settings say. The last run's results stay."""
        self.host.asked = {"compare": "structure"}
        earlier = self.revision
        self.revision = Revision(earlier.source, earlier.version, run=earlier.run, run_host=earlier.run_host)
        self._enqueue()

    def close(self) -> None:
        self._closed = True
        while self._queue:
            self._queue.pop().settle(None)

    async def snapshot(self, *, complete: bool = False) -> tuple[Snapshot, int]:
        """The analysis of the text as it is now, and its version."""
        revision = self.revision
        while True:
            revision.readers += 1
            try:
                is_finished = revision.complete.done() and revision.complete.result() is not None
                snapshot = await asyncio.shield(revision.complete if complete or is_finished else revision.early)
            finally:
                revision.readers -= 1
            if snapshot is not None:
                return snapshot, revision.version
            if self._closed or self.revision is revision or self.revision.source is not revision.source:
                raise content_modified()
            revision = self.revision

    async def pause_in_typing(self) -> None:
        """In a long text, work on all of it would hold up the next key. Raises if that key comes."""
        source = self.revision.source
        if source.line_count > _LONG_TEXT_LINES:
            await asyncio.sleep(_PAUSE_SECONDS)
            if self._closed or self.revision.source is not source:
                raise content_modified()

    def _enqueue(self) -> None:
        self._queue.append(self.revision)
        self._task = self._task or asyncio.create_task(self._work())

    async def _work(self) -> None:
        try:
            while self._queue:
                revision = self._queue.popleft()
                try:
                    if revision.readers or not self._queue:  # else nobody needs this state any more
                        self.host.begin_analysis(self.binary.path if self.binary else None)
                        await self._analyse(revision)
                except Cancelled:
                    pass
                except Exception:
                    _log.exception("the analysis of %s failed", self.uri)
                    self._snapshot = None
                revision.settle(None)
        finally:
            self._task = None

    async def _read_source(self, source: Source) -> BufferContents:
        if self.binary:
            return await asyncio.to_thread(read_view, source, self.binary)
        if is_plain(source, self.path):
            return BufferContents(source)
        return await asyncio.to_thread(read_textual_buffer, source, self.path)

    def _is_superseded(self) -> bool:
        return bool(self._queue) or self._closed

    async def _analyse(self, revision: Revision) -> None:
        async with self._progress(f"Checking {self.path.name if self.path else 'the model'}"):
            source, weights, origin, self.host.obstacle = await self._read_source(revision.source)
            self.host.use_weights(weights)
            self.is_for_reading = isinstance(source, ReadingSource)
            self.origins.update({source: origin} if origin else {})
            pace = Pace(_timer(_EARLY_SECONDS if self._snapshot else _FIRST_SECONDS), catch_up=False)
            while True:
                snapshot = self._snapshot = await asyncio.to_thread(
                    analyze, source, self.host, self._snapshot, pace=pace, should_stop=self._is_superseded
                )
                revision.settle(snapshot)
                if self._is_superseded():
                    return
                self._on_snapshot(self, snapshot, revision.version)
                if snapshot.complete:
                    return
                await asyncio.sleep(0)  # requests that waited for this snapshot go first
                pace = Pace(lambda _: self._is_superseded())


def _timer(seconds: float) -> Callable[[int], bool]:
    """True from that long after it is first asked."""
    deadline = None

    def is_over(_: int) -> bool:
        nonlocal deadline
        deadline = deadline or time.monotonic() + seconds
        return time.monotonic() > deadline

    return is_over
