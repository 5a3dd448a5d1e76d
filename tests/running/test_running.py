import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import psutil
import pytest

import onnx_lsp
from onnx_lsp import OnnxLspError, processes
from onnx_lsp.api.run_preparation import run_snapshot
from onnx_lsp.running.runtimes import partial_runs
from tests import random_models
from tests.support import HEADER, analysis

ENDLESS = """g (float x) => (float y) <bool yes = {1}> {
  start = Relu (x)
  y = Loop ("", yes, start) <body = b (int64 i, bool c, float v) => (bool c, float w) { w = Neg (v) }>
}"""


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "onnx_lsp", "run", *map(str, arguments)], capture_output=True, text=True
    )


def found(result):
    return [(d.code, d.line, d.message) for d in result.diagnostics]


@pytest.mark.parametrize("seed", range(25))
def test_running_in_stages_computes_what_the_whole_model_does(seed, in_process, monkeypatch):
    monkeypatch.setattr(partial_runs, "_STAGE_NODES", 1 + seed % 4)
    model = random_models.random_model(seed)
    feeds = random_models.feeds(model)
    outputs = onnx_lsp.run(model, feeds).outputs
    for ours, theirs in zip(outputs.values(), random_models.run(model, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("runtime", ["onnxruntime", "reference"])
def test_every_kind_of_value_passes_between_stages(runtime, in_process, monkeypatch):
    monkeypatch.setattr(partial_runs, "_STAGE_NODES", 1)
    result = onnx_lsp.run(
        """<ir_version: 11, opset_import: ["" : 23]>
        g (bfloat16[3] x, string[1] s) => (float[3] y, string[1] t, bfloat16[3] x, int64[1] w) <int64[1] w = {7}> {
          a = Cast <to = 1> (x)
          small = Cast <to = 22> (a)
          b = Cast <to = 1> (small)
          tiny = Cast <to = 17> (b)
          c = Cast <to = 1> (tiny)
          none = SequenceEmpty ()
          one = SequenceInsert (none, c)
          y = ConcatFromSequence <axis = 0> (one)
          t = Identity (s)
        }""",
        {"x": [-2, 1, 4], "s": ["é"]},
        runtime=runtime,
    )
    assert [value.tolist() for value in result.outputs.values()] == [[-2, 1, 4], ["é"], [-2, 1, 4], [7]]
    assert result.outputs["x"].dtype == ml_dtypes.bfloat16
    assert [str(result.values[name]) for name in ("small", "one")] == [
        "int4[3] -2 to 4, mean 1",
        "seq(float) -2 to 4, mean 1",
    ]


def test_a_node_that_loads_only_with_shapes_and_one_that_loads_only_without(in_process):
    result = onnx_lsp.run(
        HEADER
        + """g (float[N,2] x, float[2] start) => (float[2] sum, float[] y) <bool no = {0}, int64[1] zero = {0}> {
          axes = Constant <value_ints = [0]> ()
          sum = Scan (start, x) <num_scan_inputs = 1, body = b (a, row) => (c) {
            wide = Unsqueeze (row, axes)
            same = Squeeze (wide, axes)
            c = Add (a, same)
          }>
          y = If (no) <then_branch = t () => (p) { p = Squeeze (x, zero) }, else_branch = e () => (q) { q = Neg (x) }>
        }""",
        {"x": [[1, 2], [3, 4]], "start": [0, 0]},
    )
    assert [value.tolist() for value in result.outputs.values()] == [[4, 6], [[-1, -2], [-3, -4]]]


def test_without_onnxruntime_the_reference_evaluator_runs(in_process, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    text = "g (float[2] x) => (float[2] y) { y = Neg (x) }"
    result = onnx_lsp.run(text, [1, 2])
    assert (result.runtime, result.outputs["y"].tolist()) == ("reference", [-1, -2])
    with pytest.raises(OnnxLspError, match="pip install onnxruntime"):
        onnx_lsp.run(text, runtime="onnxruntime")


def test_a_graph_with_no_header_gets_an_opset_that_fits(in_process):
    result = onnx_lsp.run("g (float[2] x) => (float[1,2] y) { y = Unsqueeze <axes = [0]> (x) }", [1, 2])
    assert result.outputs["y"].tolist() == [[1, 2]]


@pytest.mark.parametrize("external", [False, True])
def test_weights_in_and_beside_a_binary_model(tmp_path, in_process, external):
    model = onnx.parser.parse_model(HEADER + "g (float[200] x) => (float[200] y) { t = MatMul (x, w) y = Add (t, b) }")
    w, b, x = (np.random.default_rng(0).random(shape, "f4") for shape in ((200, 200), 200, 200))
    model.graph.initializer.extend([onnx.numpy_helper.from_array(w, "w"), onnx.numpy_helper.from_array(b, "b")])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=external, location="m.data", size_threshold=0)
    np.testing.assert_allclose(onnx_lsp.run(tmp_path / "m.onnx", x).outputs["y"], x @ w + b, rtol=1e-5)
    if external:
        (tmp_path / "m.data").unlink()
        with pytest.raises(OnnxLspError, match=r"`m\.data` is not in the model's folder"):
            onnx_lsp.run(tmp_path / "m.onnx", x)


def test_the_first_nan_is_reported_and_a_masks_infinity_is_not(in_process):
    text = """g (float[2] x) => (float[2] y) <float[2] mask = {0, -inf}> {
      masked = Add (x, mask)
      soft = Softmax (masked)
      root = Sqrt (x)
      y = Add (root, soft)
    }"""
    assert found(onnx_lsp.run(text, [1, 2])) == []
    assert found(onnx_lsp.run(text, [-1, 2])) == [("not-finite", 4, "`root` is NaN in 1 element on the sample")]


def test_an_overflow_is_the_cause_of_the_nan_after_it(in_process):
    result = onnx_lsp.run("g (float[2] x) => (float[2] y) {\n big = Exp (x)\n y = Sub (big, big)\n}", [1, 200])
    assert found(result) == [("not-finite", 2, "`big` is infinite in 1 element on the sample")]
    assert result.diagnostics[0].notes[-1].location.line == 3


def test_a_nan_in_a_weight_is_named(in_process):
    result = onnx_lsp.run("g (float[2] x) => (float[2] y) <float[2] w = {1, nan}> { y = Mul (x, w) }")
    assert found(result)[0][2].endswith("on a seeded sample, since `w` holds NaN")


@pytest.mark.parametrize(
    ("runtime", "cause"), [("onnxruntime", "indices element out of data bounds, idx=7"), ("reference", "index 7")]
)
def test_a_failure_stands_on_its_node(in_process, runtime, cause):
    text = "g (float[3] x, int64 i) => (float y) {\n a = Relu (x)\n b = Gather (a, i)\n y = Neg (b)\n}"
    with pytest.raises(OnnxLspError, match=rf"<text>:3:6: error\[run-failure\]: Gather failed on [^:]*: {cause}"):
        onnx_lsp.run(text, {"x": [1, 2, 3], "i": 7}, runtime=runtime)


def test_a_failure_in_a_function_stands_there(in_process):
    snapshot = analysis("""
        <ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
        g (float[3] x, int64[1] s) => (float[?] y) { y = lib.F (x, s) }
        <domain: "lib", opset_import: ["" : 21]>
        F (a, b) => (c) { c = Reshape (a, b) }
    """)
    failure = run_snapshot(snapshot, processes.Monitor(), [{"x": [1, 2, 3], "s": [2]}]).failure
    assert failure.message.startswith("Reshape failed on onnxruntime: The input tensor cannot be reshaped")
    assert [span.of(snapshot.text) for span in (failure.span, failure.related[0].span)] == ["Reshape", "lib.F"]


def test_only_a_failure_that_another_sample_could_mend_speaks_of_the_sample(in_process):
    with pytest.raises(OnnxLspError, match=r"the sample was made up with N = 2, and"):
        onnx_lsp.run("g (int64[N] x) => (int64[N] y) { zero = Sub (x, x) y = Div (x, zero) }")
    with pytest.raises(OnnxLspError, match=r"Could not find an implementation for Conv\(\d+\)$"):
        onnx_lsp.run("g (double[1,1,1] x) => (double[1,1,1] y) { y = Conv (x, x) }")


def test_a_model_with_an_error_is_not_run():
    with pytest.raises(OnnxLspError, match="cannot run, for an error on line 2"):
        onnx_lsp.run("g (float x) => (float y) {\n y = Relu (z)\n}")


def test_the_time_limit_points_at_the_loop():
    with pytest.raises(OnnxLspError, match=r":3:7: .* longer than the `timeout` of 2 s"):
        onnx_lsp.run(ENDLESS, timeout=2)


def workers():
    return [p for p in psutil.Process().children() if p.status() != "zombie" and p.cmdline()[-1].endswith(".worker")]


def test_cancelling_ends_the_process():
    reports = []
    monitor = processes.Monitor(lambda *report: reports.append(report), lambda: bool(reports))
    with pytest.raises(processes.StoppedError):
        run_snapshot(analysis(ENDLESS), monitor)
    assert (reports, workers()) == ([("Running the model", None)], [])


def test_a_crash_costs_one_finding():
    def kill_at_the_loop(message, _):
        if message in ("Running the model", "Node 2 of 2"):
            workers()[0].kill()

    snapshot = analysis(ENDLESS)
    failure = run_snapshot(snapshot, processes.Monitor(kill_at_the_loop)).failure
    assert failure.span.of(snapshot.text) == "Loop"
    assert "its process died" in failure.message


def test_the_command(tmp_path):
    model, reference, sample = tmp_path / "m.onnxtxt", tmp_path / "r.onnxtxt", tmp_path / "s.json"
    model.write_text('# onnx-lsp: sample = "other.json"\ng (float[N] x) => (float[N] y) {\n  y = Abs (x)\n}')
    reference.write_text("g (float[N] a) => (float[N] b) { b = Relu (a) }")
    sample.write_text('{"x": [-1, 2]}')
    result = command(model, "--sample", sample, "--reference", reference, "--format", "json")
    report = json.loads(result.stdout)
    assert (result.returncode, {key: report[key] for key in ("outputs", "first_difference", "runtime", "dims")}) == (
        1,
        {
            "outputs": {
                "y": {"type": "float", "shape": [2], "min": 1, "max": 2, "mean": 1.5, "nans": 0, "infinities": 0}
            },
            "first_difference": {"value": "y", "line": 3, "reference_value": "b", "max_error": 1},
            "runtime": "onnxruntime",
            "dims": {"N": 2},
        },
    )
    result = command(reference, "--dim", "N=3", "--save-sample", tmp_path / "made.json")
    assert (result.returncode, result.stdout.split()[:2]) == (0, ["b", "float[3]"])
    assert onnx_lsp.load_sample(tmp_path / "made.json")["a"].shape == (3,)
    result = command(reference, "--sample", sample)
    assert (result.returncode, result.stdout) == (2, "")
    assert "`x` feeds no input of the model" in result.stderr
