"""`extract --sample`."""

import numpy as np
import pytest

import onnx_lsp
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("in_process")
MODEL = HEADER + (
    "g (float[n] x, int64[1] at) => (float[1] y) {\n"
    '"a/b" = Exp (x)\nfile = Neg ("a/b")\nc = Mul ("a/b", file)\ny = Gather (c, at)\n}'
)
X = np.array([0.5, 1, 2], np.float32)


@pytest.fixture
def cut(tmp_path):
    (tmp_path / "m.onnxtxt").write_text(MODEL)

    def extract(target, *words, at=1):
        onnx_lsp.save_sample({"x": X, "at": np.array([at])}, tmp_path / "s.json")
        return cli("extract", tmp_path / "m.onnxtxt", *words, "--sample", tmp_path / "s.json", "-o", tmp_path / target)

    return extract


@pytest.mark.parametrize("name", ["part.onnx", "part.onnxtxt"])
def test_the_part_gives_on_its_sample_what_it_gave_in_the_whole(cut, tmp_path, name):
    assert cut(name, "--inputs", "a/b", "file", "--outputs", "c").exit_code == 0
    with np.load(tmp_path / "part.npz") as arrays:
        assert arrays["a/b"] == pytest.approx(np.exp(X))
    assert onnx_lsp.run(tmp_path / name, tmp_path / "part.npz").outputs["c"] == pytest.approx(-np.exp(2 * X))


def test_a_failure_becomes_a_small_case(cut, tmp_path):
    assert cut("part.onnxtxt", "--inputs", "c", "--outputs", "y", at=9).exit_code == 0
    result = cli("run", tmp_path / "part.onnxtxt")
    assert (result.exit_code, "Gather failed" in result.stderr) == (2, True)


def test_another_file_of_that_name_is_kept(cut, tmp_path):
    (tmp_path / "part.npz").write_text("mine")
    for _ in range(2):
        assert "part.2.npz" in cut("part.onnxtxt", "--inputs", "c", "--outputs", "y").stderr
    assert (tmp_path / "part.npz").read_text() == "mine"
    assert onnx_lsp.run(tmp_path / "part.onnxtxt").outputs["y"] == pytest.approx([-np.exp(2)])


def test_a_cut_in_a_function_has_the_values_of_its_call():
    text = (
        '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>\ng (float[3] x) => (float[3] y) {\n'
        'h = Neg (x)\ny = my.F (h)\n}\n<domain: "my", opset_import: ["" : 21]>\n'
        "F (u) => (w) {\nv = Exp (u)\nw = Add (u, v)\n}"
    )
    sample = onnx_lsp.extract(text, lines=[(9, 9)], sample={"x": X}).sample
    assert (sample["u"], sample["v"]) == (pytest.approx(-X), pytest.approx(np.exp(-X)))


def test_a_cut_in_a_body_is_refused():
    text = HEADER + (
        "g (bool c, float[3] x) => (float[3] y) {\ny = If (c) <then_branch = t () => (float[3] b) {\n"
        "a = Exp (x)\nb = Neg (a)\n}, else_branch = e () => (float[3] d) { d = Abs (x) }>\n}"
    )
    with pytest.raises(onnx_lsp.OnnxLspError, match="inside a body"):
        onnx_lsp.extract(text, lines=[(5, 5)], sample={"c": True, "x": X})


def test_the_sample_is_never_the_target(cut, tmp_path):
    assert cut("s.json", "--outputs", "c").exit_code == 2
    assert set(onnx_lsp.load_sample(tmp_path / "s.json")) == {"x", "at"}


def test_a_value_in_place_of_a_default_goes_along():
    text = HEADER + "g (float[3] x, float k = {2}) => (float[3] y) { a = Mul (x, k) y = Neg (a) }"
    part = onnx_lsp.extract(text, nodes=["a"], sample={"x": X, "k": 5})
    assert onnx_lsp.run(part.text, part.sample).outputs["a"] == pytest.approx(5 * X)
