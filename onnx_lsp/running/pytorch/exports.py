"""Exports of `FILE.py:FUNCTION` references, and their cache. `export` and `results_on` run the user's Python."""

from __future__ import annotations

import hashlib
import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from onnx_lsp import processes
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.lint.project.run_results import MODULE_REFERENCE
from onnx_lsp.processes import CrashError, Monitor, OutOfTimeError
from onnx_lsp.running.pytorch.signature import Argument, Signature, names_of, pair_inputs
from onnx_lsp.running.samples.feeding import Input, inputs_of
from onnx_lsp.running.samples.sample_files import read_sample, write_sample
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tokens import is_identifier
from onnx_lsp.text.syntax.tree import Graph

MODEL, ARGUMENTS, RESULTS, MANIFEST = "export.onnx", "arguments.npz", "results.npz", "manifest.json"
_KEPT = 4  # exports of one reference
_PACKAGES = ("torch", "onnxscript", "onnx-lsp")


class Form(NamedTuple):
    """What a module leaves open, and the model under comparison settles."""

    opset: int | None
    axes: dict[str, dict[int, str]]  # the dynamic ones of each input


class Request(NamedTuple):
    file: Path
    function: str
    form: Form
    folder: Path
    calls: Sequence[str] = ()  # files of arguments in the folder; with any, the module is called and not exported


@dataclass(frozen=True)
class Export:
    folder: Path
    signature: Signature
    form: str
    failure: str  # why the module could be called but not exported, if so

    @property
    def model(self) -> Path:
        if self.failure:
            raise OnnxLspError(self.failure)
        return self.folder / MODEL

    def arguments(self) -> dict[str, Any]:
        return dict(read_sample(self.folder / ARGUMENTS))

    def results(self) -> list[Any]:
        return list(read_sample(self.folder / RESULTS))

    def arguments_for(self, given: Mapping[str, Any], inputs: Sequence[Input]) -> dict[str, Any]:
        """Returns what the model is given, by the names of the module's arguments."""
        paired = pair_inputs(names_of(inputs), self.signature.arguments)
        return {argument.name: given[name] for name, argument in paired.items()}

    def feeds(self, given: Mapping[str, Any], ours: Sequence[Input], theirs: Sequence[Input]) -> dict[str, Any]:
        """For the export: what the model is given, and the module's own argument where the model has no input."""
        values = self.arguments() | self.arguments_for(given, ours)
        exported, names = self.signature.exported, names_of(theirs)
        # The older exporter leaves out inputs that nothing reads.
        sources = exported if len(exported) == len(names) else names
        return {name: values[source] for name, source in zip(names, sources, strict=True) if source in values}


def _parts(reference: Path) -> tuple[Path, str]:
    found = MODULE_REFERENCE.fullmatch(reference.name)
    assert found
    if not found[2]:
        raise OnnxLspError(f"name the function that builds the module, as in `{found[1]}:build`")
    return Path(os.path.realpath(reference.with_name(found[1]))), found[2]


def _form_of(graph: Graph) -> Form:
    names = set(names_of(inputs_of(graph, {})))
    axes = {
        given.name: {
            axis: size if size and is_identifier(size) else re.sub(r"\W", "_", f"size_{size or f'{number}_{axis}'}")
            for axis, size in enumerate((given.type and given.type.dims) or ())
            if not isinstance(size, int)
        }
        for number, given in enumerate(graph.inputs)
        if given.name in names
    }
    return Form((schemas.opsets_of(graph.header) or {}).get(""), axes)


def _hashed(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _shelf(file: Path, function: str) -> Path:
    import platformdirs

    root = os.environ.get("ONNX_LSP_CACHE") or platformdirs.user_cache_path("onnx-lsp", appauthor=False)
    return Path(root).absolute() / "exports" / _hashed([str(file), function])


@cache
def _versions() -> list[str]:
    return [next((d.version for d in importlib.metadata.distributions(name=name)), "") for name in _PACKAGES]


def digest(path: Path) -> str | None:
    try:
        status = path.stat()
        return _digest(path, status.st_mtime_ns, status.st_size, status.st_ino)
    except OSError:
        return None


@lru_cache(maxsize=1024)
def _digest(path: Path, *_: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _on_shelf(shelf: Path) -> list[Path]:
    """Newest first."""
    return sorted((path.parent for path in shelf.glob(f"[0-9]*/{MANIFEST}")), key=lambda f: f.name, reverse=True)


def cached(reference: Path, like: Graph | None, on_read: Callable[[Path], object] = lambda _: None) -> Export | None:
    """An export of the Python as it is now: the one made for such a model, or else the newest."""
    file, function = _parts(reference)
    shelf, current = _shelf(file, function), []
    on_read(shelf)
    on_read(file)
    if not file.is_file():
        raise OnnxLspError(f"there is no file {file}")
    for folder in _on_shelf(shelf):
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            sources = {Path(name): known for name, known in manifest["sources"].items()}
            arguments, exported, outputs = manifest["signature"]
            signature = Signature([Argument(*argument) for argument in arguments], exported, outputs)
            for source in sources:
                on_read(source)
            if manifest["versions"] == _versions() and all(digest(path) == known for path, known in sources.items()):
                current.append(Export(folder, signature, manifest["form"], manifest["failure"]))
        except (OSError, ValueError, KeyError, TypeError):  # it is being removed, or another version wrote it
            continue
    form = like and _hashed(_form_of(like))
    return next((each for each in current if each.form == form), current[0] if current else None)


def is_current(reference: Path, like: Graph) -> bool:
    found = cached(reference, like)
    return found is not None and found.form == _hashed(_form_of(like))


def _in_its_process(request: Request, seconds: float, monitor: Monitor) -> Any:
    module = "onnx_lsp.running.pytorch.exporter"
    return processes.call(module, request, seconds, monitor, lambda message: monitor.report(message, None))


def results_on(reference: Path, calls: Sequence[Mapping[str, Any]], seconds: float, monitor: Monitor) -> list[Any]:
    """Calls the module with each of these arguments. Returns for each its tensors, or in words why it failed."""
    file, function = _parts(reference)
    with tempfile.TemporaryDirectory() as scratch:
        folder, names = Path(scratch), [f"{number}.npz" for number in range(len(calls))]
        for name, arguments in zip(names, calls, strict=True):
            with (folder / name).open("wb") as target:
                write_sample(arguments, target, ".npz")
        try:
            failures = _in_its_process(Request(file, function, Form(None, {}), folder, names), seconds, monitor)
        except (CrashError, OutOfTimeError) as error:
            raise OnnxLspError(f"{file.name}:{function} could not be called: {error}") from None
        return [failure or list(read_sample(folder / name)) for name, failure in zip(names, failures, strict=True)]


def export(reference: Path, like: Graph, seconds: float, monitor: Monitor) -> None:
    file, function = _parts(reference)
    if not file.is_file():
        raise OnnxLspError(f"there is no file {file}")
    if missing := [name for name in ("torch", "onnxscript") if importlib.util.find_spec(name) is None]:
        raise OnnxLspError(f"a PyTorch reference needs {' and '.join(missing)}; run `pip install {' '.join(missing)}`")
    shelf, form = _shelf(file, function), _form_of(like)
    try:
        shelf.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="draft-", dir=shelf.parent) as scratch:
            (draft := Path(scratch) / "export").mkdir()
            signature, sources, failure = _in_its_process(Request(file, function, form, draft), seconds, monitor)
            manifest = {"signature": signature, "sources": sources, "form": _hashed(form), "versions": _versions()}
            manifest["failure"] = failure
            (draft / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
            shelf.mkdir(exist_ok=True)
            # The name sorts by age, and ends in the form.
            draft.rename(shelf / f"{(draft / MANIFEST).stat().st_mtime_ns:020}-{manifest['form']}")
    except (CrashError, OutOfTimeError) as error:
        raise OnnxLspError(f"{file.name}:{function} was not exported: {error}") from None
    except OSError as error:
        raise OnnxLspError(f"cannot write the cache {shelf.parent}: {error.strerror}; set ONNX_LSP_CACHE") from None
    forms: list[str] = []
    for folder in _on_shelf(shelf):
        if (name := folder.name.partition("-")[2]) in forms or len(forms) == _KEPT:
            shutil.rmtree(folder, ignore_errors=True)
        else:
            forms.append(name)
