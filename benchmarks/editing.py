"""Opening, editing and hovering over the protocol, against one pass of onnx: `python -m benchmarks.editing [NODES]`."""

import random
import statistics
import sys
import time

from benchmarks.editor import Editor, has, lacks
from benchmarks.synthetic import attention_stack, onnx_pass, report, seconds
from onnx_lsp.text.syntax.text import Span

# What is edited: the text to find ({n} is a layer), what it becomes, and the finding that must appear.
EDITS = {
    "an attribute": ('3> ("/block.{n}/scores")', '7> ("/block.{n}/scores")', "axis-out-of-range"),
    "an operand's name": ("(k_{n})", "(kk_{n})", "undefined-name"),
    "inserting a line": ("   [mix_{n}]", "   spare_{n} = Neg (gain)\n   [mix_{n}]", "unused-value"),
    "deleting a line": ('   [act_{n}] "/block.{n}/active" = Gelu ("/block.{n}/joined")\n', "", "undefined-name"),
    "an unclosed quote": ("(q_{n},", '("q_{n},', "syntax-error"),
    "an unclosed brace": ("(q_{n},", "({{q_{n},", "syntax-error"),
    "an unclosed body": (
        "   [mix_{n}]",
        "   z = If (gain) <then_branch = b () => (r) {{\n   [mix_{n}]",
        "syntax-error",
    ),
    "one initializer in a long line": ("bias_{n} = {{", "bias_{n} = {{1,", "tensor-size"),
}


def p90(times: list[float]) -> float:
    return statistics.quantiles(times, n=10, method="inclusive")[-1]


def main(nodes: int) -> None:
    text, chance = attention_stack(nodes), random.Random(0)
    baseline, target = seconds(lambda: onnx_pass(text)), 0.1 if nodes >= 100_000 else 0.25
    print(f"{nodes:,} nodes; onnx's pass takes {baseline * 1e3:.0f} ms")
    # A fault in the last layer shows that the analysis got there.
    text = "LogSoftmax <axes: int = 3>".join(text.rsplit("Softmax <axis: int = 3>", 1))
    with Editor() as editor:
        report("open", editor.open("untitled:large", text, has("unknown-attribute")) / baseline, 5)
        hovers = []
        for name, (before, after, code) in EDITS.items():
            times = []
            for layer in chance.sample(range(min(nodes // 16 - 1, 5000)), 10):
                old, new = before.format(n=layer), after.format(n=layer)
                start = text.index(old)
                for gone, typed, accept in ((old, new, has(code)), (new, old, lacks(code))):
                    times.append(editor.edit(Span(start, start + len(gone)), typed, accept))
                    hovers.append(editor.hover(editor.source.text.index("normed_0")))
                    time.sleep(0.1)
            report(f"edit: {name}, p90", p90(times) / baseline, target)
        start, times = text.index("batch"), []
        for size in range(10):
            times.append(editor.edit(Span(start, editor.source.text.index(",", start)), f"b{size}"))
            hovers += [editor.hover(editor.source.text.index("normed_0")) for _ in range(3)]
        report("edit: an input's size, which changes every shape, p90", p90(times) / baseline, target)
        report("hover, right after each of those edits, p90", p90(hovers) / baseline, target)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
