"""What a proved step costs, over the same at release e55a27e: `python -m benchmarks.proof [--STEP] FILE…`."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.earlier import ROOT, checked_out
from benchmarks.synthetic import report


def cpu_seconds(package: Path, *words: object, passes: int = 3) -> tuple[float, str]:
    """Returns the least CPU time of some passes of a command and its worker, and what the command said."""
    times = []
    for _ in range(passes):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "onnx_lsp", *map(str, words)]
        environment = os.environ | {"PYTHONPATH": str(package)}
        done = subprocess.run(command, cwd=package, env=environment, capture_output=True, text=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times), done.stderr


def main(step: str, paths: list[Path]) -> None:
    with checked_out() as release, tempfile.TemporaryDirectory() as folder:
        for path in paths:
            words = ("edit", path.resolve(), step, "-o", Path(folder, "edited.onnx"))
            (old, said), (new, _) = (cpu_seconds(package, *words) for package in (release, ROOT))
            if "unverified" in said or "changed nothing" in said:
                print(f"      {path.stem}: the release proves nothing; now {new:.1f} s")
                continue
            old_bare, new_bare = (cpu_seconds(package, *words, "--no-verify")[0] for package in (release, ROOT))
            detail = f"{new - new_bare:.1f} s; the whole command {new / old:.2f}x"
            report(f"the proof of {step} on {path.stem}", (new - new_bare) / (old - old_bare), 2, detail)


if __name__ == "__main__":
    flags = [word for word in sys.argv[1:] if word.startswith("--")]
    main(flags[0] if flags else "--simplify", [Path(word) for word in sys.argv[1:] if word not in flags])
