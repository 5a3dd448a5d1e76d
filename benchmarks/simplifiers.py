"""`--simplify` beside other tools, as whole commands: `python -m benchmarks.simplifiers MODEL.onnx…`.

Needs `onnxsim`, `onnxslim` and `onnxscript`, here or in the Python that `PEERS_PYTHON` names.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from timeit import timeit

import onnx
import onnxruntime

import onnx_lsp
from benchmarks.synthetic import seconds

PEERS = {
    "onnxsim": "onnxsim.simplify(model)[0]",
    "onnxslim": "onnxslim.slim(model)",
    "onnxscript.optimizer": "onnxscript.optimizer.optimize(model)",
}
SCRIPT = "import sys, onnx, {module}; model = onnx.load(sys.argv[1]); onnx.save({call}, sys.argv[2])"


def node_count(path: Path) -> int:
    return nodes_in(onnx.load(path, load_external_data=False).graph)


def nodes_in(graph: onnx.GraphProto) -> int:
    """Counts the nodes of bodies too, and no constants."""
    bodies = (each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    return sum(node.op_type != "Constant" for node in graph.node) + sum(map(nodes_in, bodies))


def main(source: Path, target: Path) -> None:
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    commands = {
        name: [python, "-c", SCRIPT.format(module=name, call=call), source, target] for name, call in PEERS.items()
    }
    commands["onnx-lsp"] = [sys.executable, "-m", "onnx_lsp", "edit", source, "--simplify", "--no-verify", "-o", target]
    print(f"{source.name}: {node_count(source):,} nodes")
    for name, command in commands.items():
        used = seconds(partial(subprocess.run, command, capture_output=True, check=True), 3)
        print(f"  {name:<22} {node_count(target):6,} nodes {used:6.2f} s", flush=True)
    print(f"  our result runs in {run_time_ratio(source, target):.2f} of the time", flush=True)


def run_time_ratio(source: Path, target: Path) -> float:
    """Compares the fastest of many runs in a default session, taken in turns, on a made-up sample."""
    feeds, options = dict(onnx_lsp.run(source).inputs), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    runs = [partial(onnxruntime.InferenceSession(path, options).run, None, feeds) for path in (source, target)]
    before, after = map(min, zip(*([timeit(run, number=1) for run in runs] for _ in range(40)), strict=True))
    return after / before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for given in sys.argv[1:]:
            main(Path(given), Path(scratch, "simplified.onnx"))
