"""Two models in one picture."""

import pytest

from onnx_lsp.api.comparing import Aligned
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.ide.graph_view.changes import subject_of_changes
from onnx_lsp.ide.graph_view.levels import Levels
from tests.files.reading.networks import network
from tests.files.reading.test_graph import all_boxes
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
