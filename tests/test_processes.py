"""No worker outlives a caller that is killed."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

WORK = """
import os, pathlib, time

def work(request, note=None):
    pathlib.Path(f"{os.getpid()}.worker").touch()
    time.sleep(600)

if __name__ == "__main__":
    from onnx_lsp import processes
    processes.serve(work)
"""
ONE_WORKER = "from onnx_lsp import processes; processes.Worker('endless.py').call(None, 0)"
POOL = """
import endless
from onnx_lsp.cli import files
files._BYTES_PER_WORKER, os.sched_getaffinity = 1, lambda _: (0, 1)
list(files.for_each([pathlib.Path("endless.py")] * 2, endless.work, ""))
"""


def until(found):
    for _ in range(1800):
        if result := found():
            return result
        time.sleep(0.05)
    return None


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("code", [ONE_WORKER, POOL], ids=["worker", "pool"])
def test_workers_end_with_a_caller_that_is_killed(here, code):
    Path("endless.py").write_text(WORK)
    python = sys.executable
    if os.name == "posix":  # as in a venv on Windows, a launcher stands between the two
        python = here / "launcher"
        python.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
        python.chmod(0o755)
    start = f"import os, pathlib, sys; sys.executable = {str(python)!r}\n"
    caller = subprocess.Popen([sys.executable, "-c", start + code])
    try:
        marks = until(lambda: caller.poll() is None and list(here.glob("*.worker")))
        workers = [psutil.Process(int(mark.stem)) for mark in marks]
    finally:
        caller.kill()
        caller.wait()
    if not until(lambda: all(map(has_ended, workers))):
        for worker in workers:
            worker.kill()
        pytest.fail("a worker went on")
