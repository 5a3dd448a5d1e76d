"""The memory and time of a numeric comparison, against running both models.

`python -m benchmarks.numbers` measures memory, and `python -m benchmarks.numbers MODEL REFERENCE` times the ranking.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import psutil

import onnx_lsp
from benchmarks.synthetic import report, seconds

# Both models are loaded, as in a script that compares them. With "all", every value is an output too.
BASELINE = """
import sys, numpy as np, onnxruntime as ort
*paths, rows, width, mode = sys.argv[1:]
if mode == "all":
    import onnx
    for index, path in enumerate(paths):
        model = onnx.load(path, load_external_data=False)
        model.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in model.graph.node[:-1])
        onnx.save(model, path + ".all")
        paths[index] += ".all"
x = np.random.default_rng(0).standard_normal((int(rows), int(width)), np.float32)
sessions = [ort.InferenceSession(path, providers=["CPUExecutionProvider"]) for path in paths]
results = [session.run(None, {"x0": x}) for session in sessions]
"""
BOTH = """
import numpy, onnxruntime
for path in {paths!r}:
    onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, dict(numpy.load({sample!r})))
"""
# Layers, width and rows.
CASES = {"large values": (12, 128, 40_000), "large weights": (12, 1024, 64)}


def write_model(path: Path, layers: int, width: int, epsilon: float) -> None:
    nodes = "".join(
        f"n{i} = LayerNormalization <epsilon = {epsilon if i == layers // 2 else 1e-5}> (x{i}, scale)\n"
        f"u{i} = MatMul (n{i}, up{i})\ng{i} = Relu (u{i})\nd{i} = MatMul (g{i}, down{i})\nx{i + 1} = Add (x{i}, d{i})\n"
        for i in range(layers)
    )
    signature = f"g (float[rows,{width}] x0) => (float[rows,{width}] x{layers})"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {signature} {{ {nodes} }}')
    random, weights = np.random.default_rng(0), {"scale": np.ones(width, np.float32)}
    for i in range(layers):
        for name, shape in ((f"up{i}", (width, 4 * width)), (f"down{i}", (4 * width, width))):
            weights[name] = random.standard_normal(shape, np.float32) / shape[0] ** 0.5
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")


def measure(*arguments: object, status: int = 0) -> tuple[float, float]:
    """Of three passes, the fastest."""
    return min((one_pass(arguments, status) for _ in range(3)), key=lambda result: result[1])


def one_pass(arguments: tuple[object, ...], status: int) -> tuple[float, float]:
    """The peak of the resident megabytes of a process and its children together, and their CPU seconds."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    peak, used, root = 0, {}, psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [root, *root.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            used |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        time.sleep(0.005)
    assert process.returncode == status, process.communicate()[0].decode()
    return peak / 1e6, sum(used.values())


def main() -> None:
    for name, (layers, width, rows) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            model, reference = Path(folder, "model.onnx"), Path(folder, "reference.onnx")
            write_model(model, layers, width, 0.1)
            write_model(reference, layers, width, 1e-5)
            plain, plain_seconds = measure("-c", BASELINE, model, reference, rows, width, "outputs")
            kept, _ = one_pass(("-c", BASELINE, model, reference, rows, width, "all"), 0)
            command = ("-m", "onnx_lsp", "run", model, "--reference", reference, "--dim", f"rows={rows}")
            ours, our_seconds = measure(*command, status=1)
        print(f"{name}: running both takes {plain:.0f} MB, and {kept:.0f} MB with every value as an output")
        report("peak memory over running both", ours / plain, 1.5, f"{ours:.0f} MB")
        print(f"CPU time over running both: {our_seconds / plain_seconds:.1f}x ({our_seconds:.1f} s)")


def time_the_ranking(model: str, reference: str) -> None:
    """In one process that has made its imports, and as commands."""
    result = onnx_lsp.run(model, reference=reference)
    assert result.suspects
    with tempfile.TemporaryDirectory() as folder:
        np.savez(sample := Path(folder, "sample.npz"), **result.inputs)
        script = BOTH.format(paths=[model, reference], sample=str(sample))
        command = [sys.executable, "-m", "onnx_lsp", "run", model, "--reference", reference]
        cases = {
            "in Python": (lambda: onnx_lsp.run(model, reference=reference), lambda: exec(script)),
            "as commands": (
                lambda: subprocess.run(command, capture_output=True),
                lambda: subprocess.run([sys.executable, "-c", script], check=True),
            ),
        }
        for name, (ranking, both) in cases.items():
            ours, plain = seconds(ranking, 5), seconds(both, 5)
            report(f"ranking over loading and running both, {name}", ours / plain, 10, f"{ours:.2f} s, {plain:.2f} s")


if __name__ == "__main__":
    time_the_ranking(*sys.argv[1:]) if sys.argv[1:] else main()
