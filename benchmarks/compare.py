"""Comparing two large graphs, against checking both: `python -m benchmarks.compare [NODES]`. In CPU time."""

import gc
import random
import sys
import time

import onnx

import onnx_lsp
from benchmarks.synthetic import attention_stack, report
from tests.random_models import scrambled


def timed(work):
    """The result, and the CPU time of the fastest of three passes."""
    times = []
    for _ in range(3):
        result = None
        gc.collect()
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def parallel_branches(nodes: int) -> str:
    """Nothing tells one branch from another, so every pair is found by search."""
    count = nodes // 4
    lines = (f"a{n} = Relu (x) b{n} = Tanh (a{n}) c{n} = Tanh (a{n}) d{n} = Add (b{n}, c{n})" for n in range(count))
    total = f"y = Sum ({', '.join(f'd{n}' for n in range(count))})"
    return "\n".join(['<ir_version: 10, opset_import: ["" : 21]> g (float[2] x) => (float[2] y) {', *lines, total, "}"])


def main(nodes: int) -> None:
    gc.set_threshold(200_000, 50, 100)  # as the command line does
    onnx_lsp.check(attention_stack(16))
    for name, reference, operator in (
        ("attention layers", attention_stack(nodes), "Gelu"),
        ("identical branches", parallel_branches(nodes), "Relu"),
    ):
        model = scrambled(onnx.parser.parse_model(reference), 0)
        copy = onnx.printer.to_text(model)
        for node in random.Random(0).sample([node for node in model.graph.node if node.op_type == operator], 5):
            node.op_type = "Erf"
        _, baseline = timed(lambda copy=copy, reference=reference: (onnx_lsp.check(copy), onnx_lsp.check(reference)))
        for case, text, edits in (("scrambled", copy, 0), ("five edits", onnx.printer.to_text(model), 5)):
            result, spent = timed(lambda text=text, reference=reference: onnx_lsp.compare(text, reference))
            assert (result.isomorphic, len(result.differences)) == (not edits, edits), result
            report(f"{nodes:,} nodes, {name}, {case}", spent / baseline, 3, f"{spent:.1f} s against {baseline:.1f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
