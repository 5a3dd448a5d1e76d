import importlib.util
import os
import pickle

import pytest

from onnx_lsp.running.runtimes import worker, worker_client


@pytest.fixture
def in_process(monkeypatch):
    """Runs models without starting a process for each, where the test is not about the process."""

    class Here:
        def __init__(self, *arguments, **environment):
            assert arguments[-1] == worker.__name__
            self.start = self.stop = lambda: None

        def call(self, request, seconds, monitor, on_note):
            return worker.work(pickle.loads(pickle.dumps(request)), on_note)

    monkeypatch.setattr(worker_client, "Worker", Here)


@pytest.fixture(scope="session")
def torch():
    if missing := [name for name in ("torch", "onnxscript") if importlib.util.find_spec(name) is None]:
        reason = f"{' and '.join(missing)} not installed; the `torch` extra has them"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)
    return importlib.import_module("torch")
