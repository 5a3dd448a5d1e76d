"""The caller's side of the worker process: it hands out tasks, and outlives a crash."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self, TypeVar

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.processes import CrashError, Monitor, OutOfTimeError, StoppedError, Worker
from onnx_lsp.running.runtimes.tasks import Failure, Program, Progress, Session, Stage, Task

if TYPE_CHECKING:  # a command starts the worker before it imports onnx
    from onnx_lsp.running.runtimes.whole_runs import RunWhole, WholeRun

R = TypeVar("R")


class WorkerClient:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.seconds = monitor, 0.0  # the time limit of each task
        # Or glibc keeps the memory of freed tensors of up to 32 MB.
        self._worker = Worker("-m", "onnx_lsp.running.runtimes.worker", MALLOC_MMAP_THRESHOLD_=str(8 << 20))
        self._last: Stage | Session | Progress | None = None

    def __enter__(self) -> Self:
        self._worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.stop()

    def checkpoint(self) -> None:
        if self.monitor.is_cancelled():
            raise StoppedError("it was cancelled")

    def do(self, task: Task[R], nodes: int = 0) -> R:
        """Raises CrashError or OutOfTimeError. With `nodes`, the progress through them is reported."""

        def on_note(note: Stage | Session | Progress) -> None:
            self._last = note
            if isinstance(note, Progress):
                if note.message:  # without one, it only starts the clock
                    self.monitor.report(*note)
            elif isinstance(note, Session):
                self.monitor.report(f"Running the {'reference' if note.in_reference else 'model'}", None)
            elif nodes and not note.in_reference:
                self.monitor.report(f"Node {note.nodes[0] + 1:,} of {nodes:,}", 100 * note.nodes[0] // nodes)

        self._last = None
        try:
            result: R = self._worker.call(task, self.seconds, self.monitor, on_note)
        except (CrashError, OutOfTimeError) as error:
            if self._last is None:
                raise OnnxLspError(f"the run did not start: {error}") from None
            raise
        return result

    def run_whole(self, task: RunWhole) -> WholeRun:
        """A crash is that session's failure. Extra trials that take too long are left out."""
        while True:
            try:
                return self.do(task)
            except (CrashError, OutOfTimeError) as error:
                assert isinstance(self._last, Session)
                if isinstance(error, OutOfTimeError) and any(case.is_extra for case in task.cases):
                    task.cases = [case for case in task.cases if not case.is_extra]
                    if self._last.trial >= len(task.cases):
                        continue
                task.crashes[self._last] = str(error)

    def in_stages(
        self, task: Task[R], model: Program, reference: Program | None = None, *, is_quiet: bool = False
    ) -> R | Failure:
        """After a crash among several nodes, they are run again one by one."""
        while True:
            try:
                return self.do(task, 0 if is_quiet else len(model.reads))
            except (CrashError, OutOfTimeError) as error:
                assert isinstance(self._last, Stage)
                in_reference, nodes = self._last
                if isinstance(error, CrashError) and len(nodes) > 1:
                    (reference if reference and in_reference else model).alone.update(nodes)
                    continue
                among = f", at this node or one of the {len(nodes) - 1} that follow" if len(nodes) > 1 else ""
                return Failure(in_reference, nodes[0], f"{error}{among}")
