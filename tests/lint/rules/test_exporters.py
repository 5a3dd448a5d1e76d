"""What other exporters, converters and downloads leave behind."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp
from onnx_lsp import limits
from tests.edits import after_fix
from tests.support import HEADER, analysis, check, cli

pytestmark = pytest.mark.usefixtures("here")


def codes(model):
    return [(each.code, each.severity) for each in onnx_lsp.check(model)]


@pytest.mark.parametrize("declared", ["float[2,1]", "float", "float[3]"])
def test_an_output_of_the_wrong_shape_is_an_error_and_runs(declared):
    Path("m.onnxtxt").write_text(f"{HEADER}g (float[2] x) => ({declared} y) {{ y = Neg (x) }}")
    assert codes(Path("m.onnxtxt")) == [("declared-type", "error")]
    assert onnx_lsp.run(Path("m.onnxtxt"), {"x": [1, 2]}).outputs["y"].tolist() == [-1, -2]
    ran = cli("run", "m.onnxtxt")
    assert (ran.exit_code, "float[2]" in ran.stdout) == (0, True)


def test_an_output_of_the_wrong_element_type_needs_force():
    with pytest.raises(onnx_lsp.OnnxLspError, match="force=True"):
        onnx_lsp.run(f"{HEADER}g (float[2] x) => (int64[2] y) {{ y = Neg (x) }}")


@pytest.mark.parametrize(
    ("operator", "formula", "meant"), [("Erfc", "1 - Erf", math.erfc), ("Rsqrt", "1 / Sqrt", lambda x: x**-0.5)]
)
def test_an_operator_of_tensorflow_becomes_its_formula(operator, formula, meant):
    snapshot = analysis(f"{HEADER}g (float[2] x) => (float[2] y) {{ y = {operator} (x) }}")
    (finding,) = snapshot.findings
    assert finding.message == f"there is no operator `{operator}`; write it as `{formula}`"
    (fix,) = finding.fixes
    result = onnx_lsp.run(after_fix(snapshot, fix), {"x": [0.5, 2]}).outputs["y"]
    np.testing.assert_allclose(result, [meant(0.5), meant(2)], atol=1e-6)


@pytest.mark.parametrize(
    ("opset", "shape", "axis", "words"),
    [
        (11, "1,2,4,4", 1, "spans axes 1 to 3"),
        (9, "N,T,5", 1, "spans axes 1 to 2"),
        (13, "1,2,4,4", 1, None),
        (11, "1,2,4,4", -1, None),
        (11, "N,1000,1,1", 1, None),
        (11, "N,1,9", 1, None),
    ],
)
def test_an_old_softmax_gets_a_note_where_it_spans_several_axes(opset, shape, axis, words):
    found = onnx_lsp.check(
        f'<ir_version: 7, opset_import: ["" : {opset}]> g (float[{shape}] x) => (float[{shape}] y) '
        f"{{ y = Softmax <axis = {axis}> (x) }}"
    )
    assert [(each.severity, words in each.message) for each in found] == [("info", True)] * bool(words)


def test_a_nan_weight_and_a_scale_of_zero():
    check("""
        g (float[2] x, int8[2,2] k) => (float[2] y, float[2,2] pruned, float[2] filled, float16[2] h) <
          float[2] w = {1, nan}, float s = {0}, float[2] some = {0, 1}, float blank = {nan},
        # ^^^^^^^^ nan-weight: 1 of the 2 values
          float16[2] h = {15360, 32256}> {
        # ^ nan-weight
          a = Mul (x, w)
          q = QuantizeLinear (a, s)
        #                        ^ zero-scale: divides by zero
          y = DequantizeLinear (q, s)
        #                          ^ zero-scale: every value becomes 0
          pruned = DequantizeLinear (k, some)
          filled = Add (x, blank)
        }
    """)


@pytest.mark.parametrize("is_external", [False, True])
def test_check_finds_a_nan_in_a_large_weight(is_external, monkeypatch):
    model = onnx.parser.parse_model(f"{HEADER}g (float[300000] x) => (float[300000] y) {{ y = Mul (x, w) }}")
    values = np.ones(300_000, np.float32)
    values[-1] = np.nan
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, "w"))
    onnx.save(model, "m.onnx", save_as_external_data=is_external)
    (found,) = onnx_lsp.check(Path("m.onnx"))
    assert found.message.startswith("1 of the 300,000 values of this weight is NaN")
    monkeypatch.setattr(limits, "VERIFIED_BYTES", 1 << 20)
    assert codes(Path("m.onnx")) == []


@pytest.mark.parametrize("start", ["\n\n\n<!DOCTYPE html>", "\ufeff \r\n<!-- a -->\n<HTML>", "<!doctype html>"])
def test_a_web_page_is_called_one(start):
    Path("m.onnx").write_bytes(f"{start}\n<title>model.onnx at main</title>".encode())
    assert "this is a web page" in cli("check", "m.onnx").stdout


def test_external_data_of_length_zero_is_read_as_onnxruntime_reads_it():
    np.arange(5, dtype=np.float32).tofile("w.bin")
    weight = 'float[2] w = ["location": "w.bin", "offset": "4", "length": "0"]'
    model = onnx.parser.parse_model(f"{HEADER}g (float[2] x) => (float[2] y) <{weight}> {{ y = Add (x, w) }}")
    Path("m.onnx").write_bytes(model.SerializeToString())
    feeds = {"x": np.zeros(2, np.float32)}
    assert codes(Path("m.onnx")) == [("external-data", "warning")]
    assert onnxruntime.InferenceSession("m.onnx").run(None, feeds)[0].tolist() == [1, 2]
    assert onnx_lsp.run(Path("m.onnx"), feeds).outputs["y"].tolist() == [1, 2]
    assert cli("convert", "m.onnx", "copy.onnx").exit_code == 0
    assert onnxruntime.InferenceSession("copy.onnx").run(None, feeds)[0].tolist() == [1, 2]
