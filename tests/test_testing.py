"""`onnx_lsp.testing`, on the cases that `onnxscript.testing` gets wrong."""

import onnx
import pytest
from onnx.parser import parse_function, parse_graph, parse_model

from onnx_lsp import testing
from tests.passes.comparison.support import function, model


def test_a_failure_says_what_differs_and_where():
    with pytest.raises(AssertionError, match=r"model:3: changed: this is `Tanh`, but the reference has `Relu`"):
        testing.assert_isomorphic(model("y = Tanh (x)"), model("y = Relu (x)"))


def test_a_deep_graph():
    def chain(stem):
        nodes = [f"{stem}{n + 1} = Relu ({stem}{n})" for n in range(5000)]
        return model(";".join(nodes), f"float {stem}0", f"float {stem}5000")

    testing.assert_isomorphic(chain("a"), chain("b"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (model("y = Add (x, w)", values="float w = {1}"), model("y = Add (x, v)", values="float v = {1}")),
        (model("y = Relu (x)", "float[2] x"), model("y = Relu (z)", "float[2] z")),
        (model("y = Relu (x)", "float[N] x", "float[N] y"), model("y = Relu (x)", "float[M] x", "float[M] y")),
        (model("y = Softmax (x)"), model("y = Softmax <axis = -1> (x)")),
    ],
    ids=["initializers", "input names", "dimension names", "a default written out"],
)
def test_accepts(first, second):
    testing.assert_isomorphic(parse_model(first), parse_model(second))
    testing.assert_isomorphic_graph(parse_model(first).graph, parse_model(second))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        [model("y = local.f (x)", rest=function("f", f"r = {name} (p)")) for name in ("Relu", "Tanh")],
        [model("y = Softmax (x)", opset=opset) for opset in (11, 13)],
        [model(f"{names} = Split <axis = 2> (x)", opset=13) for names in ("y, b", "y, b, c, d")],
        [model("y = Relu (x)", outputs=f"{name}[] y") for name in ("float", "double")],
        (
            model("a = RandomUniformLike (x); b = RandomUniformLike (x); y = Sub (a, b)"),
            model("a = RandomUniformLike (x); y = Sub (a, a)"),
        ),
    ],
    ids=["function bodies", "Softmax at two opsets", "ways of a Split", "output types", "random draws"],
)
def test_rejects(first, second):
    with pytest.raises(AssertionError, match="1 difference"):
        testing.assert_isomorphic(parse_model(first), parse_model(second))


def test_functions_paths_and_onnx_ir(tmp_path):
    testing.assert_isomorphic_function(parse_function(function("f", "r = Relu (p)")), function("h", "r = Relu (p)"))
    onnx.save(proto := parse_model(model("y = Relu (x)")), tmp_path / "m.onnx")
    testing.assert_isomorphic(tmp_path / "m.onnx", proto)
    testing.assert_onnx_proto_equal(tmp_path / "m.onnx", model("y = Relu (x)"))
    testing.assert_isomorphic(pytest.importorskip("onnx_ir").from_proto(proto).graph, proto)


def test_weights_that_cannot_be_read_do_not_pass_in_silence():
    text = model("y = Add (x, w)", values='float[4] w = ["location": "w.bin"]')
    with pytest.raises(AssertionError, match="not compared"):
        testing.assert_isomorphic(parse_model(text), parse_model(text))
    testing.assert_isomorphic(parse_model(text), parse_model(text), ignore_weights=True)


def test_proto_equality():
    def graph(values, alpha="nan"):
        return parse_graph(f"g (float x) => (float y) <float w = {{1}}, {values}> {{ y = Elu <alpha = {alpha}> (x) }}")

    testing.assert_onnx_proto_equal(graph("float a, float b"), graph("float b, float a"))
    testing.assert_onnx_proto_equal(graph("float a, float w"), graph("float a"), ignore_initializer_value_proto=True)
    testing.assert_onnx_proto_equal(onnx.NodeProto(domain=""), onnx.NodeProto())
    with pytest.raises(AssertionError, match=r"node\[0\]\.attribute\[0 \(alpha\)\]\.f is 1\.0, not 2\.0"):
        testing.assert_onnx_proto_equal(graph("float a", "1.0"), graph("float a", "2.0"))
    with pytest.raises(AssertionError, match="value_info"):
        testing.assert_onnx_proto_equal(graph("float a, float w"), graph("float a"))
