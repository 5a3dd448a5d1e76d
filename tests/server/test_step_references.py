"""A reference and the steps: a refactoring leaves no error, and nothing hides a real difference."""

from pathlib import Path

import pytest

from tests.editors.models import write_layers
from tests.server.users import RELU
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("here")

REFERRING = '# onnx-lsp: reference = "r.onnxtxt"\n'
SCALED = ["y = Relu (x)", "k = Constant <value = float {1.1}> ()\nm = Mul (x, k)\ny = Relu (m)"]


@pytest.fixture(autouse=True)
def reference(here):
    Path("r.onnxtxt").write_text(RELU)


def test_a_step_that_may_change_the_results_leaves_the_difference_in_view(user):
    me = user("m.onnxtxt", REFERRING + RELU)
    for argument in (
        {"step": "replace", "value": SCALED, "verify": False},
        {"step": "replace", "value": SCALED, "min-snr": 10},
        {"step": "outputs", "value": ["t"]},
    ):
        me.type(REFERRING + RELU)
        assert me.do("edit", **argument)
        assert ("compare" in me.text, set(me.errors())) == (False, {"reference-mismatch"})


@pytest.mark.parametrize("target", ["k.onnxtxt", "out/k.onnxtxt"])
def test_a_saved_text_passes_its_check(user, target):
    Path("out").mkdir()
    Path(".git").mkdir()
    user("m.onnxtxt", REFERRING + RELU).do("edit", step="simplify", target=target)
    assert ("Identity" in Path(target).read_text(), cli("check", target).exit_code) == (False, 0)


def test_a_replaced_binary_model_has_no_error_also_in_a_later_server(user):
    Path("r.onnx").write_bytes(write_layers(Path("m.onnx"), 128).read_bytes())
    me = user("m.onnx")
    me.do("setReference", path="r.onnx")
    me.do("compare")
    me.do("edit", step="simplify", target=me.uri)
    me.type(me.wire.result("onnx/readingText", {"uri": me.uri})["text"])
    for each in (me, user("m.onnx")):
        assert (list(each.verdicts()), each.errors()) == (["The numbers are not compared yet"], [])


@pytest.mark.parametrize("setting", ["min-snr = 13", "max-error = 1e30", "min-cosine = 0.5", "rtol = 0.5"])
def test_a_tolerance_for_the_reference_does_not_weaken_a_proof(user, setting):
    me = user("m.onnxtxt", f"{REFERRING}# onnx-lsp: {setting}\n{RELU}")
    assert me.do("edit", step="replace", value=SCALED) is None
    assert cli("edit", "m.onnxtxt", "--replace", *SCALED, "-o", "o.onnx").exit_code == 2


HALF = "h = Cast <to = 10> (x)  f = Cast <to = 1> (h)"
BRANCH = f"t () => (float[N,2] a) {{ {HALF}  a = Identity (x) }}"


def verdicts_on(user, nodes, scale, outputs="float[N,2] y"):
    head = f"{HEADER}g (float[N,2] x) => ({outputs}) <float k = {{{scale}}}, bool c = {{1}}>"
    Path("r.onnxtxt").write_text(f"{head} {{ y = Relu (x)  z = Neg (x) }}")
    me = user("m.onnxtxt", f"{REFERRING}{head} {{ {nodes}  m = Mul (v, k)  y = Relu (m) }}")
    me.do("compareNumbers")
    return [title.partition(",")[0] for title in me.verdicts() if "numbers" in title or "dB" in title]


@pytest.mark.parametrize(
    "nodes",
    [
        f"{HALF}  v = Identity (x)  z = Neg (x)",
        f"{HALF}  v = Identity (x)  z = Neg (f)",
        f"{HALF}  s = Shape (h)  v = Reshape (x, s)  z = Neg (x)",
        f"v = If <then_branch = {BRANCH}, else_branch = {BRANCH}> (c)  z = Neg (x)",
    ],
)
def test_float16_excuses_only_the_outputs_that_it_reaches(user, nodes):
    assert verdicts_on(user, nodes, 1.008, "float[N,2] y, float[N,2] z")[0] == "The numbers differ"


def test_a_required_threshold_loosens_nothing(user):
    nodes = f"{HALF}  v = Identity (f)  z = Neg (x)"
    assert verdicts_on(user, nodes, 1.008) == ["The numbers agree", "Require 40 dB"]
    assert verdicts_on(user, nodes, 1.008, "float[N,2] y, float[N,2] z") == ["The numbers agree"]
