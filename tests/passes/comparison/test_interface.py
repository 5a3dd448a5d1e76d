import pytest

import onnx_lsp
from onnx_lsp.testing import assert_isomorphic
from tests.passes.comparison.support import assert_same, model, only_difference


def changes(first, second):
    return [(c.kind, c.role, c.name, c.reference_name) for c in onnx_lsp.compare(first, second).interface]


def test_a_renamed_input_is_isomorphic_but_callers_must_change():
    result = onnx_lsp.compare(model("y = Abs (ids)", "float ids"), model("y = Abs (input_ids)", "float input_ids"))
    assert str(result).splitlines() == [
        "Isomorphic to the reference, but its callers must change",
        "note: the input `input_ids` is now named `ids`",
    ]
    assert result.to_json()["interface"][0]["kind"] == "renamed"


def test_namesakes_pair_first_and_the_rest_by_position():
    ours = model("t = Sub (b, p); y = Div (t, q)", "float b, float p, float q", "float y, float t")
    theirs = model("u = Sub (b, m); y = Div (u, n)", "float m, float n, float b", "float u, float y")
    assert_same(ours, theirs)
    assert [change for change in changes(ours, theirs) if change[0] == "renamed"] == [
        ("renamed", "input", "p", "m"),
        ("renamed", "input", "q", "n"),
        ("renamed", "output", "t", "u"),
    ]


def test_the_assertions_pair_by_position():
    ours = model("y = Sub (a, b)", "float a, float b")
    assert_isomorphic(ours, model("y = Sub (b, a)", "float b, float a"))
    with pytest.raises(AssertionError):
        assert_isomorphic(ours, model("y = Sub (a, b)", "float b, float a"))


def test_what_a_caller_would_notice():
    ours = model("y = Abs (x); t = Neg (y)", "double[1,4] x, float new", "double[1,4] y")
    theirs = model("y = Abs (x); t = Neg (y)", "float[N,4] x", "double[N,4] y, float[] t")
    assert changes(ours, theirs) == [
        ("type", "input", "x", "x"),
        ("extra", "input", "new", None),
        ("shape", "output", "y", "y"),
        ("missing", "output", None, "t"),
    ]


def test_neither_a_weight_that_is_listed_as_an_input_nor_a_dimensions_name_is_noticed():
    listed = model("y = Add (x, w)", "float w, float[N] x", values="float w = {1}")
    assert changes(listed, model("y = Add (x, w)", "float[batch] x", values="float w = {1}")) == []


def test_shared_constants_are_one_difference():
    nodes = "a = Mul (x, c); b = Tanh (a); d = Pow (b, {}); e = Neg (d); y = Div (e, {})"
    shared = model(nodes.format("c", "c"), values="float c = {2}")
    apart = model(nodes.format("k", "m"), values="float c = {2}, float k = {2}, float m = {2}")
    assert only_difference(shared, apart).message.startswith("equal constants are now shared")
    messages = [d.message for d in onnx_lsp.compare(shared, apart.replace("m = {2}", "m = {3}")).differences]
    assert len(messages) == 2
    assert "`Div` reads `c`, but in the reference it reads the constant 3.0" in messages


def test_weights_that_are_not_read_are_not_called_equal():
    shared = model("a = Mul (x, c); y = Div (a, c)", values="float[4] c = {1, 2, 3, 4}")
    apart = model("a = Mul (x, c); y = Div (a, k)", values="float[4] c = {1, 2, 3, 4}, float[4] k = {4, 3, 2, 1}")
    assert "equal" not in only_difference(shared, apart, ignore_weights=True).message
