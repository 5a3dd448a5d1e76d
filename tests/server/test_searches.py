"""`--int8` and `reduce` in an editor, on a binary model."""

from pathlib import Path

import onnx
import pytest

from tests.editors import models
from tests.server.users import ASK, MESSAGE
from tests.support import cli

pytestmark = pytest.mark.usefixtures("here")


def test_int8_asks_for_the_samples_and_the_threshold(user):
    models.write_samples(models.write_layers(Path("m.onnx")), Path("real"))
    me = user("m.onnx")
    me.will_answer(["real/"], "25", Path("new.onnx").absolute().as_uri())
    answer = me.do("edit", step="int8")
    assert me.wire.sent(ASK)[0]["choices"][0] == {"label": "real/", "detail": "4 files"}
    assert (answer["bytes"][1] < 0.4 * answer["bytes"][0], "1 held-back sample" in answer["notes"][0]) == (True, True)


def test_reduce_gives_what_the_command_line_gives(user):
    models.write_failing(Path("m.onnx"))
    me = user("m.onnx")
    me.will_answer(["onnxruntime"], Path("a.onnx").absolute().as_uri())
    assert (me.do("reduce")["nodes"], "None of your weights" in me.last(MESSAGE)["message"]) == ([4, 1], True)
    assert cli("reduce", "m.onnx", "-o", "b.onnx").exit_code == 0
    assert onnx.load("a.onnx").graph == onnx.load("b.onnx").graph
