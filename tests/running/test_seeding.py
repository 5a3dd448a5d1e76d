import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.running.samples.feeding import inputs_of
from onnx_lsp.running.samples.seeding import seeded
from tests import random_models
from tests.support import HEADER, analysis


def made(text, seed=0):
    scope = analysis(text).inference.main
    return seeded(inputs_of(scope.graph, {}), scope, seed)


def runs(text):
    """The sample, once onnxruntime has accepted it."""
    feeds = made(text)
    random_models.run(onnx.parser.parse_model(text), feeds.values)
    return feeds


def test_sizes_meet_the_conditions():
    sizes = runs(
        HEADER
        + """g (float[total] mask, float[past] a, float[seq] b, float[1,1,H] image, float[N] flat, float[K] k)
             => (float[?] y, float[?,?,?] z, float[?,?] r, float d)
             <int64[2] shape = {-1, 37}, float[768] w = {ONES}> {
          both = Concat <axis = 0> (a, b)
          y = Add (mask, both)
          z = MaxPool <kernel_shape = [40]> (image)
          r = Reshape (flat, shape)
          d = MatMul (k, w)
        }""".replace("ONES", ",".join("1" * 768))
    ).dims
    assert sizes["total"] == sizes["past"] + sizes["seq"]
    assert (sizes["H"] >= 40, sizes["N"], sizes["K"]) == (True, 37, 768)
    assert min(sizes.values()) > 0


def test_indices_stay_in_range_through_reshapes_functions_and_bodies():
    values = runs(
        """<ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
        g (int32[200] ids, int64[200] kinds, int64[200] n, int64[200] inner, float[50,2] words, float[2,3] table)
          => (float[?,?,?] a, float[?,?] b, int64[?] c, float[?,?] d) <int64[1] zero = {0}, bool yes = {1}> {
          wide = Cast <to = 7> (ids)
          row = Unsqueeze (wide, zero)
          a = Gather (words, row)
          b = lib.Pick (table, kinds)
          c = Div (wide, n)
          d = If (yes) <then_branch = t () => (float[?,?] p) { p = Gather (table, inner) },
                        else_branch = e () => (float[?,?] q) { q = Identity (table) }>
        }
        <domain: "lib", opset_import: ["" : 21]> Pick (t, i) => (o) { o = Gather <axis = 1> (t, i) }"""
    ).values
    assert 40 < values["ids"].max() < 50
    assert (set(values["kinds"]), set(values["inner"]), values["n"].min()) == ({0, 1, 2}, {0, 1}, 1)


def test_a_mask_spans_the_cache_and_the_new_tokens_if_it_can():
    inputs = "int64[batch,seq] ids, float[batch,total] mask, float[batch,2,past,8] key"
    sizes = made(f"g ({inputs}) => (int64[?,?] ids) {{}}").dims
    assert sizes["total"] == sizes["past"] + sizes["seq"]
    sizes = made(f"g ({inputs}, float[1] w) => (float[?] y) {{ y = MatMul (mask, w) }}").dims
    assert sizes["total"] == 1


def test_the_seed_decides():
    text = "g (float[N] x, bool[N] attention_mask, int4[3] q, string[1] s, seq(float[2]) l) => (float[N] x) {}"
    first, again, other = (made(text, seed).values for seed in (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert (first["x"] != other["x"]).all()
    assert first["attention_mask"].all()


@pytest.mark.parametrize(
    ("signature", "words"),
    [("float[100000,100000] x", "would pass the limit"), ("map(int64, float) x", "give a sample")],
)
def test_what_cannot_be_made_up(signature, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        made(f"g ({signature}) => (float x) {{}}")
