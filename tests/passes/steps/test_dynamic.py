"""`--dynamic`: in a batch, onnxruntime must give each row what the frozen model gives it alone."""

import itertools

import numpy as np
import onnx
import pytest

import onnx_lsp
from tests.edits import act, transformed
from tests.lint.rules.running import RUN_FAILURES
from tests.passes.extraction.support import checked
from tests.random_models import feeds, random_model, run
from tests.running.conftest import in_process as in_process
from tests.support import HEADER, cli

CONSTANTS = (
    "int64 i0 = {0}, int64 i1 = {1}, int64[1] a0 = {0}, int64[1] a1 = {1}, int64[1] a2 = {2}, int64[1] rest = {-1},"
    " int64[2] flat = {4, 6}, int64[2] line = {1, 24}, int64[3] back = {1, 4, 6}, int64[4] heads = {1, 4, 2, 3},"
    " int64[3] folded = {2, 4, 3}, int64[4] image = {1, 1, 4, 6}, int64[3] thrice = {3, 4, 6},"
    " int64[3] ones = {2, 1, 2}, int64[6] pads = {1, 0, 1, 0, 2, 0}, int64[4] larger = {1, 1, 8, 12},"
    " int64[2,2] at = {0, 1, 0, 3},"
    " float[6] row = {1, 2, 3, 4, 5, 6}, float[6,2] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2}, float[2] c = {1, 2},"
    " float[1,1,6] token = {6, 5, 4, 3, 2, 1}, float[1,1,2,2] kernel = {1, 2, 3, 4},"
    " float[1,1,6] rw = {0.1, 0.2, 0.3, -0.1, -0.2, 0.1}, float[1,1,1] rr = {0.5}"
)


def frozen(nodes):
    """Its output `y` is declared as onnxruntime gives it."""
    text = f"{HEADER}g (float[1,4,6] x) => (float[] y) <{CONSTANTS}> {{ {nodes} }}"
    (y,) = run(onnx.parser.parse_model(text), {"x": np.ones((1, 4, 6), np.float32)})
    return text.replace("float[] y", f"float{list(y.shape) if y.shape else ''} y")


def assert_rows_are_as_alone(before, after, batch):
    alone = [run(before, {name: rows[at : at + 1] for name, rows in batch.items()}) for at in range(3)]
    for position, (got, declared) in enumerate(zip(run(after, batch), after.graph.output, strict=True)):
        axes = [axis for axis, size in enumerate(declared.type.tensor_type.shape.dim) if "batch" in size.dim_param]
        rows = [each[position] for each in alone]
        np.testing.assert_allclose(got, np.concatenate(rows, axes[0]) if axes else rows[1], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Reshape (x, flat) b = Gemm (a, w, c) y = Unsqueeze (b, a0)",
        "a = Reshape (x, heads) b = Transpose <perm = [0, 2, 1, 3]> (a) d = Reshape (b, folded)"
        " t = Transpose <perm = [0, 2, 1]> (d) s = MatMul (d, t) p = Softmax (s)"
        " o = MatMul (p, d) y = Reshape (o, back)",
        "a = Transpose <perm = [1, 0, 2]> (x) b = Reshape (a, flat) d = MatMul (b, w) y = Unsqueeze (d, a1)",
        "y = Concat <axis = 1> (token, x)",
        "y = Concat <axis = 0> (x, x)",
        "y = Expand (x, thrice)",
        "a = Gather (x, i0) b = Add (a, row) y = Unsqueeze (b, a0)",
        "a = Squeeze (x) b = Softmax <axis = 0> (a) y = Reshape (b, line)",
        "m = ReduceMean <keepdims = 0> (x) y = Sub (x, m)",
        "m = ReduceMax (x, a0) y = Mul (x, m)",
        "y = CumSum (x, i0)",
        "y = Slice (x, a0, a1, a0)",
        "y = Pad (x, pads)",
        "y = Tile (x, ones)",
        "y = Flatten <axis = 0> (x)",
        "y = LayerNormalization <axis = 0> (x, row)",
        "s = Shape (x) n = ReduceProd (s) f = Cast <to = 1> (n) y = Div (x, f)",
        "n = Size (x) f = Cast <to = 1> (n) y = Div (x, f)",
        "m = ReduceSum <keepdims = 0> (x, a2) k = ArgMax <axis = 1, keepdims = 0> (m) a = Reshape (x, flat)"
        " y = Gather (a, k)",
        "k = ArgMax <axis = 2> (x) y = GatherElements <axis = 2> (x, k)",
        "a = GatherND (x, at) y = Unsqueeze (a, a0)",
        "u = GatherND (x, at) n = Neg (u) y = ScatterND (x, at, n)",
        "y, where = TopK <axis = 1> (x, a2)",
        'y = Einsum <equation = "bij,bkj->ik"> (x, x)',
        "a = Reshape (x, rest) b = MatMul (a, a) y = Mul (x, b)",
        'a = Reshape (x, image) b = Resize (a, "", "", larger) y = Conv (b, kernel)',
        "a = Transpose <perm = [1, 0, 2]> (x) s, y = RNN <hidden_size = 1> (a, rw, rr)",
    ],
)
def test_each_row_gives_what_it_gave_alone(nodes):
    text = frozen(nodes)
    batch = {"x": np.random.default_rng(0).normal(size=(3, 4, 6)).astype(np.float32)}
    after = checked(transformed(text, "dynamic", "batch"))
    assert "batch" in str(after.graph.output)
    assert_rows_are_as_alone(checked(text), after, batch)


@pytest.mark.parametrize("seed", range(10))
def test_random_models_take_a_batch(seed):
    model = random_model(seed, bodies=False)
    text = transformed(onnx.printer.to_text(model), "dim", {"N": 1})
    assert_rows_are_as_alone(checked(text), checked(transformed(text, "dynamic", "batch")), feeds(model))


@pytest.mark.parametrize(
    ("nodes", "batch", "words"),
    [
        ("[pick] k = NonZero (x) y = Cast <to = 1> (k)", "batch", "pick.* no form that keeps rows apart"),
        ("q, s, z = DynamicQuantizeLinear (x) y = DequantizeLinear (q, s, z)", "batch", "one scale from all rows"),
        ("y = ReduceSum <keepdims = 0> (x)", "batch", "`y`, which has no axis for the rows"),
        (
            "m = ReduceMax <keepdims = 0> (x) b = Cast <to = 9> (m) y = If (b) <then_branch = t () => (float[1,4,6] p)"
            " { p = Neg (x) }, else_branch = e () => (float[1,4,6] q) { q = Abs (x) }>",
            "batch",
            "in a body",
        ),
        ("y = Neg (x)", "2b", "no name for a dimension"),
        ("y = Neg (x)", "batch=z:0", "no input `z`"),
        ("y = Neg (x)", "batch=x:3", "no axis 3"),
        ("y = Neg (x)", "batch=x:1", "not of size 1"),
        ("y = Neg (x)", "batch=x", "no list of INPUT:AXIS"),
    ],
)
def test_a_refusal_names_its_cause(nodes, batch, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(frozen(nodes), dynamic=batch)


@pytest.mark.usefixtures("in_process")
def test_the_command_proves_a_batch_on_a_named_axis(here):
    (here / "m.onnxtxt").write_text(
        f"{HEADER}g (float[4,1,6] x, float[6] bias) => (float[4,6] y) <int64[2] t = {{4, 6}}>"
        " { a = Reshape (x, t) y = Add (a, bias) }"
    )
    result = cli("edit", "m.onnxtxt", "--dynamic", "n=x:1", "-o", "new.onnxtxt")
    assert result.exit_code == 0 and "gives each row what it gave alone" in result.output
    assert "float[4,n,6] x" in (here / "new.onnxtxt").read_text()


def test_an_empty_cache_passes_below_opset_14():
    text = (
        '<ir_version: 8, opset_import: ["" : 13]> g (float[1,2,P,4] p, float[1,2,1,4] k) => (float[2,?,4] y)'
        " <int64[1] a = {0}> { q = Squeeze (p, a) r = Squeeze (k, a) y = Concat <axis = 1> (q, r) }"
    )
    new = np.arange(24, dtype=np.float32).reshape(3, 2, 1, 4)
    batch = {"p": np.zeros((3, 2, 0, 4), np.float32), "k": new}
    assert_rows_are_as_alone(checked(text), checked(transformed(text, "dynamic", "batch")), batch)


def test_each_row_gets_a_dropout_of_its_own():
    text = frozen('on = Constant <value = bool {1}> () d = Dropout (token, "", on) y = Add (x, d)')
    (y,) = run(checked(transformed(text, "dynamic", "batch")), {"x": np.zeros((50, 4, 6), np.float32)})
    assert len(np.unique(y, axis=0)) > 1


def test_it_is_offered_on_a_size_of_one():
    text = frozen("y = Reshape (x, line)").replace("float[1,4,6] x", "float[$01,4,6] x")
    assert "(float[batch,24] y)" in act(text, "Take a batch here, as `batch`, and change the nodes to match").replace(
        ", 24]", ",24]"
    )


DECODER = (
    f"{HEADER}g (float[B,seq,4] x, float[B,past,4] cache) => (float[B,seq,4] y, float[B,?,4] present) {{"
    " present = Concat <axis = 1> (cache, x) k = Transpose <perm = [0, 2, 1]> (present) s = MatMul (x, k)"
    " p = Softmax (s) y = MatMul (p, present) }"
)


def test_the_steps_of_a_decoder_are_no_batch():
    with pytest.raises(onnx_lsp.OnnxLspError, match=r"`seq` is a dimension already$"):
        transformed(DECODER, "dynamic", "seq=x:1")
    for sizes in ({"seq": 1}, {"seq": 1, "B": 1, "past": 3}):
        with pytest.raises(onnx_lsp.OnnxLspError, match=r"appends one step to `cache`.* not independent"):
            transformed(transformed(DECODER, "dim", sizes), "dynamic", "seq=x:1")
    assert "[rows,1,4] x" in transformed(transformed(DECODER, "dim", {"seq": 1, "B": 1}), "dynamic", "rows")


@pytest.mark.parametrize(
    "nodes",
    [
        "k = Transpose <perm = [0, 2, 1]> (x) s = MatMul (x, k) p = Softmax (s) y = MatMul (p, x)",
        "y = CumSum (x, i1)",
        "t = Transpose <perm = [1, 0, 2]> (x) s, y = RNN <hidden_size = 1> (t, rw, rr)",
    ],
)
def test_a_sequence_of_one_step_is_no_batch_without_a_cache_either(nodes):
    text = f"{HEADER}g (float[2,1,6] x) => (float[?,?,?] y) <{CONSTANTS}> {{ {nodes} }}"
    with pytest.raises(onnx_lsp.OnnxLspError, match="not independent"):
        transformed(text, "dynamic", "seq=x:1")


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize(
    "nodes",
    [
        "s = Concat <axis = 0> (rest, a1, t) y = Reshape (x, s)",
        "s = Concat <axis = 0> (a1, t, u, a2) r = Reshape (x, s) y = Transpose <perm = [3, 1, 2, 0]> (r)",
        "m = Mul (t, u) s = Concat <axis = 0> (m, a2) r = Reshape (x, s) y = Softmax <axis = 0> (r)",
        "r = Squeeze (x, a0) q = Softmax <axis = 0> (r) p = Softmax <axis = 1> (q) y = Softmax <axis = 2> (p)",
        "r = Squeeze (x, a0) y = Concat <axis = 0> (r, r)",
    ],
)
def test_rows_are_as_alone_at_empty_sizes_too(opset, nodes):
    nodes = f"sizes = Shape (x) t = Gather (sizes, a1) u = Gather (sizes, a2) {nodes}"
    text = (
        f'<ir_version: 8, opset_import: ["" : {opset}]> g (float[1,T,U,2] x) => (float[] y) <{CONSTANTS}> {{ {nodes} }}'
    )
    text = transformed(text, "refresh-types")
    before, after = checked(text), checked(transformed(text, "dynamic", "batch"))
    for sizes in itertools.product(range(3), repeat=2):
        x = np.random.default_rng(0).normal(size=(3, *sizes, 2)).astype(np.float32)
        try:
            alone = [run(before, {"x": x[at : at + 1]})[0] for at in range(3)]
        except RUN_FAILURES:
            continue
        (got,) = run(after, {"x": x})
        axis = next((at for at, size in enumerate(alone[0].shape) if got.shape[at] != size), 0)
        np.testing.assert_allclose(got, np.concatenate(alone, axis), rtol=1e-5, strict=True)


def test_an_entry_that_copies_a_size_at_0_keeps_its_meaning_and_the_note_counts_new_nodes():
    text = (
        f"{HEADER}g (float[1,T,4] x) => (float[?,?,?] y) <int64[1] m = {{-1}}, int64[1] one = {{1}}>"
        " { t = Shape <start = 1, end = 2> (x) s = Concat <axis = 0> (m, one, t) y = Reshape (x, s) }"
    )
    result = onnx_lsp.edit(text, dynamic="b", verify=False)
    after = checked(result.text)
    assert run(after, {"x": np.zeros((1, 0, 4), np.float32)})[0].shape == (0, 1, 4)
    added = sum(node.op_type != "Constant" for node in after.graph.node) - 3
    assert f"taking any `b` changed 1 node and added {added}, constants aside" in result.notes
