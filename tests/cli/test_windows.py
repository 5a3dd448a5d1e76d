"""What Windows' shells and pipes do in their own way."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from onnx_lsp.cli import wildcards
from tests.support import HEADER, cli

GOOD = HEADER + "g (float[2] x) => (float[2] y) {\n  y = Neg (x)\n}\n"
BAD = GOOD.replace("Neg", "Nag")


@pytest.fixture
def models(here, monkeypatch):
    monkeypatch.setattr(wildcards, "SHELL_EXPANDS", False)
    Path("deep").mkdir()
    for name in ("a_old", "b_old", "deep/c_old"):
        Path(f"{name}.onnxtxt").write_text(BAD)
    Path("m1.onnxtxt").write_text(GOOD)


def test_a_pattern_is_not_expanded(models):
    # As click would see Windows.
    start = "import click.core, types, os; click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})"
    command = [sys.executable, "-c", f"{start}; from onnx_lsp.cli.main import main; main()"]
    done = subprocess.run([*command, "check", ".", "--exclude", "*_old.onnxtxt"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"No findings in 1 file\n")


def test_paths_are_expanded(models, here, monkeypatch):
    assert cli("check", "*_old.onnxtxt").stderr == "2 errors in 2 files\n"
    assert cli("check", "**/*_old.onnxtxt", "m[12].onnxtxt").stderr == "3 errors in 4 files\n"
    assert "no such file" in cli("check", "*.onnx").stderr
    assert "matches 2 files" in cli("show", "*_old.onnxtxt").stderr
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(here / "deep"))
    assert cli("convert", "m?.onnxtxt", "~/m.onnx").exit_code == 0
    assert Path("deep/m.onnx").exists()


def test_brackets_in_a_name_are_no_wildcard(models):
    assert cli("convert", "a_old.onnxtxt", "m[1].onnxtxt", "--force").exit_code == 0
    assert Path("m1.onnxtxt").read_text() == GOOD
    assert cli("check", "m[1].onnxtxt").stderr == "1 error in 1 file\n"


def test_a_pipe_gets_utf_8(here):
    Path("模型é.onnxtxt").write_text(BAD)
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "GITHUB_WORKSPACE": str(here)}
    command = [sys.executable, "-m", "onnx_lsp", "check", "--format=github", "."]
    annotation = subprocess.run(command, env=environment, capture_output=True).stdout.decode()
    assert ",file=模型é.onnxtxt," in annotation and "\r" not in annotation
