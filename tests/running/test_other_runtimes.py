"""OpenVINO, OpenCV and tract themselves, and onnxruntime with a library of the user's."""

import json
import os
import subprocess
from pathlib import Path

import onnx
import pytest

import onnx_lsp
from onnx_lsp.targets.catalog import releases_of
from scripts.targets.runtimes import installed
from tests.editors.tools import unavailable
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("here")

SOUND = HEADER + "g (float[2,3] x) => (float[2,3] y) {\n  t = Tanh (x)\n  y = Mul (t, x)\n}"
# A stand-in for tract, which gets Softsign wrong and dies on Softplus.
FAULTY = """
import os, onnx, onnxruntime
class Loader:
    def load(self, path):
        model = globals()["proto"].load(path)
        for node in model.graph.node:
            if node.op_type == "Softplus":
                os.abort()
            node.op_type = node.op_type.replace("Softsign", "Tanh")
        self.session = onnxruntime.InferenceSession(model.SerializeToString())
        return self
    into_model = into_runnable = lambda self: self
    def run(self, given):
        results = self.session.run(None, {each.name: array for each, array in zip(self.session.get_inputs(), given)})
        return [type("Value", (), {"to_numpy": lambda _, each=each: each})() for each in results]
proto, onnx = onnx, Loader
"""


def put_on_the_path(monkeypatch, folder):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", os.fspath(folder), prepend=os.pathsep)


def package(name, release):
    try:
        return installed(name, release)
    except (OSError, subprocess.CalledProcessError) as error:
        unavailable(f"{name} could not be installed: {error}")


@pytest.fixture(params=["openvino", "opencv", "tract"])
def runtime(request, monkeypatch):
    put_on_the_path(monkeypatch, package(request.param, list(releases_of(request.param))[-1]))
    return request.param


@pytest.fixture
def faulty(monkeypatch, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "tract.py").write_text(FAULTY)
    put_on_the_path(monkeypatch, tmp_path / "site")
    return lambda operator: SOUND.replace("t = Tanh (x)", f"a = Abs (x)\n  t = {operator} (a)")


def test_a_model_runs_there_and_is_held_against_onnxruntime(runtime):
    Path("m.onnxtxt").write_text(SOUND)
    done = cli("run", "m.onnxtxt", "--runtime", runtime)
    assert (done.exit_code, "agree with onnxruntime's" in done.output) == (0, True)
    (summary,) = onnx_lsp.info(SOUND, target=runtime).targets
    assert (summary.verdict, "runs it here" in summary.real_run) == ("supported", True)


def test_a_loop_is_unrolled_and_the_runtime_has_the_last_word(monkeypatch):
    put_on_the_path(monkeypatch, package("tract", list(releases_of("tract"))[-1]))
    body = "b (int64 i, bool c, float[2] s) => (bool d, float[2] t) { d = Identity (c) t = Tanh (s) }"
    text = HEADER + f"g (float[2] x) => (float[2] y) <int64 n = {{3}}> {{ y = Loop (n, , x) <body = {body}> }}"
    edited = onnx_lsp.edit(text, target="tract")
    assert [node.op_type for node in edited.to_proto().graph.node] == ["Tanh"] * 3
    assert any("runs the result here" in note for note in edited.notes)


@pytest.mark.parametrize(
    ("operator", "status", "code"), [("Softsign", 1, "numeric-difference"), ("Softplus", 2, "run-failure")]
)
def test_the_node_is_named_where_the_runtime_parts_from_onnxruntime(faulty, operator, status, code):
    Path("m.onnxtxt").write_text(faulty(operator))
    done = cli("run", "m.onnxtxt", "--runtime", "tract")
    assert (done.exit_code, f"[{code}]" in done.output, "m.onnxtxt:4:" in done.output) == (status, True, True)


def test_what_the_data_does_not_know_of_is_refused_and_mended_all_the_same(faulty):
    (summary,) = onnx_lsp.info(faulty("Softsign"), target="tract").targets
    assert (summary.verdict, "gives other numbers" in summary.real_run) == ("refused", True)
    assert "Softsign" not in onnx_lsp.edit(faulty("Softsign"), target="tract").text


def test_a_runtime_that_is_not_installed_is_named_with_its_package():
    with pytest.raises(onnx_lsp.OnnxLspError, match="pip install opencv-python-headless"):
        onnx_lsp.run(SOUND, runtime="opencv")


UPPER = """<ir_version: 8, opset_import: ["" : 17, "ai.onnx.contrib" : 1]>
g (string[1] x) => (string[1] y) { y = ai.onnx.contrib.StringUpper (x) }"""


def test_a_library_of_custom_operators_is_loaded_for_the_user_and_for_no_file():
    library = next(package("onnxruntime-extensions", "0.15").glob("*/_extensions_pydll.*-*"))
    assert list(onnx_lsp.run(UPPER, {"x": ["abc"]}, operator_libraries=[library]).outputs["y"]) == ["ABC"]
    Path("m.onnxtxt").write_text(f"# onnx-lsp: operator-libraries = [{json.dumps(str(library))}]\n{UPPER}")
    assert cli("run", "m.onnxtxt", "--trust").exit_code == 2
    assert "no file may set it" in cli("check", "m.onnxtxt", "--trust").output


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--operator-library", "none.so"], "there is no library"),
        (["--operator-library", "m.onnx"], "cannot load the operators"),
        (["--provider-library", "m.onnx"], "need the `provider`"),
        (["--provider", "qnn", "--provider-library", "m.onnx"], "cannot load the provider"),
        (["--provider", "cpu", "--provider-option", "arena"], "is not KEY=VALUE"),
    ],
)
def test_a_wrong_library_or_option_is_refused(flags, words):
    onnx.save(onnx.parser.parse_model(SOUND), "m.onnx")
    done = cli("run", "m.onnx", *flags)
    assert (done.exit_code, words in done.stderr) == (2, True)
