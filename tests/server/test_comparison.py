import pytest
from lsprotocol import types as lsp

from tests.passes.comparison.support import model

DIRECTIVE = '# onnx-lsp: reference = "reference.onnxtxt"\n'
TEXT = model("a = Abs (x); b = Neg (a); c = Abs (b); d = Neg (c); y = Tanh (d)  # last") + DIRECTIVE
REFERENCE = model("p = Abs (x); q = Neg (p); r = Abs (q); s = Neg (r); y = Relu (s)")


@pytest.fixture
def editor(editor):
    """lsprotocol reads any code action that has a command as a bare command."""
    converter = editor.lsp.protocol._converter
    converter.register_structure_hook(lsp.Command | lsp.CodeAction, lambda a, _: converter.structure(a, lsp.CodeAction))
    return editor


async def chosen(editor, action):
    """Runs the action's command, and returns the message that it shows."""
    count, command = len(editor.lsp.messages), action.command
    await editor.lsp.workspace_execute_command_async(lsp.ExecuteCommandParams(command.command, command.arguments))
    return (await editor.until(lambda: editor.lsp.messages[count:]))[0].message


async def test_verdict_alignment_and_search(editor):
    (editor.root / "reference.onnxtxt").write_text(REFERENCE)
    uri = editor.open("m.onnxtxt", TEXT)
    await editor.diagnostics(
        uri,
        lambda found: [(d.code, d.range.start.line) for d in found if d.severity == 1] == [("reference-mismatch", 6)],
    )
    (compare,) = await editor.actions(uri, (2, 2), only=["source.compare"])
    assert await chosen(editor, compare) == "1 difference from reference.onnxtxt."

    aligned = await editor.lsp.protocol.send_request_async("onnx/alignedReference", {"textDocument": {"uri": uri}})
    aligned = aligned if isinstance(aligned, dict) else aligned._asdict()
    assert aligned == {"text": TEXT.replace("Tanh", "Relu"), "reference": (editor.root / "reference.onnxtxt").as_uri()}

    here, there = await editor.actions(uri, (2, 2), (3, 13), only=["source.find"])
    assert await chosen(editor, here) == "The selection occurs once elsewhere, from line 5."
    assert await chosen(editor, there) == "The selection occurs 2 times in reference.onnxtxt, from lines 3, 5."

    (editor.root / "reference.onnxtxt").write_text(REFERENCE.replace("Relu", "Tanh") + "\n")
    await editor.diagnostics(uri, lambda found: all(d.severity != 1 for d in found))
    assert await chosen(editor, compare) == "Isomorphic to reference.onnxtxt."


async def test_with_no_reference_the_answer_says_how_to_set_one(editor):
    (compare,) = await editor.actions(editor.open("m.onnxtxt", REFERENCE), (2, 2), only=["source.compare"])
    assert "or set `reference`" in await chosen(editor, compare)
