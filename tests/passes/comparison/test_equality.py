"""What counts as equal, and what does not."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnx_lsp
from onnx_lsp import limits
from onnx_lsp.files.workspace.weights import FolderWeights
from tests.passes.comparison.support import assert_same, function, model, only_difference

IMAGE = "float[1,1,4,4] x, float[1,1,3,3] w"
BRANCH = (
    "a = Relu (x); b = Neg (x); "
    "y = If (c) <then_branch = t () => (r) {{ r = {} }}, else_branch = e () => (s) {{ s = Sub (a, b) }}>"
)
BRANCH_INPUTS = "float[2] x, bool c"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (model("a = Abs (x); b = Neg (x); y = Sub (a, b)"), model("[n] q = Neg (x); p = Abs (x); y = Sub (p, q)")),
        (model("a = Abs (x); y = Neg (a)"), model("y = Neg (a); a = Abs (x)")),
        (model("a = Abs (x); y = Add (a, x)"), model("a = Abs (x); y = Add (x, a)")),
        (model("y = LeakyRelu (x)"), model("y = LeakyRelu <alpha = 0.01> (x)")),
        (model("y = Transpose (x)"), model("y = Transpose <perm = [2, 1, 0]> (x)")),
        (model("y = Clip (x)"), model('y = Clip (x, "", "")')),
        (
            model("y = Conv (x, w)", IMAGE),
            model("y = Conv <pads = [0, 0, 0, 0], strides = [1, 1], kernel_shape = [3, 3], group = 1> (x, w)", IMAGE),
        ),
        (model("y = Add (x, w)", values="float w = {2}"), model("c = Constant <value_float = 2.0> (); y = Add (x, c)")),
        (
            model("s = Constant <value_ints = [6, 4]> (); y = Reshape (x, s)"),
            model("s = Constant <value = int64[2] {6, 4}> (); y = Reshape (x, s)"),
        ),
        (model("y = Relu (x)", opset=13), model("y = Relu (x)")),
        (model("y = Softmax <axis = -1> (x)", opset=11), model("y = Softmax (x)", opset=13)),
        (model("y, z = Split (x)", opset=13), model("y, z = Split <num_outputs = 2> (x)")),
        (
            model("y = Concat <axis = 0> (x, z)", "float[A] x, float[B] z", 'float["A + B"] y'),
            model("y = Concat <axis = 0> (p, q)", "float[B] p, float[M] q", 'float["M+B"] y'),
        ),
        (model("y = Relu (x)", "float[?,2] x"), model("y = Relu (x)", "float[N,2] x")),
        (
            model("y = local.f (x)", rest=function("f", "r = Elu <alpha: float = @k> (p)", "<k = 2.0>")),
            model("y = local.h <k = 2.0> (x)", rest=function("h", "r = Elu <alpha: float = @k> (p)", "<k = 2.0>")),
        ),
        ("t = Relu (a) y = Sub (t, b)", "u = Relu (q) v = Sub (u, p)"),
        (model("y = Relu (x)"), "\ufeff" + model("y = Relu (x)").replace("\n", "\r\n")),
    ],
)
def test_spelling_does_not_count(first, second):
    assert_same(first, second)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (
            model("y = Softmax <axis = 1> (x)", opset=11),
            model("y = Softmax <axis = 1> (x)"),
            "something else at opset 11",
        ),
        (
            model("y = LeakyRelu <alpha = 0.2> (x)"),
            model("y = LeakyRelu (x)"),
            "`alpha` of `LeakyRelu` is 0.2, but 0.01",
        ),
        (model("y, b = Split (x)", opset=13), model("y, b, c, d = Split (x)", opset=13), "gives 2 results, but 4"),
        (model("y = Conv <kernel_shape = [2, 2]> (x, w)", IMAGE), model("y = Conv (x, w)", IMAGE), "`kernel_shape`"),
        (model("y = Relu (x)", outputs="double[] y"), model("y = Relu (x)"), "`y` is double[], but float[]"),
        (model("y = Relu (x)", "float[N,N] x"), model("y = Relu (x)", "float[N,M] x"), "float[N,N], but float[N,M]"),
        (model("d = Neg (x); y = Relu (x)"), model("y = Relu (x)"), "`d = Neg (x)` is not in the reference"),
        (
            model("a = RandomNormalLike (x); b = RandomNormalLike (x); y = Sub (a, b)"),
            model("a = RandomNormalLike (x); y = Sub (a, a)"),
            "RandomNormalLike (x)` is not in the reference",
        ),
        (
            model("y = local.f (x)", rest=function("f", "r = Tanh (p)")),
            model("y = local.f (x)", rest=function("f", "r = Relu (p)")),
            "this is `Tanh`, but the reference has `Relu`",
        ),
        (
            model(
                "a = local.f (x); y = local.f (a)", rest=function("f", "r = Elu <alpha: float = @k> (p)", "<k = 2.0>")
            ),
            model(
                "a = local.f (x); y = local.f (a)", rest=function("f", "r = Elu <alpha: float = @k> (p)", "<k = 3.0>")
            ),
            "`k` of the function `local.f` is 2.0, but 3.0",
        ),
        (
            model(BRANCH.format("Abs (a)"), BRANCH_INPUTS),
            model(BRANCH.format("Abs (b)"), BRANCH_INPUTS),
            "`Abs` reads `a`, but in the reference it reads `b`",
        ),
        (
            model("y = Add (x, w)", values="float w = {0.0}"),
            model("y = Add (x, w)", values="float w = {-0.0}"),
            "`w` is 0.0, but -0.0",
        ),
        (
            model("y = Sub (x, b)", "float x, float extra, float b"),
            model("y = Sub (x, b)", "float x, float b"),
            "the input `float extra` is not in the reference",
        ),
        (model("y = Sub (a, b)", "float a, float b"), model("y = Sub (b, a)", "float b, float a"), "reads `a`, `b`"),
        (model("y = Sub (a, b)", "float a, float b"), model("y = Sub (p, q)", "float q, float p"), "reads `a`, `b`"),
        (
            model("y, m = Dropout (x)", outputs="float[] y, bool[] m", opset=10),
            model("y, m = Dropout (x)", outputs="float[] y, bool[] m", opset=13),
            "something else at opset 10",
        ),
    ],
)
def test_meaning_counts(first, second, words):
    assert words in only_difference(first, second).message


def test_a_line_is_none_on_the_side_that_lacks_the_node():
    longer, shorter = model("a = Abs (x); b = Neg (a); y = Relu (b)"), model("a = Abs (x); y = Relu (a)")
    found = [only_difference(longer, shorter), only_difference(shorter, longer)]
    assert [(d.kind, d.line, d.reference_line) for d in found] == [("inserted", 4, None), ("removed", None, 4)]


def test_values_pair_also_after_a_difference_and_a_shape_error():
    result = onnx_lsp.compare(
        model("a = MatMul (x, x); b = Neg (a); y = Relu (b)"), model("p = Mul (x, x); q = Neg (p); y = Relu (q)")
    )
    assert (len(result.differences), result.values) == (1, {"x": "x", "a": "p", "b": "q", "y": "y"})


def test_strict_names():
    first, second = model("a = Abs (x); y = Neg (a)"), model("b = Abs (x); y = Neg (b)")
    assert_same(first, first, strict_names=True)
    assert only_difference(first, second, strict_names=True).message == "`a` is named `b` in the reference"
    assert not onnx_lsp.compare(f"# onnx-lsp: strict-names = true\n{first}", second)


def test_ignoring_weights_still_compares_shapes_and_scalars():
    def network(weight, shape):
        return model(
            "a = Add (x, w); y = Reshape (a, s)", values=f"float[2] w = {{1, {weight}}}, int64[1] s = {{{shape}}}"
        )

    assert_same(network(2, -1), network(3, -1), ignore_weights=True)
    assert "`s` is [-1], but [24]" in only_difference(network(2, -1), network(3, 24), ignore_weights=True).message


def test_a_tolerance_picks_the_right_one_of_two_symmetric_branches():
    def branches(first, second):
        values = f"float[4] v = {{1, 1, 1, {first}}}, float[4] w = {{1, 1, 1, {second}}}"
        return model("a = Mul (x, v); b = Mul (x, w); y = Add (a, b)", values=values)

    assert_same(branches(1.0, 2.0), branches(2.001, 1.001), atol=0.01)
    only_difference(branches(1.0, 2.0), branches(2.1, 1.001), atol=0.01)


def weighted(weights):
    proto = onnx.parser.parse_model(model("y = MatMul (x, w)"))
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return proto


def test_weights_in_any_encoding_and_the_size_of_their_difference(tmp_path):
    weights = np.arange(4096, dtype=np.float32).reshape(4, 1024)
    onnx.save(weighted(weights), tmp_path / "external.onnx", save_as_external_data=True, location="w.bin")
    assert_same(onnx.printer.to_text(weighted(weights)), tmp_path / "external.onnx")
    assert_same(weighted(weights), tmp_path / "external.onnx")
    weights[2, 5] += 0.5
    difference = only_difference(weighted(weights), tmp_path / "external.onnx")
    assert "in 1 of 4,096 values, by at most 0.5: at [2,5] it has 2053.5, not 2053.0" in difference.message
    assert (difference.line, difference.reference_line) == (None, None)


def test_missing_weights_are_not_compared_and_ignored_ones_are_not_read(tmp_path, monkeypatch):
    path = tmp_path / "m.onnxtxt"
    path.write_text(model("y = Add (x, w)", values='float[4] w = ["location": "w.bin"]'))
    inline = model("y = Add (x, w)", values="float[4] w = {1, 2, 3, 4}")
    result = onnx_lsp.compare(path, inline)
    assert (
        result.isomorphic is None and "1 tensor were not compared: the weights file `w.bin`" in result.not_compared[0]
    )
    (tmp_path / "w.bin").write_bytes(bytes(16))
    only_difference(path, inline)
    monkeypatch.setattr(FolderWeights, "read_unchecked", lambda *_: pytest.fail("weights were read"))
    assert_same(path, inline, ignore_weights=True)


def test_large_sparse_tensors_and_lists_that_the_syntax_cannot_say():
    def sparse(value):
        proto = onnx.parser.parse_model(model("y = MatMul (x, w)"))
        values, places = numpy_helper.from_array(np.float32([value]), "w"), numpy_helper.from_array(np.int64([7]))
        proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [4, 100_000]))
        return proto

    def listing(value):
        proto = onnx.parser.parse_model(model("y = local.Custom (x)"))
        proto.graph.node[0].attribute.append(helper.make_attribute("t", [numpy_helper.from_array(np.int64([value]))]))
        return proto

    dense = np.zeros((4, 100_000), np.float32)
    dense[0, 7] = 1
    assert_same(sparse(1), weighted(dense))
    assert "at [0,7] it has 2.0, not 1.0" in only_difference(sparse(2), sparse(1)).message
    assert_same(listing(1), listing(1))
    only_difference(listing(1), listing(2))


def regular(edges):
    """Every Relu is read three times, so no hash tells two such graphs apart."""
    nodes = [f"v{n} = Relu (x)" for n in range(6)] + [
        f"e{edge} = Add (v{edge[0]}, v{edge[1]})" for edge in edges.split()
    ]
    return model(";".join([*nodes, f"y = Sum ({', '.join(f'e{edge}' for edge in edges.split())})"]))


PRISM, BIPARTITE = regular("01 12 20 34 45 53 03 14 25"), regular("03 04 05 13 14 15 23 24 25")


def test_graphs_with_equal_hashes_are_told_apart_by_the_search():
    assert onnx_lsp.compare(PRISM, BIPARTITE).isomorphic is False
    assert_same(PRISM, regular("51 10 05 24 43 32 52 14 03"))


def test_a_search_that_runs_out_says_so(monkeypatch):
    monkeypatch.setattr(limits, "SEARCH_STEPS", 0)
    monkeypatch.setattr(limits, "SEARCH_STEPS_PER_LINK", 0)
    result = onnx_lsp.compare(PRISM, BIPARTITE)
    assert result.isomorphic is None and "ran out of its budget" in str(result)


def test_a_syntax_error_is_refused():
    with pytest.raises(onnx_lsp.OnnxLspError, match="syntax error on line 3"):
        onnx_lsp.compare(model("y = Relu (x"), model("y = Relu (x)"))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("Transpose <perm = [1, 0]> (x)", "Transpose (x)"),
        ("Conv <strides = [1]> (x, w)", "Conv (x, w)"),
        ("MaxPool <kernel_shape = [2, 2], pads = [0, 0]> (x)", "MaxPool <kernel_shape = [2, 2]> (x)"),
    ],
)
def test_a_list_of_the_wrong_length_is_not_the_default(written, plain):
    faulty, sound = (model(f"y = {node}", IMAGE) for node in (written, plain))
    assert only_difference(faulty, sound).kind == only_difference(sound, faulty).kind == "changed"


def test_inputs_pair_by_name_also_where_their_places_would_fit():
    swapped, reference = (
        model("y = Sub (b, a)", "float[2] b, float[2] a"),
        model("y = Sub (a, b)", "float[2] a, float[2] b"),
    )
    assert only_difference(swapped, reference).kind == "rewired"


@pytest.mark.parametrize(
    ("opsets", "text", "changed", "unchanged"),
    [
        (
            (23, 24),
            "g (float[2] x, %s[2] like) => (float[2] y) { c = CastLike (x, like) y = CastLike (c, x) }",
            "float8e5m2fnuz",
            "float16",
        ),
        ((10, 11), "g (%s[2] x) => (float[2] y) { c = Clip (x) y = Cast <to = 1> (c) }", "double", "float"),
        ((23, 24), "g (float[1,2,3,4] q, bool[3,%s] m) => (float[1,2,3,4] y) { y = Attention (q, q, q, m) }", "1", "3"),
    ],
)
def test_an_opset_that_changed_an_operator_for_some_operands(opsets, text, changed, unchanged):
    if opsets[1] > onnx.defs.onnx_opset_version():
        pytest.skip("this onnx lacks the opset")
    for filler, is_same in ((changed, False), (unchanged, True)):
        old, new = (f'<ir_version: 11, opset_import: ["" : {opset}]> {text % filler}' for opset in opsets)
        assert (bool(onnx_lsp.compare(old, new)), bool(onnx_lsp.compare(new, old))) == (is_same, is_same)
