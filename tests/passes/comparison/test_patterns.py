import pytest

import onnx_lsp
from tests.passes.comparison.support import function, model
from tests.random_models import random_model, scrambled


def lines(pattern, text, **options):
    return [match.lines for match in onnx_lsp.find(pattern, text, **options)]


def test_every_occurrence_with_its_names():
    text = model("a = MatMul (x, x); b = Add (x, a); c = MatMul (b, x); d = Sub (c, x); y = Add (c, d)")
    first, second = onnx_lsp.find("t = MatMul (p, w) r = Add (t, bias)", text)
    assert (first.lines, second.lines) == ((3, 4), (5, 7))
    assert second.values == {"t": "c", "p": "b", "w": "x", "r": "y", "bias": "d"}


def test_a_name_that_is_read_twice_is_one_value():
    assert lines("r = Mul (p, p)", model("a = Mul (x, x); y = Mul (a, x)")) == [(3,)]


def test_constants_and_attributes_must_be_equal():
    text = model(
        "a = Mul (x, two); b = Mul (a, three); y = Elu <alpha = 2.0> (b)", values="float two = {2}, float three = {3}"
    )
    assert lines("c = Constant <value_float = 3.0> () r = Mul (c, p)", text) == [(2, 4)]
    assert lines("r = Elu (p)", text) == []
    assert lines("r = Elu <alpha = 2.001> (p)", text, atol=0.01) == [(5,)]


def test_inside_bodies_and_functions_but_not_across_them():
    branches = "<then_branch = t () => (r) { r = Relu (a) }, else_branch = e () => (s) { s = local.f (a) }>"
    text = model(f"a = Neg (x); y = If (x) {branches}", rest=function("f", "q = Neg (p) r = Relu (q)"))
    assert lines("r = Relu (p)", text) == [(4,), (7,)]
    assert lines("n = Neg (p) r = Relu (n)", text) == [(7, 7)]
    assert lines("r = local.f (p)", text) == [(4,)]


def test_a_symmetric_pattern_does_not_blow_up():
    nodes = [f"a{n} = Relu (x)" for n in range(14)] + [f"y = Sum ({', '.join(f'a{n}' for n in range(14))})"]
    assert len(lines(" ".join(nodes), model(";".join(nodes)))) == 1


@pytest.mark.parametrize("seed", range(10))
def test_a_model_occurs_in_its_scrambled_copy(seed):
    whole = random_model(seed)
    assert len(onnx_lsp.find(whole, scrambled(whole, seed))) == 1


def test_an_empty_pattern_is_refused():
    with pytest.raises(onnx_lsp.OnnxLspError, match="no nodes"):
        onnx_lsp.find("g (float x) => (float x) {}", model("y = Relu (x)"))
