"""A view of a binary model while the files under it are replaced, half written or deleted."""

import json
import shutil
import time

import pytest

from tests.files.workspace.models import SIZE, save_affine
from tests.server.wire import at, within

KNOWS_VIEWS = {"initializationOptions": {"readingText": True}}
# The server's run waits until the test has changed a file.
SLOW_RUN = """
import pathlib, time
from onnx_lsp.api import run_preparation
run = run_preparation.run_on
def slow(*arguments, **options):
    done = run(*arguments, **options)
    pathlib.Path({flag!r}).touch()
    while pathlib.Path({flag!r}).exists():
        time.sleep(0.01)
    return done
run_preparation.run_on = slow
"""


def open_view(wire, path):
    uri = path.as_uri()
    wire.open(uri, wire.result("onnx/readingText", {"uri": uri})["text"])
    wire.diagnostics(uri)
    return uri


def command(name, uri, **more):
    return {"command": f"onnx-lsp.{name}", "arguments": [{"uri": uri, **more}]}


def verdict(wire, uri):
    return wire.result("onnx/overview", at(0, 0, uri))["numbers"]


def write_sample(path, value):
    path.write_text(json.dumps({"x": [value + at for at in range(SIZE)]}))


CHANGES = {
    "the model": lambda folder: save_affine(folder / "m.onnx", shift=4),
    "the reference": lambda folder: save_affine(folder / "reference.onnx", shift=4),
    "the model's data": lambda folder: shutil.copy(folder / "other.data", folder / "m.data"),
    "the reference's data": lambda folder: shutil.copy(folder / "other.data", folder / "reference.data"),
    "the sample": lambda folder: write_sample(folder / "sample.json", 2.0),
}


@pytest.fixture(params=CHANGES)
def change(request, tmp_path):
    """Two equal models and a sample, and a change to one of their files that leaves the text of the view alone."""
    for name, shift in (("m", 3), ("reference", 3), ("other", 4)):
        save_affine(tmp_path / f"{name}.onnx", shift=shift, data=f"{name}.data" if "data" in request.param else None)
    write_sample(tmp_path / "sample.json", 1.0)
    return request.param


def test_a_verdict_goes_when_a_file_under_it_changes(connect, tmp_path, change):
    wire = connect()
    wire.initialize(**KNOWS_VIEWS)
    uri = open_view(wire, tmp_path / "m.onnx")
    compare = command("compareNumbers", uri, reference="reference.onnx", sample="sample.json")
    wire.execute(compare)
    assert verdict(wire, uri)["agrees"]
    CHANGES[change](tmp_path)
    wire.result("onnx/readingText", {"uri": uri})  # an editor's own watcher often sees the change first
    assert verdict(wire, uri) is None
    assert wire.sent("onnx/resultsOutdated") == [{"uri": uri}]
    wire.execute(compare)
    assert verdict(wire, uri)["agrees"] == (change == "the sample")


def test_a_run_gives_no_verdict_if_a_file_changed_under_it(connect, tmp_path, change):
    flag = tmp_path / "running"
    wire = connect(SLOW_RUN.format(flag=str(flag)))
    wire.initialize(**KNOWS_VIEWS)
    uri = open_view(wire, tmp_path / "m.onnx")
    compare = command("compareNumbers", uri, reference="reference.onnx", sample="sample.json")
    wire.send("workspace/executeCommand", compare, id="compare")
    for _ in range(6000):
        if not flag.exists():
            time.sleep(0.02)
    CHANGES[change](tmp_path)
    flag.unlink()
    assert wire.answer("compare")["result"] is None
    assert "changed during the run" in wire.sent("window/showMessage")[-1]["message"]
    assert verdict(wire, uri) is None


def test_a_former_reference_does_not_keep_clearing_the_results(connect, tmp_path):
    wire = connect()
    wire.initialize()
    save_affine(tmp_path / "m.onnx")
    save_affine(tmp_path / "former.onnx", data="former.data")
    uri = open_view(wire, tmp_path / "m.onnx")
    wire.execute(command("setReference", uri, path="former.onnx"))
    assert wire.execute(command("compare", uri))["isomorphic"]
    wire.execute(command("setReference", uri, path=""))
    save_affine(tmp_path / "former.onnx", shift=4, data="former.data")
    wire.execute(command("compareNumbers", uri, reference="m.onnx"))
    assert verdict(wire, uri)["agrees"]


def test_a_view_recovers_when_a_copy_over_its_file_ends(connect, tmp_path):
    wire, path = connect(), tmp_path / "m.onnx"
    wire.initialize(**KNOWS_VIEWS)
    save_affine(path)
    uri, whole = open_view(wire, path), path.read_bytes()
    path.write_bytes(whole[:5000])
    wire.diagnostics(uri, lambda found: found and "truncated" in found[0]["message"])
    path.write_bytes(whole)
    wire.result("onnx/readingText", {"uri": uri})  # it is the same text, so the editor sends no change
    assert wire.diagnostics(uri, lambda found: not found) == []


@pytest.mark.parametrize("request_", ["onnx/readingText", "onnx/modelText"])
def test_a_deleted_file_leaves_a_notice_and_no_model(connect, tmp_path, request_):
    wire, path = connect(), tmp_path / "m.onnx"
    wire.initialize(**KNOWS_VIEWS)
    save_affine(path)
    wire.open(uri := path.as_uri(), wire.result(request_, {"uri": uri})["text"])
    lenses = lambda: [each["command"]["title"] for each in wire.result("textDocument/codeLens", at(0, 0, uri))]  # noqa: E731
    assert "Run" in lenses()
    path.unlink()
    (notice,) = wire.diagnostics(uri, bool)
    assert "m.onnx is gone" in notice["message"]
    for method in ("onnx/overview", request_):
        assert wire.ask(method, at(0, 0, uri) | {"uri": uri})["error"]["message"] == notice["message"]
    assert lenses() == []
    assert wire.result("textDocument/documentSymbol", at(0, 0, uri)) == []
    assert wire.result("textDocument/codeAction", within((0, 0), (9, 0), uri) | {"context": {"diagnostics": []}}) == []
    save_affine(path)
    wire.diagnostics(uri, lambda found: not found)
    assert "Run" in lenses()
    assert wire.result("onnx/overview", at(0, 0, uri))["total"] == 2
