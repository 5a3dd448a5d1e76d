from lsprotocol import types as lsp

from onnx_lsp import limits
from onnx_lsp.ide.client import Client
from onnx_lsp.ide.folding import folding_ranges
from onnx_lsp.ide.links import document_links
from onnx_lsp.ide.outline import outline
from onnx_lsp.ide.selection import selection_range
from onnx_lsp.ide.workspace_symbols import SymbolIndex
from tests.ide.fixtures import MODEL, PLAIN, RICH, marked, text_in, view_of

LAYERS = """\
g (float x) => (float y) {
  "/l.0/a/p" = Neg (x)
  plain = Neg (x)
  "/l.0/a/q" = Neg (x)
  ["/l.0/b/Neg"] r = Neg (x)
  "/l.1/s" = Neg (x)
  y = Neg (x)
}
"""


def nested(symbols):
    return [{symbol.name: nested(symbol.children)} if symbol.children else symbol.name for symbol in symbols]


def test_outline_groups_by_path():
    layers = [{"l.0": [{"a": ["/l.0/a/p", "plain", "/l.0/a/q"]}, {"b": [{"r": ["/l.0/b/Neg"]}]}]}, {"l.1": ["/l.1/s"]}]
    assert nested(outline(view_of(LAYERS))) == [{"g": ["x", "y", *layers, "y"]}]


def test_outline_of_bodies_and_functions():
    main, function = outline(view_of(MODEL))
    assert {"picked": [{"yes": ["t", "t"]}, {"no": ["e", "e"]}]} in nested(main.children)
    assert {"initializers": ["half", "word", "far"]} in nested(main.children)
    assert nested([function]) == [{"local.Scale": ["factor", "x", "out", "k", "out"]}]
    assert next(child.detail for child in main.children if child.name == "one") == "Constant int64[1]"


def test_a_flat_outline():
    assert ("r", "b") in [(symbol.name, symbol.container_name) for symbol in outline(view_of(LAYERS, PLAIN))]


def test_a_very_long_outline_keeps_its_groups(monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_FILE_NODES", 3)
    assert nested(outline(view_of(LAYERS))) == [{"g": ["x", "y", {"l.0": ["a", "b"]}, "l.1"]}]


def folds(text, client=RICH):
    return [(fold.start_line + 1, fold.end_line + 1) for fold in folding_ranges(view_of(text, client))]


def test_folding():
    assert folds(MODEL) == [(5, 16), (6, 7), (10, 14), (12, 13), (19, 21)]
    assert folds(LAYERS) == [(1, 7), (2, 5)]
    assert folds("# a\n# b\n\n# region r\ng (\n float a,\n float b) => () {\n\n}\n# endregion") == [
        *((1, 2), (4, 10), (5, 6), (7, 8))
    ]


def test_folding_as_the_client_wants_it():
    assert folding_ranges(view_of(LAYERS))[0].start_character is None
    assert folding_ranges(view_of(LAYERS, PLAIN))[0].start_character == 26
    one = lsp.TextDocumentClientCapabilities(folding_range=lsp.FoldingRangeClientCapabilities(range_limit=1))
    assert folds(MODEL, Client(lsp.ClientCapabilities(text_document=one))) == [(5, 16)]


def selections(text, place):
    view, position = marked(text, place)
    found, selection = [], selection_range(view, position)
    while selection:
        found.append(text_in(view, selection.range))
        selection = selection.parent
    return found


def test_selection_grows():
    assert selections(MODEL, "Mul (|x")[:5] == ["x", "x, k", "(x, k)", "Mul (x, k)", "out = Mul (x, k)"]
    assert selections(MODEL, "+ ba|tch")[:3] == ["batch", '"past + batch"', 'float[past,"past + batch"]']
    assert [text.count("Neg (") for text in selections(LAYERS, "a/|q")] == [0, 1, 3, 4, 6, 6, 6, 6]


def test_links(tmp_path):
    for name in ("w.bin", "ref.py", "outside.bin"):
        (tmp_path / ("sub" if name != "outside.bin" else "")).mkdir(exist_ok=True)
        (tmp_path / ("sub" if name != "outside.bin" else "") / name).touch()
    text = """
        # onnx-lsp: reference = "ref.py:build"  # not "w.bin"
        # onnx-lsp: sample = "missing.npz"
        g () => () <float a = ["location" : "w.bin"], float b = ["location" : "../outside.bin"]> { }
    """
    view = view_of(text, path=tmp_path / "sub" / "m.onnxtxt")
    folder = (tmp_path / "sub").resolve().as_uri()
    assert [(text_in(view, link.range), link.target) for link in document_links(view)] == [
        ("ref.py:build", f"{folder}/ref.py"),
        ("w.bin", f"{folder}/w.bin"),
    ]


def test_workspace_symbols(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for root, name in ((first, "scaled"), (second, "other")):
        root.mkdir()
        (root / "m.onnxtxt").write_text(f"{name} (float x) => (float scale) {{ scale = Neg (x) }}")
    (first / "binary.onnxtxt").write_bytes(b"\xff\xfe")
    index = SymbolIndex()

    def search(query, views=()):
        return [(found.name, found.container_name) for found in index.search(query, RICH, views, [first, second])]

    assert search("scale") == [("scale", "scaled"), ("scale", "other"), ("scaled", None)]
    assert search("") == [("scaled", None), ("other", None)]
    assert search("scl", [view_of(MODEL, path=first / "m.onnxtxt")]) == [("Scale", "local"), ("scale", "other")]
    (second / "m.onnxtxt").write_text("changed () => () { }")
    assert search("chan") == [("changed", None)]


def test_a_block_whose_nodes_are_scattered_is_in_the_outline_at_each_place():
    nodes = "".join(f'"/{side}/{n}" = Neg (x)\n' for n in range(3) for side in ("encoder", "decoder"))
    (graph,) = outline(view_of(f"g (float x) => () {{\n{nodes}}}"))
    assert [symbol.name for symbol in graph.children] == ["x", *("encoder", "decoder") * 3]


def test_constants_at_the_top_are_one_symbol_and_leave_their_blocks_whole():
    constants = "".join(f'"/{side}/k{n}" = Constant <value_float = 1.0> ()\n' for side in "ab" for n in range(5))
    nodes = "".join(f'"/{side}/{n}" = Add (x, "/{side}/k{n}")\n' for side in "ab" for n in range(5))
    (graph,) = outline(view_of(f"g (float x) => () {{\n{constants}{nodes}}}"))
    assert [symbol.name for symbol in graph.children] == ["x", "constants", "a", "b"]


def test_a_label_is_a_symbol():
    view = view_of("g (float x) => (float y) { [fc1] y = Neg (x) }")
    assert outline(view)[0].children[-1].name == "y [fc1]"
    assert [symbol.name for symbol in SymbolIndex().search("fc1", view.client, [view], [])] == ["fc1"]
