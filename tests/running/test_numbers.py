import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.api.run_preparation import run_snapshot
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.processes import Monitor
from onnx_lsp.running.numbers.deviations import Tolerance, deviation_of
from onnx_lsp.running.numbers.summaries import summary_of
from onnx_lsp.running.runtimes import partial_runs, value_store
from tests import random_models
from tests.support import analysis

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def against(tmp_path):
    """Runs nodes, one a line from line 1 on, against other nodes."""

    def graph(nodes):
        return "g (float[8] x) => (float[] y) <float two = {2}, float three = {3}> { " + nodes.replace(";", "\n") + "}"

    def run(nodes, reference, **options):
        (tmp_path / "r.onnxtxt").write_text(graph(reference))
        return onnx_lsp.run(graph(nodes), reference=tmp_path / "r.onnxtxt", **options)

    return run


def where(result):
    difference = result.first_difference
    return difference and (difference.value, difference.line, difference.reference_value)


@pytest.mark.parametrize("seed", range(10))
def test_a_scrambled_copy_computes_the_same(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(partial_runs, "_STAGE_NODES", 1 + seed)
    monkeypatch.setattr(value_store, "_MEMORY_BYTES", -1 if seed % 2 else 1 << 20)
    model = random_models.random_model(seed)
    onnx.save(random_models.scrambled(model, seed), tmp_path / "r.onnx")
    result = onnx_lsp.run(model, reference=tmp_path / "r.onnx")
    assert (result.first_difference, [d for d in result.diagnostics if d.code != "not-finite"]) == (None, [])


def test_an_edit_is_found_in_a_renamed_copy(against):
    result = against(
        "a = Abs (x); b = Tanh (a); c = Neg (b); y = Exp (c)", "p = Abs (x) q = Sigmoid (p) r = Neg (q) y = Exp (r)"
    )
    assert where(result) == ("b", 2, "q")
    x = np.abs(result.inputs["x"])
    assert result.first_difference.max_error == pytest.approx(np.abs(np.tanh(x) - 1 / (1 + np.exp(-x))).max(), 1e-4)


def test_the_same_in_other_steps_is_no_difference(against):
    result = against("a = Mul (x, two); y = Mul (a, three)", "a = Mul (x, three) y = Mul (a, two)")
    assert (where(result), [d.code for d in result.diagnostics]) == (None, ["inner-difference"])


def test_a_difference_that_heals_is_not_blamed(against):
    ours = "a = Mul (x, two); b = Mul (a, three); c = Abs (b); d = Neg (c); y = Tanh (d)"
    assert where(against(ours, "a = Mul (x, three) b = Mul (a, two) c = Abs (b) d = Sqrt (c) y = Tanh (d)"))[:2] == (
        "d",
        4,
    )


def test_a_step_of_what_the_reference_fuses_is_not_blamed(against):
    ours = "s = Sigmoid (x); m = Mul (x, s); a = Add (m, two); y = Tanh (a)"
    assert where(against(ours, "f = Gelu (x) b = Add (f, two) y = Tanh (b)")) == ("m", 2, "f")


def test_an_edit_before_a_node_that_the_reference_dropped(against):
    ours = "a = Abs (x); s = LogSoftmax (a); c = Cast <to = 1> (s); y = Mul (c, x)"
    assert where(against(ours, "a = Abs (x) s = Softmax (a) y = Mul (s, x)")) == ("s", 2, "s")


def test_another_shape_has_no_error_to_give(against):
    result = against("y = Concat <axis = 0> (x, x)", "y = Relu (x)")
    assert result.first_difference.max_error is None
    assert result.diagnostics[0].message == "`y` is float[16], but the reference has float[8]"


def test_tolerances_can_be_set(against):
    models = "k = Constant <value_float = 1.001> (); y = Mul (x, k)", "y = Identity (x)"
    assert [bool(where(against(*models, **given))) for given in ({}, {"rtol": 0.01}, {"atol": 0.1})] == [
        True,
        False,
        False,
    ]


def test_random_draws_are_the_same_on_both_sides(against):
    assert where(against("r = RandomNormalLike (x); y = Add (x, r)", "n = RandomNormalLike (x) y = Add (n, x)")) is None


def test_a_reference_that_fails_or_does_not_fit(against, tmp_path):
    with pytest.raises(onnx_lsp.OnnxLspError, match=r"the reference does not run: .*r\.onnxtxt:2: Div failed"):
        against("y = Relu (x)", "i = Cast <to = 7> (x) z = Sub (i, i); q = Div (i, z) y = Cast <to = 1> (q)")
    (tmp_path / "two.onnxtxt").write_text("g (float x) => (float y, float x) { y = Relu (x) }")
    result = onnx_lsp.run("g (float x) => (float y) { y = Relu (x) }", reference=tmp_path / "two.onnxtxt")
    assert result.diagnostics[0].message == "the model lacks the reference's output `x`"
    with pytest.raises(onnx_lsp.OnnxLspError, match="the sample does not fit the reference"):
        onnx_lsp.run("g (float[2] x) => (float[2] y) { y = Relu (x) }", reference=tmp_path / "two.onnxtxt")


def test_check_compares_numbers_where_the_setting_says_so(tmp_path):
    (tmp_path / "r.onnxtxt").write_text("g (float[8] x) => (float[8] y) { y = Add (x, x) }")

    def findings(mode, factor, comment=""):
        (tmp_path / "m.onnxtxt").write_text(
            f'# onnx-lsp: reference = "r.onnxtxt"\n# onnx-lsp: compare = "{mode}"\n'
            f"g (float[8] x) => (float[8] y) <float k = {{{factor}}}> {{\n y = Mul (x, k) {comment}\n}}"
        )
        return [(d.code, d.line) for d in onnx_lsp.check(tmp_path / "m.onnxtxt")]

    assert {code for code, _ in findings("structure", 2)} == {"reference-mismatch"}
    assert findings("numbers", 2) == []
    assert findings("numbers", 3) == [("numeric-difference", 4)]
    assert findings("numbers", 3, "# onnx-lsp: ignore[numeric-difference]") == []


@pytest.mark.parametrize(
    ("ours", "theirs", "dtype", "differs"),
    [
        ([1.002], [1], "f2", False),
        ([1.002], [1], "f4", True),
        ([1 + 1e-7], [1], "f8", True),
        ([100.00002, -200, 1e-4], [100, -200, 0], "f4", False),  # the rounding that its neighbours show
        ([100, -200, 100, 1.005], [100, -200, 100, 1], "f4", True),  # neighbours that are exact show none
        ([1 - 1e9, 64 - 1e9, -1e9, 7], [-1e9, -1e9, -1e9, 5], "f4", True),
        ([-10000.5, -10000.5, -20000, 1.2], [-10000, -10000, -20000, 1], "f4", True),
        ([1e-30], [2e-30], "f4", True),
        ([1.01, -3e38, -3e38], [1, -3e38, -3e38], "f4", True),  # a mask is not that scale
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], "f4", False),
        ([np.nan], [1], "f4", True),
        ([1], [np.inf], "f4", True),
        ([-np.inf], [np.inf], "f4", True),
        ([2**60 + 1], [2**60], "i8", True),
        ([0], [255], "u1", True),
        ([1j], [1], "c8", True),
        (["a"], ["b"], object, True),
        ([], [], "f4", False),
    ],
)
def test_tolerances_suit_the_type(ours, theirs, dtype, differs):
    with np.errstate(all="ignore"):
        assert deviation_of(np.array(ours, dtype), np.array(theirs, dtype), Tolerance()).differs == differs


def test_a_large_tensor_is_measured_to_its_end():
    wanted = np.ones((3, 50_000), "f4")
    value = wanted.copy()
    value[2, 49_999], value[0, 0] = 5, 2
    deviation = deviation_of(value, wanted, Tolerance())
    assert (deviation.max_error, deviation.outside, deviation.worst) == (4, 2, ((2, 49_999), 5, 1))
    assert (summary_of(value).max, summary_of(value).mean) == (5, pytest.approx(value.mean(dtype="f8")))


@pytest.mark.parametrize(
    "code",
    [
        "run-failure",
        "not-finite",
        "numeric-difference",
        "inner-difference",
        "interface-mismatch",
        "optimiser-difference",
    ],
)
def test_the_examples_of_the_rules(code, tmp_path):
    rule = all_rules()[code]
    nodes = "t = Neg (x) y = Abs (t)" if code == "inner-difference" else "y = Relu (x)"
    (tmp_path / "reference.onnxtxt").write_text(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")

    def codes(text):
        run = run_snapshot(analysis(text, tmp_path / "example.onnxtxt"), Monitor())
        return [finding.code for finding in run.findings]

    assert (codes(rule.bad), codes(rule.good)) == ([code], [])
