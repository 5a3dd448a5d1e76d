"""Binary models against the same models as text: `python -m benchmarks.formats [MODEL.onnx…]`."""

import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import onnx

import onnx_lsp
from benchmarks.synthetic import attention_stack, report, seconds
from onnx_lsp.files.workspace.documents import read_document
from onnx_lsp.files.workspace.saving import save_document

_WEIGHT_BYTES = 512 << 20


def _checking(folder: Path) -> None:
    text = attention_stack(20_000)
    model = onnx.parser.parse_model(text)
    onnx.save(model, folder / "plain.onnx")
    for index, node in enumerate(model.graph.node):  # as PyTorch's exporter does
        node.metadata_props.add(key="namespace", value=f"Model/layers.{index}: Block/attention: Attention")
        node.metadata_props.add(key="stack_trace", value='File "model.py", line 3, in forward\n' * 6)
    onnx.save(model, folder / "metadata.onnx")
    for path in (folder / "plain.onnx", folder / "metadata.onnx", *map(Path, sys.argv[1:])):
        save_document(read_document(path), own_text := folder / f"{path.stem}.onnxtxt")
        binary, text = (seconds(partial(onnx_lsp.check, each), 5, clock=time.process_time) for each in (path, own_text))
        report(f"checking {path.name}, over its text", binary / text, 2, f"{binary:.2f} s")


def _memory(folder: Path) -> None:
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]> g () => (uint8[?] w) {}')
    model.graph.initializer.add(name="w", data_type=2, dims=[_WEIGHT_BYTES], raw_data=bytes(_WEIGHT_BYTES))
    onnx.save(model, folder / "heavy.onnx")
    tracemalloc.start()
    save_document(read_document(folder / "heavy.onnx"), folder / "heavy.onnxtxt")
    save_document(read_document(folder / "heavy.onnxtxt"), folder / "back.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    report("Python's memory for text and back, over the weights", peak / _WEIGHT_BYTES, 0.1, f"{peak >> 20} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _checking(Path(scratch))
        _memory(Path(scratch))
