from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("here")
UNSORTED = HEADER + "g (float[2] x) => (float[2] y) {\n y = Neg (a)\n a = Abs (x)\n}"


@pytest.mark.parametrize("command", [("run", "m.onnxtxt"), ("shapes", "m.onnxtxt", "-o", "out.onnx")])
def test_a_refusal_names_force(command):
    Path("m.onnxtxt").write_text(UNSORTED)
    refused = cli(*command)
    assert (refused.exit_code > 0, "--force" in refused.stderr, Path("out.onnx").exists()) == (True, True, False)
    forced = cli(*command, "--force")
    assert Path("out.onnx").exists() if "-o" in command else forced.exit_code == 0


def test_force_in_python():
    with pytest.raises(onnx_lsp.OnnxLspError, match="force=True"):
        onnx_lsp.run(UNSORTED)
    assert onnx_lsp.run(UNSORTED, {"x": [1, -2]}, force=True).outputs["y"].tolist() == [-1, -2]


@pytest.mark.parametrize("nodes", ["y = Neg (nowhere)", "y = Neg (a) a = Neg (y)", "y = Foo (x)", "a = Neg (x)"])
def test_a_forced_run_that_cannot_work_says_why(nodes):
    with pytest.raises(onnx_lsp.OnnxLspError) as raised:
        onnx_lsp.run(f"{HEADER}g (float[2] x) => (float[2] y) {{ {nodes} }}", force=True)
    assert "died" not in str(raised.value)


def test_a_typed_copy_runs_as_the_original_does():
    """A branch that is never taken does not fit the true shapes, and onnxruntime checks it all the same."""
    source = Path(__file__).with_name("typed_copy_fails.onnxtxt")
    assert cli("shapes", source, "-o", "typed.onnx").exit_code == 0
    onnx.checker.check_model("typed.onnx", full_check=True)
    sizes = {"x": (2, 3, 4), "z": (2, 1, 4), "w": (3,)}
    feeds = {name: np.random.default_rng(0).random(size, np.float32) for name, size in sizes.items()}
    original, typed = (
        onnxruntime.InferenceSession(model).run(None, feeds | {"c": np.array(True)})
        for model in (onnx.parser.parse_model(source.read_text()).SerializeToString(), "typed.onnx")
    )
    np.testing.assert_equal(typed, original)
    assert sum(value.type.tensor_type.HasField("shape") for value in onnx.load("typed.onnx").graph.value_info) > 35
