"""`--simplify`, held against onnxruntime."""

import itertools
from contextlib import nullcontext

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.passes.steps.registry import Step, all_steps
from onnx_lsp.running.runtimes.backends import OnnxRuntime
from onnx_lsp.text.syntax.tree import Callee
from tests.running.conftest import in_process as in_process
from tests.support import HEADER, assert_close, cli

CONSTANTS = (
    "int64 i0 = {0}, int64 i1 = {1}, int64[1] a0 = {0}, int64[1] a1 = {1}, int64[1] a2 = {2}, int64[1] a6 = {6},"
    " int64[1] rest = {-1}, int64[1] end = {9223372036854775807}, int64[2] heads = {2, 3}, float one = {1},"
    " float two = {2}, float half = {0.5}, float root = {1.4142135}, float tiny = {0.001},"
    " float[6] row = {1, 2, 3, 4, 5, 6}, float[6,2] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2}, float[2] c = {1, 2}"
)
SIZES = "s = Shape (x) b = Gather (s, i0) n = Gather (s, i1) b1 = Unsqueeze (b, a0) n1 = Unsqueeze (n, a0) "


def results(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        (SIZES + "t = Concat <axis = 0> (b1, n1, heads) y = Reshape (x, t)", "Reshape"),
        (SIZES + "m = Mul (b1, n1) t = Concat <axis = 0> (m, a6) y = Reshape (x, t)", "Reshape"),
        (SIZES + "t = Concat <axis = 0> (b1, n1) y = ConstantOfShape (t)", "Shape ConstantOfShape"),
        ("a = Identity (x) b = Mul (a, one) d = Cast <to = 1> (b) e = Slice (d, a0, end, a1) y = Relu (e)", "Relu"),
        ("a = Relu (x) b = Relu (x) unused = Neg (a) d = Add (a, b) y = Identity (d)", "Relu Add"),
        ("a = Transpose <perm = [1, 0, 2]> (x) y = Transpose <perm = [0, 2, 1]> (a)", "Transpose"),
        ("a = Transpose (x) b = Transpose (a) y = Neg (b)", "Neg"),
        ("a = Unsqueeze (x, a0) y = Unsqueeze (a, a2)", "Unsqueeze"),
        ("a = Cast <to = 11> (x) y = Cast <to = 1> (a)", "Identity"),
        ("a = Cast <to = 10> (x) y = Cast <to = 1> (a)", "Cast Cast"),
        ("a = Slice (x, a1, end, a1) y = Slice (a, a0, a2, a2)", "Slice"),
        ("least = Neg (end) y = Slice (x, rest, least, a2, rest)", "Slice"),
        ("k = Mul (row, two) r = Sqrt (k) y = Add (x, r)", "Add"),
        ("d = Div (x, root) e = Erf (d) a = Add (e, one) m = Mul (x, a) y = Mul (m, half)", "Gelu"),
        ("d = Div (x, two) e = Erf (d) a = Add (e, one) m = Mul (x, a) y = Mul (m, half)", "Div Erf Add Mul Mul"),
        (
            "m = ReduceMean (x, rest) d = Sub (x, m) p = Pow (d, two) v = ReduceMean (p, rest) e = Add (v, tiny)"
            " r = Sqrt (e) q = Div (d, r) k = Mul (q, row) y = Add (k, row)",
            "LayerNormalization",
        ),
        (
            SIZES + "f = Flatten <axis = 2> (x) g = Gemm (f, w, c) t = Concat <axis = 0> (b1, n1, a2)"
            " y = Reshape <allowzero = 1> (g, t)",
            "MatMul Add",
        ),
        ("f = Flatten <axis = 2> (x) m = MatMul (f, w) y = Add (c, m)", "Flatten Gemm"),
    ],
)
def test_what_is_left_gives_the_same_at_every_size_that_the_model_took(nodes, left):
    text = f"{HEADER}g (float[batch,length,6] x) => (float[] y) <{CONSTANTS}> {{ {nodes} }}"
    before, after = onnx.parser.parse_model(text), onnx_lsp.edit(text, simplify=True, verify=False).to_proto()
    assert [node.op_type for node in after.graph.node] == left.split()
    assert {each.name for each in after.graph.initializer} <= {name for node in after.graph.node for name in node.input}
    for batch, length in itertools.product((1, 3), (0, 1, 4)):
        feeds = {"x": np.random.default_rng(0).standard_normal((batch, length, 6), np.float32)}
        try:
            wanted = results(before, feeds)
        except Exception:
            assert not length
            continue
        assert_close(results(after, feeds)[0], wanted[0], 1e-5, 1e-6)


def test_a_batch_normalization_goes_into_its_convolution(in_process):
    text = HEADER + (
        "g (float[n,1,5] x) => (float[n,2,4] y) <float[2,1,2] w = {1, 2, 3, 4},"
        " float[2] p = {0.5, 2}, float[2] q = {3, 1}>"
        " { c = Conv (x, w) y = BatchNormalization (c, p, q, p, q) }"
    )
    edited = onnx_lsp.edit(text, simplify=True)
    assert [node.op_type for node in edited.to_proto().graph.node] == ["Conv"]
    assert "--simplify gives the same results on 3 samples, and in 1 changed region tried alone" in edited.notes


@pytest.mark.parametrize(
    ("signature", "nodes"),
    [
        pytest.param(
            'float[n] x, float["n + 1"] z',
            "s = Shape (z) t = Shape (x) d = Sub (s, t) y = ConstantOfShape (d)",
            id="a claim",
        ),
        pytest.param(
            "float[1] x",
            "big = Constant <value_ints = [512]> () k = Constant <value_float = 2.0> () e = Expand (k, big)"
            " y = Add (x, e)",
            id="growth",
        ),
        pytest.param("float[2] x, float k = {1}", "y = Mul (x, k)", id="a default"),
        pytest.param("float[2] x", "a = RandomNormalLike (x) b = RandomNormalLike (x) y = Sub (a, b)", id="two draws"),
    ],
)
def test_what_must_stay(signature, nodes):
    text = f"{HEADER}g ({signature}) => (float[] y) {{ {nodes} }}"
    assert onnx_lsp.edit(text, simplify=True, verify=False).text == text


@pytest.mark.parametrize(
    ("signature", "nodes"),
    [
        ("float[n] x", "t = Slice (x, a1, end) s = Shape (t) y = Expand (x, s)"),
        ("float[n] x", "t = Slice (x, a1, end) a = Add (t, x) y = Shape (a)"),
        ("float[n] x, float[m] z", "j = Concat <axis = 0> (x, z) s = Shape (x) y = Expand (j, s)"),
        ("float[4,n] x", "a = Shape <start = 1> (x) s = Concat <axis = 0> (a, rest) y = Reshape (x, s)"),
        ("float[n,2] x, float[m,2] z", "s = Shape (z) r = Reshape (x, s) y = Shape (r)"),
        ("float[n,2] x", "declared = Squeeze (x) s = Shape (declared) y = Shape (s)"),
        ("float[1] x", "e = Constant <value = float[0] {}> () m = Mul (x, e) y = Mul (m, x)"),
        (
            "float[m,n] x, float[n] z",
            "a = ReduceMean (x, rest) d = Sub (x, a) p = Pow (d, two) v = ReduceMean (p, rest) e = Add (v, tiny)"
            " r = Sqrt (e) q = Div (d, r) k = Mul (q, z) y = Add (k, z)",
        ),
    ],
)
def test_sizes_of_0_and_1_give_the_shapes_that_they_gave(signature, nodes):
    element = "int64" if nodes.rpartition("y = ")[2].startswith("Shape") else "float"
    declared = ", float[n,2] declared" * ("declared" in nodes)
    text = f"{HEADER}g ({signature}) => ({element}[] y) <{CONSTANTS}{declared}> {{ {nodes} }}"
    before, after = onnx.parser.parse_model(text), onnx_lsp.edit(text, simplify=True, verify=False).to_proto()
    ran = 0
    for n, m in itertools.product(range(3), repeat=2):
        shapes = {each.name: each.type.tensor_type.shape.dim for each in before.graph.input}
        sizes = {"n": n, "m": m}
        feeds = {
            name: np.ones([sizes.get(size.dim_param, size.dim_value) for size in shape], np.float32)
            for name, shape in shapes.items()
        }
        try:
            wanted = results(before, feeds)
        except Exception:
            continue
        ran += 1
        assert_close(results(after, feeds)[0], wanted[0])
    assert ran


def test_a_weight_is_not_copied_into_each_branch():
    branch = "{} = b () => (float[300] r) {{ r = {} (w) }}"
    branches = branch.format("then_branch", "Neg"), branch.format("else_branch", "Abs")
    text = f"{HEADER}g (bool c) => (float[300] y) <float[300] w = {{{'1, ' * 299}1}}>"
    text += f" {{ y = If <{', '.join(branches)}> (c) }}"
    assert onnx_lsp.edit(text, simplify=True, verify=False).text == text


def test_equal_outputs_stay_apart_where_identity_cannot_take_them():
    text = '<ir_version: 8, opset_import: ["" : 13]> g (float[2] x) => (seq(float[2]) a, seq(float[2]) b)'
    text += " { a = SequenceConstruct (x) b = SequenceConstruct (x) }"
    assert onnx_lsp.edit(text, simplify=True, verify=False).text == text


@pytest.mark.parametrize("to", [1, 10])
def test_a_coarser_type_before_a_node_does_not_excuse_its_error(in_process, monkeypatch, to):
    def nudge(edit):
        (node,) = edit.main.nodes("Identity")
        node.callee = Callee("", "Mul")
        node.set_operand(1, Builder.before(node).constant(np.array(1.002, np.float32)))

    monkeypatch.setitem(all_steps(), "nudge", Step("nudge", "", nudge, "source", lambda *_: (), "same", ""))
    text = (
        HEADER + f"g (float[8] x) => (float[8] y) {{ h = Cast <to = {to}> (x) f = Cast <to = 1> (h) y = Identity (f) }}"
    )
    with pytest.raises(onnx_lsp.OnnxLspError, match="not the same"):
        onnx_lsp.edit(text, nudge=True)


@pytest.fixture
def harmful(monkeypatch):
    def spoil(edit):
        next(edit.main.nodes("Relu")).callee = Callee("", "Abs")

    monkeypatch.setitem(all_steps(), "spoil", Step("spoil", "Spoil", spoil, "source", lambda *_: (), "same", ""))


def test_a_step_that_changes_the_results_writes_nothing_and_is_named_with_its_node(tmp_path, in_process, harmful):
    model, target = tmp_path / "m.onnxtxt", tmp_path / "out.onnx"
    model.write_text(HEADER + "g (float[n,8] x) => (float[n,8] y) { a = Neg (x) r = Relu (a) y = Sin (r) }")
    result = cli("edit", model, "--spoil", "-o", target)
    assert (result.exit_code, target.exists()) == (2, False)
    assert all(
        words in result.stderr for words in ("--spoil: the result is not the same", "node of `r`", "--no-verify")
    )
    onnx_lsp.save_sample({"x": -np.ones((1, 8), np.float32)}, tmp_path / "s.json")
    assert cli("edit", model, "--spoil", "--sample", tmp_path / "s.json", "-o", target).exit_code == 2
    assert cli("edit", model, "--spoil", "--no-verify", "-o", target).exit_code == 0


def test_a_model_that_cannot_run_here_is_proved_by_its_regions(in_process):
    text = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>'
    text += " g (float x) => (float y) { a = Identity (x) y = my.Op (a) }"
    edited = onnx_lsp.edit(text, simplify=True)
    assert ("Identity" in edited.text, "the whole model does not run here" in edited.notes[-1]) == (False, True)


def test_an_opset_that_the_runtime_lacks_is_refused(in_process, monkeypatch):
    text = HEADER + "g (float[2] x) => (float[2] y) { y = Relu (x) }"
    load = OnnxRuntime._session

    def as_an_older_one(self, model, *rest):
        if onnx.ModelProto.FromString(model).opset_import[0].version > 21:
            raise RuntimeError("Current official support for domain ai.onnx is till opset 21.")
        return load(self, model, *rest)

    monkeypatch.setattr(OnnxRuntime, "_session", as_an_older_one)
    with pytest.raises(onnx_lsp.OnnxLspError, match=r"does not load: .*21"):
        onnx_lsp.edit(text, opset=22)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(("factor", "passes"), [("1.000002", True), ("1.01", False)])
def test_a_model_that_magnifies_rounding_is_proved_node_by_node(factor, passes):
    text = (
        f"{HEADER}g (float[200000] x) => (float[200000] y) <float step = {{0.01}}, int8 zero = {{0}}>"
        " { a = Tanh (x) q = QuantizeLinear (a, step, zero) y = Cast <to = 1> (q) }"
    )
    rule = "a = Tanh (x)", f"t = Tanh (x) k = Constant <value = float {{{factor}}}> () a = Mul (t, k)"
    with nullcontext() if passes else pytest.raises(onnx_lsp.OnnxLspError, match="not the same"):
        assert "magnifies their rounding" in onnx_lsp.edit(text, replace=rule).notes[-1]


@pytest.mark.parametrize(
    ("last", "is_kept"), [("Div (one, n)", True), ("Reciprocal (n)", True), ("Div (n, one)", False)]
)
def test_adding_zero_stays_where_a_division_would_show_the_sign_of_a_zero(last, is_kept):
    text = (
        f"{HEADER}g (float[2] x) => (float[2] y) <float zero = {{0}}, float one = {{1}}>"
        f" {{ a = Add (x, zero) n = Neg (a) y = {last} }}"
    )
    after, feeds = onnx_lsp.edit(text, simplify=True, verify=False).text, {"x": np.array([-0.0, 0.0], np.float32)}
    assert ("Add" in after) == is_kept
    np.testing.assert_array_equal(*(results(onnx.parser.parse_model(each), feeds) for each in (after, text)))
