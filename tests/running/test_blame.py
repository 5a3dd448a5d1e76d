"""Which node is named for an error."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

import onnx_lsp
from tests.support import HEADER, cli

pytestmark = pytest.mark.usefixtures("in_process")
LAYERS, WIDTH = 5, 32


def encoder(**changes):
    """Masked attention in a few layers. A change is a function of the weight that it names."""
    nodes = "".join(
        f"[mix{i}] m{i} = MatMul (x{i}, w{i})\nt{i} = Transpose (m{i})\ns{i} = MatMul (x{i}, t{i})\n"
        f"c{i} = Mul (s{i}, scale)\nb{i} = Add (c{i}, bias)\np{i} = Softmax (b{i})\na{i} = MatMul (p{i}, m{i})\n"
        f"r{i} = Add (x{i}, a{i})\nx{i + 1} = LayerNormalization (r{i}, gain)\n"
        for i in range(LAYERS)
    )
    model = onnx.parser.parse_model(
        f"{HEADER.replace('21', '17')}g (float[6,{WIDTH}] x0) => (float[6,{WIDTH}] x{LAYERS})"
        " <float scale = {0.1}, float least = {-3.4e38}, float[6] hidden = {0, 0, 0, 0, 1, 1}>"
        f" {{ bias = Mul (hidden, least)\n{nodes}}}"
    )
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5 for i in range(LAYERS)}
    for name, array in {**weights, "gain": np.ones(WIDTH)}.items():
        array = changes.get(name, np.asarray)(array).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    return model


@pytest.fixture
def reference(tmp_path):
    onnx.save(encoder(), tmp_path / "float.onnx")
    return tmp_path / "float.onnx"


def in_float16(model):
    """Its nodes come out unsorted."""
    return convert_float_to_float16(model, keep_io_types=True)


def test_a_sound_float16_copy_has_a_small_error_and_its_mask_is_not_blamed(reference):
    result = onnx_lsp.run(in_float16(encoder()), reference=reference, force=True)
    assert result.errors["x5"].max_error < 0.02
    assert "bias" not in [result.first_difference.value, *(suspect.value for suspect in result.suspects)]
    assert onnx_lsp.run(in_float16(encoder()), reference=reference, min_snr=50, force=True).first_difference is None


@pytest.mark.parametrize("layer", range(LAYERS))
def test_a_transposed_weight_stands_out_from_float16_rounding(reference, layer):
    result = onnx_lsp.run(in_float16(encoder(**{f"w{layer}": np.transpose})), reference=reference, force=True)
    first = result.suspects[0]
    assert (first.reference_node, first.share > 0.99, result.first_difference.value) == (
        f"mix{layer}",
        True,
        f"m{layer}",
    )


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self._left = [{"x0": np.random.default_rng(n).standard_normal((6, WIDTH), np.float32)} for n in range(32)]

    def get_next(self):
        return self._left.pop() if self._left else None


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_the_weight_that_quantises_badly_is_first_and_codes_are_read_as_floats(tmp_path, form):
    def with_an_outlier(weight):
        weight[0, 0] = 40
        return weight

    def deaf_to_it(gain):
        gain[0] = 0
        return gain

    exact, coded = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    onnx.save(encoder(w2=with_an_outlier, gain=deaf_to_it), exact)
    mixes = {"nodes_to_quantize": [f"mix{i}" for i in range(LAYERS)]}
    if form == "dynamic":
        quantization.quantize_dynamic(exact, coded, **mixes)
    else:
        quantization.quantize_static(exact, coded, Calibration(), quantization.QuantFormat[form], **mixes)
    result = onnx_lsp.run(coded, reference=exact)
    assert (result.suspects[0].reference_node, result.suspects[0].operator) == ("mix2", "MatMul")
    assert result.first_difference.max_error < 1
    assert cli("run", coded, "--reference", exact).stdout.startswith("The numbers differ from the reference's: `x5` is")


def chain(first, second, damping):
    return (
        f"{HEADER}g (float[64] x) => (float[64] y)"
        f" <float k = {{{first}}}, float l = {{{second}}}, float d = {{{damping}}}> {{\n"
        "a = Mul (x, k)\nfaint = Mul (a, d)\nb = Add (x, faint)\nc = Mul (b, l)\ny = Neg (c)\n}"
    )


def test_what_counts_is_what_reaches_the_outputs(tmp_path):
    (tmp_path / "r.onnxtxt").write_text(chain(1, 1, 0.01))
    suspects = onnx_lsp.run(chain(2, 1.05, 0.01), reference=tmp_path / "r.onnxtxt").suspects
    assert [(suspect.value, suspect.line) for suspect in suspects] == [("c", 6), ("a", 3)]
    assert [suspect.added_error for suspect in suspects] == pytest.approx([0.05, 0.01], 0.02)


def test_a_value_inside_a_function_is_blamed_with_its_call(tmp_path):
    def text(second):
        return (
            '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>\ng (float[64] x) => (float[64] y) {\n'
            f"h = my.Step <leak = 0.1> (x)\ny = my.Step <leak = {second}> (h)\n}}\n"
            '<domain: "my", opset_import: ["" : 21]>\nStep <leak> (u) => (w) {\n'
            "n = Neg (u)\nv = LeakyRelu <alpha: float = @leak> (n)\nw = Sin (v)\n}"
        )

    (tmp_path / "r.onnxtxt").write_text(text(0.1))
    result = onnx_lsp.run(text(0.3), reference=tmp_path / "r.onnxtxt")
    assert [(suspect.value, suspect.line, suspect.call) for suspect in result.suspects] == [("v", 9, "y")]
    assert result.first_difference.line == 9


def test_a_node_that_the_reference_has_fused_is_blamed_and_not_its_reader(tmp_path):
    head = HEADER + "g (float[64] x) => (float[64] y) <float k = {2}, float l = {3.5}, float both = {6}> {\n"
    (tmp_path / "r.onnxtxt").write_text(head + "fused = Mul (x, both) s = Add (fused, x) y = Tanh (s) }")
    text = head + "a = Mul (x, k)\nb = Mul (a, l)\ns = Add (b, x)\ny = Tanh (s) }"
    assert [s.value for s in onnx_lsp.run(text, reference=tmp_path / "r.onnxtxt").suspects] == ["b"]


def test_a_bad_scale_is_laid_at_the_node_whose_result_it_quantises(tmp_path):
    head = HEADER + "g (float[64] x) => (float[64] y) <float s = {0.001}, int8 z = {0}> { a = Sin (x) "
    (tmp_path / "r.onnxtxt").write_text(head + "y = Add (a, x) }")
    text = head + "q = QuantizeLinear (a, s, z) d = DequantizeLinear (q, s, z) y = Add (d, x) }"
    assert [s.operator for s in onnx_lsp.run(text, reference=tmp_path / "r.onnxtxt").suspects] == ["Sin"]
