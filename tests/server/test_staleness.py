"""The server shows and writes nothing of a text or a file as it was."""

import asyncio
import os

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from tests.files.workspace.models import affine_result, hub_cache, save_affine
from tests.server.test_extraction import created, report
from tests.server.test_formats import execute
from tests.support import HEADER, cli

LONG = (
    '<ir_version: 7, opset_import: ["" : 11]>\ng (float[1,4] v0) => (float[] v3000) {\n'
    + "".join(f"  v{n + 1} = Unsqueeze <axes = [0]> (v0)\n" for n in range(3000))
    + "}\n"
)


async def view(editor, path):
    text = (await editor.lsp.protocol.send_request_async("onnx/modelText", {"uri": path.as_uri()})).text
    return editor.open(path.as_uri(), text), text


async def test_an_edit_is_not_sent_once_the_text_has_changed(start_editor):
    client = await start_editor()
    await client.diagnostics(uri := client.open("m.onnxtxt", LONG))
    command = asyncio.ensure_future(execute(client, "onnx-lsp.edit", uri=uri, step="opset", value=13, verify=False))
    formatting = client.lsp.text_document_formatting_async(
        lsp.DocumentFormattingParams(lsp.TextDocumentIdentifier(uri), lsp.FormattingOptions(2, True))
    )
    formatting = asyncio.ensure_future(formatting)
    await asyncio.sleep(0)  # both are sent, and have begun once a later request is answered
    await client.lsp.protocol.send_request_async("onnx/reference", {"textDocument": {"uri": "untitled:closed"}})
    client.change(uri, (0, 0), (0, 0), "# typed\n")
    await command
    assert client.applied == []
    with pytest.raises(JsonRpcException, match="changed"):
        await formatting


@pytest.mark.parametrize("data", [None, "a.data"])
async def test_an_open_binary_follows_its_weights(start_editor, tmp_path, data):
    client, path = await start_editor(), tmp_path / "a.onnx"
    save_affine(path, data=data)
    save_affine(tmp_path / "reference.onnx")
    uri, _ = await view(client, path)
    await execute(client, "onnx-lsp.setReference", uri=uri, path="reference.onnx")
    assert (await execute(client, "onnx-lsp.compare", uri=uri))["isomorphic"]
    first = await execute(client, "onnx-lsp.run", uri=uri)
    os.utime(path)
    assert await execute(client, "onnx-lsp.run", uri=uri) == first
    save_affine(path, shift=1003, data=data)
    await client.diagnostics(uri, lambda found: [d.code for d in found] == ["reference-mismatch"])
    later = await execute(client, "onnx-lsp.run", uri=uri)
    assert later["outputs"]["y"]["mean"] == pytest.approx(first["outputs"]["y"]["mean"] + 1000)


async def test_a_view_that_no_longer_shows_its_file_says_so_and_is_not_used(start_editor, tmp_path):
    client, path, told = await start_editor(), tmp_path / "a.onnx", []
    client.lsp.feature("onnx/modelChanged")(lambda params: told.append(params.uri))
    save_affine(path)
    uri, _ = await view(client, path)
    assert await client.diagnostics(uri) == []
    for change, cause in [
        (lambda: save_affine(path, order="BA"), "has changed"),
        (lambda: os.truncate(path, 100), "truncated"),
        (lambda: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
        (path.unlink, "is gone"),
    ]:
        change()
        await client.diagnostics(uri, lambda found, cause=cause: [cause in d.message for d in found] == [True])
        assert await execute(client, "onnx-lsp.run", uri=uri, force=True) is None
        assert cause in client.lsp.messages[-1].message
    assert len(told) >= 4
    save_affine(path)
    await client.diagnostics(uri, lambda found: not found)


async def test_the_settings_of_a_binary_outlive_the_server(start_editor, tmp_path):
    save_affine(tmp_path / "a.onnx")
    save_affine(tmp_path / "reference.onnx", shift=4)
    first, second = await start_editor(), await start_editor()
    uri, _ = await view(first, tmp_path / "a.onnx")
    await execute(first, "onnx-lsp.setReference", uri=uri, path="reference.onnx")
    await view(second, tmp_path / "a.onnx")
    await second.diagnostics(uri, lambda found: [d.code for d in found] == ["reference-mismatch"])


@pytest.mark.parametrize("layout", ["inline", "external", "cache"])
async def test_an_extracted_part_has_its_weights_or_an_error(editor, tmp_path, layout):
    path = hub_cache(tmp_path) if layout == "cache" else tmp_path / "m.onnx"
    data = "m.data" if layout == "external" else None
    if layout != "cache":
        save_affine(path, data=data)
    uri, text = await view(editor, path)
    line = next(number for number, line in enumerate(text.splitlines()) if "Add" in line)
    _, action = await editor.actions(uri, (line, 2), only=["refactor.extract.model"])
    (part := path.with_name("m_part.onnxtxt")).write_text(created(action)[1])
    await report(editor, action)
    assert affine_result(part) == 23
    save_affine(path, order="BA", data=data)
    saved = await execute(editor, "onnx-lsp.saveAs", uri=part.as_uri())
    if layout == "external":
        assert (saved, "no longer holds" in editor.lsp.messages[-1].message) == (None, True)
    else:
        assert affine_result(part.with_suffix(".onnx")) == 23


async def test_saving_refuses_a_stub_and_tells_of_an_error(start_editor, tmp_path):
    client = await start_editor()
    save_affine(original := tmp_path / "a.onnx")
    cli("convert", original, copy := tmp_path / "a.onnxtxt")
    uri = client.open("a.onnxtxt", copy.read_text().replace("t, B", "t, C"))
    assert await execute(client, "onnx-lsp.saveAs", uri=uri) == (tmp_path / "a_2.onnx").as_uri()
    assert "Saved a_2.onnx; it will not run, for an error on line" in client.lsp.messages[-1].message
    (tmp_path / "a.onnxtxt.data").unlink()
    assert await execute(client, "onnx-lsp.saveAs", uri=uri, target=str(original)) is None
    assert affine_result(original) == 23


async def test_a_run_can_be_forced(start_editor):
    client = await start_editor()
    uri = client.open("m.onnxtxt", HEADER + "g (float[2] x) => (float[2] y) { y = Neg (a) a = Abs (x) }")
    assert await execute(client, "onnx-lsp.run", uri=uri) is None
    assert "`force`" in client.lsp.messages[-1].message
    assert (await execute(client, "onnx-lsp.run", uri=uri, force=True))["outputs"]["y"]["shape"] == [2]


@pytest.mark.parametrize(("folder", "result"), [(".", 24), ("..", 23)])
async def test_a_weight_of_the_aligned_reference_can_be_copied_back(start_editor, tmp_path, folder, result):
    client, own = await start_editor(), tmp_path / "own"
    own.mkdir()
    (tmp_path / ".git").mkdir()  # or the project is the model's own folder, and a reference above it is not read
    save_affine(own / "a.onnx")
    save_affine(own / folder / "reference.onnx", shift=4)
    cli("convert", own / "a.onnx", copy := own / "a.onnxtxt")
    uri = client.open(copy.as_uri(), f'# onnx-lsp: reference = "{folder}/reference.onnx"\n{copy.read_text()}')
    aligned = await client.lsp.protocol.send_request_async("onnx/alignedReference", {"textDocument": {"uri": uri}})
    assert ("out of this model's reach" in aligned.text) == (folder == "..")
    copy.write_text(aligned.text)
    assert cli("convert", copy, own / "out.onnx").exit_code == 0
    assert affine_result(own / "out.onnx") == result
