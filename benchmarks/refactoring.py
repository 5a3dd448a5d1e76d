"""The steps of `edit` at scale: `python -m benchmarks.refactoring [nodes|release|rewrites|weights]`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from benchmarks.earlier import ROOT, checked_out
from benchmarks.numbers import one_pass
from benchmarks.proof import cpu_seconds
from benchmarks.synthetic import attention_stack, report
from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.patterns import parse_pattern
from onnx_lsp.graph.rewriting.rules import Rule

STEPS = (
    ("--simplify",),
    ("--dynamic", "batch"),
    ("--replace", "y = Add (a, b)", "y = Sum (a, b)"),
    ("--float16",),
    ("--readable",),
)
_WIDTH, _LAYERS = 4096, 36  # 2.4 GB


def edit(source: Path, *words: str) -> tuple[float, float]:
    """The peak of its memory in MB, and its CPU seconds."""
    target = source.with_name("edited.onnx")
    measured = one_pass(("-m", "onnx_lsp", "edit", source, *words, "-o", target), 0)
    for written in source.parent.glob("edited.*"):
        written.unlink()
    return measured


def nodes(folder: Path) -> None:
    for count in (10_000, 100_000):
        text = attention_stack(count).replace("[batch,", "[1,")
        onnx.save(onnx.parser.parse_model(text), folder / f"{count}.onnx")
    for step in STEPS:
        (_, few), (peak, many) = (edit(folder / f"{n}.onnx", *step, "--no-verify") for n in (10_000, 100_000))
        report(f"{step[0]}: 100,000 nodes over 10,000", many / few, 12, f"{many:.0f} s, {peak:.0f} MB")


def release(folder: Path) -> None:
    model = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model(attention_stack(100_000).replace("[batch,", "[1,")), model)
    with checked_out() as earlier:
        for step in STEPS:
            words = ("edit", model, *step, "--no-verify", "-o", folder / "edited.onnx")
            old, new = (cpu_seconds(package, *words, passes=2)[0] for package in (earlier, ROOT))
            report(f"{step[0]} at 100,000 nodes, over e55a27e", new / old, 1 / 3, f"{new:.1f} s")


def rewrites(_: Path) -> None:
    """Times the driver alone, on a rule that makes a node and leaves two unused."""
    count = 50_000
    pairs = "\n".join(f"n{at} = Neg (x)\nv{at + 1} = Add (v{at}, n{at})" for at in range(count))
    text = f'<ir_version: 10, opset_import: ["" : 21]> g (float[2] x, float[2] v0) => (float[2] v{count}) {{ {pairs} }}'
    graph = Editor(analyze_document(Document(text)).model, None).main
    rule = Rule(parse_pattern("n = Neg (b)  y = Add (a, n)"), lambda match, new: new.Sub(match["a"], match["b"]), "")
    driver, start = Driver([rule]), time.process_time()
    driver.run(graph)
    milliseconds = 1000 * (time.process_time() - start) / driver.rewrites
    report("one rewrite, over 0.1 ms", milliseconds / 0.1, 1, f"{driver.rewrites:,} rewrites")


def weights(folder: Path) -> None:
    matrix = (np.random.default_rng(0).normal(size=(_WIDTH, _WIDTH)) / _WIDTH**0.5).astype(np.float32)
    layers = " ".join(
        f"m{n} = MatMul (x{n}, w{n}) i{n} = Identity (m{n}) t{n} = Tanh (i{n}) x{n + 1} = Add (t{n}, x{n})"
        for n in range(_LAYERS)
    )
    row, data = f"float[1,{_WIDTH}]", folder / "heavy.data"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> g ({row} x0) => ({row} x{_LAYERS}) {{ {layers} }}'
    )
    with data.open("wb") as file:
        for n in range(_LAYERS):
            tensor = model.graph.initializer.add(name=f"w{n}", data_type=1, dims=matrix.shape, data_location=1)
            entries = {"location": data.name, "offset": file.tell(), "length": matrix.nbytes}
            tensor.external_data.extend(onnx.StringStringEntryProto(key=k, value=str(v)) for k, v in entries.items())
            np.roll(matrix, n).tofile(file)
    onnx.save(model, folder / "heavy.onnx")
    megabytes = data.stat().st_size / 1e6
    for step in STEPS:
        for words, most in ((("--no-verify",), 0.1), ((), 1.5)):
            peak, used = edit(folder / "heavy.onnx", *step, *words)
            work = f"{' '.join((step[0], *words))}: memory over the weights"
            report(work, peak / megabytes, most, f"{peak:.0f} MB, {used:.0f} s")


if __name__ == "__main__":
    for part in (nodes, release, rewrites, weights):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
