"""Runs an earlier commit of this project as the baseline of a benchmark."""

import compileall
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
BASELINE = "e55a27e"


@contextmanager
def checked_out(commit: str = BASELINE) -> Iterator[Path]:
    """Yields a folder that holds the commit's package, compiled. `python -m onnx_lsp` runs that package from there."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", commit, "onnx_lsp"], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        for package in (folder, ROOT / "onnx_lsp"):  # or only one side would pay for compiling at each start
            compileall.compile_dir(package, quiet=2)
        yield Path(folder)
