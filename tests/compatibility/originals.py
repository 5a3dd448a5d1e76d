"""What went into the stored files. Add to these only under new names: the files of earlier releases hold them."""

import collections

import numpy as np
import onnx
from onnx import helper, numpy_helper

Pair = collections.namedtuple("Pair", "key value")

PLAIN = """\
<ir_version: 10, opset_import: ["" : 21]>
g (float[batch,"séq len"] x) => (float[batch,"séq len"] y) {
  spare = Neg (x)
  y = Relu (x)
}
"""
SIZES = {"batch": 2, "séq len": 3}
SETTINGS = """\
reference = "../the reference.onnxtxt"
compare = "structure"
strict-names = true
ignore-weights = true
inline-functions = true
rtol = 0.01
atol = 0.001
max-error = 0.5
min-cosine = 0.9
min-snr = { "*" = 20, y = 30 }
dims = { batch = 2 }
sample = "sample.json"
provider = "cpu"
timeout = 60
target = "onnxruntime"
schemas = ["schemas.onnxtxt"]
select = ["bad-setting", "reference-mismatch", "unknown-operator", "unused-ignore", "unused-value"]
ignore = ["unused-ignore"]
severity = { unused-value = "error" }
exclude = ["schemas.*"]
"""
SCHEMAS = '<domain: "my", opset_import: ["" : 21]>\nOp (p) => (q) { q = Neg (p) }\n'


def sample():
    return {
        "ids": np.array([[4, 2**62, -1]], np.int64),
        "mask": np.array([True, False]),
        "past": [Pair(np.array([0.1, np.nan, -np.inf], np.float32), np.array(1.5, np.float16))],
        "rest": (np.zeros((0, 2), np.uint8), None, np.array(["ä", ""])),
    }


def weighted_model():
    """Two weights that are too large for the text, and one that is not."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (float[N,13] x) => (float[N,10] y, int8[130] z) { h = MatMul (x, w)  y = Add (h, b)  z = Identity (codes) }
    """)
    weights = {
        "codes": np.arange(-65, 65, dtype=np.int8),
        "w": np.arange(130, dtype=np.float32).reshape(13, 10) / 7,
        "b": np.arange(10, dtype=np.float32) / 3,
    }
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def carrying_model():
    """It needs every kind of `carry` comment, and every special key."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21, "local" : 1, "my" : 1]>
        g (float[N,2] x) => (float[N,2] y) <float[N,2] a> {
          a = Sum (x, w, s)
          b = my.Op (a)
          y = local.F (b)
        }
        <domain: "local", opset_import: ["" : 21]>
        F (p) => (q) { q = Neg (p) }
    """)
    graph = model.graph
    for node in (graph.node[0], model.functions[0].node[0]):
        node.ClearField("domain")
    graph.node[0].doc_string = "a sum\n# onnx-lsp: dims = { N = 1 } \u2028 😀"
    graph.node[1].attribute.append(helper.make_attribute("bytes", b"not UTF-8: \xff"))
    graph.node[1].attribute.append(helper.make_attribute("tensors", [numpy_helper.from_array(np.int64([7]), "t")]))
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.output[0].doc_string = "the output"
    graph.value_info[0].doc_string = "a declared value"
    graph.metadata_props.add(key="of", value="the graph")
    model.functions[0].metadata_props.add(key="of", value="the function")
    with_payload = np.array([0x7FC00001, 0x3F800000], np.uint32).view(np.float32)
    graph.initializer.append(numpy_helper.from_array(with_payload, "w"))
    graph.initializer[0].doc_string = "a NaN with a payload"
    values, indices = numpy_helper.from_array(np.float32([5]), "s"), numpy_helper.from_array(np.int64([1]))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    model.MergeFromString(b"\xc0\x3e\x07")  # field 1000, which onnx does not know
    return model
