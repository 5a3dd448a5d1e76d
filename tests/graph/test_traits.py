"""All parts read one table of operators, so they agree with each other."""

import onnx
import pytest

import onnx_lsp
from onnx_lsp.graph import traits
from onnx_lsp.text.spec import schemas
from tests.support import HEADER

SETS = {name: value for name, value in vars(traits).items() if name.isupper() and isinstance(value, frozenset)}


@pytest.mark.parametrize("trait", SETS)
def test_a_trait_names_only_operators_that_exist(trait):
    assert [name for name in SETS[trait] if not schemas.history(*name.rpartition(".")[::2])] == []


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 24, reason="this onnx lacks the opset")
@pytest.mark.parametrize(("element", "is_same"), [(onnx.TensorProto.FLOAT8E5M2FNUZ, False), (10, True)])
def test_compare_and_opset_agree_on_a_cast_to_float8(element, is_same):
    graph = f"g (float[2] x) => (float[2] y) {{ c = Cast <to = {element}> (x) y = Cast <to = 1> (c) }}"
    old, new = (f'<ir_version: 11, opset_import: ["" : {opset}]> {graph}' for opset in (23, 24))
    assert onnx_lsp.compare(old, new).isomorphic == is_same
    try:
        is_kept = onnx_lsp.edit(old, opset=24, verify=False).text == new.replace("ir_version: 11", "ir_version: 12")
    except onnx_lsp.OnnxLspError:
        is_kept = False
    assert is_kept == is_same


@pytest.mark.parametrize(("operands", "draws"), [("x", False), ("x, ratio", False), ("x, ratio, training", True)])
def test_a_dropout_is_random_for_all_passes_or_for_none(operands, draws):
    signature = "g (float[1,8] x, bool training) => (float[1,8] y) <float ratio = {0.5}>"
    twice = f"{HEADER}{signature} {{ a = Dropout ({operands}) b = Dropout ({operands}) y = Sub (a, b) }}"
    once = f"{HEADER}{signature} {{ a = Dropout ({operands}) y = Sub (a, a) }}"
    assert onnx_lsp.edit(twice, simplify=True, verify=False).text.count("Dropout") == 2 * draws
    assert ("Dropout" in onnx_lsp.edit(once, simplify=True, verify=False).text) == draws
    runs = [onnx_lsp.run(twice, {"x": [[1.0] * 8], "training": True}).outputs["y"] for _ in range(2)]
    assert (runs[0].any(), runs[0].tolist()) == (draws, runs[1].tolist())


@pytest.mark.parametrize(
    ("nodes", "folds"),
    [
        ("axes = Reshape (one, flat)", True),
        ("c = CumSum (flat, zero) axes = Neg (c)", True),
        ("f = Cast <to = 1> (flat) e = Erf (f) r = Round (e) axes = Cast <to = 7> (r)", True),
        ("f = RandomUniform <shape = [1]> () axes = Cast <to = 7> (f)", False),
        ("f = DequantizeLinear (code, scale) axes = Cast <to = 7> (f)", False),
    ],
)
def test_a_target_advises_simplifying_just_where_that_folds(nodes, folds):
    constants = "int64 zero = {0}, int64 one = {1}, int64[1] flat = {-1}, int8[1] code = {1}, float scale = {1}"
    text = f"{HEADER}g (float[2,3] x) => (float[?,?] y) <{constants}> {{ {nodes} y = ReduceSum (x, axes) }}"

    def about_the_axes(model):
        return [found.message for found in onnx_lsp.check(model, target="tensorrt") if "`axes`" in found.message]

    (message,) = about_the_axes(text)
    assert ("--simplify" in message) == folds
    assert (about_the_axes(onnx_lsp.edit(text, simplify=True, verify=False).text) == []) == folds
