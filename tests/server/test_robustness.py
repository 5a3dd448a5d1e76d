"""The server at the level of bytes: every request gets an answer, and it ends when it should."""

import json
import subprocess
import sys

from tests.server.wire import TEXT, at


def test_every_request_gets_an_answer(connect):
    wire = connect()
    assert wire.ask("textDocument/hover", at(0, 0))["error"]["code"] == -32002
    wire.start()
    for body, code in ((b"{not json", -32700), (b"[1]", -32600), (b'{"id": null, "method": 3}', -32600)):
        wire.write(body)
        assert wire.answer(None)["error"]["code"] == code
    for method, params, code in (
        ("textDocument/hover", {"position": "here"}, -32602),
        ("textDocument/hover", None, -32602),
        ("textDocument/hover", at(-1, 0), -32602),
        ("textDocument/didOpen", {}, -32600),
        ("no/such", {}, -32601),
        ("workspace/executeCommand", {"command": "no.such"}, -32602),
        ("initialize", {"capabilities": {}}, -32600),
    ):
        assert wire.ask(method, params)["error"]["code"] == code, method
    assert wire.ask("textDocument/hover", at(99, 99))["result"] is None
    assert wire.ask("textDocument/hover", at(0, 0, "untitled:closed"))["result"] is None
    wire.send(
        "textDocument/didChange", {"textDocument": {"uri": "untitled:closed", "version": 1}, "contentChanges": []}
    )
    wire.send("textDocument/didChange", {"nonsense": True})
    wire.send("textDocument/hover", at(0, 38), id=7)
    wire.send("$/cancelRequest", {"id": 7})
    cancelled = wire.answer(7)
    assert cancelled.get("result") or cancelled["error"]["code"] == -32800
    assert "Relu" in json.dumps(wire.ask("textDocument/hover", at(0, 38))["result"])
    assert wire.ask("shutdown")["result"] is None
    assert wire.ask("textDocument/hover", at(0, 38))["error"]["code"] == -32600
    wire.send("exit")
    assert wire.process.wait(60) == 0


def test_a_rule_that_prints_and_fails_costs_one_finding(connect):
    prelude = """
import os
from onnx_lsp.graph.shapes import registry
def broken(node):
    os.write(1, b"noise from native code\\r\\n\\r\\nContent-Length: 9999\\r\\n\\r\\n")
    raise ZeroDivisionError
registry.rules()["", "Relu"] = broken
"""
    found = connect(prelude).start(TEXT.replace("y = Relu (x)", "t = Relu (x) y = Add (t, z)"))
    assert [diagnostic["code"] for diagnostic in found] == ["not-checked", "undefined-name"]


def test_it_ends_with_its_input(connect):
    wire = connect()
    wire.start()
    wire.process.stdin.close()
    assert wire.process.wait(60) == 1


def test_it_ends_when_the_client_dies_and_leaves_the_pipe_open(connect):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as client:
        wire = connect()
        wire.start(processId=client.pid)
        client.kill()
    assert wire.process.wait(60) == 1
