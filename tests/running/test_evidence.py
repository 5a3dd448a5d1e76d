"""A verdict needs evidence: each changed region is tried, and what shows nothing proves nothing."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp
from tests.support import cli

pytestmark = pytest.mark.usefixtures("in_process", "here")

HEADER = '<ir_version: 8, opset_import: ["" : 18, "acme" : 1]>\ng '
RELU = "(float[N,64] x) => (float[N,64] y) { y = Relu (x) }"
BEHIND_A_CUSTOM_OPERATOR = "(float[N] x) => (float[N] y) <float[N] h> { h = acme.Warp (x) y = Relu (h) }"
IN_A_BRANCH = """(float[N] x, int64 rate) => (float[N] y) <int64 wide = {16000}> {
  is_wide = Equal (rate, wide)
  y = If (is_wide) <then_branch = high () => (float[N] a) { a = Relu (x) },
                    else_branch = low () => (float[N] b) { b = Abs (x) }> }"""
IN_A_BRANCH_THAT_NOISE_NEVER_TAKES = """(float[N] x) => (float[N] y) <float far = {1e6}> {
  e = Mul (x, x) s = ReduceSum <keepdims = 0> (e) is_loud = Greater (s, far)
  y = If (is_loud) <then_branch = high () => (float[N] a) { a = Relu (x) },
                    else_branch = low () => (float[N] b) { b = Abs (x) }> }"""
IN_A_LOOP_OF_NO_TURNS = """(float[N] x, float[3] w) => (float[N] y) <float far = {1e3}> {
  s = ReduceSum <keepdims = 0> (w) d = Div (s, far) turns = Cast <to = 7> (d)
  y = Loop (turns, , x) <body = turn (int64 i, bool go, float[N] v) => (bool on, float[N] r) {
    on = Identity (go) r = Relu (v) }> }"""
BEHIND_A_THRESHOLD = """(float[N] score, float[N,4] box) => (float[?,4] y) <float least = {5}> {
  e = Exp (score) l = Log (e) is_kept = Greater (l, least)
  kept = Compress <axis = 0> (box, is_kept) y = Relu (kept) }"""
BEHIND_A_LONG_REFLECTION = """(float[?,?] x) => (float[?,?] y) <int64[4] pads = {0, 0, 0, 64}> {
  p = Pad <mode = "reflect"> (x, pads) y = Relu (p) }"""
BEHIND_NANS = """(float[N,64] x) => (float[N] y) <int64[1] last = {1}> {
  l = Log (x) s = ReduceSum <keepdims = 0> (l, last) y = Relu (s) }"""
BESIDE_A_HALF = "(float[N] x, float16[N] h) => (float[N] y, float16[N] z) { y = Relu (x) z = Neg (h) }"
HIDING_PLACES = {
    "in the open": RELU,
    "behind a custom operator": BEHIND_A_CUSTOM_OPERATOR,
    "in a branch": IN_A_BRANCH,
    "in a branch that noise never takes": IN_A_BRANCH_THAT_NOISE_NEVER_TAKES,
    "in a loop of no turns": IN_A_LOOP_OF_NO_TURNS,
    "behind a threshold": BEHIND_A_THRESHOLD,
    "behind a long reflection": BEHIND_A_LONG_REFLECTION,
    "behind NaNs": BEHIND_NANS,
    "beside a float16 output": BESIDE_A_HALF,
}
MAXIMUM = "z = Constant <value_float = 0.0> () y = Max (x, z)"
WRONG = {
    "Relu6": "a = Constant <value_float = 0.0> () b = Constant <value_float = 6.0> () y = Clip (x, a, b)",
    "0.9% more": "t = Relu (x) c = Constant <value_float = 1.009> () y = Mul (t, c)",
}


def edit(text, words, header=HEADER):
    """Edits a file in place, and returns the command's result. A refused step must leave the file as it was."""
    Path("m.onnxtxt").write_text(header + text)
    result = cli("edit", "m.onnxtxt", *shlex.split(words), "-o", "m.onnxtxt")
    assert (Path("m.onnxtxt").read_text() == header + text) == (result.exit_code == 2), result.stderr
    return result


def run(model, reference, *words):
    for name, text in (("m", model), ("r", reference)):
        Path(f"{name}.onnxtxt").write_text(HEADER + text)
    return cli("run", "m.onnxtxt", "--reference", "r.onnxtxt", *words)


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_wrong_change_is_refused_wherever_it_stands(place, wrong):
    result = edit(HIDING_PLACES[place], f"--replace 'y = Relu (x)' '{WRONG[wrong]}'")
    assert (result.exit_code, "not the same" in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_right_change_passes_wherever_it_stands(place):
    result = edit(HIDING_PLACES[place], f"--replace 'y = Relu (x)' '{MAXIMUM}'")
    assert (result.exit_code, "1 changed region tried alone" in result.stderr) == (0, True), result.stderr


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_run_finds_a_wrong_node_wherever_it_stands(place):
    model = HIDING_PLACES[place]
    assert run(model.replace("Relu", "Softplus"), model).exit_code == 1
    assert run(model.replace("Relu", "LeakyRelu <alpha = 0.0>"), model).exit_code == 0


def test_a_change_that_cannot_be_tried_is_refused_with_the_ways_out():
    words = "--replace 'y = acme.Warp (x)' 'y = acme.Bend (x)'"
    result = edit(BEHIND_A_CUSTOM_OPERATOR, words)
    assert result.exit_code == 2
    assert all(part in result.stderr for part in ("cannot be proved", "--sample", "--no-verify"))
    assert edit(BEHIND_A_CUSTOM_OPERATOR, f"{words} --no-verify").exit_code == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(float[2] x) => (float[2] y) { y = RandomNormalLike <seed = 1.0> (x) }", "--opset 22"),
        ("(double[N] x) => (double[N] y) { y = Relu (x) }", "--replace 'y = Relu (x)' 'y = Atan (x)'"),
    ],
)
def test_a_result_that_does_not_load_is_refused(text, words):
    result = edit(text, words)
    assert (result.exit_code, "the result does not load" in result.stderr) == (2, True), result.stderr


SHUT = """(float[N,64] x) => (float[N,64] y) <float bias = {-16}, float[64] w = {%s}> {
  i = Identity (x) m = Mul (i, w) a = Add (m, bias) y = Sigmoid (a) }""" % ", ".join(["0.3"] * 64)  # noqa: UP031


def test_an_output_that_noise_leaves_near_zero_is_no_evidence():
    simplified = edit(SHUT, "--simplify")
    assert (simplified.exit_code, "`y` is empty, NaN or all but constant" in simplified.stderr) == (0, True)
    halved = edit(SHUT, "--float16")
    assert (halved.exit_code, "cannot be proved" in halved.stderr) == (2, True), halved.stderr
    np.save("real.npy", np.random.default_rng(0).normal(53, 5, (8, 64)).astype(np.float32))
    assert edit(SHUT, "--float16 --sample real.npy").exit_code == 0


def test_two_empty_outputs_are_no_agreement():
    result = run(BEHIND_A_THRESHOLD, BEHIND_A_THRESHOLD)
    assert (result.exit_code, "no verdict" in result.stderr, "--sample" in result.stderr) == (2, True, True)


def test_an_accepted_approximation_says_how_far_off_it_is():
    text = "(float[N,64] x) => (float[N,64] y) { y = Gelu (x) }"
    words = """--replace 'y = Gelu (x)' 'y = Gelu <approximate = "tanh"> (x)'"""
    header = HEADER.replace("18", "20")
    assert edit(text, words, header).exit_code == 2
    said = edit(text, f"{words} --min-snr 40", header).stderr
    assert ("same results" in said, "`y` is off by up to" in said, "SNR" in said) == (False, True, True), said


def test_a_provider_that_runs_no_node_fails():
    Path("m.onnxtxt").write_text(HEADER + RELU)
    result = cli("run", "m.onnxtxt", "--provider", "azure")
    if "has no provider" in result.stderr:
        pytest.skip("this build of onnxruntime has no second provider")
    assert (result.exit_code, "no node" in result.stderr, "cpu" in result.stderr.lower()) == (2, True, True)


DECODER_STEP = """(int64[batch,total] attention_mask, float[batch,2,past,16] key) => (bool[batch,?] y)
  <int64 zero = {0}, int64 one = {1}, int64[1] second = {1}, int64[1] last = {-1}> {
  rows = Shape <end = 1> (key) row_count = Squeeze (rows)
  steps = Shape <start = 2, end = 3> (key) count = Squeeze (steps)
  length = Add (count, one) r = Range (zero, row_count, one) c = Range (zero, length, one)
  column = Unsqueeze (r, second)
  grid = Max (column, c) size = Shape (grid) i = Expand (column, size) j = Expand (c, size)
  ii = Unsqueeze (i, last) jj = Unsqueeze (j, last) at = Concat <axis = -1> (ii, jj)
  seen = Cast <to = 9> (attention_mask) y = GatherND (seen, at) }"""


def test_a_decoder_whose_mask_must_span_its_cache_runs():
    result = onnx_lsp.run(HEADER + DECODER_STEP)
    assert result.dims["past"] + 1 <= result.dims["total"]
    Path("m.onnxtxt").write_text(HEADER + DECODER_STEP)
    assert "past + 1 must be at most total" in cli("info", "m.onnxtxt").stdout.replace("`", "")


VOICE_DETECTOR = """(float[?,?] audio, int64 rate) => (float[?,?] y) <int64 wide = {16000}> {
  is_wide = Equal (rate, wide)
  y = If (is_wide) <
    then_branch = high () => (float[?,?] a) <int64[4] pads = {0, 0, 0, 64}, int64[3] frames = {0, -1, 128}> {
      p = Pad <mode = "reflect"> (audio, pads) f = Reshape (p, frames) m = ReduceMax <keepdims = 0> (f, last)
      a = Relu (m) },
    else_branch = low () => (float[?,?] b) <int64[4] more = {0, 0, 0, 32}> {
      q = Pad <mode = "reflect"> (audio, more) b = Abs (q) }> }""".replace("16000}", "16000}, int64[1] last = {2}")


def test_a_voice_detector_runs_at_both_rates():
    assert onnx_lsp.run(HEADER + VOICE_DETECTOR).outputs["y"].size
    for branch in ("Relu", "Abs"):
        report = json.loads(run(VOICE_DETECTOR.replace(branch, "Neg"), VOICE_DETECTOR, "--format", "json").stdout)
        assert not report["trials"][-1]["passed"], "a run of the whole model must show it"


@pytest.mark.parametrize(
    ("model", "reference"),
    [
        pytest.param(
            "(int64[N] x) => (int64[N] y) { y = Identity (x) }",
            "(int64[N] x) => (int64[N] y) { y = Abs (x) }",
            id="negative integers",
        ),
        pytest.param(
            "(float[768,1,512] x, int64[1,512] attention_mask) => (float[768,1,512] y) { y = Identity (x) }",
            "(float[768,1,512] x, int64[1,512] attention_mask) => (float[768,1,512] y)"
            "{ m = Cast <to = 1> (attention_mask) y = Mul (x, m) }",
            id="padding in a large model",
        ),
        pytest.param(
            "(float[N] x, float gain = {1}) => (float[N] y) { y = Identity (x) }",
            "(float[N] x, float gain = {1}) => (float[N] y) { y = Mul (x, gain) }",
            id="an overridden default",
        ),
    ],
)
def test_made_up_samples_show_it(model, reference):
    report = json.loads(run(model, reference, "--format", "json").stdout)
    assert not report["trials"][-1]["passed"]


def test_weights_in_a_branch_stay_in_their_file(monkeypatch):
    """Past 2 GB, a model that held them could not be serialised."""
    model = onnx.parser.parse_model(HEADER + IN_A_BRANCH.replace("a = Relu (x)", "s = ReduceSum (w) a = Add (x, s)"))
    weight = onnx.numpy_helper.from_array(np.ones(1 << 18, np.float32), "w")
    model.graph.node[1].attribute[0].g.initializer.append(weight)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")
    sizes, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda m, *a, **k: sizes.append(len(m)) or session(m, *a, **k))
    result = onnx_lsp.run("m.onnx", {"x": np.zeros(1, np.float32), "rate": np.array(16000)})
    assert (result.outputs["y"].tolist(), max(sizes) < 1 << 16) == ([1 << 18], True)
