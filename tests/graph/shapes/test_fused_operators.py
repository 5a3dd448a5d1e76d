"""onnxruntime's own operators, held against onnxruntime."""

import random
from collections import Counter
from contextlib import closing

import onnx
import onnxruntime
import pytest

import onnx_lsp
from onnx_lsp.graph.shapes import dims, registry
from onnx_lsp.graph.shapes.inference import infer
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.parser import parse
from tests.graph.shapes.operand_mutants import Runtime, mutants, node_mutants, written, written_in
from tests.graph.shapes.test_operands import SHARE, faults
from tests.graph.shapes.test_operators import codes, inferred, table
from tests.support import analysis, check

# The seeds and their verdicts are those of the recorded release. Older ones lack operators, and check less.
needs_recorded_release = pytest.mark.skipif(schemas.installed_runtime()[0] < [1, 32], reason="an older onnxruntime")

WITHOUT_A_RULE = """
    AttnLSTM ConvStateReplay DequantizeBFP DynamicSparseAttention EPContext GatedDeltaNetStateReplay Mamba2Verify
    PackedSparseAttentionIndexer PackedSparseAttentionIndexerMerge QuantizeBFP Snpe SparseAttentionIndexer
    SparsePagedAttention SpeculativePrefixCommit WordConvEmbedding
"""

_GROUPED = "com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, do_rotary = 1>"
_PROMPT = "float[1,3,64] q; int32[1] n = {2}; int32 t = {3}"
_FOUR_BITS = "com.microsoft.MatMulNBits <K = 64, N = 3, block_size = 16, bits = 4> (x, w, s, z)"
FAULTS = f"""
    {_PROMPT}; float[2,8] c | y, k, v = {_GROUPED} (q, , , , , n, t, c, c) ==> index-out-of-range
    {_PROMPT}; float[9,16] c | y, k, v = {_GROUPED} (q, , , , , n, t, c, c) ==> shape-mismatch
    {_PROMPT} | y, k, v = {_GROUPED} (q, , , , , n, t) ==> wrong-arity
    float[2,3,8] q; float[1,24] b | y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, q, q, b) ==> shape-mismatch
    float[1,3,8] x; int64[1] p = {{3}}; float[5,2] c | y = com.microsoft.RotaryEmbedding (x, p, c, c)
        ==> index-out-of-range
    float[1,6,8] x; int64[1,6] p; float[5,2] c | y = com.microsoft.RotaryEmbedding (x, p, c, c) ==> index-out-of-range
    float[1,2,8] x; int64[1,2] p = {{4, 5}}; float[5,2] c | y = com.microsoft.RotaryEmbedding (x, p, c, c)
        ==> index-out-of-range
    float[2,64] x; uint8[3,4,8] w; float[3,4] s; uint8[3,4] z | y = {_FOUR_BITS} ==> shape-mismatch
    float[2,64] x; uint8[3,4,8] w; float[3,4] s; float[3,2] z | y = {_FOUR_BITS} ==> shape-mismatch
"""

_CONV = "<kernel_shape = [3, 3], strides = [2, 1]>"
_NORMS = "float16[2,4,5,32] x; float[32] g"
_BLOCKS = "float16[2,3,64] x; float16[64] g; uint8[8,2,16] w; float16[8,2] s; uint8[4,2,16] v; float16[4,2] t"
_PACKING = "int32[2,5] o; int32[3] c"
# No CPU kernel runs these, or none outside a generation loop.
UNRUN = f"""
    float16[7,128] q; float16[9,256,2,16] k; int32[3] c; int32[2] p; int32[2,4] b
        | y, m, n = com.microsoft.PagedAttention <num_heads = 4, kv_num_heads = 2> (q, , , k, k, c, p, b)
        ==> float16[7,64] float16[9,256,2,16] float16[9,256,2,16]
    float[1,3,128] q; float[1,2,32,16] k; int32[1,3] r; int32 t; int32[1] n | y, m, o = com.microsoft.SparseAttention
        <num_heads = 4, kv_num_heads = 2, sparse_block_size = 16> (q, , , k, k, r, r, t, n)
        ==> float[1,3,64] float[1,2,32,16] float[1,2,32,16]
    float[2,1,8] x; float[8,24] w; float[24] b; float[2,2,2,9,4] p; int32[1] n | y, k =
        com.microsoft.DecoderMaskedSelfAttention <num_heads = 2, past_present_share_buffer = 1> (x, w, b, , p, , n)
        ==> float[2,1,8] float[2,2,2,9,4]
    float[2,1,24] q; float[2,2,9,4] p; int32[1] n | y, k, v = com.microsoft.DecoderMaskedMultiHeadAttention
        <num_heads = 2, past_present_share_buffer = 1> (q, , , , , p, p, n)
        ==> float[2,1,8] float[2,2,9,4] float[2,2,9,4]
    float[3,2,8] q; float[5,2,8] k; float[8,8] w; float[8,16] v; float[24] b; bool[1] f
        | y = com.microsoft.DecoderAttention <num_heads = 2> (q, k, w, v, b, , , , f, f, f, f) ==> float[3,2,8]
    float[2,8,4] x; float[4,12] w; float[12] b; float[2,8] m; int32[2,8] g
        | y = com.microsoft.LongformerAttention <num_heads = 2, window = 2> (x, w, b, m, w, b, g) ==> float[2,8,4]
    float[7,8] x; float[8,20] w; float[20] b; {_PACKING}
        | y = com.microsoft.PackedAttention <num_heads = 2, qkv_hidden_sizes = [8, 8, 4]> (x, w, b, o, c) ==> float[7,4]
    float[7,2,3,4] q; {_PACKING} | y = com.microsoft.PackedMultiHeadAttention <num_heads = 2> (q, , , , o, c)
        ==> float[7,8]
    float[2,5,8] x; int32[2] n | p, o, c, m = com.microsoft.RemovePadding (x, n) y = com.microsoft.RestorePadding (p, o)
        ==> float[n_p,8] int32[2,5] int32[3] int32[1] float[2,5,8]
    float[32,4] t; int64 n = {{5}} | y = com.microsoft.RelativePositionBias <max_distance = 9> (t, n, n)
        ==> float[1,4,5,5]
    float[2,5,8] q; float[8] b; float[1,2,5,5] r; float[4,6] w; float[6] c; float[1,2,1,1] e
        | y = com.microsoft.GatedRelativePositionBias <num_heads = 2> (q, b, r, w, c, e) ==> float[2,2,5,5]
    float[2,3,4] e; float16[2,5,3,4] q | y, z = com.microsoft.GemmaRotaryEmbedding (e, q, q, q, q)
        ==> float16[2,5,3,4] float16[2,5,3,4]
    float16[2,3,4,8] x; float[8] s; int64[2,3] p; float[9,2] c | y, z = com.microsoft.RMSNormRotary
        <rotary_embedding_dim = 4, output_fp16 = 1> (x, s, p, c, c) ==> float16[2,3,32] float[2,3,4,8]
    {_NORMS} | y = com.microsoft.GroupNorm <groups = 4, activation = 1> (x, g, g) ==> float16[2,4,5,32]
    {_NORMS}; float16[2,32] k | y, z = com.microsoft.SkipGroupNorm <groups = 4, activation = 1> (x, g, g, k)
        ==> float16[2,4,5,32] float16[2,4,5,32]
    float[2,3,8] x; float[8] b | h = com.microsoft.BiasAdd (x, b, x) y = com.microsoft.BiasSplitGelu (h, b)
        z = com.microsoft.SwiGLU (y) ==> float[2,3,8] float[2,3,4] float[2,3,2]
    float[2,3] x; float[3] b | y, m = com.microsoft.BiasDropout (x, b, x) ==> float[2,3] bool[2,3]
    {_BLOCKS} | y = com.microsoft.MatMulNBitsMlp <K = 64, N = 8, block_size = 32, activation = "silu">
        (x, , g, w, s, , w, s) ==> float16[2,3,8]
    {_BLOCKS} | q, k, u, r = com.microsoft.MatMulNBitsQkv <K = 64, Nq = 8, Nkv = 4, block_size = 32>
        (x, x, g, w, s, , v, t, , v, t) ==> float16[2,3,8] float16[2,3,4] float16[2,3,4] float16[2,3,64]
    float16[2,32] x; uint8[5,16] w; uint8[5,2] s; float g
        | y = com.microsoft.MatMulBlockQuantizedFp4Weight (x, w, s, g) ==> float16[2,5]
    float16[2,32] x; float8e4m3fn[5,32] w; float[5,1] s
        | y = com.microsoft.MatMulBlockQuantizedFp8Weight (x, w, s) ==> float16[2,5]
    float16[2,32] x; uint8[5,34] w | y = com.microsoft.MatMulPacked <K = 32, N = 5, packed_type = 8> (x, w)
        ==> float16[2,5]
    float[2,3] a; float[4,3] b | y = com.microsoft.GemmFloat8 <transB = 1, dtype = 10> (a, b) ==> float16[2,4]
    float16[2,8] x; float16[8,10] w | r, y = com.microsoft.RouterGateUpProj <router_size = 4> (x, w)
        ==> float16[2,4] float16[2,3]
    float[2,3,8] x; float s; int8[8,5] w
        | q = com.microsoft.QuantizeWithOrder <order_input = 1, order_output = 1> (x, s)
        m = com.microsoft.QOrderedMatMul <order_A = 1, order_B = 0, order_Y = 1> (q, s, w, s, s)
        y = com.microsoft.DequantizeWithOrder <order_input = 1, order_output = 1, to = 10> (m, s)
        ==> int8[2,3,8] int8[2,3,5] float16[2,3,5]
    float[2,3] x; float[3] b | s = com.microsoft.BiasSoftmax <is_inner_broadcast = 0> (x, b)
        y = com.microsoft.BitmaskDropout (s) z = com.microsoft.BitmaskBiasDropout (y, b)
        f = com.microsoft.IsAllFinite (z) ==> float[2,3] float[2,3] float[2,3] bool
    float[3,8] x; float[5,2] w | f = com.microsoft.Rfft (x) m = com.microsoft.ComplexMul (f, w)
        c = com.microsoft.ComplexMulConj (m, w) y = com.microsoft.Irfft <signal_ndim = 1> (c)
        ==> float[3,5,2] float[3,5,2] float[3,5,2] float[3,8]
    float[2,3] x; float[3,4] w; float[4] b | h = com.microsoft.GemmFastGelu (x, w, b)
        y = com.microsoft.FusedMatMulActivation <activation = "Relu", transB = 1> (h, w) ==> float[2,4] float[2,3]
    float[2,12] x; float[12] s; float[12,5] d; float[5,12] u; float[12,3] i
        | y, g, z = com.microsoft.HyperConnectionLowRankMix <num_branches = 3> (x, s, d, u, i)
        ==> float[2,4] float[2,3] float[2,12]
    {_BLOCKS}; uint8[4,2,32] a; uint8[8,1,32] b; float16[8,1] u
        | y = com.microsoft.MatMulNBitsQLoRA <K = 64, N = 8> (x, w, s, a, t, b, u) ==> float16[2,3,8]
    float16[2,3,32] x; float[6,4] r; uint8[4,64,34] g; uint8[4,32,68] d
        | y = com.microsoft.MoEPacked <gate_type = 8, up_type = 8, down_type = 8> (x, r, g, g, d) ==> float16[2,3,32]
    uint8[2,3] a; uint8[3] b; float s; uint8 z | m = com.microsoft.MulInteger (a, z, b, z)
        y = com.microsoft.QLinearReduceMean <axes = [1], keepdims = 1> (a, s, z, s, z) ==> int32[2,3] uint8[2,1]
    int8[2,3,8] x; float s; int8[8,8] w; float[8] b | g = com.microsoft.QOrderedGelu (x, s, s)
        n = com.microsoft.QOrderedLayerNormalization (g, s, b, b, s) y = com.microsoft.QOrderedAttention
        <num_heads = 2, order_input = 1, order_weight = 0, order_output = 1>
        (n, s, s, s, s, w, w, w, s, s, s, b, b, b, s, s, s) ==> int8[2,3,8] int8[2,3,8] int8[2,3,8]
    int8[2,8,4] x; float s; int8[4,12] w; float[12] b; float16[2,8] m; int32[2,8] g
        | y = com.microsoft.QOrderedLongformerAttention
        <num_heads = 2, window = 2, order_input = 1, order_weight = 0, order_global_weight = 0, order_output = 1>
        (x, s, w, s, b, s, s, m, w, s, b, s, g, s) ==> int8[2,8,4]
    float[9,4] t; int64[2,3] i | y = com.microsoft.TorchEmbedding (t, i) ==> float[2,3,4]
    uint8[1,7,6,2] x; float s; uint8 z; uint8[4,2,3,3] w
        | c = com.ms.internal.nhwc.QLinearConv {_CONV} (x, s, z, w, s, z, s, z)
        y = com.ms.internal.nhwc.QLinearConvTranspose {_CONV} (c, s, z, w, s, z, s, z) ==> uint8[1,3,4,4] uint8[1,7,6,2]
    float[1,4,6,2] x; float[2] s; float[1,3,5,2] g | n = com.ms.internal.nhwc.BatchNormalization (x, s, s, s, s)
        d = com.ms.internal.nhwc.SpaceToDepth <blocksize = 2> (n) y = com.ms.internal.nhwc.GridSample (d, g)
        ==> float[1,4,6,2] float[1,2,3,8] float[1,3,5,8]
    float[1,7,6,2] x; float[4,3,3,2] w | y = com.microsoft.NhwcConv {_CONV} (x, w) ==> float[1,3,4,4]
    float16[1,7,6,2] x; float16[4,2,3,3] w | y = com.microsoft.NhwcFusedConv {_CONV} (x, w) ==> float16[1,3,4,4]
    float[1,7,6,2] x; float[4,2,3,3] w | y = com.ms.internal.nhwc.Conv {_CONV} (x, w) ==> float[1,3,4,4]
    float[1,7,6,2] x; float[2,4,3,3] w | y = com.ms.internal.nhwc.ConvTranspose {_CONV} (x, w) ==> float[1,15,8,4]
    float[1,7,6,2] x | y = com.ms.internal.nhwc.MaxPool {_CONV} (x) z = com.ms.internal.nhwc.GlobalAveragePool (y)
        ==> float[1,3,4,2] float[1,1,1,2]
    float[1,3,5,8] x; float[8] s | y = com.ms.internal.nhwc.InstanceNormalization (x, s, s)
        z = com.ms.internal.nhwc.DepthToSpace <blocksize = 2> (y) ==> float[1,3,5,8] float[1,6,10,2]
"""

UNRUN_FAULTS = f"""
    float16[7,128] q; float16[9,256,4,16] k; int32[3] c; int32[2] p; int32[2,4] b
        | y = com.microsoft.PagedAttention <num_heads = 4, kv_num_heads = 2> (q, , , k, k, c, p, b) ==> shape-mismatch
    {_NORMS} | y = com.microsoft.GroupNorm <groups = 5, activation = 1> (x, g, g) ==> shape-mismatch
    {_NORMS} | y = com.microsoft.GroupNorm <groups = 4, activation = 1, channels_last = 0> (x, g, g) ==> shape-mismatch
    float[1,7,6,2] x; float[4,2,3,3] w | y = com.microsoft.NhwcConv (x, w) ==> shape-mismatch
    float[7,2,3,4] q; int32[2,5] o; int32[2] c
        | y = com.microsoft.PackedMultiHeadAttention <num_heads = 2> (q, , , , o, c) ==> shape-mismatch
    {_BLOCKS} | y = com.microsoft.MatMulNBitsMlp <K = 64, N = 8, block_size = 32, activation = "silu">
        (x, , g, w, s, , v, t) ==> shape-mismatch
"""


@pytest.fixture(scope="module")
def runtime():
    with closing(Runtime()) as child:
        yield child


@pytest.fixture(scope="module")
def seeds(runtime):
    """With the shapes of their results. Only some processors have kernels for channels in blocks."""
    ran = [(seed, runtime.shapes(seed)) for seed in written_in("fused_seeds.txt")]
    assert [seed.operator for seed, shapes in ran if shapes is None and ".nchwc." not in seed.operator] == []
    return [(seed, shapes) for seed, shapes in ran if shapes is not None]


def scope_of(model):
    return infer(parse(onnx.printer.to_text(model))).main


def problems_of(scope):
    return [p for outcome in scope.outcomes for p in outcome.problems if p.code != "runtime-operator"]


@needs_recorded_release
def test_which_operators_have_no_rule():
    domains = ("com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")
    known = {(domain, name) for domain in domains for name in schemas.operator_names(domain)}
    assert sorted(name for _, name in known - registry.rules().keys()) == WITHOUT_A_RULE.split()


@needs_recorded_release
def test_seeds_get_exact_shapes_and_no_finding(seeds):
    for seed, shapes in seeds:
        scope = scope_of(seed.model())
        assert problems_of(scope) == [], seed.operator
        if seed.operator.split(".")[-1] not in ("Unique", "DynamicTimeWarping", "Tokenizer"):  # they hang on data
            assert [scope.fact(name).shape for name in seed.results] == shapes, seed.operator


def blurred(seed):
    """The seed with a name for each size of some inputs, or with no rank for one; and the sizes of the names."""
    for chosen in (list(seed.feeds), *([name] for name in seed.feeds)):
        model, sizes = seed.model(), {}
        for given in model.graph.input:
            for axis, size in enumerate(given.type.tensor_type.shape.dim if given.name in chosen else ()):
                sizes[f"{given.name}{axis}"], size.dim_param = size.dim_value, f"{given.name}{axis}"
        yield model, sizes
    for position in range(len(seed.feeds)):
        model = seed.model()
        model.graph.input[position].type.tensor_type.ClearField("shape")
        yield model, {}


@needs_recorded_release
def test_what_is_said_of_unknown_sizes_holds_at_the_real_ones(seeds):
    for seed, shapes in seeds:
        for model, sizes in blurred(seed):
            scope, where = scope_of(model), onnx.printer.to_text(model)

            def size_of(symbol, sizes=sizes):
                return sizes.get(symbol.name)

            assert problems_of(scope) == [], where
            assert [c for c in scope.conditions if c.substitute(size_of).verdict() is False] == [], where
            for name, real in zip(seed.results, shapes, strict=True):
                ours = scope.fact(name).substitute(size_of).shape
                assert ours is None or (len(ours) == len(real) and not any(map(dims.differ, ours, real))), where


@needs_recorded_release
def test_mutants(runtime, seeds):
    chance, found, counts = random.Random(0), [], Counter()
    for seed, _ in seeds:
        for sample in (mutant for mutant in (*mutants(seed), *node_mutants(seed)) if chance.random() < SHARE):
            if (shapes := runtime.shapes(sample)) is not None:
                counts["ran"] += 1
                found += [f"{sample.operator}, {sample.change}: {fault}" for fault in faults(sample, shapes)]
            else:
                problems = problems_of(scope_of(sample.model()))
                found += [problem.message for problem in problems if problem.code == "not-checked"]
                counts["error" if any(p.is_error for p in problems) else "warning" if problems else "missed"] += 1
    print(dict(counts))
    assert found == []
    assert counts["ran"] > 50
    assert counts["missed"] < 0.03 * counts["error"]


@needs_recorded_release
@pytest.mark.parametrize(("case", "code"), table(FAULTS))
def test_fault(runtime, case, code):
    assert codes(inferred(case)) == [code]
    assert runtime.shapes(written(case)) is None


def refusal(model):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.strict_shape_type_inference", "1")
    options.log_severity_level = 4
    try:
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:
        return str(error)
    return ""


def declared(case, scope):
    sample = written(case)
    results = ", ".join(f"{scope.fact(name).declaration()} {name}" for name in sample.results)
    model = sample.model()
    model.graph.output.extend(onnx.parser.parse_graph(f"g () => ({results}) {{}}").output)
    return model


@pytest.mark.parametrize(("case", "results"), table(UNRUN))
def test_result_without_a_kernel(case, results):
    scope = inferred(case)
    assert (" ".join(str(scope.fact(name)) for name in written(case).results), codes(scope)) == (results, [])


@needs_recorded_release
@pytest.mark.parametrize("case", [case for case, _ in table(UNRUN)])
def test_the_runtimes_own_inference_agrees(case):
    """It infers before it looks for kernels."""
    message = refusal(declared(case, inferred(case)))
    assert not message or "NOT_IMPLEMENTED" in message


@needs_recorded_release
def test_the_runtimes_own_inference_can_disagree():
    case = table(UNRUN)[0][0]
    model = declared(case, inferred(case))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value += 1
    assert "ShapeInferenceError" in refusal(model)


@pytest.mark.parametrize(("case", "code"), table(UNRUN_FAULTS))
def test_fault_without_a_kernel(case, code):
    assert codes(inferred(case)) == [code]


def test_a_constants_declared_shape_is_no_error_in_a_model_for_onnxruntime():
    text = """
        <ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (float[2] x) => (float[2] y) <
          float a, float[3] b
        # ^ declared-type: 1 more declaration
        > {
          a = Constant <value = float[1] {1}> ()
          b = Constant <value = float[2] {1, 2}> ()
          c = Mul (x, a)
          y = com.microsoft.BiasGelu (c, b)
        }
    """
    assert [finding.severity for finding in check(text).findings] == ["warning"]
    assert onnx_lsp.run(text).outputs["y"].shape == (2,)
    standard = text.replace(', "com.microsoft" : 1', "").replace("com.microsoft.BiasGelu", "Add")
    assert {finding.severity for finding in analysis(standard).findings} == {"error"}


def test_messages_keep_the_layout_of_the_operand():
    scope = inferred("uint8[1,2,9,8] x | y = com.microsoft.NhwcMaxPool <kernel_shape = [5, 5]> (x)")
    (problem,) = problems_of(scope)
    assert "spans 5 on axis 1" in problem.message
    assert "uint8[1,2,9,8]" in problem.message
