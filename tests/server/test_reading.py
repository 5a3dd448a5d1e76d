"""A binary model, shown as text for reading."""

import onnx
import pytest
from lsprotocol import types as lsp

from tests.files.reading.networks import SOURCE_LINE, breadth_first, network
from tests.server.test_running import execute


class Opened:
    def __init__(self, editor, uri, text):
        self.editor, self.uri, self.lines = editor, uri, text.splitlines()
        self.document = lsp.TextDocumentIdentifier(uri)

    def at(self, word, heading):
        first = next(number for number, line in enumerate(self.lines) if heading in line)
        line = next(number for number in range(first + 1, len(self.lines)) if word in self.lines[number])
        return lsp.Position(line, self.lines[line].index(word))

    def word(self, range_):
        return self.lines[range_.start.line][range_.start.character : range_.end.character]

    async def hover(self, position):
        return (
            await self.editor.lsp.text_document_hover_async(lsp.HoverParams(self.document, position))
        ).contents.value


async def request(editor, method, **params):
    return await editor.lsp.protocol.send_request_async(method, params)


async def opened(editor, model, name="m.onnx"):
    onnx.save(model, editor.root / name)
    text = (await request(editor, "onnx/readingText", uri=(editor.root / name).as_uri())).text
    return Opened(editor, editor.open(name, text), text)


async def test_hover_hints_and_navigation_work_on_the_short_names(editor):
    view = await opened(editor, breadth_first(network("paths")))
    assert await editor.diagnostics(view.uri) == []
    operand = view.at("layers.0,", "# /layers.1/attn")
    assert 'float[batch,seq,8] "/layers.0/Add_1_output_0"' in await view.hover(operand)
    assert "layers.1.attn.query.weight" in await view.hover(view.at("float[8,8]", "# /layers.1/attn"))
    found = await editor.lsp.text_document_definition_async(lsp.DefinitionParams(view.document, operand))
    assert view.word(found.range) == "add_1"
    lines = lsp.Range(lsp.Position(operand.line, 0), lsp.Position(operand.line + 2, 0))
    hints = await editor.lsp.text_document_inlay_hint_async(lsp.InlayHintParams(view.document, lines))
    assert [view.lines[hint.position.line][: hint.position.character] for hint in hints] == ["  query", "  mul"]
    folds = await editor.lsp.text_document_folding_range_async(lsp.FoldingRangeParams(view.document))
    assert (operand.line - 1) in [fold.start_line for fold in folds]


async def test_the_two_texts_lead_to_each_other(editor):
    view = await opened(editor, breadth_first(network("paths")))
    place, document = view.at("Softmax", "# /layers.2/attn"), {"uri": view.uri}
    there = await request(editor, "onnx/counterpart", textDocument=document, position=place)
    lossless = (await request(editor, "onnx/modelText", uri=view.uri)).text
    assert lossless.splitlines()[there.line][there.character :].startswith('Softmax ("/layers.2/attn/Add')
    editor.change(view.uri, (0, 0), (len(view.lines), 0), lossless)
    back = await request(editor, "onnx/counterpart", textDocument=document, position=there._asdict())
    assert (back.line, back.character) == (place.line, place.character)


async def test_findings_stand_on_short_names_and_use_the_real_ones(start_editor):
    editor, model = await start_editor(initialization_options={"readingText": True}), network("paths")
    reference = await opened(editor, network("paths"), "r.onnx")
    next(node for node in model.graph.node if node.name == "/layers.2/mlp/Relu").op_type = "Tanh"
    next(node for node in model.graph.node if node.name == "/layers.3/Add").input[0] = "/layers.2/Ad"
    view = await opened(editor, model)
    (missing,) = [each for each in await editor.diagnostics(view.uri) if each.code == "undefined-name"]
    assert (view.word(missing.range), "`/layers.2/Ad`" in missing.message) == ("/layers.2/Ad", True)
    await execute(editor, "setReference", uri=view.uri, path="r.onnx")
    found = await editor.diagnostics(view.uri, lambda found: any(each.code == "reference-mismatch" for each in found))
    difference = next(each for each in found if each.code == "reference-mismatch")
    assert "Tanh" in view.lines[difference.range.start.line]
    assert "Relu" in reference.lines[difference.related_information[0].location.range.start.line]
    await execute(editor, "setReference", uri=view.uri, path="")


async def test_an_extraction_has_the_selected_nodes_under_their_real_names(editor):
    view = await opened(editor, network("paths"))
    line = view.at("query", "# /layers.1/attn").line
    actions = await editor.actions(view.uri, (line, 0), (line + 1, 0), ["refactor"])
    text = actions[0].edit.document_changes[1].edits[0].new_text
    assert [node.name for node in onnx.parser.parse_model(text).graph.node] == ["/layers.1/attn/query/MatMul"]


@pytest.mark.parametrize("recorded", ["/another/machine/project/net.py", "C:\\project\\net.py", "//host/share/net.py"])
async def test_the_python_source_is_found_beside_the_model(editor, recorded):
    (editor.root / "net.py").write_text("\n" * 9)
    view = await opened(editor, network("metadata", source=recorded))
    place = view.at("Relu", "# /layers.1")
    assert "From Mlp `layers.1.mlp`, `net.py:7`: `x = f(x)`" in await view.hover(place)
    (action,) = await editor.actions(view.uri, (place.line, 0), only=["source.open"])
    found = await execute(editor, "openSource", **action.command.arguments[0])
    assert (found["uri"], found["range"]["start"]["line"]) == ((editor.root / "net.py").as_uri(), SOURCE_LINE - 1)


async def test_a_recorded_path_opens_only_python(editor):
    (editor.root / "secret.txt").write_text("")
    view = await opened(editor, network("metadata", source=str(editor.root / "secret.txt")))
    assert await execute(editor, "openSource", uri=view.uri, position=view.at("Relu", "# /layers.1")) is None
