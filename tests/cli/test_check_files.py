import json
import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from click.testing import CliRunner

from onnx_lsp.api import checking
from onnx_lsp.cli.main import commands
from tests.files.workspace.models import weighty_model
from tests.support import HEADER

GOOD = HEADER + "g (float[2] x) => (float[2] y) {\n  y = Neg (x)\n}\n"
BAD = GOOD.replace("Neg", "Nag")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_WORKSPACE", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    Path("good.onnxtxt").write_text(GOOD)
    Path("bad.onnxtxt").write_text(BAD)


def run(*words, **more):
    return CliRunner().invoke(commands, words, catch_exceptions=False, **more)


def places(*words, **more):
    return [
        (found["path"], found["code"]) for found in json.loads(run("check", "--format=json", *words, **more).stdout)
    ]


def test_one_unreadable_file_never_stops_the_rest(monkeypatch):
    Path("a.onnx").write_bytes(b"\x08\x0a\x3a\x7f")
    Path("c.onnxtxt").write_text("# crash\n" + GOOD)
    analyze = checking.analyze
    monkeypatch.setattr(checking, "analyze", lambda s, *a, **k: 1 / 0 if "crash" in s.text else analyze(s, *a, **k))
    wanted = [("a.onnx", "unreadable-file"), ("bad.onnxtxt", "unknown-operator"), ("c.onnxtxt", "unreadable-file")]
    assert places(".") == wanted
    result = run("check", "gone.onnx", "bad.onnxtxt")
    assert (result.exit_code, "Nag" in result.stdout, "gone.onnx: no such file" in result.stderr) == (2, True, True)


def test_a_binary_model():
    onnx.save(weighty_model(rows=99), "a.onnx")
    result = run("check", "a.onnx")
    assert result.exit_code == 1
    assert "--> a.onnx:9:33 (shown as ONNX text)\n" in result.stdout
    assert '9 |   ["/fc/MatMul"] h = MatMul (x, w)\n' in result.stdout
    assert run("convert", "a.onnx", "-").stdout.splitlines()[8].startswith('  ["/fc/MatMul"]')


def test_failing_on_warnings():
    Path("warned.onnxtxt").write_text("// a comment\n" + GOOD)
    assert run("check", "warned.onnxtxt").exit_code == 0
    assert run("check", "warned.onnxtxt", "--error-on-warning").exit_code == 1
    assert run("check", "good.onnxtxt", "--error-on-warning").exit_code == 0


def test_excludes():
    assert places(".", "--exclude", "bad*") == places("bad.onnxtxt", "--exclude", "bad*", "--force-exclude") == []
    Path("onnx-lsp.toml").write_text('exclude = ["bad*"]')
    assert places("bad.onnxtxt") == [("bad.onnxtxt", "unknown-operator")]
    assert places("--stdin-filename", "bad.onnxtxt", "--force-exclude", input=BAD) == []


def test_the_name_of_standard_input_picks_settings_weights_and_format():
    Path("in").mkdir()
    Path("in/onnx-lsp.toml").write_text('ignore = ["unknown-operator"]')
    text = BAD.replace("{", '<float[2] w = ["location": "w.bin"]> {').replace("(x)", "(x, w)")
    assert places("-", input=text) == [("-", "unknown-operator")]
    name = str(Path("in/new.onnxtxt"))
    assert places("-", "--stdin-filename", name, input=text) == [(name, "external-data")]
    assert places("--stdin-filename", "a.onnx", input=weighty_model(rows=9).SerializeToString()) == [
        ("a.onnx", "shape-mismatch")
    ]
    assert run("check", "good.onnxtxt", "--stdin-filename", name).exit_code == 2


def test_github_annotations_keep_names_as_text():
    Path("a,b%.onnxtxt").write_text(GOOD.replace("(x)", '("100%\n::error::x")'))
    onnx.save(weighty_model(rows=99), "b.onnx")
    lines = run("check", "--format=github", "a,b%.onnxtxt", "bad.onnxtxt", "b.onnx").stdout.splitlines()
    assert all(re.match(r"::(error|notice) title=", line) for line in lines)
    assert "file=a%2Cb%25.onnxtxt,line=3,endLine=4::" in lines[1]
    assert "100%25" in lines[1]
    assert lines[2].startswith(
        "::error title=onnx-lsp (unknown-operator),file=bad.onnxtxt,line=3,endLine=3,col=7,endColumn=10::"
    )
    assert re.search(r'file=b\.onnx::.*%0A\["/fc/MatMul"\] h = MatMul \(x, w\)$', lines[3])


def test_sarif():
    Path("é 1.onnxtxt").write_text(GOOD.replace("(x)", '("[click](https://example.com)")'))
    onnx.save(weighty_model(rows=99), "b.onnx")
    log = json.loads(run("check", "--format=sarif", ".").stdout)
    (only,) = log["runs"]
    assert (log["version"], only["columnKind"]) == ("2.1.0", "unicodeCodePoints")
    for result in only["results"]:
        assert only["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    binary, bad, _, named = (result["locations"][0]["physicalLocation"] for result in only["results"])
    assert binary == {"artifactLocation": {"uri": "b.onnx"}, "region": {"startLine": 1}}
    assert bad["region"] == {"startLine": 3, "startColumn": 7, "endLine": 3, "endColumn": 10}
    assert named["artifactLocation"]["uri"] == "%C3%A9%201.onnxtxt"
    assert "\\[click\\](" in only["results"][-1]["message"]["text"]


def test_a_brace_in_sarif_is_doubled():
    Path("a.onnxtxt").write_text(GOOD.replace("(x)", '("{0}")'))
    Path("b.onnxtxt").write_text(HEADER + "g () => (float16[2] y) <float16[2] y = {1, 2}> {}")
    (only,) = json.loads(run("check", "--format=sarif", "a.onnxtxt", "b.onnxtxt").stdout)["runs"]
    messages = [result["message"]["text"] for result in only["results"]]
    explanations = [text for rule in only["tool"]["driver"]["rules"] for text in rule["help"].values()]
    assert any("{{0}}" in text for text in messages) and any("{{" in text for text in explanations)
    assert not [text for text in messages + explanations if re.search("[{}]", re.sub(r"\{\{|\}\}", "", text))]


def test_colour():
    assert "\x1b[" in run("check", "bad.onnxtxt", color=True).stdout
    assert "\x1b[" not in run("check", "bad.onnxtxt", color=True, env={"NO_COLOR": "1"}).output


def test_shell_completion():
    words = {"_ONNX_LSP_COMPLETE": "bash_complete", "COMP_WORDS": "onnx-lsp check --format s", "COMP_CWORD": "3"}
    answer = subprocess.check_output([sys.executable, "-m", "onnx_lsp"], env=os.environ | words, text=True)
    assert answer.split() == ["plain,sarif"]


def test_watching(monkeypatch):
    def replace_weights():
        Path("w.bin").write_bytes(bytes(8))

    def stop():
        raise KeyboardInterrupt

    steps = iter(
        [
            lambda: None,
            lambda: Path("bad.onnxtxt").write_text(GOOD + "\n"),
            lambda: Path("new.onnxtxt").write_text(
                HEADER + 'g () => (float[2] w) <float[2] w = ["location": "w.bin"]> {}'
            ),
            replace_weights,
            lambda: Path("onnx-lsp.toml").write_text("nope = 1"),
            Path("good.onnxtxt").unlink,
            stop,
        ]
    )
    monkeypatch.setattr("onnx_lsp.cli.watching.sleep", lambda _: next(steps)())
    result = run("check", "--watch", ".")
    assert result.exit_code == 0
    assert result.stderr.splitlines()[::2] == [
        *("1 error in 2 files", "No findings in 2 files", "1 error in 3 files"),
        *("No findings in 3 files", "3 warnings in 3 files", "2 warnings in 2 files"),
    ]
