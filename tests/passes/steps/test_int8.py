"""`--int8`, held against onnxruntime. A clock that counts float layers stands in for the real one."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.running.runtimes.timing import Race
from tests.random_models import run
from tests.running.conftest import in_process as in_process
from tests.support import cli

pytestmark = pytest.mark.usefixtures("in_process", "here", "clock")

LAYERS = "g (float[n,64] x) => (float[n,64] y) { h = MatMul (x, a)  # first\n t = Tanh (h) y = MatMul (t, b) }"
CONVS = """g (float[1,8,n,8] x) => (float[1,8,n,8] y) {
  c = Conv <pads = [1, 1, 1, 1]> (x, a)  r = Relu (c)  y = Conv <pads = [1, 1, 1, 1]> (r, b)
}"""


@pytest.fixture
def clock(monkeypatch):
    costs = {"int8": 1}

    def seconds(whole):
        nodes = onnx.ModelProto.FromString(whole.model).graph.node
        codes = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
        layers = [node for node in nodes if any(word in node.op_type for word in ("Conv", "MatMul", "LSTM", "Gemm"))]
        in_int8 = [n for n in layers if n.input[1] in codes or n.op_type in ("MatMulInteger", "DynamicQuantizeLSTM")]
        return 1e-3 * (1 + costs["int8"] * len(in_int8) + 3 * (len(layers) - len(in_int8)))

    monkeypatch.setattr(Race, "run", lambda self, note: list(map(seconds, self.models)))
    return costs


def model_of(graph=LAYERS, shape=(64, 64), opset=18, ir_version=8, **weights):
    model = onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : {opset}]> {graph}')
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.1, shape) for name in "ab"} | weights
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(v), n) for n, v in weights.items())
    return model


def samples(shape=(4, 64), count=8, seed=1):
    return [{"x": np.float32(each)} for each in np.random.default_rng(seed).normal(size=(count, *shape))]


def operators(model):
    return [node.op_type for node in model.graph.node]


def snr(model, reference, feeds):
    got, wanted = run(model, feeds)[0], run(reference, feeds)[0]
    return 10 * np.log10(np.square(wanted).sum() / np.square(got - wanted).sum())


def quantised(model, given=None, **more):
    edited = onnx_lsp.edit(model, int8=True, samples=given or samples(), **{"min_snr": 20, **more})
    onnx.checker.check_model(result := edited.to_proto(), full_check=True)
    return result, "\n".join(edited.notes)


def test_the_result_is_small_and_close_on_unseen_samples():
    result, notes = quantised(model := model_of())
    assert (operators(result).count("MatMulInteger"), result.ByteSize() < 0.35 * model.ByteSize()) == (2, True)
    assert 20 < snr(result, model, samples(seed=2)[0]) < 60
    assert all(words in notes for words in ("on 2 held-back samples", "0.43x of 7 ms", "in int8: 2 of 2 layers"))


def test_convolutions_hand_their_codes_on_and_take_the_relu_in():
    model, shape = model_of(CONVS, (8, 8, 3, 3), opset=11), (1, 8, 8, 8)
    result, notes = quantised(model, samples(shape))
    assert (operators(result).count("QuantizeLinear"), "Relu" in operators(result)) == (3, False)
    assert (snr(result, model, samples(shape, seed=2)[0]) > 20, "now has opset 13" in notes) == (True, True)


def test_what_is_slower_in_int8_is_only_stored_and_keeps_its_opset(clock):
    clock["int8"] = 5
    result, notes = quantised(model_of(opset=9, ir_version=4))
    assert (set(operators(result)), result.opset_import[0].version) == ({"Cast", "Mul", "MatMul", "Tanh"}, 9)
    assert "no form of theirs is both possible and faster" in notes


def test_a_result_that_is_slower_is_refused(monkeypatch):
    monkeypatch.setattr(Race, "run", lambda self, note: [1e-3, 2e-3, 3e-3][: len(self.models)])
    with pytest.raises(onnx_lsp.OnnxLspError, match="slower than the model"):
        quantised(model_of())


def test_the_layer_that_adds_the_error_stays_in_float():
    # One large input makes the others vanish in int8, and it is those that the first layer reads.
    given, first = samples(), np.random.default_rng(3).normal(0, 0.1, (64, 64))
    first[0] = 0
    for each in given:
        each["x"][:, 0] = 1000
    result, notes = quantised(model := model_of(a=first), given)
    assert (operators(result).count("MatMulInteger"), snr(result, model, given[-1]) > 20) == (1, True)
    assert "not computed in int8, since that adds too much error: `h`" in notes


def test_nothing_changes_if_the_threshold_allows_nothing():
    result, notes = quantised(model := model_of(), min_snr=90)
    assert (operators(result), "add too much error" in notes) == (operators(model), True)


def test_a_held_back_sample_has_the_last_word():
    given = samples((1, 8, 8, 8))
    given[-1]["x"] *= 10  # far outside the ranges of the others
    result, notes = quantised(model := model_of(CONVS, (8, 8, 3, 3)), given)
    assert (snr(result, model, given[-1]) > 20, "held-back samples failed" in notes) == (True, True)


def test_keep_float_and_comments():
    onnx_lsp.edit(model_of(), metadata={"a": "b"}, verify=False).save("m.onnxtxt")
    Path("m.onnxtxt").write_text(Path("m.onnxtxt").read_text().replace("MatMul (x, a)", "MatMul (x, a)  # first"))
    Path("real").mkdir()
    for number, each in enumerate(samples()):
        np.savez(f"real/{number}.npz", **each)
    done = cli("edit", "m.onnxtxt", "--int8", "--keep-float", "y", "--sample", "real", "-o", "new.onnxtxt")
    text = Path("new.onnxtxt").read_text()
    assert (done.exit_code, text.count("MatMulInteger"), "# first" in text, "MatMul (t, b)" in text) == (
        0,
        1,
        True,
        True,
    )
    compared = cli("run", "new.onnxtxt", "--reference", "m.onnxtxt", "--min-snr", "30", "--sample", "real")
    assert (compared.exit_code, "and the reference's" in compared.stderr) == (0, True)


def test_a_shared_weight_is_kept_once():
    model = model_of(LAYERS.replace("(t, b)", "(t, a)"))
    result, _ = quantised(model)
    assert sum(np.prod(each.dims) == 64 * 64 for each in result.graph.initializer) == 1


def test_a_branch_that_no_sample_takes_stays():
    branches = ", ".join(
        f"{name}_branch = {name} () => (float[n,64] {weight}_y) {{ {weight}_y = MatMul (x, {weight}) }}"
        for name, weight in (("then", "a"), ("else", "b"))
    )
    model = model_of(f"g (float[n,64] x, bool c) => (float[n,64] y) {{ y = If (c) <{branches}> }}")
    given = [each | {"c": np.array(True)} for each in samples()]
    result, notes = quantised(model, given)
    other = given[0] | {"c": np.array(False)}
    assert np.array_equal(run(result, other)[0], run(model, other)[0])
    assert (20 < snr(result, model, given[0]) < 60, "or only a held-back one: `b_y`" in notes) == (True, True)


def test_an_lstm_computes_in_int8():
    graph = "g (float[n,1,16] x) => (float[1,1,16] y) { , y = LSTM <hidden_size = 16> (x, a, b) }".replace(
        "{ ,", '{ "",'
    )
    result, _ = quantised(model := model_of(graph, (1, 64, 16)), samples((4, 1, 16)))
    assert ("DynamicQuantizeLSTM" in operators(result), snr(result, model, samples((4, 1, 16), seed=2)[0]) > 20) == (
        True,
        True,
    )


@pytest.mark.parametrize(
    ("more", "wanted"),
    [("", {"Cast", "Mul"}), ('"QuantizeLinear", "DequantizeLinear"', {"QuantizeLinear", "DequantizeLinear"})],
)
def test_the_result_keeps_to_the_target(more, wanted):
    Path("chip.toml").write_text(f'opset = 18\noperators = ["MatMul", "Tanh", "Cast", "Mul", {more}]\n')
    edited = onnx_lsp.edit(model_of(), target="chip.toml", int8=True, samples=samples(), min_snr=20)
    assert set(operators(edited.to_proto())) - {"MatMul", "Tanh"} == wanted


def test_a_target_that_takes_no_int8_is_named():
    Path("chip.toml").write_text('opset = 18\noperators = ["MatMul", "Tanh"]\n')
    with pytest.raises(onnx_lsp.OnnxLspError, match=r"too much for the target: chip\.toml"):
        onnx_lsp.edit(model_of(), int8=True, target="chip.toml", samples=samples())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "at least two real samples"),
        ({"samples": samples()[:1] * 4}, "at least two real samples that differ"),
        ({"samples": samples(), "verify": False}, "cannot do without its proof"),
        ({"samples": samples((4, 3))}, "does not fit"),
        ({"samples": [{"x": np.full((4, 64), np.nan * n, np.float32)[:n]} for n in (1, 2)]}, "nothing would show"),
    ],
)
def test_without_evidence_it_is_refused(options, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(model_of(), int8=True, **options)


def test_two_bodies_with_the_same_names_keep_their_own_weights():
    def inner(weight):
        product = f"t () => (float[n,64] u) {{ u = MatMul (x, {weight}) }}"
        other = "e () => (float[n,64] v) { v = Neg (x) }"
        return f"b () => (float[n,64] r) {{ r = If (d) <then_branch = {product}, else_branch = {other}> }}"

    branches = f"then_branch = {inner('a')}, else_branch = {inner('b')}"
    model = model_of(f"g (float[n,64] x, bool c, bool d) => (float[n,64] y) {{ y = If (c) <{branches}> }}")
    given = [each | {"c": np.array(True), "d": np.array(True)} for each in samples()]
    result, other = quantised(model, given)[0], given[0] | {"c": np.array(False)}
    assert np.array_equal(run(result, other)[0], run(model, other)[0])


def test_keep_float_holds_for_an_activation_and_for_the_way_of_a_weight():
    result, _ = quantised(model_of(CONVS, (8, 8, 3, 3)), samples((1, 8, 8, 8)), keep_float=["Relu"])
    assert "Relu" in operators(result)
    model = model_of(LAYERS.replace("h = MatMul (x, a)", "turned = Transpose (a) h = MatMul (x, turned)"))
    large = (each for each in quantised(model, keep_float=["h"])[0].graph.initializer if len(each.dims) == 2)
    assert sorted(each.data_type for each in large) == [onnx.TensorProto.FLOAT, onnx.TensorProto.INT8]


def test_the_node_that_does_the_work_has_the_old_one_s_name_and_doc_string():
    model = model_of()
    model.graph.node[0].name, model.graph.node[0].doc_string = "first", "It projects."
    named = [(node.op_type, node.name, node.doc_string) for node in quantised(model)[0].graph.node if node.name]
    assert named == [("MatMulInteger", "first", "It projects.")]


def test_rounded_weights_behind_gates_pass_the_comparison_that_the_manual_suggests():
    graph = 'g (float[n,1,32] x) => (float[1,1,32] y) { "", y = GRU <hidden_size = 32> (x, a, b) }'
    given, model = samples((4, 1, 32)), model_of(graph, (1, 96, 32))
    onnx.save(model, "m.onnx")
    result = quantised(model, given)[0]
    assert onnx_lsp.run(result, samples=given, reference="m.onnx", min_snr=20).first_difference is None


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("(float[n,64] x)", "(float[n,64] x, float[64,64] a)", "among the model's inputs or outputs: `h`"),
        ("y) { ", "y, int64[n,1] k) { ", "`k` holds integers, and must stay equal"),
    ],
)
def test_a_note_says_what_keeps_a_layer_in_float(old, new, words):
    graph = LAYERS.replace(old, new).replace("b) }", "b) k = ArgMax <axis = 1> (y) }" if "k)" in new else "b) }")
    assert words in quantised(model_of(graph), samples((200, 64)))[1]
