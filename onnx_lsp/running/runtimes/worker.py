"""The process in which models run. See `bench.py`."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from onnx_lsp import processes
from onnx_lsp.running.runtimes.tasks import Note, Task


def work(task: Task[object], note: Note) -> object:
    with np.errstate(all="ignore"):
        return task.run(note)


if __name__ == "__main__":
    # The caller is still reading the model, so these imports cost it no time now.
    import onnx_lsp.running.runtimes.whole_runs  # noqa: F401

    with suppress(ImportError):
        import onnxruntime  # noqa: F401
    processes.serve(work)
