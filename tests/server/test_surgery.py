"""The small steps are where the thing is, on a binary model too. So are a plugin's rules."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_lsp.server.uris import path_of
from tests.lint.test_plugins import PAGE, install
from tests.server.users import ASK
from tests.server.wire import at, within
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("here")

MODEL = (
    HEADER + "g (float[N,2] x) => (float[N,2] y) <float[2] gain = {1, 2}> {\n  t = Mul (x, gain)\n  y = Tanh (t)\n}\n"
)


def place_of(me, part):
    return me.line_of(part), me.text.splitlines()[me.line_of(part)].index(part)


def interface_of(path):
    graph = onnx.load(path).graph
    return [each.name for each in (*graph.input, *graph.output)]


@pytest.fixture
def binary(user):
    onnx.save(onnx.parser.parse_model(MODEL), "m.onnx")
    return user("m.onnx")


def test_f2_on_an_input_of_a_binary_model(binary):
    binary.will_answer("audio", Path("new.onnx").absolute().as_uri())
    place = place_of(binary, "x) =>")
    binary.do("edit", step="rename", here=True, range=within(place, place, binary.uri)["range"])
    assert (binary.wire.sent(ASK)[0]["value"], interface_of("new.onnx")) == ("x", ["audio", "y"])
    assert cli("edit", "m.onnx", "--rename", "x=audio", "-o", "wanted.onnx").exit_code == 0
    assert Path("new.onnx").read_bytes() == Path("wanted.onnx").read_bytes()


def test_the_protocol_s_own_rename_on_a_binary_model(binary):
    binary.will_answer(Path("new.onnx").absolute().as_uri())
    binary.wire.result("textDocument/rename", at(*place_of(binary, "x) =>"), binary.uri) | {"newName": "audio"})
    binary.wire.receive(lambda message: message.get("method") == "onnx/showDiff")
    assert interface_of("new.onnx") == ["audio", "y"]


def test_a_value_becomes_an_output(binary):
    binary.will_answer(Path("new.onnx").absolute().as_uri())
    binary.run(binary.actions_at("t = Mul")["Make `t` an output too"])
    assert interface_of("new.onnx") == ["x", "y", "t"]


def test_a_weight_gets_the_values_of_a_file_beside_the_model(user):
    Path("folder").mkdir()
    np.save("folder/new.npy", np.float32([7, 8]))
    me = user("folder/m.onnxtxt", MODEL)
    me.will_answer("new.npy")
    me.run(me.actions_at("gain)")["Give `gain` new values…"])
    assert "float[2] gain = {7" in me.text


def test_a_part_is_picked_or_typed(user):
    Path("head.onnxtxt").write_text(HEADER + "h (float[n,2] y) => (float[n,2] p) { p = Softmax (y) }")
    me = user("m.onnxtxt", MODEL)
    me.will_answer(["head.onnxtxt"], ["Type some nodes…"], "label = ArgMax <axis = 1> (p)")
    me.run(me.actions_at("y) <")["Join a model or nodes after the outputs…"])
    me.do("edit", step="append")
    assert all(part in me.text for part in ("p = Softmax (y)", "=> (int64[N,1] label)"))


def test_a_plugin_s_rule_has_its_explanation_and_a_proved_fix(user, monkeypatch):
    files = dict(re.findall(r"(?s)```\w*\n# (\S+)\n(.*?)```", PAGE))
    install(rules=files["acme.py"])
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    me = user("m.onnxtxt", files["block.onnxtxt"])
    me.verdicts()
    me.run(me.actions_at("Min")["Relu and Min can be one Clip"])
    assert ("Clip" in me.text, "gives the same results" in me.last("onnx/showDiff")["message"]) == (True, True)
    me.verdicts()
    found = me.last("textDocument/publishDiagnostics")["diagnostics"][0]
    assert "falls back to the CPU" in path_of(found["codeDescription"]["href"].partition("#")[0]).read_text()
