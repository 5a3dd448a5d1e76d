"""The length of what a Loop stacks, held against onnxruntime."""

from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest

import onnx_lsp
from tests.support import HEADER

KERAS = "next = Add (at, one)  a = Cast <to = 1> (next)  b = Cast <to = 1> (end)  more = Less (a, b)"
COUNTED = [
    KERAS,
    "next = Add (two, at)  more = Less (next, end)",
    "next = Add (at, one)  more = Less (at, n)",
    "next = Add (at, one)  more = LessOrEqual (next, n)",
    "next = Add (at, two)  more = Greater (end, next)",
    "next = Sub (at, one)  least = Neg (n)  more = GreaterOrEqual (next, least)",
    "next = Identity (at)  j = Cast <to = 6> (i)  more = Less (j, end)",
    "next = Add (at, one)  p = Less (next, end)  q = Less (i, three)  r = And (p, q)  more = And (c, r)",
]
UNCOUNTED = [
    "twice = Mul (at, two)  next = Add (twice, one)  more = Less (next, end)",
    "j = Cast <to = 6> (i)  next = Add (at, j)  more = Less (next, end)",
    "next = Sub (one, at)  more = Less (next, one)",
    "next = Add (at, one)  p = Less (next, end)  q = Less (i, three)  more = Or (p, q)",
    "next = Add (at, one)  a = Cast <to = 9> (next)  b = Cast <to = 6> (a)  more = Less (b, one)",
    "next = Add (end, one)  more = Less (at, end)",
]


def looping(body, limit='""', starts="any"):
    return f"""{HEADER}g (float[T,2] x, bool flag) => (float[?,2] y)
    <int32 zero = {{0}}, int32 one = {{1}}, int32 two = {{2}}, int64 three = {{3}}, int64 first = {{0}},
     int64 endless = {{{2**63 - 1}}}, bool yes = {{1}}, float[2] row = {{1, 2}}> {{
      sizes = Shape (x)  length = Gather (sizes, first)  n = Cast <to = 6> (length)  any = Less (zero, n)
      last, bound, y = Loop ({limit}, {starts}, zero, n) <body = b (int64 i, bool c, int32 at, int32 end)
        => (bool more, int32 next, int32 end, float[2] piece) {{ {body}  piece = Neg (row) }}>
    }}"""


def length_in(text, **dims):
    return onnx_lsp.infer_shapes(text, dims=dims).shape("y")[0]


@pytest.mark.parametrize("limit", ['""', "endless"])
def test_a_keras_loop_stacks_as_many_rows_as_its_input_has(limit):
    assert length_in(looping(KERAS, limit)) == "T"


@pytest.mark.parametrize("body", [*COUNTED, "next = Identity (at)  more = Identity (c)"])
def test_the_length_is_what_onnxruntime_gives(body):
    for limit, starts in product(('""', "three", "length") if body in COUNTED else ("three", "length"), ("any", "yes")):
        text = looping(body, limit, starts)
        session = onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString())
        formula = str(length_in(text))
        for size in range(7):
            (rows,) = session.run(None, {"x": np.ones((size, 2), np.float32), "flag": np.array(True)})
            assert (eval(formula, {"T": size}), length_in(text, T=size)) == (len(rows), len(rows)), (text, formula)


@pytest.mark.parametrize(
    "text", [*map(looping, UNCOUNTED), looping(KERAS, starts="flag"), looping(KERAS, "three", starts='""')]
)
def test_a_count_that_is_not_certain_gets_a_name_of_its_own(text):
    assert length_in(text) == "n_last"
