import onnx
from lsprotocol import types as lsp

from tests.files.workspace.models import weighty_model
from tests.files.workspace.test_documents import PROTOBUF_TEXT
from tests.random_protos import canonical
from tests.support import HEADER


def execute(editor, command, **argument):
    return editor.lsp.workspace_execute_command_async(lsp.ExecuteCommandParams(command, [argument]))


async def test_a_binary_model_is_viewed_copied_edited_and_saved(editor):
    model, path = weighty_model(), editor.root / "a é.onnx"
    onnx.save(model, path)
    view_uri = path.as_uri().replace("file://", "onnx-model:")
    text = (await editor.lsp.protocol.send_request_async("onnx/modelText", {"uri": path.as_uri()})).text
    assert len(text) < 1000
    for uri in (path.as_uri(), view_uri):
        assert await editor.diagnostics(editor.open(uri, text)) == []

    copy = await execute(editor, "onnx-lsp.editAsText", uri=view_uri)
    assert copy == path.with_suffix(".onnxtxt").as_uri()
    editor.open(copy, path.with_suffix(".onnxtxt").read_text("utf-8").replace("net (", "edited ("))
    assert await editor.diagnostics(copy) == []
    assert await execute(editor, "onnx-lsp.saveAs", uri=copy) == (editor.root / "a é_2.onnx").as_uri()
    model.graph.name = "edited"
    assert canonical(onnx.load(editor.root / "a é_2.onnx")) == canonical(model)
    assert await execute(editor, "onnx-lsp.saveAs", uri=copy, target=path.as_uri()) == path.as_uri()
    assert onnx.load(path).graph.name == "edited"

    untitled = editor.open("untitled:Untitled-1", HEADER + "g (float x) => (float x) {}")
    assert await execute(editor, "onnx-lsp.saveAs", uri=untitled) is None
    assert "give a target" in editor.lsp.messages[-1].message


async def test_protobuf_text_is_checked_and_converted(editor):
    uri = editor.open("a.onnxtxt", PROTOBUF_TEXT)
    errors = [found for found in await editor.diagnostics(uri) if found.severity == lsp.DiagnosticSeverity.Error]
    assert [(found.code, found.range.start.line) for found in errors] == [
        ("unknown-operator", 17),
        ("duplicate-name", 23),
    ]
    assert errors[1].related_information[0].location.range.start.line == 6
    hover = lsp.HoverParams(lsp.TextDocumentIdentifier(uri), lsp.Position(5, 4))
    assert await editor.lsp.text_document_hover_async(hover) is None

    editor.change(uri, (4, 2), (4, 2), "x")
    (broken,) = await editor.diagnostics(uri)
    assert (broken.code, broken.range.start.line) == ("unreadable-file", 4)
    assert not await editor.actions(uri, (4, 0))
    editor.change(uri, (4, 2), (4, 3), "")

    (action,) = await editor.actions(uri, (17, 0))
    (edit,) = action.edit.document_changes[0].edits
    assert edit.new_text.startswith("# A comment with a { brace.\n<")
    assert onnx.parser.parse_model(edit.new_text).graph.name == "g_continued"
    editor.change(uri, (0, 0), (edit.range.end.line, edit.range.end.character), edit.new_text)
    unknown = next(found for found in await editor.diagnostics(uri) if found.code == "unknown-operator")
    assert "Reloo" in edit.new_text.splitlines()[unknown.range.start.line]
