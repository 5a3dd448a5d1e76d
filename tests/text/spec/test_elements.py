"""Our conversions of tensors, which must not depend on the version of onnx."""

import numpy as np
import onnx
import pytest

from onnx_lsp.text.spec import elements, tensor_data, tensors
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from tests.support import analysis

NUMBERS = sorted(ELEMENT_TYPES.keys() - {"undefined", "string"})


@pytest.mark.skipif(onnx.IR_VERSION < 14, reason="the oracle must know every type")
@pytest.mark.parametrize("element", NUMBERS)
def test_as_onnx_converts_them(element):
    chance = np.random.default_rng(0)
    for dims in ((), (0,), (1,), (2,), (3,), (4,), (3, 3), (2, 5)):
        raw = chance.integers(0, 2 if element == "bool" else 256, tensors.byte_size(element, int(np.prod(dims))), "u1")
        stored = onnx.TensorProto(data_type=ELEMENT_TYPES[element], dims=dims, raw_data=raw.tobytes())
        ours, theirs = tensor_data.array_of(stored), onnx.numpy_helper.to_array(stored)
        assert (ours.dtype, ours.shape, ours.tobytes()) == (theirs.dtype, theirs.shape, theirs.tobytes())
        assert tensor_data.tensor_of(theirs.T, "t") == onnx.numpy_helper.from_array(theirs.T, "t")
        typed = onnx.TensorProto(data_type=stored.data_type, dims=dims)
        numbers = tensor_data.numbers_of_raw(stored.raw_data, element, ours.size)
        getattr(typed, tensor_data.typed_field(element)).extend(numbers.tolist())
        assert tensor_data.array_of(typed).tobytes() == onnx.numpy_helper.to_array(typed).tobytes()


@pytest.mark.parametrize(
    ("literal", "values"),
    [
        ("bfloat16[2] w = {16256, 49152}", [1, -2]),
        ("float8e4m3fn[2] w = {56, 192}", [1, -2]),
        ("float8e8m0[2] w = {127, 129}", [1, 4]),
        ("int4[3] w = {225, 7}", [1, -2, 7]),
        ("int2[3] w = {57}", [1, -2, -1]),
        ("float6e2m3[2] w = {8, 48}", [1, -2]),
    ],
)
def test_values_of_types_that_numpy_lacks(literal, values):
    (declaration,) = analysis(f"g () => () <{literal}> {{}}").tree.main.values
    array = tensors.tensor_to_array(declaration.tensor, None)
    assert (elements.element_of(array), array.astype(np.float32).tolist()) == (literal.partition("[")[0], values)
    assert tensor_data.array_of(tensor_data.tensor_of(array)).tobytes() == array.tobytes()
