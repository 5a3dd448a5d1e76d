from pathlib import Path

import attrs
import pytest
from lsprotocol import types as lsp
from pygls.uris import to_fs_path

import onnx_lsp
from tests.server.conftest import CAPABILITIES
from tests.support import HEADER

MODEL = HEADER + "g (float[2,3] x, float[4,5] w) => (float[?,?] y) {\n  y = MatMul (x, w)\n}\n"


def codes(found):
    return [diagnostic.code for diagnostic in found]


async def test_a_fault_appears_and_clears(editor):
    uri = editor.open("untitled:Untitled-1", MODEL)
    (fault,) = await editor.diagnostics(uri)
    assert (fault.code, fault.range.start, fault.range.end) == (
        "shape-mismatch",
        lsp.Position(2, 17),
        lsp.Position(2, 18),
    )
    assert fault.code_description.href.endswith("rules.md#shape-mismatch")
    assert {related.location.range.start.line for related in fault.related_information} == {1, 2}
    editor.change(uri, (1, 23), (1, 24), "3")
    assert await editor.diagnostics(uri) == []


@pytest.mark.parametrize(("encoding", "width"), [("utf-8", 4), ("utf-16", 2), ("utf-32", 1)])
async def test_positions_after_an_emoji(start_editor, encoding, width):
    general = lsp.GeneralClientCapabilities(position_encodings=[encoding])
    editor = await start_editor(attrs.evolve(CAPABILITIES, general=general))
    # A form feed and U+2028 are no line breaks.
    uri = editor.open("a.onnxtxt", '# \f \u2028\r\ng (float x) => (float "😀") {\r\n"😀" = Relu (x)\r\n}')
    editor.change(uri, (2, 11 + width), (2, 12 + width), "z")
    fault = next(d for d in await editor.diagnostics(uri) if d.code == "undefined-name")
    assert (fault.message, fault.range.start) == ("`z` is not defined", lsp.Position(2, 11 + width))


async def test_a_new_file_has_no_error_in_the_editor_but_fails_a_check(editor):
    for number, text in enumerate(("", "\ufeff \n", "# to do\n")):
        assert await editor.diagnostics(editor.open(f"{number}.onnxtxt", text)) == []
        (path := editor.root / f"{number}.onnxtxt").write_text(text, "utf-8")
        assert codes(onnx_lsp.check(path)) == ["unreadable-file"]


async def test_a_file_that_only_seems_empty_keeps_its_error(editor):
    for name, text in {"binary.onnxtxt": "\x08\0", "cr.onnxtxt": "# a\rg () => () {}", "missing.onnx": ""}.items():
        assert codes(await editor.diagnostics(editor.open(name, text))) == ["unreadable-file"]


async def test_the_page_that_a_code_links_to_has_its_rule_and_no_findings(editor):
    (fault,) = await editor.diagnostics(editor.open("a.onnxtxt", MODEL))
    uri, _, anchor = fault.code_description.href.partition("#")
    page = Path(to_fs_path(uri)).read_text("utf-8")
    assert f"\n## {anchor}\n" in page
    assert await editor.diagnostics(editor.open(uri, page, "markdown")) == []
    assert await editor.diagnostics(editor.open("rules.md", page, "markdown")) != []


async def test_unused_values_are_faded(editor):
    uri = editor.open("a.onnxtxt", "g (float x) => (float y) { t = Abs (x) y = Neg (x) }")
    (hint,) = await editor.diagnostics(uri)
    assert (hint.severity, list(hint.tags)) == (lsp.DiagnosticSeverity.Hint, [lsp.DiagnosticTag.Unnecessary])


async def test_closing_clears(editor):
    uri = editor.open("a.onnxtxt", MODEL)
    await editor.diagnostics(uri)
    editor.lsp.text_document_did_close(lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier(uri)))
    await editor.until(lambda: not editor.published[-1].diagnostics)


async def test_files_around_take_effect_without_an_edit(editor):
    text = 'g () => (float[2] y) <float[2] w = ["location": "w.bin"]> { t = Abs (w) y = Neg (w) }'
    uri = editor.open("a.onnxtxt", text)
    assert codes(await editor.diagnostics(uri)) == ["external-data", "unused-value"]
    (editor.root / "w.bin").write_bytes(bytes(8))
    await editor.diagnostics(uri, lambda found: codes(found) == ["unused-value"])
    (editor.root / "onnx-lsp.toml").write_text('ignore = ["unused-value"]')
    await editor.diagnostics(uri, lambda found: not found)


async def test_editor_settings(start_editor):
    editor = await start_editor(initialization_options={"settings": {"onnx-lsp": {"ignore": ["shape-mismatch"]}}})
    uri = editor.open("a.onnxtxt", MODEL)
    assert await editor.diagnostics(uri) == []
    settings = {"onnx-lsp": {"severity": {"shape-mismatch": "warning"}, "reference": "", "inlayHints": {}}}
    editor.lsp.workspace_did_change_configuration(lsp.DidChangeConfigurationParams(settings))
    (fault,) = await editor.diagnostics(uri, bool)
    assert fault.severity == lsp.DiagnosticSeverity.Warning


async def test_each_workspace_folder_has_its_own_settings(start_editor, tmp_path):
    folders = [lsp.WorkspaceFolder((tmp_path / name).as_uri(), name) for name in ("strict", "lax")]
    workspace = lsp.WorkspaceClientCapabilities(configuration=True, workspace_folders=True)
    editor = await start_editor(attrs.evolve(CAPABILITIES, workspace=workspace), workspace_folders=folders)
    editor.lsp.protocol.fm.features[lsp.WORKSPACE_CONFIGURATION] = lambda params: [
        {"severity": {"shape-mismatch": "hint" if "/lax/" in item.scope_uri else "warning"}} for item in params.items
    ]
    strict, lax = editor.open("strict/a.onnxtxt", MODEL), editor.open("lax/a.onnxtxt", MODEL)
    await editor.diagnostics(strict, lambda found: found[0].severity == lsp.DiagnosticSeverity.Warning)
    await editor.diagnostics(lax, lambda found: found[0].severity == lsp.DiagnosticSeverity.Hint)


PULLING = lsp.ClientCapabilities(
    workspace=lsp.WorkspaceClientCapabilities(diagnostics=lsp.DiagnosticWorkspaceClientCapabilities(True)),
    text_document=lsp.TextDocumentClientCapabilities(diagnostic=lsp.DiagnosticClientCapabilities()),
)


async def test_a_second_pull_gets_the_findings_that_came_late(start_editor):
    editor, refreshes = await start_editor(PULLING), []
    editor.lsp.protocol.fm.features[lsp.WORKSPACE_DIAGNOSTIC_REFRESH] = lambda *_: refreshes.append(True)
    text = HEADER + "g (float[2] x) => (float[2] y) { y = Abs (x) }"
    (editor.root / "other.onnxtxt").write_text(text.replace("Abs", "Neg"))
    uri = editor.open("a.onnxtxt", f'# onnx-lsp: reference = "other.onnxtxt"\n{text}')
    await editor.until(lambda: refreshes)
    params = lsp.DocumentDiagnosticParams(lsp.TextDocumentIdentifier(uri))
    assert codes((await editor.lsp.text_document_diagnostic_async(params)).items) == ["reference-mismatch"]


async def test_a_client_that_pulls_gets_nothing_pushed(start_editor):
    editor = await start_editor(PULLING)
    uri = editor.open("a.onnxtxt", MODEL)
    params = lsp.DocumentDiagnosticParams(lsp.TextDocumentIdentifier(uri))
    assert codes((await editor.lsp.text_document_diagnostic_async(params)).items) == ["shape-mismatch"]
    editor.change(uri, (1, 23), (1, 24), "3")
    assert not (await editor.lsp.text_document_diagnostic_async(params)).items
    assert editor.published == []


async def test_a_pull_is_answered_even_where_it_is_not_offered(editor):
    uri = editor.open("a.onnxtxt", MODEL)
    report = await editor.lsp.text_document_diagnostic_async(
        lsp.DocumentDiagnosticParams(lsp.TextDocumentIdentifier(uri))
    )
    assert (editor.capabilities.diagnostic_provider, codes(report.items)) == (None, ["shape-mismatch"])
