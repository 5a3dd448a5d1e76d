"""The files that both editors are tried on."""

import numpy as np
import onnx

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


def write_binary(path, activation="Relu"):
    model = onnx.parser.parse_model(
        MODEL.replace("Relu", activation).replace(", float[4,3] w", "").replace(",4]", ",64]").replace(",3]", ",48]")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    onnx.save(model, path)


def operators_of(path):
    """Of a file that onnx itself reads and finds valid."""
    model = onnx.parser.parse_model(path.read_text("utf-8")) if path.suffix == ".onnxtxt" else onnx.load(path)
    onnx.load_external_data_for_model(model, str(path.parent))
    onnx.checker.check_model(model, full_check=True)
    return [node.op_type for node in model.graph.node]
