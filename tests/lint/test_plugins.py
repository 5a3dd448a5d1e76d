"""A team's own rules, as docs/plugins.md shows them. Each run is a process, since a plugin stays loaded."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import HEADER

pytestmark = pytest.mark.usefixtures("here")

PAGE = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text("utf-8")
ODD = '''
from onnx_lsp.plugin import lint, rewrite

@lint("Relu", "Min")
def acme_broken(node):
    """It has a bug."""
    return 1 / 0

@rewrite("y = Relu (x)", severity=None)
def acme_wrong(graph, match):
    """It is not the same."""
    return graph.Clip(match["x"], 0, 5)

@rewrite("y = Relu (x)", severity=None)
def acme_fused(graph, match):
    """It needs the team's runtime."""
    return graph.node("com.acme.Relu", match["x"], mode="fast")

@rewrite("y = Div (x, c)")
def acme_raising(graph, match):
    """It has a bug too."""
    return match["nothing"]
'''


@pytest.fixture(autouse=True)
def files(here):
    for name, text in re.findall(r"(?s)```\w*\n# (\S+)\n(.*?)```", PAGE):
        Path(name).write_text(f"# {name}\n{text}")
    Path("odd.py").write_text(ODD)


def python(*words):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path("site").absolute()), *sys.path])}
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, env=environment, check=False)
    return done.returncode, done.stdout + done.stderr


def command(*words):
    return python("-m", "onnx_lsp", *words)


def codes(*words):
    return re.findall(r"\w+\[([\w-]+)\]:", command("check", "block.onnxtxt", "--format", "concise", *words)[1])


def install(**modules):
    Path("site/acme-1.0.dist-info").mkdir(parents=True)
    Path("site/acme-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    entries = "".join(f"{name} = {name}\n" for name in modules)
    Path("site/acme-1.0.dist-info/entry_points.txt").write_text(f"[onnx_lsp.plugins]\n{entries}")
    for name, text in modules.items():
        Path(f"site/{name}.py").write_text(text)


def test_the_page_s_own_test_passes():
    assert python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-c", os.devnull, "test_acme.py")[0] == 0


def test_an_installed_package_is_found_and_a_broken_one_costs_one_finding():
    install(broken="raise ImportError('no driver')", rules=Path("acme.py").read_text())
    assert codes() == ["plugin-failure", "acme-wide-kernel", "acme-relu6", "acme-reciprocal"]
    assert "Clip (" in command("edit", "block.onnxtxt", "--acme-relu6", "-o", "-")[1]


def test_ignore_comments_and_settings_take_a_plugin_s_codes():
    text = Path("block.onnxtxt").read_text().replace("Conv (x, w)", "Conv (x, w)  # onnx-lsp: ignore[acme-wide-kernel]")
    Path("block.onnxtxt").write_text(f'# onnx-lsp: ignore = ["acme-relu6"]\n{text}')
    assert codes("--plugin", "acme.py") == ["acme-reciprocal"]


def test_an_exception_costs_one_finding():
    output = command("check", "block.onnxtxt", "--plugin", "odd.py", "--plugin=acme.py", "--format", "concise")[1]
    assert (output.count("plugin-failure"), "odd.py:7 (ZeroDivisionError" in output, "acme-relu6" in output) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("words", "status", "wanted"),
    [
        (["--acme-wrong"], 2, "is not the same"),
        (["--acme-raising"], 2, "failed at odd.py:22 (KeyError"),
        (["--acme-fused", "--no-verify"], 0, '"com.acme" : 1'),
    ],
)
def test_a_rewrite_is_held_to_the_proof(words, status, wanted):
    done = command("edit", "block.onnxtxt", "--plugin", "odd.py", *words, "-o", "-")
    assert (done[0], wanted in done[1], "Traceback" in done[1]) == (status, True, False)


def test_a_rewrite_is_carried_to_an_old_opset():
    Path("block.onnxtxt").write_text(Path("block.onnxtxt").read_text().replace(": 18", ": 9"))
    assert (
        "Clip <max = 6.0, min = 0.0> (c)"
        in command("edit", "block.onnxtxt", "--plugin", "acme.py", "--acme-relu6", "-o", "-")[1]
    )


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def (", "SyntaxError"),
        ('@lint()\ndef unused_value(node):\n    """Ours."""', "there is a rule `unused-value` already"),
        ('@rewrite("y = Neg (x)")\ndef simplify(graph, match):\n    """Ours."""', "has `--simplify` already"),
        ("@lint()\ndef acme(node): ...", "a docstring"),
        ('@rewrite("y = Neg (")\ndef acme(graph, match):\n    """Cut."""', "syntax error"),
    ],
)
def test_a_faulty_file_is_refused(source, words):
    Path("bad.py").write_text(f"from onnx_lsp.plugin import lint, rewrite\n{source}")
    status, output = command("check", "block.onnxtxt", "--plugin", "bad.py")
    assert (status, words in output, "Traceback" in output) == (2, True, False)


def test_no_setting_loads_code():
    Path("m.onnxtxt").write_text(f'# onnx-lsp: plugin = "acme.py"\n{HEADER}g (float x) => (float y) {{ y = Abs (x) }}')
    assert "`plugin` is not a setting" in command("check", "m.onnxtxt", "--trust")[1]
