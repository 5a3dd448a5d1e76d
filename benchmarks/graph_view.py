"""`onnx/graph` over the protocol, against one pass of onnx: `python -m benchmarks.graph_view [NODES]`."""

import random
import statistics
import sys
import time

from benchmarks.editor import Editor
from benchmarks.synthetic import attention_stack, onnx_pass, report, seconds
from onnx_lsp.syntax.text import Span


def main(nodes: int) -> None:
    text, chance = attention_stack(nodes), random.Random(0)
    baseline = seconds(lambda: onnx_pass(text))
    print(f"{nodes:,} nodes; onnx's pass takes {baseline * 1e3:.0f} ms")
    with Editor() as editor:

        def draw(line: int) -> float:
            params = {"textDocument": {"uri": editor.uri}, "position": {"line": line, "character": 5}}
            start = time.perf_counter()
            if not editor.request("onnx/graph", params)["focus"]:
                raise RuntimeError("no node at the cursor")
            return time.perf_counter() - start

        editor.open("untitled:large", text)
        after_edits, after_moves = [], []
        for layer in chance.sample(range(nodes // 16 - 1), 11):
            offset = editor.source.text.index(f"[mix_{layer}]") + 1
            editor.edit(Span(offset, offset), "re")
            after_edits.append(draw(editor.source.line_of(offset)))
            after_moves.append(draw(editor.source.line_of(offset) - 1))
        report("after an edit, median", statistics.median(after_edits) / baseline, 0.25)
        report("after a move of the cursor, median", statistics.median(after_moves) / baseline, 0.1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
