"""The levels of the graph view."""

import pytest

from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.ide.graph_view.levels import Levels
from onnx_lsp.ide.graph_view.overview import overview, parts_in, search
from onnx_lsp.ide.view import View
from tests.files.reading.networks import network
from tests.files.reading.test_text import scattered


def levels_of(model, size=60):
    snapshot = analyze_document(as_document(model))
    return Levels(View(snapshot), snapshot.model.main, size, has_short_names=True)


def titles(level):
    return [box["title"] for box in level["boxes"] if box["kind"] != "port"]


def test_it_opens_on_the_whole_model():
    (root,) = overview(levels_of(network("paths")), None)["levels"].values()
    assert titles(root) == ["ids", "mask", "Gather", "layers.0-3", "MatMul", "y"]
    assert (root["boxes"][3]["repeats"], root["boxes"][3]["cost"]) == (4, pytest.approx(2560 / 2584, 1e-4))
    assert [edge["type"] for edge in root["edges"]].count("float[batch,seq,8]") == 3


def test_shape_arithmetic_is_a_row_of_its_reader():
    levels = levels_of(network("paths"))
    attention = overview(levels, ["series:layers.0", "block:layers.1", "block:layers.1/attn"])["levels"][
        "block:layers.1/attn"
    ]
    assert titles(attention) == ["MatMul", "Mul", "Add", "Softmax", "Reshape", "MatMul"]
    reshape = next(box for box in attention["boxes"] if box["title"] == "Reshape")
    assert [row["text"] for row in reshape["rows"]] == ["int64[3] {batch, seq, 8}"]


def test_an_error_shows_on_every_block_around_it():
    model = network("paths")
    next(node for node in model.graph.node if node.name == "/layers.2/attn/Shape").op_type = "Shap"
    levels = levels_of(model)
    marked = [box["title"] for part in parts_in(levels.root) for box in levels.level(part)["boxes"] if box["status"]]
    assert marked == ["layers.0-3", "layers.2", "attn", "Shap"]


def test_a_search_finds_blocks_and_nodes():
    levels = levels_of(network("metadata"))
    assert search(levels, "layers.2 MLP")[0]["chain"] == ["series:layers.0", "block:layers.2", "block:layers.2/mlp"]
    assert [match["detail"] for match in search(levels, "softmax")] == [f"layers.{n}/attn" for n in range(4)]


@pytest.mark.parametrize("seed", range(12))
def test_each_node_has_one_box_and_no_level_is_too_large(seed):
    levels = levels_of(scattered(seed) if seed % 3 else network("bare", 40), size := 2 + seed)
    drawn = []
    for part in parts_in(levels.root):
        level = levels.level(part)
        identities = [box["id"] for box in level["boxes"]]
        assert {edge[end] for edge in level["edges"] for end in ("source", "target")} <= set(identities)
        assert len(part.items) <= size
        drawn += (each for each in identities if each.startswith("node:"))
    assert sorted(drawn) == sorted(f"node:{index}" for index, is_folded in enumerate(levels.is_folded) if not is_folded)
