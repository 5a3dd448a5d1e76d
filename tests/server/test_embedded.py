import copy

import onnx
from lsprotocol import types as lsp

from tests.server.conftest import CAPABILITIES

PYTHON = '''\
import onnx
first = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    g (float[N,2] x) => (float[N,2] y) {
        a = Neg (x)
        y = Relu (a)
    }
""")
second = "😀", onnx.parser.parse_graph(f"g ({kind}[2] x) => (float[2] y) {{\\n y = Reloo (x) }}")
third = onnx.parser.parse_graph(f"")
'''


def at(uri, line, character):
    return {"text_document": lsp.TextDocumentIdentifier(uri), "position": lsp.Position(line, character)}


def numbers(range_):
    return range_.start.line, range_.start.character, range_.end.line, range_.end.character


async def test_features_work_inside_python_strings_and_nowhere_else(start_editor):
    capabilities = copy.deepcopy(CAPABILITIES)
    item = lsp.ClientCompletionItemOptions(snippet_support=True)
    capabilities.text_document.completion = lsp.CompletionClientCapabilities(completion_item=item)
    editor = await start_editor(capabilities)
    client, uri = editor.lsp, editor.open("test.py", PYTHON, "python")
    converter = client.protocol._converter  # it reads any code action that has a command as a bare command
    converter.register_structure_hook(lsp.Command | lsp.CodeAction, lambda a, _: converter.structure(a, lsp.CodeAction))
    document = lsp.TextDocumentIdentifier(uri)
    (found,) = await editor.diagnostics(uri)
    assert (found.code, numbers(found.range)) == ("unknown-operator", (8, 82, 8, 87))

    hover = await client.text_document_hover_async(lsp.HoverParams(**at(uri, 5, 18)))
    assert ("float[N,2]" in hover.contents.value, numbers(hover.range)) == (True, (5, 18, 5, 19))
    for outside in ((1, 2), (8, 47), (9, 0)):
        assert await client.text_document_hover_async(lsp.HoverParams(**at(uri, *outside))) is None
    place = await client.text_document_definition_async(lsp.DefinitionParams(**at(uri, 5, 18)))
    assert numbers((place[0] if isinstance(place, list | tuple) else place).range) == (4, 8, 4, 9)
    whole = lsp.Range(lsp.Position(0, 0), lsp.Position(10, 0))
    hints = await client.text_document_inlay_hint_async(lsp.InlayHintParams(document, whole))
    assert [(hint.position.line, hint.position.character) for hint in hints[:2]] == [(4, 9), (5, 9)]

    renamed = await client.text_document_rename_async(lsp.RenameParams(**at(uri, 4, 8), new_name="a/b"))
    assert [(numbers(e.range), e.new_text) for e in renamed.document_changes[0].edits] == [
        ((4, 8, 4, 9), '"a/b"'),
        ((5, 18, 5, 19), '"a/b"'),
    ]
    offered = await client.text_document_completion_async(lsp.CompletionParams(**at(uri, 9, 34)))
    skeleton = next(item.text_edit.new_text for item in offered.items if "ir_version" in item.text_edit.new_text)
    assert all(piece in skeleton for piece in ('\\\\"\\\\"', "{{", "\\\\n", "${1:")) and "\n" not in skeleton

    fix, *others = await editor.actions(uri, (8, 83))
    (edit,) = fix.edit.document_changes[0].edits
    assert (numbers(edit.range), edit.new_text) == ((8, 85, 8, 87), "u")  # of `Reloo`
    assert {action.kind for action in others} == {"quickfix"}
    (extraction,) = await editor.actions(uri, (4, 8), (5, 20), ["refactor.extract.model"])
    onnx.checker.check_model(onnx.parser.parse_model(extraction.edit.document_changes[1].edits[0].new_text), True)
    assert not await editor.actions(uri, (4, 8), only=["source"])
    assert not await editor.actions(uri, (0, 0))
    formatting = lsp.DocumentFormattingParams(document, lsp.FormattingOptions(4, True))
    assert await client.text_document_formatting_async(formatting) is None
    assert await client.text_document_document_symbol_async(lsp.DocumentSymbolParams(document)) is None

    editor.change(uri, (0, 0), (0, 0), "\n")
    assert numbers((await editor.diagnostics(uri))[0].range) == (9, 82, 9, 87)
    editor.change(uri, (0, 0), (0, 0), "def (")
    assert await editor.diagnostics(uri) == []


async def test_cpp_and_markdown_and_the_switch(editor):
    graph = "g (float x) => (float y) { y = Reloo (x) }"
    cpp = editor.open("a.h", f'auto code = R"ONNX({graph})ONNX";', "c")
    markdown = editor.open("untitled:Untitled-1", f"Text\n```onnx\n{graph}\n```\n", "markdown")
    assert [numbers(found.range) for found in await editor.diagnostics(cpp)] == [(0, 50, 0, 55)]
    assert [numbers(found.range) for found in await editor.diagnostics(markdown)] == [(2, 31, 2, 36)]
    editor.lsp.workspace_did_change_configuration(lsp.DidChangeConfigurationParams({"onnx-lsp": {"embedded": False}}))
    assert await editor.diagnostics(cpp, lambda found: not found) == []
