"""The README's commands, the Python page's examples, and the links between the pages all work."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_commands(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    assert cli("convert", ROOT / "examples" / "attention.onnxtxt", tmp_path / "model.onnx").exit_code == 0
    commands = re.findall(r"(?m)^onnx-lsp (.*)$", PAGES[0].read_text("utf-8"))
    assert len(commands) > 5
    for command in commands:
        arguments = [sys.executable, "-m", "onnx_lsp", *shlex.split(command, comments=True)]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"


def test_python_examples(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for example in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8")):
        exec(example, {})
    assert "error undefined-name" in capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", page.read_text("utf-8"))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
