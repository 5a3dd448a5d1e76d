"""What onnxruntime-genai's builder writes has no errors, and every value gets the shape that it has in a run."""

import importlib.util
import subprocess
import sys
from functools import cache

import pytest

import onnx_lsp
from tests.editors.tools import unavailable
from tests.graph.shapes.whole_models import assert_exact, real_shapes, session_of
from tests.support import cli

CONTEXT = 96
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
STEPS = [(1, 5, 0), (3, 2, 0), (2, 1, 7), (1, 4, 3), (1, 1, CONTEXT - 1)]
# All three are true of the builder's output, and none stops a run.
WARNINGS = {"runtime-operator", "fixed-dimension", "declared-type"}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    if missing := [name for name in ("torch", "onnx_ir", "onnxruntime_genai") if not importlib.util.find_spec(name)]:
        unavailable(f"{', '.join(missing)} not installed; the extras `dev` and `torch` have them")
    genai_models = importlib.import_module("tests.graph.shapes.genai_models")

    @cache
    def built(family, *options):
        folder = tmp_path_factory.mktemp(family)
        source = genai_models.checkpoint(family, folder / "source", CONTEXT)
        return genai_models.build(source, folder / "built", *options)

    return built


def sizes_of(batch, new, past):
    lengths = {"sequence_length": new, "past_sequence_length": past, "total_sequence_length": past + new}
    return {"batch_size": batch, "kv_cache_dim": 16, "past_sliding_length": 16, **lengths}


@pytest.mark.parametrize("options", BUILDS, ids="-".join)
def test_it_has_no_error_and_exact_shapes(build, options):
    model = build(*options)
    findings = [finding for finding in onnx_lsp.check(model) if finding.severity in ("error", "warning")]
    assert {finding.severity for finding in findings} == {"warning"}
    assert {finding.code for finding in findings} <= WARNINGS
    assert len(findings) == len({finding.code for finding in findings})
    assert_exact(model, [sizes_of(*step) for step in STEPS])
    assert f"total_sequence_length <= {CONTEXT}" in onnx_lsp.infer_shapes(model).conditions


@pytest.mark.parametrize("command", ["shapes", "info"])
def test_the_context_limit_is_shown(build, command):
    assert f"total_sequence_length must be at most {CONTEXT}" in cli(command, build(*BUILDS[0])).stdout


@pytest.mark.parametrize(
    ("step", "theirs", "ours"),
    [
        ((1, 1, CONTEXT), "cos_cache", f"has angles for {CONTEXT} positions, but the tokens reach {CONTEXT + 1}"),
        ((2, 3, 4), "batch_size must be 1", "adds several tokens to a past only at batch size 1"),
    ],
)
def test_sizes_at_which_it_cannot_run(build, step, theirs, ours):
    model = build(*BUILDS[0])
    with pytest.raises(Exception, match=theirs):
        real_shapes(session_of(model), sizes_of(*step))
    bound = [word for name, size in sizes_of(*step).items() for word in ("--dim", f"{name}={size}")]
    assert ours in cli("check", model, *bound, "--format", "concise").stdout


def test_it_runs_on_made_up_inputs(build):
    sizes = onnx_lsp.run(build(*BUILDS[0])).dims
    assert sizes["total_sequence_length"] == sizes["past_sequence_length"] + sizes["sequence_length"]


def test_it_gets_the_same_shapes_and_findings_without_onnxruntime(build):
    model = build(*BUILDS[1])
    code = "import sys; sys.modules['onnxruntime'] = None; from onnx_lsp.cli.main import main; main()"
    alone = subprocess.run([sys.executable, "-c", code, "shapes", model], capture_output=True, text=True, check=True)
    with_runtime = cli("shapes", model)
    assert (alone.stdout, alone.stderr) == (with_runtime.stdout, with_runtime.stderr)
