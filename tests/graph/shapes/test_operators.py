"""Single operators: what they give, what they need, and what they refuse."""

import pytest

from onnx_lsp.graph.shapes.conditions import essential
from onnx_lsp.graph.shapes.inference import infer
from onnx_lsp.text.syntax.parser import parse
from tests.support import check

_LAYOUTS = ', "com.microsoft.nchwc": 1, "com.ms.internal.nhwc": 19'


def inferred(case):
    """A case is `inputs | nodes`, with `@opset` in front if it matters. An input with a value is a constant."""
    opset, case = case[1:].split(" ", 1) if case.startswith("@") else (23, case)
    declarations, nodes = case.split(" | ")
    inputs, constants = ([d for d in declarations.split("; ") if ("=" in d) == wanted] for wanted in (False, True))
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1{_LAYOUTS}]>'
    values = f"<{', '.join(constants)}>" * bool(constants)
    return infer(parse(f"{header} g ({', '.join(inputs)}) => () {values} {{ {nodes} }}")).main


def codes(scope):
    return [problem.code for outcome in scope.outcomes for problem in outcome.problems]


def table(text):
    return [tuple(row.strip().split(" ==> ")) for row in text.replace("\n        ", " ").strip().split("\n")]


RESULTS = """
    float[N] x; int64[1] a = {0}; int64[1] b = {5} | y = Slice (x, a, b) ==> float[min(N, 5)]
    float[N] x; int64[1] a = {-4}; int64[1] b = {9223372036854775807} | y = Slice (x, a, b) ==> float[min(N, 4)]
    float[N] x; int64[1] a = {1}; int64[1] b = {-1} | y = Slice (x, a, b) ==> float[max(N - 2, 0)]
    @9 float[N,6] x | y = Slice <starts = [1], ends = [4], axes = [1]> (x) ==> float[N,3]
    float[N] a; float[M] b | y = Add (a, b) ==> float[max(M, N)]
    @6 float[2,3,4] a; float[3] b | y = Add <broadcast = 1, axis = 1> (a, b) ==> float[2,3,4]
    float[B,T,8] x; int64[4] s = {0, 0, -1, 2} | y = Reshape (x, s) ==> float[B,T,4,2]
    float[N,3,H] x | y = MaxPool <kernel_shape = [2], strides = [2], ceil_mode = 1> (x) ==> float[N, 3, (H + 1) // 2]
    float[N,4,H] x; float[4,3,3] w | y = ConvTranspose <strides = [2], group = 2> (x, w) ==> float[N, 6, 2 * H + 1]
    float[1,10] x; float[2] k = {1, 0.7} | y = Resize (x, , k) ==> float[1,7]
    float[N] x; float k = {1.5} | s = Shape (x) f = Cast <to = 1> (s) g = Mul (f, k) h = Floor (g)
        t = Cast <to = 7> (h) y = ConstantOfShape (t) ==> float[N + N // 2]
    float[1,1,H] x; float[1,1,3] w; int64[1] m = {-1} | c = Conv (x, w) s = Shape <start = 2> (c) e = Equal (s, m)
        t = Where (e, m, s) y = ConstantOfShape (t) ==> float[H - 2]
    int64 a = {0}; int64 b = {100000000000}; int64 c = {1} | y = Range (a, b, c) ==> int64[100000000000]
    int64[2] x = {1, 2}; int64[1] r = {100000000000} | y = Tile (x, r) ==> int64[200000000000]
    float[N,3] x | i = NonZero (x) y = Transpose (i) ==> int64[n_i,2]
    float[N] x | a, y = Split <num_outputs = 2> (x) ==> float[N // 2]
    float[B,2,3] a; float[1,3,K] b | y = Einsum <equation = "...ij,...jk"> (a, b) ==> float[B,2,K]
    @29 float[B,T,3] a; float[4,3] b | y = Gemm <transB = 1> (a, b) ==> float[B,T,4]
    float[T,B,3] x; float[2,20,3] w; float[2,20,5] r
        | y = LSTM <hidden_size = 5, direction = "bidirectional"> (x, w, r) ==> float[T,2,B,5]
    float[B,4,S,8] q; float[B,2,S,8] k; float[B,2,P,8] p | o, y, v = Attention (q, k, k, , p, p)
        ==> float[B, 2, P + S, 8]
    float[B,L,1] x; int64 step = {4}; float[16] w | y = STFT (x, step, w) ==> float[B, (L - 12) // 4, 9, 2]
    float[N,4] x; float s; int8 z | y = QuantizeLinear (x, s, z) ==> int8[N,4]
    @29 uint8[2,N] x | y = Pack <bits = 4> (x) ==> uint8[2, (N + 1) // 2]
    float[N,2] a; float[M,2] b | s = SequenceConstruct (a) t = SequenceInsert (s, b)
        y = ConcatFromSequence <axis = 0> (t) ==> float[M + N, 2]
    float[N,2] x | s = SplitToSequence <keepdims = 0> (x) y = ConcatFromSequence <axis = 1, new_axis = 1> (s)
        ==> float[2,N]
    float[N,5] x; int64 k = {2}; int64 i = {-1} | s = SplitToSequence <axis = 1> (x, k) y = SequenceAt (s, i)
        ==> float[N,1]
    float[N] x | o = Optional (x) y = OptionalGetElement (o) ==> float[N]
    int64[N] x | y = ai.onnx.ml.OneHotEncoder <cats_int64s = [1, 2, 3]> (x) ==> float[N,3]
    float[B,S,8] x; float[8,24] w; float[24] b | y = com.microsoft.Attention <num_heads = 2> (x, w, b) ==> float[B,S,8]
    float[B,32] x; uint8[105] w; int64[2] s = {32, 5} | y = com.microsoft.MatMulFpQ4 (x, w, s) ==> float[B,5]
    float[B,32] x; uint8[3,2,8] w; float[3,2] s
        | y = com.microsoft.MatMulNBits <K = 32, N = 3, block_size = 16> (x, w, s) ==> float[B,3]
"""

CONDITIONS = """
    float[N,K] a; float[4,2] b | y = MatMul (a, b) ==> K == 4
    float[512,8] t; float[S] x; int64 a = {0}; int64 c = {1} | n = Size (x) i = Range (a, n, c) y = Gather (t, i)
        ==> S <= 512
    float[512] t; float[S] x; int64[1] a = {0} | n = Shape (x) p = Slice (t, a, n) y = Add (x, p) ==> S <= 512
    float[1,1,H] x; float[1,1,3] w | c = Conv <strides = [2]> (x, w) y = Conv (c, w) ==> H >= 7
    float[N] x; int64[2] s = {-1, 4} | y = Reshape (x, s) ==> N % 4 == 0
"""

PROBLEMS = """
    float[N,3] x; int64[2] s = {0, 4} | y = Reshape (x, s) ==> shape-mismatch
    float[6] x; int64[2] s = {-1, -1} | y = Reshape (x, s) ==> operand-value
    float[2,3] x | y = Softmax <axis = 2> (x) ==> axis-out-of-range
    float[2,3] x | y = Transpose <perm = [0, 0]> (x) ==> attribute-value
    float[2] x | y = Cast <to = 99> (x) ==> attribute-value
    float[2] x; int64[2] p = {1, 1} | y = Pad <mode = "reflekt"> (x, p) ==> attribute-value
    int64[N] x; int64 z = {0} | y = Div (x, z) ==> operand-value
    float[N] x; int64[1] k = {-1} | v, y = TopK (x, k) ==> operand-value
    float[4] x | a, y = Split (x) ==> missing-attribute
    float[2,3] x; int64[1,2] i = {1, 3} | y = GatherND (x, i) ==> index-out-of-range
    float[2] x; int64 i = {1} | s = SequenceConstruct (x) y = SequenceAt (s, i) ==> index-out-of-range
    float[2] x; int64[2] k | s = SequenceConstruct (x) y = SequenceInsert (s, k) ==> type-mismatch
    float[T,B,3] x; float[1,15,4] w; float[1,15,5] r | y = GRU <hidden_size = 5> (x, w, r) ==> shape-mismatch
    float[B,3,S,8] q; float[B,2,S,8] k | y = Attention (q, k, k) ==> shape-mismatch
    float[1,2] x | y = Resize (x) ==> wrong-arity
    float[N,1] x; float[4,2,3] s | y = PRelu (x, s) ==> beyond-spec
    @18 float[2] x; int64[2] p = {1, 1} | y = Pad <mode = "wrap"> (x, p) ==> beyond-spec
    float[1,1,1] x | y = MaxPool <kernel_shape = [2], strides = [2]> (x) ==> beyond-spec
    float[1,1,2] x; float[1,1,3] w | y = Conv (x, w) ==> shape-mismatch
"""


@pytest.mark.parametrize(("case", "result"), table(RESULTS))
def test_result(case, result):
    scope = inferred(case)
    assert (str(scope.fact("y")), codes(scope)) == (result, [])


@pytest.mark.parametrize(("case", "condition"), table(CONDITIONS))
def test_condition(case, condition):
    assert list(map(str, essential(inferred(case).conditions))) == [condition]


@pytest.mark.parametrize(("case", "code"), table(PROBLEMS))
def test_problem(case, code):
    assert codes(inferred(case)) == [code]


def test_messages_name_the_operand_at_fault():
    check("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (float[1,6,8] x, float[4,2,3] w, float[4,6,3] v, float[5] b) => (float[?,?,?] p, float[?,?,?] q) {
          p = Conv <group = 2> (x, w)
          #                        ^ shape-mismatch: `x` is float[1,6,8], with 6 channels, but `w` is float[4,2,3]
          q = Conv (x, v, b)
          #               ^ shape-mismatch: to have shape [4] (one value for each output channel), but `b` is float[5]
        }
    """)


def test_a_truncating_division_is_plain_once_a_window_has_fitted():
    scope = inferred("""float[1,1,H] x; float[1,1,1] w; int64[1] one = {1}; int64[1] two = {2}
        | c = Conv <strides = [2]> (x, w)
        h = Shape <start = 2> (x) a = Sub (h, one) b = Div (a, two) n = Add (b, one) y = Reshape (c, n)""")
    assert str(scope.fact("y")) == "float[(H + 1) // 2]"
    assert list(map(str, scope.conditions)) == ["H >= 1"]
