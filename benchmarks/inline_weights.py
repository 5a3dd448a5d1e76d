"""A 200 MB file of inline weights, against onnx's parser: `python -m benchmarks.inline_weights`."""

import threading
import time

import numpy as np
import onnx

from benchmarks.editor import Editor, has
from benchmarks.synthetic import report, seconds


def model(megabytes: int) -> str:
    weights = np.random.default_rng(0).normal(0, 0.05, (512, 512)).astype(np.float32)
    values = ",".join(map(str, weights.flat))
    count = megabytes * 10**6 // len(values) + 1
    initializers = ", ".join(f"float[512,512] w{n} = {{{values}}}" for n in range(count))
    nodes = "".join(f"   t{n + 1} = MatMul (t{n}, w{n})\n" for n in range(count))
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return f"{header}\ng (float[N,512] t0) => (float[N,511] t{count})\n   <{initializers}>\n{{\n{nodes}}}\n"


def main() -> None:
    text = model(200)
    baseline = seconds(lambda: onnx.parser.parse_model(text))
    print(f"{len(text) / 1e6:.0f} MB; onnx parses it in {baseline:.2f} s")
    with Editor() as editor:
        memory, done = [0.0], threading.Event()

        def watch() -> None:
            while not done.wait(0.005):
                memory.append(editor.megabytes)

        watcher = threading.Thread(target=watch)
        watcher.start()
        opened = editor.open("untitled:weights", text, has("declared-type"))
        time.sleep(0.2)
        done.set()
        watcher.join()
    report("open, with the transfer and a check of every number", opened / baseline, 1)
    report("peak memory over the file's size", max(memory) * 1e6 / len(text), 5, f"{max(memory):.0f} MB")


if __name__ == "__main__":
    main()
