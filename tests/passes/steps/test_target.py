"""`--target` with a user's own target. Each result is held against the target's file and against onnxruntime."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.targets.problems import REFUSALS
from tests.random_models import run
from tests.running.conftest import in_process as in_process
from tests.support import assert_close, cli

pytestmark = pytest.mark.usefixtures("in_process", "here")

BASIC = "Add Concat Div Gather MatMul Mul Reshape Sigmoid Slice Sub Tanh Transpose"


def model_of(signature, nodes, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> g {signature} {{ {nodes} }}')


def target(operators="", **limits):
    lines = [f"{key.replace('_', '-')} = {str(value).replace('True', 'true')}" for key, value in limits.items()]
    Path("chip.toml").write_text("\n".join([*lines, *([f"operators = {operators.split()}"] if operators else [])]))
    return "chip.toml"


def feeds_for(model, seed):
    numbers, feeds = np.random.default_rng(seed), {}
    for given in model.graph.input:
        type_ = given.type.tensor_type
        shape, dtype = (
            [size.dim_value or 3 for size in type_.shape.dim],
            onnx.helper.tensor_dtype_to_np_dtype(type_.elem_type),
        )
        feeds[given.name] = np.asarray(
            numbers.integers(0, 2, shape) if dtype.kind != "f" else numbers.normal(0, 1, shape), dtype
        )
    return feeds


def mended(model, chip, slack=1e-5, **more):
    after = onnx_lsp.edit(model, target=chip, **more).to_proto()
    onnx.checker.check_model(after, full_check=True)
    assert [each.message for each in onnx_lsp.check(after, target=chip) if each.code in REFUSALS] == []
    assert [each.type for each in (*after.graph.input, *after.graph.output)] == [
        each.type for each in (*model.graph.input, *model.graph.output)
    ]
    for seed in range(4):
        feeds = feeds_for(model, seed)
        for got, wanted in zip(run(after, feeds), run(model, feeds), strict=True):
            assert_close(got, wanted, rtol=slack, atol=slack)
    return after


def operators_of(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


def inner_types(model):
    return [each.type.tensor_type for each in onnx.shape_inference.infer_shapes(model).graph.value_info]


def test_only_what_is_refused_is_rewritten():
    model = model_of("(float[n,4] x) => (float[n,4] y)", "i = Identity (x) e = Erf (i) y = Neg (e)")
    assert operators_of(mended(model, target("Identity Erf Mul"))) == ["Identity", "Erf", "Mul"]


@pytest.mark.parametrize(
    ("operators", "wanted"),
    [
        ("Max Mul Less Where Relu Sub", ["Mul", "Max"]),
        ("Mul Less Where Relu Sub", ["Less", "Mul", "Where"]),
        ("Mul Relu Sub", ["Relu", "Mul", "Relu", "Mul", "Sub"]),
        ("Mul Relu Add", ["Relu", "Mul", "Relu", "Mul", "Add"]),
    ],
)
def test_the_shortest_way_to_what_the_target_has_is_taken(operators, wanted):
    model = model_of("(float[n,4] x) => (float[n,4] y)", "y = LeakyRelu (x)")
    assert set(operators_of(mended(model, target(operators)))) == set(wanted)


def test_the_opset_and_the_ir_version_are_lowered():
    codes = ", ".join(map(str, range(100)))
    signature = f"(float[2,50] x) => (float[2,50] y) <int8[2,50] w = {{{codes}}}, float[2] s = {{0.5, 2}}>"
    model = model_of(signature, "d = DequantizeLinear <axis = 0> (w, s) h = HardSwish (x) y = Mul (h, d)")
    after = mended(model, target(opset=11, ir_version=6))
    assert (after.opset_import[0].version, after.ir_version) == (11, 6)
    assert onnx.TensorProto.INT8 in [each.data_type for each in after.graph.initializer]


def test_a_table_becomes_a_constant():
    signature = "(float[600] x) => (float[600] y) <float zero = {0}, float end = {600}, float one = {1}>"
    model = model_of(signature, "r = Range (zero, end, one) c = Cos (r) y = Mul (x, c)")
    assert operators_of(mended(model, target("Mul"))) == ["Mul"]


def test_the_operators_of_onnxruntime_are_spelt_out():
    header = '<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>'
    nodes = "g = com.microsoft.BiasGelu (x, b) y = com.microsoft.SkipLayerNormalization (g, x, b)"
    model = onnx.parser.parse_model(f"{header} g (float[1,2,4] x, float[4] b) => (float[1,2,4] y) {{ {nodes} }}")
    assert "" in {node.domain for node in mended(model, target(f"{BASIC} Erf ReduceMean Sqrt")).graph.node}


BRANCHES = """y = If (c) <then_branch = t () => (float[2,3] a) {{ a = {} }},
                          else_branch = e () => (float[2,3] b) {{ b = Tanh (x) }}>"""
LOOP = """last, y = Loop (turns, go, x) <
  body = b (int64 i, bool on, float[2,3] s) => (bool more, float[2,3] t, float[2,3] row) {
    more = Less (i, two) m = Mul (s, x) t = Tanh (m) row = Add (t, s) }>"""
SCAN = """last, y = Scan (first, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
    scan_output_axes = [-1], body = b (float[2] s, float[2] r) => (float[2] t, float[2] u) {
    t = Add (s, r) u = Tanh (t) }>"""


@pytest.mark.parametrize(
    ("signature", "nodes"),
    [
        ("(float[2,3] x, bool c) => (float[2,3] y)", BRANCHES.format("Sigmoid (x)")),
        ("(float[2,3] x) => (float[2,3] y) <bool c = {1}>", BRANCHES.format("Sigmoid (x)")),
        (
            "(float[2,3] x) => (float[2,3] last, float[3,2,3] y) <int64 turns = {9}, int64 two = {2}, bool go = {1}>",
            LOOP,
        ),
        (
            "(float[2,3] x) => (float[2,3] last, float[2,2,3] y) <int64 turns = {2}, int64 two = {2}, bool go = {1}>",
            LOOP,
        ),
        ("(float[2,3] x, float[2] first) => (float[2] last, float[2,3] y)", SCAN),
    ],
)
def test_branches_are_inlined_and_loops_unrolled(signature, nodes):
    mended(model_of(signature, nodes), target(f"{BASIC} Where", opset=12))


@pytest.mark.parametrize(
    ("signature", "nodes", "words"),
    [
        ("(float[2,3] x, bool c, int64[2] at) => (float[2,3] y)", BRANCHES.format("Gather (x, at)"), "Gather may fail"),
        ("(float[2,3] x, int64 turns) => (y) <int64 two = {2}, bool go = {1}>", LOOP, "only a run tells its count"),
    ],
)
def test_what_a_run_decides_stays(signature, nodes, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(model_of(signature, nodes), target=target(f"{BASIC} Where Less"))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("layer", "gates"), [("RNN <", 1), ("GRU <", 3), ("GRU <linear_before_reset = 1,", 3), ("LSTM <", 4)]
)
def test_a_recurrent_layer_is_unrolled(layer, gates, direction):
    sides, rows = 1 + (direction == "bidirectional"), 2 * gates
    weights = f"float[{sides},{rows},4] w, float[{sides},{rows},2] r, float[{sides},{2 * rows}] b, float[{sides},2,2] h"
    signature = f"(float[3,2,4] x, {weights}) => (float[3,{sides},2,2] y, float[{sides},2,2] last)"
    nodes = f'y, last = {layer} hidden_size = 2, direction = "{direction}"> (x, w, r, b, , h)'
    mended(model_of(signature, nodes, 14), target(BASIC))


def test_types_are_narrowed_inside_and_the_interface_stays():
    signature = "(double[n,4] x, int64[2] at) => (double[n,2] y) <double[4] w = {1, 2, 3, 4}>"
    model = model_of(signature, "m = Mul (x, w) t = Tanh (m) y = Gather <axis = 1> (t, at)")
    after = mended(model, target(types=["float", "int32"]))
    assert sorted(operators_of(after)) == ["Cast", "Cast", "Cast", "Gather", "Mul", "Tanh"]
    assert {each.elem_type for each in inner_types(after)} == {onnx.TensorProto.FLOAT, onnx.TensorProto.INT32}


def test_halves_compute_in_float_where_there_are_none():
    model = model_of("(float16[4] x) => (float16[4] y)", "m = Mul (x, x) y = Tanh (m)")
    assert operators_of(mended(model, target(types=["float"]), 2e-3)) == ["Cast", "Mul", "Tanh", "Cast"]


def test_a_target_s_missing_kernel_gets_another_type():
    model = model_of("(double[1,1,4] x) => (double[1,1,4] y) <double[1,1,1] w = {2}>", "y = Conv (x, w)")
    after = onnx_lsp.edit(model, target="onnxruntime").to_proto()
    feeds = feeds_for(model, 0)
    assert_close(run(after, feeds)[0], 2 * feeds["x"], rtol=1e-6)


def test_signed_weights_of_a_conv_integer_become_unsigned():
    signature = "(float[1,1,4,4] x) => (int32[1,1,3,3] y) <int8[1,1,2,2] w = {-127, 40, 3, 90}, int8 z = {0}>"
    model = model_of(signature, "q, s, p = DynamicQuantizeLinear (x) y = ConvInteger (q, w, p, z)", 13)
    after = mended(model, "onnxruntime==1.22")
    assert (operators_of(after), {each.data_type for each in after.graph.initializer}) == (operators_of(model), {2})


@pytest.mark.parametrize(
    ("signature", "nodes", "limits", "words"),
    [
        ("(float[8] x) => (float[8] y)", "y = Erf (x)", {"operators": BASIC}, "no operator `Erf`"),
        ("(int64[8] x) => (int64[8] y)", "y = Add (x, x)", {"types": ["int32"]}, "`x` may not fit int32"),
    ],
)
def test_an_approximation_needs_a_threshold(signature, nodes, limits, words):
    model, chip = model_of(signature, nodes), target(**limits)
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(model, target=chip)
    mended(model, chip, 1e-3, min_snr=50)


def test_an_approximation_must_meet_its_threshold():
    with pytest.raises(onnx_lsp.OnnxLspError, match="min-snr"):
        onnx_lsp.edit(model_of("(float[64] x) => (float[64] y)", "y = Erf (x)"), target=target(BASIC), min_snr=100)


@pytest.mark.parametrize(
    "node",
    [
        "Transpose <perm = [0, 1, 3, 2, 4, 5]> (r)",
        "Transpose <perm = [5, 3, 1, 4, 2, 0]> (r)",
        "Softmax <axis = 2> (r)",
        "Concat <axis = -3> (r, r)",
        "Gather <axis = 1> (r, at)",
        "ReduceMax <keepdims = 0> (r, at)",
        "Slice (r, at, ends, at)",
        "Mul (r, w)",
        "LeakyRelu <alpha = 0.5> (r)",
        "MatMul (r, w)",
    ],
)
def test_the_rank_is_lowered(node):
    constants = "int64[6] six = {2, 3, 2, 3, 2, 2}, int64[1] all = {-1}, int64[2] at = {1, 2}, int64[2] ends = {3, 3}"
    signature = f"(float[144] x, float[3,2,2] w) => (float[?] y) <{constants}>"
    model = model_of(
        signature,
        f"r = Reshape (x, six) t = {node} y = Reshape (t, all)".replace("(r, at, ends, at)", "(r, ones, ends, at)"),
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2, np.int64), "ones"))
    after = onnx_lsp.edit(model, target=target(max_rank=4)).to_proto()
    assert all(len(each.shape.dim) <= 4 for each in inner_types(after))
    assert_close(run(after, feeds := feeds_for(model, 0))[0], run(model, feeds)[0], rtol=1e-5, atol=1e-6)


def test_a_refusal_lists_every_obstacle_and_writes_nothing():
    model = model_of("(float[n,4] x) => (int64[2,?] y, float[n,4] z)", "y = NonZero (x) e = Erf (x) z = Neg (e)")
    onnx.save(model, "m.onnx")
    done = cli("edit", "m.onnx", "--target", target("Mul", fixed_sizes=True), "-o", "out.onnx")
    assert (done.exit_code, Path("out.onnx").exists(), "Neg" in done.stderr) == (2, False, False)
    assert all(
        words in done.stderr for words in ("3 reasons", "put `--dim n=SIZE` first", "`NonZero`", "`Erf`", "--replace")
    )


def test_some_nodes_can_be_rewritten_alone():
    model = model_of("(float[4] x) => (float[4] y)", "a = Neg (x) b = Neg (a) y = Erf (b)")
    assert operators_of(onnx_lsp.edit(model, target=target("Mul"), only=["b"]).to_proto()) == ["Neg", "Mul", "Erf"]


def test_a_function_is_inlined_where_the_target_needs_that():
    text = """<ir_version: 9, opset_import: ["" : 18, "own" : 1]> g (float[4] x) => (float[4] y) { y = own.F (x) }
        <domain: "own", opset_import: ["" : 18]> F (a) => (b) { b = Neg (a) }"""
    assert operators_of(mended(onnx.parser.parse_model(text), target("Mul"))) == ["Mul"]


@pytest.mark.parametrize(
    ("name", "words"), [("opencb", "did you mean `opencv`"), ("no.toml", "cannot read the target")]
)
def test_a_wrong_name_is_refused(name, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(model_of("(float[4] x) => (float[4] y)", "y = Neg (x)"), target=name)


@pytest.mark.parametrize(
    ("signature", "nodes", "limits", "words"),
    [
        (
            "(float[4] x) => (y)",
            "h = Cast <to = 10> (x) y = Cast <to = 1> (h)",
            {"types": ["float"]},
            "undoes a rounding",
        ),
        (
            "(float[4] x) => (y)",
            "h = Cast <to = 10> (x) t = Transpose (h) y = Cast <to = 1> (t)",
            {"types": ["float"]},
            "float16",
        ),
        (
            "(float[4] x, int64[1] a, int64[1] b) => (y)",
            "y = Slice (x, a, b)",
            {"types": ["float", "int32"]},
            "may not fit",
        ),
        (
            "(int32[4] x) => (y)",
            "d = Cast <to = 11> (x) s = Add (d, d) y = Cast <to = 6> (s)",
            {"types": ["float", "int32"]},
            "integers",
        ),
        ("(float[4] x) => (y) <float n = {41}>", "y = Div (x, n)", {"operators": "Mul"}, "allows an approximation"),
        ("(float[] x) => (y)", "y = Tanh (x)", {"fixed_sizes": True}, "needs fixed sizes"),
        ("(seq(float[2]) x) => (y)", "y = SequenceLength (x)", {"fixed_sizes": True}, "needs fixed sizes"),
        (
            "(uint8[1,1] x) => (y) <int64[2] s = {2, 3}>",
            "y = Expand (x, s)",
            {"operators": "Mul", "opset": 13},
            "Expand",
        ),
    ],
)
def test_what_would_be_wrong_for_some_inputs_is_refused(signature, nodes, limits, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(model_of(signature, nodes, limits.get("opset", 18)), target=target(**limits), verify=False)


def test_a_node_that_needs_its_condition_stays_in_its_branch():
    nodes = BRANCHES.format("NegativeLogLikelihoodLoss (x, at)").replace("float[2,3] a", "float a")
    model = model_of(
        "(float[2,3] x, bool c, int64[2] at) => (y)",
        nodes.replace("float[2,3] b", "float b").replace("Tanh (x)", "ReduceSum <keepdims = 0> (x)"),
    )
    with pytest.raises(onnx_lsp.OnnxLspError, match="may fail"):
        onnx_lsp.edit(model, target=target("NegativeLogLikelihoodLoss ReduceSum Where"), verify=False)


@pytest.mark.parametrize("node", ["Unsqueeze <axes = [0]> (x)", "Flatten <axis = 2> (x)"])
def test_an_old_reshape_is_right_for_an_empty_tensor(node):
    model = model_of("(float[n,m,3] x) => (float[] y)", f"y = {node}", 12)
    after = onnx_lsp.edit(model, target=target("Cast Concat Expand Gather ReduceProd Reshape Shape Size")).to_proto()
    for shape in ((0, 2, 3), (2, 0, 3), (2, 2, 3)):
        assert_close(run(after, feeds := {"x": np.ones(shape, np.float32)})[0], run(model, feeds)[0])


def test_softplus_keeps_its_digits_far_below_zero():
    model = model_of("(float[3] x) => (float[3] y)", "y = Softplus (x)")
    after, x = onnx_lsp.edit(model, expand=["Softplus"]).to_proto(), np.float32([-20, -60, 100])
    assert_close(run(after, {"x": x})[0], np.logaddexp(0, x), rtol=1e-5)


@pytest.mark.parametrize(
    ("signature", "nodes", "limits"),
    [
        (
            "(float[2,3] x) => (int32[2,1] y)",
            "a = ArgMax <axis = 1> (x) y = Cast <to = 6> (a)",
            {"types": ["float", "int32"]},
        ),
        ("(float[2,3] x) => (float[2,3] y) <int64 a = {1}>", "y = CumSum (x, a)", {"types": ["float", "int32"]}),
    ],
)
def test_an_index_is_no_obstacle(signature, nodes, limits):
    mended(model_of(signature, nodes), target(**limits))


def test_functions_are_inlined_for_an_old_ir_version():
    text = """<ir_version: 9, opset_import: ["" : 13, "own" : 1]> g (float[4] x) => (float[4] y) { y = own.F (x) }
        <domain: "own", opset_import: ["" : 13]> F (a) => (b) { b = Neg (a) }"""
    assert mended(onnx.parser.parse_model(text), target(ir_version=7)).ir_version == 7


def test_the_proof_of_an_unrolled_loop_is_no_weaker_than_any_other():
    body = "b (int64 i, bool c, float[8] s) => (bool d, float[8] t) { d = Identity (c) t = Sin (s) }"
    signature = "(float[8] x) => (float[8] y) <int64 n = {1}, float low = {-40}, float high = {40}>"
    onnx.save(model_of(signature, f"y = Loop (n, , x) <body = {body}>"), "loop.onnx")
    assert onnx_lsp.run(
        model_of(signature, "c = Clip (x, low, high) y = Sin (c)"), reference="loop.onnx"
    ).first_difference


def test_nodes_that_a_runtime_would_fuse_wrongly_are_parted():
    nodes = "a = Div (x, r) e = Erf (a) b = Add (e, o) m = Mul (h, b) y = Mul (x, m)"
    model = model_of("(float[4] x) => (float[4] y) <float r = {1.4142135}, float o = {1}, float h = {0.5}>", nodes)
    assert [each.code for each in onnx_lsp.check(model, target="opencv")] == ["target-restriction"]
    result = onnx_lsp.edit(model, target="opencv").to_proto()
    assert ([node.op_type for node in result.graph.node[-2:]], onnx_lsp.check(result, target="opencv")) == (
        ["Identity", "Mul"],
        [],
    )


def test_a_loop_is_unrolled_if_a_later_spelling_needs_its_sizes():
    nodes = """s = Loop (n, , x) <body = b (int64 i, bool c, float[?,1] v) => (bool d, float[?,1] w) {
      d = Identity (c) w = Concat <axis = 0> (v, v)
    }>
    y = ReverseSequence (s, l)"""
    model = model_of("(float[1,1] x) => (float[?,1] y) <int64 n = {2}, int64[1] l = {4}>", nodes)
    result = onnx_lsp.edit(model, target="opencv").to_proto()
    assert {"Loop", "ReverseSequence"}.isdisjoint(node.op_type for node in result.graph.node)
