import tracemalloc

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from onnx_lsp.cli.main import commands
from tests.random_models import run
from tests.support import HEADER

MODEL = f"""{HEADER}g (float[512] x, float[512] b) => (float[512] y) <
  float[512] v = ["location": "w.bin", "offset": "0"],
  float[512] w = ["location": "w.bin", "offset": "2048"]
> {{
  a = Mul (x, v)
  m = Mul (a, w)
  y = Add (m, b)
}}
"""
ONES = np.ones(512, np.float32)


def extract(*words):
    return CliRunner().invoke(commands, ["extract", *map(str, words)], catch_exceptions=False)


@pytest.fixture
def model(tmp_path):
    np.arange(1024, dtype=np.float32).tofile(tmp_path / "w.bin")
    (tmp_path / "model.onnxtxt").write_text(MODEL)
    (tmp_path / "out").mkdir()
    return tmp_path / "model.onnxtxt"


@pytest.mark.parametrize("suffix", ["onnx", "onnxtxt", "json", "textproto"])
def test_weights_go_along_into_another_folder(model, suffix):
    target = model.parent / "out" / f"part.{suffix}"
    result = extract(model, "--inputs", "a", "--outputs", "y", "m", "-o", target)
    assert (result.exit_code, result.stdout) == (0, "")
    stored = f"note: the large weights are in {target}.data\n" if suffix == "onnxtxt" else ""
    assert result.stderr == f"note: the cut also needs `b`, added after the inputs that were named\n{stored}"
    part = onnx.load(target)
    onnx.checker.check_model(part, full_check=True)
    assert [tensor.name for tensor in part.graph.initializer] == ["w"]
    np.testing.assert_array_equal(run(part, {"a": ONES, "b": ONES}), [np.arange(513, 1025), np.arange(512, 1024)])


def test_lines_and_nodes_and_standard_output(model):
    by_lines = extract(model, "--lines", "6", "7-7", "-o", "-")
    assert "g_part (float[512] x) => (float[512] m)" in by_lines.stdout
    assert extract(model, "-o", "-", "--nodes", "a", "m").stdout == by_lines.stdout


def test_missing_weights_are_named_once_and_the_cut_is_still_written(model):
    (model.parent / "w.bin").unlink()
    result = extract(model, "--outputs", "m", "-o", model.parent / "part.onnxtxt")
    assert (result.exit_code, result.stderr.count("w.bin")) == (0, 1)
    assert result.stderr.startswith("warning: ")
    assert (model.parent / "part.onnxtxt").exists()


@pytest.mark.parametrize(
    ("words", "target", "message"),
    [
        (["--outputs", "mm"], "out/part.onnx", "there is no value `mm`; did you mean `m`?"),
        (["--nodes", "a", "y"], "out/part.onnx", "not convex"),
        (["--lines", "7-6"], "out/part.onnx", "is not a line or a range of lines"),
        (["--outputs", "m"], "out/part.zip", "the suffix picks the format"),
        (["--outputs", "m"], "out/../model.onnxtxt", "it is one of the inputs"),
    ],
)
def test_a_failure_leaves_no_file(model, words, target, message):
    result = extract(model, *words, "-o", model.parent / target)
    assert result.exit_code == 2
    assert message in result.stderr
    assert (list((model.parent / "out").iterdir()), model.read_text()) == ([], MODEL)


def test_weights_of_the_whole_that_the_cut_does_not_read_are_never_replaced(model):
    model.write_text(MODEL.replace('"w.bin", "offset": "0"', '"part.onnxtxt.data"'))
    (model.parent / "part.onnxtxt.data").write_bytes(bytes(2048))
    assert extract(model, "--nodes", "m", "-o", model.parent / "part.onnxtxt").exit_code == 0
    assert (model.parent / "part.onnxtxt.data").read_bytes() == bytes(2048)


def test_a_model_over_two_gigabytes_is_cut_without_loading_its_weights(model):
    small, large = 96 << 20, 3 << 30
    with (model.parent / "w.bin").open("wb") as file:
        file.truncate(small + large)
    model.write_text(f"""{HEADER}g (uint8 x) => (uint8[{small}] a, uint8[{large}] b) <
      uint8[{small}] v = ["location": "w.bin", "offset": "{large}"], uint8[{large}] w = ["location": "w.bin"]
    > {{ a = Add (x, v) b = Add (x, w) }}""")
    tracemalloc.start()
    result = extract(model, "--outputs", "a", "-o", target := model.parent / "out" / "part.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.exit_code, result.stderr) == (0, "")
    assert peak < small // 2 < small < target.stat().st_size
