"""`reduce`, against commands that pretend to be a faulty runtime, and against onnxruntime itself."""

import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import onnx_lsp
from onnx_lsp.processes import StoppedError
from onnx_lsp.running.reducing.cases import nodes_in
from onnx_lsp.running.reducing.symptoms import CommandTest, Symptom
from tests.random_models import run
from tests.running.conftest import in_process as in_process
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("in_process", "here")

CHAIN = """secret_net (float[secret_n,48] secret_x) => (float[secret_n,48] y) {
  secret_a = Abs (secret_x)
  [secret_node] secret_h = MatMul (secret_a, secret_w)
  t = Tanh (secret_h)
  u = Neg (t)
  v = Sin (u)
  y = Add (v, secret_a)
}"""
BODIES = """g (float[2,48] x, bool c, int64 count) => (float[2,48] y) {
  a = Abs (x)
  b = If (c) <
    then_branch = yes () => (float[2,48] t) { m = MatMul (a, secret_w) s = Sin (m) t = Cos (s) },
    else_branch = no () => (float[2,48] e) { n = Neg (a) r = Relu (n) e = Exp (r) }
  >
  l = Loop (count, , b) <body = turn (int64 i, bool go, float[2,48] v) => (bool on, float[2,48] w) {
    on = Identity (go) p = Tanh (v) q = Erf (p) w = Add (q, a)
  }>
  y = own.F (l)
}
<domain: "own", opset_import: ["" : 21]> F (f) => (h) { g = Floor (f) k = Ceil (g) h = Sign (k) }"""


def model_of(graph=CHAIN):
    model = onnx.parser.parse_model(HEADER.replace("]", ', "own" : 1]') + graph)
    weight = np.random.default_rng(0).normal(size=(48, 48)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "secret_w"))
    model.doc_string = model.graph.node[0].doc_string = model.producer_name = "secret"
    model.metadata_props.add(key="secret", value="secret")
    return model


def operators(model):
    return [node.op_type for graph in (model.graph, *model.functions) for node in nodes_in(graph)]


@pytest.fixture
def reduced(monkeypatch):
    """Reduces with a Python function in the place of the command, and checks that the result is valid and runs."""

    def reduce(model, fails, sample=None):
        monkeypatch.setattr(CommandTest, "__call__", lambda _, case: Symptom("it fails") if fails(case) else None)
        result = onnx_lsp.reduce(model, sample, fails="runtime {}")
        onnx.checker.check_model(result.to_proto(), full_check=True)
        run(result.to_proto(), dict(result.sample))
        return result

    return reduce


def has(*wanted):
    return lambda case: set(wanted) <= set(operators(case.model))


def test_nothing_of_the_user_s_is_left(reduced):
    result = reduced(model_of(), has("MatMul", "Tanh"))
    assert (operators(result.to_proto()), result.private, result.tests < 20) == (["MatMul", "Tanh"], (), True)
    result.save("small.onnxtxt")
    text, sample = Path("small.onnxtxt").read_text(), dict(np.load("small.npz"))
    assert ("secret" in text, "carry" in text, len(text) < 400) == (False, False, True)
    assert {name: value.size <= 16 for name, value in sample.items()} == {"x0": True}


@pytest.mark.parametrize(
    "wanted", [("Sin", "Cos"), ("Relu", "Exp"), ("Erf", "Add"), ("Floor", "Ceil"), ("Abs", "Sign")], ids="-".join
)
def test_it_goes_into_bodies_and_functions(reduced, wanted):
    sample = {"x": np.ones((2, 48), np.float32), "c": True, "count": 2}
    assert operators(reduced(model_of(BODIES), has(*wanted), sample).to_proto()) == list(wanted)


@pytest.mark.parametrize("wanted", [("If", "Sin"), ("Loop", "Erf")], ids="-".join)
def test_a_body_that_is_needed_is_cut_in_its_place(reduced, wanted):
    sample = {"x": np.ones((2, 48), np.float32), "c": True, "count": 2}
    assert set(operators(reduced(model_of(BODIES), has(*wanted), sample).to_proto())) - {"Identity"} == set(wanted)


def test_a_cut_is_fed_the_real_tensor_and_says_so(reduced):
    x = np.random.default_rng(1).normal(size=(3, 48)).astype(np.float32)

    def fails(case):
        return has("MatMul")(case) and (
            len(case.model.graph.node) > 1 or np.array_equal(*case.feeds.values(), np.abs(x))
        )

    result = reduced(model_of(), fails, {"secret_x": x})
    assert (result.nodes, result.private, "are left, in `x0`" in " ".join(result.notes)) == ((6, 1), ("x0",), True)


def test_names_stay_if_the_failure_needs_them(reduced):
    result = reduced(model_of(), lambda case: any(node.name == "secret_node" for node in case.model.graph.node))
    assert (result.nodes[1], result.notes[-1]) == (1, "it still has your names")


@pytest.mark.parametrize("stop", [StoppedError("it was cancelled"), KeyboardInterrupt()])
def test_stopping_gives_the_smallest_so_far(reduced, stop):
    def fails(case):
        if case.node_count == 1 and "secret" in case.model.graph.name:
            raise stop
        return has("Neg")(case)

    result = reduced(model_of(), fails)
    assert (1 < result.nodes[1] < 6, "stopped early" in result.notes[1], "secret_w" in result.private) == (True,) * 3


RUNTIME = """
import os, sys, time, zipfile
text = open(sys.argv[1], "rb").read()
assert all(not name.startswith("$") for name in zipfile.ZipFile(sys.argv[2]).namelist())
if b"Tanh" in text:
    {}
if b"Abs" not in text:
    sys.exit("another fault")
"""


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("sys.exit(f'cannot fuse {len(text)} bytes in {sys.argv[1]}')", "ends with status 1: cannot fuse"),
        ("os.abort()", "the command "),
        ("time.sleep(60)", "does not end in time"),
    ],
)
def test_a_command_s_own_failure_is_kept_and_no_other(fault, words):
    onnx.save(model_of("g (float[2] x) => (float[2] y) { a = Abs (x) n = Neg (a) y = Tanh (n) }"), "m.onnx")
    Path("my runtime.py").write_text(RUNTIME.replace("{}", fault))
    command = shlex.join([sys.executable, "-I", "-S", "my runtime.py"]) + " {} {sample}"
    limit = ["--timeout", "1.5"] * ("sleep" in fault)
    done = cli("reduce", "m.onnx", "--fails", command, *limit, "-o", "small.onnx")
    assert (done.exit_code, words in done.stderr, operators(onnx.load("small.onnx"))) == (0, True, ["Tanh"])


def test_a_run_s_failure_is_kept():
    graph = CHAIN.replace(
        "u = Neg (t)", "k = Constant <value = int64[1] {70}> () i = ArgMax (t) j = Add (i, k) u = GatherElements (t, j)"
    )
    result = onnx_lsp.reduce(model_of(graph))
    assert operators(result.to_proto()) == ["GatherElements"]
    with pytest.raises(Exception, match=r"Out of range|out of"):
        run(result.to_proto(), dict(result.sample))


def test_a_difference_from_the_reference_is_kept_with_that_s_part():
    onnx.save(model_of(), "reference.onnx")
    onnx.save(model_of(CHAIN.replace("Neg (t)", "Abs (t)").replace("secret_a", "other")), "m.onnx")
    assert cli("reduce", "m.onnx", "--reference", "reference.onnx", "-o", "small.onnxtxt").exit_code == 0
    ours, theirs = onnx.load("small.onnxtxt"), onnx.load("small_reference.onnxtxt")
    assert (operators(ours), operators(theirs)) == (["Abs"], ["Neg"])
    assert cli("run", "small.onnxtxt").exit_code == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "does not fail"),
        (["--fails", "runtime"], "needs `{}`"),
        (["--fails", "no-such-program {}"], "cannot be started"),
        (["--fails", "'runtime {}"], "cannot be read"),
        (["--fails", "runtime {}", "--reference", "m.onnx"], "takes no runtime and no reference"),
        (["-o", "m.onnx"], "it is the model"),
        (["-o", "nowhere/small.onnx"], "no such folder"),
    ],
)
def test_what_cannot_be_done_is_refused(words, cause):
    onnx.save(model_of(), "m.onnx")
    done = cli("reduce", "m.onnx", "-o", "small.onnx", *words)
    assert (done.exit_code, cause in done.stderr, sorted(Path().iterdir())) == (2, True, [Path("m.onnx")])


def test_two_messages_are_alike_but_for_names_numbers_and_paths():
    first = Symptom("fails", "Node 'input' (Conv) in /tmp/a/m.onnx: bad input of 1x3", frozenset(["input"]))
    assert first.is_like(Symptom("fails", "Node 'x0' (Conv) in /tmp/b/m.onnx: bad input of 2", frozenset(["x0"])))
    assert not first.is_like(first._replace(message=first.message.replace("Conv", "Relu")))
    assert not first.is_like(first._replace(kind="crashes"))
    assert not Symptom("fails", "溢出").is_like(Symptom("fails", "不支持"))


def test_short_lists_of_the_user_s_integers_are_no_sizes(reduced):
    model = model_of("g (int64[1,3] x) => (float[3,48] y) { i = Squeeze (x) y = Gather (secret_w, i) }")
    result = reduced(model, has("Gather"), {"x": np.array([[41, 17, 29]])})
    assert (result.private, len(result.to_proto().graph.input), result.sample["x0"].max() < 2) == ((), 1, True)


@pytest.mark.parametrize(
    "graph",
    [
        'g (float[2] x) => (float[2] y) { y = own.Chip <blob = "/home/me/secret.bin"> (x) }',
        """g (float[2] x) => (float[2] y) { y = own.Chip (x) }
        <domain: "own", opset_import: ["" : 21]>
        Chip <w = float[2] {1.11, 2.22}> (a) => (b) { c = Constant <value: tensor = @w> () b = Mul (a, c) }""",
    ],
)
def test_weights_in_attributes_are_told_of(monkeypatch, graph):
    monkeypatch.setattr(CommandTest, "__call__", lambda _, case: Symptom("it fails") if has("Chip")(case) else None)
    result = onnx_lsp.reduce(model_of(graph), fails="runtime {}")
    onnx.checker.check_model(result.to_proto())
    assert result.private


def test_the_default_of_a_function_s_attribute_is_inlined_too(reduced):
    graph = """g (float[2] x) => (float[2] y) { y = own.F (x) }
    <domain: "own", opset_import: ["" : 21]>
    F <k = 0.75> (a) => (b) { n = Neg (a) b = LeakyRelu <alpha: float = @k> (n) }"""
    (node,) = reduced(model_of(graph), has("LeakyRelu")).to_proto().graph.node
    assert node.attribute[0].f == 0.75


def test_a_loop_that_carries_a_sequence_is_opened(reduced):
    graph = """g (float[4] x) => (seq(float[4]) y) <int64 n = {2}> {
      s = SequenceConstruct (x)
      y = Loop (n, , s) <body = b (int64 i, bool c, seq(float[4]) v) => (bool d, seq(float[4]) w) {
        d = Identity (c) a = SequenceAt (v, i) t = Tanh (a) w = SequenceInsert (v, t)
      }>
    }"""
    assert operators(reduced(model_of(graph), has("Tanh")).to_proto()) == ["Tanh"]


def test_a_nan_that_the_model_masks_is_not_the_failure():
    nodes = "l = Log (x) n = IsNaN (l) m = Where (n, x, l) z = Sub (m, m) y = Div (z, z)"
    result = onnx_lsp.reduce(model_of(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"), np.float32([-1, 2]))
    assert operators(result.to_proto()) == ["Div"]


def test_a_reference_that_does_not_run_is_named():
    onnx.save(model_of(CHAIN.replace("Neg", "own.Unknown")), "reference.onnx")
    with pytest.raises(onnx_lsp.OnnxLspError, match="what it is held against does not"):
        onnx_lsp.reduce(model_of(), reference="reference.onnx")


def test_a_command_that_fails_on_anything_is_refused():
    with pytest.raises(onnx_lsp.OnnxLspError, match="on a trivial model too"):
        onnx_lsp.reduce(model_of(), fails=[sys.executable, "-I", "-S", "mistyped.py", "{}"])


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
def test_a_command_leaves_no_child_behind():
    Path("runtime.sh").write_text("sleep 60 &\necho $! >> children\n! grep -q Tanh $1\n")
    onnx_lsp.reduce(model_of(), fails="sh runtime.sh {}")
    statuses = {each.pid: each.info["status"] for each in psutil.process_iter(["status"])}
    left = [statuses.get(int(each), psutil.STATUS_ZOMBIE) for each in Path("children").read_text().split()]
    assert set(left) == {psutil.STATUS_ZOMBIE}
