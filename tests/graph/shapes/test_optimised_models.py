"""What onnxruntime's optimiser and quantiser save has no errors, and exact shapes."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

import onnx_lsp
from tests.graph.shapes.whole_models import assert_exact

NETWORK = """
<ir_version: 10, opset_import: ["" : 21]>
g (float[batch,3,height,width] image) => (float[batch,10] y) {
  a = Conv <pads = [1, 1, 1, 1]> (image, first)
  b = Relu (a)
  c = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (b)
  d = Conv <group = 16, pads = [1, 1, 1, 1]> (c, depthwise)
  e = Add (c, d)
  f = AveragePool <kernel_shape = [2, 2]> (e)
  h = Conv (f, last)
  i = GlobalAveragePool (h)
  j = Flatten (i)
  y = Gemm (j, classes)
}
"""
WEIGHTS = {"first": (16, 3, 3, 3), "depthwise": (16, 1, 3, 3), "last": (32, 16, 1, 1), "classes": (32, 10)}
RUNS = [{"batch": 1, "height": 9, "width": 12}, {"batch": 3, "height": 16, "width": 7}]


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self._left = iter([{"image": np.random.default_rng(0).standard_normal((1, 3, 8, 8), np.float32)}])

    def get_next(self):
        return next(self._left, None)


@pytest.fixture
def network(tmp_path):
    model, random = onnx.parser.parse_model(NETWORK), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
    onnx.save(model, path := tmp_path / "network.onnx")
    return path


def optimised(path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(saved := path.with_name("optimised.onnx")), 4
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return saved


def domains_of(path):
    assert [finding.message for finding in onnx_lsp.check(path) if finding.severity in ("error", "warning")] == []
    assert_exact(path, RUNS)
    return {node.op_type: node.domain for node in onnx.load(path).graph.node}


def test_fused_or_in_blocks_of_channels(network):
    domains = domains_of(optimised(network))
    assert domains.get("Conv") == "com.microsoft.nchwc" or "FusedConv" in domains  # as the processor allows


def test_quantised_with_channels_last(network):
    quantised = network.with_name("quantised.onnx")
    kinds = {"quant_format": quantization.QuantFormat.QOperator, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(network, quantised, Images(), **kinds)
    assert domains_of(quantised)["QLinearAdd"] == "com.microsoft"
    assert domains_of(optimised(quantised))["QLinearConv"] == "com.microsoft"
