import base64
import gzip
import json
import re
from pathlib import Path

import pytest
from pygls.exceptions import JsonRpcException

from onnx_lsp import limits
from onnx_lsp.server.uris import path_of
from tests.editors.models import write_layers
from tests.server.wire import at, within
from tests.support import HEADER

pytestmark = pytest.mark.usefixtures("here")


async def test_the_graph_follows_edits_in_the_clients_units(editor):
    uri = editor.open("model.onnxtxt", 'g (float[N] x) => (float[N] y) {\n"😀" = Abs (x) y = Neg ("😀")\n}')
    editor.change(uri, (1, 7), (1, 10), "Relu")
    params = {"textDocument": {"uri": uri}, "position": {"line": 1, "character": 8}}
    result = await editor.lsp.protocol.send_request_async("onnx/overview", params)
    box = next(box for box in result.levels.root.boxes if box.id == result.focus[-1])
    assert (result.version, box.title, result.values.y.label, box.range.start.character) == (1, "Relu", "float[N]", 7)
    with pytest.raises(JsonRpcException, match="expected"):
        await editor.lsp.protocol.send_request_async("onnx/overview", {**params, "size": "many"})


def page_in(uri):
    packed = re.search('id="model">(.*?)<', path_of(uri).read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def test_an_editor_with_no_view_gets_pages_for_its_browser(user):
    write_layers(Path("m.onnx"))
    me = user("m.onnx")
    page = page_in(uri := me.do("showGraph", position={"line": me.line_of("Tanh"), "character": 4}, weights=True))
    assert me.last("window/showDocument") == {"uri": uri, "external": True, "takeFocus": True}
    graph, (*_, around, own) = page["graphs"]["main"], page["start"]["chain"]
    assert [box["title"] for box in graph["levels"][around]["boxes"] if box["id"] == own] == ["Tanh"]
    assert any(weight["histogram"] for weight in graph["weights"].values())
    me.do("edit", step="simplify", target=Path("simple.onnx").absolute().as_uri())
    assert page_in(me.do("showChange"))["graphs"]["main"]["marks"]["removed"] == 3
    me.do("setReference", path="simple.onnx")
    assert page_in(me.do("compareGraphs"))["graphs"]["main"]["marks"]["added"] == 3


def test_after_a_comparison_the_graph_has_its_circumstances_the_suspects_and_the_values(user):
    text = (
        HEADER
        + "g (float[4] x) => (float[4] y) <float k = {1.0}, float c = {2.0}> {\nt = Add (x, k)\ny = Add (t, c)\n}"
    )
    Path("old.onnxtxt").write_text(text)
    Path("real.json").write_text('{"x": [1, 2, 3, 4]}')
    me = user("m.onnxtxt", text.replace("1.0", "1.324").replace("2.0", "3.0"))
    me.do("compareNumbers", reference="old.onnxtxt", sample="real.json")
    seen = me.wire.result("onnx/overview", at(0, 0, me.uri))
    assert seen["numbers"]["circumstances"].startswith("Against old.onnxtxt, on real.json. Ran on onnxruntime")
    assert "{2.324, 3.324, 4.324, 5.324}" in seen["values"]["t"]["run"][-1]
    shares = [box["share"] for box in seen["levels"]["root"]["boxes"] if "share" in box]
    assert shares == pytest.approx([0.095, 0.905], abs=0.001)
    hints = me.wire.result("textDocument/inlayHint", within((0, 0), (9, 0), me.uri))
    assert re.findall("([0-9.]+)% of the error", str(hints)) == [str(round(100 * share)) for share in shares]


def test_a_large_graph_keeps_its_blocks_after_an_edit_until_the_exact_ones_are_asked_for(user):
    nodes = "".join(f'"/block{n // 5000}/v{n + 1}" = Neg (x)\n' for n in range(limits.REGROUPED_NODES + 2))
    me = user("m.onnxtxt", f"{HEADER}g (float x) => (float y) {{\n{nodes}y = Abs (x)\n}}")

    def titles(**params):
        seen = me.wire.result("onnx/overview", at(0, 0, me.uri) | {"open": [], **params})
        return seen["isProvisional"], [box["title"] for box in seen["levels"]["root"]["boxes"][1:-1]]

    assert titles() == (False, ["block0", "block1", "block2", "Abs"])
    me.type(me.text.replace("y = Abs", '"/new/a" = Sin (x)\n"/new/b" = Cos (x)\ny = Abs'))
    assert titles() == (True, ["block0", "block1", "block2", "Abs"])
    assert titles(exact=True) == titles() == (False, ["block0", "block1", "block2", "new", "Abs"])
