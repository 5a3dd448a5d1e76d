"""`--int8` beside onnxruntime's quantiser at its defaults: `python -m benchmarks.quantisers MODEL.onnx FOLDER`.

The first half of the folder's `.npz` samples goes to the tools, and the results are judged on the second.
"""

import logging
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
from onnxruntime.quantization import quantize_dynamic, quantize_static

import onnx_lsp

Feeds = dict[str, np.ndarray]


def figures(source: Path, target: Path, samples: list[Feeds]) -> str:
    """Times are the fastest of several passes on one thread, taken in turns."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    sessions = [onnxruntime.InferenceSession(path, options) for path in (source, target)]
    seconds, results = [np.inf, np.inf], [[], []]
    for turn in range(20):
        start = time.process_time()
        outputs = [sessions[turn % 2].run(None, each) for each in samples]
        seconds[turn % 2] = min(seconds[turn % 2], time.process_time() - start)
        results[turn % 2] = [np.concatenate([value.ravel() for value in each]).astype(float) for each in outputs]
    signal = np.array([np.square(each).sum() for each in results[0]])
    noise = np.array([np.square(wanted - got).sum() for wanted, got in zip(*results, strict=True)])
    snr = f"{10 * np.log10(signal.sum() / noise.sum()):.0f} dB, at worst {-10 * np.log10((noise / signal).max()):.0f}"
    return (
        f"{snr}; {target.stat().st_size / source.stat().st_size:.2f}x the size; {seconds[1] / seconds[0]:.2f}x the time"
    )


def main(source: Path, folder: Path, target: Path) -> None:
    samples = [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]
    given, unseen = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    left = iter(given)
    tools = {
        "--int8": lambda: onnx_lsp.edit(source, int8=True, samples=given, min_snr=20).save(target),
        "quantize_dynamic": lambda: quantize_dynamic(source, target),
        "quantize_static": lambda: quantize_static(source, target, SimpleNamespace(get_next=lambda: next(left, None))),
    }
    logging.disable()
    for name, tool in tools.items():
        try:
            start = time.perf_counter()
            tool()
            used = time.perf_counter() - start
            print(f"{source.name}, {name}: {figures(source, target, unseen)}; made in {used:.0f} s", flush=True)
        except Exception as error:
            print(f"{source.name}, {name}: fails: {str(error)[:100]}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch, "int8.onnx"))
