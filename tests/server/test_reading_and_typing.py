"""Each reading and typing feature, over the protocol."""

import asyncio
import copy

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from tests.ide.fixtures import RICH_CAPABILITIES
from tests.support import HEADER

TEXT = HEADER + 'g (float[N,4] "😀", float[4,2] w) => (float[N,2] y) {\n  y = MatMul ("😀", w)\n}\n'
WHOLE = lsp.Range(lsp.Position(0, 0), lsp.Position(9, 0))
ON_W = lsp.Position(2, 20)  # in UTF-16


def ask(editor, method, uri, **fields):
    params = lsp.METHOD_TO_TYPES[method][2](text_document=lsp.TextDocumentIdentifier(uri), **fields)
    return editor.lsp.protocol.send_request_async(method, params)


async def test_every_feature(start_editor, tmp_path):
    (tmp_path / "closed.onnxtxt").write_text("elsewhere () => () { }")
    editor = await start_editor(RICH_CAPABILITIES)
    uri = editor.open("m.onnxtxt", TEXT + '# onnx-lsp: schemas = ["closed.onnxtxt"]')
    assert editor.capabilities.rename_provider.prepare_provider and editor.capabilities.semantic_tokens_provider.range

    assert "float[4,2] w" in (await ask(editor, lsp.TEXT_DOCUMENT_HOVER, uri, position=ON_W)).contents.value
    assert (await ask(editor, lsp.TEXT_DOCUMENT_DEFINITION, uri, position=ON_W)).range.start == lsp.Position(1, 31)
    context = lsp.ReferenceContext(include_declaration=False)
    (use,) = await ask(editor, lsp.TEXT_DOCUMENT_REFERENCES, uri, position=ON_W, context=context)
    assert use.range.start == ON_W
    assert len(await ask(editor, lsp.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT, uri, position=ON_W)) == 2
    assert (await ask(editor, lsp.TEXT_DOCUMENT_PREPARE_RENAME, uri, position=ON_W)).placeholder == "w"
    edit = await ask(editor, lsp.TEXT_DOCUMENT_RENAME, uri, position=ON_W, new_name="a b")
    assert [each.new_text for each in edit.changes[uri]] == ['"a b"'] * 2
    with pytest.raises(JsonRpcException, match="already in use"):
        await ask(editor, lsp.TEXT_DOCUMENT_RENAME, uri, position=ON_W, new_name="y")

    assert (await ask(editor, lsp.TEXT_DOCUMENT_SIGNATURE_HELP, uri, position=ON_W)).active_parameter == 1
    offered = await ask(editor, lsp.TEXT_DOCUMENT_COMPLETION, uri, position=lsp.Position(2, 6))
    relu = await editor.lsp.completion_item_resolve_async(next(i for i in offered.items if i.label == "Relu"))
    assert "rectified" in relu.documentation.value

    (hint,) = await ask(editor, lsp.TEXT_DOCUMENT_INLAY_HINT, uri, range=WHOLE)
    assert hint.label == ": float[N,2]"
    lenses = await ask(editor, lsp.TEXT_DOCUMENT_CODE_LENS, uri)
    assert lenses[-1].command.title == "1 node · 8 * N multiply-adds"
    full = await ask(editor, lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, uri)
    ranged = await ask(editor, lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE, uri, range=WHOLE)
    assert full.data and full.data == ranged.data

    (graph,) = await ask(editor, lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, uri)
    assert [child.name for child in graph.children] == ["😀", "w", "y", "y"]
    (fold,) = await ask(editor, lsp.TEXT_DOCUMENT_FOLDING_RANGE, uri)
    assert (fold.start_line, fold.end_line) == (1, 2)
    (selection,) = await ask(editor, lsp.TEXT_DOCUMENT_SELECTION_RANGE, uri, positions=[ON_W])
    assert selection.parent.range.start == lsp.Position(2, 14)
    (link,) = await ask(editor, lsp.TEXT_DOCUMENT_DOCUMENT_LINK, uri)
    (symbol,) = await editor.lsp.workspace_symbol_async(lsp.WorkspaceSymbolParams("elsewh"))
    assert link.target.endswith("/closed.onnxtxt") and symbol.location.uri.endswith("/closed.onnxtxt")


async def test_a_changed_preference_refreshes_what_is_drawn(start_editor):
    capabilities = copy.copy(RICH_CAPABILITIES)
    capabilities.workspace = lsp.WorkspaceClientCapabilities(
        inlay_hint=lsp.InlayHintWorkspaceClientCapabilities(refresh_support=True),
        code_lens=lsp.CodeLensWorkspaceClientCapabilities(refresh_support=True),
    )
    editor, asked = await start_editor(capabilities), set()
    wanted = {lsp.WORKSPACE_INLAY_HINT_REFRESH, lsp.WORKSPACE_CODE_LENS_REFRESH}
    for method in (*wanted, lsp.WORKSPACE_SEMANTIC_TOKENS_REFRESH):
        editor.lsp.protocol.fm.features[method] = lambda *_, method=method: asked.add(method)
    uri = editor.open("m.onnxtxt", TEXT)
    await editor.diagnostics(uri)
    settings = {"onnx-lsp": {"inlayHints": {"types": False, "operands": True}}}
    editor.lsp.workspace_did_change_configuration(lsp.DidChangeConfigurationParams(settings))
    await editor.until(lambda: wanted <= asked)
    assert [hint.label for hint in await ask(editor, lsp.TEXT_DOCUMENT_INLAY_HINT, uri, range=WHOLE)] == ["A:", "B:"]
    assert asked == wanted


async def test_in_a_long_text_typing_overtakes_a_request_for_all_of_it(editor):
    uri = editor.open("m.onnxtxt", TEXT + "\n" * 2000)
    await editor.diagnostics(uri)
    overtaken = asyncio.ensure_future(ask(editor, lsp.TEXT_DOCUMENT_FOLDING_RANGE, uri))
    while not overtaken.done():
        editor.change(uri, (0, 0), (0, 0), " ")
        await asyncio.sleep(0.01)
    with pytest.raises(JsonRpcException, match="the document changed"):
        await overtaken
    assert (await ask(editor, lsp.TEXT_DOCUMENT_FOLDING_RANGE, uri))[0].start_line == 1


async def test_typing_a_node_disturbs_no_other_line(editor):
    uri, column = editor.open("m.onnxtxt", TEXT.replace("{\n", "{\n  \n")), 2
    for key in 't = Transpose <perm = [1, 0]> ("😀")':
        editor.change(uri, (2, column), (2, column), key)
        column += len(key.encode("utf-16-le")) // 2
        assert {found.range.start.line for found in await editor.diagnostics(uri)} == {2}
        assert (await ask(editor, lsp.TEXT_DOCUMENT_INLAY_HINT, uri, range=WHOLE))[-1].label == ": float[N,2]"
