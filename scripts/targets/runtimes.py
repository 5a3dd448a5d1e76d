"""The real runtimes, each installed into a folder of its own and asked in a process that may crash."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal, NamedTuple

import onnx

from onnx_lsp.processes import CrashError, OutOfTimeError, Worker
from onnx_lsp.running.runtimes.other_runtimes import OTHER_RUNTIMES

CACHE = Path(os.environ.get("ONNX_LSP_TEST_CACHE") or Path.home() / ".cache" / "onnx-lsp-tests")
Device = Literal["any", "cpu", "gpu"]
_SECONDS = 60
# A backtrace for each of tract's refusals, and a pool of threads for each small model, would take most of the time.
_QUIET = {"RUST_LIB_BACKTRACE": "0", "OPENCV_FOR_THREADS_NUM": "1", "OPENBLAS_NUM_THREADS": "1"}


class Answer(NamedTuple):
    stage: str = ""  # that failed: "load", "run" or "crash"
    message: str = ""

    @property
    def runs(self) -> bool:
        return not self.stage


def installed(name: str, release: str) -> Path:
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
                f"{OTHER_RUNTIMES[name].package if name in OTHER_RUNTIMES else name}=={release}.*",
            ]
        subprocess.run(command, check=True, capture_output=True)
        (folder / "installed").touch()
    return folder


class Runtime:
    def __init__(self, name: str, release: str) -> None:
        package = "onnxruntime-web" if name.startswith("onnxruntime-web") else name
        self.name, self.release, self.folder = name, release, installed(package, release)
        self._worker = Worker(str(Path(__file__).with_name("serving.py")), name, str(self.folder), **_QUIET)

    @property
    def is_onnxruntime(self) -> bool:
        return self.name not in OTHER_RUNTIMES

    @property
    def is_strict(self) -> bool:
        """Says whether it needs many operands to be constants."""
        return self.name in ("opencv", "tract")

    def __enter__(self) -> Runtime:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.stop()

    def answer(self, model: onnx.ModelProto, feeds: list[onnx.TensorProto] | None, device: Device = "any") -> Answer:
        """With no feeds, the model is only loaded. Only a build with WebGPU has a choice of `device`."""
        try:
            return Answer(*self._worker.call((model, feeds, device), _SECONDS))
        except (CrashError, OutOfTimeError) as error:
            return Answer("crash", str(error))
