"""The server's memory at 100,000 nodes, over 10,000 edits: `python -m benchmarks.memory [EDITS]`."""

import random
import sys
import time

from benchmarks.editor import Editor
from benchmarks.synthetic import attention_stack, report
from onnx_lsp.text.syntax.text import Span


def with_the_graph_open() -> None:
    text, samples = attention_stack(900), []
    at, place = text.index("\n", len(text) // 2), {"line": 50, "character": 3}
    with Editor() as editor:
        editor.open("untitled:small", text)
        for _ in range(400):
            editor.edit(Span(at, at), " ")
            editor.request("onnx/overview", {"textDocument": {"uri": editor.uri}, "position": place})
            samples.append(editor.megabytes)
    report("the last of 400 keystrokes with the graph open over the 80th", samples[-1] / samples[80], 1.1)


def main(edits: int) -> None:
    text, chance, samples = attention_stack(100_000), random.Random(0), []
    with Editor() as editor:
        editor.open("untitled:large", text)
        time.sleep(3)
        for number in range(edits // 2):
            at = text.index("\n", chance.randrange(len(text) // 4, len(text) - 1000))
            # Every edit is one never seen before, so that no cache is spared.
            line = chance.choice(
                [
                    f"\n   new_{number} = LeakyRelu <alpha = {number}.5> (gain)",
                    f"\n   new_{number} = ConstantOfShape <value = int64[1] {{{number}}}> (merged)",
                    f'\n   new_{number} = Neg ("unclosed_{number}',
                ]
            )
            editor.edit(Span(at, at), line)
            editor.edit(Span(at, at + len(line)), "")
            samples.append(editor.megabytes)
    tenth = len(samples) // 10
    early, late = max(samples[tenth : 2 * tenth]), max(samples[-tenth:])
    report("peak memory, in MB", max(samples), 700)
    report(
        f"the last tenth of {edits:,} edits over the second", late / early, 1.1, f"{early:.0f} MB, then {late:.0f} MB"
    )


if __name__ == "__main__":
    with_the_graph_open()
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
