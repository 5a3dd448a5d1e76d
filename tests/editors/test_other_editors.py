"""Real Emacs and Helix, with no code of ours but the setup that the manual gives."""

import os
import re
from pathlib import Path

import pytest

from tests.editors import models, tools
from tests.editors.workbench import wait_until

FAULTY = models.EMOJI.replace("Relu", "Reluu")


def setup_in_manual(language):
    (setup,) = re.findall(rf"(?s)```{language}\n(.*?)```", (tools.ROOT / "docs" / "editors.md").read_text("utf-8"))
    return setup


@pytest.fixture
def environment(tmp_path, tmp_path_factory):
    if os.name == "nt":
        tools.unavailable("the server's script and tmux do not run on Windows")
    (tmp_path / "model.onnxtxt").write_text(FAULTY, "utf-8")
    home = tmp_path_factory.mktemp("home")
    tools.write_server_script(home / "bin" / "onnx-lsp")
    folders = {name: str(home) for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME")}
    return os.environ | folders | {"PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}


def assert_fixed_renamed_and_extracted(folder):
    assert (folder / "model.onnxtxt").read_text("utf-8") == models.EMOJI.replace("hidden", "product")
    assert models.operators_of(folder / "model_part.onnxtxt") == ["MatMul", "Relu"]


def test_emacs(environment, tmp_path):
    emacs = tools.from_conda("emacs", "30.2", "ONNX_LSP_TEST_EMACS")
    (setup := Path(environment["HOME"]) / "setup.el").write_text(setup_in_manual("elisp"))
    session = Path(__file__).with_name("emacs.el")
    tools.run(emacs, "-Q", "--batch", "-l", setup, "-l", session, cwd=tmp_path, env=environment)
    assert_fixed_renamed_and_extracted(tmp_path)


def test_helix(environment, tmp_path):
    helix = tools.from_conda("helix", "25.07", "ONNX_LSP_TEST_HELIX", program="hx")
    terminal = tools.from_conda("tmux", "3", "ONNX_LSP_TEST_TMUX")
    (tmp_path / "recursive.onnxtxt").write_text(models.RECURSIVE)
    (settings := Path(environment["HOME"]) / "helix").mkdir()
    (settings / "languages.toml").write_text(setup_in_manual("toml"))

    def tmux(*command):
        return tools.run(terminal, "-u", "-S", "tmux.socket", *command, cwd=tmp_path, env=environment)

    def press(*keys, until):
        tmux("send-keys", *keys)
        wait_until(lambda: re.search(until, tmux("capture-pane", "-p")))

    def take_action(title, until):
        press("Space", "a", until=title)
        screen = tmux("capture-pane", "-p")
        rows = screen.count("\n", screen.index("Extract this node into a new model"), screen.index(title))
        press(*["Down"] * rows, "Enter", until=until)

    tmux("new-session", "-d", "-x", "160", "-y", "40", helix, "model.onnxtxt")
    try:
        press("", until="● 1")
        press("/Reluu", "Enter", "Space", "a", until="Change to `Relu`")
        press("Enter", until=r"= Relu \(")
        press("/hidden", "Enter", "Space", "k", until=r"float\[batch,3\] hidden")
        press("Space", "r", until="rename-to:")
        press("C-u", "product", "Enter", until=r"Relu \(product\)")
        press(":write", "Enter", until="written")
        press("gg", "/active", "Enter", until=r" 4:\d+")
        take_action("Extract everything", until="Extracted model_part")
        press(":write-all", "Enter", until="written")
        press(":open recursive.onnxtxt", "Enter", until="● 1")
        press("/active", "Enter", until=r" 4:\d+")
        take_action("Inline this call", until=r"NOR .*\n.*calls itself")
    finally:
        print(tmux("capture-pane", "-p"))  # shown if the test fails
        tmux("kill-server")
    assert_fixed_renamed_and_extracted(tmp_path)
