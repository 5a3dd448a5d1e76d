"""Sessions of OpenVINO, OpenCV and tract. None is a dependency, so each is imported only in the worker that uses it."""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.running.runtimes.tasks import Loaded
from onnx_lsp.text.spec import tensor_data
from onnx_lsp.text.spec.weights import Weights

_ONE_FILE_BYTES = 1 << 30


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


OTHER_RUNTIMES = {
    "openvino": OtherRuntime("OpenVINO", "openvino", "openvino", _openvino),
    "opencv": OtherRuntime("OpenCV", "cv2", "opencv-python-headless", _opencv),
    "tract": OtherRuntime("tract", "tract", "tract", _tract),
}


def write_with_weights(model: onnx.ModelProto, weights: Weights | None, path: Path) -> None:
    """Writes a scratch file for another program. The weights are read into the model on the way."""
    size = sum(len(tensor_data.load(tensor, weights).raw_data) for tensor in list(tensor_data.tensors_in(model)))
    onnx.save(model, path, save_as_external_data=size > _ONE_FILE_BYTES)


def other_session(runtime: str, model: onnx.ModelProto, weights: Weights | None) -> Loaded:
    """These runtimes read a file, and take no other value for an input that has a default."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    inputs = [each.name for each in model.graph.input if each.name not in defaults]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        write_with_weights(model, weights, path := Path(scratch, "model.onnx"))
        loaded = OTHER_RUNTIMES[runtime].load(path, inputs, [each.name for each in model.graph.output])

    def run(feeds: Mapping[str, Any]) -> list[Any]:
        if name := next((each for each in feeds if each in defaults), None):
            cause = f"{OTHER_RUNTIMES[runtime].title} takes no other value for `{name}`, which has a default"
            raise OnnxLspError(f"{cause}; leave it out of the sample, or give it one with `edit --set`")
        return loaded(feeds)

    return run
