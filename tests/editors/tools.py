"""Finds or installs the editors. What cannot be had is skipped, except in CI."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXTENSION = ROOT / "vscode-client"
CACHE = Path(os.environ.get("ONNX_LSP_TEST_CACHE") or Path.home() / ".cache" / "onnx-lsp-tests")
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
SERVER = [sys.executable, "-m", "onnx_lsp"]


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def run(*command, **options):
    """What it prints. If it fails, so does the test."""
    result = _run(command, **options)
    assert result.returncode == 0, f"{' '.join(map(str, command))}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def _run(command, timeout=900, **options):
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=timeout, check=False, **options)


def _install(what, *command, **options):
    if not (program := shutil.which(command[0])):
        unavailable(f"{what}: there is no {command[0]} to install it with")
    if (result := _run((program, *command[1:]), **options)).returncode:
        unavailable(f"{what}: {command[0]} could not install it: {result.stderr[-500:]}")


def _conda_prefix(name, version, variable, *options):
    prefix = CACHE / f"{name}-{version}"
    if not (prefix / "installed").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        command = ("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", *options, f"{name}={version}")
        _install(f"{name} {version} is needed (or set {variable})", *command)
        (prefix / "installed").touch()
    return prefix


def from_conda(name, version, variable, program=None):
    return Path(os.environ.get(variable) or _conda_prefix(name, version, variable) / "bin" / (program or name))


def python_extension():
    """The folder of Microsoft's extension, as conda-forge builds it."""
    variable = "ONNX_LSP_TEST_PYTHON_EXTENSION"
    if given := os.environ.get(variable):
        return Path(given)
    prefix = _conda_prefix("vscode-python", "2023.14", variable, "--no-deps")
    return next(prefix.glob("share/code-server/extensions/ms-python.python-*"))


def chromium():
    if given := os.environ.get("ONNX_LSP_TEST_CHROMIUM"):
        return given
    if found := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None):
        return found
    what = "Chromium is needed (or set ONNX_LSP_TEST_CHROMIUM)"
    if not IS_ROOT:
        unavailable(what)
    _install(what, "apt-get", "update")
    _install(what, "apt-get", "install", "-y", "--no-install-recommends", "chromium", "fonts-dejavu-core")
    return shutil.which("chromium")


def npm():
    """With the extension's packages in place."""
    installed, lock = EXTENSION / "node_modules" / ".package-lock.json", EXTENSION / "package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < lock.stat().st_mtime:
        _install("the extension's packages are needed", "npm", "ci", cwd=EXTENSION)
    return shutil.which("npm") or unavailable("npm is needed")


@cache
def package():
    run(npm(), "run", "package", cwd=EXTENSION)
    return EXTENSION / "onnx-lsp.vsix"


def code_server():
    if os.name == "nt":
        unavailable("code-server does not run on Windows")
    return from_conda("code-server", "4.114", "ONNX_LSP_TEST_CODE_SERVER")


def write_server_script(path):
    """`onnx-lsp` as pip would install it, for the Python that runs the tests."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m onnx_lsp "$@"\n')
    path.chmod(0o755)
