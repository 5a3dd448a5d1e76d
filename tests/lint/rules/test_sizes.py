"""Declared types, and what the nodes demand of the dimensions."""

import onnx

from tests.support import analysis, check


def test_unrelated_stale_declarations_are_apart():
    check("""
        g (float[2] x, float[2] z) => (a, b, c) <
          float[3] a,
        # ^^^^^^^^ declared-type: declared float[3], but it is float[2]
          float[4] b,
        # ^^^^^^^^ declared-type
          float[3] c
        # ^^^^^^^^ declared-type
        > {
          a = Abs (x)
          b = Neg (x)
          c = Neg (z)
        }
    """)


def test_a_right_declaration_parts_two_wrong_ones():
    check("""
        g (float[2] x) => (float[4] c) <float[3] a, float[2] b> {
        #                  ^ declared-type
        #                               ^ declared-type
          a = Abs (x)
          b = Neg (a)
          c = Exp (b)
        }
    """)


def test_a_change_to_several_inputs_is_one_cause():
    check("""
        g (float[5] x, float[5] z) => (float[8] y) <float[4] a, float[4] b> {
        #                                           ^ declared-type: 2 more declarations are stale
          a = Abs (x)
          b = Neg (z)
          y = Concat <axis = 0> (a, b)
        }
    """)


def test_a_default_that_does_not_fit_its_input():
    check("""
        g (float[3] x) => (x) <float[2] x = {1, 2}> {}
        #  ^^^^^^^^ declared-type
    """)


def test_a_name_for_another_size():
    check("""
        g (float[N] x) => (float[N] y) { y = Concat <axis = 0> (x, x) }
        #                  ^^^^^^^^ declared-dimension: only if N is 0
    """)


def test_a_name_that_the_inputs_lost():
    check("""
        g (float[M] x) => (y) <float[N] a, float[N] b> { a = Abs (x) b = Neg (a) y = Exp (b) }
        #                            ^ stale-dimension: this size is M
    """)
    check("g (float[M] x) => (y) <int64[1,K] a, int64[1,K] b> { a = NonZero (x) b = Neg (a) y = Abs (b) }")


def test_forced_sizes():
    check("""
        g (float[N] x, float[M] z, float[3] a, float[4] b) => (p, q, r) {
        #        ^ fixed-dimension: must be 3
          p = MatMul (x, a)
          q = MatMul (z, a)
          r = MatMul (z, b)
          #   ^^^^^^ impossible-size
        }
    """)


def test_a_loop_is_not_held_to_its_declared_trip_count():
    text = """
        <ir_version: 10, opset_import: ["" : 21]>
        g (float[1] x) => (float[10,1] y) <int64 turns = {3}, bool go = {1}> {
          stacked = Loop (turns, go) <
            body = b (int64 i, bool c) => (bool d, float[1] e) { d = Identity (c) e = Neg (x) }
          >
          y = Identity (stacked)
        }
    """
    onnx.checker.check_model(onnx.parser.parse_model(text), full_check=True)
    assert [(f.code, f.severity) for f in analysis(text).findings] == [("declared-type", "warning")]
    assert [f.severity for f in analysis(text.replace("float[10,1] y", "double[3,1] y")).findings] == ["error"]


def test_a_second_declaration_of_an_input_does_not_stop_a_run():
    text = '<ir_version: 10, opset_import: ["" : 21]> g (float[2] x) => (float[2] y) <float[3] x> { y = Neg (x) }'
    onnx.checker.check_model(onnx.parser.parse_model(text), full_check=True)
    assert [(f.code, f.severity) for f in analysis(text).findings] == [("declared-type", "warning")]
