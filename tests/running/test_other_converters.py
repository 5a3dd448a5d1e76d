"""Made-up samples for what Keras and scikit-learn convert to."""

import pytest

import onnx_lsp
from tests.support import HEADER

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.mark.parametrize(
    "index",
    [
        "f = Cast <to = 6> (below) k = Mul (f, rows) i = Add (ids, k)",
        "a = Add (ids, rows) i = Where (below, a, ids)",
        "a = Add (ids, rows) above = Not (below) f = Cast <to = 6> (below) g = Cast <to = 6> (above)"
        " p = Mul (ids, g) q = Mul (f, a) i = Add (q, p)",
    ],
)
def test_an_index_that_may_count_from_the_end_takes_all_rows(index):
    weights = "float[5] w = {1, 2, 3, 4, 5}, int32 zero = {0}, int32 rows = {5}"
    nodes = f"below = Less (ids, zero) {index} y = Gather (w, i)"
    text = f"{HEADER}g (int32[64] ids) => (float[64] y) <{weights}> {{ {nodes} }}"
    assert set(onnx_lsp.run(text).inputs["ids"].tolist()) == set(range(5))


def test_an_encoder_gets_its_own_categories():
    text = (
        '<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 1]> g (string[16] x) => (float[16,2] y)'
        ' { y = ai.onnx.ml.OneHotEncoder <cats_strings = ["u", "v"], zeros = 0> (x) }'
    )
    assert set(onnx_lsp.run(text).inputs["x"].tolist()) == {"u", "v"}
