"""One slip is one finding, on its own token."""

import re

import pytest

import onnx_lsp
from tests.random_text import EXAMPLES
from tests.support import HEADER, analysis, check

SOUND = [re.sub(r"# onnx-lsp.*\n", "", text) for text in EXAMPLES if "on purpose" not in text]


def test_slips_in_nodes():
    check("""
        g (float[2] x) => (float[2] y) {
          a = Add (x, x
        #             ^ syntax-error: expected `,` or `)` after this
          b = Softmax <axis = > (a)
        #                     ^ syntax-error: a value for `axis`
          c = Add (b, "half)
        #             ^ syntax-error: this quote is not closed
          d = Add (c,
        #           ^ syntax-error
          e =
        #   ^ syntax-error
          e2 = Neg (e)
          f Add (d, e2)
        #   ^^^ syntax-error: expected `,` or `=`
          g = Mul (f, 2)
        #             ^ syntax-error: a number needs a Constant node
          h = Pad <mode = edge> (g, x)
        #                 ^^^^ syntax-error: "edge"
          größe = Neg (h)
        # ^^^^^ syntax-error: needs quotes
          y = Add (h, unknown)
        #             ^ undefined-name
        }
    """)


def test_slips_in_declarations():
    check("""
        g (float32[2] a,
        #  ^^^^^^^ syntax-error: did you mean `float`?
           float[2,3 b,
        #            ^ syntax-error
           float[N + 1] c
        #          ^ syntax-error: an expression needs quotes
        ) => (float[2] y)
        <float[2] k = {1, 2, float[1] m = {3},
        #             ^ syntax-error: not closed
         float[2] n = {1 2}>
        #                ^ tensor-literal: expected `,`
        {
          y = Sum (a, b, c, k, m, n)
        }
    """)


def test_a_slip_in_a_body_stays_there():
    check("""
        g (bool c, float[2] x) => (float[2] z) {
          y = If (c) <
            then_branch = a () => (p) {
              p = Neg (x
        #              ^ syntax-error
            },
            else_branch = b () => (q) { q = Abs (w) }
        #                                        ^ undefined-name
          >
          z = Relu (y)
        }
    """)


def test_an_unclosed_body_does_not_swallow_the_graph():
    check("""
        g (bool c, float[2] x) => (float[2] z) {
          y = If (c) <then_branch = a () => (p) {
        #                                       ^ syntax-error: not closed
          z = Add (y, w)
        #             ^ undefined-name
        }
    """)


def test_a_string_may_run_over_lines():
    snapshot = check('g () => (string y) { y = Constant <value_string = "one\ntwo"> () }')
    assert snapshot.tree.main.nodes[0].operation.attributes[0].values == ("one\ntwo",)


@pytest.mark.parametrize("text", SOUND, ids=range(len(SOUND)))
def test_deleting_any_one_mark_gives_one_finding(text):
    marks = [match.start() for match in re.finditer(r'[()\[\]{}<>,=":]', text)]
    for at in marks:
        snapshot = analysis(text[:at] + text[at + 1 :])
        errors = [finding for finding in snapshot.findings if finding.severity == "error"]
        assert len(errors) == 1 or not snapshot.tree.has_errors, snapshot.text


def test_old_mac_line_ends_are_named_where_they_matter():
    lines = ["g (float x) => (float y) {", "y = Neg (x)", "}"]
    assert not analysis("\r".join(lines)).findings
    (finding,) = analysis("\r# a note\r".join(lines)).findings
    assert "CR alone" in finding.message


@pytest.mark.parametrize("first", ["y Relu (x)", "y, k Split (x)", "y Softmax <axis = 1> (x)", "y: Relu (x)"])
def test_a_slip_in_the_first_of_bare_nodes_is_one_finding(first):
    found = onnx_lsp.check(f"{first}\nz = Neg (y)\nu = Add (z, x)")
    assert [(one.code, one.line) for one in found] == [("syntax-error", 1)]


def test_a_comma_between_nodes_is_blamed():
    check("""
        y = Relu (x),
        #           ^ wrong-arity: a comma between nodes
        z = Neg (y)
    """)


@pytest.mark.parametrize("stray", ["My model:", ">>> print(text)", "```onnx", "\x1b[32m# green\x1b[0m", "one\ntwo"])
def test_stray_text_above_the_header_is_one_finding(stray):
    model = "g (float[2] x) => (float[2] y) <float w = {1}> {\n  y = Add (x, w)\n}"
    shapes = onnx_lsp.infer_shapes(f"{stray}\n{HEADER}{model}")
    assert [(one.code, one.line) for one in shapes.diagnostics] == [("syntax-error", 1)]
    assert shapes.shape("y") == (2,)
