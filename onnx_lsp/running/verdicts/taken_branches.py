"""A model with the branches that a sample takes in place of its Ifs, so that the values in them can be looked at."""

from __future__ import annotations

import numpy as np

from onnx_lsp.running.blame.observing import Capture
from onnx_lsp.running.runtimes.runnable import Runnable
from onnx_lsp.running.runtimes.tasks import Failure
from onnx_lsp.running.runtimes.worker_client import WorkerClient
from onnx_lsp.running.samples.feeding import Feeds
from onnx_lsp.text.syntax.tree import Callee

_IF = Callee("", "If")
_DEEPEST = 3


def as_taken(model: Runnable, feeds: Feeds, worker: WorkerClient) -> Runnable:
    """Returns the model itself if it has no If, or fails before the conditions are known."""
    for _ in range(_DEEPEST if _IF in model.graph.mentions else 0):
        nodes = enumerate(model.graph.nodes)
        flags = {at: node.inputs[0] for at, node in nodes if node.operation.callee == _IF and node.inputs}
        if not flags or model.scope.has_errors:
            break
        program = model.program(feeds, (), flags.values())
        if isinstance(values := worker.in_stages(Capture(program), program), Failure):
            break
        opened = model.with_branches(tuple((at, bool(np.all(values[name]))) for at, name in flags.items()))
        if opened is model:
            break
        model = opened
    return model
