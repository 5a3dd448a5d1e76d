"""Sessions of OpenVINO, OpenCV and tract. None is a dependency, so each is imported only in the worker that uses it."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Loaded = Callable[[Mapping[str, Any]], list[Any]]


def _openvino(path: Path, inputs: Sequence[str], outputs: Sequence[str]) -> Loaded:
    openvino = importlib.import_module("openvino")
    # On a CPU that has bfloat16, OpenVINO would compute in that unasked.
    model = openvino.Core().compile_model(str(path), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    taken = {name for port in model.inputs for name in port.names}
    return lambda feeds: list(model({name: feeds[name] for name in inputs if name in taken}).values())


def _opencv(path: Path, inputs: Sequence[str], outputs: Sequence[str]) -> Loaded:
    network = importlib.import_module("cv2").dnn.readNetFromONNX(str(path))

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        for name in inputs:
            network.setInput(np.asarray(feeds[name], order="C"), name)
        return [np.array(each) for each in network.forward(list(outputs))]

    return run


def _tract(path: Path, inputs: Sequence[str], outputs: Sequence[str]) -> Loaded:
    runnable = importlib.import_module("tract").onnx().load(str(path)).into_model().into_runnable()
    return lambda feeds: [each.to_numpy() for each in runnable.run([np.asarray(feeds[n], order="C") for n in inputs])]


class OtherRuntime(NamedTuple):
    title: str
    module: str
    package: str  # on PyPI
    load: Callable[[Path, Sequence[str], Sequence[str]], Loaded]  # a file, and the names of its inputs and outputs

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.module) is not None


OTHER_RUNTIMES = {
    "openvino": OtherRuntime("OpenVINO", "openvino", "openvino", _openvino),
    "opencv": OtherRuntime("OpenCV", "cv2", "opencv-python-headless", _opencv),
    "tract": OtherRuntime("tract", "tract", "tract", _tract),
}
