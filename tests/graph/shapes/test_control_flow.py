"""If, Loop, Scan and SequenceMap."""

import pytest

import onnx_lsp
from tests.support import HEADER, analysis, check, types


def loop(carried, given, nodes="o = Concat <axis = 0> (s, x)", size="2", turns=3):
    return f"""{HEADER}g (float[{size}] x, float[3] w) => (float[?] y) <int64 n = {{{turns}}}> {{
      y = Loop (n, "", x) <body = b (int64 i, bool c, {carried} s) => (bool c, {given} o) {{ {nodes} }}>
    }}"""


@pytest.mark.parametrize(("size", "carried", "given"), [("2", "float[2]", "float[4]"), ("N", "float[N]", "float[N]")])
def test_a_growing_value_does_not_take_the_shape_declared_for_one_turn(size, carried, given):
    snapshot = analysis(loop(carried, given, size=size))
    assert snapshot.inference.main.fact("y").declaration() == "float[?]"
    assert "loop-state" in [finding.code for finding in snapshot.findings]


def test_a_loop_that_runs_gives_its_bodys_result():
    assert types(loop("float[?]", "float[?]", "o = Relu (w)"))["y"] == "float[3]"


def test_a_loop_of_no_turns_gives_its_operands_and_needs_nothing_of_them():
    snapshot = check(loop("float[?]", "float[?]", "o = Add (s, w)", turns=0))
    assert str(snapshot.inference.main.fact("y")) == "float[2]"


def test_a_loop_that_runs_passes_on_its_conditions():
    nodes = "d = MatMul (s, w) o = Add (s, d)"
    assert onnx_lsp.infer_shapes(loop("float[?]", "float[?]", nodes, size="N")).conditions == ["N == 3"]
    assert onnx_lsp.infer_shapes(loop("float[?]", "float[?]", nodes, size="N", turns=0)).conditions == []


def test_a_branch_for_later_turns_is_not_held_to_the_first():
    check("""
        g (float[3] x, int64 n) => (float[?] y) <float[0] empty = {}, int64 zero = {0}> {
          y = Loop (n, "", empty) <body = b (int64 i, bool c, float[?] s) => (bool c, float[?] o) {
            first = Equal (i, zero)
            o = If (first) <then_branch = t () => (p) { p = Relu (x) }, else_branch = e () => (q) { q = Add (s, x) }>
          }>
        }
    """)


def test_a_fault_of_the_first_turn_is_an_error():
    assert [d.code for d in onnx_lsp.check(loop("float[?]", "float[?]", "o = Add (s, w)"))] == ["shape-mismatch"]


def test_onnxruntime_needs_the_shapes_of_a_loops_counters():
    check("""
        g (float[3] x, int64 n, bool go) => (float[3] y) {
          y = Loop (n, go, x) <body = b (i, c, s) => (c, o) { o = Relu (s) }>
        #                      ^^^^ beyond-spec: `int64 i`
        }
    """)


def test_faults_of_scan():
    check("""
        g (float[2] x, float[N,2] q) => (float[?] a, float[?] b, float[?] c) {
          a = Scan (x, q) <num_scan_inputs = 1, body = b (s, e) => (o) { o = Concat <axis = 0> (s, e) }>
        #                                       ^^^^ shape-mismatch: must keep its shape
          b = Scan (x, q) <num_scan_inputs = 1, body = b (s, float[3] e) => (o) { o = Add (s, e) }>
        #                                                    ^^^^^^^^ declared-type
          c = Scan (x, q) <scan_input_directions = [2], num_scan_inputs = 1, body = b (s, e) => (o) { o = Add (s, e) }>
        #                                          ^^^ attribute-value
        }
    """)


def test_scan_passes_on_its_conditions():
    shapes = onnx_lsp.infer_shapes("""
        g (float[4] x, float[N,M] q) => (float[4] y) {
          y = Scan (x, q) <num_scan_inputs = 1, body = b (s, e) => (o) { d = MatMul (s, e) o = Add (s, d) }>
        }
    """)
    assert shapes.conditions == ["M == 4"]


def test_a_name_on_a_bodys_input_is_no_size_outside():
    inferred = types("""
        g (float[N] x, float[M] w) => (float[?] y) {
          both = SequenceConstruct (x, w)
          mapped = SequenceMap (both) <body = b (float[K] s) => (o) { o = Relu (s) }>
          y = ConcatFromSequence <axis = 0> (mapped)
        }
    """)
    assert inferred["y"] == "float[?]"
