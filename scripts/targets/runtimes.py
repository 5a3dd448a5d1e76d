"""The real runtimes, each installed into a folder of its own and asked in a process that may crash."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import onnx

from onnx_lsp.processes import CrashError, OutOfTimeError, Worker

CACHE = Path(os.environ.get("ONNX_LSP_TEST_CACHE") or Path.home() / ".cache" / "onnx-lsp-tests")
_SECONDS = 60


class Answer(NamedTuple):
    stage: str = ""  # that failed: "load", "run" or "crash"
    message: str = ""

    @property
    def runs(self) -> bool:
        return not self.stage


def _installed(name: str, release: str) -> Path:
    folder = CACHE / f"{name}-{release}"
    if not (folder / "installed").exists():
        shutil.rmtree(folder, ignore_errors=True)
        if name == "onnxruntime-web":
            command = [shutil.which("npm") or "npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"]
            command += ["--prefix", str(folder), f"{name}@{release}"]
        else:  # without its dependencies, OpenVINO has no telemetry
            command = [
                sys.executable,
                "-m",
                "pip",
                "install",
                "--no-deps",
                "--target",
                str(folder),
                f"{name}=={release}.*",
            ]
        subprocess.run(command, check=True, capture_output=True)
        (folder / "installed").touch()
    return folder


class Runtime:
    def __init__(self, name: str, release: str) -> None:
        self.name, self.release, self.folder = name, release, _installed(name, release)
        self._worker = Worker(str(Path(__file__).with_name("serving.py")), name, str(self.folder))

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.stop()

    def answer(self, model: onnx.ModelProto, feeds: list[onnx.TensorProto] | None) -> Answer:
        """With no feeds, the model is only loaded."""
        try:
            return Answer(*self._worker.call((model, feeds), _SECONDS))
        except (CrashError, OutOfTimeError) as error:
            return Answer("crash", str(error))
