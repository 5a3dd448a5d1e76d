import numpy as np
import onnx
from lsprotocol import types as lsp
from pygls.uris import to_fs_path

from tests.support import HEADER

MODEL = f"""{HEADER}g (float[N,4] x) => (float[N,4] y) {{
  a = Neg (x)
  b = Relu (a)
  c = Neg (b)
  y = Relu (c)
}}
"""


def created(action):
    """The URI and the text of the new file."""
    creation, edit = action.edit.document_changes
    assert (creation.options.overwrite, creation.options.ignore_if_exists) == (False, False)
    assert edit.text_document.uri == creation.uri
    return creation.uri, edit.edits[0].new_text


def applied(text, action):
    lines = text.splitlines(keepends=True)
    for edit in reversed(action.edit.document_changes[0].edits):
        start, end = (len("".join(lines[: at.line])) + at.character for at in (edit.range.start, edit.range.end))
        text = text[:start] + edit.new_text + text[end:]
    return text


def operators(text):
    model = onnx.parser.parse_model(text)
    onnx.checker.check_model(model, full_check=True)
    return [node.op_type for node in model.graph.node]


async def report(editor, action):
    params = lsp.ExecuteCommandParams(action.command.command, action.command.arguments)
    await editor.lsp.workspace_execute_command_async(params)
    return editor.lsp.messages[-1]


async def test_extract_a_model(editor):
    (editor.root / "m_part.onnxtxt").write_text("mine")
    uri = editor.open("m.onnxtxt", MODEL)
    (action,) = await editor.actions(uri, (3, 0), (5, 0), ["refactor.extract.model"])
    target, text = created(action)
    assert (target, operators(text)) == ((editor.root / "m_part2.onnxtxt").as_uri(), ["Relu", "Neg"])
    assert (await report(editor, action)).message == "Extracted m_part2.onnxtxt."

    _, needs = await editor.actions(uri, (4, 11), only=["refactor.extract.model"])
    assert needs.title == "Extract everything that `b` needs into a new model"
    assert operators(created(needs)[1]) == ["Neg", "Relu"]
    assert not await editor.actions(uri, (0, 3), only=["refactor.extract"])

    untitled = editor.open("untitled:Untitled-1", MODEL.replace("Neg (x)", "mine.Op (x)"))
    action, _ = await editor.actions(untitled, (3, 2), only=["refactor.extract.model"])
    assert created(action)[0] == (editor.root / "Untitled-1_part.onnxtxt").as_uri()
    message = await report(editor, action)
    assert message.type == lsp.MessageType.Warning
    assert "the type of `a`" in message.message


async def test_a_part_of_a_binary_model_gets_its_own_weights_file(editor):
    model = onnx.parser.parse_model(f"{HEADER}g (float[999] x) => (float[999] y) {{ a = Add (x, v) y = Mul (a, w) }}")
    weights = np.arange(1998, dtype=np.float32).reshape(2, 999)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, "vw"))
    onnx.save(model, path := editor.root / "m.onnx")
    text = (await editor.lsp.protocol.send_request_async("onnx/modelText", {"uri": path.as_uri()})).text
    line = next(number for number, line in enumerate(text.splitlines()) if "Mul" in line)
    action, _ = await editor.actions(editor.open("m.onnx", text), (line, 2), only=["refactor.extract.model"])
    target, part = created(action)
    (editor.root / "m_part.onnxtxt").write_text(part)
    assert (await report(editor, action)).type == lsp.MessageType.Info
    (tensor,) = onnx.load(to_fs_path(target)).graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), weights[1])


async def test_extract_a_function_everywhere_and_inline_it_again(editor):
    uri = editor.open("m.onnxtxt", MODEL)
    here, everywhere = await editor.actions(uri, (2, 2), (3, 14), ["refactor.extract.function"])
    assert operators(applied(MODEL, here)) == ["NegRelu", "Neg", "Relu"]
    text = applied(MODEL, everywhere)
    assert operators(text) == ["NegRelu", "NegRelu"]

    one, both = await editor.actions(editor.open("n.onnxtxt", text), (2, 8), only=["refactor.inline"])
    assert operators(applied(text, one)) == ["Neg", "Relu", "NegRelu"]
    assert both.title == "Inline all 2 calls of `local.NegRelu` and remove the function"
    assert applied(text, both) == MODEL.replace("c = Neg", "a_2 = Neg").replace("(c)", "(a_2)")
