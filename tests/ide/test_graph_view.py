import random

import pytest
from lsprotocol import types as lsp

from onnx_lsp.ide.graph_view.boxes import graph_at
from onnx_lsp.ide.graph_view.levels import Levels
from onnx_lsp.ide.graph_view.overview import overview
from onnx_lsp.ide.view import View
from tests.support import HEADER, analysis, cursor

BRANCHING = """
g (bool c, float[2] x) => (float[2] z) {
  t = Abs (x)
  z = If (c) <
    then_branch = yes () => (float[2] a) { a = Add (t, x) },
    else_branch = no () => (float[2] b) { b = Twice (t) }>
}
<domain: "", opset_import: ["" : 21]>
Twice (v) => (w) { w = Add (v, v) }
"""


def picture(view, position, size=60):
    """Returns the overview at a position, with the boxes and edges of its outermost level."""
    levels = Levels(view, graph_at(view, offset := view.offset(position)), size, has_short_names=False)
    result = overview(levels, [], offset)
    return result | result["levels"]["root"] | {"focus": next(iter(result["focus"]), None)}


def drawn(text, size=60):
    snapshot, offset = cursor(text)
    view = View(snapshot)
    return picture(view, view.position(offset), size)


def boxes(result):
    return {box["name"]: box for box in result["boxes"] if box["kind"] != "output"}


def edges(result):
    titles = {box["id"]: box["title"] for box in result["boxes"]}
    return {(titles[edge["source"]], titles[edge["target"]], edge["type"]) for edge in result["edges"]}


def focus(result):
    return next((box["title"] for box in result["boxes"] if box["id"] == result["focus"]), None)


def test_a_small_graph_is_whole_with_types_on_its_edges():
    result = drawn(
        "g (float[N,3] x, bool idle) => (float[3,N] y) {\n t = Relu (x)\n $0y = Transpose <perm = [1, 0]> (t)\n}"
    )
    assert edges(result) == {
        ("x", "Relu", "float[N,3]"),
        ("Relu", "Transpose", "float[N,3]"),
        ("Transpose", "y", "float[3,N]"),
    }
    assert (focus(result), result["total"]) == ("Transpose", 2)
    assert [row["text"] for row in boxes(result)["y"]["rows"]] == ["perm = [1, 0]"]
    assert boxes(result)["y"]["range"] == lsp.Range(lsp.Position(2, 5), lsp.Position(2, 14))
    assert boxes(result)["idle"]["kind"] == "input"


def test_an_edge_shows_a_shape_that_the_model_computes():
    assert ("Shape", "y", "int64[2] {N, 3}") in edges(drawn("$0g (float[N,3] x) => (int64[2] y) { y = Shape (x) }"))


def test_constants_are_rows_of_their_readers():
    result = drawn("""
        g (float[6] x) => (float[2,3] y, int64 n) <float[8] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
          $0shape = Constant <value = int64[2] {2, 3}> ()
          n = Constant <value_int = 1> ()
          y = Reshape (x, shape)
          z = Neg (w)
        }""")
    assert set(boxes(result)) == {"x", "n", "y", "z"}
    assert [row["text"] for name in "yz" for row in boxes(result)[name]["rows"]] == ["int64[2] {2, 3}", "float[8] w"]
    assert focus(result) == "Reshape"


@pytest.mark.parametrize(
    ("before", "expected"),
    [("x)", "x"), ("y)", "y"), ("k =", "Add"), ("  t =", "Abs"), ("t, k", "Add"), ("# note", None), ("<ir", None)],
)
def test_the_focus_is_what_the_cursor_is_on(before, expected):
    text = HEADER + "g (float x) => (float y) <float k = {1}> {\n  t = Abs (x)\n  # note\n  y = Add (t, k)\n}"
    assert focus(drawn(text.replace(before, "$0" + before, 1))) == expected


def test_findings_colour_their_boxes():
    result = drawn("""
        g (float[2] x, float[3] z) => (float[2] y) <float[5] t> {
          $0t = Abs (x)
          unused = Neg (x)
          y = Add (x, z)
        }""")
    assert {name: box["status"] for name, box in boxes(result).items() if box["status"]} == {"t": "error", "y": "error"}
    assert "float[3]" in boxes(result)["y"]["messages"][0]


def test_a_difference_from_the_reference_has_its_own_status(tmp_path):
    text = HEADER + "g (float[2] x) => (float[2] y) {\n t = Abs (x)\n y = Neg (t)\n}"
    (tmp_path / "other.onnxtxt").write_text(text.replace("Abs", "Relu"))
    view = View(analysis(f'# onnx-lsp: reference = "other.onnxtxt"\n{text}', tmp_path / "model.onnxtxt"))
    statuses = {name: box["status"] for name, box in boxes(picture(view, lsp.Position(0, 0))).items()}
    assert statuses == {"x": None, "t": "difference", "y": None}


def test_rows_lead_into_bodies_and_functions_and_the_path_leads_out():
    view = View(analysis(BRANCHING))
    outer = picture(view, lsp.Position(0, 0))
    assert ("Abs", "If", "float[2]") in edges(outer)
    rows = {row["text"]: row for row in boxes(outer)["z"]["rows"] if row["opens"]}
    body = picture(view, rows["else_branch"]["position"])
    assert [step["name"] for step in body["path"]] == ["g", "If else_branch"]
    assert boxes(body)["t"]["kind"] == "outer"
    assert focus(picture(view, body["path"][0]["position"])) == "If"
    function = picture(view, boxes(body)["b"]["rows"][0]["position"])
    assert [step["name"] for step in function["path"]] == ["g", "Twice"]


def test_every_place_in_damaged_text_gives_a_consistent_picture():
    choose = random.Random(7)
    whole = BRANCHING.replace("t = Abs (x)", "k = Constant <value_float = 1.0> (k)\n t = Add (x, k)\n t = Neg (z)")
    for _ in range(300):
        start = choose.randrange(len(whole))
        view = View(analysis(whole[:start] + whole[start + choose.randrange(25) :]))
        result = picture(view, view.position(choose.randrange(len(view.snapshot.text))), 60)
        identities = {box["id"] for box in result["boxes"]}
        assert {end for edge in result["edges"] for end in (edge["source"], edge["target"])} <= identities
        assert result["focus"] in {None, *identities}
