"""The command's start, against importing onnx: `python -m benchmarks.startup`."""

import compileall
import subprocess
import sys
from pathlib import Path

import onnx_lsp
from benchmarks.synthetic import report, seconds

EXAMPLE = Path(__file__).parent.parent / "examples" / "control_flow.onnxtxt"
COMMANDS = {
    "import": ["-c", "import onnx"],
    "check": ["-m", "onnx_lsp", "check", str(EXAMPLE)],
    "help": ["-m", "onnx_lsp", "--help"],
}


def main() -> None:
    compileall.compile_dir(Path(onnx_lsp.__file__).parent, quiet=1)  # as pip does, and did for onnx
    times = {name: [] for name in COMMANDS}
    for _ in range(15):  # in turns, so that a busy moment hits all alike
        for name, arguments in COMMANDS.items():
            command = [sys.executable, *arguments]
            times[name].append(seconds(lambda c=command: subprocess.run(c, capture_output=True, check=True), 1))
    baseline, check, help_ = map(min, times.values())
    print(f"importing onnx takes {baseline * 1e3:.0f} ms")
    report("check on a small file", check / baseline, 1.5)
    report("--help", help_ / baseline, 0.6)


if __name__ == "__main__":
    main()
