"""The data against the real runtimes. `python -m scripts.targets agreement` takes all conformance cases."""

import os

import pytest

from onnx_lsp.targets.catalog import RUNTIMES, releases_of, target_named
from onnx_lsp.targets.restrictions.registry import all_restrictions
from scripts.targets import cuda, tensorrt
from scripts.targets.agreement import compare, our_verdict
from scripts.targets.cases import conformance_cases
from scripts.targets.examples import examples
from scripts.targets.kernels import operators
from tests.targets.real import real_runtime

STRIDE = 1 if int(os.environ.get("ONNX_LSP_FUZZ", "1")) > 1 else 9
RELEASES = [(name, list(releases_of(name))[-1]) for name in ("onnxruntime", "onnxruntime-web-wasm", "openvino")]


@pytest.fixture(scope="module", params=[*RELEASES, ("onnxruntime", "1.22")], ids="==".join)
def runtime(request):
    with real_runtime(*request.param) as real:
        yield real


def test_conformance_cases(runtime):
    result = compare(runtime, conformance_cases()[::STRIDE])
    assert (result.false_refusals, result.share >= 0.97) == ([], True), str(result)


def test_the_examples_of_restrictions(runtime):
    result = compare(runtime, [example.case for example in examples()])
    assert result.false_refusals + result.missed_refusals == []


def test_the_script_makes_the_same_data_again(runtime):
    target, names = target_named(f"{runtime.name}=={runtime.release}"), ["Conv", "Det", "QLinearConv"]
    made = operators(runtime, {"": target.opsets[""][1]}, names)
    assert made == {name: target.operators[name] for name in names}


def test_each_restriction_is_some_target_s():
    targets = [target_named(f"{name}=={release}") for name in RUNTIMES for release in releases_of(name)]
    used = {name for target in targets for name in (*target.restrictions, *(target.gpu_restrictions or ()))}
    assert used == all_restrictions().keys()


@pytest.mark.parametrize(
    "example",
    [example for example in examples() if example.restriction in target_named("tensorrt").restrictions],
    ids=lambda example: example.restriction,
)
def test_tensorrt_refuses_what_its_table_rules_out(example):
    verdict, reason = our_verdict(example.case.model, "tensorrt")
    assert (verdict is False) == example.breaks_it, reason


def test_the_data_of_tensorrt_has_the_restrictions_of_its_script():
    assert target_named("tensorrt").restrictions == tensorrt.RESTRICTIONS


def test_reading_the_table_of_cuda():
    fields = cuda.cuda(
        "## Operators implemented by CPUExecutionProvider\n|**Operator Domain:** *ai.onnx*||||\n"
        "|Softsign|*in* X:**T**|22+|**T** = tensor(float)|\n\n"
        "## Operators implemented by CUDAExecutionProvider\n|**Operator Domain:** *ai.onnx*||||\n"
        "|Cos|*in* X:**T**|7+|**T** = tensor(float)|\n"
        "|Pow|*in* X:**T**|15+|**T** = tensor(float), tensor(int32)<br/> **T1** = tensor(float)|\n"
        "|||[7, 11]|**T** = tensor(double)|\n\n"
        "## Operators implemented by DmlExecutionProvider\n|Det|*in* X:**T**|11+|**T** = tensor(float)|\n",
        "1.29",
    )
    tables = fields["gpu_operators"]
    assert tables["Cos"] == {"7": {"on": ["0 >0"], "runs": ["float"]}, "22": "absent"}
    assert [table if table == "absent" else table["runs"] for table in tables["Pow"].values()] == [
        ["double"],
        "absent",
        ["float int32 | float"],
    ]
    assert ("Det" in tables, tables["Softsign"]["22"], tables["Mish"]) == (False, "absent", {"18": "unknown"})


def test_reading_the_table_of_tensorrt(capsys):
    release, fields = tensorrt.tensorrt(
        "TensorRT 99.1 supports operators in the inclusive range of opset 13 to opset 14.\n"
        "TensorRT supports the following ONNX data types: FLOAT32, INT32, and BOOL\n"
        "| Operator | Supported | Supported Types | Restrictions |\n|---|---|---|---|\n"
        "| Det | N |\n| Neg | Y | FP32 | Only on Sundays |\n"
    )
    assert (release, fields["opsets"], fields["operators"]["Det"]) == ("99.1", {"": [13, 14]}, {"13": "absent"})
    table = fields["operators"]["Neg"]["13"]
    assert (table["runs"], "int32" in table["refused"][0], "int16" in table["refused"][0]) == (
        ["double float"],
        False,
        True,
    )
    assert "No restriction covers Neg: Only on Sundays" in capsys.readouterr().err
