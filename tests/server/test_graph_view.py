import pytest
from pygls.exceptions import JsonRpcException


async def test_the_graph_follows_edits_in_the_clients_units(editor):
    uri = editor.open("model.onnxtxt", 'g (float[N] x) => (float[N] y) {\n"😀" = Abs (x) y = Neg ("😀")\n}')
    editor.change(uri, (1, 7), (1, 10), "Relu")
    params = {"textDocument": {"uri": uri}, "position": {"line": 1, "character": 8}}
    result = await editor.lsp.protocol.send_request_async("onnx/overview", params)
    box = next(box for box in result.levels.root.boxes if box.id == result.focus[-1])
    assert (result.version, box.title, box.type, box.range.start.character) == (1, "Relu", "float[N]", 7)
    with pytest.raises(JsonRpcException, match="expected"):
        await editor.lsp.protocol.send_request_async("onnx/overview", {**params, "size": "many"})
