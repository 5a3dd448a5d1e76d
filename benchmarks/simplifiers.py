"""`--simplify` beside other tools, as whole commands: `python -m benchmarks.simplifiers MODEL.onnx…`.

Needs `onnxsim`, `onnxslim` and `onnxscript`, here or in the Python that `PEERS_PYTHON` names.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import onnx

from benchmarks.synthetic import seconds

PEERS = {
    "onnxsim": "onnxsim.simplify(model)[0]",
    "onnxslim": "onnxslim.slim(model)",
    "onnxscript.optimizer": "onnxscript.optimizer.optimize(model)",
}
SCRIPT = "import sys, onnx, {module}; model = onnx.load(sys.argv[1]); onnx.save({call}, sys.argv[2])"


def node_count(path: Path) -> int:
    return sum(node.op_type != "Constant" for node in onnx.load(path, load_external_data=False).graph.node)


def main(source: Path, target: Path) -> None:
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    commands = {
        name: [python, "-c", SCRIPT.format(module=name, call=call), source, target] for name, call in PEERS.items()
    }
    commands["onnx-lsp"] = [sys.executable, "-m", "onnx_lsp", "edit", source, "--simplify", "--no-verify", "-o", target]
    print(f"{source.name}: {node_count(source):,} nodes")
    for name, command in commands.items():
        used = seconds(partial(subprocess.run, command, capture_output=True, check=True), 3)
        print(f"  {name:<22} {node_count(target):6,} nodes {used:6.1f} s", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for given in sys.argv[1:]:
            main(Path(given), Path(scratch, "simplified.onnx"))
