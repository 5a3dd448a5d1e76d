"""The commands in the README and the manual run and print what the pages show, and the pages' links lead somewhere.

A page's commands run in order, in a folder of its own that has `examples/` and the models of `stand_ins`. A code block
whose first line is a comment with a file's name, such as `# head.onnxtxt`, is written to that file. The lines after
`$ command` must appear in the output in that order, where `…` stands for anything. That is not checked for a command
that reads a stand-in, since the page then shows the output for a real model.
"""

import re
import shlex
import shutil
import textwrap
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support import HEADER, cli

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
# These never end, or need a GPU or a library, or would leave a plugin loaded.
CANNOT_RUN = {"server", "--watch", "--fails", "--provider", "--runtime", "--operator-library", "--plugin"}

BLOCK = re.compile(r"(?ms)^ *```[^\n]*\n(.*?)^ *```$|(?<=\n\n)((?: {4}[^\n]*\n|\n(?= {4}))+)")
COMMAND = re.compile(r"\s*(?:\$ |- run: )?onnx-lsp (.*)")
FILE_NAME = re.compile(r"# ([\w-]+\.(?:onnxtxt|py))\n")

CLASSIFIER = """
g (float[batch_size,sequence_length,16] x) => (float[batch_size,sequence_length,16] y) {
  embeddings = MatMul (x, w)
  y = Softmax (embeddings)
}
"""
FROZEN = """
g (float[1,16] tokens, float[2,1,16] state) => (float[2,1,16] y) {
  product = MatMul (tokens, w)
  y = Add (state, product)
}
"""
MODULE = """
import numpy as np
import torch

def build():
    linear = torch.nn.Linear(16, 16, bias=False)
    linear.weight.data = torch.from_numpy(np.load("w.npy").T.copy())
    return torch.nn.Sequential(linear, torch.nn.Softmax(-1)), (torch.randn(2, 3, 16),), {}, {"dynamo": False}
"""


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """A folder of small files, under the names that the pages give to the reader's own."""
    folder, random = tmp_path_factory.mktemp("stand-ins"), np.random.default_rng(0)
    weight = random.normal(0, 0.25, (16, 16)).astype(np.float32)
    for graph, values, names in (
        (CLASSIFIER, weight, ("model", "float", "minilm")),
        (CLASSIFIER, np.round(weight * 128) / 128, ("int8", "model_quantized")),
        (FROZEN, weight, ("frozen",)),
    ):
        model = onnx.parser.parse_model(HEADER + graph)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, "w"))
        for name in names:
            onnx.save(model, folder / f"{name}.onnx")
    np.savez(folder / "real.npz", x=random.normal(size=(2, 3, 16)).astype(np.float32))
    (folder / "sentences").mkdir()
    for number in range(4):
        np.savez(folder / "sentences" / f"{number}.npz", x=random.normal(size=(2, 3, 16)).astype(np.float32))
    np.save(folder / "w.npy", weight)
    (folder / "model.py").write_text(MODULE, "utf-8")
    return folder


@dataclass
class Command:
    arguments: list[str]
    shown: list[str] = field(default_factory=list)


def code_blocks(page):
    return [textwrap.dedent(fenced or indented) for fenced, indented in BLOCK.findall(page.read_text("utf-8"))]


def commands_in(block):
    """Without what a pipe or a redirection does with the output."""
    commands, shown = [], None
    for line in block.replace("\\\n", " ").splitlines():
        if match := COMMAND.fullmatch(line):
            words = shlex.split(match[1], comments=True)
            commands.append(Command(list(takewhile(lambda word: word not in ("|", ">"), words))))
        if line.startswith("$ "):
            shown = commands[-1].shown if match else None
        elif shown is not None and line.strip():
            shown.append(line)
    return commands


def can_run(command):
    needs_torch = any(".py:" in word for word in command.arguments)
    return CANNOT_RUN.isdisjoint(command.arguments) and (not needs_torch or find_spec("torch"))


def first_missing(shown, output):
    lines = iter(output.replace("\\", "/").splitlines())
    for line in shown:
        parts = re.split(r"…|^\s*\.\.\.$", line.replace("\\", "/").rstrip())
        pattern = re.compile(".*".join(map(re.escape, parts)))
        if any(parts) and not any(pattern.fullmatch(each.rstrip()) for each in lines):
            return line
    return None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands(page, stand_ins, tmp_path, monkeypatch):
    folder = shutil.copytree(stand_ins, tmp_path / "work")
    shutil.copytree(ROOT / "examples", folder / "examples")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("ONNX_LSP_CACHE", str(tmp_path / "cache"))
    stand_in_names = {path.name for path in stand_ins.iterdir()}
    for block in code_blocks(page):
        if name := FILE_NAME.match(block):
            (folder / name[1]).write_text(block, "utf-8")
        for command in filter(can_run, commands_in(block)):
            before = {path.name for path in folder.iterdir()}
            done = cli(*command.arguments)
            report = f"onnx-lsp {shlex.join(command.arguments)}\n{done.output}"
            is_refused = any(line.startswith("Error:") for line in command.shown)
            assert done.exit_code in ((2,) if is_refused else (0,) if page == README else (0, 1)), report
            assert "Traceback" not in done.output, report
            if stand_in_names.isdisjoint(command.arguments):
                assert first_missing(command.shown, done.output) is None, report
            else:
                stand_in_names |= {path.name for path in folder.iterdir()} - before


def test_no_command_is_overlooked():
    found = 0
    for page in PAGES:
        lines = re.findall(r"(?m)^\s*(?:\$ |- run: |    )onnx-lsp ", page.read_text("utf-8"))
        commands = [command for block in code_blocks(page) for command in commands_in(block)]
        assert len(commands) >= len(lines), page.name
        found += len(commands)
    assert found > 50


def test_other_output_is_noticed():
    (command,) = commands_in("$ onnx-lsp run 'a b' | less\nfirst\n…\ny  …\n$ ls\nother\n")
    assert command.arguments == ["run", "a b"]
    assert first_missing(command.shown, "first\ny  float\n") is None
    assert first_missing(command.shown, "y  float\nfirst\n") == "y  …"
    assert first_missing(command.shown, "first of all\ny  float\n") == "first"


def test_python_examples(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    for example in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text("utf-8")):
        exec(example, {})
    assert "error undefined-name" in capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", page.read_text("utf-8"))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
