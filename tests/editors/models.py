"""The files that both editors are tried on."""

import numpy as np
import onnx

import onnx_lsp
from onnx_lsp.files.workspace.ownership import bytes_on_disk

MODEL = """\
<ir_version: 10, opset_import: ["" : 21]>
tiny (float[batch,4] x, float[4,3] w) => (float[batch,3] y) {
   hidden = MatMul (x, w)
   active = Relu (hidden)
   y = Softmax (active)
}
"""
# The same but for its names, and Tanh in place of Relu.
REFERENCE = """\
<ir_version: 10, opset_import: ["" : 21]>
other (float[N,4] a, float[4,3] b) => (float[N,3] out) {
   t0 = MatMul (a, b)
   t1 = Tanh (t0)
   out = Softmax (t1)
}
"""
REPEATING = MODEL.replace("Softmax", "Relu")
# The call cannot be inlined. The function's name would be a link in a notification.
RECURSIVE = MODEL.replace("Relu", 'local."[a](command:b)"').replace("21]", '21, "local" : 1]') + (
    '<domain: "local", opset_import: ["local" : 1]>\n"[a](command:b)" (p) => (q) { q = local."[a](command:b)" (p) }\n'
)
THREE_DIMENSIONS = "g (float[batch,seq,width] x) => (float[batch,seq,width] y) {\n  y = Neg (x)\n}\n"
EMOJI = MODEL.replace("active = Relu", '["😀😀"] active = Relu')
PYTHON = f'import onnx\n\nmodel = onnx.parser.parse_model("""\n{MODEL.replace("(x, w)", "(w, w)")}""")\n'
WEIGHT = np.arange(64 * 48, dtype=np.float32).reshape(64, 48)


def write_binary(path, activation="Relu", weight=WEIGHT):
    model = onnx.parser.parse_model(
        MODEL.replace("Relu", activation).replace(", float[4,3] w", "").replace(",4]", ",64]").replace(",3]", ",48]")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path)


def operators_of(path):
    """Of a file that onnx itself reads and finds valid."""
    model = onnx.parser.parse_model(path.read_text("utf-8")) if path.suffix == ".onnxtxt" else onnx.load(path)
    onnx.load_external_data_for_model(model, str(path.parent))
    onnx.checker.check_model(model, full_check=True)
    return [node.op_type for node in model.graph.node]


def write_layers(path, width=512):
    """Three layers with large weights, named as PyTorch's exporter does. Each has an Identity to simplify away."""
    nodes, weights, last, random = [], [], "x", np.random.default_rng(0)
    for layer in range(3):
        first, names = last, [f"layer.{layer}.{part}.weight" for part in ("up", "down")]
        weights += (onnx.numpy_helper.from_array(random.normal(0, 0.04, (width, width)).astype("f"), n) for n in names)
        steps = [("MatMul", names[0]), ("Tanh",), ("Identity",), ("MatMul", names[1]), ("Add", first), ("Relu",)]
        for number, (operator, *others) in enumerate(steps):
            label = f"/layer.{layer}/{operator}_of_the_feed_forward_{number}"
            result = "y" if (layer, operator) == (2, "Relu") else f"{label}_output_0"
            nodes.append(onnx.helper.make_node(operator, [last, *others], [result], label))
            last = result
    x, y = ([onnx.helper.make_tensor_value_info(name, 1, ["batch", width])] for name in "xy")
    graph = onnx.helper.make_graph(nodes, "layers", x, y, weights)
    onnx.save(onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 21)]), path)
    return path


def assert_is_the_chain_of_steps(original, text):
    """Holds a text to what the command line makes of `write_layers` with --simplify, --float16 and --readable."""
    wanted = onnx_lsp.edit(original, simplify=True, float16=True, readable=True)
    assert onnx_lsp.compare(text, wanted.to_proto()).isomorphic
    assert text.stat().st_size < 10_000 < bytes_on_disk(text) < 0.52 * original.stat().st_size


def write_samples(model, folder):
    """Writes some samples for a model, as `--int8` needs them."""
    folder.mkdir()
    for seed in range(4):
        onnx_lsp.save_sample(dict(onnx_lsp.run(model, seed=seed).inputs), folder / f"{seed}.npz")


def write_failing(path):
    """Writes a model that gives NaN at its Sqrt."""
    graph = "g (float[64] x) => (float[64] y) { a = Abs (x) b = Neg (a) c = Sqrt (b) y = Tanh (c) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {graph}'), path)
