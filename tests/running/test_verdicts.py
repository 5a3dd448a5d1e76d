"""Whether a model passes for its reference."""

import json

import numpy as np
import onnxruntime
import pytest

import onnx_lsp
from onnx_lsp.running.numbers.deviations import Tolerance, deviation_of
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def files(tmp_path):
    def write(model, reference):
        for name, text in (("m", model), ("r", reference)):
            (tmp_path / f"{name}.onnxtxt").write_text(f"{HEADER}g {text}")
        return tmp_path / "m.onnxtxt", "--reference", tmp_path / "r.onnxtxt"

    return write


@pytest.fixture
def judged(files):
    def run(model, reference, *sample, **options):
        path, _, other = files(model, reference)
        return onnx_lsp.run(path, *sample, reference=other, **options)

    return run


DIVIDED = "(float[4] a, float[4] b) => (float[4] q, float[4] s) { q = Div (a, b) s = Add (a, b) }"


@pytest.mark.parametrize(
    ("model", "status", "kinds"),
    [
        ("(float[4] b, float[4] a) => (float[4] q, float[4] s) { q = Div (a, b) s = Add (a, b) }", 0, {"reordered"}),
        ("(float[4] a, float[4] b) => (float[4] s, float[4] q) { q = Div (a, b) s = Add (a, b) }", 0, {"reordered"}),
        ("(float[4] b, float[4] a) => (float[4] q, float[4] s) { q = Div (b, a) s = Add (a, b) }", 1, {"reordered"}),
        ("(float[4] n, float[4] b) => (float[4] q, float[4] s) { q = Div (n, b) s = Add (n, b) }", 0, {"renamed"}),
        ("(float[4] a, float[4] b) => (float[4] q) { q = Div (a, b) }", 1, {"missing"}),
        (DIVIDED.replace("s)", "s, float[4] n)").replace("}", "n = Neg (s) }"), 0, {"extra"}),
        (
            DIVIDED.replace("float[4] s", "double[4] s").replace(
                "s = Add (a, b)", "t = Add (a, b) s = Cast <to = 11> (t)"
            ),
            1,
            {"type"},
        ),
    ],
)
def test_inputs_and_outputs_pair_as_a_caller_would_pair_them(files, model, status, kinds):
    result = cli("run", *files(model, DIVIDED), "--format", "json")
    assert (result.exit_code, {change["kind"] for change in json.loads(result.stdout)["interface"]}) == (status, kinds)


def test_a_change_of_the_interface_can_be_accepted(files):
    paths = files("(float[4] a, float[4] b) => (float[4] s) { s = Add (a, b) }", DIVIDED)
    assert cli("run", *paths).stdout.startswith("The model cannot stand in for the reference")
    assert cli("run", *paths, "--ignore-interface").exit_code == 0


def scaled_by(factors, offsets="0, 0, 0, 0, 0, 0"):
    weights = f"<float[6] k = {{{factors}}}, float[6] b = {{{offsets}}}>"
    return f"(float[6] x) => (float[6] y) {weights} {{ m = Mul (x, k) y = Add (m, b) }}"


MASK = "-1e9, -1e9, -1e9, -1e9, -1e9, 0"


@pytest.mark.parametrize(
    ("model", "reference", "options"),
    [
        pytest.param(
            scaled_by("1, 1, 1, 1, 1, 1.01", MASK), scaled_by("1, 1, 1, 1, 1, 1", MASK), {}, id="beside a mask"
        ),
        pytest.param(
            scaled_by("900, 900, 900, 900, 0, 0"),
            scaled_by("900, 900, 900, 900, 0.5, 0.5"),
            {"rtol": 0.01},
            id="beside large values",
        ),
        pytest.param(scaled_by("1e-12, " * 5 + "2e-12"), scaled_by("1e-12, " * 5 + "1e-12"), {}, id="all tiny"),
    ],
)
def test_an_error_does_not_hide(judged, model, reference, options):
    assert judged(model, reference, **options).first_difference.value in ("m", "y")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("model", "reference"),
    [
        ("s = Add (a, b) y = Mul (s, c)", "p = Mul (a, c) q = Mul (b, c) y = Add (p, q)"),
        ("s = Add (a, b) t = Sub (s, a) y = Sub (t, b)", "s = Add (b, c) t = Sub (s, b) y = Sub (t, c)"),
        ("s = Add (a, b) y = MatMul (s, c)", "p = MatMul (a, c) q = MatMul (b, c) y = Add (p, q)"),
    ],
)
def test_rounding_is_no_difference(judged, model, reference, seed):
    head = "(float[64,64] a, float[64,64] b, float[64,64] c) => (float[64,64] y)"
    assert judged(f"{head} {{ {model} }}", f"{head} {{ {reference} }}", seed=seed).first_difference is None


ROWS = "(float[rows,3] x) => (float[?,3] y) <int64[1] zero = {0}, int64[1] end = {8}, int64[2] two = {2, 3}> "
RELU = ROWS + "{ y = Relu (x) }"


def test_a_frozen_length_shows_at_dozens(files):
    result = cli("run", *files(ROWS + "{ s = Slice (x, zero, end) y = Relu (s) }", RELU), "--format", "json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["dims"], report["outputs"]["y"]["shape"]) == (1, {"rows": 37}, [8, 3])
    assert [(trial["dims"]["rows"], trial["passed"]) for trial in report["trials"]] == [
        (2, True),
        (1, True),
        (37, False),
    ]


def test_a_size_that_only_the_reference_takes_is_a_difference(files):
    result = cli("run", *files(ROWS + "{ s = Reshape (x, two) y = Relu (s) }", RELU))
    assert result.exit_code == 1
    assert result.stdout.startswith("The model fails with rows = 1, and the reference does not.")


def test_sizes_that_all_pass_report_the_first(files):
    report = json.loads(cli("run", *files(RELU, RELU), "--format", "json").stdout)
    assert (report["dims"], report["errors"]["y"]) == ({"rows": 2}, {"max_error": 0, "cosine": 1, "snr_db": None})


def test_every_sample_must_pass(judged):
    low, high = ({"x": np.full((1, 3), value, np.float32)} for value in (5, 7))
    clipped = ROWS.replace("> {", "").replace("3}>", "3}, float six = {6}>") + "{ y = Min (x, six) }"
    assert "run alone" in judged(clipped, RELU, samples=[low, low]).diagnostics[0].message
    result = judged(clipped, RELU, samples=[low, high, low])
    assert (result.inputs["x"][0, 0], result.errors["y"].max_error) == (7, 1)


NOISY = (
    "(float[256] x) => (float[256] y, int64[1] best) <float s = {0.05}, int8 z = {0}>"
    "{ q = QuantizeLinear (x, s, z) y = DequantizeLinear (q, s, z) best = ArgMax (x) }"
)
CLEAN = "(float[256] x) => (float[256] y, int64[1] best) { y = Identity (x) best = ArgMax (x) }"


def test_the_figures_are_those_of_numpy(judged):
    result = judged(NOISY, CLEAN)
    x, y, error = result.inputs["x"].astype(float), result.outputs["y"].astype(float), result.errors["y"]
    norm = np.linalg.norm
    expected = np.abs(y - x).max(), x @ y / norm(x) / norm(y), 20 * np.log10(norm(x) / norm(y - x))
    assert (error.max_error, error.cosine, error.snr_db) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 1),
        ("--max-error 0.03", 0),
        ("--max-error 0.02", 1),
        ("--min-cosine 0.999", 0),
        ("--min-cosine 0.99999", 1),
        ("--min-snr 30", 0),
        ("--min-snr 30 --max-error 0.02", 1),
        ("--min-snr 60 --min-snr y=30", 0),
        ("--min-snr 30 --rtol 1e-4", 1),
        ("--min-snr why=30", 2),
        ("--min-cosine 2", 2),
    ],
)
def test_thresholds_accept_or_refuse_a_quantisation(files, flags, status):
    assert cli("run", *files(NOISY, CLEAN), *flags.split()).exit_code == status


def test_a_threshold_for_all_outputs_does_not_excuse_a_wrong_label(judged):
    wrong = NOISY.replace("ArgMax", "ArgMin")
    assert judged(wrong, CLEAN, max_error=1000).first_difference.value == "best"
    assert judged(wrong, CLEAN, max_error={"*": 1, "best": 1000}).first_difference is None


def test_a_threshold_does_not_excuse_a_nan(judged):
    assert judged(ROWS + "{ y = Sqrt (x) }", RELU, max_error=1e30).errors["y"].max_error is None


def test_a_provider_can_be_chosen(files):
    assert "CPUExecutionProvider" in onnxruntime.get_available_providers()
    assert cli("run", *files(RELU, RELU), "--provider", "cpu").exit_code == 0
    result = cli("run", *files(RELU, RELU), "--provider", "abacus")
    assert (result.exit_code, "has no provider `abacus`; it has" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("value", "wanted", "snr"),
    [
        pytest.param([-10010, -10010, 0, 0], [-1e4, -1e4, 3, 4], 0, id="a quantised mask is no signal"),
        pytest.param([3030, 1010, 2020, 0.5], [3000, 1000, 2000, 0.5], 40, id="coordinates are no mask"),
    ],
)
def test_the_figures_leave_out_masks_and_nothing_else(value, wanted, snr):
    deviation = deviation_of(np.array(value, np.float32), np.array(wanted, np.float32), Tolerance(0.02))
    assert deviation.snr_db == pytest.approx(snr, abs=0.01)


def test_large_integers_and_the_floats_of_a_map_keep_their_precision():
    assert deviation_of(np.array([2**62 + 100, -5]), np.array([2**62, 5]), Tolerance()).max_error == 100
    near = float(np.nextafter(np.float32(0.7), np.float32(1)))
    assert not deviation_of({"a": near}, {"a": float(np.float32(0.7))}, Tolerance()).differs


def test_twice_a_small_remainder_is_no_rounding(judged):
    head = "(float[64] x) => (float[64] y) <float one = {1}, float far = {12}, float k = {%s}>"
    nodes = "{ t = Tanh (x) a = Add (t, far) s = Sigmoid (a) r = Sub (one, s) y = Mul (r, k) }"
    assert judged(head % 2 + nodes, head % 1 + nodes).first_difference


@pytest.mark.parametrize("seed", range(4))
def test_a_flag_is_tried_both_ways(judged, seed):
    text = "(bool on, float[4] x) => (float[4] y) { a = %s (x) y = Where (on, a, x) }"
    assert judged(text % "Abs", text % "Neg", seed=seed).first_difference


@pytest.mark.parametrize("shape", ["1,n", "b,1,n"])
def test_a_mask_that_is_ignored_shows(judged, shape):
    head = f"(float[{shape}] x, int64[{shape}] mask) => (float[{shape}] y)"
    assert judged(head + "{ y = Identity (x) }", head + "{ m = Cast <to = 1> (mask) y = Mul (x, m) }").first_difference


def test_the_first_sizes_suit_the_reference_too(judged):
    result = judged(RELU, RELU.replace("rows", "1"))
    assert (result.first_difference, result.dims, result.interface[0].kind) == (None, {"rows": 1}, "shape")


def test_nan_alone_gives_no_verdict(judged):
    text = "(float[4] x) => (float[4] y) <float one = {1}> { e = Exp (x) p = Add (e, one) n = Neg (p) y = %s (n) }"
    with pytest.raises(onnx_lsp.OnnxLspError, match="no verdict"):
        judged(text % "Sqrt", text % "Sqrt")
    assert judged(text % "Sqrt", text % "Log").first_difference.value == "y"
