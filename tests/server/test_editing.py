"""The formatter, fixes, whole-model actions and settings, over the protocol."""

import attrs
from lsprotocol import types as lsp

from tests.edits import edited
from tests.server.conftest import CAPABILITIES

MODEL = """<ir_version: 10, opset_import: ["" : 17]>
g (float[N,3] x) => (float[N,1] y) {
  "😀" = Abss (x)
  unused = Neg (x)
  y = ReduceMax <axes = [1]> (x)
}
"""


def after(text, edit):
    return edited(text, edit.document_changes[0].edits)


async def test_formatting(editor):
    text = 'g (float x) => (y) {\r\n"😀"=Abs( x )\r\nt=Neg( "😀" )\r\ny=Exp( t )\r\n}\r\n'
    document, options = lsp.TextDocumentIdentifier(editor.open("a.onnxtxt", text)), lsp.FormattingOptions(4, True)
    edits = await editor.lsp.text_document_formatting_async(lsp.DocumentFormattingParams(document, options))
    assert edited(text, edits).split("\r\n")[1:4] == ['  "😀" = Abs (x)', '  t = Neg ("😀")', "  y = Exp (t)"]
    line = lsp.Range(lsp.Position(2, 0), lsp.Position(3, 0))
    edits = await editor.lsp.text_document_range_formatting_async(
        lsp.DocumentRangeFormattingParams(document, line, options)
    )
    assert edited(text, edits) == text.replace('t=Neg( "😀" )', '  t = Neg ("😀")')


async def test_formatting_says_which_syntax_error_stops_it(editor):
    options, line = lsp.FormattingOptions(4, True), lsp.Range(lsp.Position(0, 0), lsp.Position(1, 0))
    empty = lsp.TextDocumentIdentifier(editor.open("empty.onnxtxt", ""))
    broken = lsp.TextDocumentIdentifier(editor.open("a.onnxtxt", "g (float x) => (y) {\ny=Abs(x,,=)\n}"))
    for document in (empty, broken):
        assert not await editor.lsp.text_document_formatting_async(lsp.DocumentFormattingParams(document, options))
        params = lsp.DocumentRangeFormattingParams(document, line, options)
        assert not await editor.lsp.text_document_range_formatting_async(params)
    assert ["syntax error on line 2: " in shown.message for shown in editor.lsp.messages] == [True, True]


async def test_actions_and_commands(editor):
    uri = editor.open("a.onnxtxt", MODEL)
    fix, ignore = await editor.actions(uri, (2, 10), only=["quickfix"])
    assert after(MODEL, fix.edit) == MODEL.replace("Abss", "Abs")
    assert (fix.is_preferred, fix.diagnostics[0].code) == (True, "unknown-operator")
    assert "ignore[unknown-operator]" in after(MODEL, ignore.edit)
    (everything,) = await editor.actions(uri, (0, 0), only=["source.fixAll"])
    assert after(MODEL, everything.edit) == MODEL.replace("  unused = Neg (x)\n", "")


def resolving(*parts):
    support = attrs.evolve(
        CAPABILITIES.text_document.code_action,
        data_support=True,
        resolve_support=lsp.ClientCodeActionResolveOptions(parts),
    )
    return attrs.evolve(CAPABILITIES, text_document=attrs.evolve(CAPABILITIES.text_document, code_action=support))


async def test_edits_are_made_late_for_a_client_that_can_ask(start_editor):
    editor = await start_editor(resolving("edit"))
    (action,) = await editor.actions(editor.open("a.onnxtxt", MODEL), (4, 3), only=["source.types.declare"])
    assert action.edit is None
    resolved = await editor.lsp.code_action_resolve_async(action)
    assert "float[N,3] unused" in after(MODEL, resolved.edit)


async def test_a_command_comes_with_its_edit_so_that_a_refusal_stops_both(start_editor):
    editor = await start_editor(resolving("edit", "command"))
    action, *_ = await editor.actions(editor.open("a.onnxtxt", MODEL), (4, 3), only=["refactor.extract.model"])
    assert (action.edit, action.command) == (None, None)
    resolved = await editor.lsp.code_action_resolve_async(action)
    assert resolved.edit and resolved.command.command == "onnx-lsp.reportExtraction"


async def test_a_settings_file_takes_effect_at_once(editor):
    uri = editor.open("a.onnxtxt", MODEL)
    await editor.diagnostics(uri, lambda found: len(found) == 3)
    (editor.root / "onnx-lsp.toml").write_text('ignore = ["unused-value"]')
    (left,) = await editor.diagnostics(uri, lambda found: len(found) == 1)
    assert left.code == "unknown-operator"
