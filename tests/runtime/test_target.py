import sys

import onnx
import onnxruntime
import pytest

from tests.support import analysis, check

TARGET = '# onnx-lsp: target = "onnxruntime"\n'


def loads(text):
    try:
        onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString())
    except Exception:
        return False
    return True


@pytest.mark.parametrize("element", ["float", "double", "float16", "bfloat16", "int16", "uint64"])
@pytest.mark.parametrize("node", ["Conv (x, x)", "Mish (x)", "Abs (x)", "Tan (x)", "Max (x, x)", "MatMul (x, x)"])
@pytest.mark.parametrize(("ir_version", "opset"), [(3, 6), (10, 22), (onnx.IR_VERSION, onnx.defs.onnx_opset_version())])
def test_it_warns_just_where_onnxruntime_refuses(element, node, ir_version, opset):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>\n'
    text = f"{TARGET}{header}g ({element}[1,1,1] x) => ({element}[1,1,1] y) {{ y = {node} }}"
    findings = analysis(text).findings
    if all(finding.severity == "warning" for finding in findings):
        assert bool(findings) != loads(text), findings
    else:
        assert not loads(text)
        assert "missing-kernel" not in [finding.code for finding in findings]


def test_one_warning_for_each_kind_also_in_functions_and_bodies():
    check("""
        # onnx-lsp: target = "onnxruntime"
        <ir_version: 10, opset_import: ["" : 21, "lib" : 1, "mine" : 1]>
        g (double[1,1,1] x, bool c) => (double[1,1,1] y, double[1,1,1] z) {
          a = Conv (x, x)
          #   ^^^^ missing-kernel: no kernel for Conv on double at opset 21 (2 nodes)
          b = Conv (a, x)
          y = If (c) <then_branch = t () => (double[1,1,1] p) { p = lib.F (b) },
                      else_branch = e () => (double[1,1,1] q) { q = mine.Own (b) }>
          #                                                         ^ missing-kernel: no operator `mine.Own`
          z = Relu (x)
        }
        <domain: "lib", opset_import: ["" : 21]>
        F (a) => (b) { b = ConvTranspose (a, a) }
        #                  ^ missing-kernel
    """)


def test_an_ir_version_from_the_future():
    text = TARGET + '<ir_version: 99, opset_import: ["" : 21]> g (float x) => (float y) { y = Relu (x) }'
    assert [f.span.of(text) for f in analysis(text).findings if f.code == "unsupported-version"] == ["99"]


def test_nothing_is_said_without_the_setting_or_without_the_runtime(monkeypatch):
    text = '<ir_version: 10, opset_import: ["" : 21]> g (double[1,1,1] x) => (double[1,1,1] y) { y = Conv (x, x) }'
    assert analysis(text).findings == []
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (finding,) = analysis(TARGET + text).findings
    assert "pip install onnxruntime" in finding.message
