"""Our extension beside Microsoft's real Python extension, whose selected environment may hold the server."""

import json
import re
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.editors import models, tools
from tests.editors.workbench import workbench

FAULTY = models.MODEL.replace("Relu", "Reloo")


def environment(folder, *, with_server):
    """The interpreter of a new virtual environment."""
    venv.create(folder, symlinks=True)
    if with_server:
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        (packages / "server.pth").write_text("\n".join(filter(None, (str(tools.ROOT), *sys.path))))
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def open_window(tmp_path_factory):
    settings = {"python.languageServer": "None", "python.experiments.enabled": False}
    home = tmp_path_factory.mktemp("workbench")
    with workbench(home, tools.package(), settings, beside=[tools.python_extension()]) as opener:
        yield opener


def expect_server(window, program, origin):
    expect(window.status).to_have_attribute("aria-label", re.compile(re.escape(f"{program}, from {origin}")))
    expect(window.errors).to_have_count(1)


def select(window, python):
    window.command("Python: Select Interpreter")
    window.find(".quick-input-list .label-name", has_text="Enter interpreter path").click()
    window.input_box("Browse your file system").fill(str(python))
    window.keyboard.press("Enter")


def test_the_server_follows_the_selected_environment_once_the_folder_is_trusted(open_window, tmp_path):
    first, second = (environment(tmp_path / name, with_server=True) for name in ("first", "second one"))
    bare = environment(tmp_path / "bare", with_server=False)
    (folder := tmp_path / "work" / ".vscode").mkdir(parents=True)
    (folder / "settings.json").write_text(json.dumps({"python.defaultInterpreterPath": str(first)}))
    window = open_window(folder.parent)
    window.open("model.onnxtxt", FAULTY)
    expect_server(window, "bin/onnx-lsp", "PATH")
    window.trust()
    window.open("model.onnxtxt")
    expect_server(window, first, "the selected Python environment")
    select(window, second)
    expect_server(window, second, "the selected Python environment")
    select(window, bare)
    expect_server(window, "bin/onnx-lsp", "PATH")
