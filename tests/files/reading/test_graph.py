"""The levels of the graph view."""

import base64
import gzip
import json
import re

import pytest
from lsprotocol import types as lsp

from onnx_lsp.files.reading.source import ReadingSource
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.files.workspace.host import FileHost, analyze_document
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.graph_view.levels import Levels, Subject
from onnx_lsp.ide.graph_view.overview import boxes_in, open_items, overview
from onnx_lsp.ide.graph_view.search import search
from onnx_lsp.ide.outline import outline
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import analyze
from tests.files.reading.networks import STYLES, network
from tests.files.reading.test_text import scattered
from tests.support import HEADER

HIERARCHICAL = lsp.TextDocumentClientCapabilities(
    document_symbol=lsp.DocumentSymbolClientCapabilities(hierarchical_document_symbol_support=True)
)


def levels_of(model, size=60):
    snapshot = analyze_document(as_document(model))
    return Levels(Subject(View(snapshot), size), snapshot.model.main)


def titles(level):
    return [box["title"] for box in level["boxes"] if not box.get("isFolded")]


def all_boxes(levels):
    return [box for graph, item in open_items(levels, None) for box in boxes_in(graph, item)]


def data_of(page):
    return json.loads(gzip.decompress(base64.b64decode(re.search('id="model">([^<]*)', page)[1])))


def test_it_opens_on_the_whole_model():
    (root,) = overview(levels_of(network("paths")), None)["levels"].values()
    assert titles(root) == ["ids", "mask", "Gather", "layers.0-3", "MatMul", "y"]
    assert (root["boxes"][3]["repeats"], root["boxes"][3]["cost"]) == (4, pytest.approx(2560 / 2584, 1e-4))
    assert root["boxes"][3]["inputs"] == [*root["boxes"][2]["outputs"], "mask"]
    assert root["boxes"][3]["outputs"] == root["boxes"][4]["inputs"][:1]


def test_shape_arithmetic_is_a_row_of_its_reader():
    levels = levels_of(network("paths"))
    attention = overview(levels, ["series:layers.0", "block:layers.1", "block:layers.1/attn"])["levels"][
        "block:layers.1/attn"
    ]
    assert titles(attention) == ["MatMul", "Mul", "Add", "Softmax", "Reshape", "MatMul"]
    reshape = next(box for box in attention["boxes"] if box["title"] == "Reshape")
    assert levels.values.table[reshape["inputs"][1]]["row"] == "int64[3] {batch, seq, 8}"
    assert reshape["sizes"] == ["/layers.1/attn/query/MatMul_output_0"]


def test_an_error_shows_on_every_block_around_it():
    model = network("paths")
    next(node for node in model.graph.node if node.name == "/layers.2/attn/Shape").op_type = "Shap"
    levels = levels_of(model)
    marked = [box["title"] for box in all_boxes(levels) if "status" in box]
    assert marked == ["layers.0-3", "layers.2", "attn", "Shap"]


def test_a_search_finds_blocks_and_nodes():
    levels = levels_of(network("metadata"))
    assert search(levels, "layers.2 MLP")[0]["chain"] == ["series:layers.0", "block:layers.2", "block:layers.2/mlp"]
    assert [match["detail"] for match in search(levels, "softmax")] == [f"n{n} → val_{n}" for n in range(5, 53, 13)]


@pytest.mark.parametrize("seed", range(12))
def test_each_node_has_one_box_and_no_level_is_too_large(seed):
    levels = levels_of(scattered(seed) if seed % 3 else network("bare", 40), size := 2 + seed)
    assert all(len(part.items) <= size for _, part in open_items(levels, None) if not isinstance(part, int))
    wanted = [
        graph.id_of(index)
        for graph in levels.walk()
        for index, node in enumerate(graph.graph.nodes)
        if not (graph.folding.is_folded[index] and node.operation.callee.name == "Constant")
    ]
    assert sorted(box["id"] for box in all_boxes(levels) if box["kind"] == "node") == sorted(wanted)


def real_names(model):
    graph = model.graph
    declared = (each.name for each in (*graph.input, *graph.output, *graph.initializer))
    return [*declared, *(name for node in graph.node for name in (node.name, *node.output))]


@pytest.mark.parametrize("style", STYLES)
def test_every_real_name_is_found_and_no_two_rows_are_alike(style):
    levels, ids = levels_of(model := network(style)), set()
    for name in real_names(model):
        matches = search(levels, name, 1000)
        ids.add(matches[0]["chain"][-1])
        assert len({(match["title"], match["detail"]) for match in matches}) == len(matches)
    assert ids == {box["id"] for box in all_boxes(levels) if box["kind"] != "block"}


@pytest.mark.parametrize(
    ("query", "count", "first"),
    [
        ("layers.*/attn/Shape", 4, "/layers.0/attn/Shape_output_0"),
        ("layers.1/attn/softmax", 1, "/layers.1/attn/Softmax_output_0"),
        ("op:Mul", 4, "/layers.0/attn/Mul_output_0"),
        ("MatMul > Relu > Mat*", 4, "/layers.0/mlp/up/MatMul_output_0"),
        ("h = Relu (x)  y = MatMul (h, w)", 4, "/layers.0/mlp/Relu_output_0"),
        ("embed.weight", 1, "embed.weight"),
    ],
)
def test_a_search_takes_patterns(query, count, first):
    matches = search(levels_of(network("paths")), query)
    assert (len(matches), matches[0]["detail"]) == (count, first)


def reading_view(model):
    snapshot = analyze(ReadingSource(as_document(model).text), FileHost(None))
    return View(snapshot, client=Client(lsp.ClientCapabilities(text_document=HIERARCHICAL)))


@pytest.mark.parametrize("style", STYLES)
def test_go_to_symbol_has_every_real_name(style):
    view = reading_view(model := network(style))
    symbols = [symbol.name for symbol in outline(View(view.snapshot))]
    assert [name for name in real_names(model) if not any(name in symbol for symbol in symbols)] == []


def test_the_breadcrumb_has_a_nodes_own_block_where_two_series_take_turns():
    operators = [("Neg", "Abs"), ("Sin", "Cos")]
    steps = [(f"/flows.{n}/{operator}", operator) for n in range(8) for operator in operators[n % 2]]
    names = ["x", *(name for name, _ in steps)]
    nodes = "\n".join(f'"{name}" = {operator} ("{names[at]}")' for at, (name, operator) in enumerate(steps))
    view = reading_view(f'{HEADER}g (float x) => (float y) {{\n{nodes}\ny = Relu ("{names[-1]}")\n}}')
    (graph,) = outline(view)
    for name, _ in steps:
        place = view.position(view.snapshot.text.index(f'"{name}" ='))
        around = next(each for each in graph.children if each.range.start <= place <= each.range.end)
        assert around.name == name.split("/")[1]


@pytest.mark.parametrize("seed", range(10))
def test_in_an_editable_text_a_breadcrumb_has_only_blocks_that_hold_the_node(seed):
    snapshot = analyze_document(as_document(scattered(seed)))
    view = View(snapshot, client=Client(lsp.ClientCapabilities(text_document=HIERARCHICAL)))
    site, (graph, *_) = snapshot.model.main, outline(view)
    hierarchy = snapshot.model.hierarchy(site)
    for index, block in enumerate(hierarchy.block_of):
        place, symbol, crumbs = view.position(site.operator_span(index).start), graph, []
        while symbol.kind != lsp.SymbolKind.Variable:
            (symbol,) = (each for each in symbol.children if each.range.start <= place <= each.range.end)
            crumbs += [symbol.name] * ("\N{MULTIPLICATION SIGN}" not in symbol.name and symbol.name != "constants")
        names = [each.name for each in block.chain[1:]]
        assert crumbs[:-1] == (names[: len(crumbs) - 1] if hierarchy.wiring.is_constant[index] else names)
