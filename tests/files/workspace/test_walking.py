import shutil
import subprocess
from pathlib import Path

import pytest

from onnx_lsp.files.workspace.walking import is_excluded, walk
from tests.support import link


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")


def found(root, start="."):
    return sorted(path.relative_to(root).as_posix() for path in walk(root / start))


@pytest.mark.skipif(not shutil.which("git"), reason="git is the oracle")
def test_gitignore_means_what_it_means_to_git(tmp_path):
    folders = ("", "build/", "src/", "src/build/", "src/deep/", "docs/", "docs/keep/", "é x/")
    make(tmp_path, {f"{folder}{name}.onnx": "" for folder in folders for name in ("a", "b", "tmp_1", "#c")})
    ignores = {
        ".gitignore": "\ufeff/build/\r\ntmp_*\r\n# a comment\r\n\\#c.onnx\r\ndocs/*\r\n!docs/keep\r\n!\r\nbad\\\r\n",
        "src/.gitignore": "!tmp_1.onnx\n/a.onnx\n**/deep/b.onnx\n",
    }
    make(tmp_path, ignores)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    make(tmp_path, {".git/info/exclude": "é x/b.onnx\n"})
    listing = ["git", "-c", "core.excludesFile=", "ls-files", "-z", "--others", "--exclude-standard", "*.onnx"]
    wanted = sorted(subprocess.check_output(listing, cwd=tmp_path).decode().split("\0")[:-1])
    assert 5 < len(wanted) < 20
    assert found(tmp_path) == wanted
    assert found(tmp_path, "src/deep") == [name for name in wanted if name.startswith("src/deep/")]
    assert "build/a.onnx" in found(tmp_path, "build")


def test_the_exclude_setting(tmp_path):
    settings = {
        "pyproject.toml": '[tool.onnx-lsp]\nexclude = ["faulty/", "*_old.onnx"]',
        "b/onnx-lsp.toml": 'exclude = "/x.onnx"',
    }
    make(
        tmp_path,
        dict.fromkeys(("a/faulty/m.onnx", "a/m_old.onnx", "a/x.onnx", "b/x.onnx", "b/m_old.onnx"), "") | settings,
    )
    assert found(tmp_path) == ["a/x.onnx", "b/m_old.onnx"]
    make(tmp_path, {"onnx-lsp.toml": "strict-names = true"})
    assert found(tmp_path, "a") == ["a/x.onnx"]
    assert found(tmp_path, "a/faulty") == ["a/faulty/m.onnx"]
    assert is_excluded(tmp_path / "a/faulty/m.onnx")
    assert not is_excluded(tmp_path / "a/faulty/../x.onnx")


def test_only_models_are_taken(tmp_path):
    models = {"a.json": '// c\n{"irVersion": "8", "graph": {}}', "b.pbtxt": "ir_version: 3\ngraph {}", "c.ONNX": ""}
    others = {"package.json": '{"graph": {}}', "tf.pbtxt": "node {}", "input_0.pb": "", "node_modules/m.onnx": ""}
    make(tmp_path, models | others | {"env/pyvenv.cfg": "", "env/lib/m.onnx": ""})
    assert found(tmp_path) == sorted(models)


def test_links(tmp_path):
    make(tmp_path, {"a/m.onnx": ""})
    link(tmp_path / "a" / "loop", tmp_path)
    link(tmp_path / "broken.onnx", Path("gone"))
    assert found(tmp_path) == ["a/m.onnx", "broken.onnx"]
