"""A run looks into the branch that its sample takes."""

import numpy as np
import pytest

import onnx_lsp
from tests.support import HEADER

pytestmark = pytest.mark.usefixtures("in_process")


def model_of(first="Abs", factor=2):
    return f"""{HEADER}g (float[4] x, bool flag) => (float[4] y) {{
  y = If (flag) <
    then_branch = t () => (float[4] p) <float k = {{{factor}}}> {{
      a = {first} (x)
      r = Sqrt (a)
      m = Mul (r, k)
      p = Tanh (m)
    }},
    else_branch = e () => (float[4] q) {{
      r = Neg (x)
      q = Exp (r)
    }}
  >
}}"""


def sample(flag):
    return {"x": np.array([0.1, -0.2, 0.3, 0.4], np.float32), "flag": np.array(flag)}


def test_a_nan_is_reported_on_its_node_in_the_branch():
    found = onnx_lsp.run(model_of("Identity"), sample(True)).diagnostics
    assert [(each.code, each.line, each.message[:10]) for each in found] == [("not-finite", 6, "`r` is NaN")]
    assert onnx_lsp.run(model_of("Identity"), sample(False)).diagnostics == []


def test_the_suspect_is_a_node_of_the_branch(here):
    (here / "r.onnxtxt").write_text(model_of())
    run = onnx_lsp.run(model_of(factor=2.5), sample(True), reference=here / "r.onnxtxt")
    assert [(each.value, each.line) for each in run.suspects] == [("m", 7)]


def by_size(limit=10**7, first="p = Relu (x)"):
    constants = f"int64 most = {{{limit}}}, float k = {{1.001}}, float big = {{50}}"
    return f"""{HEADER}g (float[n,4] x) => (float[n,4] y) <{constants}> {{
  s = Size (x)
  c = Greater (s, most)
  y = If (c) <
    then_branch = t () => (float[n,4] a) {{ {first} q = Mul (p, big) a = Mul (q, big) }},
    else_branch = e () => (float[n,4] b) {{ b = Tanh (x) }}
  >
}}"""


def test_a_threshold_does_not_excuse_a_branch_that_the_given_sample_leaves_out(here):
    (here / "r.onnxtxt").write_text(model_of())
    run = onnx_lsp.run(model_of(factor=2.5), sample(False), reference=here / "r.onnxtxt", min_snr=40)
    assert run.first_difference is not None


def test_an_approximation_that_no_sample_reaches_gets_no_verdict(here):
    (here / "r.onnxtxt").write_text(by_size())
    with pytest.raises(onnx_lsp.OnnxLspError, match="only approximated, and no sample reaches it"):
        onnx_lsp.run(by_size(first="r = Relu (x) p = Mul (r, k)"), reference=here / "r.onnxtxt", min_snr=40)


def test_another_limit_on_a_product_of_sizes_is_a_difference(here):
    (here / "r.onnxtxt").write_text(by_size(1000))
    assert onnx_lsp.run(by_size(2000), reference=here / "r.onnxtxt").first_difference is not None
