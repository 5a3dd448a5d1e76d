"""What onnxruntime's tools write has no errors, and every value gets the shape that it has in a run."""

import importlib

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp
from tests.support import cli

pytest.importorskip("torch")
pytest.importorskip("onnxruntime_genai")
genai_models = importlib.import_module("tests.shapes.genai_models")

BUILDS = [
    ("llama", "fp32", "cpu"),
    ("llama", "int4", "cpu", "is_symmetric=false"),
    ("llama", "fp16", "cuda"),
    ("qwen2", "int4", "webgpu"),
    ("qwen3", "int4", "cpu"),
    ("gemma", "int4", "cpu"),
    ("phi", "fp32", "cpu"),
    ("lfm2", "fp32", "cpu"),
    ("gpt_oss", "fp32", "cpu"),
]
# The batch size, the new tokens and the past ones.
STEPS = [(1, 5, 0), (3, 2, 0), (2, 1, 7), (1, 4, 3)]
# All three are true of the builder's output, and none stops a run.
WARNINGS = {"runtime-operator", "fixed-dimension", "declared-type"}


@pytest.fixture(scope="module", params=BUILDS, ids="-".join)
def built(request, tmp_path_factory):
    family, *options = request.param
    folder = tmp_path_factory.mktemp(family)
    return genai_models.build(genai_models.checkpoint(family, folder / "source"), folder / "built", *options)


def session_of(path):
    """With every value as an output."""
    model = onnx.load(path)
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for node in model.graph.node for n in node.output if n)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def sizes_of(batch, new, past):
    lengths = {"sequence_length": new, "past_sequence_length": past, "total_sequence_length": past + new}
    return {"batch_size": batch, "kv_cache_dim": 16, "past_sliding_length": 16, **lengths}


def run(session, sizes):
    """The shape of each value."""
    types = {"tensor(int64)": np.int64, "tensor(float)": np.float32, "tensor(float16)": np.float16}
    feeds = {
        given.name: np.ones([sizes.get(size, size) for size in given.shape], types[given.type])
        for given in session.get_inputs()
    }
    results = session.run(None, feeds)
    return {output.name: result.shape for output, result in zip(session.get_outputs(), results, strict=True)}


def test_it_has_no_error(built):
    findings = [finding for finding in onnx_lsp.check(built) if finding.severity in ("error", "warning")]
    assert {finding.severity for finding in findings} == {"warning"}
    assert {finding.code for finding in findings} <= WARNINGS
    assert len(findings) == len({finding.code for finding in findings})


def test_every_shape_is_exact(built):
    shapes, session = onnx_lsp.infer_shapes(built), session_of(built)
    for sizes in (sizes_of(*step) for step in STEPS):
        real = run(session, sizes)
        assert {name: tuple(eval(str(size), dict(sizes)) for size in shapes.shape(name)) for name in real} == real


def test_the_context_limit_is_a_condition(built):
    limit, session = genai_models.CONTEXT, session_of(built)
    for command in ("shapes", "info"):
        assert f"total_sequence_length must be at most {limit}" in cli(command, built).stdout.replace(
            "at least 1 and ", ""
        )
    assert run(session, sizes_of(1, 1, limit - 1))
    with pytest.raises(Exception, match="cos_cache"):
        run(session, sizes_of(1, 1, limit))
    too_long = cli("check", built, "--dim", f"total_sequence_length={limit + 1}", "--format", "concise")
    assert f"has angles for {limit} positions, but the tokens reach {limit + 1}" in too_long.stdout
