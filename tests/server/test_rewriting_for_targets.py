"""A target's refusals are mended from an editor, on a binary model as on a text."""

from pathlib import Path

import onnx
import pytest

from tests.server.users import ASK, MESSAGE
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("here")

MODEL = HEADER + "g (float[N,2] x) => (float[N,2] y) {\n  t = Neg (x)\n  y = HardSigmoid (t)\n}\n"


@pytest.fixture(autouse=True)
def chip(here):
    Path("chip.toml").write_text('operators = ["Add", "Clip", "Mul"]')
    Path("other.toml").write_text("[project]")


def test_each_finding_has_a_fix_for_its_nodes_and_one_for_all(user):
    me = user("m.onnxtxt", f'# onnx-lsp: target = "chip.toml"\n{MODEL}')
    assert "Rewrite it for chip.toml" in me.verdicts()
    me.run(me.actions_at("Neg")["Rewrite this Neg for chip.toml"])
    assert ("Neg" in me.text, "HardSigmoid" in me.text) == (False, True)
    me.verdicts()
    me.run(me.actions_at("HardSigmoid")["Rewrite all that chip.toml refuses"])
    assert list(me.verdicts()) == ["Supported by chip.toml, by its documents"]


def test_a_binary_model_gets_what_the_command_line_gives(user):
    onnx.save(onnx.parser.parse_model(MODEL), "m.onnx")
    me = user("m.onnx")
    me.will_answer(["chip.toml"], Path("mine.onnx").absolute().as_uri())
    me.do("edit", step="target")
    offered = [each["label"] for each in me.wire.sent(ASK)[0]["choices"]]
    assert (offered[0], "opencv" in offered, "other.toml" in offered) == ("chip.toml", True, False)
    assert cli("edit", "m.onnx", "--target", "chip.toml", "-o", "wanted.onnx").exit_code == 0
    assert Path("mine.onnx").read_bytes() == Path("wanted.onnx").read_bytes()


def test_a_mistake_in_the_target_s_file_is_shown(user):
    Path("chip.toml").write_text('operators = ["Ad"]')
    me = user("m.onnxtxt", f'# onnx-lsp: target = "chip.toml"\n{MODEL}')
    assert (list(me.verdicts()), me.errors()) == (["A target's file cannot be read"], ["bad-setting"])


def test_the_runtime_for_a_run_is_asked_for(user):
    me = user("m.onnxtxt", MODEL)
    me.will_answer(["reference"])
    assert me.do("run", runtime=True)["runtime"] == "reference"
    assert "reference evaluator" in me.last(MESSAGE)["message"]
