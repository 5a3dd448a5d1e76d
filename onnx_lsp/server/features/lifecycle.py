"""Start, end, and the chores between edits."""

from __future__ import annotations

import asyncio
import gc
import sys
import time

import psutil
from lsprotocol import types as lsp

from onnx_lsp.graph.shapes import registry
from onnx_lsp.ide.view import View
from onnx_lsp.server.core import Server
from onnx_lsp.server.lifetime import leave

_POLL_SECONDS = 0.5
_IDLE_SECONDS = 5
_ANALYSES_PER_SWEEP = 20
_MOST_GROWTH = 1.25


def register(server: Server) -> None:
    @server.feature(lsp.INITIALIZE)
    def initialize(params: lsp.InitializeParams) -> None:
        options = params.initialization_options
        server.initialization_options = options if isinstance(options, dict) else {}
        server.client_name = params.client_info.name if params.client_info else ""
        for prepare in server.on_initialize:
            prepare()
        server.start(_watch(server))
        server.start(asyncio.to_thread(registry.rules))  # before the first file needs them

    @server.feature(lsp.INITIALIZED)
    def initialized(_: lsp.InitializedParams) -> None:
        for start in server.on_initialized:
            start()

    @server.feature(lsp.EXIT)
    def exit_(*_: object) -> None:
        leave(server)

    sweeper = _Sweeper()
    server.on_snapshot.append(sweeper.after_analysis)
    server.on_initialize.append(lambda: server.start(sweeper.when_idle()))


async def _watch(server: Server) -> None:
    """Polling works with every client, and sees files outside the workspace too."""
    # In a container the client's process may never have been visible.
    client = server.process_id if server.process_id and psutil.pid_exists(server.process_id) else None
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        if client and not _is_alive(client):
            leave(server)
        for document in server.documents.values():
            if not document.is_busy and document.is_outdated:
                document.refresh()


def _is_alive(process_id: int) -> bool:
    try:
        return bool(psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


class _Sweeper:
    """Collects garbage when nobody waits. Left alone, the collector walks a large tree in the middle of an edit."""

    def __init__(self) -> None:
        self._analyses, self._last = 0, 0.0
        self._blocks = 0  # of memory, in use after the last full collection

    def after_analysis(self, view: View) -> None:
        self._analyses, self._last = self._analyses + 1, time.monotonic()
        if view.snapshot.complete:
            asyncio.get_running_loop().call_later(0.02, self._collect)

    def _collect(self) -> None:
        """Looks only at what is new, unless garbage has piled up because the user never pauses."""
        gc.collect(1)
        if not self._blocks:
            self._blocks = sys.getallocatedblocks()
        elif self._analyses >= _ANALYSES_PER_SWEEP and sys.getallocatedblocks() > _MOST_GROWTH * self._blocks:
            self._collect_all()

    def _collect_all(self) -> None:
        gc.collect()
        self._analyses, self._blocks = 0, sys.getallocatedblocks()

    async def when_idle(self) -> None:
        gc.freeze()
        while True:
            await asyncio.sleep(_IDLE_SECONDS)
            if self._analyses >= _ANALYSES_PER_SWEEP and time.monotonic() - self._last > _IDLE_SECONDS:
                self._collect_all()
