"""Two models in one picture."""

import pytest

from onnx_lsp.api.comparing import Aligned
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.ide.graph_view.changes import page_of_changes, subject_of_changes
from onnx_lsp.ide.graph_view.levels import Levels
from tests.files.reading.networks import network
from tests.files.reading.test_graph import all_boxes, data_of
from tests.files.reading.test_text import scattered
from tests.support import HEADER


def boxes_of(new, old):
    documents = (as_document(HEADER + each if isinstance(each, str) else each) for each in (new, old))
    subject = subject_of_changes(Aligned(*documents, {}, "the test").outcome, "old")
    assert not subject.view.snapshot.tree.has_errors
    return all_boxes(Levels(subject, subject.view.snapshot.model.main))


def marks(new, old):
    return {box["title"]: box["status"] for box in boxes_of(new, old) if "status" in box}


def test_equal_models_have_no_marks():
    assert marks(network("paths"), network("bare")) == {}


def test_a_removed_node_keeps_its_weight_and_its_place_though_its_name_is_taken():
    old = "g (float x) => (float y) <float w = {2}> { t = Mul (x, w) u = Abs (t) y = Neg (u) }"
    boxes = {box["title"]: box for box in boxes_of("g (float x) => (float y) { t = Abs (x) y = Neg (t) }", old)}
    assert (boxes["Mul"]["status"], boxes["Mul"]["inputs"]) == ("removed", ["x", "w"])
    assert boxes["Abs"]["former"] == boxes["Mul"]["outputs"] == ["t (before)"]
    assert "status" not in boxes["Neg"]


def test_inputs_and_outputs_come_and_go():
    old = "g (float x, bool b) => (float y, bool c) { y = Abs (x) c = Not (b) }"
    assert marks("g (float x) => (float y) { y = Abs (x) }", old) == dict.fromkeys(("b", "Not", "c"), "removed")
    assert marks(old, "g (float x) => (float y) { y = Abs (x) }") == dict.fromkeys(("b", "Not", "c"), "added")


def test_a_change_in_a_body_marks_the_node_that_holds_it():
    branches = (
        "then_branch = t () => (float a) { n = Neg (x) a = Sin (n) }, else_branch = e () => (float b) { b = Cos (x) }"
    )
    old = f"g (bool c, float x) => (float y) {{ y = If (c) <{branches}> }}"
    new = old.replace("n = Neg (x) a = Sin (n)", "a = Sin (x)")
    assert marks(new, old) == {"If": "changed", "Neg": "removed", "Sin": "changed"}


@pytest.mark.parametrize("seed", range(8))
def test_each_node_of_two_unrelated_models_is_in_the_picture_once(seed):
    new, old = scattered(seed), scattered(seed + 100)
    boxes = [box for box in boxes_of(new, old) if box["kind"] == "node" and "/" not in box["id"]]
    for model, lacking in ((new, "removed"), (old, "added")):
        own = sum(box.get("status") != lacking and box["title"] != "Constant" for box in boxes)
        assert own == sum(node.op_type != "Constant" for node in model.graph.node)


def test_a_change_in_a_function_marks_each_call_that_leads_to_it():
    head = '<domain: "", opset_import: ["" : 21]>'
    old = f"""g (float x) => (float y) {{ t = Outer (x) y = Other (t) }}
    {head} Outer (v) => (w) {{ w = Inner (v) }}
    {head} Inner (v) => (w) {{ w = Elu <alpha = 2.0> (v) }}
    {head} Other (v) => (w) {{ w = Abs (v) }}"""
    (box,) = (box for box in boxes_of(old.replace("2.0", "3.0"), old) if "status" in box)
    assert (box["title"], box["status"]) == ("Outer", "changed")
    assert box["messages"][0].startswith("in the function `Inner`: ")


def test_a_changed_weight_marks_its_readers_in_bodies_and_the_output_that_it_is():
    old = """g (bool c, float x) => (float y, float k) <float w = {2}, float k = {27}> { y = If (c) <
      then_branch = t () => (float a) { a = Mul (x, w) }, else_branch = e () => (float b) { b = Cos (x) }> }"""
    assert marks(old.replace("{2", "{3"), old) == dict.fromkeys(("If", "Mul", "k"), "changed")


def test_a_changed_weight_that_nothing_reads_is_listed():
    old = HEADER + "g (float x) => (float y) <float idle = {2}> { y = Abs (x) }"
    outcome = Aligned(as_document(old.replace("{2}", "{3}")), as_document(old), {}, "the test").outcome
    assert dict(data_of(page_of_changes(outcome, "new", "old"))["facts"])["not drawn"].startswith("`idle` is 3.0")


def test_a_node_that_reads_a_new_weight_is_not_called_new():
    old = "g (float x) => (float y) <float v = {2}> { t = Add (x, v) y = Mul (t, v) }"
    new = old.replace("{2}", "{2}, float w = {3}").replace("t, v", "t, w")
    (box,) = (box for box in boxes_of(new, old) if "status" in box)
    assert box["messages"][0] == "old does not have `w`"


def test_the_bodies_of_a_removed_node_read_what_they_read_before():
    old = """g (bool c, float x) => (float y) { s = Sin (x) t = Abs (s) r = If (c) <
      then_branch = yes () => (float a) { a = Neg (t) }, else_branch = no () => (float b) { b = Exp (s) }>
      y = Cos (r) }"""
    boxes = {box["title"]: box for box in boxes_of("g (bool c, float x) => (float y) { t = Sin (x) y = Cos (t) }", old)}
    assert (boxes["Neg"]["inputs"], boxes["Exp"]["inputs"]) == (boxes["Abs"]["outputs"], boxes["Sin"]["outputs"])
