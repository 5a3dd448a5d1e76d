"""`--simplify` on the habits of exporters other than PyTorch's newest, held against onnxruntime."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_tensor_value_info
from onnx.numpy_helper import from_array

import onnx_lsp
from tests.passes.steps.test_simplify import results
from tests.running.conftest import in_process as in_process
from tests.support import assert_close

pytestmark = pytest.mark.usefixtures("in_process")

INTEGERS = (
    "int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i3 = {3}, int64[1] last = {-1},"
    " int64[1] billion = {1000000000}, int32[1] narrow = {-1}, float zero = {0}, int64 two = {2}"
)


def model_of(signature, nodes, opset=17, **weights):
    """Each keyword is a weight of that shape, with numbers from 0.5 to 1.5."""
    text = f'<ir_version: 8, opset_import: ["" : {opset}]> g {signature} <{INTEGERS}> {{ {nodes} }}'
    model, numbers = onnx.parser.parse_model(text), np.random.default_rng(0)
    model.graph.initializer.extend(from_array(numbers.random(s, np.float32) + 0.5, n) for n, s in weights.items())
    return model


def operators(graph):
    bodies = (each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    return [node.op_type for node in graph.node] + [name for body in bodies for name in operators(body)]


def left_of(model, *shapes, **more):
    """Returns the operators that a proved step leaves, which must give the same for an `x` of each shape."""
    after = onnx_lsp.edit(model, simplify=True).to_proto()
    for shape in shapes:
        feeds = {"x": np.random.default_rng(1).normal(size=shape).astype(np.float32), **more}
        for got, wanted in zip(results(after, feeds), results(model, feeds), strict=True):
            assert_close(got, wanted, rtol=1e-4, atol=1e-4)
    return " ".join(operators(after.graph))


NORMALISED = "y = BatchNormalization (c, p, q, q, p)"


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("c = Conv (x, w) m = Mul (k, c) y = Add (m, k)", "Conv"),
        ("c = Conv (x, w, p) m = Div (c, k) y = Sub (m, k)", "Conv"),
        ("c = Conv (x, w) y = Sub (k, c)", "Conv Sub"),
        ("c = Conv (x, w) y = Add (c, along)", "Conv Add"),
        ("c = Conv (x, w) m = Mul (c, k) y = Add (m, c)", "Conv Mul Add"),
        ("c = Conv (x, w) y = Div (c, zero)", "Conv Div"),
        ("m = Mul (x, k) y = Conv <group = 2> (m, grouped)", "Conv"),
        ("c = ConvTranspose (x, w) " + NORMALISED, "ConvTranspose"),
        ("t = ConvTranspose <group = 2> (x, grouped, q) c = Add (t, k) " + NORMALISED, "ConvTranspose"),
        (
            "f = ReduceMax <axes = [2], keepdims = 0> (x) c = Gemm <transB = 1> (f, square) " + NORMALISED,
            "ReduceMax Gemm",
        ),
        ("f = ReduceMax <axes = [2], keepdims = 0> (x) c = MatMul (f, square) y = Add (c, row)", "ReduceMax Gemm"),
    ],
)
def test_a_layer_takes_in_the_scales_and_biases_beside_it(nodes, left):
    sizes = {"w": (4, 4, 1), "grouped": (4, 2, 1), "square": (4, 4), "k": (4, 1), "along": (4,), "row": (1, 4)}
    model = model_of("(float[n,4,4] x) => (float[] y)", nodes, p=4, q=4, **sizes)
    assert left_of(model, (1, 4, 4), (3, 4, 4)) == left


@pytest.mark.parametrize(
    ("state", "left"),
    [
        ("h = Expand (zero, sizes)", "LSTM"),
        ("c = ConstantOfShape (sizes) d = Concat <axis = 0> (c, c) h = Slice (d, i1, i2)", "LSTM"),
        ("h = ConstantOfShape <value = float[1] {1}> (sizes)", "Shape Concat ConstantOfShape LSTM"),
    ],
)
def test_only_an_initial_state_of_zeros_goes(state, left):
    nodes = (
        f"n = Shape <start = 1, end = 2> (x) sizes = Concat <axis = 0> (i1, n, i2) {state}"
        ' "", y = LSTM <hidden_size = 2> (x, w, r, "", "", h, h)'
    )
    model = model_of("(float[t,n,3] x) => (float[] y)", nodes, w=(1, 8, 3), r=(1, 8, 2))
    assert left_of(model, (5, 1, 3), (2, 3, 3)) == left


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        (
            "s = Shape (x) c = Cast <to = 6> (s) n = Slice (c, i0, i1) t = Concat <axis = 0> (n, narrow)"
            " wide = Cast <to = 7> (t) y = Reshape (x, wide)",
            "Reshape",
        ),
        ("r = Relu (x) y = Slice (r, i0, billion, i0)", "Relu"),
        ("r = Relu (x) none = Slice (r, i0, i0, i1) y = Concat <axis = 1> (r, none)", "Relu"),
        (
            "p = MaxPool <kernel_shape = [3], strides = [2]> (x) s = Shape (p) n = Slice (s, i0, i2)"
            " t = Concat <axis = 0> (n, last, i1) y = Reshape (p, t)",
            "MaxPool Reshape",
        ),
        ("a = ReduceMax <axes = [2], keepdims = 0> (x) y = ReduceMax <axes = [1], keepdims = 0> (a)", "ReduceMax"),
        ("s = Slice (x, i1, i3, i2) y = Slice (s, i1, billion, i2)", "Slice"),
    ],
)
def test_sizes_and_slices_that_change_nothing_go(nodes, left):
    assert left_of(model_of("(float[n,2,t] x) => (float[] y)", nodes), (1, 2, 2), (3, 2, 7)) == left


def branches(flag, then, otherwise):
    return (
        f"If ({flag}) <then_branch = yes () => (float[] a) {{ {then} }},"
        f" else_branch = no () => (float[] b) {{ {otherwise} }}>"
    )


def test_an_if_on_a_fixed_size_is_inlined():
    nodes = "s = Shape (x) h = Gather (s, i1) thin = Equal (h, i1) y = " + branches(
        "thin", "a = Squeeze (x, i1)", "b = Identity (x)"
    )
    assert left_of(model_of("(float[n,1,t] x) => (float[] y)", nodes), (2, 1, 3)) == "Squeeze"


@pytest.mark.parametrize(
    ("reader", "left"),
    [
        ("u = Unsqueeze (z, i0) y = RNN <hidden_size = 2> (u, w, r)", "Reshape RNN"),
        ("y = Relu (z)", "Shape Equal If Relu Squeeze Identity"),
    ],
)
def test_a_branch_goes_only_if_no_run_gets_past_it(reader, left):
    nodes = "s = Shape (x) h = Gather (s, i2) thin = Equal (h, i1) z = " + branches(
        "thin", "a = Squeeze (x, i2)", "b = Identity (x)"
    )
    assert (
        left_of(model_of("(float[n,4,t] x) => (float[] y)", f"{nodes} {reader}", w=(1, 2, 4), r=(1, 2, 2)), (2, 4, 1))
        == left
    )


def test_a_branch_stays_although_its_empty_result_does_not_fit_a_concat():
    nodes = f"u = {branches('flag', 'a = Identity (none)', 'b = Neg (x)')} y = Concat <axis = 1> (x, u)"
    model = model_of("(float[1,n,4] x, bool flag) => (float[] y)", nodes, none=(0, 0, 0))
    assert "If" in left_of(model, (1, 2, 4), flag=np.array(True))


def test_a_pool_does_not_take_in_a_padding():
    nodes = "p = Constant <value_ints = [0, 0, 1, 0, 0, 1]> () c = Pad (x, p)"
    nodes += " y = AveragePool <kernel_shape = [4], strides = [3]> (c)"
    assert "Pad" in left_of(model_of("(float[n,2,t] x) => (float[] y)", nodes), (1, 2, 1))


def test_inlined_branches_keep_their_comments_and_weights_and_get_names_of_their_own():
    text = """<ir_version: 8, opset_import: ["" : 17]>
g (float[2] x, bool flag) => (float[2] y, float[2] z, float[2] again) <bool yes = {1}> {
  z, again = If (yes) <
    then_branch = t () => (float[2] a, float[2] m) <float[2] w = {1, 2}> {
      # shifts
      [layer] m = Add (x, w)
      a = Tanh (m)  # squashes
    },
    else_branch = e () => (float[2] b, float[2] c) { b = Neg (x) c = Abs (x) }
  >
  y = If (flag) <
    then_branch = t () => (float[2] a) <float[2] w = {3, 4}> { [layer] m = Mul (z, w) a = Erf (m) },
    else_branch = e () => (float[2] b) { b = Neg (z) }
  >
}"""
    edited = onnx_lsp.edit(text, simplify=True).text
    assert (edited.count("# shifts"), edited.count("# squashes"), edited.count("If (")) == (1, 1, 1)
    assert left_of(onnx.parser.parse_model(text), 2, flag=np.array(True)) == "Add Tanh If Mul Erf Neg"


def listed_as_inputs(layers):
    nodes = " ".join(f"v{at + 1} = Conv (v{at}, w{at})" for at in range(layers))
    weights = {f"w{at}": (2, 2, 1) for at in range(layers)}
    model = model_of("(float[1,2,3] x) => (float[] y)", f"v0 = Neg (x) {nodes} y = Neg (v{layers})", **weights)
    del model.graph.initializer[:-layers]
    model.graph.input.extend(make_tensor_value_info(name, 1, shape) for name, shape in weights.items())
    return model


@pytest.mark.parametrize(("layers", "inputs"), [(2, 3), (16, 1)])
def test_only_weights_that_an_exporter_listed_stop_being_inputs(layers, inputs):
    edited = onnx_lsp.edit(listed_as_inputs(layers), simplify=True)
    assert len(edited.to_proto().graph.input) == inputs
    assert any("listed all 16 weights as inputs" in note for note in edited.notes) == (inputs == 1)


def test_onnxruntime_still_fuses_the_attention_of_a_simplified_bert():
    pytest.importorskip("sympy")
    from onnxruntime.transformers.optimizer import optimize_model

    heads = "".join(
        f" m{n} = MatMul (h, w{n}) a{n} = Add (b, m{n}) r{n} = Reshape (a{n}, split)"
        f" {n} = Transpose <perm = [0, 2, {'3, 1' if n == 'k' else '1, 3'}]> (r{n})"
        for n in "qkv"
    )
    nodes = (
        "split = Constant <value = int64[4] {0, 0, 2, 4}> () whole = Constant <value = int64[3] {0, 0, 8}> ()"
        " one = Constant <value = float {1}> () low = Constant <value = float {-10000}> ()"
        " root = Constant <value = float {2}> () u = Unsqueeze (mask, i1) uu = Unsqueeze (u, i2)"
        " f = Cast <to = 1> (uu) hidden = Sub (one, f) bias = Mul (hidden, low)"
        f" h = LayerNormalization (x, b, b) {heads} s = MatMul (q, k) d = Div (s, root) t = Add (d, bias)"
        " p = Softmax <axis = 3> (t) c = MatMul (p, v) back = Transpose <perm = [0, 2, 1, 3]> (c)"
        " joined = Reshape (back, whole) o = MatMul (joined, wo) ob = Add (b, o) sum = Add (ob, h)"
        " y = LayerNormalization (sum, b, b)"
    )
    weights = {f"w{name}": (8, 8) for name in "qkvo"}
    model = model_of("(float[n,t,8] x, int64[n,t] mask) => (float[n,t,8] y)", nodes, b=8, **weights)
    after = onnx_lsp.edit(model, simplify=True, verify=False).to_proto()
    fused = [Counter(operators(optimize_model(each, "bert", 2, 8, opt_level=0).model.graph)) for each in (model, after)]
    assert [each["Attention"] for each in fused] == [1, 1]


@pytest.mark.parametrize("inverse", ["Reciprocal (root)", "Div (one, root)"])
def test_onnxruntime_still_fuses_a_normalisation_whose_scale_is_all_ones(inverse, tmp_path):
    text = f"""<ir_version: 8, opset_import: ["" : 17]> g (float[n,3,4] x) => (float[n,3,4] y)
    <float one = {{1}}, float two = {{2}}, float tiny = {{1e-6}}, float[4] scale = {{1, 1, 1, 1}}> {{
      squares = Pow (x, two)  mean = ReduceMean <axes = [-1]> (squares)  sum = Add (mean, tiny)  root = Sqrt (sum)
      inverse = {inverse}  normal = Mul (x, inverse)  scaled = Mul (scale, normal)  y = Tanh (scaled)
    }}"""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnxruntime.InferenceSession(onnx_lsp.edit(text, simplify=True).to_proto().SerializeToString(), options)
    assert [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node] == [
        "SimplifiedLayerNormalization",
        "Tanh",
    ]
