"""Names, headers, declarations, attributes and functions."""

import onnx
import pytest

from tests.lint.rules.running import verdicts
from tests.support import analysis, check


def test_undefined_and_late_names():
    check("""
        g (float[2] image) => (float[2] y, float[2] zed) <float[2] ghost> {
        #                                           ^^^ undefined-name: no node computes the output `zed`
          a = Relu (imag)
          #         ^^^^ undefined-name: did you mean `image`?
          b = Add (c, b)
          #        ^ used-before-definition: only later, on line 8
          #           ^ used-before-definition: own result
          c = Neg (ghost)
          #        ^ undefined-name: a declared type, but no values
          y = Sum (a, b, c)
        }
    """)


def test_names_in_bodies():
    check("""
        g (bool c) => (bool y) {
          y = If (c) <
            then_branch = a () => (bool c) { },
            #                           ^ undefined-name: Identity
            else_branch = b () => (bool r) { c = Not (late) r = Not (c) }>
            #                                ^ duplicate-name: line 1
            #                                         ^ used-before-definition
          late = Not (c)
        }
    """)


def test_repeated_names():
    check("""
        g (float x, float x) => (float y) <float w = {1}, float w = {2}> {
        #                 ^ duplicate-name
        #                                                       ^ duplicate-name
          [n] y = Add (x, w)
          [n] y = Neg (x)
        #  ^ duplicate-label
        #     ^ duplicate-name
        }
    """)


def test_free_names_of_bare_nodes_are_inputs():
    check("y = Add (a, b)")


def test_unused_values():
    check(
        """
        g (float x, float z) => (float y) <float w = {1}> {
        #                 ^ unused-value: the input `z`
        #                                        ^ unused-value: the initializer `w`
          y, mask = Dropout (x)
          #  ^^^^ unused-value
        }
        """,
        hints=True,
    )


def test_headers():
    check("""
        <ir_version: 99, opset_import: ["" : 21, "ai.onnx" : 20, "ai.onnx.ml" : 99],
        #            ^^ unknown-version
        #                                        ^ repeated-entry
        #                                                                       ^^ unknown-version
         metadata_props: ["k" : "1", "k" : "2"]>
        #                            ^^^ invalid-header: twice
        g (float x) => (float x) {}
    """)


def test_interface():
    check("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (x, float[] u, float[-1] n, seq() s) => (float[?] n) {}
        #  ^ missing-type
        #     ^^^^^^^ unknown-rank
        #                      ^^ negative-dimension
        #                             ^^^^^ missing-type
    """)


def test_imports_are_reported_once_for_each_header():
    check("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (float x) => (float y) {
          t = lib.F (x)
          #   ^^^^^ missing-import: the model does not import the domain `lib`
          y = lib.F (t)
        }
        <domain: "lib">
        F (a) => (b) { b = Abs (a) }
        #                  ^^^ missing-import: the function `F`
    """)


def test_functions():
    check("""
        <ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
        g (float[2] x) => (float[2] y) { y = lib.G <k = 1> (x) }
        <domain: "lib", opset_import: ["" : 21]>
        G <k> (a) => (b) { b = Softmax <axis: int = @kk> (a) }
        #                                           ^^^ undefined-reference: did you mean `k`?
        <domain: "lib", opset_import: ["lib" : 1]>
         A (a) => (b) { b = lib.B (a) }
        #^ recursive-function: through `lib.B`
        <domain: "lib", opset_import: ["lib" : 1]>
        B (a) => (b) { b = lib.A (a) }
    """)


def test_a_fault_that_only_a_call_brings_out_has_no_fix():
    snapshot = check("""
        <ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
        g (float x, int64 n) => (float y) { y = lib.F (x, n) }
        #                                       ^^^^^ call-fails
        <domain: "lib", opset_import: ["" : 21]>
        F (a, b) => (c) { c = Add (a, b) }
        #                             ^ type-mismatch
    """)
    assert not any(finding.fixes for finding in snapshot.findings)


def test_tensors():
    check("""
        g () => (a, b, c, d, e) <
          float[2] a = {1, 2, 3},
          #            ^^^^^^^^^ tensor-size: needs 2 values, but has 3
          int8[1] b = {300},
          #            ^^^ wrapped-value: becomes 44
          float16[1] c = {0.5},
          #               ^^^ tensor-literal: bit patterns
          float16[2] d = {1, 2},
          #               ^ float-bits
          float[2] e = ["location": "w.bin", "length": "4"]
          #                                            ^^^ external-data: takes 8 bytes
        > {}
    """)


def test_what_onnx_parser_misreads():
    check(r"""
        g () => (y) {  // first
        #              ^^ slash-comment
          y = my.Op <s = "a\nb", t: tensors = [float {1}]> ()  // second
          #                ^^ string-escape
          #                      ^ dropped-list
        }
    """)


def test_a_reference_to_no_attribute_is_an_error_where_the_checker_refuses_it():
    header, node = '<ir_version: 10, opset_import: ["" : 21]>', "y = LeakyRelu <alpha: float = @slop> (x)"
    outside = f"{header} g (float x) => (float y) {{ {node} }}"
    inside = outside.replace(node, "y = Neg (x)")
    inside += f'<domain: "l", opset_import: ["" : 21]> F <slope> (x) => (y) {{ {node} }}'
    onnx.checker.check_model(onnx.parser.parse_model(outside), full_check=True)
    assert verdicts(outside) == [("warning", "undefined-reference")]
    with pytest.raises(onnx.checker.ValidationError, match="slop"):
        onnx.checker.check_model(onnx.parser.parse_model(inside))
    assert verdicts(inside) == [("error", "undefined-reference")]


def test_a_value_from_inside_a_branch():
    check("""
        g (bool c, float[3] x) => (float[3] y, float[3] probe, float[3] z) {
        #                                               ^^^^^ undefined-name: line 5, inside `then_branch` of the If
          y = If (c) <
            then_branch = a () => (float[3] t) {
              probe = Exp (x)
              t = Neg (probe)
            },
            else_branch = b () => (float[3] e) { e = Abs (probe) }
            #                                             ^^^^^ undefined-name: is not visible outside it
          >
          z = Neg (t)
          #        ^ undefined-name: inside `then_branch`
        }
    """)


def test_a_file_that_declares_custom_operators_has_no_error():
    declared = '<domain: "acme", opset_import: ["" : 21]>\nProject (float[N,K] x, float[K,M] w) => (float[N,M] y) {}'
    assert [finding.code for finding in analysis(declared).findings if finding.severity != "hint"] == []
    untyped = declared.replace("float[N,M] y", "y")
    assert "undefined-name" in [finding.code for finding in analysis(untyped).findings]
