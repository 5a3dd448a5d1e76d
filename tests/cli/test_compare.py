import json

import pytest
from click.testing import CliRunner

from onnx_lsp import limits
from onnx_lsp.cli.main import commands
from tests.passes.comparison.support import model
from tests.passes.comparison.test_equality import BIPARTITE, PRISM


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = {"relu": model("y = Relu (x)"), "tanh": model("y = Tanh (x)"), "prism": PRISM, "other": BIPARTITE}
    for name, text in texts.items():
        (tmp_path / f"{name}.onnxtxt").write_text(text)
    return lambda *arguments: CliRunner().invoke(commands, arguments)


def test_compare(run):
    assert run("compare", "relu.onnxtxt", "relu.onnxtxt").exit_code == 0
    result = run("compare", "tanh.onnxtxt", "relu.onnxtxt")
    assert result.exit_code == 1 and "relu.onnxtxt:3:3" in result.stdout and "1 difference" in result.stdout
    report = json.loads(run("compare", "tanh.onnxtxt", "relu.onnxtxt", "--format", "json").stdout)
    assert [(d["kind"], d["line"], d["reference_line"]) for d in report["differences"]] == [("changed", 3, 3)]
    assert (report["isomorphic"], report["values"]) == (False, {"x": "x", "y": "y"})


def test_status_2(run, monkeypatch):
    assert run("compare", "relu.onnxtxt", "nowhere.onnx").exit_code == 2
    assert run("compare", "relu.onnxtxt", "relu.onnxtxt", "--atol", "-1").exit_code == 2
    monkeypatch.setattr(limits, "SEARCH_STEPS", 0)
    monkeypatch.setattr(limits, "SEARCH_STEPS_PER_LINK", 0)
    result = run("compare", "prism.onnxtxt", "other.onnxtxt", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["isomorphic"]) == (2, None) and "budget" in result.stderr


def test_find(run):
    result = run("find", "r = Relu (p)", "relu.onnxtxt", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)) == (0, [{"lines": [3], "values": {"r": "y", "p": "x"}}])
    assert run("find", "relu.onnxtxt", "relu.onnxtxt").stdout.startswith("relu.onnxtxt:3: y = Relu (x)")
    assert run("find", "tanh.onnxtxt", "relu.onnxtxt").exit_code == 1
