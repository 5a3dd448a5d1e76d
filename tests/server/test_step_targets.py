"""A step writes what the user asked for, over nothing else, and answers a bad request in plain words."""

from pathlib import Path

import onnx
import pytest

from tests.editors.models import write_layers
from tests.server.users import BUTTONS, MESSAGE, RELU, WAITING
from tests.support import cli

pytestmark = pytest.mark.usefixtures("here")

WRONG = {"step": "replace", "value": ["y = Relu (x)", "y = Abs (x)"]}


def test_each_spelling_of_the_output_flag_replaces_a_file_only_when_told_to(user):
    me, taken = user("m.onnxtxt", RELU), Path("out/p.onnx").absolute()
    taken.parent.mkdir()
    taken.write_text("mine")
    for words in (["-o", "p.onnx"], ["--output-file", "p.onnx"], ["-o=p.onnx"], ["-op.onnx"]):
        assert me.do("edit", step="simplify", words=words, folder=str(taken.parent)) is None
        assert (me.last(MESSAGE)["message"], taken.read_text()) == (f"{taken} exists; add ! to replace it", "mine")
    assert me.do("edit", step="simplify", words=words, folder=str(taken.parent), replace=True)["uri"] == taken.as_uri()


def test_a_retry_asks_again_if_a_file_has_appeared_at_its_target(user):
    me = user("m.onnxtxt", RELU, prelude=WAITING)
    me.will_answer({"title": "Do it without proof"}, method=BUTTONS)
    me.will_answer(Path("other.onnx").absolute().as_uri())
    me.begin(**WRONG, target="o.onnx")
    Path("o.onnx").write_text("mine")
    me.finish()
    me.wire.receive(lambda message: message.get("method") == "onnx/showDiff")
    assert (Path("o.onnx").read_text(), onnx.load("other.onnx").graph.node[-1].op_type) == ("mine", "Abs")


def test_the_open_text_as_the_target_gets_an_edit(user):
    me = user("m.onnxtxt", RELU)
    me.do("edit", step="simplify", target=me.uri)
    assert ("Identity" in me.text, me.path.read_text()) == (False, RELU)


@pytest.mark.parametrize(("name", "target"), [("m.onnxtxt", None), ("m.onnxtxt", "m.onnxtxt"), ("m.json", "m.json")])
def test_nothing_is_written_after_typing(user, name, target):
    cli("convert", write_layers(Path("m.onnx"), 128), name)
    me = user(name, prelude=WAITING)
    files = {path: path.read_bytes() for path in Path().glob("m.*")}
    me.begin(step="float16", target=target)
    me.type(me.text + "\n")
    assert (me.finish(), "changed meanwhile" in me.last(BUTTONS)["message"]) == (None, True)
    assert {path: path.read_bytes() for path in Path().glob("m.*")} == files


def test_neither_a_run_nor_another_step_cancels_a_proof(user):
    me = user("m.onnxtxt", RELU, prelude=WAITING)
    me.begin(step="simplify")
    assert me.do("run")
    assert (me.do("edit", step="float16"), "another step" in me.last(MESSAGE)["message"]) == (None, True)
    assert me.finish()["nodes"] == [2, 1]


def test_a_step_that_changes_nothing_still_writes_its_target(user):
    user("m.onnxtxt", RELU).do("edit", words=["--opset", "21", "-o", "same.onnx"])
    cli("edit", "m.onnxtxt", "--opset", "21", "-o", "wanted.onnx")
    assert Path("same.onnx").read_bytes() == Path("wanted.onnx").read_bytes()


def test_a_bad_request_gets_a_plain_message(user):
    me = user("m.onnxtxt", RELU)
    me.will_answer(["bogus"], 3)
    for argument, words in [
        ({"words": ["--simplify", "-o", "a" * 300 + ".onnx"]}, "cannot write"),
        ({"words": ["--simplify", "-o", "~no-such-user/x.onnx"]}, "there is no folder"),
        ({"words": ["--simplify", "--sample", "a" * 300 + ".npz"]}, "aaa.npz"),
        ({"steps": [["keep-float", ["Relu"]]]}, "give a step"),
        ({"steps": [["float16", None], ["keep-float", 3], ["keep-float", 4]]}, "`keep-float` takes a list"),
        ({"steps": [["nope", 1]]}, "there is no step `nope`"),
        ({"step": "simplify", "ask": 3}, "`ask` takes a list"),
        ({"step": "float16-nodes", "value": ["y"], "scope": 0}, "`scope` takes a text"),
        ({}, "there is no step `bogus`"),
        ({}, "not a list of labels"),
    ]:
        assert me.do("edit", **argument) is None
        assert words in me.last(MESSAGE)["message"]


@pytest.mark.parametrize("name", ["e.onnx", "my e.onnx"])
def test_a_files_name_keeps_its_case(user, name):
    onnx.save(onnx.load(write_layers(Path("m.onnx"), 128)), name, save_as_external_data=True, location="e.bin")
    me = user(name)
    me.do("edit", step="float16", target=me.uri)
    assert f". {name} has its weights in" in me.last("onnx/showDiff")["message"]


def test_a_selection_is_followed_from_step_to_step(user):
    nodes = "  t = Identity (x)\n  u = MatMul (t, w)\n  v = Relu (u)\n  y = Tanh (v)\n"
    me = user("m.onnxtxt", RELU[: RELU.index("{")] + f"<float[2,2] w = {{1, 2, 3, 4}}> {{\n{nodes}}}\n")
    lines = {"start": {"line": 2, "character": 0}, "end": {"line": 5, "character": 0}}
    assert me.do("edit", words=["--simplify-nodes", "--float16-nodes"], range=lines)
    assert ("Identity" in me.text, "float16[2,2]" in me.text, "y = Tanh (v_float)" in me.text) == (False, True, True)
