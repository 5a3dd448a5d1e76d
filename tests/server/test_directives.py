import onnx
from lsprotocol import types as lsp

from onnx_lsp.files.workspace.documents import read_document
from tests import edits

MODEL = 'g (float[N,M] x, float["N + 1"] z, float[4,2] w) => (float[N,2] y) { y = MatMul (x, w) }\n'


def edited(text, edit):
    return edits.edited(text, edit.document_changes[0].edits)


async def command(editor, name, **arguments):
    return await editor.lsp.workspace_execute_command_async(lsp.ExecuteCommandParams(f"onnx-lsp.{name}", [arguments]))


async def dimensions(editor, uri):
    answer = await editor.lsp.protocol.send_request_async("onnx/dimensions", {"textDocument": {"uri": uri}})
    rows = [row if isinstance(row, dict) else row._asdict() for row in answer]
    return [(row["name"], row["value"], row["conditions"]) for row in rows]


async def test_commands_write_directives(editor):
    uri = editor.open("a.onnxtxt", MODEL)
    await command(editor, "bindDimensions", uri=uri, dims={"N": 2, "M": None})
    bound = edited(MODEL, editor.applied[-1])
    assert bound == "# onnx-lsp: dims = { N = 2 }\n" + MODEL

    uri = editor.open("sub/b.onnxtxt", bound)
    assert await dimensions(editor, uri) == [("N", 2, []), ("M", None, ["M == 4"])]
    await command(editor, "setReference", uri=uri, path=(editor.root / "old one.onnx").as_uri())
    assert edited(bound, editor.applied[-1]) == '# onnx-lsp: reference = "../old one.onnx"\n' + bound
    await command(editor, "bindDimensions", uri=uri, dims=[])
    assert edited(bound, editor.applied[-1]) == MODEL


async def test_sizes_from_elsewhere_name_their_origin(start_editor):
    editor = await start_editor(initialization_options={"settings": {"onnx-lsp": {"dims": {"M": 4}}}})
    (editor.root / "onnx-lsp.toml").write_text("dims = { N = 2, M = 3 }")
    for directive, origin in (("", "onnx-lsp.toml"), ("# onnx-lsp: dims = { N = 2 }\n", None)):
        uri = editor.open(f"{origin}.onnxtxt", directive + MODEL)
        answer = await editor.lsp.protocol.send_request_async("onnx/dimensions", {"textDocument": {"uri": uri}})
        rows = [row if isinstance(row, dict) else row._asdict() for row in answer]
        assert [row["origin"] for row in rows] == [origin, "the editor's settings"]
        await command(editor, "bindDimensions", uri=uri, dims={"N": None})
        assert editor.lsp.messages.pop().message.startswith("`N` still has a size from onnx-lsp.toml")
        assert not editor.lsp.messages
    assert [edited(directive + MODEL, edit) for edit in editor.applied] == [MODEL]


async def test_a_bad_size_is_refused(editor):
    await command(editor, "bindDimensions", uri=editor.open("a.onnxtxt", MODEL), dims={"N": -1})
    await editor.until(lambda: editor.lsp.messages)
    assert "whole numbers" in editor.lsp.messages[-1].message
    assert not editor.applied


async def test_a_view_of_a_binary_model_keeps_the_setting(editor):
    onnx.save(onnx.parser.parse_model(MODEL), path := editor.root / "a.onnx")
    uri = editor.open(path.as_uri().replace("file://", "view:"), read_document(path).text)
    await command(editor, "bindDimensions", uri=uri, dims={"M": 5})
    await editor.diagnostics(uri, lambda found: any(d.code == "shape-mismatch" for d in found))
    assert await dimensions(editor, uri) == [("N", None, []), ("M", 5, ["M == 4"])]
    assert not editor.applied
