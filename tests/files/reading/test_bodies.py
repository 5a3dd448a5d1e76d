"""The bodies of If, Loop and Scan in `info`, `show` and the editor."""

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.ide.code_lens import code_lenses
from onnx_lsp.ide.graph_view.levels import Levels, Subject
from onnx_lsp.ide.graph_view.overview import overview
from onnx_lsp.ide.outline import outline
from onnx_lsp.ide.view import View
from tests.support import HEADER, analysis, cli


def ones(rows, columns, name=""):
    return f"float[{rows},{columns}] {name}{' = ' * bool(name)}{{{', '.join('1' * rows * columns)}}}"


def branch(rate, width):
    return f"""b{rate} () => (float[?,1] y{rate}) {{
      up{rate} = Constant <value = {ones(8, width)}> ()
      down{rate} = Constant <value = {ones(width, 1)}> ()
      ["/{rate}/encoder/MatMul"] h{rate} = MatMul (x, up{rate})
      ["/{rate}/decoder/MatMul"] y{rate} = MatMul (h{rate}, down{rate})
    }}"""


DETECTOR = f"""{HEADER}detector (float[?,8] x, int64 rate) => (float[?,1] y) <int64 high = {{16000}}> {{
  is_high = Equal (rate, high)
  y = If <then_branch = {branch("16k", 20)}, else_branch = {branch("8k", 10)}> (is_high)
}}"""


def recurrent(node):
    return f"""{HEADER}g (float[T,1,4] x, float[1,4] start, bool flag) => (float[1,4] last)
    <{ones(4, 4, "w")}, int64 zero = {{0}}, int64 one = {{1}}, bool yes = {{1}}> {{
      sizes = Shape (x)  n = Gather (sizes, zero)  any = Less (zero, n)
      {node}
    }}"""


def looping(operands, condition):
    return recurrent(f"""last = Loop ({operands}, start) <body = b (int64 i, bool c, float[1,4] h)
      => (bool more, float[1,4] next) {{ next = MatMul (h, w)  j = Add (i, one)  more = {condition} }}>""")


def test_a_network_inside_an_if_is_counted_and_costs_its_dearer_branch():
    info = onnx_lsp.info(DETECTOR)
    assert (info.nodes, info.operators["MatMul"], info.parameters, info.weight_bytes["float"]) == (10, 4, 270, 1080)
    assert (info.multiply_adds, info.is_complete) == ('180 * "x:0"', True)
    assert info.peak_memory == '116 * "x:0" + 1'  # x, h16k and y16k, and the condition
    assert [(each.name, each.nodes, each.parameters, each.multiply_adds) for each in info.blocks] == [
        ("if.then/16k", 4, 180, '180 * "x:0"'),
        ("if.else/8k", 4, 90, '90 * "x:0"'),
    ]
    assert [each.name for each in info.blocks[0].blocks] == ["encoder", "decoder"]


def test_a_branch_that_is_never_taken_costs_nothing():
    info = onnx_lsp.info(DETECTOR.replace("Equal (rate, high)", "Less (high, high)"))
    assert [info.multiply_adds, *(each.multiply_adds for each in info.blocks)] == ['90 * "x:0"', 0, '90 * "x:0"']


@pytest.mark.parametrize(
    ("text", "work", "is_complete"),
    [
        (looping('n, ""', "Identity (c)"), "16 * T", True),
        (looping('"", any', "Less (j, n)"), "16 * T", True),
        (looping("zero, yes", "Identity (c)"), 0, True),
        (looping("n, yes", "Identity (flag)"), 16, False),
        (
            recurrent("""last = Scan (start, x) <num_scan_inputs = 1, body = b (float[1,4] h, float[1,4] row)
              => (float[1,4] next) { sum = Add (h, row)  next = MatMul (sum, w) }>"""),
            "16 * T",
            True,
        ),
    ],
)
def test_a_loop_costs_its_turns_times_its_body(text, work, is_complete):
    info = onnx_lsp.info(text)
    (body,) = info.blocks
    assert (info.multiply_adds, body.multiply_adds, body.parameters, info.is_complete) == (work, work, 16, is_complete)


def test_the_text_of_info_and_of_show_lists_the_branches(tmp_path):
    onnx.save(onnx.parser.parse_model(DETECTOR), path := tmp_path / "m.onnx")
    told = cli("info", path).stdout
    assert ("10 nodes (8 in bodies)" in told, "180 * x:0" in told, "at least" in told) == (True, True, False)
    rows = [line.split()[1:] for line in cli("show", path).stdout.splitlines()[:7]]
    assert [row for row in rows if row[0].startswith("if")] == [["if.then/16k", "180"], ["if.else/8k", "90"]]


def test_a_profile_times_the_branch_that_ran():
    sample = {"x": np.ones((4096, 8), np.float32), "rate": np.array(8000)}
    high, low = onnx_lsp.info(DETECTOR, profile=True, sample=sample).blocks
    assert high.seconds == 0 < low.blocks[0].seconds <= low.seconds


def test_the_editor_agrees(monkeypatch):
    view = View(analysis(DETECTOR))
    assert code_lenses(view)[-1].command.title == "10 nodes · 270 parameters · 180 * x:0 multiply-adds"
    seen = overview(Levels(Subject(view), view.snapshot.model.main), None)
    assert (seen["total"], seen["cost"]) == (10, "multiply-adds")
    monkeypatch.setattr(type(view.client), "capability", lambda *_: True)
    assert outline(view)[0].detail == "10 nodes"
