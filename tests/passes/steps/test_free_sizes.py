"""No step takes two axes to be equal because they share a name, or a computed size to be above 0."""

import itertools
import random

import numpy as np
import onnx
import pytest

import onnx_lsp
from tests.edits import transformed
from tests.lint.rules.running import RUN_FAILURES, run, session, verdicts
from tests.running.conftest import in_process as in_process
from tests.support import HEADER, cli

NAMES = ["None", "dynamic", '"*"', '"?"', '"-1"']
CONSTANTS = "int64 i0 = {0}, int64 i1 = {1}, int64[1] a0 = {0}, int64[1] a1 = {1}, int64[1] a2 = {2}"
SIDES = "s = Shape (x) rows = Gather (s, i0) columns = Gather (s, i1) "


def model(inputs, nodes, result="float[] y"):
    return f"{HEADER}g ({inputs}) => ({result}) <{CONSTANTS}> {{ {nodes} }}"


def filled(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)


def assert_same(before, after, **feeds):
    wanted = run(before, **feeds)
    for optimised in (False, True):
        np.testing.assert_allclose(run(after, optimised, **feeds), wanted, rtol=1e-6, strict=True, err_msg=after)


@pytest.mark.parametrize("name", [*NAMES, "N"])
@pytest.mark.parametrize("step", ["simplify", "readable", "declare-types", "refresh-types"])
@pytest.mark.parametrize(
    "nodes",
    [
        "r = Cast <to = 1> (rows) c = Cast <to = 1> (columns) u = Div (x, r) y = Div (u, c)",
        "d = Sub (columns, rows) z = Range (i0, d, i1) n = Shape (z) y = Cast <to = 1> (n)",
        "t = Transpose (x) y = Reshape (t, s)",
    ],
)
def test_axes_of_one_name_may_differ(name, step, nodes):
    text = model(f"float[{name},{name}] x", SIDES + nodes, "float[?] y" if "Range" in nodes else "float[?,?] y")
    assert_same(text, transformed(text, step), x=filled(2, 5))


def test_a_shared_name_is_declared_only_where_the_nodes_hold_its_axes_together():
    nodes = "a = Neg (x) b = {} (a, z) y = Neg (b)"
    added, joined = (model("float[N] x, float[N] z", nodes.format(each)) for each in ("Add", "Concat <axis = 0>"))
    assert "float[N] b" in transformed(added, "declare-types")
    assert "float[?] b" in transformed(joined, "declare-types")


def test_an_empty_cache_may_have_another_batch():
    nodes = "k = Concat <axis = 1> (past, x) s = Shape <end = 1> (k) y = Cast <to = 1> (s)"
    text = model("float[B,P] past, float[B,S] x", nodes)
    assert_same(text, transformed(text, "simplify"), past=filled(1, 0), x=filled(3, 2))


def test_opset_7_gets_no_maximum_of_shapes_that_only_share_a_name():
    with pytest.raises(onnx_lsp.OnnxLspError, match="broadcasts only from opset 8"):
        transformed(model("float[N] x, float[N] z", "y = Max (x, z)"), "opset", 7)


FOLDED = (
    "f = Flatten <axis = 2> (x) g = Gemm (f, w, c) s = Shape <end = 2> (x) t = Concat <axis = 0> (s, a2)"
    " r = Reshape (g, t) y = {}"
)


@pytest.mark.parametrize(("last", "operators"), [("Neg (r)", 5), ("Add (r, x)", 3)])
def test_rows_are_unfolded_only_if_the_model_cannot_run_with_two_sizes_at_0(last, operators):
    weights = "w = Constant <value = float[2,2] {1, 2, 3, 4}> () c = Constant <value = float[2] {1, 2}> () "
    text = model("float[B,S,2] x", weights + FOLDED.format(last))
    after = transformed(text, "simplify")
    assert sum(node.op_type != "Constant" for node in onnx.parser.parse_model(after).graph.node) == operators
    for shape in [(2, 3, 2), (0, 3, 2), *[(0, 0, 2)] * (operators == 5)]:
        assert_same(text, after, x=filled(*shape))


def test_a_runtime_shares_no_buffer_between_placeholders_in_a_simplified_model():
    nodes = "a = Transpose (x) b = Concat <axis = 1> (z, a) d = Transpose (b) y = Transpose (d)"
    after = onnx_lsp.edit(model("float[None,None] x, float[None,None] z", nodes), simplify=True, verify=False)
    assert "(float[?,?] x, float[?,?] z)" in after.text
    assert "sizes named `None` now have no name, so no runtime takes them for one" in after.notes


def random_nodes(choose):
    """Returns nodes that reshape, broadcast and join two matrices by each other's sizes."""
    values, nodes = ["x", "z"], []
    for at in range(5):
        a, b, c = (choose.choice(values) for _ in range(3))
        target = f"p{at} = Shape ({b}) q{at} = Shape ({c}) h{at} = Gather (p{at}, a{choose.randrange(2)})"
        target += f" w{at} = Gather (q{at}, a{choose.randrange(2)}) t{at} = Concat <axis = 0> (h{at}, w{at}) "
        forms = [f"Add ({a}, {b})", f"Transpose ({a})", f"Concat <axis = {at % 2}> ({a}, {a})"]
        forms += [f"{operator} ({a}, t{at})" for operator in ("Reshape", "Reshape", "Expand")]
        nodes.append(f"{target} v{at} = {choose.choice(forms)}")
        values.append(f"v{at}")
    return " ".join(nodes) + " y = Neg (v4)"


@pytest.mark.parametrize("seed", range(30))
def test_a_simplified_model_agrees_at_all_small_sizes_at_which_the_old_one_runs(seed):
    text = model("float[None,None] x, float[None,None] z", random_nodes(random.Random(seed)), "float[?,?] y")
    old, new = (session(each) for each in (text, transformed(text, "simplify")))
    runs = 0
    for sizes in itertools.product(range(3), repeat=4):
        feeds = {"x": filled(*sizes[:2]), "z": filled(*sizes[2:])}
        try:
            (wanted,) = old.run(None, feeds)
        except RUN_FAILURES:
            continue
        runs += 1
        np.testing.assert_array_equal(new.run(None, feeds)[0], wanted, strict=True, err_msg=f"{sizes} {text}")
    assert runs


@pytest.mark.parametrize("name", NAMES)
def test_a_placeholder_gives_no_false_error_or_shape(name):
    nodes = "both = Concat <axis = 0> (x, x) y = MatMul (x, both)"
    text = model(f"float[{name},{name}] x", nodes, f"float[{name},{name}] y")
    assert run(text, x=filled(2, 4)).shape == (2, 4)
    assert [each for each in verdicts(text) if each[1] not in ("unused-value", "negative-dimension")] == []
    assert onnx_lsp.infer_shapes(text).same_shape("x", "both") is None


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("name", NAMES)
def test_binding_a_placeholder_binds_the_inputs_alone(here, name):
    text = model(f"float[{name},{name}] x", "y = Concat <axis = 0> (x, x)", f"float[{name},{name}] y")
    (here / "m.onnxtxt").write_text(text)
    binding = name.strip('"') + "=12"
    ran = cli("run", "m.onnxtxt", f"--dim={binding}", "--values")
    assert ran.exit_code == 0 and "float[24,12]" in ran.output
    assert "(float[12,12] x) => (float[24,12] y)" in cli("edit", "m.onnxtxt", f"--dim={binding}", "-o", "-").output
