import json
import sys

import onnx
import onnxruntime
import pytest

import onnx_lsp
from onnx_lsp.targets.catalog import target_named
from tests.edits import act, tidy
from tests.support import HEADER, analysis, check, cli

CONV = HEADER + "g (double[1,1,1] x) => (double[1,1,1] y) { y = Conv (x, x) }"


def messages(text, target):
    return [(each.code, each.message) for each in onnx_lsp.check(tidy(text), target=target)]


def codes(text, target):
    return [code for code, _ in messages(text, target)]


def loads(text):
    try:
        onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString())
    except Exception:
        return False
    return True


@pytest.mark.parametrize("element", ["float", "double", "float16", "bfloat16", "int16", "uint64"])
@pytest.mark.parametrize("node", ["Conv (x, x)", "Mish (x)", "Abs (x)", "Tan (x)", "Max (x, x)", "MatMul (x, x)"])
@pytest.mark.parametrize(("ir_version", "opset"), [(3, 6), (10, 22), (onnx.IR_VERSION, onnx.defs.onnx_opset_version())])
def test_it_warns_just_where_the_installed_onnxruntime_refuses(element, node, ir_version, opset):
    header = f'# onnx-lsp: target = "onnxruntime"\n<ir_version: {ir_version}, opset_import: ["" : {opset}]>\n'
    text = f"{header}g ({element}[1,1,1] x) => ({element}[1,1,1] y) {{ y = {node} }}"
    findings = analysis(text).findings
    if [finding.code for finding in findings] == ["unknown-support"]:
        assert (opset, element) == (6, "float16")  # it loads, but only some of these run
    elif all(finding.severity == "warning" for finding in findings):
        assert bool(findings) != loads(text), findings
    else:
        assert not loads(text)
        assert "missing-kernel" not in [finding.code for finding in findings]


def test_one_warning_for_each_kind_also_in_functions_and_bodies():
    check("""
        # onnx-lsp: target = "onnxruntime==1.32"
        <ir_version: 10, opset_import: ["" : 21, "lib" : 1, "mine" : 1]>
        g (double[1,1,1] x, bool c) => (double[1,1,1] y, double[1,1,1] z) {
          a = Conv (x, x)
          #   ^^^^ missing-kernel: Conv on double at opset 21: `x` is double, where it takes float or float16 (2 nodes)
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


def test_a_mix_of_types_names_the_operand_at_fault():
    check("""
        # onnx-lsp: target = "onnxruntime"
        <ir_version: 10, opset_import: ["" : 13]>
        g (uint8[1,1,3,3] x) => (int8[1,1,3,3] y)
        <float s = {0.1}, uint8 zu = {0}, int8 zi = {0}, uint8[1,1,1,1] w = {3}> {
          y = QLinearConv (x, s, zu, w, s, zu, s, zi)
          #                                       ^^ missing-kernel: `zi` is int8, where, beside the other operands
        }
    """)


def test_a_linear_resize_along_the_channels_also_through_a_function():
    check("""
        # onnx-lsp: target = "onnxruntime"
        <ir_version: 10, opset_import: ["" : 18, "lib" : 1]>
        g (float[N,3,H,W] x) => (float[?,?,?,?] y, float[?,?,?,?] z) <float[4] factors = {1, 2, 1, 2}> {
          y = lib.Up <how = "linear"> (x, factors)
          z = lib.Up <how = "nearest"> (x, factors)
        }
        <domain: "lib", opset_import: ["" : 18]>
        Up <how> (a, s) => (b) { b = Resize <mode: string = @how> (a, "", s) }
        #                                                                 ^ target-restriction: `s` changes axes 1 and 3
    """)


def test_sizes_that_keep_the_batch_and_the_channels_are_fine_and_unknown_ones_are_not_called_so():
    text = (
        HEADER
        + """
        g (float[N,3,H,W] x, int64[4] any) => (float[?,?,?,?] y) <int64[2] side = {64, 64}> {
          kept = Shape <end = 2> (x)
          sizes = Concat <axis = 0> (kept, side)
          y = Resize <mode = "linear"> (x, "", "", sizes)
        }"""
    )
    assert "unknown-support" not in codes(text, "onnxruntime")
    assert "target-restriction" not in codes(text, "onnxruntime")
    assert "unknown-support" in codes(text.replace('"", sizes)', '"", any)'), "onnxruntime")


TRACED_SQUEEZE = (
    HEADER
    + """g (float[batch,c,8] x) => (float[?,?] y) <int64[1] one = {1}> {
  n = Shape <start = 1, end = 2> (x)
  single = Equal (n, one)
  z = If (single) <then_branch = a () => (float[?,?] t) { t = Squeeze (x, one) },
                   else_branch = b () => (float[?,?,?] e) { e = Identity (x) }>
  y = Relu (z)
}"""
)


@pytest.mark.parametrize("target", ["tensorrt", "openvino"])
def test_branches_of_different_rank_and_the_step_that_mends_them(target):
    ((code, message),) = messages(TRACED_SQUEEZE, target)
    assert code == "target-restriction"
    assert "float[batch,8] and float[batch,c,8]; try `onnx-lsp edit --dim c=SIZE --simplify`" in message
    assert messages(TRACED_SQUEEZE, "onnxruntime") == []
    mended = onnx_lsp.edit(TRACED_SQUEEZE, dim={"c": 1}, simplify=True).text
    assert messages(mended, target) == []


def test_a_computed_k():
    text = (
        HEADER
        + """g (float[n] scores) => (float[?] best, int64[?] where) <int64[1] cap = {100}> {
      count = Shape (scores)
      k = Min (count, cap)
      best, where = TopK (scores, k)
    }"""
    )
    ((code, message),) = messages(text, "tensorrt")
    assert (code, "releases before 8.6 need `k` to be an initializer" in message) == ("unknown-support", True)
    assert any("`k` can be more" in message for _, message in messages(text.replace("100", "5000"), "tensorrt"))
    assert "target-restriction" in codes(text.replace("100", "5000").replace("[n]", "[9000]"), "tensorrt")


def test_axes_that_simplifying_makes_an_initializer():
    text = f"""# onnx-lsp: target = "tensorrt"
{HEADER}g (float[2,3] x) => (float[2,1] y) <int64 one = {{1}}, int64[1] flat = {{-1}}> {{
  axes = Reshape (one, flat)
  y = ReduceSum (x, $0axes)
}}"""
    assert [finding.code for finding in analysis(text.replace("$0", "")).findings] == ["target-restriction"]
    assert analysis(act(text, "Simplify the model, which folds this into a constant")).findings == []


def test_an_opset_that_has_the_kernel_is_offered():
    text = '# onnx-lsp: target = "onnxruntime==1.32"\n<ir_version: 10, opset_import: ["" : 22]>\n'
    text += "g (float[2] x) => (float[2] y) { y = $0RandomNormalLike (x) }"
    assert not loads(text.replace("$0", ""))
    assert loads(act(text, "Change the opset to 21"))


def test_versions_from_the_future():
    text = '# onnx-lsp: target = "onnxruntime==1.22"\n<ir_version: $011, opset_import: ["" : 23]>\n'
    text += "g (float x) => (float y) { y = Relu (x) }"
    plain = text.replace("$0", "")
    assert [(f.code, f.span.of(plain)) for f in analysis(plain).findings] == [
        ("unsupported-version", "11"),
        ("unsupported-version", "23"),
    ]
    assert "ir_version: 10," in act(text, "Change the IR version to 10")


def test_an_ir_version_is_not_lowered_below_what_the_model_has():
    text = HEADER + "g (int4[2] x) => (int4[2] y) { y = Identity (x) }"
    with pytest.raises(onnx_lsp.OnnxLspError, match="the type int4, which came with 10"):
        onnx_lsp.edit(text, ir_version=9)


WEIGHTS = """# onnx-lsp: target = "onnxruntime"
<ir_version: 7, opset_import: ["" : 12]>
g (float[N,4] x, float[4] $0w = {1, 2, 3, 4}, int64[3] shape) => (float[N,2,2] y) <int64[3] shape = {-1, 2, 2}> {
  a = Mul (x, w)
  y = Reshape (a, shape)
}"""


def test_weights_listed_as_inputs(tmp_path):
    plain = WEIGHTS.replace("$0", "")
    assert [finding.code for finding in analysis(plain).findings] == ["weights-as-inputs"]
    assert analysis(plain.partition("\n")[2]).findings == []
    assert analysis(act(WEIGHTS, "Take the weights out of the inputs")).findings == []
    (tmp_path / "a.onnxtxt").write_text(plain)
    done = cli("edit", tmp_path / "a.onnxtxt", "--freeze-weights", "-o", tmp_path / "b.onnx")
    assert (done.exit_code, "unverified" in done.stderr) == (0, False), done.stderr
    assert onnxruntime.InferenceSession(tmp_path / "b.onnx").get_overridable_initializers() == []


def test_an_option_with_a_default_is_no_weight():
    text = HEADER + "g (float[2] x, float heat = {1}) => (float[2] y) <float[2] w = {1, 2}> { y = Sum (x, heat, w) }"
    assert messages(text, "onnxruntime") == []


def test_what_a_browser_cannot_take_or_leaves_to_the_cpu():
    text = HEADER + "g (bfloat16[2] x) => (float[2] y) { a = Cast <to = 1> (x) y = Softsign (a) }"
    assert codes(text, "onnxruntime-web-jsep") == ["target-restriction", "webgpu-gap", "webgpu-gap"]
    on_sizes = HEADER + "g (float[N] x) => (int64[1] y) { n = Shape (x) y = Max (n, n) }"
    assert codes(on_sizes, "onnxruntime-web") == []


@pytest.mark.parametrize("target", ["openvino", "tensorrt"])
def test_an_operator_that_the_data_lacks_is_not_called_supported(target):
    text = '<ir_version: 10, opset_import: ["" : 21, "mine" : 1]>\n'
    text += "g (float x) => (float y) { a = mine.Own (x) b = Relu (a) y = mine.Own (b) }"
    assert codes(text, target) == ["unknown-support", "unknown-support"]
    assert onnx_lsp.info(text, target=target).targets[0].verdict == "unknown"


def test_a_branch_that_is_never_taken_is_no_refusal():
    text = (
        HEADER
        + """g (double[1,1,1] x) => (double[1,1,1] y) <bool no = {0}> {
      y = If (no) <then_branch = t () => (double[1,1,1] p) { p = Conv (x, x) },
                   else_branch = e () => (double[1,1,1] q) { q = Neg (x) }>
    }"""
    )
    assert loads(text)
    assert codes(text, "onnxruntime") == ["unknown-support"]


def test_the_installed_onnxruntime_picks_the_release(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.22.1")
    assert messages(CONV, "onnxruntime")[0][1].startswith("onnxruntime 1.22 ")
    monkeypatch.setattr(onnxruntime, "__version__", "9.0.0")
    ((code, message),) = messages(CONV, "onnxruntime")
    assert (code, "no data for the installed 9.0" in message) == ("unknown-support", True)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert (target_named("onnxruntime").newer, codes(CONV, "onnxruntime")) == ("", ["missing-kernel"])


def test_several_targets_on_the_command_line():
    def found(*flags):
        done = cli("check", "-", "--format", "json", *flags, input=CONV)
        return [each["message"].split()[0] for each in json.loads(done.stdout)]

    assert found() == found("--target", "onnx") == []
    both = ["onnxruntime", "onnxruntime-web"]
    assert found("--target", "onnxruntime,onnxruntime-web") == found("--target", both[0], "--target", both[1]) == both


@pytest.mark.parametrize(
    ("target", "words"), [("openvinno", "did you mean `openvino`"), ("onnxruntime==1.3", "data only for 1.22 to")]
)
def test_an_unknown_target_is_refused(target, words):
    done = cli("check", "-", "--target", target, input=CONV)
    assert (done.exit_code, words in done.stderr) == (2, True)


def test_info_sums_up_each_target():
    verdicts = {each.name: (each.verdict, each.refused) for each in onnx_lsp.info(CONV).targets}
    assert verdicts == {
        "onnxruntime": ("refused", ["Conv"]),
        "onnxruntime-web": ("refused", ["Conv"]),
        "openvino": ("supported", []),
        "opencv": ("refused", ["Conv"]),
        "tract": ("supported", []),
        "tensorrt": ("supported", []),
    }
    lines = cli("info", "-", "--target", "tensorrt", input=CONV).stdout.splitlines()
    assert [line.split(None, 3)[3] for line in lines if "tensorrt" in line] == ["supported; by its documentation"]
    faulty = CONV.replace("(x, x)", "(x, missing)").replace("double", "float")
    assert {each.verdict for each in onnx_lsp.info(faulty).targets} == {"unknown"}


def test_a_local_function_on_openvino():
    text = """# onnx-lsp: target = "openvino"
<ir_version: 10, opset_import: ["" : 21, "own" : 1]>
g (float[2] x) => (float[2] y) { y = own.$0F (x) }
<domain: "own", opset_import: ["" : 21]>
F (a) => (b) { b = Relu (a) }"""
    assert [finding.code for finding in analysis(text.replace("$0", "")).findings] == ["target-restriction"]
    assert analysis(act(text, "Inline the functions, which the target does not run")).findings == []


def test_only_openvino_passes_over_an_unused_node():
    text = HEADER + "g (double[1,1,1] x) => (double[1,1,1] y) { d = Det (x) e = Conv (x, x) y = Neg (x) }"
    assert not loads(text)
    assert "missing-kernel" in codes(text, "onnxruntime")
    assert set(codes(text, "openvino")) == {"unused-value"}


@pytest.mark.parametrize(
    "text",
    [
        "g (double[1,1,3] x) => (double[1,1,1] y) { y = Conv (x, x) }",
        f'# onnx-lsp: ignore = ["shape-mismatch"]\n{HEADER}'
        "g (float[2] a, float[3] b) => (float[2] y) { y = Add (a, b) }",
        """<ir_version: 10, opset_import: ["" : 99]> g (float[1,1,2,2] x) => (float[] y) <float[0] s = {}> {
          y = Resize <mode = "linear"> (x, "", s) }""",
    ],
)
def test_nodes_that_were_not_judged_are_not_called_supported(text):
    assert "supported" not in [each.verdict for each in onnx_lsp.info(text).targets]


def test_no_step_is_named_that_would_be_refused():
    text = '<ir_version: 11, opset_import: ["" : 23]>\n'
    text += "g (float[1,2,3,4] q) => (float4e2m1[1,2,3,4] y) { a = Attention (q, q, q) y = Cast <to = 23> (a) }"
    said = " ".join(message for _, message in messages(text, "onnxruntime==1.22"))
    assert ("onnx-lsp edit" in said, "`Attention`, which came with 1.23" in said) == (False, True), said


def test_info_points_to_the_same_release(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.32.0")
    said = cli("info", "-", "--target", "onnxruntime,onnxruntime==1.25", input=CONV).stdout
    assert "`onnx-lsp check --target onnxruntime,onnxruntime==1.25`" in said
