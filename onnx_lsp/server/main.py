"""Runs the server over standard input and output."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, NoReturn


def serve() -> NoReturn:
    # The protocol gets private copies, so that nothing that a library or a child process does can touch it.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.basicConfig(level=os.environ.get("ONNX_LSP_LOG", "warning").upper(), format="%(levelname)s %(message)s")
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_unexpected)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # an orderly exit would wait for the threads
    sys.setswitchinterval(0.001)  # a request need not wait long for the analysis thread
    asyncio.run(_serve(requests, answers))
    raise AssertionError("the server ends by leaving the process")


def _is_unexpected(record: logging.LogRecord) -> bool:
    """pygls logs a traceback for every error answer, and a warning for every late cancellation."""
    from pygls.exceptions import JsonRpcException

    return record.levelno != logging.WARNING and not (
        record.exc_info and isinstance(record.exc_info[1], JsonRpcException)
    )


async def _serve(requests: BinaryIO, answers: BinaryIO) -> None:
    from pygls.io_ import StdoutWriter

    from onnx_lsp.server.core import create_server
    from onnx_lsp.server.lifetime import leave
    from onnx_lsp.server.transport import read_messages

    server, loop = create_server(), asyncio.get_running_loop()
    server.protocol.set_writer(StdoutWriter(answers))
    loop.set_default_executor(ThreadPoolExecutor(32))

    def read() -> None:
        try:
            for message in read_messages(requests):
                loop.call_soon_threadsafe(server.protocol.receive, message)
                del message  # it may hold a whole file
        finally:
            loop.call_soon_threadsafe(leave, server)

    threading.Thread(target=read, daemon=True).start()
    await asyncio.Event().wait()
