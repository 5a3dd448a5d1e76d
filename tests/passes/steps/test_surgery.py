"""The small steps, held against onnxruntime and numpy."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.passes.steps.surgery import values
from tests.random_models import run
from tests.running.conftest import in_process as in_process
from tests.support import HEADER, assert_close, cli

pytestmark = pytest.mark.usefixtures("in_process", "here")

MODEL = (
    HEADER
    + """g (float[N,2] a, float[N,2] b, int64 mode) => (float[N,2] y, float["2 * N",2] z)
<float[2] w = {1, 2}, int64 one = {1}> {
  is_one = Equal (mode, one)  # the switch
  k = Constant <value = float[2] {3, 4}> ()
  d = Sub (a, b)
  y = If (is_one) <
    then_branch = yes () => (float[N,2] t) { t = Mul (d, w) },
    else_branch = no () => (float[N,2] e) <float[2] inner = {5, 6}> { p = Mul (d, k) e = Add (p, inner) }
  >
  z = Concat <axis = 0> (a, y)
}"""
)
A, B = np.float32([[1, 2], [3, 5]]), np.float32([[0, 1], [1, 1]])
FEEDS = {"a": A, "b": B, "mode": np.array(1)}


def edited(text=MODEL, **step):
    model = (result := onnx_lsp.edit(text, **step)).to_proto()
    onnx.checker.check_model(model, full_check=True)
    assert ("# the switch" in result.text) == ("# the switch" in text)
    return model


def interface(model):
    return [onnx.helper.printable_value_info(each) for each in (*model.graph.input, *model.graph.output)]


def test_names_change_at_once_also_in_bodies_and_expressions():
    model = edited(rename={"a": "b", "b": "a", "d": "gap", "w": "gain", "N": "batch size", "z": "both"})
    assert interface(model)[::4] == ["%b[FLOAT, batch sizex2]", '%both[FLOAT, 2 * "batch size"x2]']
    assert_close(run(model, {**FEEDS, "b": A, "a": B})[0], (A - B) * np.float32([1, 2]))


def test_an_axis_with_no_name_gets_one():
    text = HEADER + "g (float[?,2] x) => (float[?,2] y) { y = Tanh (x) }"
    assert interface(edited(text, rename={"x:0": "batch"}))[0] == "%x[FLOAT, batchx2]"


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"rename": {"a": "b"}}, "name of two things"),
        ({"rename": {"a": "t"}}, "name of two things"),
        ({"rename": {"a": "c", "b": "c"}}, "name of two things"),
        ({"rename": {"mod": "m"}}, "did you mean `mode`"),
        ({"rename": {"N": "3"}}, "read as a size"),
        ({"rename": {"a": " "}}, "not blank"),
        ({"set": {"w": [1, 2, 3]}}, r"`w` is float\[2\], but the given values are int64\[3\]"),
        ({"set": {"mode": 1.5}}, "cannot hold 1.5"),
        ({"set": {"w": [1e60, 1]}}, "cannot hold 1e"),
        ({"set": {"w": '["a", "b"]'}}, "are text"),
        ({"set": {"w": "[1, [2]]"}}, "neither an .npy file nor"),
        ({"set": {"w": "null"}}, "no such tensor"),
        ({"set": {"d": 1}}, "neither a weight nor an input"),
        ({"retype": {"a": "float32"}}, "ONNX calls it `float`"),
        ({"retype": {"d": "double"}}, "no input or output"),
        ({"add_outputs": ["p"]}, "lies in a body"),
        ({"metadata": {"author": ""}}, "no `author` to remove"),
    ],
)
def test_what_does_not_fit_is_refused(step, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(MODEL, **step)


def test_weights_constants_and_inputs_get_values():
    np.save("k.npy", np.float64([10, 20]))
    model = edited(set={"w": 0, "k": "k.npy", "inner": "[-1, 1]", "mode": 0, "b": B})
    assert [each.name for each in model.graph.input] == ["a"]
    assert_close(run(model, {"a": A})[0], (A - B) * np.float32([10, 20]) + np.float32([-1, 1]))


def test_a_large_weight_goes_to_the_data_file():
    weight = onnx.numpy_helper.from_array(np.ones((64, 64), np.float32), "w")
    model = onnx.parser.parse_model(HEADER + "g (float[1,64] x) => (float[1,64] y) { y = MatMul (x, w) }")
    model.graph.initializer.append(weight)
    onnx.save(model, "m.onnx")
    np.save("w.npy", new := np.eye(64, dtype=np.float32))
    assert cli("edit", "m.onnx", "--set", "w=w.npy", "-o", "new.onnxtxt").exit_code == 0
    assert Path("new.onnxtxt").stat().st_size < 1000
    assert cli("convert", "new.onnxtxt", "new.onnx").exit_code == 0
    assert_close(onnx.numpy_helper.to_array(onnx.load("new.onnx").graph.initializer[0]), new)


def test_the_proof_finds_a_step_that_writes_other_values(monkeypatch):
    written = values.tensor_text
    monkeypatch.setattr(values, "tensor_text", lambda array, *rest: written(array[::-1].copy(), *rest))
    with pytest.raises(onnx_lsp.OnnxLspError, match="not as it should be"):
        onnx_lsp.edit(MODEL, set={"w": [7, 8]})


def test_the_edges_get_other_types():
    model = edited(retype={"a": "uint8", "y": "float16", "mode": "int32"})
    y, z = run(model, {**FEEDS, "a": A.astype(np.uint8), "mode": np.array(1, np.int32)})
    assert_close(y, ((A - B) * [1, 2]).astype(np.float16))
    assert_close(z, np.concatenate([A, (A - B) * np.float32([1, 2])]))


def test_outputs_are_added_after_the_others():
    model = edited(add_outputs=["d", "y", "is_one"])
    assert interface(model)[-3:] == ["%z[FLOAT, 2 * Nx2]", "%d[FLOAT, Nx2]", "%is_one[BOOL, scalar]"]


def test_metadata_is_set_and_removed():
    odd = 'a "b" = \\ ü\nline'
    first = onnx_lsp.edit(MODEL, metadata={"labels": odd, "author": "x"})
    second = onnx_lsp.edit(first.text, metadata={"author": "", "n": 3})
    assert [(each.key, each.value) for each in second.to_proto().metadata_props] == [("labels", odd), ("n", "3")]
    assert "metadata" not in onnx_lsp.edit(second.text, metadata={"labels": "", "n": ""}).text


def test_a_word_without_a_value_is_refused():
    Path("m.onnxtxt").write_text(MODEL)
    assert "`a` has no `=`" in cli("edit", "m.onnxtxt", "--rename", "a", "-o", "-").stderr


TWO_PRODUCTS = (
    HEADER
    + """g (float[N,2] x) => (float[N,2] y) <float[2,2] w1 = {1, 2, 3, 4}, float[2,2] w2 = {5, 6, 7, 8}> {
  h = MatMul (x, w1)
  y = MatMul (h, w2)
}"""
)


def test_a_replacement_can_be_held_to_one_weight_and_says_so():
    texts = ("y = MatMul (h, w2)", "y = Gemm (h, w2)")
    everywhere = onnx_lsp.edit(TWO_PRODUCTS, replace=texts)
    assert any("`--only w2` means the weight" in note for note in everywhere.notes)
    once = onnx_lsp.edit(TWO_PRODUCTS, replace=texts, only=["w2"])
    assert [node.op_type for node in once.to_proto().graph.node] == ["MatMul", "Gemm"]


def test_a_match_has_attributes_types_and_constants():
    (match,) = onnx_lsp.find("y = Concat <...> (p, q)", MODEL)
    (node,) = match.nodes
    assert (node.attribute("axis"), node.outputs[0].shape, node.inputs[1].producer.operator) == (0, ("2 * N", 2), "If")
    assert onnx_lsp.find("y = MatMul (h, w)", TWO_PRODUCTS)[1].nodes[0].inputs[1].constant.tolist() == [[5, 6], [7, 8]]
