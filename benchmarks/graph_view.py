"""The graph view's requests, against one pass of onnx: `python -m benchmarks.graph_view [NODES]`."""

import random
import statistics
import sys
import time

from benchmarks.editor import Editor
from benchmarks.synthetic import attention_stack, onnx_pass, report, seconds
from onnx_lsp.text.syntax.text import Span


def main(nodes: int) -> None:
    text, chance = attention_stack(nodes), random.Random(0)
    baseline = seconds(lambda: onnx_pass(text))
    print(f"{nodes:,} nodes; onnx's pass takes {baseline * 1e3:.0f} ms")
    with Editor() as editor:

        def timed(method: str, line: int, **params: object) -> float:
            params |= {"textDocument": {"uri": editor.uri}, "position": {"line": line, "character": 5}}
            start = time.perf_counter()
            if not editor.request(method, params):
                raise RuntimeError(f"no answer to {method}")
            return time.perf_counter() - start

        editor.open("untitled:large", text)
        layers = chance.sample(range(nodes // 16 - 1), 11)
        lines = [editor.source.line_of(text.index(f"[mix_{layer}]")) for layer in layers]
        times = {
            ("the first view", 1.5): [timed("onnx/overview", 0)],
            ("opening the blocks around a distant node", 0.1): [
                timed("onnx/overview", line, open=[], follow=True) for line in lines
            ],
            ("a search", 0.25): [timed("onnx/searchGraph", 0, query=f"mix_{layer}") for layer in layers],
            ("the view after an edit", 1.5): (after_edits := []),
        }
        for line in lines[:5]:
            offset = editor.source.text.index("[", editor.source.line_span(line).start) + 1
            editor.edit(Span(offset, offset), "re")
            after_edits.append(timed("onnx/overview", line, open=[], follow=True))
        for (work, target), each in times.items():
            median = statistics.median(each)
            report(work, median / baseline, target, f"{median * 1e3:.0f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
