"""`reduce` beside `polygraphy debug reduce`: `python -m benchmarks.reducers MODEL.onnx SAMPLE.npz`.

Both get a pretended runtime that fails wherever one operator feeds another. The pair is the middle one of the model's
pairs, in their order by name. It needs `polygraphy` and `onnx-graphsurgeon`.
"""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (each for node in graph.node for each in node.attribute if each.HasField("g")):
        yield from graphs_in(attribute.g)


def pairs_in(path: Path | str) -> set[tuple[str, str]]:
    pairs = set()
    for graph in graphs_in(onnx.load(path).graph):
        nodes = [node for node in graph.node if node.op_type not in ("Constant", "Identity", "If", "Loop")]
        makers = {name: node.op_type for node in nodes for name in node.output if name}
        pairs |= {(makers[name], node.op_type) for node in nodes for name in node.input if name in makers}
    return pairs


def main(source: Path, sample: Path, folder: Path) -> None:
    from polygraphy.json import save_json

    pairs = sorted(pairs_in(source))
    pair, calls, result = pairs[len(pairs) // 2], folder / "calls", folder / "small.onnx"
    runtime = [sys.executable, "-P", str(Path(__file__).resolve()), *pair, str(calls)]
    save_json([feeds := dict(np.load(sample))], str(folder / "sample.json"))
    shapes = [f"{name}:{list(value.shape)}".replace(" ", "") for name, value in feeds.items()]
    ours = [sys.executable, "-m", "onnx_lsp", "reduce", source, "--sample", sample]
    theirs = [Path(sys.executable).with_name("polygraphy"), "debug", "reduce", source, "--load-inputs", "sample.json"]
    for name, command in {
        "reduce": [*ours, "-o", result, "--fails", shlex.join(runtime) + " {}"],
        "polygraphy": [
            *theirs,
            "--model-input-shapes",
            *shapes,
            "-o",
            result,
            "--check",
            *runtime,
            "polygraphy_debug.onnx",
        ],
    }.items():
        calls.write_text("")
        result.unlink(missing_ok=True)
        subprocess.run(command, cwd=folder, capture_output=True, check=False)
        outcome = "no result"
        if result.exists():
            count = sum(n.op_type != "Constant" for each in graphs_in(onnx.load(result).graph) for n in each.node)
            lost = "" if pair in pairs_in(result) else ", without the fault"
            outcome = f"{count} nodes, {result.stat().st_size:,} bytes, {calls.stat().st_size} tests{lost}"
        print(f"{source.name}, {' into '.join(pair)}, {name}: {outcome}", flush=True)


if __name__ == "__main__" and len(sys.argv) == 3:
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), Path(scratch))
elif __name__ == "__main__":
    first, second, log, candidate = sys.argv[1:]
    with Path(log).open("a") as file:
        file.write(".")
    sys.exit("cannot fuse these two" if (first, second) in pairs_in(candidate) else 0)
