"""The graph view: `python -m benchmarks.graph_view [NODES [requests|page]]`.

Requests are held against one pass of onnx, and the page against an earlier commit.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import onnx

from benchmarks.earlier import ROOT, checked_out
from benchmarks.editor import Editor
from benchmarks.proof import cpu_seconds
from benchmarks.synthetic import attention_stack, onnx_pass, report, seconds
from onnx_lsp.text.syntax.text import Span

# What is typed, and how far into the line of a layer's node.
EDITS = {"a changed node": ("re", 1), "a new node": ('extra_{0} = Neg ("/block.{0}/weights")\n   ', 0)}


def requests(nodes: int) -> None:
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
        }
        for work, (typed, column) in EDITS.items():
            after_edits = times[f"the view after {work}", 0.2] = []
            for layer in layers[:5]:
                offset = editor.source.text.index(f"[mix_{layer}]") + column
                editor.edit(Span(offset, offset), typed.format(layer))
                after_edits.append(timed("onnx/overview", editor.source.line_of(offset), open=[], follow=True))
            layers = layers[5:]
        times["finding the blocks anew, in a pause", 1.5] = [timed("onnx/overview", 0, open=[], exact=True)]
        for (work, target), each in times.items():
            median = statistics.median(each)
            report(work, median / baseline, target, f"{median * 1e3:.0f} ms")


def page(nodes: int) -> None:
    """Times the whole command, and the page alone, without the reading of the model and the figures of `info`."""
    with tempfile.TemporaryDirectory() as folder, checked_out() as earlier:
        model = Path(folder, "model.onnx")
        onnx.save(onnx.parser.parse_model(attention_stack(nodes)), model)
        words, page = ("info", model), ("--html", Path(folder, "page.html"))
        (old, old_info), (new, new_info) = (
            [cpu_seconds(package, *words, *more, passes=2)[0] for more in (page, ())] for package in (earlier, ROOT)
        )
        report("info --html, over e55a27e", new / old, 1 / 3, f"{new:.1f} s, and {old:.1f} s")
        added = new - new_info, old - old_info
        report("what --html adds, over e55a27e", added[0] / added[1], 1 / 3, "{:.1f} s, and {:.1f} s".format(*added))


if __name__ == "__main__":
    for part in (requests, page):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
