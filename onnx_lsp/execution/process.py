"""Work in a process of its own, which can crash, be cancelled, or run out of time at no cost to the caller."""

from __future__ import annotations

import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import psutil

from onnx_lsp.errors import OnnxLspError

_POLL_SECONDS = 0.05
_START_SECONDS = 300
_LOG_TAIL = 2000


@dataclass(frozen=True)
class Monitor:
    report: Callable[[str, int | None], object] = lambda message, percentage: None
    is_cancelled: Callable[[], bool] = lambda: False


class StoppedError(OnnxLspError):
    """The user cancelled the work."""


class OutOfTimeError(OnnxLspError):
    pass


class CrashError(OnnxLspError):
    pass


def call(module: str, request: object, seconds: float, monitor: Monitor, on_note: Callable[[Any], object]) -> Any:
    """The answer of a module that calls `serve`. The `seconds` count from its first note; 0 is no limit."""
    messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    started, has_begun = time.monotonic(), False
    with tempfile.TemporaryFile() as log:
        # -P keeps the working directory, which is the user's, off the import path.
        command, pipe = [sys.executable, "-P", "-m", module], subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log)
        threading.Thread(target=_exchange, args=(process, request, messages), daemon=True).start()
        try:
            while not monitor.is_cancelled():
                if not has_begun and time.monotonic() - started > _START_SECONDS:
                    raise OutOfTimeError(f"its process was not ready after {_START_SECONDS} s")
                if has_begun and seconds and time.monotonic() - started > seconds:
                    raise OutOfTimeError(f"it took longer than the `timeout` of {seconds:g} s")
                try:
                    kind, content = messages.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
                if kind == "note":
                    started, has_begun = started if has_begun else time.monotonic(), True
                    on_note(content)
                elif kind == "answer":
                    return content
                elif kind == "refusal":
                    raise OnnxLspError(content)
                else:
                    _kill(process, patience=2)
                    log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL))
                    words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise CrashError(f"its process died with status {process.returncode}" + f": {words}" * bool(words))
            raise StoppedError("it was cancelled")
        finally:
            _kill(process)


def _exchange(process: subprocess.Popen[bytes], request: object, messages: queue.SimpleQueue[tuple[str, Any]]) -> None:
    assert process.stdin and process.stdout
    try:
        with suppress(EOFError, OSError, pickle.UnpicklingError), process.stdin, process.stdout:
            pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            while True:
                messages.put(pickle.load(process.stdout))
    finally:
        messages.put(("end", None))


def _kill(process: subprocess.Popen[bytes], patience: float = 0) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(patience)
        return
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
    process.kill()
    process.wait()


def serve(work: Callable[[Any, Callable[[Any], None]], object]) -> NoReturn:
    """The other end of `call`. `work` takes the request, and a function that sends a note."""
    # Nothing that native code or the user's Python reads or prints may touch the pipes.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(kind: str, content: object) -> None:
        pickle.dump((kind, content), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    threading.Thread(target=_leave_with, args=(psutil.Process().parent(),), daemon=True).start()
    try:
        send("answer", work(pickle.load(requests), lambda note: send("note", note)))
    except OnnxLspError as error:
        send("refusal", str(error))
    os._exit(0)


def _leave_with(parent: psutil.Process | None) -> None:
    """A caller that was killed cannot stop an endless Loop."""
    with suppress(psutil.Error):
        while parent and parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
