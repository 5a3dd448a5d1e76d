import importlib.util
import os
import pickle

import numpy as np
import pytest

from onnx_lsp import processes
from onnx_lsp.runtime import worker


@pytest.fixture
def in_process(monkeypatch):
    """Runs models without starting a process for each, where the test is not about the process."""

    def call(module, request, seconds, monitor, on_note):
        assert module == worker.__name__
        with np.errstate():
            return worker.work(pickle.loads(pickle.dumps(request)), on_note)

    monkeypatch.setattr(processes, "call", call)


@pytest.fixture(scope="session")
def torch():
    if missing := [name for name in ("torch", "onnxscript") if importlib.util.find_spec(name) is None]:
        reason = f"{' and '.join(missing)} not installed; the `torch` extra has them"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)
    return importlib.import_module("torch")
