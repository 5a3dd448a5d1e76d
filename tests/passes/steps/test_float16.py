"""`--float16`, held against onnx's reference evaluator, which rounds after every node as a GPU does."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_lsp
from onnx_lsp.files.workspace.formats.inline_weights import InlineWeights
from onnx_lsp.text.spec.halves import Halved
from tests.edits import act, transformed
from tests.files.workspace.models import save_affine
from tests.passes.extraction.support import checked
from tests.running.conftest import in_process as in_process
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("in_process")

CONSTANTS = (
    "float[4,4] w = {1, 0.2, 0.3, 0.4, -0.5, 0.6, 0.7, 0.8, 0.9, -1, 0.1, 0.2, 0.3, 0.4, -0.5, 0.6}, float one = {1},"
    " float two = {2}, float many = {3000}, float least = {-3.4028235e38}, float most = {3.4028235e38},"
    " float tiny = {1e-12}, float million = {1e6}, int64[1] last = {-1}, float[2] scales = {1, 2},"
    " float steep = {1e9}, float[4] turns = {1, 0.1, 0.01, 0.001}, bool[4] seen = {1, 1, 0, 0}"
)
X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)


def model_of(nodes, more=""):
    return f"{HEADER}g (float[N,4] x{more}) => (float[?,?] y) <{CONSTANTS}> {{ {nodes} }}"


def elements(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    found = {each.name: each.type.tensor_type.elem_type for each in graph.value_info}
    return found | {each.name: each.data_type for each in graph.initializer}


def halves_in(model):
    return {name for name, element in elements(model).items() if element == onnx.TensorProto.FLOAT16}


def assert_close(text, after, **feeds):
    before, feeds = checked(text), {"x": X} | feeds
    onnx.checker.check_model(after, full_check=True)
    assert (after.graph.input, after.graph.output) == (before.graph.input, before.graph.output)
    (got,), (wanted,) = (ReferenceEvaluator(each).run(None, feeds) for each in (after, before))
    np.testing.assert_allclose(got, wanted, rtol=2e-2, atol=1e-2 * np.median(np.abs(wanted)), equal_nan=False)


@pytest.mark.parametrize(
    ("nodes", "half", "wide"),
    [
        ("a = MatMul (x, w) b = Relu (a) y = Add (b, one)", "w a b one", ""),
        ('a = Relu (x) b = Resize (a, "", scales) y = Neg (b)', "a b", "scales"),
        ("k = Constant <value_float = 2.5> () a = Mul (x, k) y = Neg (a)", "k a", ""),
        ("s = Shape (x) k = ConstantOfShape (s) a = Max (x, k) y = Neg (a)", "k a", ""),
        ("a = Neg (x) k = CastLike (two, a) b = Cast <to = 1> (a) d = Mul (b, k) y = Neg (d)", "a b d", ""),
        ("t = Transpose (x) a = Neg (t) y = Transpose (a)", "a", "t"),
        ("a = Neg (x) b = Greater (a, one) d = Where (b, a, two) y = Abs (d)", "a one two d", ""),
        ("a = Where (seen, x, least) b = Softmax (a) y = Neg (b)", "least a b", ""),
        ("a = Clip (x, one, most) y = Neg (a)", "most a", ""),
        ("a = Neg (x) b = Where (seen, a, least) y = LogSoftmax (b)", "a", "least b"),
        ("a = Abs (x) b = Greater (a, million) y = Where (b, one, a)", "", "million"),
        ("a = Clip (x, million) y = Div (x, a)", "", "million a"),
        ("a = Abs (x) b = Mul (a, steep) y = Tanh (b)", "a", "steep b"),
        ("a = Where (seen, x, least) b = Mul (a, tiny) y = Softmax (b)", "", "least a b"),
        (
            "d = Constant <value = double {-1e38}> () k = Cast <to = 1> (d) a = Where (seen, x, k) y = Softmax (a)",
            "",
            "k a",
        ),
        ("n = Size (x) f = Cast <to = 1> (n) a = Div (x, f) y = Neg (a)", "", "f"),
        ("a = Mul (x, many) f = Floor (a) i = Cast <to = 7> (f) y = Cast <to = 1> (i)", "", "a f"),
        ("s = ReduceSumSquare (x) r = Sqrt (s) y = Div (x, r)", "", "s r"),
        (
            "k = Constant <value = float[4] {1e-9, 1e-9, 2e-9, 1e-8}> () a = Relu (x) b = Add (a, k) y = Log (b)",
            "a",
            "k b",
        ),
        ("a = Neg (x) b = Mul (a, million) d = Div (b, million) y = Neg (d)", "a", "million b d"),
        (
            "a = Mul (x, many) p = Pow (a, two) m = ReduceMean (p, last) e = Add (m, tiny) r = Sqrt (e)"
            " i = Reciprocal (r) d = Mul (a, i) y = MatMul (d, w)",
            "a w",
            "p m e r i tiny",
        ),
    ],
)
def test_rules_alone_choose_the_types(nodes, half, wide):
    after = checked(transformed(text := model_of(nodes), "float16"))
    assert_close(text, after)
    assert set(half.split()) <= halves_in(after) and halves_in(after).isdisjoint(wide.split())


@pytest.mark.parametrize("angles", ["a = Mul (p, turns)", "t = Mul (p, turns) a = MatMul (t, w)"])
def test_positions_past_2048_stay_exact(angles):
    text = model_of(f"p = Cast <to = 1> (at) {angles} c = Cos (a) y = Mul (x, c)", ", int64[N,1] at")
    assert_close(text, checked(transformed(text, "float16")), at=np.array([[5001], [70001], [2049]]))


@pytest.mark.parametrize("fill", ["-3.4028235e38", "-1e9", "-65504"])
def test_two_masks_on_a_row_with_nothing_to_see_give_no_nan(fill):
    text = model_of(
        "f = Cast <to = 1> (mask) i = Sub (one, f) m = Mul (i, least) a = Add (x, m) b = Add (a, m)"
        " e = Equal (m, least) s = Softmax (b) y = Where (e, s, one)",
        ", int64[N,4] mask",
    ).replace("-3.4028235e38", fill)
    after = checked(transformed(text, "float16"))
    (y,) = ReferenceEvaluator(after).run(None, {"x": X, "mask": np.zeros((3, 4), np.int64)})
    assert "s" in halves_in(after)
    np.testing.assert_array_equal(y, 0.25)


def test_bodies_and_declared_types_follow():
    text = model_of(
        "a = MatMul (x, w) y = If (flag) <then_branch = t () => (float[N,4] p) { q = MatMul (a, w) p = Neg (q) },"
        " else_branch = e () => (float[N,4] r) { r = CumSum (a, axis) }>",
        ", bool flag",
    ).replace("<float[4,4] w", "<float[N,4] a, int64 axis = {1}, float[4,4] w")
    assert "q = MatMul (a, w)" in transformed(text, "float16")
    after = onnx_lsp.edit(text, float16_nodes=["a", "y"]).text
    assert "float16[N,4] a" in after and "q = MatMul (a, w)" in after
    for flag in (True, False):
        assert_close(text, checked(after), flag=np.array(flag))


@pytest.mark.parametrize(
    ("nodes", "wide", "words"),
    [
        ("a = Mul (x, many) b = Mul (a, many) d = Div (b, many) y = MatMul (d, w)", "b", "too large or too small"),
        ("a = Div (x, many) b = Div (a, many) d = Mul (b, many) y = MatMul (d, w)", "b", "too large or too small"),
        ("[shift] a = Add (x, many) b = Sub (a, many) y = MatMul (b, w)", "a", "the most error: `shift`"),
    ],
)
def test_a_run_finds_what_must_stay_float(nodes, wide, words):
    edited = onnx_lsp.edit(text := model_of(nodes), float16=True)
    after = edited.to_proto()
    assert_close(text, after)
    assert "w" in halves_in(after) and wide not in halves_in(after)
    assert words in " ".join(edited.notes) and "gives close results" in edited.notes[-1]


def test_a_sample_shows_an_overflow_that_seeded_inputs_do_not():
    text = model_of("a = Mul (x, x) b = Sqrt (a) y = MatMul (b, w)")
    assert "a" in halves_in(onnx_lsp.edit(text, float16=True).to_proto())
    assert_close(text, onnx_lsp.edit(text, float16=True, samples=[{"x": 1000 * X}]).to_proto(), x=1000 * X)


def test_a_stricter_threshold_keeps_more():
    text = model_of("a = Add (x, two) b = Sub (a, two) y = Neg (b)")
    assert "a" in halves_in(onnx_lsp.edit(text, float16=True).to_proto())
    assert "a" not in halves_in(onnx_lsp.edit(text, float16=True, min_snr=66).to_proto())


def test_a_result_that_stays_too_far_off_is_refused(monkeypatch):
    monkeypatch.setattr("onnx_lsp.limits.FLOAT16_ROUNDS", 1)
    with pytest.raises(onnx_lsp.OnnxLspError, match=r"too far off.*`shift` adds the most"):
        onnx_lsp.edit(model_of("[shift] a = Add (x, many) y = Sub (a, many)"), float16=True)


@pytest.mark.parametrize("name", ["a", "first", "MatMul", "fir*"])
def test_keep_float_takes_a_result_a_label_an_operator_or_a_glob(here, name):
    (here / "m.onnxtxt").write_text(model_of("[first] a = MatMul (x, w) b = Relu (a) d = Neg (b) y = Abs (d)"))
    result = cli("edit", "m.onnxtxt", "--keep-float", name, "b", "--float16", "-o", "new.onnx")
    assert result.exit_code == 0 and halves_in(onnx.load("new.onnx")) & {"a", "w", "b", "d"} == {"d"}


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ({"keep_float": ["y"], "fix": True}, "goes with --float16"),
        ({"keep_float": ["z"], "float16": True}, "no node has the label"),
        ({"min_snr": {"z": 3}, "float16": True}, "`z`, which is no output"),
        ({"keep_float": 3, "float16": True}, "takes a list of names"),
    ],
)
def test_a_bad_option_is_refused(steps, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(model_of("y = Neg (x)"), **steps)


def test_a_transpose_that_would_crash_onnxruntime_stays_float():
    text = model_of(
        "a = Tanh (x) b = Transpose (a) t = Transpose (b) s = Shape (t) m = MatMul (t, w) y = Reshape (m, s)"
    )
    assert halves_in(checked(transformed(text, "float16"))) & {"a", "t", "m"} == {"a", "m"}


def test_an_operator_is_kept_beside_a_label_of_its_name():
    text = model_of("[Tanh] a = Tanh (x) b = Tanh (a) d = Neg (b) y = Abs (d)")
    assert halves_in(onnx_lsp.edit(text, float16=True, keep_float="Tanh").to_proto()) & {"a", "b", "d"} == {"d"}


def test_a_kept_call_stays_a_call():
    text = model_of("a = local.F (x) y = local.F (a)").replace('["" :', '["local" : 1, "" :')
    text += '\n<domain: "local", opset_import: ["" : 21]> F (p) => (q) { q = Tanh (p) }'
    after = onnx_lsp.edit(text, float16=True, keep_float="a").to_proto()
    assert [node.op_type for node in after.graph.node] == ["F", "Cast", "Tanh", "Cast"]


@pytest.mark.parametrize("data", [None, "m.onnx.data"])
def test_weights_are_converted_in_place(here, data):
    save_affine(here / "m.onnx", data=data)
    before = {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load("m.onnx").graph.initializer}
    assert cli("edit", "m.onnx", "--float16", "-o", "m.onnx").exit_code == 0
    for each in onnx.load("m.onnx").graph.initializer:
        np.testing.assert_array_equal(onnx.numpy_helper.to_array(each), before.pop(each.name).astype("f2"), strict=True)
    assert not before


def test_the_proof_passes_many_new_weights_through_a_file(here, monkeypatch):
    monkeypatch.setattr("onnx_lsp.running.runtimes.backends.MAPPED_BYTES", 16)
    monkeypatch.setattr("onnx_lsp.running.runtimes.backends._COPIED_BYTES", 0)
    save_affine(here / "m.onnx")
    assert "gives close results" in onnx_lsp.edit(here / "m.onnx", float16=True).notes[-1]


def test_converted_weights_can_be_read_from_any_byte():
    weights, numbers = InlineWeights(None), np.array([1.5, -1e9, np.inf, 1e-3, 7], np.float32)
    converted = weights.keep(Halved(weights.keep(numbers.tobytes()), 30000.0))
    wanted = np.array([1.5, -30000, np.inf, 1e-3, 7], np.float16).tobytes()
    assert {b"".join(weights.pieces(converted, size)) for size in range(1, 11)} == {wanted}


def test_an_editor_converts_the_model_or_a_selection():
    text = model_of("a = Neg (x) b = Abs (a) d = Relu (b) y = Neg (d)")
    assert {"a", "b", "d"} <= halves_in(checked(act(f"$0{text}", "Compute in float16 where that is safe")))
    assert halves_in(onnx_lsp.edit(text, float16_nodes=["b", "d"]).to_proto()) & {"a", "b", "d"} == {"b", "d"}


@pytest.mark.parametrize(
    ("nodes", "half"),
    [
        ("s = ReduceSum (a, last) y = Sqrt (s)", "a"),
        ("s = ReduceL1 (a, last) n = Neg (s) y = Mul (n, two)", "a"),
        ("s = ReduceL2 (a, last) y = Mul (s, s)", "a"),
        ("m = ReduceMean (a, last) n = Neg (m) y = Abs (n)", "a n"),
        ("s = ReduceSum (a, last) l = Log (s) n = Neg (l) y = Abs (n)", "a n"),
        ("s = ReduceSum (a, last) q = Div (a, s) y = Mul (q, two)", "a"),
        ("s = ReduceSum (a, last) k = Size (x) f = Cast <to = 1> (k) q = Div (s, f) n = Neg (q) y = Abs (n)", "a"),
        ("s = ReduceSum (a, last) t = ReduceSum (x, last) q = Div (s, t) n = Neg (q) y = Abs (n)", "a n"),
        ("t = Transpose (a) p = MatMul (a, t) y = Sqrt (p)", "a t"),
        ('p = Einsum <equation = "it,jt->ij"> (a, a) y = Sqrt (p)', "a"),
        ("p = Gemm <transB = 1> (a, a) y = Sqrt (p)", "a"),
        ("p = Softmax (a) m = Mul (p, a) s = ReduceSum (m, last) n = Neg (s) y = Abs (n)", "a n"),
        ("axis = Constant <value_int = 1> () c = CumSum (a, axis) y = Sqrt (c)", "a"),
        (
            "k = Cast <to = 9> (x) i = Cast <to = 7> (k) s = ReduceSum (i, last) f = Cast <to = 1> (s) y = Mul (f, a)",
            "a",
        ),
    ],
)
def test_what_accumulates_over_a_free_axis_holds_at_ten_seconds_of_audio(nodes, half):
    text = f"{HEADER}g (float[1,T] x) => (float[?,?] y) <{CONSTANTS}> {{ a = Abs (x) {nodes} }}"
    after = checked(transformed(text, "float16"))
    assert halves_in(after) >= set(half.split())
    assert_close(text, after, x=np.full((1, 160_000), 0.8, np.float32))


def test_attention_over_a_free_length_is_halved():
    nodes = (
        "q = MatMul (x, w) k = Transpose <perm = [0, 2, 1]> (q) s = MatMul (q, k) p = Softmax (s) d = Dropout (p)"
        " o = MatMul (d, q) y = MatMul (o, w)"
    )
    text = f"{HEADER}g (float[B,T,4] x) => (float[B,T,4] y) <{CONSTANTS}> {{ {nodes} }}"
    after = checked(transformed(text, "float16"))
    assert halves_in(after) >= set("wqkspdo")
    assert_close(text, after, x=X[None])


def weight(name, size=64):
    return onnx.numpy_helper.from_array(np.random.default_rng(0).normal(0, 0.1, (size, size)).astype(np.float32), name)


def with_a_weight(nodes, more=""):
    model = onnx.parser.parse_model(f"{HEADER}g (float[N,64] x{more}) => (float[?,64] y) {{ {nodes} }}")
    model.graph.initializer.append(weight("w"))
    return model


def in_a_named_constant():
    model = with_a_weight("y = MatMul (x, w)")
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop()))
    model.graph.node[0].ClearField("domain")
    model.graph.node[1].domain = ""
    return model


def listed_as_inputs():
    model = with_a_weight(" ".join(f"v{at + 1} = MatMul (v{at}, w{at})".replace("v0", "x") for at in range(16)))
    model.graph.node[-1].output[0] = "y"
    model.graph.ClearField("initializer")
    model.graph.initializer.extend(weight(f"w{at}") for at in range(16))
    model.graph.input.extend(onnx.helper.make_tensor_value_info(f"w{at}", 1, (64, 64)) for at in range(16))
    return model


def in_a_branch():
    model = with_a_weight(
        "y = If (flag) <then_branch = t () => (float[?,64] p) { p = MatMul (x, w) },"
        " else_branch = e () => (float[?,64] r) { r = Neg (x) }>",
        ", bool flag",
    )
    model.graph.node[0].attribute[0].g.initializer.append(model.graph.initializer.pop())
    return model


def in_a_loop():
    return with_a_weight(
        'n = Constant <value_int = 3> () y = Loop (n, "", x) <body = b (int64 i, bool go, float[?,64] s)'
        " => (bool on, float[?,64] t) { on = Identity (go) m = MatMul (s, w) t = Tanh (m) }>"
    )


def handed_from_turn_to_turn():
    return with_a_weight(
        'n = Constant <value_int = 3> () y, same = Loop (n, "", x, w)'
        " <body = b (int64 i, bool go, float[?,64] s, float[64,64] k) => (bool on, float[?,64] t, float[64,64] k)"
        " { on = Identity (go) m = MatMul (s, k) t = Tanh (m) }>"
    )


@pytest.mark.parametrize(
    "make", [in_a_named_constant, listed_as_inputs, in_a_branch, in_a_loop, handed_from_turn_to_turn]
)
def test_the_file_is_halved_wherever_the_weights_lie(make):
    model = make()
    assert onnx_lsp.edit(model, float16=True).to_proto().ByteSize() < 0.55 * model.ByteSize()


def test_a_loop_computes_in_float_and_casts_its_weight_once():
    after = onnx_lsp.edit(in_a_loop(), float16=True).to_proto()
    assert [node.op_type for node in after.graph.node] == ["Constant", "Cast", "Loop"]
    assert [node.op_type for node in after.graph.node[2].attribute[0].g.node] == ["Identity", "MatMul", "Tanh"]


def test_a_weight_by_which_a_state_decays_stays_float():
    model = in_a_loop()
    model.graph.node[1].attribute[0].g.node[-1].op_type = "Neg"
    assert "w" not in halves_in(onnx_lsp.edit(model, float16=True).to_proto())


def test_a_branch_that_the_given_sample_leaves_out_gets_a_made_up_one():
    sample = {"x": np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32), "flag": np.array(False)}
    after = onnx_lsp.edit(in_a_branch(), float16=True, samples=[sample]).to_proto()
    assert after.graph.node[0].attribute[0].g.initializer[0].data_type == onnx.TensorProto.FLOAT16


def test_a_branch_that_no_sample_takes_stays_as_it_is_whatever_its_values_are_called():
    idle = "q = Mul (x, many) r = Mul (q, many) p = Div (r, many)"
    text = model_of(
        "s = ReduceMax <keepdims = 0> (x) e = Abs (s) f = Sqrt (e) c = Greater (f, many)"
        f" y = If (c) <then_branch = t () => (float[N,4] p) {{ {idle} }},"
        " else_branch = o () => (float[N,4] p) { p = MatMul (x, w) }>"
    )
    edited = onnx_lsp.edit(text, float16=True)
    assert idle in edited.text and "a branch that no sample takes stays as it is" in edited.notes


def test_what_a_branch_that_no_sample_takes_reads_stays_float():
    text = model_of(
        "a = MatMul (x, w) s = ReduceMax <keepdims = 0> (x) e = Abs (s) f = Sqrt (e) c = Greater (f, many)"
        " y = If (c) <then_branch = t () => (float[N,4] p) { p = Neg (a) },"
        " else_branch = o () => (float[N,4] q) { q = MatMul (a, w) }>"
    )
    assert "p = Neg (a)" in onnx_lsp.edit(text, float16=True).text


def test_a_model_that_magnifies_errors_keeps_only_its_front_in_float():
    """A spectrogram takes the logarithm of sums that nearly cancel."""
    front = " ".join(f"s{at + 1} = Add (s{at}, x)" for at in range(8))
    nodes = f"k = Constant <value_float = 9.01> () s0 = Identity (x) {front} m = Mul (x, k) d = Sub (s8, m)"
    edited = onnx_lsp.edit(with_a_weight(f"{nodes} y = MatMul (d, w)"), float16=True)
    assert "s8" not in halves_in(edited.to_proto())
    assert "y_float16 = MatMul (d_float16, w)" in edited.text


def test_a_weight_that_the_user_keeps_is_not_stored_in_float16():
    edited = onnx_lsp.edit(with_a_weight("m = MatMul (x, w) y = Tanh (m)"), float16=True, keep_float=["MatMul"])
    assert "w" not in halves_in(edited.to_proto())
