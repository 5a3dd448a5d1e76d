"""Progress of long work, for clients that show it."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

_QUIET_SECONDS = 0.3


class Progress:
    """`report` and `is_cancelled` may be called from any thread."""

    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._token = str(uuid.uuid4())
        self._shown = False

    def report(self, message: str, percentage: int | None = None) -> None:
        def send() -> None:
            if self._shown:
                report = lsp.WorkDoneProgressReport(message=message, percentage=percentage)
                self._server.work_done_progress.report(self._token, report)

        self._loop.call_soon_threadsafe(send)

    def is_cancelled(self) -> bool:
        token = self._server.work_done_progress.tokens.get(self._token)
        return token is not None and token.cancelled()

    async def show_soon(self, title: str, cancellable: bool) -> None:
        await asyncio.sleep(_QUIET_SECONDS)
        with suppress(JsonRpcException):
            await self._server.work_done_progress.create_async(self._token)
            self._server.work_done_progress.begin(
                self._token, lsp.WorkDoneProgressBegin(title, cancellable=cancellable)
            )
            self._shown = True

    def end(self) -> None:
        if self._shown:
            self._shown = False
            self._server.work_done_progress.end(self._token, lsp.WorkDoneProgressEnd())
        self._server.work_done_progress.tokens.pop(self._token, None)


@asynccontextmanager
async def progress(server: LanguageServer, title: str, *, cancellable: bool = False) -> AsyncIterator[Progress]:
    """Shown only if the work takes long enough to notice."""
    state = Progress(server)
    window = server.client_capabilities.window
    showing = asyncio.create_task(state.show_soon(title, cancellable)) if window and window.work_done_progress else None
    try:
        yield state
    finally:
        if showing:
            showing.cancel()
        state.end()
