"""Differences that a small sample of noise cannot show, and right changes that look like them."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

from tests.support import cli

pytestmark = pytest.mark.usefixtures("in_process", "here")

HEADER = '<ir_version: 9, opset_import: ["" : 20, "ai.onnx.ml" : 3]> g '
TABLE = np.random.default_rng(0).standard_normal((1000, 8), np.float32)
TABLES = {"table": TABLE, "altered": np.r_[TABLE[:700], TABLE[:1], TABLE[701:]]}
NUMBERS = "float z = {0}, float half = {0.5}, int64 i0 = {0}, int64 i1 = {1}, int64[1] a0 = {0}, int64[1] a1 = {1}"
ROWS, IMAGE = "(float[B,16] x) => (float[B,16] y)", "(float[1,3,320,320] x) => (float[1,3,320,320] y)"
MASKED = "(float[B,S] x, int64[B,S] attention_mask) => (float[B,?] y)"
FLAGS = "(float[B,16] x) => (bool[B,16] y)"


def constant(value):
    return f"k = Constant <value = {value}> ()"


def status(signature, nodes, old, new, *words):
    """Compares two models whose nodes differ where `§` stands."""
    for name, part in (("old", old), ("new", new)):
        model = onnx.parser.parse_model(f"{HEADER}{signature} <{NUMBERS}> {{ {nodes.replace('§', part)} }}")
        read = {operand for node in model.graph.node for operand in node.input}
        model.graph.initializer.extend(from_array(array, key) for key, array in TABLES.items() if key in read)
        onnx.save(model, f"{name}.onnx")
    return cli("run", "new.onnx", "--reference", "old.onnx", *words).exit_code


WRONG = {
    "a shorter window": (
        "(float[B,S] x) => (float[B,?] y)",
        f"{constant('int64[1] {§}')} y = Slice (x, a0, k, a1)",
        *("512", "256"),
    ),
    "a narrower band": (
        "(float[S,8] x) => (float[S,S] y)",
        f"{constant('int64 {§}')} t = Transpose (x) q = MatMul (x, t) y = Trilu (q, k)",
        *("-128", "-64"),
    ),
    "a count that is rounded down": (
        "(float[S] x) => (float[?] y)",
        f"{constant('int64[1] {160}')} s = Shape (x) § y = Expand (half, n)",
        "m = Constant <value_ints = [159]> () p = Add (s, m) n = Div (p, k)",
        "q = Div (s, k) n = Max (a1, q)",
    ),
    "positions in eight bits": (
        "(float[S] x) => (float[S] y)",
        "n = Size (x) p = Range (i0, n, i1) § y = Add (x, f)",
        *("f = Cast <to = 1> (p)", "u = Cast <to = 3> (p) f = Cast <to = 1> (u)"),
    ),
    "a late row of positions": (
        "(float[S,8] x) => (float[S,8] y)",
        "n = Shape <end = 1> (x) p = Slice (§, a0, n) y = Add (x, p)",
        *TABLES,
    ),
    "one row of a table": ("(int64[B,1] x) => (float[B,8] y)", "y = GatherND (§, x)", *TABLES),
    "a lower limit on indices": (
        "(int64[B,S] x) => (float[B,S,8] y)",
        f"{constant('int64 {§}')} c = Clip (x, i0, k) y = Gather (table, c)",
        *("999", "499"),
    ),
    "padding on the left": (
        MASKED,
        "§ y = GatherElements <axis = 1> (x, last)",
        "c = Cast <to = 1> (attention_mask) last = ArgMax <axis = 1, select_last_index = 1> (c)",
        "s = ReduceSum (attention_mask, a1) last = Sub (s, a1)",
    ),
    "a norm of zeros": (
        ROWS,
        "n = ReduceL2 (x, a1) §",
        *(f"{constant('float {1e-12}')} c = Max (n, k) y = Div (x, c)", "y = Div (x, n)"),
    ),
    "NaNs in a large operand": (IMAGE, "§", "n = IsNaN (x) y = Where (n, z, x)", "y = Identity (x)"),
    "ties in a large operand": (IMAGE, "§", "y = Round (x)", "p = Add (x, half) y = Floor (p)"),
    "two labels swapped": (
        "(int64[B] x) => (float[B] y)",
        "y = ai.onnx.ml.LabelEncoder <keys_int64s = [0, 1, 2, 404, 500], values_floats = [1.0, 2.0, 3.0, §]> (x)",
        *("4.0, 5.0", "5.0, 4.0"),
    ),
}
RIGHT = {
    "a guarded Exp": (
        ROWS,
        "g = Greater (x, z) § y = Where (g, x, e)",
        *("e = Exp (x)", "m = Min (x, z) e = Exp (m)"),
    ),
    "a flag as a factor": (
        ROWS,
        "g = Greater (x, z) §",
        *("f = Cast <to = 1> (g) p = Relu (x) y = Mul (p, f)", "y = Where (g, x, z)"),
    ),
    "a threshold before the Sigmoid": (FLAGS, "§", "s = Sigmoid (x) y = Greater (s, half)", "y = Greater (x, z)"),
    "a rounded threshold before the Sigmoid": (
        FLAGS,
        "§",
        f"{constant('float {0.25}')} s = Sigmoid (x) y = Greater (s, k)",
        f"{constant('float {-1.0986123}')} y = Greater (x, k)",
    ),
    "the best scores before the Softmax": (
        "(float[B,16] x) => (float[B,1] y, int64[B,1] i)",
        "s = Softmax (x) §",
        *("y, i = TopK (s, a1)", "v, i = TopK (x, a1) y = GatherElements <axis = 1> (s, i)"),
    ),
}


@pytest.mark.parametrize("change", WRONG)
def test_a_wrong_change_does_not_agree(change):
    assert status(*WRONG[change]) == 1 + (change == "two labels swapped")


@pytest.mark.parametrize("change", RIGHT)
def test_a_right_change_agrees(change):
    assert status(*RIGHT[change]) == 0


def test_a_threshold_does_not_hide_other_arithmetic_in_float16():
    nodes = f"{constant('float16 {17920}')} r = Relu (x) y = §"  # those are the bits of 6
    assert status(ROWS.replace("float", "float16"), nodes, "Identity (r)", "Min (r, k)", "--min-snr", "40") == 1


def test_attention_on_loud_operands_is_no_reason_to_refuse_float16():
    assert (
        cli("edit", Path(__file__).parents[2] / "examples/attention.onnxtxt", "--float16", "-o", "o.onnx").exit_code
        == 0
    )


def test_a_value_that_is_read_in_both_types_is_no_reason_to_refuse_float16():
    nodes = "m = Tanh (x) s = Sigmoid (m) p = Mul (m, s) r = Relu (p) q = Sub (r, m) y = Add (q, s)"
    Path("m.onnxtxt").write_text(f"{HEADER}{ROWS} {{ {nodes} }}")
    for kept in ("s", "p", "r"):
        assert cli("edit", "m.onnxtxt", "--float16", "--keep-float", kept, "-o", "o.onnx").exit_code == 0
