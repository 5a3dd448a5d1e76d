import random

import pytest
from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.ide.graph_view.picture import picture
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


def chain(length, at, line="v{next} = Relu (v{index})"):
    lines = [line.format(index=index, next=index + 1) for index in range(length)]
    lines[at] = "$0" + lines[at]
    return f"g (float[N] v0) => (float[N] v{length}) {{\n" + "\n".join(lines) + "\n}"


def test_a_small_graph_is_whole_with_types_on_its_edges():
    result = drawn(
        "g (float[N,3] x, bool idle) => (float[3,N] y) {\n t = Relu (x)\n $0y = Transpose <perm = [1, 0]> (t)\n}"
    )
    assert edges(result) == {
        ("x", "Relu", "float[N,3]"),
        ("Relu", "Transpose", "float[N,3]"),
        ("Transpose", "y", "float[3,N]"),
    }
    assert (focus(result), result["partial"], result["total"]) == ("Transpose", False, 2)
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


def test_a_large_graph_shows_the_nodes_around_the_cursor():
    result = drawn(chain(5_000, at=2_500), size=11)
    assert list(boxes(result)) == [f"v{index}" for index in range(2_496, 2_507)]
    cut = {name: (box["hiddenBefore"], box["hiddenAfter"]) for name, box in boxes(result).items()}
    assert {name: ends for name, ends in cut.items() if any(ends)} == {"v2496": (1, 0), "v2506": (0, 1)}
    assert result["partial"]


def test_a_value_that_every_layer_reads_does_not_pull_in_far_layers():
    text = chain(2_000, at=1_000, line="v{next} = Add (v{index}, mask)").replace("{\n", "{\nmask = Abs (v0)\n")
    names = set(boxes(drawn(text, size=20))) - {"mask", "v0"}
    assert all(abs(int(name[1:]) - 1_001) <= 10 for name in names)


def test_a_far_operand_is_shown_but_leads_no_further():
    lines = [f"v{i + 1} = " + (f"Relu (v{i})" if i % 100 else f"Add (v{i}, mask)") for i in range(600)]
    lines[301] = "$0" + lines[301]
    text = "g (float[N] v0) => (float[N] v600) {\nmask = Abs (v0)\n" + "\n".join(lines) + "\n}"
    names = set(boxes(drawn(text, size=30)))
    assert "mask" in names
    assert all(abs(int(name[1:]) - 302) <= 15 for name in names - {"mask", "v0"})


def test_before_the_first_node_a_large_graph_shows_its_start():
    assert list(boxes(drawn("$0" + chain(100, at=0).replace("$0", ""), size=3))) == ["v0", "v1", "v2", "v3"]


def test_the_picture_is_bounded():
    names = [f"x{index}" for index in range(2_000)]
    inputs = ", ".join(f"float[1] {name}" for name in names)
    result = drawn(f"g ({inputs}) => (float[?] y) {{ $0y = Concat <axis = 0> ({', '.join(names)}) }}", size=10)
    assert len(result["boxes"]) == 21
    assert boxes(result)["y"]["hiddenBefore"] == 1_980
    assert len(drawn(chain(2_000, at=1_000), size=10**9)["boxes"]) == limits.GRAPH_VIEW_NODES


def test_text_with_no_graph_has_no_picture():
    assert drawn("$0# nothing") is None


def test_every_place_in_damaged_text_gives_a_consistent_picture():
    choose = random.Random(7)
    whole = BRANCHING.replace("t = Abs (x)", "k = Constant <value_float = 1.0> (k)\n t = Add (x, k)\n t = Neg (z)")
    for _ in range(300):
        start = choose.randrange(len(whole))
        view = View(analysis(whole[:start] + whole[start + choose.randrange(25) :]))
        result = picture(view, view.position(choose.randrange(len(view.snapshot.text))), choose.choice([1, 2, 60]))
        identities = {box["id"] for box in result["boxes"]}
        assert {end for edge in result["edges"] for end in (edge["source"], edge["target"])} <= identities
        assert result["focus"] in {None, *identities}
