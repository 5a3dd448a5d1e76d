"""Faults of single turns of a Loop, and of bodies that never run."""

import numpy as np
import onnx
import pytest

from onnx_lsp.lint.analysis.snapshot import analyze
from onnx_lsp.text.syntax.text import Edit, Span
from tests.lint.rules.running import RUN_FAILURES, case, findings, fixed, run, verdicts
from tests.support import HEADER, analysis

GROWING = case("warn_loop_state_declared_fixed")
OPEN = "Leave the sizes open that do not hold on every turn"
X = np.float32([1, 2])


def test_the_message_names_the_turn():
    (found,) = findings(GROWING)
    assert found.message.startswith("`state` is declared int32[1], but on turn 2 it is int32[2]")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"int32[1] state": "int32[?] state"},
        {"int32[2] longer": "int32[?] longer"},
        {"int32[1] x": "int32[N] x"},
        {"int32[1] x": "int32[?] x"},
        {
            "int32[1] state": "int32[?] state",
            "int32[2] longer) {": "int32[?] longer) <int32[2] copy> {",
            "length = Shape (longer)": "copy = Neg (longer) length = Shape (copy)",
        },
    ],
)
def test_a_default_session_believes_the_first_turns_sizes(changes):
    text, x = GROWING, np.int32([1])
    for old, new in changes.items():
        text = text.replace(old, new)
    assert verdicts(text) == [("warning", "loop-state")]
    assert (len(run(text, x=x)), len(run(text, optimised=True, x=x))) == (6, 1001)
    assert len(run(fixed(text, OPEN), optimised=True, x=x)) == 6


def test_a_single_turn_keeps_to_its_declarations():
    assert verdicts(GROWING.replace("{1000}", "{1}")) == []
    assert verdicts(GROWING.replace("wanted = {6}", "wanted = {2}")) == []


def loop(nodes, turns="int64 n = {3},", given="", state="float[?]", declared=""):
    return f"""{HEADER}g (float[2] x{given}) => (float[?] y) <{turns} float[3] table = {{1, 2, 3}}> {{
      y = Loop (n, "", x) <body = b (int64 i, bool c, {state} s) => (bool d, float[?] o) {declared} {{
        d = Identity (c)
        {nodes}
      }}>
    }}"""


DOUBLING = "a = Add (s, x) o = Concat <axis = 0> (a, a)"
INDEXING = "a = Gather (table, i) o = Add (s, a)"


@pytest.mark.parametrize(
    ("nodes", "turn"),
    [
        (DOUBLING, 2),
        ("k = Constant <value_ints = [1]> () e = Shape (s) o = Slice (s, k, e) z = Sub (i, i) a = Gather (s, z)", 3),
        (INDEXING, 4),
    ],
)
def test_a_fault_of_a_later_turn(nodes, turn):
    text, shorter = (loop(nodes, f"int64 n = {{{count}}},") for count in (turn, turn - 1))
    (found,) = findings(text)
    assert (found.severity, found.code) == ("error", "failing-turn")
    assert found.message.startswith(f"on turn {turn} of the Loop, ")
    with pytest.raises(RUN_FAILURES):
        run(text, x=X)
    assert verdicts(shorter) == []
    run(shorter, x=X)


def test_a_loop_that_may_end_before_the_fault_runs():
    text = loop(DOUBLING, "", ", int64 n")
    assert verdicts(text) == [("warning", "failing-turn")]
    assert len(run(text, x=X, n=np.array(1))) == 4
    leaves = loop(INDEXING, "int64 n = {9}, int64 two = {2},").replace("Identity (c)", "Less (i, two)")
    assert verdicts(leaves) == []
    run(leaves, x=X)


def test_a_fault_beside_a_stale_declaration():
    assert verdicts(loop(DOUBLING, state="float[2]")) == [("warning", "loop-state"), ("error", "failing-turn")]


def test_a_size_that_only_a_declaration_gives_makes_no_error():
    hidden = "e = Shape (s) f = Cast <to = 1> (e) g = Exp (f) h = Log (g) k = Round (h) t = Cast <to = 7> (k)"
    text = loop(f"{hidden} r = ConstantOfShape (t) {DOUBLING.replace('(s, x)', '(s, r)')}", declared="<float[2] r>")
    assert verdicts(text) == [("warning", "failing-turn")]
    assert len(run(text, x=X)) == 16


def test_nor_does_a_state_that_took_its_size_from_one():
    text = f"""{HEADER}g (float[2] x) => (float[?] y, float[?] z) <int64 n = {{3}}> {{
      y, z = Loop (n, "", x, x) <body = b (int64 i, bool c, float[?] s, float[?] u)
          => (bool d, float[?] o, float[4] v) {{
        d = Identity (c)
        a = Add (s, u)
        o = Concat <axis = 0> (s, s)
        e = Shape (o) f = Cast <to = 1> (e) g = Exp (f) h = Log (g) k = Round (h) t = Cast <to = 7> (k)
        v = ConstantOfShape (t)
      }}>
    }}"""
    assert len(run(text, x=X)) == 16
    assert "error" not in dict(verdicts(text))


def test_a_call_that_fails_on_the_second_turn():
    text = loop(DOUBLING.replace("Add", "lib.Plus")).replace("21]", '21, "lib" : 1]')
    text += '<domain: "lib", opset_import: ["" : 21]> Plus (a, b) => (c) { c = Add (a, b) }'
    assert [found.message for found in findings(text)] == ["on turn 2 of the Loop, the call of `lib.Plus` fails"]


def dead(nodes, condition=0):
    return f"""<ir_version: 10, opset_import: ["" : 21, "lib" : 1]>
    g (float[2] x) => (float[?] y) <bool go = {{{condition}}}> {{
      y = If (go) <
        then_branch = a () => (float[] t)
          <float[3] k = {{1, 2, 3}}, float[2] two = {{1, 2}}, int64[1] i = {{7}}, float[1,2,1] image = {{1, 2}},
           float[1,1,1] w = {{1}}, bool yes = {{1}}> {{ {nodes} }},
        else_branch = b () => (float[] e) {{ e = Neg (x) }}
      >
    }}
    <domain: "lib", opset_import: ["" : 21]> Pick (a, b) => (c) {{ c = Gather (a, b) }}"""


@pytest.mark.parametrize(
    "nodes",
    [
        "t = Gather (k, i)",
        "t = Reshape (k, i)",
        "t = Conv (image, w)",
        "t = lib.Pick (k, i)",
        "t = If (yes) <then_branch = c () => (p) { p = Gather (k, i) }, else_branch = d () => (q) { q = Neg (k) }>",
    ],
)
def test_a_fault_among_the_constants_of_a_branch_that_is_never_taken(nodes):
    onnx.checker.check_model(onnx.parser.parse_model(dead(nodes)), full_check=True)
    assert list(run(dead(nodes), optimised=True, x=X)) == [-1, -2]
    assert [severity for severity, _ in verdicts(dead(nodes)) if severity == "error"] == []
    assert "error" in dict(verdicts(dead(nodes, 1)))


@pytest.mark.parametrize(
    "nodes", ["t = Add (k, two)", "t = Softmax <axis = 3> (k)", "t = Add (k, i)", "t, u = TopK (k, i)"]
)
def test_what_keeps_the_model_from_loading_stays_an_error(nodes):
    with pytest.raises(RUN_FAILURES):
        run(dead(nodes), x=X)
    assert "error" in dict(verdicts(dead(nodes)))


@pytest.mark.parametrize(
    ("text", "old", "values"), [(dead("t = Gather (k, i)"), "go = {0", "101"), (loop(INDEXING), "n = {3", "4034")]
)
def test_findings_follow_edits(text, old, values):
    snapshot, at = analysis(text), text.index(old) + len(old) - 1
    for value in values:
        snapshot = analyze(snapshot.source.edited([Edit(Span(at, at + 1), value)]), snapshot.host, snapshot)
        assert [f.message for f in snapshot.findings] == [f.message for f in analysis(snapshot.text).findings]


def test_leaving_a_size_open_is_not_done_unasked():
    (finding,) = findings(case("warn_loop_state_declared_fixed"))
    assert [fix.safe for fix in finding.fixes] == [False]
