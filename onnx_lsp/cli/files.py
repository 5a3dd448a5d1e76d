"""The files that a command's paths stand for, and work on many of them at once."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from onnx_lsp.discovery import load_plugin_files, plugin_files
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import Document, decode_document, read_document
from onnx_lsp.files.workspace.models import without_file_checksums
from onnx_lsp.files.workspace.projects import is_inside, project_of
from onnx_lsp.files.workspace.stamps import stamp_of
from onnx_lsp.files.workspace.walking import is_model_file, walk
from onnx_lsp.files.workspace.weights import blobs_of
from onnx_lsp.lint.project.settings import Layer
from onnx_lsp.processes import leave_with

R = TypeVar("R")
STANDARD_INPUT = Path("-")
# A worker takes about as long to start as checking this much text does.
_BYTES_PER_WORKER = 4 << 20
_BYTES_PER_FILE = 4 << 10


class Found(NamedTuple):
    files: list[Path]  # in a stable order, each once
    links_out: list[Path]  # in the folders; they lead out of the project, and must be reported in place of being read


def expand(
    paths: Sequence[Path], layers: tuple[Layer, ...] = (), wanted: Callable[[Path], bool] = is_model_file
) -> Found:
    """`wanted`, .gitignore and `exclude` choose among the files in folders."""
    files: list[Path] = []
    outside: set[Path] = set()
    for path in paths:
        if path != STANDARD_INPUT and os.path.isdir(path):  # noqa: PTH112
            files += (found := sorted(walk(path, layers, wanted)))
            outside.update(() if any(layer.trusts_all for layer in layers) else _links_out_of_the_project(found, path))
        elif path == STANDARD_INPUT or os.path.lexists(path):
            files.append(path)
        else:
            raise OnnxLspError(f"{path}: no such file or folder")
    outside.difference_update(paths)
    return Found([file for file in dict.fromkeys(files) if file not in outside], sorted(outside))


def _links_out_of_the_project(files: list[Path], folder: Path) -> list[Path]:
    """A stranger's folder may link to private files. The Hugging Face cache links to the `blobs` beside `snapshots`."""

    def is_cached(link: Path) -> bool:
        blobs = blobs_of(link)
        return blobs is not None and link.parent.resolve().is_relative_to(blobs.with_name("snapshots"))

    project = project_of(folder, Path())
    return [file for file in files if file.is_symlink() and not is_inside(file, project) and not is_cached(file)]


def read(path: Path, stdin_filename: Path | None = None, *, force: bool = False) -> Document:
    is_piped = path == STANDARD_INPUT
    document = decode_document(sys.stdin.buffer.read(), stdin_filename) if is_piped else read_document(path)
    return without_file_checksums(document) if force else document


def for_each(files: Sequence[Path], work: Callable[[Path], R], description: str) -> Iterator[R]:
    """Results in order. Much work is spread over the cores, so `work` must be picklable."""
    results = _results(files, work)
    if len(files) < 2 or not sys.stderr.isatty():
        return results
    from rich.console import Console
    from rich.progress import track

    return iter(track(results, description, total=len(files), console=Console(stderr=True), transient=True))


def _begin(parent: int, plugins: Sequence[Path]) -> None:
    leave_with(parent)
    load_plugin_files(plugins)


def _results(files: Sequence[Path], work: Callable[[Path], R]) -> Iterator[R]:
    size = sum(_BYTES_PER_FILE + stamp[1] for stamp in map(stamp_of, files) if stamp)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, len(files), size // _BYTES_PER_WORKER, 32)
    if workers < 2 or STANDARD_INPUT in files:
        yield from map(work, files)
        return
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _begin, (os.getpid(), plugin_files))
    try:
        yield from pool.map(work, files, chunksize=max(1, min(32, len(files) // (8 * workers))))
    except BrokenProcessPool:
        raise OnnxLspError("a worker process died, most likely for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)
