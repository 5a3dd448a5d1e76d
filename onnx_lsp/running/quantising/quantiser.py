"""The task that has onnxruntime's quantiser rewrite one layer, and times the layer before and after."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from onnx_lsp.passes.steps.int8.bench import Quantised, Way
from onnx_lsp.running.runtimes.tasks import Engine, Note, Progress, Whole
from onnx_lsp.running.runtimes.timing import Race

_ENOUGH_SECONDS = 0.03


@dataclass
class Quantise:
    engine: Engine
    layer: bytes
    way: Way
    ranges: Mapping[str, tuple[float, float]]

    def run(self, note: Note) -> Quantised | None:
        note(Progress(""))
        logging.disable(logging.WARNING)  # it asks for a preparation that has been made
        layer = onnx.ModelProto.FromString(self.layer)
        feeds = {each.name: self._made_up(each) for each in layer.graph.input}
        try:
            result = _dynamic(layer) if self.way == "dynamic" else _static(layer, self.ranges, self.way == "symmetric")
            models = [Whole(self.engine, each, None, False) for each in (self.layer, result.SerializeToString())]
            before, after = Race(models, [[feeds], [feeds]], _ENOUGH_SECONDS).run(note)
        except Exception:  # the layer then computes in float
            return None
        is_changed = any(each.data_type == onnx.TensorProto.INT8 for each in result.graph.initializer)
        return Quantised(result.graph, self.way, (before, after)) if is_changed else None

    def _made_up(self, declared: onnx.ValueInfoProto) -> np.ndarray:
        tensor, (low, high) = declared.type.tensor_type, self.ranges[declared.name]
        shape, dtype = (
            [each.dim_value for each in tensor.shape.dim],
            onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type),
        )
        return np.random.default_rng(0).uniform(low if dtype.kind == "f" else high, high, shape).astype(dtype)


def _dynamic(layer: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        quantize_dynamic(layer, path := Path(folder, "layer.onnx"), per_channel=True)
        return onnx.load(path)


def _static(layer: onnx.ModelProto, ranges: Mapping[str, tuple[float, float]], is_symmetric: bool) -> onnx.ModelProto:
    """This is `quantize_static` without its calibration, since the ranges are known."""
    from onnxruntime.quantization import QDQQuantizer, QuantType
    from onnxruntime.quantization.calibrate import TensorData

    quantiser = QDQQuantizer(
        onnx.shape_inference.infer_shapes(layer),
        per_channel=True,
        reduce_range=False,
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QInt8 if is_symmetric else QuantType.QUInt8,
        tensors_range={
            name: TensorData(lowest=np.array(low, np.float32), highest=np.array(high, np.float32))
            for name, (low, high) in ranges.items()
        },
        nodes_to_quantize=[],
        nodes_to_exclude=[],
        op_types_to_quantize=[node.op_type for node in layer.graph.node],
        # The runtimes that need a zero point of 0, such as TensorRT, take a bias only in float.
        extra_options={"ActivationSymmetric": is_symmetric, "QuantizeBias": not is_symmetric},
    )
    quantiser.quantize_model()
    quantiser.model.topological_sort()
    result: onnx.ModelProto = quantiser.model.model
    return result
