"""Opening exported networks, against the two other symbolic tools: `python -m benchmarks.networks MODEL.onnxtxt…`.

Needs `onnxruntime`, `sympy` and `onnx-shape-inference`. Their time is for inference alone, on a model already loaded.
"""

import contextlib
import io
import statistics
import sys
import time
from pathlib import Path

import onnx
import onnx_ir
from onnx_shape_inference import infer_symbolic_shapes
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

from benchmarks.editor import Editor, has
from benchmarks.synthetic import report, seconds


def their_times(text: str) -> dict[str, float]:
    tools = {
        "onnxruntime": (lambda model: model, lambda model: SymbolicShapeInference.infer_shapes(model, auto_merge=True)),
        "onnx-shape-inference": (onnx_ir.from_proto, infer_symbolic_shapes),
    }
    times = {}
    for name, (load, infer) in tools.items():
        models = [load(onnx.parser.parse_model(text)) for _ in range(5)]
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                times[name] = seconds(lambda models=models, infer=infer: infer(models.pop()), 5)
        except Exception as error:
            print(f"      {name} fails: {str(error)[:80]!r}")
    return times


def main(paths: list[Path]) -> None:
    with Editor() as editor:
        for path in paths:
            text = path.read_text("utf-8")
            times = their_times(text)
            # A fault in a new last node shows that the analysis got there.
            marked = "   marker = Neg ()\n}".join(text.rsplit("}", 1))
            opens = []
            for number in range(5):
                time.sleep(0.2)  # as between a person's opens; the server tidies up after each
                opens.append(editor.open(f"untitled:{path.stem}-{number}", marked, has("wrong-arity")))
            if times:
                faster = min(times, key=times.get)
                detail = f"first open {opens[0] / times[faster]:.2f}; {faster} takes {times[faster] * 1e3:.0f} ms"
                report(f"open {path.stem}", statistics.median(opens) / times[faster], 0.5, detail)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
