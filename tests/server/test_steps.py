"""Every step is a command, on a binary model as on a text. It is proved, and gives what the command line gives."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.files.workspace.ownership import bytes_on_disk
from onnx_lsp.passes.steps.registry import all_steps
from onnx_lsp.server.uris import path_of
from tests.editors.models import write_layers
from tests.server.users import ASK, BUTTONS, MESSAGE, RELU, WAITING
from tests.server.wire import at, within
from tests.support import cli

pytestmark = pytest.mark.usefixtures("here")

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_binary_model_gets_what_the_command_line_gives_and_stays_as_it_was(user):
    original, me = write_layers(Path("m.onnx")).read_bytes(), user("m.onnx")
    me.will_answer(Path("half.onnx").absolute().as_uri())
    answer = me.do("edit", step="float16")
    assert cli("edit", "m.onnx", "--float16", "-o", "wanted.onnx").exit_code == 0
    assert (Path("half.onnx").read_bytes(), Path("m.onnx").read_bytes()) == (Path("wanted.onnx").read_bytes(), original)
    assert (me.last(ASK)["value"].endswith("m_float16.onnx"), answer["bytes"][1] < 0.51 * len(original)) == (True, True)
    assert all(part in me.last("onnx/showDiff")["message"] for part in (" nodes, ", "MB → ", "gives close results on"))
    assert (me.last("onnx/showDiff")["uri"], me.last("onnx/showDiff")["before"]) == (answer["uri"], me.text)


def test_nothing_is_written_if_the_user_names_no_file(user):
    write_layers(Path("m.onnx"))
    assert (user("m.onnx").do("edit", step="simplify"), list(map(str, Path().glob("*.onnx")))) == (None, ["m.onnx"])


def test_a_client_with_no_code_of_ours_gets_buttons_and_a_diff(user):
    size, me = write_layers(Path("m.onnx")).stat().st_size, user("m.onnx", dialogs=False)
    me.will_answer({"title": "Replace m.onnx"}, {"title": "Show the diff"}, method=BUTTONS)
    me.do("edit", step="simplify")
    diff = path_of(me.wire.receive(lambda message: message.get("method") == "window/showDocument")["params"]["uri"])
    where, done = me.wire.sent(BUTTONS)
    assert [each["title"] for each in where["actions"]] == ["Save as m_simplify.onnx", "Replace m.onnx"]
    assert ("gives the same results" in done["message"], Path("m.onnx").stat().st_size < size) == (True, True)
    assert any(line.startswith("-") and "Identity" in line for line in diff.read_text().splitlines())
    assert not [message for message in me.wire.received if message.get("method", "").startswith("onnx/ask")]


def test_a_text_is_whole_after_each_step_after_undo_and_unsaved(user):
    cli("convert", write_layers(Path("m.onnx")), "m.onnxtxt")
    texts, me = [Path("m.onnxtxt").read_text()], user("m.onnxtxt")
    for step in ("float16", "simplify", "readable"):
        assert "not proved" not in str(me.do("edit", step=step)["notes"])
        texts.append(me.text)
    assert (len(set(texts)), max(map(len, texts)) < 2 * len(texts[0])) == (4, True)
    assert Path("m.onnxtxt").read_text() == texts[0]
    for text in texts:
        Path("m.onnxtxt").write_text(text)
        assert cli("run", "m.onnxtxt", "--reference", "m.onnx", "--min-snr", "40").exit_code == 0
    assert bytes_on_disk(Path("m.onnxtxt")) < 0.52 * Path("m.onnx").stat().st_size


def test_each_step_asks_for_its_argument_with_the_models_own_names(user):
    write_layers(Path("m.onnx"))
    me, offered = user("m.onnx"), {}
    for name, step in all_steps().items():
        if step.takes and name != "inline":
            me.do("edit", step=name)
            offered[name] = [each["label"] for each in me.last(ASK).get("choices", ())]
    assert (offered["dim"], offered["free-size"], "21" in offered["opset"]) == (["batch"], ["x:1"], True)
    assert ("layer.1" in offered["float16-nodes"], offered["outputs"][0]) == (True, "y")
    me.will_answer(["Write sizes in place of dimension names"], ["batch"], "3", Path("o.onnx").absolute().as_uri())
    me.do("edit")
    assert onnx.load("o.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3


def test_the_words_of_a_command_line(user):
    write_layers(Path("m.onnx"))
    me, words = user("m.onnx"), ["--float16", "--keep-float", "Tanh", "--dim", "batch=2", "--min-snr", "30"]
    me.do("edit", step="simplify", words=[*words, "-o", "ours.onnx"])
    cli("edit", "m.onnx", "--simplify", *words, "-o", "theirs.onnx")
    assert Path("ours.onnx").read_bytes() == Path("theirs.onnx").read_bytes()
    me.do("edit", step="simplify", words=["--frobnicate"])
    assert "--frobnicate" in me.last(MESSAGE)["message"]


def test_a_refusal_goes_to_its_node_and_offers_a_sample(user):
    me = user("m.onnxtxt", RELU)
    np.savez("real.npz", x=np.float32([[1, -1]]))
    me.will_answer({"title": "Prove it on a sample…"}, {"title": "Do it without proof"}, method=BUTTONS)
    me.will_answer(Path("real.npz").absolute().as_uri())
    assert me.do("edit", step="replace", value=["y = Relu (x)", "y = Abs (x)"]) is None
    me.apply(me.wire.receive(lambda message: message.get("method") == "workspace/applyEdit")["params"]["edit"])
    assert me.last("window/showDocument")["selection"]["start"] == {"line": me.line_of("Abs"), "character": 6}
    assert ["refused at line 4" in each["message"] for each in me.wire.sent(BUTTONS)] == [True, True]
    assert "not proved" in me.last("onnx/showDiff")["message"]


@pytest.mark.parametrize(("fault", "words"), [("Relu (tt)", "`tt` is not defined"), ("Relu (t", "expected")])
def test_a_model_with_errors_goes_to_the_error(user, fault, words):
    me = user("m.onnxtxt", RELU.replace("Relu (t)", fault))
    me.do("edit", step="simplify")
    assert (words in me.last(MESSAGE)["message"], "onnx-lsp check" in me.last(MESSAGE)["message"]) == (True, False)
    assert me.last("window/showDocument")["selection"]["start"]["line"] == me.line_of("Relu")


def test_a_refactoring_names_the_syntax_error_that_is_elsewhere(user):
    me = user("m.onnxtxt", RELU.replace("Relu (t)", "Relu (t"))
    params = within((2, 2), (2, 9), me.uri) | {"context": {"diagnostics": [], "only": ["refactor.extract.function"]}}
    assert "syntax error on line 4" in me.wire.ask("textDocument/codeAction", params)["error"]["message"]


@pytest.mark.parametrize("meanwhile", ["types", "cancels"])
def test_the_server_answers_during_a_proof_and_applies_no_stale_result(user, meanwhile):
    me = user("m.onnxtxt", RELU, prelude=WAITING)
    token = me.begin(step="simplify")
    if meanwhile == "types":
        me.type(RELU.replace("Relu", "Tanh"))
    else:
        me.wire.send("window/workDoneProgress/cancel", {"token": token})
    assert me.wire.result("textDocument/hover", at(2, 2, me.uri))
    assert (me.finish(), me.wire.sent("workspace/applyEdit")) == (None, [])
    assert (
        ("changed meanwhile" in me.last(BUTTONS)["message"])
        if meanwhile == "types"
        else "stopped" in me.last(MESSAGE)["message"]
    )


def test_one_action_takes_the_layer_under_the_cursor_or_in_the_graph(user):
    write_layers(Path("m.onnx"))
    me = user("m.onnx")
    offered = me.actions_at("Tanh")
    me.run(offered["Extract the block `layer.0` into a new model"])
    assert [found.severity for found in onnx_lsp.check("m_part.onnxtxt")] == []
    assert Path("m_part.onnxtxt").read_text().count("MatMul (") == 2
    me.will_answer(Path("o.onnx").absolute().as_uri())
    assert me.run(offered["Simplify the block `layer.0`"])["nodes"] == [18, 17]
    boxed = me.wire.result("onnx/actions", within((0, 0), (0, 0), me.uri) | {"box": "block:layer.2"})
    me.will_answer(Path("half.onnx").absolute().as_uri())
    me.run(next(each for each in boxed if each["title"] == "Compute the block `layer.2` in float16"))
    assert {each.name[:7] for each in onnx.load("half.onnx").graph.initializer if each.data_type == 10} == {"layer.2"}


@pytest.mark.parametrize("how", ["action", "command"])
def test_a_change_that_keeps_the_meaning_leaves_no_error_from_the_reference(user, how):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    me = user("attention.onnxtxt")
    if how == "action":
        line = me.line_of("Softmax")
        params = within((line, 2), (line + 1, 9), me.uri) | {
            "context": {"diagnostics": [], "only": ["refactor.extract.function"]}
        }
        me.apply(me.wire.result("textDocument/codeAction", params)[0]["edit"])
    else:
        me.do("edit", step="float16")
    assert (me.version, me.errors()) == (1, [])


def test_a_float16_model_gets_a_verdict_that_suits_it_and_one_action_sets_a_threshold(user):
    cli("edit", write_layers(Path("m.onnx")), "--float16", "-o", "half.onnxtxt")
    me = user("half.onnxtxt")
    me.do("setReference", path="m.onnx", compare="numbers")
    me.do("compareNumbers")
    (verdict, _), (action, command) = me.verdicts().items()
    assert (verdict.startswith("The numbers agree, at"), action.startswith("Require"), me.errors()) == (True, True, [])
    assert me.wire.result("textDocument/codeLens", at(0, 0, me.uri))[0]["command"]["title"] == verdict
    me.run(command)
    Path("half.onnxtxt").write_text(me.text)
    assert cli("run", "half.onnxtxt").exit_code == 0


def test_numbers_and_structure_do_not_switch_each_other_off(user):
    Path("r.onnxtxt").write_text(RELU.replace("Identity", "Relu"))
    me = user("m.onnxtxt", RELU)
    me.do("setReference", path="r.onnxtxt", compare="numbers")
    me.run(me.verdicts()["The numbers are not compared yet"])
    assert (list(me.verdicts()), me.errors()) == (["The numbers agree"], [])
    me.do("compare")
    assert (len(me.verdicts()), me.errors()) == (2, ["reference-mismatch"])
    me.do("compareNumbers")
    assert (len(me.verdicts()), me.errors()) == (2, ["reference-mismatch"])
    me.do("setReference", path="")
    assert me.text == RELU


def test_a_targets_verdict_leads_to_its_finding_and_its_step(user):
    onnx.save(onnx.parser.parse_model(RELU.replace("ir_version: 10", "ir_version: 11")), "m.onnx")
    me = user("m.onnx")
    me.will_answer(["openvino", "onnxruntime==1.22"], Path("o.onnx").absolute().as_uri())
    me.do("chooseTargets")
    supported, refused, rewrite = (title for title in me.verdicts() if not title.startswith("Run it on"))
    assert rewrite == "Rewrite it for onnxruntime"
    assert (supported.startswith("Supported by openvino"), refused.startswith("onnxruntime 1.22 refuses")) == (
        True,
        True,
    )
    me.will_answer({"title": "Change the IR version to 10"}, method=BUTTONS)
    me.run(me.verdicts()[refused])
    me.wire.receive(lambda message: message.get("method") == "onnx/showDiff")
    assert onnx.load("o.onnx").ir_version == 10


def test_an_editable_copy_opens_at_the_same_node(user):
    write_layers(Path("m.onnx"))
    me = user("m.onnx")
    me.do("editAsText", position={"line": me.text[: me.text.rindex("Tanh")].count("\n"), "character": 4})
    line, character = me.last("window/showDocument")["selection"]["start"].values()
    found = Path("m.onnxtxt").read_text().splitlines()[line]
    assert (found[character:].startswith("Tanh"), "layer.2" in found) == (True, True)
