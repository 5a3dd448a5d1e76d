"""Installed outside the checkout, the package works the same."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def from_wheel(scratch):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", scratch, ROOT], check=True)
    return next(scratch.glob("*.whl"))


def from_git(scratch):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_installed(source, tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, source(tmp_path)], check=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert run("-c", "import onnx_lsp; print(onnx_lsp.__file__)").stdout.startswith(str(site))
    checked = run("-m", "onnx_lsp", "check", "examples", "--format", "concise")
    assert (checked.returncode, checked.stderr) == (1, "3 errors, 1 hint in 4 files\n")
    assert "## shape-mismatch" in (site / "onnx_lsp" / "rules.md").read_text("utf-8")
    assert (site / "onnx_lsp" / "py.typed").exists()
