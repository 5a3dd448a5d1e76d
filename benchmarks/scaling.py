"""Ten times the nodes, or the files: `python -m benchmarks.scaling`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.editor import Editor, has
from benchmarks.synthetic import attention_stack, many_inputs, report, seconds


def timed(*words: object) -> float:
    command = [sys.executable, "-m", "onnx_lsp", *map(str, words)]
    return seconds(lambda: subprocess.run(command, capture_output=True, check=True))


def check(path: Path) -> float:
    return timed("check", path)


def open_time(nodes: int) -> float:
    text = "Gelo".join(attention_stack(nodes).rsplit("Gelu", 1))
    with Editor() as editor:
        return min(editor.open(f"untitled:{n}", text, has("unknown-operator")) for n in range(3))


def main() -> None:
    report("open in the server: 100,000 nodes over 10,000", open_time(100_000) / open_time(10_000), 12)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for nodes in (10_000, 100_000):
            (root / f"{nodes}.onnxtxt").write_text(attention_stack(nodes))
        report("check: 100,000 nodes over 10,000", check(root / "100000.onnxtxt") / check(root / "10000.onnxtxt"), 12)
        for files in (200, 2000):
            (root / str(files)).mkdir()
            for number in range(files):
                (root / str(files) / f"{number}.onnxtxt").write_text(attention_stack(160))
        report("check: 2,000 files over 200", check(root / "2000") / check(root / "200"), 12)
        for inputs in (200, 2000):
            (root / f"{inputs}.onnxtxt").write_text(many_inputs(inputs))
        for command, *words in (("info", "--html", root / "o.html"), ("edit", "--simplify", "-o", root / "o.onnx")):
            few, many = (timed(command, root / f"{inputs}.onnxtxt", *words) for inputs in (200, 2000))
            report(f"{command} {words[0]}: 2,000 inputs over 200", many / few, 12)


if __name__ == "__main__":
    main()
