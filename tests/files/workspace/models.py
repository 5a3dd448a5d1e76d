"""Small models for the tests of formats."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from tests.support import HEADER, link


def weighty_model(seed=0, rows=100):
    """With a large initializer and a large Constant. It has a shape error unless `rows` is 100."""
    numbers = np.random.default_rng(seed)
    nodes = [
        helper.make_node("Constant", [], ["b"], value=numpy_helper.from_array(numbers.random((1, 90, 90), np.float32))),
        helper.make_node("MatMul", ["x", "w"], ["h"], name="/fc/MatMul", doc_string="the first layer"),
        helper.make_node("MatMul", ["h", "b"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 100])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, "N", 90])],
        [numpy_helper.from_array(numbers.random((rows, 90), np.float32), "w")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


SIZE = 8192


def save_affine(path, scale=2, shift=3, order="AB", data=None):
    """`y = x * A + B`, which gives 23 for 10 with the default weights."""
    text = f"g (float[{SIZE}] x) => (float[{SIZE}] y) {{ t = Mul (x, A) y = Add (t, B) }}"
    model, values = onnx.parser.parse_model(HEADER + text), {"A": scale, "B": shift}
    model.graph.initializer.extend(numpy_helper.from_array(np.full(SIZE, values[n], np.float32), n) for n in order)
    if data:
        Path(path).with_name(data).unlink(missing_ok=True)  # onnx would append
    onnx.save(model, path, save_as_external_data=bool(data), location=data)


def affine_result(path):
    """As onnxruntime computes it from the files, with none of our code."""
    path, options = Path(path), onnxruntime.SessionOptions()
    model = path
    if path.suffix == ".onnxtxt":
        model = onnx.parser.parse_model(path.read_text()).SerializeToString()
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
    (y,) = onnxruntime.InferenceSession(model, options).run(None, {"x": np.full(SIZE, 10, np.float32)})
    (value,) = set(y.tolist())
    return value


def hub_cache(root):
    """As huggingface_hub lays out a model and its data."""
    (root / "blobs").mkdir()
    (snapshot := root / "snapshots" / "main").mkdir(parents=True)
    save_affine(root / "blobs" / "m.onnx", data="m.onnx_data")
    for name, blob in (("m.onnx", "1f"), ("m.onnx_data", "2e")):
        (root / "blobs" / name).rename(root / "blobs" / blob)
        link(snapshot / name, Path("..", "..", "blobs", blob))
    return snapshot / "m.onnx"


def change_one_weight(path, offset=5000):
    """Where no sample of a checksum is taken."""
    with Path(path).open("r+b") as file:
        file.seek(offset)
        file.write(b"\x07")
