"""A target in a TOML file."""

from pathlib import Path

import pytest

import onnx_lsp
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("here")

MODEL = (
    HEADER
    + """g (double[n,2,2] x) => (double[n,4] y) <int64[2] flat = {0, 4}> {
  f = Cast <to = 1> (x)
  h = Cast <to = 10> (f)
  r = Reshape (h, flat)
  y = Cast <to = 11> (r)
}"""
)


def messages(text, model=MODEL):
    Path("chip.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [each.message for each in onnx_lsp.check(model, target="chip.toml")]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('operators = ["Cast", "ai.onnx.Reshape"]', []),
        ('operators = ["Cast"]', ["has no operator `Reshape`"]),
        ("operators = []", ["has no operator `Cast`", "has no operator `Reshape`"]),
        ("opset = 12", ["only up to opset 12"]),
        ("ir-version = 7", ["only up to 7"]),
        ('types = ["float", "float16"]', []),
        ('types = ["float"]', ["has no float16, which this Cast has", "has no float16, which Reshape has as `h`"]),
        ("max-rank = 3", []),
        ("fixed-sizes = true", ["--dim n=SIZE"]),
        (b'\xef\xbb\xbf# from Notepad\r\noperators = ["Cast",\r\n  "Reshape"]\r\n', []),
    ],
)
def test_each_key_sets_its_limit(text, wanted):
    found = messages(text)
    assert (len(found), all(any(words in each for each in found) for words in wanted)) == (len(wanted), True), found


def test_a_rank_is_refused_in_the_interface_and_at_the_nodes():
    assert any("`x` has 3" in each for each in messages("max-rank = 2"))
    assert any("Reshape has 3 on `h`" in each for each in messages("max-rank = 2"))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("opset = 12\nmax_rank = 4", 2, "did you mean `max-rank`"),
        ('# "Rleu" is wrong\noperators = [\n  "Add",\n  "Rleu",\n]', 4, "did you mean `Relu`"),
        ('opset = 12\ntypes = ["float32"]', 2, "ONNX calls it `float`"),
        ('\nopset = "12"', 2, "must be a whole number"),
        ("\n\nfixed-sizes = 1", 3, "true or false"),
        ('operators = "Add"', 1, "a list of names"),
        ("opset = 12\noperators = [Add]\nmax-rank = 4", 2, "not TOML"),
        ("[target]\nopset = 12", 1, "`target` is no key"),
        ("", 1, "sets no limit"),
    ],
)
def test_a_mistake_gets_a_message_on_its_line(text, line, words):
    (message,) = messages(text)
    assert f"chip.toml:{line}: " in message and words in message
    Path("m.onnxtxt").write_text(MODEL)
    for command in (["info", "m.onnxtxt"], ["edit", "m.onnxtxt", "-o", "-"]):
        done = cli(*command, "--target", "chip.toml")
        assert (done.exit_code, f"chip.toml:{line}: " in done.stderr) == (2, True)


def test_a_directive_names_it_from_the_model_s_folder_and_not_beyond_the_project():
    Path("project/.git").mkdir(parents=True)
    for folder in ("", "project/"):
        Path(f"{folder}chip.toml").write_text('operators = ["Cast"]')
    for name, code in (("chip.toml", "missing-kernel"), ("../chip.toml", "untrusted-path")):
        Path("project/m.onnxtxt").write_text(f'# onnx-lsp: target = "{name}"\n{MODEL}')
        assert [each.code for each in onnx_lsp.check(Path("project/m.onnxtxt"))] == [code]
