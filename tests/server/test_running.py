import asyncio
import json

import pytest
from lsprotocol import types as lsp

from tests.running.conftest import torch as torch
from tests.running.test_running import ENDLESS

MODEL = "g (float[N] x) => (float[N] y) {\n  y = Sqrt (x)\n}\n"
MODULE = '# onnx-lsp: reference = "model.py:build"\n' + MODEL


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ONNX_LSP_CACHE", str(tmp_path_factory.mktemp("cache")))


async def execute(editor, name, **argument):
    return await editor.lsp.workspace_execute_command_async(lsp.ExecuteCommandParams(f"onnx-lsp.{name}", [argument]))


async def hints(editor, uri):
    params = lsp.InlayHintParams(lsp.TextDocumentIdentifier(uri), lsp.Range(lsp.Position(0, 0), lsp.Position(9, 0)))
    return [hint.label for hint in await editor.lsp.text_document_inlay_hint_async(params)]


def codes(*wanted):
    return lambda found: [diagnostic.code for diagnostic in found] == list(wanted)


async def test_a_run_shows_its_values_until_the_next_edit(editor):
    (editor.root / "s.json").write_text('{"x": [4, 16, -1]}')
    uri = editor.open("m.onnxtxt", MODEL)
    lenses = await editor.lsp.text_document_code_lens_async(lsp.CodeLensParams(lsp.TextDocumentIdentifier(uri)))
    (lens,) = [lens.command for lens in lenses if lens.command.title == "Run"]
    assert (lens.command, list(lens.arguments)) == ("onnx-lsp.run", [{"uri": uri}])
    report = await execute(editor, "run", uri=uri, sample="s.json")
    assert (report["outputs"]["y"]["mean"], report["dims"]) == (3, {"N": 3})
    (nan,) = await editor.diagnostics(uri, codes("not-finite"))
    assert nan.range.start == lsp.Position(1, 2)
    assert await hints(editor, uri) == [": float[N]", " → [3] 2 to 4, mean 3, 1 NaN"]
    hover = await editor.lsp.text_document_hover_async(
        lsp.HoverParams(lsp.TextDocumentIdentifier(uri), nan.range.start)
    )
    assert "In the last run: `float[3] {2, 4, nan}`" in hover.contents.value
    editor.change(uri, (3, 0), (3, 0), "\n")
    assert (await editor.diagnostics(uri), await hints(editor, uri)) == ([], [": float[N]"])


async def test_a_numeric_difference_holds_until_the_reference_changes(editor):
    (editor.root / "r.onnxtxt").write_text(MODEL.replace("Sqrt", "Neg"))
    directives = '# onnx-lsp: reference = "r.onnxtxt"\n# onnx-lsp: compare = "numbers"\n'
    uri = editor.open("m.onnxtxt", directives + MODEL.replace("Sqrt", "Abs"))
    assert await editor.diagnostics(uri) == []
    assert (await execute(editor, "run", uri=uri))["first_difference"]["line"] == 4
    (difference,) = await editor.diagnostics(uri, codes("numeric-difference"))
    assert difference.related_information[0].location.uri.endswith("r.onnxtxt")
    (editor.root / "r.onnxtxt").write_text(MODEL.replace("Sqrt", "Abs") + "\n")
    await editor.diagnostics(uri, codes())


@pytest.mark.parametrize("seconds", [0, 2])
async def test_a_run_can_be_stopped_and_the_server_answers_meanwhile(editor, seconds):
    uri = editor.open("m.onnxtxt", ENDLESS)
    run = asyncio.ensure_future(execute(editor, "run", uri=uri))
    await asyncio.sleep(seconds)
    assert await hints(editor, uri)
    assert not run.done()
    await execute(editor, "stopRun", uri=uri)
    assert await asyncio.wait_for(run, 60) is None


async def test_a_saved_sample_binds_the_dimensions_and_follows_its_file(editor):
    uri = editor.open("m.onnxtxt", '# onnx-lsp: sample = "s.json"\n' + MODEL)
    await editor.diagnostics(uri, codes("bad-sample"))
    assert (
        await execute(editor, "saveSample", uri=uri, path="s.json", dims={"N": 4}) == (editor.root / "s.json").as_uri()
    )
    await editor.diagnostics(uri, codes())
    assert await hints(editor, uri) == [": float[4]"]
    (editor.root / "s.json").write_text(json.dumps({"x": [[1]]}))
    await editor.diagnostics(uri, codes("bad-sample"))


@pytest.mark.parametrize("options", [None, {"trusted": False}])
async def test_an_untrusted_workspace_asks_before_python_runs(start_editor, options):
    editor, questions = await start_editor(initialization_options=options), []
    editor.lsp.protocol.fm.features[lsp.WINDOW_SHOW_MESSAGE_REQUEST] = questions.append
    (editor.root / "model.py").write_text("open('ran', 'w')")
    uri = editor.open("m.onnxtxt", MODULE)
    await editor.diagnostics(uri, codes("reference-not-exported"))
    for name in ("compareNumbers", "exportReference", "compare"):
        assert await execute(editor, name, uri=uri) is None
    assert (await execute(editor, "run", uri=uri))["first_difference"] is None
    assert len(questions) == 3
    assert not (editor.root / "ran").exists()


async def test_a_trusted_workspace_follows_the_modules_code(torch, start_editor):
    editor = await start_editor(initialization_options={"trusted": True})
    code = (
        "import torch\nopen('ran', 'w')\nclass M(torch.nn.Module):\n  def forward(self, x): return x.sqrt()\n"
        "def build(): return M(), (torch.ones(3),), {}, {'dynamo': False}\n"
    )
    (editor.root / "model.py").write_text(code)
    uri = editor.open("m.onnxtxt", MODULE)
    await editor.diagnostics(uri, codes("reference-not-exported"))
    assert await hints(editor, uri)
    assert not (editor.root / "ran").exists()
    assert (await execute(editor, "compare", uri=uri))["isomorphic"]
    await editor.diagnostics(uri, codes())
    (editor.root / "model.py").write_text(code.replace("sqrt", "relu"))
    await editor.diagnostics(uri, codes("reference-mismatch"))


def answering(editor, index):
    """Picks that choice of every question, and returns the list that the questions go to."""
    questions = []

    def answer(params):
        questions.append(params.message)
        return params.actions[index]

    editor.lsp.protocol.fm.features[lsp.WINDOW_SHOW_MESSAGE_REQUEST] = answer
    return questions


async def test_a_confirmed_module_runs_and_is_asked_about_again_when_it_changes(torch, editor):
    code = (
        "import torch\nclass M(torch.nn.Module):\n  def forward(self, x): return x.abs()\n"
        "def build(): return M(), (torch.ones(3),), {}, {'dynamo': False}\n"
    )
    (editor.root / "model.py").write_text(code)
    uri, questions = editor.open("m.onnxtxt", MODULE.replace("Sqrt", "Abs")), answering(editor, 0)
    for _ in range(2):
        assert (await execute(editor, "compareNumbers", uri=uri))["first_difference"] is None
    assert len(questions) == 1
    (editor.root / "model.py").write_text(code + "# changed\n")
    questions = answering(editor, 1)
    assert (await execute(editor, "compareNumbers", uri=uri), len(questions)) == (None, 1)


@pytest.fixture
def private(tmp_path_factory):
    (path := tmp_path_factory.mktemp("elsewhere") / "private.onnxtxt").write_text(MODEL.replace("Sqrt", "Abs"))
    return path


@pytest.mark.parametrize("command", ["compare", "compareNumbers"])
async def test_a_file_outside_the_project_is_read_only_once_the_user_confirms(editor, private, command):
    uri = editor.open("m.onnxtxt", f'# onnx-lsp: reference = "{private.as_posix()}"\n{MODEL}')
    await editor.diagnostics(uri, codes("untrusted-path"))
    answering(editor, 1)
    assert await execute(editor, command, uri=uri) is None
    assert "leads out of the project" in editor.lsp.messages[-1].message
    questions = answering(editor, 0)
    assert await execute(editor, command, uri=uri)
    assert (len(questions), "private.onnxtxt" in questions[0]) == (1, True)
    await editor.diagnostics(uri, lambda found: found and "untrusted-path" not in [each.code for each in found])


async def test_a_trusted_workspace_reads_outside_the_project(start_editor, private):
    editor = await start_editor(initialization_options={"trusted": True})
    uri = editor.open("m.onnxtxt", f'# onnx-lsp: reference = "{private.as_posix()}"\n{MODEL}')
    assert await editor.diagnostics(uri, codes("reference-mismatch"))


async def test_a_reference_that_the_user_picks_may_lie_anywhere(editor, private):
    uri = editor.open("m.onnxtxt", MODEL)
    await execute(editor, "setReference", uri=uri, path=private.as_uri())
    (edit,) = editor.applied[0].document_changes[0].edits
    editor.change(uri, (0, 0), (0, 0), edit.new_text)
    assert await editor.diagnostics(uri, codes("reference-mismatch"))
