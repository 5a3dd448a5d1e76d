"""The process in which onnxruntime is asked whether it loads a model. See `rules/target.py`."""

from __future__ import annotations

from collections.abc import Callable

from onnx_lsp import processes


def refusal(model: bytes, note: Callable[[None], None]) -> str:
    import onnxruntime

    note(None)
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:
        return str(error)
    return ""


if __name__ == "__main__":
    processes.serve(refusal)
