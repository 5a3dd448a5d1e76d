"""Holds the inferred shape of each value of a model against onnxruntime."""

import numpy as np
import onnx
import onnxruntime

import onnx_lsp

_TYPES = {"tensor(int64)": np.int64, "tensor(float)": np.float32, "tensor(float16)": np.float16}


def _undeclared(path):
    """With every value as an output, of no declared type."""
    model = onnx.load(path)
    del model.graph.output[:], model.graph.value_info[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for node in model.graph.node for n in node.output if n)
    return model


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(_undeclared(path).SerializeToString(), options, ["CPUExecutionProvider"])


def real_shapes(session, sizes):
    feeds = {
        given.name: np.ones([sizes.get(size, size) for size in given.shape], _TYPES[given.type])
        for given in session.get_inputs()
    }
    results = session.run(None, feeds)
    return {output.name: result.shape for output, result in zip(session.get_outputs(), results, strict=True)}


def assert_exact(path, runs):
    """No declared type helps."""
    model = _undeclared(path)
    del model.graph.output[:]
    shapes, session = onnx_lsp.infer_shapes(model), session_of(path)
    for sizes in runs:
        real = real_shapes(session, sizes)
        assert {name: tuple(eval(str(size), dict(sizes)) for size in shapes.shape(name)) for name in real} == real
