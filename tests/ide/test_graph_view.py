import random

import numpy as np
import pytest
from lsprotocol import types as lsp

from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.diagnostics import diagnostics
from onnx_lsp.ide.graph_view.levels import Levels, Subject
from onnx_lsp.ide.graph_view.overview import overview
from onnx_lsp.ide.graph_view.places import graph_at
from onnx_lsp.ide.graph_view.search import ends_of, search
from onnx_lsp.ide.graph_view.weights import weight_report
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import analyze
from onnx_lsp.text.syntax.text import Edit, Source, Span
from tests.files.reading.networks import network
from tests.files.reading.test_graph import all_boxes
from tests.files.reading.test_text import scattered
from tests.support import HEADER, analysis, cursor

RELATED = lsp.PublishDiagnosticsClientCapabilities(related_information=True)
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


def levels_at(view, offset=0, size=60):
    return Levels(Subject(view, size, has_short_names=False), graph_at(view, offset))


def picture(view, position, size=60, opened=()):
    """Returns the overview at a position, with the boxes of its outermost level that are drawn at first."""
    result = overview(levels_at(view, offset := view.offset(position), size), list(opened), offset)
    shown = [box for box in result["levels"]["root"]["boxes"] if not box.get("isFolded")]
    return result | {"boxes": shown, "chain": result["focus"], "focus": next(iter(result["focus"]), None)}


def drawn(text, size=60):
    snapshot, offset = cursor(text)
    view = View(snapshot)
    return picture(view, view.position(offset), size)


def boxes(result):
    return {box["name"] or box["title"]: box for box in result["boxes"] if box["kind"] != "output"}


def edges(result, side="inputs"):
    givers = {key: box["title"] for box in result["boxes"] for key in box["outputs"]}
    reads = ((key, box["title"]) for box in result["boxes"] for key in box.get(side, ()))
    return {(givers[key], title, result["values"][key]["label"]) for key, title in reads if key in givers}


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
    operands = (result["values"][boxes(result)[name]["inputs"][-1]] for name in "yz")
    assert [value["row"] for value in operands] == ["int64[2] {2, 3}", "float[8] w"]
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
    assert {name: box["status"] for name, box in boxes(result).items() if "status" in box} == {
        "t": "error",
        "y": "error",
    }
    assert "float[3]" in boxes(result)["y"]["messages"][0]


def test_a_difference_from_the_reference_has_its_own_status(tmp_path):
    text = HEADER + "g (float[2] x) => (float[2] y) {\n t = Abs (x)\n y = Neg (t)\n}"
    (tmp_path / "other.onnxtxt").write_text(text.replace("Abs", "Relu"))
    view = View(analysis(f'# onnx-lsp: reference = "other.onnxtxt"\n{text}', tmp_path / "model.onnxtxt"))
    statuses = {name: box.get("status") for name, box in boxes(picture(view, lsp.Position(0, 0))).items()}
    assert statuses == {"x": None, "t": "difference", "y": None}


def test_bodies_open_in_place_and_a_row_leads_into_a_function():
    view = View(analysis(BRANCHING))
    outer = picture(view, lsp.Position(0, 0))
    assert ("Abs", "If", "float[2]") in edges(outer, "captures")
    inner = picture(view, view.position(view.snapshot.text.index("Twice")), opened=["holder:z"])
    assert inner["chain"] == ["holder:z", "holder:z/1/root", "holder:z/1/node:0"]
    assert [box["title"] for box in inner["levels"]["holder:z"]["boxes"]] == ["then_branch", "else_branch"]
    call, result = inner["levels"]["holder:z/1/root"]["boxes"]
    assert (call["inputs"], call["outputs"], result["outputs"]) == (["t"], result["inputs"], ["z"])
    function = picture(view, call["rows"][0]["position"])
    assert [step["name"] for step in function["path"]] == ["g", "Twice"]


def test_the_ends_of_a_value_lie_in_bodies_too():
    levels = levels_at(View(analysis(BRANCHING)))

    def ends(key):
        return [[f"{each['title']} {each['detail']}" for each in side] for side in ends_of(levels, key).values()]

    assert ends("t") == [["Abs t"], ["Add a in then_branch", "Twice b in else_branch"]]
    assert ends("z") == [["If z", "output a in then_branch", "output b in else_branch"], ["output z"]]
    assert ends("holder:z/0/a") == [["Add a in then_branch"], ["output a in then_branch"]]


def test_a_loop_passes_its_operands_to_its_body():
    view = View(
        analysis("""
        g (int64 n, float x) => (float y) {
          y = Loop (n, "", x) <body = b (int64 i, bool go, float x) => (bool on, float next) {
            on = Identity (go)
            next = Neg (x)
          }>
        }""")
    )
    body = picture(view, lsp.Position(0, 0), opened=["holder:y"])["levels"]["holder:y/0/root"]["boxes"]
    passed = {box["title"]: (box["inputs"], box["outputs"]) for box in body}
    assert passed["x"] == (["x"], passed["Neg"][0]) != (["x"], ["x"])
    assert (passed["i"][0], passed["go"][0], passed["on"][1], passed["next"][1]) == (["n"], [], [], ["y"])


def test_an_element_type_is_shown_by_its_name_and_every_attribute_has_its_default():
    result = drawn(f"$0{HEADER}g (int64 x) => (float y) {{ y = Cast <to = 1> (x) }}")
    assert boxes(result)["y"]["rows"] == [{"text": "to = float"}]
    operator = result["operators"]["Cast"]
    assert {each["name"]: each["default"] for each in operator["attributes"]} == {"to": None, "saturate": "1"}
    assert "casts the elements" in operator["about"] and operator["inputs"][0]["name"] == "input"


def test_a_target_marks_and_lists_every_node_that_it_refuses():
    nodes = "\n".join(f"  v{n + 1} = Conv (v{n}, w)" for n in range(21))
    graph = f"g (double[1,1,8] v0, double[1,1,1] w) => (double[1,1,8] v21) {{\n{nodes}\n}}"
    client = Client(
        lsp.ClientCapabilities(text_document=lsp.TextDocumentClientCapabilities(publish_diagnostics=RELATED))
    )
    view = View(analysis(f'# onnx-lsp: target = "onnxruntime"\n{HEADER}{graph}'), client=client)
    assert picture(view, lsp.Position(0, 0))["marks"] == {"target": 21}
    assert len(search(levels_at(view), "is:target")) == 21
    (found,) = diagnostics(view)
    assert len({each.location.range.start.line for each in found.related_information}) == 20


def test_a_node_that_leaves_the_gpu_has_the_targets_mark():
    graph = "g (float[2] x) => (float[2] y) { y = Hardmax (x) }"
    result = drawn(f'$0# onnx-lsp: target = "onnxruntime-web"\n{HEADER}{graph}')
    assert (boxes(result)["y"]["status"], "WebGPU" in boxes(result)["y"]["messages"][0]) == ("target", True)


def test_a_weight_is_read_whole_and_from_any_index(tmp_path):
    values = np.arange(300_000, dtype=np.float32)
    (tmp_path / "w.bin").write_bytes(values.tobytes())
    snapshot = analysis('g () => () <float[1000,300] w = ["location" : "w.bin"]> { }', tmp_path / "m.onnxtxt")
    tensor, weights = snapshot.tree.main.values[0].tensor, snapshot.inference.environment.weights
    report = weight_report(tensor, weights, 131_000)
    assert report["summary"] == f"min 0, max 299999, mean 1.5e+05, std {values.std():.4g}, 1 zero"
    assert report["histogram"] == np.histogram(values, 40)[0].tolist()
    assert report["values"] == [str(number) for number in range(131_000, 131_256)]
    assert weight_report(tensor, None).startswith("The values are not read")


def test_every_place_in_damaged_text_gives_a_consistent_picture():
    choose = random.Random(7)
    whole = BRANCHING.replace("t = Abs (x)", "k = Constant <value_float = 1.0> (k)\n t = Add (x, k)\n t = Neg (z)")
    for _ in range(300):
        start = choose.randrange(len(whole))
        view = View(analysis(whole[:start] + whole[start + choose.randrange(25) :]))
        result = picture(view, view.position(choose.randrange(len(view.snapshot.text))), 60)
        boxes = result["levels"]["root"]["boxes"]
        assert {key for box in boxes for key in (*box.get("inputs", ()), *box["outputs"]) if key} <= {*result["values"]}
        assert result["focus"] in {None, *(box["id"] for box in boxes)}
        assert all(match["chain"] for match in search(levels_at(view), "t"))


@pytest.mark.parametrize("seed", range(30))
def test_a_structure_that_is_carried_over_edits_has_each_node_with_its_operands(seed):
    choose, text = random.Random(seed), as_document(scattered(seed) if seed % 2 else network("paths")).text
    snapshot = analyze(Source(text), FileHost(None))
    exact = Levels(Subject(View(snapshot), 5, has_short_names=False), snapshot.model.main)
    earlier = all_boxes(exact) and exact.exact
    for number in range(4):
        site = snapshot.model.main
        span, node = site.node_span(index := choose.randrange(len(site.graph.nodes))), site.graph.nodes[index]
        added = f'{span.of(snapshot.text)}\nnew{number} = Neg ("{node.outputs[0]}")'
        edit = choose.choice([Edit(span, ""), Edit(span, added), Edit(site.operator_span(index), "Abs")])
        snapshot = analyze(snapshot.source.edited([edit]), snapshot.host, snapshot)
        subject = Subject(View(snapshot), 5, has_short_names=False, earlier=earlier)
        levels, nodes = Levels(subject, snapshot.model.main), list(enumerate(snapshot.tree.main.nodes))
        assert levels.exact[""] is earlier[""]
        drawn = [
            (box["id"], box["inputs"]) for box in all_boxes(levels) if box["kind"] == "node" and "/" not in box["id"]
        ]
        hidden = {at for at, node in nodes if levels.folding.is_folded[at] and node.operation.callee.name == "Constant"}
        assert sorted(drawn) == sorted((levels.id_of(at), list(node.inputs)) for at, node in nodes if at not in hidden)
        seen = overview(levels, [], span.start, follow=True, is_unfolded=bool(number % 2))
        assert seen["isProvisional"] and set(seen["focus"][:-1]) <= set(seen["levels"])


def test_a_carried_structure_has_no_line_from_a_value_whose_size_is_no_longer_read():
    text = (
        HEADER
        + """g (float[N] a, float[M] b) => (y) {
      t = Abs (a)
      s = Shape (a)
      n = Add (s, s)
      m = Abs (n)
      y = Expand (b, m)
    }"""
    )
    snapshot, start = analysis(text), text.index("s = Shape")
    earlier = levels_at(View(snapshot), start).exact
    edit = Edit(Span(start, text.index("\n", start)), "s = Shape (b)")
    snapshot = analyze(snapshot.source.edited([edit]), snapshot.host, snapshot)
    levels = Levels(Subject(View(snapshot), has_short_names=False, earlier=earlier), snapshot.model.main)
    assert levels.exact[""] is earlier[""]
    assert [box["sizes"] for box in all_boxes(levels) if box["title"] == "Expand"] == [["s"]]


def test_an_attribute_keeps_the_spaces_in_its_strings():
    result = drawn('$0g (x) => (y) { y = Op <words = ["a  #  b",  # a note\n   "\\"  c"]> (x) }')
    assert boxes(result)["y"]["attributes"] == [("words", '["a  #  b", "\\"  c"]')]


def test_an_error_in_a_function_marks_its_call():
    levels = levels_at(View(analysis(HEADER + BRANCHING.replace("Add (v, v)", "Add (v, lost)"))), len(HEADER) + 1)
    assert [box["title"] for box in all_boxes(levels) if box.get("status") == "error"] == ["If", "Twice"]
