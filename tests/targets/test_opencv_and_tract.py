"""The data of OpenCV and tract, against the real packages and on the forms that published models have."""

import numpy as np
import onnx
import pytest

import onnx_lsp
from onnx_lsp.targets.catalog import target_named
from scripts.targets.agreement import compare, our_verdict
from scripts.targets.cases import case_in, conformance_cases
from scripts.targets.examples import case_of, examples
from scripts.targets.kernels import operators
from tests.edits import act
from tests.support import HEADER, analysis
from tests.targets.real import real_runtime

STRIDE = 19


@pytest.fixture(scope="module", params=["opencv", "tract"])
def runtime(request):
    with real_runtime(request.param) as real:
        yield real


def test_conformance_cases(runtime):
    result = compare(runtime, conformance_cases()[::STRIDE])
    assert (result.false_refusals, result.share >= 0.93) == ([], True), str(result)


def test_the_examples_of_its_restrictions(runtime):
    own = [each for each in examples() if each.restriction in target_named(runtime.name).restrictions]
    assert compare(runtime, [each.case for each in own if each.breaks_it]).missed_refusals == []
    assert compare(runtime, [each.case for each in examples()]).false_refusals == []


def test_the_script_makes_the_same_data_again(runtime):
    target, names = target_named(runtime.name), ["Conv", "Expand", "ReverseSequence"]
    made = operators(runtime, {"": target.opsets[""][1]}, names, target.interface["inputs"])
    assert made == {name: target.operators[name] for name in names}


@pytest.mark.parametrize(
    "line",
    [
        "float[n,3] x | s = Shape (x) y = Reshape (x, s)",
        "float[2,3] x; int64[2] s = {3, 2} | t = Abs (s) y = Reshape (x, t)",
        "float[?,3] x | y = Relu (x)",
        "float[1,1] x; int64[2] s | y = Reshape (x, s)",
        "float[2,3] x; int64[1] a; int64[1] b = {1} | c = Mul (b, b) y = ReduceSum (x, c)",
        "float[2,3] x; int64[1] a | y = ReduceSum (x, a)",
        "float[2,3] x; int64[3] n | y = ReverseSequence (x, n)",
    ],
)
def test_sizes_and_operands_by_how_early_they_are_known(runtime, line):
    case = case_of(line)
    assert our_verdict(case.model, runtime.name)[0] == runtime.answer(case.model, case.feeds).runs


def test_a_whole_model_in_a_file_with_a_stale_size(runtime, tmp_path):
    text = HEADER + "g (float[2] x) => (float[2] y) <float[batch] a> { a = Relu (x) y = Neg (a) }"
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    np.savez(tmp_path / "m.npz", x=np.ones(2, np.float32))
    result = compare(runtime, [case_in(tmp_path / "m.onnx")])
    assert (result.agreed, result.agreed_refusals) == (1, runtime.name == "tract"), str(result)


def test_stripping_the_types_mends_a_stale_size():
    text = f'# onnx-lsp: target = "tract"\n{HEADER}'
    text += "g (float[2] x) => (float[2] y) <float[batch] $0a> { a = Relu (x) y = Neg (a) }"
    assert "target-restriction" in [each.code for each in analysis(text.replace("$0", "")).findings]
    assert analysis(act(text, "Strip the declared types, to which the target holds the values")).findings == []
    for fine in (text.replace("batch", "unk__1"), text.replace("[2]", "[batch]")):
        assert onnx_lsp.info(fine.replace("$0", "")).targets[0].verdict == "supported"


def test_only_the_add_that_is_fused_is_blamed():
    text = (
        HEADER
        + """g (float[1,2,2] x) => (float[1,2,2] y) <float[2,2] w = {1, 2, 3, 4}, float[1,1,2] c = {1, 1}> {
      a = Add (x, c)
      m = MatMul (a, w)
      y = Add (m, c)
    }"""
    )
    (finding,) = onnx_lsp.check(text, target="opencv")
    assert finding.message.endswith("whose bias has two axes at most, but `c` is float[1,1,2]")
    assert text.splitlines()[finding.line - 1].strip() == "y = Add (m, c)"
