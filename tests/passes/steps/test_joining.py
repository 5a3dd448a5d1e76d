"""`--prepend` and `--append`, held against numpy."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.passes.steps.surgery import joining
from tests.passes.steps.test_surgery import interface
from tests.random_models import run
from tests.running.conftest import in_process as in_process
from tests.support import HEADER, assert_close, cli

pytestmark = pytest.mark.usefixtures("in_process", "here")

X = np.float32([[1, -2], [3, 0.5], [0, 1]])


def text_of(graph, opset=18, ir_version=8):
    return f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>\n{graph}'


MODEL = text_of("g (float[batch,2] x) => (float[batch,2] y) <float[2] w = {1, 2}> { t = Mul (x, w) y = Tanh (t) }")


def model(x):
    return np.tanh(x * np.float32([1, 2]))


def joined(text=MODEL, **step):
    result = onnx_lsp.edit(text, **step).to_proto()
    onnx.checker.check_model(result, full_check=True)
    return result


def test_names_and_dimensions_are_reconciled():
    part = text_of("p (float[N,2] x) => (float[N,2] t) <float w = {3}> { y = Mul (x, w)  # thrice\n t = Neg (y) }")
    before = joined(prepend=part)
    assert interface(before) == ["%x[FLOAT, batchx2]", "%y[FLOAT, batchx2]"]
    assert_close(run(before, {"x": X})[0], model(-3 * X), rtol=1e-5)
    after = joined(append=part.replace("(float[N,2] x)", "(float[N,2] q)").replace("(x, w)", "(q, w)"))
    assert interface(after) == ["%x[FLOAT, batchx2]", "%t[FLOAT, batchx2]"]
    assert_close(run(after, {"x": X})[0], -3 * model(X), rtol=1e-5)
    assert "# thrice" in onnx_lsp.edit(MODEL, prepend=part).text


def test_a_model_follows_itself():
    assert_close(run(joined(append=MODEL.replace("x", "v")), {"x": X})[0], model(model(X)), rtol=1e-5)


def test_bare_nodes_read_outputs_and_inputs():
    result = joined(
        append="s = Add (y, x)  best = ArgMax <axis = 1, keepdims = 0> (s)  low = ReduceMin <keepdims = 0> (y)"
    )
    assert interface(result)[1:] == ["%best[INT64, batch]", "%low[FLOAT, scalar]"]
    assert_close(run(result, {"x": X})[0], (model(X) + X).argmax(1))


def test_bare_nodes_before_the_model_get_the_type_of_what_they_feed():
    assert interface(joined(prepend="x = Abs (raw)")) == ["%raw[FLOAT, batchx2]", "%y[FLOAT, batchx2]"]


def test_what_is_not_fed_stays_in_the_interface():
    two = text_of("g (float[n,2] a, float[n,2] b) => (float[n,2] y, float[n,2] z) { y = Sub (a, b) z = Mul (a, b) }")
    part = text_of("p (float[n,2] y, float[n] bias) => (float[n,2] u, float[n] v) { u = Abs (y) v = Neg (bias) }")
    result = joined(two, append=part)
    names = [each.partition("[")[0] for each in interface(result)]
    assert names == ["%a", "%b", "%bias", "%u", "%v", "%z"]
    assert result.graph.input[2].type == result.graph.output[1].type


def test_a_size_of_the_part_is_fixed_where_the_model_needs_that():
    frozen = MODEL.replace("batch", "1")
    part = text_of("p (uint8[n,2] image) => (float[n,2] x) { f = Cast <to = 1> (image) x = Sin (f) }")
    assert interface(joined(frozen, prepend=part))[0] == "%image[UINT8, 1x2]"
    assert interface(joined(prepend=part.replace("[n,", "[4,"))) == ["%image[UINT8, 4x2]", "%y[FLOAT, 4x2]"]


@pytest.mark.parametrize(("ours", "theirs", "result"), [(11, 18, 11), (18, 11, 18)])
def test_the_model_keeps_its_opset(ours, theirs, result):
    part = text_of("p (float[n,2] y) => (float[n,2] p) { p = Softmax <axis = 1> (y) }", theirs)
    assert joined(MODEL.replace(": 18", f": {ours}"), append=part).opset_import[0].version == result


def test_the_opset_rises_if_the_part_needs_that():
    part = text_of("p (float[n,2] y) => (uint8[n,2] p) { c = Cast <to = 2> (y) p = BitwiseNot (c) }")
    edited = onnx_lsp.edit(MODEL.replace(": 18", ": 11").replace("Tanh", "Abs"), append=part)
    assert (edited.to_proto().opset_import[0].version, any("opset 18" in note for note in edited.notes)) == (18, True)


def test_an_old_model_that_lists_its_weights_as_inputs():
    old = text_of("g (float[n,2] x, float[2] w) => (float[n,2] y) <float[2] w = {1, 2}> { y = Mul (x, w) }", 9, 3)
    result = joined(old, append=old.replace("(float[n,2] x", "(float[n,2] v").replace("(x, w)", "(v, w)"))
    assert interface(result) == ["%x[FLOAT, nx2]", "%y[FLOAT, nx2]"]
    assert_close(run(result, {"x": X})[0], X * np.float32([1, 4]))


@pytest.mark.parametrize(("name", "operator", "functions"), [("F", "Neg", 1), ("F", "Abs", 1), ("G", "Abs", 2)])
def test_functions_are_shared_added_or_inlined(name, operator, functions):
    def calling(function, body, given):
        header = '<ir_version: 8, opset_import: ["" : 18, "own" : 1]>'
        graph = f"g (float[n,2] {given}) => (float[n,2] y) {{ y = own.{function} ({given}) }}"
        return f'{header} {graph}\n<domain: "own", opset_import: ["" : 18]> {function} (a) => (b) {{ b = {body} (a) }}'

    result = joined(calling("F", "Neg", "x"), append=calling(name, operator, "v"))
    assert len(result.functions) == functions
    assert_close(run(result, {"x": X})[0], X if operator == "Neg" else np.abs(X))


def test_bodies_keep_what_they_capture():
    branches = (
        "then_branch = a () => (float[n,2] t) { t = Neg (y) }, else_branch = b () => (float[n,2] x) { x = Abs (y) }"
    )
    result = joined(append=text_of(f"p (float[n,2] y, bool c) => (float[n,2] r) {{ r = If (c) <{branches}> }}"))
    assert_close(run(result, {"x": X, "c": np.array(False)})[0], np.abs(model(X)), rtol=1e-5)


def test_weights_come_from_the_data_files_of_both():
    numbers, weights = np.random.default_rng(0), []
    for folder, given in (("one", "x"), ("two", "v")):
        part = onnx.parser.parse_model(
            HEADER + f"g (float[n,64] {given}) => (float[n,64] y) {{ y = MatMul ({given}, w) }}"
        )
        weights.append(numbers.normal(size=(64, 64)).astype(np.float32))
        part.graph.initializer.append(onnx.numpy_helper.from_array(weights[-1], "w"))
        Path(folder).mkdir()
        onnx.save(part, f"{folder}/m.onnx", save_as_external_data=True, location="weights.bin")
    for name in ("both.onnx", "both.onnxtxt"):
        assert cli("edit", "one/m.onnx", "--append", "two/m.onnx", "-o", name).exit_code == 0
        x = np.ones((1, 64), np.float32)
        assert_close(onnx_lsp.run(name, {"x": x}).outputs["y"], x @ weights[0] @ weights[1], rtol=1e-3, atol=1e-3)
    Path("two/weights.bin").unlink()
    assert cli("edit", "one/m.onnx", "--append", "two/m.onnx", "--no-verify", "-o", "lost.onnx").exit_code == 2


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (
            {"append": "p (float[n,5] y) => (float[n,5] p) { p = Abs (y) }"},
            r"is float\[batch,2\], but .* as float\[n,5\]",
        ),
        ({"append": "p (float[1,2] y) => (float[1,2] p) { p = Abs (y) }"}, "put `--dim batch=1` first"),
        (
            {"prepend": "p (int8[n,2] v) => (int8[n,2] x) { x = Abs (v) }"},
            r"is int8\[n,2\], but .* as float\[batch,2\]",
        ),
        ({"append": "p (float[n,2] u, float[n,2] v) => (s) { s = Add (u, v) }"}, "no name says what feeds what"),
        ({"append": "p (float[n,2] y) => (float[n,2] x) { x = Abs (y) }"}, "`x` in the interface"),
        ({"append": "p = Add (y, t)"}, "`t`, which is no input or output"),
        ({"append": "p = ArgMax <axis = 5> (y)"}, "ArgMax: .*axis"),
        ({"append": "p = Abs (y"}, "syntax|expected"),
        ({"append": "nowhere.onnx"}, "nowhere.onnx"),
    ],
)
def test_what_does_not_fit_is_refused_with_both_sides(step, words):
    with pytest.raises(onnx_lsp.OnnxLspError, match=words):
        onnx_lsp.edit(MODEL, **step)


def test_the_proof_finds_a_join_that_loses_a_node(monkeypatch):
    take_in = joining.take_in

    def lossy(builder, *rest, **more):
        take_in(builder, *rest, **more)
        builder.made[0].callee = builder.made[0].callee._replace(name="Identity")

    monkeypatch.setattr(joining, "take_in", lossy)
    with pytest.raises(onnx_lsp.OnnxLspError, match="not as it should be"):
        onnx_lsp.edit(MODEL, append="p = Neg (y)")
