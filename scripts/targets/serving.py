"""The process that a `Runtime` asks. Its arguments are the runtime's name, and the folder that holds it."""

from __future__ import annotations

import base64
import importlib
import json
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from onnx_lsp import processes
from onnx_lsp.running.runtimes.other_runtimes import OTHER_RUNTIMES

Feeds = list[onnx.TensorProto] | None


def _raw(tensor: onnx.TensorProto) -> bytes:
    return bytes(numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data)


def onnxruntime_answer(model: onnx.ModelProto, feeds: Feeds) -> tuple[str, str]:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    values = {}
    for feed in feeds or ():
        if (array := numpy_helper.to_array(feed)).dtype.kind in "biuf" and array.dtype.isbuiltin == 1:
            values[feed.name] = onnxruntime.OrtValue.ortvalue_from_numpy(array)
        else:  # as a default, since the Python binding takes fewer types than the runtime does
            model.graph.initializer.append(feed)
            model.ir_version = max(model.ir_version, 4)
    stage = "load"
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
        if feeds is not None:
            stage = "run"
            session.run_with_ort_values([output.name for output in model.graph.output], values)
    except Exception as error:
        return stage, str(error)
    return "", ""


@cache
def _core() -> Any:
    import openvino

    return openvino.Core()


def openvino_answer(model: onnx.ModelProto, feeds: Feeds) -> tuple[str, str]:
    import openvino

    stage = "load"
    try:
        read = _core().read_model(model.SerializeToString(), b"")
        compiled = _core().compile_model(read, "CPU", {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False})
        if feeds is not None:
            stage, request = "run", compiled.create_infer_request()
            for port, in_its_place in zip(compiled.inputs, feeds, strict=False):  # a port may take its result's name
                feed = next((feed for feed in feeds if feed.name in port.get_names()), in_its_place)
                if feed.data_type == onnx.TensorProto.STRING:
                    tensor = openvino.Tensor(numpy_helper.to_array(feed).astype(str))
                else:
                    tensor = openvino.Tensor(port.get_element_type(), list(feed.dims))
                    if raw := _raw(feed):
                        tensor.data.reshape(-1).view(np.uint8)[:] = np.frombuffer(raw, np.uint8)
                request.set_tensor(port, tensor)
            request.start_async()  # `infer` would turn the results into numpy's, which has fewer types
            request.wait()
    except Exception as error:
        return stage, str(error)
    return "", ""


def loader_answer(model: onnx.ModelProto, feeds: Feeds) -> tuple[str, str]:
    """Asks OpenCV or tract in the way that `onnx-lsp run` does."""
    if not all(given.type.HasField("tensor_type") for given in model.graph.input):
        return "run", "its API has no values but tensors"
    values = {feed.name: numpy_helper.to_array(feed) for feed in feeds or ()}
    inputs = [given.name for given in model.graph.input if given.name in values]
    stage = "load"
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder) / "model.onnx")
        try:
            run = OTHER_RUNTIMES[sys.argv[1]].load(path, inputs, [output.name for output in model.graph.output])
            if feeds is not None:
                stage = "run"
                run(values)
        except Exception as error:
            return stage, str(error)
    return "", ""


@cache
def _fork() -> ProcessPoolExecutor:
    importlib.import_module(OTHER_RUNTIMES[sys.argv[1]].module)
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def forked_answer(model: onnx.ModelProto, feeds: Feeds) -> tuple[str, str]:
    """These runtimes crash often, and a fork is replaced much sooner than a whole process."""
    if "fork" not in multiprocessing.get_all_start_methods():
        return loader_answer(model, feeds)
    for _ in range(2):  # the first crash may come of what an earlier model did to the memory
        try:
            return _fork().submit(loader_answer, model, feeds).result()
        except BrokenProcessPool:
            _fork.cache_clear()
    return "crash", "its process died"


@cache
def _node() -> subprocess.Popen[str]:
    command = ["node", str(Path(__file__).with_name("serving.cjs")), sys.argv[2]]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")


@cache
def _page() -> Any:
    from scripts.targets.browser import Page

    return Page(sys.argv[1], Path(sys.argv[2]) / "node_modules" / "onnxruntime-web")


def _node_answer(request: dict[str, Any]) -> tuple[str, str]:
    node = _node()
    assert node.stdin and node.stdout
    print(json.dumps(request), file=node.stdin, flush=True)
    stage, message = json.loads(node.stdout.readline())
    if stage == "crash":
        sys.exit(message)
    return stage, message


def web_answer(model: onnx.ModelProto, feeds: Feeds, device: str) -> tuple[str, str]:
    def described(feed: onnx.TensorProto) -> dict[str, Any]:
        type_ = onnx.TensorProto.DataType.Name(feed.data_type).lower()
        strings = [text.decode() for text in feed.string_data]
        data = strings if type_ == "string" else base64.b64encode(_raw(feed)).decode()
        return {"name": feed.name, "type": type_, "dims": list(feed.dims), "data": data}

    is_in_node = sys.argv[1] == "onnxruntime-web-wasm"
    request = {
        "model": base64.b64encode(model.SerializeToString()).decode(),
        "feeds": feeds and [*map(described, feeds)],
        "device": "cpu" if is_in_node else device,
    }
    stage, message = _node_answer(request) if is_in_node else _page().answer(request)
    types = (
        given.type.optional_type.elem_type if given.type.HasField("optional_type") else given.type
        for given in model.graph.input
    )
    if not stage and not all(type_.HasField("tensor_type") for type_ in types):
        return "run", "unsupported data type: the JavaScript API has no values but tensors"
    return stage, message


def answer(request: tuple[onnx.ModelProto, Feeds, str], note: Callable[[None], None]) -> tuple[str, str]:
    note(None)
    if sys.argv[1].startswith("onnxruntime-web"):
        return web_answer(*request)
    ask = {"onnxruntime": onnxruntime_answer, "openvino": openvino_answer}
    return ask.get(sys.argv[1], forked_answer)(*request[:2])


if __name__ == "__main__":
    sys.path[:0] = [sys.argv[2], str(Path(__file__).parents[2])]
    processes.serve(answer)
