"""Work in a process of its own, which can crash, be cancelled, or run out of time at no cost to the caller."""

from __future__ import annotations

import atexit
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

from onnx_lsp.errors import OnnxLspError

_POLL_SECONDS = 0.05
_START_SECONDS = 300
_LOG_TAIL = 2000
# A worker's parent need not be its caller: on Windows, a venv's python.exe starts the real one and waits.
_CALLER = "ONNX_LSP_CALLER"


@dataclass(frozen=True)
class Monitor:
    report: Callable[[str, int | None], object] = lambda message, percentage: None
    is_cancelled: Callable[[], bool] = lambda: False


_UNWATCHED = Monitor()


class StoppedError(OnnxLspError):
    """The user cancelled the work."""


class OutOfTimeError(OnnxLspError):
    pass


class CrashError(OnnxLspError):
    pass


class Worker:
    """A module that calls `serve`, in a process that starts on first need, and again after a crash."""

    def __init__(self, *arguments: str, **environment: str) -> None:
        # -P keeps the working directory, which is the user's, off the import path.
        self._command, self._environment = [sys.executable, "-P", *arguments], environment
        self._running: _Process | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        """Ahead of the first request, so that its imports run beside the caller's work."""
        with self._lock:
            self._running = self._running or _Process(self._command, self._environment)

    def call(
        self, request: object, seconds: float, monitor: Monitor = _UNWATCHED, on_note: Callable[[Any], object] = id
    ) -> Any:
        """One request at a time. The `seconds` count from the worker's first note; 0 is no limit."""
        with self._lock:
            self._running = self._running or _Process(self._command, self._environment)
            try:
                return self._running.answer(request, seconds, monitor, on_note)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        if self._running:
            self._running.kill()
        self._running = None


def call(module: str, request: object, seconds: float, monitor: Monitor, on_note: Callable[[Any], object]) -> Any:
    """The answer of a process that serves this one request."""
    worker = Worker("-m", module)
    try:
        return worker.call(request, seconds, monitor, on_note)
    finally:
        worker.stop()


class _Process:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {**environment, **os.environ, _CALLER: str(os.getpid())}
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environment
        )
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        atexit.register(self.kill)

    def answer(self, request: object, seconds: float, monitor: Monitor, on_note: Callable[[Any], object]) -> Any:
        threading.Thread(target=self._exchange, args=(request,), daemon=True).start()
        started, has_begun = time.monotonic(), False
        while not monitor.is_cancelled():
            if not has_begun and time.monotonic() - started > _START_SECONDS:
                raise OutOfTimeError(f"its process was not ready after {_START_SECONDS} s")
            if has_begun and seconds and time.monotonic() - started > seconds:
                raise OutOfTimeError(f"it took longer than the `timeout` of {seconds:g} s")
            try:
                kind, content = self._messages.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if kind == "answer":
                return content
            if kind != "note":
                raise OnnxLspError(content) if kind == "refusal" else self._crash()
            started, has_begun = started if has_begun else time.monotonic(), True
            on_note(content)
        raise StoppedError("it was cancelled")

    def _exchange(self, request: object) -> None:
        assert self._child.stdin and self._child.stdout
        message = "end", None
        try:
            with suppress(EOFError, OSError, ValueError, pickle.UnpicklingError):
                pickle.dump(request, self._child.stdin, pickle.HIGHEST_PROTOCOL)
                self._child.stdin.flush()
                while (received := pickle.load(self._child.stdout))[0] == "note":
                    self._messages.put(received)
                message = received
        finally:
            self._messages.put(message)

    def _crash(self) -> CrashError:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(2)
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
        words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return CrashError(f"its process died with status {self._child.returncode}{f': {words}' if words else ''}")

    def kill(self) -> None:
        atexit.unregister(self.kill)
        if self._child.poll() is None:
            kill_children(self._child.pid)
        with suppress(OSError), self._child, self._log:
            self._child.kill()


def kill_children(process_id: int) -> None:
    import psutil  # here, since a plain `check` has no need of it

    with suppress(psutil.Error):
        for child in psutil.Process(process_id).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def serve(work: Callable[[Any, Callable[[Any], None]], object]) -> NoReturn:
    """The other end of a Worker. `work` takes the request, and a function that sends a note."""
    # Nothing that native code or the user's Python reads or prints may touch the pipes.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(kind: str, content: object) -> None:
        pickle.dump((kind, content), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    leave_with(int(os.environ[_CALLER]))
    while requests.peek(1):
        try:
            send("answer", work(pickle.load(requests), lambda note: send("note", note)))
        except OnnxLspError as error:
            send("refusal", str(error))
    os._exit(0)


def leave_with(caller_id: int) -> None:
    """Ends this process when the other has ended. A caller that was killed cannot stop an endless Loop."""
    threading.Thread(target=_outwait, args=(caller_id,), daemon=True).start()


def _outwait(caller_id: int) -> None:
    import psutil

    with suppress(psutil.Error):
        caller = psutil.Process(caller_id)
        while caller.is_running() and caller.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
