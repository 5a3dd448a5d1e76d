"""An operand that onnxruntime runs gets no error, and the results get the runtime's shapes."""

import os
import random
import re
from collections import Counter
from contextlib import closing

import onnx
import pytest

from onnx_lsp.graph.shapes.inference import infer
from onnx_lsp.text.syntax.parser import parse
from tests.graph.shapes.operand_mutants import Runtime, mutants, seeds, written
from tests.graph.shapes.test_operators import codes, inferred, table

SHARE = 1 if int(os.environ.get("ONNX_LSP_FUZZ", "1")) > 1 else 0.04

# The cases that docs/shapes.md lists, as `operator: change`.
STILL_ERRORS = (
    r"(SequenceConstruct\+ConcatFromSequence: [ab]|Attention: (K|past_key|past_value)) of shape .*\b0\b.*",
    r"com\.microsoft\.MultiHeadAttention: v of shape \[2, 3, 16\]",
    r"com\.microsoft\.FusedConv: x of shape \[0, 2, 5, 5\]",
    r"Range: delta = 0\.0",
    r"Attention: V of shape \[1, 2, 2\]",
    r"(Hardmax|LogSoftmax|Softmax): x of shape \[(2, 3, )?0\]",
)

TOLERATED = """
    float[2,100] x; int64 s = {5}; int64 n = {20} | y = STFT (x, s, , n) ==> float[2,17,11,2]
    float[2,100,2] x; int64 s = {5}; float[20] w | y = STFT (x, s, w) ==> float[2,17,11,2]
    float[2,100,1] x; int64[1,1] s = {5}; float[20] w | y = STFT (x, s, w) ==> float[2,17,11,2]
    float[2,100,1] x; int64 s = {5}; float[1] w; int64[1] n | y = STFT (x, s, w, n) ==> float[2,20,1,2]
    float[2,8,1] x; int64[1] n | y = DFT (x, n) ==> float[2,?,2]
    float[2,8,1] x; int64[2] a | y = DFT (x, , a) ==> float[2,8,2]
    int64[1,1] n | y = HannWindow (n) ==> float[?]
    int64 b = {8}; int64 n = {16}; int64[1,1] r = {8192}; float f = {0} | y = MelWeightMatrix (b, n, r, f, f)
        ==> float[9,8]
    int64 b = {8}; int64 n = {-1}; int64 r = {8192}; float f = {0} | y = MelWeightMatrix (b, n, r, f, f) ==> float[1,8]
    float[3,4] x; int64[1] k = {0} | y, i = TopK (x, k) ==> float[3,0]
    @10 float x | y = ArgMax (x) ==> int64
    @10 float x | y = ReduceSum <axes = [0]> (x) ==> float
    @9 float x; bool[1] c = {1} | y = Compress (x, c) ==> float[1]
    float[2,3,4] x; int64[4,1] i | y = GatherND <batch_dims = 1> (x, i) ==> float[4,4]
    float[2,3] x; int64[5,0] i | y = GatherND (x, i) ==> float[5,2,3]
    float[2,3] x; int64[1,4] p | y = Pad (x, p) ==> float[?,?]
    float[4,6] x; int64[1] s | y = CenterCropPad (x, s) ==> float[?,?]
    float[4,6] x; int64[2] s = {-1, 3} | y = CenterCropPad (x, s) ==> float[?,3]
    float[6] x; int64[0] s | y, z = Split (x, s) ==> float[3]
    float[3,2] x; int64[1,2] s = {1, 2}; int64 i = {1} | q = SplitToSequence (x, s) y = SequenceAt (q, i) ==> float[2,2]
    float[2] a; float[3] b; int64[2] i = {1, 0} | q = SequenceConstruct (a, b) y = SequenceAt (q, i) ==> float[3]
    float[4,4] x; float[2,2] r; int64[2] n = {3, 3}
        | y = Resize <coordinate_transformation_mode = "tf_crop_and_resize"> (x, r, , n) ==> float[3,3]
    float[3,4,2] x; float[4,1] s; float[4] b | y = GroupNormalization <num_groups = 2> (x, s, b) ==> float[3,4,2]
    float[2,3] x; float[3] s; float[0] b = {} | y = LayerNormalization (x, s, b) ==> float[2,3]
    float[2,3] x | y = MeanVarianceNormalization (x) ==> float[2,3]
    @25 float[1,2,3,8] q; float[1,2,6,8] k; float[3,7] m | y = Attention (q, k, k, m) ==> float[1,2,3,8]
    @25 float[1,2,3,8] q; float[1,2,6,8] k; float[1,2,1,8] v | y = Attention (q, k, v) ==> float[]
    @25 float[2,4,8] q; float[2,6,8] k; float[4,6,8] v | y = Attention <q_num_heads = 2, kv_num_heads = 2> (q, k, v)
        ==> float[2,4,16]
    float[2,3,4] x; float[3,3,4] s; float[4] g | y = com.microsoft.SkipLayerNormalization (x, s, g) ==> float[2,3,4]
    int32[2,3] i; float[5,4] w; float[4] g; int32[2,3,1] p
        | y, n = com.microsoft.EmbedLayerNormalization (i, , w, w, , g, g, , p) ==> float[2,3,4]
    uint8[4,16] d; int64[2] i = {0, 9}; float[4,2] s
        | y = com.microsoft.GatherBlockQuantized <block_size = 16> (d, i, s) ==> float[2,32]
"""

REFUSED = """
    float[100] x; int64 s = {5}; int64 n = {20} | y = STFT (x, s, , n) ==> shape-mismatch
    int64[1] n = {8} | y = HannWindow (n) ==> shape-mismatch
    float[2,3] x; int64[1,4] p = {1, 1, 1, 1} | y = Pad (x, p) ==> shape-mismatch
    @9 float[4] x | y, i = TopK <k = 0> (x) ==> attribute-value
    float x | y = ArgMax (x) ==> axis-out-of-range
    float[2,3,4] x; int64[3,1] i | y = GatherND <batch_dims = 1> (x, i) ==> shape-mismatch
    float[2,3] x | y = MeanVarianceNormalization <axes = [7]> (x) ==> axis-out-of-range
    float[3,4,2] x; float[2] s | y = GroupNormalization <num_groups = 2> (x, s, s) ==> shape-mismatch
    uint8[3,16] d; int64[2] i; float[4,2] s | y = com.microsoft.GatherBlockQuantized <block_size = 16> (d, i, s)
        ==> shape-mismatch
"""


@pytest.fixture(scope="module")
def runtime():
    with closing(Runtime()) as child:
        yield child


def inference_of(sample):
    return infer(parse(onnx.printer.to_text(sample.model()))).main


def is_known_error(sample):
    return any(re.fullmatch(pattern, f"{sample.operator}: {sample.change}") for pattern in STILL_ERRORS)


def faults(sample, shapes):
    """What we say of a model that contradicts its run."""
    scope = inference_of(sample)
    if not is_known_error(sample):
        problems = (problem for outcome in scope.outcomes for problem in outcome.problems)
        yield from (problem.message for problem in problems if problem.is_error or problem.code == "not-checked")
    for name, real in zip(sample.results, shapes, strict=True):
        ours = scope.fact(name).shape
        if ours is None or real is None:
            continue
        if len(ours) != len(real) or any(isinstance(a, int) and a != b for a, b in zip(ours, real, strict=True)):
            yield f"`{name}` is {real}, not {ours}"


@pytest.mark.parametrize(("case", "result"), table(TOLERATED))
def test_tolerated(runtime, case, result):
    scope, sample = inferred(case), written(case)
    assert (str(scope.fact("y")), codes(scope)) == (result, ["beyond-spec"])
    shapes = runtime.shapes(sample)
    assert shapes is not None
    assert list(faults(sample, shapes)) == []


@pytest.mark.parametrize(("case", "code"), table(REFUSED))
def test_refused(runtime, case, code):
    assert codes(inferred(case)) == [code]
    assert runtime.shapes(written(case)) is None


def test_unknown_axes_of_squeeze_may_be_the_same():
    assert str(inferred("float[1,3,4] x; int64[2] a | y = Squeeze (x, a)").fact("y")) == "float[]"


def test_mutants(runtime):
    chance, found, operators, counts = random.Random(0), [], set(), Counter()
    for seed in seeds(runtime):
        for sample in (seed, *(mutant for mutant in mutants(seed) if chance.random() < SHARE)):
            counts["mutants"] += 1
            if (shapes := runtime.shapes(sample)) is not None:
                operators.add(sample.operator)
                counts["run"] += 1
                counts["known errors"] += is_known_error(sample) and inference_of(sample).has_errors
                where = f"{sample.operator} at {sample.opsets}, {sample.change}"
                found += [f"{where}: {fault}" for fault in faults(sample, shapes)]
    print(f"\n{len(operators)} operators: {dict(counts)}")
    assert found == []
    assert len(operators) > 200
