"""On faults of structure, we report an error just where onnx's parser or full checker refuses the model."""

import random

import onnx
import pytest

from tests.edits import snapshot_of
from tests.random_models import all_graphs, random_model

MODEL = """<ir_version: 10, opset_import: ["" : 21, "lib" : 1], metadata_props: ["k" : "v"]>
g (float[2] x, bool c) => (float[2] y) <float[2] w = {1, 2}, float[2] t> {
  t = lib.F <slope = 0.5> (x)
  k = Constant <value = float[1] {3}> ()
  y = If (c) <then_branch = a () => (float[2] p) { p = Add (t, w) },
              else_branch = b () => (float[2] q) { q = Mul (t, k) }>
}
<domain: "lib", opset_import: ["" : 21]>
F <slope> (i) => (o) { m = Softmax (i) o = Elu <alpha: float = @slope> (m) }
"""
SECOND = '\n<domain: "lib", opset_import: ["" : 21]%s>\nF (i) => (o) { o = Abs (i) }'
CHANGES = [
    # Headers
    ("", ""), ("ir_version: 10, ", ""), ("ir_version: 10", "ir_version: 0"), ("ir_version: 10", "ir_version: 2"),
    ("ir_version: 10", "ir_version: 3"), ("ir_version: 10", "ir_version: 8"), ('"" : 21, ', ""), (', "lib" : 1', ""),
    ('"" : 21, ', '"ai.onnx" : 21, '), ('"k" : "v"', '"k" : "v", "k" : "w"'), ("metadata_props", "metadata"),
    ("ir_version: 10", 'ir_version: 10, overload: "a"'), ('domain: "lib"', 'domain: "lib", ir_version: 10'),
    ('"lib" : 1', '"lib" : 1, "unused" : 3'), ('"" : 21, ', '"" : 0, '),
    # Names
    ("g (", '"" ('), ("bool c)", "bool c, bool c)"), ("bool c)", 'bool c, bool "")'), ("bool c)", "bool c, extra)"),
    ("bool c)", "bool c, float[2] w)"), ("(float[2] y)", "(float[2] z)"), ("(float[2] y)", "(y)"),
    ("(float[2] y)", "(float[2] y, float[2] y)"), ("(float[2] y)", "(float[2] y, float[2] x)"),
    ("float[2] t>", "float[2] w = {3, 4}>"), ("float[2] t>", "float[2] nowhere>"), ("k = Constant", "x = Constant"),
    ("(x)\n", "(k)\n"), ("(x)\n", "(t)\n"), ("Add (t, w)", "Add (t, y)"), ("Add (t, w)", "Add (t, q)"),
    ("Add (t, w)", 'Add (t, "")'), ("{ p = Add", "{ k = Abs (t) p = Add"), ("{ p = Add", "{ q = Abs (t) p = Add"),
    ("{ p = Add", "{ y = Abs (t) p = Add"), ("(float[2] p)", "(float[2] t)"), ("(float[2] p)", "(p)"),
    ("a ()", "a (float[2] e)"), ("float[2] t>", "float[3] t>"), ("float[2] t>", "int64[2] t>"),
    # Functions and references
    ("(i) =>", "(i, i) =>"), ("=> (o)", "=> (o, o)"), ("<slope> (i)", "<slope, slope> (i)"),
    ("Softmax (i)", "Softmax (x)"),
    ("m = Softmax", "i = Softmax"), ("Softmax (i)", "Softmaxx (i)"), (', opset_import: ["" : 21]>', ">"),
    ('["" : 21]>', '["" : 11]>'), ('["" : 21]>', '["" : 20]>'), ("(m) }", "(m) }" + SECOND % ""),
    ("(m) }", "(m) }" + SECOND % ', overload: "b"'),
    ('21]>\nF <slope> (i) => (o) { m = Softmax', '21, "lib" : 1]>\nF <slope> (i) => (o) { m = lib.F'),
    ("alpha: float", "alpha: int"), ("alpha: float", "alpha"), ("@slope>", "@slope, alpha = 1.0>"),
    ("<slope = 0.5> ", ""), ("(o) {", "(o) <float v = {1}> {"),
    # Tensors
    ("{1, 2}", "{1}"), ("{1, 2}", "{}"), ("{1, 2}", "{1, 2,}"), ("{1, 2}", '{1, "a"}'), ("{1, 2}", "{1e39, 2}"),
    ("{1, 2}", "{inf, -0}"), ("float[2] w", "float[N] w"), ("float[2] w", "float[] w"), ("float[2] w", "float[-2] w"),
    ("float[2] w", "seq(float[2]) w"), ("float[1] {3}", "float[1] {}"), ("float[1] {3}", "float {3}"),
    ("float[1] {3}", "int64[1] {3}"), ("{1, 2}", '["offset": "0"]'),
]  # fmt: skip


def onnx_refuses(text):
    try:
        onnx.checker.check_model(onnx.parser.parse_model(text), full_check=True)
    except Exception as error:
        return str(error)
    return ""


def assert_agreement(text):
    errors = [finding.message for finding in snapshot_of(text).findings if finding.severity == "error"]
    refusal = onnx_refuses(text)
    assert bool(errors) == bool(refusal), (errors, refusal)


@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_one_change(old, new):
    assert old in MODEL
    assert_agreement(MODEL.replace(old, new, 1))


@pytest.mark.parametrize("seed", range(40))
def test_a_name_of_another_scope_or_a_moved_node(seed):
    chance, model = random.Random(seed), random_model(seed)
    graphs = all_graphs(model)
    nodes = chance.choice(graphs).node
    node = chance.choice(nodes)
    if seed % 2:
        moved = onnx.NodeProto.FromString(node.SerializeToString())
        nodes.remove(node)
        nodes.insert(chance.randint(0, len(nodes)), moved)
    else:
        names = [other.output[0] for graph in graphs for other in graph.node if other.op_type in ("Tanh", "Sub", "Add")]
        nodes.insert(chance.randint(0, len(nodes)), onnx.helper.make_node("Identity", [chance.choice(names)], ["new"]))
    assert_agreement(onnx.printer.to_text(model))
