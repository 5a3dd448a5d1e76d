"""What float16 exports and converters get wrong."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import onnx_lsp
from tests.lint.rules.running import RUN_FAILURES, case, findings, fixed, run, verdicts
from tests.support import HEADER

FEEDS = {"scores": np.ones((2, 2), np.float16), "mask": np.int64([[1, 0], [0, 0]])}
CUT_DOWN = "Change the constant to -30,000"
MINUS_INFINITY = 64512


def rounded_run(text):
    """onnx's evaluator rounds after every node, as a GPU does."""
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(onnx.parser.parse_model(text)).run(None, FEEDS)[0]


def masked(nodes, constants=""):
    return f"""{HEADER}g (float16[B,S] scores, int64[B,S] mask) => (float16[B,S] p) {constants} {{
      {nodes}
      biased = Add (scores, bias)
      p = Softmax (biased)
    }}"""


def test_a_default_session_gives_nan():
    text = case("warn_half_mask_constant_overflow")
    (found,) = findings(text)
    assert found.message.startswith("-1e+12 does not fit in float16, which ends at 65,504, so this Cast gives -inf")
    assert np.isnan(run(text, optimised=True, **FEEDS)).all()
    assert list(run(fixed(text, CUT_DOWN), optimised=True, **FEEDS)[0]) == [1, 0]


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        (
            "k = Constant <value_float = -1e9> () h = CastLike (k, scores) m = Cast <to = 10> (mask) bias = Mul (m, h)",
            "",
        ),
        ("h = Cast <to = 10> (k) m = Cast <to = 10> (mask) bias = Mul (m, h)", "<int64[1] k = {-1000000000}>"),
        ("m = Cast <to = 10> (mask) bias = Mul (m, k)", f"<float16 k = {{{MINUS_INFINITY}}}>"),
        (
            "m = Cast <to = 1> (mask) n = Sub (one, m) b = Mul (n, k) bias = Cast <to = 10> (b)",
            "<float one = {1}, float k = {-1e9}>",
        ),
        (
            "m = Cast <to = 9> (mask) b = Where (m, z, k) bias = Cast <to = 10> (b)",
            "<double z = {0}, double k = {-1e300}>",
        ),
        (
            "s = Shape (mask) b = ConstantOfShape <value = float[1] {-3.4e38}> (s) t = Trilu (b) "
            "bias = Cast <to = 10> (t)",
            "",
        ),
        (
            "bias = If (go) <then_branch = a () => (t) { t = Cast <to = 10> (k) }, "
            "else_branch = b () => (e) { e = Cast <to = 10> (k) }>",
            "<bool go = {1}, float k = {-1e9}>",
        ),
    ],
)
def test_each_way_to_write_a_mask(nodes, constants):
    text = masked(nodes, constants)
    assert verdicts(text) == [("warning", "float16-overflow")]
    assert np.isnan(rounded_run(text)).any()
    assert np.isfinite(rounded_run(fixed(text, CUT_DOWN))).all()


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [("bias = Cast <to = 10> (k)", "<float k = {65520}>"), ("bias = Mul (k, k)", "<float16 k = {23728}>")],
)
def test_a_number_that_may_be_meant_is_not_cut_down(nodes, constants):
    (found,) = findings(text := masked(nodes, constants))
    assert found.message.endswith("keep these nodes in float")
    assert not found.fixes
    assert np.isnan(rounded_run(text)).all()


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("bias = Cast <to = 10> (k)", "<float k = {-65519}>"),
        ("h = Cast <to = 10> (k) bias = Clip (scores, h)", "<float k = {-3.4e38}>"),
        ("f = Cast <to = 1> (scores) r = Div (f, k) bias = Cast <to = 10> (r)", "<float k = {1e9}>"),
        ("f = Cast <to = 1> (scores) r = Div (f, k) b = Mul (r, k) bias = Cast <to = 10> (b)", "<float k = {1e9}>"),
        ("b = Gather (k, i) bias = Cast <to = 10> (b)", "<float[2] k = {1, 1e9}, int64 i = {0}>"),
        ("h = Mul (k, s) bias = Cast <to = 10> (h)", "<float k = {1e9}, float s = {1e-9}>"),
        (
            "h = Cast <to = 1> (one) m = Mul (h, s) b = Mul (m, k) bias = Cast <to = 10> (b)",
            "<int64 one = {1}, float k = {1e9}, float s = {1e-9}>",
        ),
        (
            "m = Less (mask, one) b = Where (m, scores, k) bias = Mul (b, scores)",
            f"<int64 one = {{1}}, float16 k = {{{MINUS_INFINITY}}}>",
        ),
    ],
)
def test_large_numbers_that_do_no_harm(nodes, constants):
    text = masked(nodes, constants)
    assert verdicts(text) == []
    assert np.isfinite(rounded_run(text)).all()


def test_a_cast_in_a_function_of_a_model_that_never_names_float16():
    text = """<ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
    g (float x) => (float y) { h = Cast <to = 10> (x) m = lib.Mask (h) y = Cast <to = 1> (m) }
    <domain: "lib", opset_import: ["" : 21]>
    Mask (a) => (b) { k = Constant <value_float = -1e9> () h = CastLike (k, a) b = Mul (a, h) }"""
    assert verdicts(text) == [("warning", "float16-overflow")]


def gated(nodes, declared="float16[N,4] gate"):
    return f"{HEADER}g (float16[N,4] x, int64[N,4] keep) => (float16[N,4] y) <{declared}> {{ {nodes} }}"


@pytest.mark.parametrize(
    "text",
    [
        gated("gate = Cast <to = 1> (keep) y = Mul (x, gate)"),
        gated("gate = Cast <to = 1> (keep) open = Abs (gate) y = Mul (open, x)"),
        gated("gate = Cast <to = 1> (keep) b = Abs (gate) y = Mul (x, b)", "float16[N,4] gate, float16[N,4] b"),
        gated("gate = EyeLike <dtype = 1> (keep) y = Mul (x, gate)"),
    ],
)
def test_fixing_a_cast_that_a_converter_missed(text):
    feeds = {"x": np.ones((1, 4), np.float16), "keep": np.int64([[1, 0, 0, 0]])}
    with pytest.raises(RUN_FAILURES):
        run(text, **feeds)
    after = onnx_lsp.edit(text, fix=True, verify=False).text
    assert after == text.replace("= 1>", "= 10>")
    assert verdicts(after) == []
    onnx.checker.check_model(onnx.parser.parse_model(after), full_check=True)


def test_a_cast_that_the_nodes_below_agree_with_is_kept():
    text = gated("gate = Cast <to = 1> (keep) f = Cast <to = 1> (x) m = Mul (f, gate) y = Cast <to = 10> (m)")
    (found,) = findings(text)
    assert [(fix.title, fix.safe) for fix in found.fixes] == [
        ("Update the declared type of `gate`", True),
        ("Change `to` to 10, which is float16", False),
    ]


@pytest.mark.parametrize(
    "text",
    [
        """<ir_version: 10, opset_import: ["" : 21, "l" : 1]> g (float[2] x) => (float[2] y) { y = l.F (x, x) }
        <domain: "l", opset_import: ["" : 21]>
        F (a, o) => (b) <float16[2] o, float16[2] c> { c = Cast <to = 1> (a) b = Add (c, o) }""",
        f"""{HEADER}g (float[2] x, int64[2] k) => (int64[2] y, float[2] z) <int64[2] c> {{
          c = Cast <to = 1> (x) y = Add (c, k) z = Sigmoid (c) }}""",
        f"""{HEADER}g (float[2] x, float16[2] k) => (float16[2] y, float[2] z) <float16[2] c> {{
          c = Cast <to = 1> (x) y = Add (c, k) z = Relu (c) }}""",
    ],
)
def test_a_cast_is_not_changed_unasked_where_that_is_a_guess(text):
    assert "<to = 1>" in onnx_lsp.edit(text, fix=True, force=True, verify=False).text


def test_an_offset_that_the_data_may_cancel_is_no_overflow():
    text = f"""{HEADER}g (float[N] pressure) => (float16[N] y) <float offset = {{-101325}}> {{
      change = Add (pressure, offset)
      y = Cast <to = 10> (change)
    }}"""
    assert np.isfinite(run(text, pressure=np.float32([101326]))).all()
    assert verdicts(text) == []
    assert verdicts(text.replace("-101325", "-1e9")) == [("warning", "float16-overflow")]
