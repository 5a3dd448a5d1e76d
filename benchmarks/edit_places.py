"""Edits in two places, in a large body and among many functions: `python -m benchmarks.edit_places`."""

import random
import time

from benchmarks.editing import EDITS, p90
from benchmarks.editor import Editor, has, lacks
from benchmarks.synthetic import attention_stack, in_body, in_functions, onnx_pass, report, seconds
from onnx_lsp.text.syntax.text import Edit, Span

KINDS = ("an attribute", "an operand's name", "inserting a line", "an unclosed quote")


def edit_times(editor: Editor, kind: str, layers: list[int]) -> list[float]:
    """Of the edit in each of these layers at once, and of taking it back."""
    before, after, code = EDITS[kind]
    times = []
    for old, new, accept in ((before, after, has(code, len(layers))), (after, before, lacks(code))):
        edits = []
        for layer in layers:
            start = editor.source.text.index(gone := old.format(n=layer))
            edits.append(Edit(Span(start, start + len(gone)), new.format(n=layer)))
        times.append(editor.edit_all(edits, accept))
        time.sleep(0.1)
    return times


def measure(name: str, text: str, layers: int, places: int = 1) -> float:
    """Reports each kind of edit, and returns the mean of their seconds."""
    baseline, chance, results = seconds(lambda: onnx_pass(text)), random.Random(0), []
    print(f"{name}; onnx's pass takes {baseline * 1e3:.0f} ms")
    text = "LogSoftmax <axes: int = 3>".join(text.rsplit("Softmax <axis: int = 3>", 1))
    with Editor() as editor:
        editor.open("untitled:large", text, has("unknown-attribute"))
        for kind in KINDS:
            times = []
            for layer in chance.sample(range((layers - 1) // places), 10):
                times += edit_times(editor, kind, [layer + n * ((layers - 1) // places) for n in range(places)])
            results.append(p90(times))
            report(f"edit: {kind}, p90", results[-1] / baseline, 0.1 * places, f"{results[-1] * 1e3:.0f} ms")
    return sum(results) / len(results)


def main() -> None:
    one = measure("50,000 nodes in the main graph", attention_stack(50_000), 50_000 // 16)
    two = measure("the same, with two edits 25,000 nodes apart", attention_stack(50_000), 50_000 // 16, places=2)
    report("two edits over one", two / one, 2)
    for operator in ("If", "Loop"):
        measure(f"50,000 nodes in the body of one {operator}", in_body(50_000, operator), 50_000 // 16)
    measure("2,000 functions of 16 nodes", in_functions(2000), 2000)


if __name__ == "__main__":
    main()
