"""The process in which the user's Python builds a module, calls it and exports it. See `exports.py`."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from onnx_lsp import processes
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.runtime import arrays, nesting
from onnx_lsp.runtime.pytorch import exports
from onnx_lsp.runtime.pytorch.exports import Request
from onnx_lsp.runtime.pytorch.inputs import Leaf, ModuleCall, is_tensor
from onnx_lsp.runtime.pytorch.signature import Argument, Signature, pair_inputs
from onnx_lsp.runtime.sample_files import write_sample
from onnx_lsp.spec.elements import element_of

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LIBRARIES = (
    *map(Path, (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())),
    Path(torch.__path__[0]),
    Path(__file__).parents[2],
)


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """The exporter sees a list of tensors, so nesting and Python arguments are no concern of its."""

    def __init__(self, module: torch.nn.Module, call: ModuleCall, names: list[str]) -> None:
        super().__init__()
        self.module = module

        def invoke(tensors: list[Any]) -> Any:
            given = dict(zip(names, tensors, strict=True))
            return call.with_leaves([given.get(leaf.name, leaf.value) for leaf in call.leaves()])(module)

        self.invoke = invoke

    def forward(self, tensors: list[Any]) -> tuple[Any, ...]:
        return tuple(_tensors_in(self.invoke(tensors)).values())


def _tensors_in(result: Any) -> dict[str, Any]:
    found = nesting.leaves(result, path=("output",))
    return {nesting.show_path(path).strip("`"): leaf for path, leaf in found if is_tensor(leaf)}


def work(request: Request, note: Callable[[str], None]) -> tuple[Signature, dict[str, str]]:
    os.chdir(request.file.parent)
    sys.path.insert(0, str(request.file.parent))
    sys.argv = [str(request.file)]
    sys.dont_write_bytecode = True
    sources = {str(request.file): exports.digest(request.file) or ""}
    note(f"Calling {request.file.name}:{request.function}")
    with _told_as_the_users(request, "building the module"), _noting_files(sources):
        module, args, kwargs, options = _built(request)
        call = ModuleCall(module.eval(), args, kwargs)
        leaves = {leaf.name: leaf for leaf in call.leaves()}
        arguments = list(map(_argument, leaves.values()))
        paired = pair_inputs(list(request.form.axes), arguments)
        axes = {a.name: request.form.axes[name] for name, a in paired.items() if a.shape is not None}
        axes |= {a.name: {} for a in arguments if a.shape is not None and not a.is_default and a.name not in axes}
        flat = _Flat(module, call, list(axes)).eval()

        def tensors() -> list[Any]:
            """Copies: a module may write to its inputs, and the exporter takes one tensor given twice for one input."""
            return [leaves[name].value.detach().clone() for name in axes]

        values = {n: v for n, (_, v, _) in leaves.items() if is_tensor(v) or isinstance(v, int | float)}
        _save(values, request.folder / exports.ARGUMENTS)
        with torch.no_grad():
            results = _tensors_in(flat.invoke(tensors()))
        _save(tuple(results.values()), request.folder / exports.RESULTS)
    note("Exporting the module")
    with _told_as_the_users(request, "exporting the module"):
        _export(flat, tensors, axes, request, options)
    return Signature(arguments, list(axes), list(results)), sources


def _built(request: Request) -> tuple[torch.nn.Module, tuple[Any, ...], Mapping[str, Any], Mapping[str, Any]]:
    file, name = request.file, request.file.stem
    spec = importlib.util.spec_from_file_location(f"_{name}" if name in sys.modules else name, file)
    assert spec
    namespace = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    torch.manual_seed(0)
    # Not through Python's cache of bytecode, which misses an edit that keeps the size within one second.
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(namespace))
    if not callable(build := getattr(namespace, request.function, None)):
        raise OnnxLspError(f"{file} has no function `{request.function}`")
    match built := build():
        case (torch.nn.Module() as module, args, *rest) if len(rest) <= 2:
            kwargs, options = (part or {} for part in (*rest, None, None)[:2])
            if isinstance(kwargs, Mapping) and isinstance(options, Mapping):
                return module, tuple(args) if type(args) in (tuple, list) else (args,), kwargs, options
    kinds = ", ".join(type(part).__name__ for part in (built if isinstance(built, tuple) else [built]))
    raise OnnxLspError(f"{file}: `{request.function}` must return `module, args, kwargs`, not {kinds}")


def _argument(leaf: Leaf) -> Argument:
    if not is_tensor(leaf.value):
        return Argument(leaf.name, type(leaf.value).__name__, None, leaf.is_default)
    array = arrays.to_array(leaf.value)
    return Argument(leaf.name, element_of(array), array.shape, leaf.is_default)


def _save(sample: Any, path: Path) -> None:
    with path.open("wb") as file:
        write_sample(sample, file, ".npz")


def _export(
    flat: _Flat,
    tensors: Callable[[], list[Any]],
    axes: dict[str, dict[int, str]],
    request: Request,
    options: Mapping[str, Any],
) -> None:
    dynamic = [
        {a: n for a, n in named.items() if a < t.ndim} for named, t in zip(axes.values(), tensors(), strict=True)
    ]
    attempts: list[dict[str, Any]] = [{}]
    if not options.get("dynamo", True):
        attempts = [{"dynamic_axes": dict(zip(axes, dynamic, strict=True))}]
    elif any(dynamic):
        # Named axes must stay dynamic. If the module fixes one, the second attempt lets it.
        lenient = [dict.fromkeys(named, torch.export.Dim.AUTO) for named in dynamic]
        attempts = [{"dynamic_shapes": (dynamic,)}, {"dynamic_shapes": (lenient,)}]
    usual = {"input_names": list(axes), "opset_version": request.form.opset, "verbose": False}
    for attempt in attempts:
        try:
            torch.onnx.export(flat, (tensors(),), request.folder / exports.MODEL, **{**usual, **attempt, **options})
        except torch.onnx.OnnxExporterError:
            if attempt is attempts[-1]:
                raise
        else:
            return


def _is_the_users(path: Path) -> bool:
    return not any(map(path.is_relative_to, _LIBRARIES)) and path.is_file()


@contextlib.contextmanager
def _noting_files(sources: dict[str, str]) -> Iterator[None]:
    """The export holds for as long as the modules and checkpoints that were read stay the same."""
    opened: set[str] = set()

    def hook(event: str, details: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(details[0], str | os.PathLike) and not details[2] & (os.O_WRONLY | os.O_RDWR):
            opened.add(os.path.abspath(details[0]))  # noqa: PTH100

    sys.addaudithook(hook)
    yield
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    for path in map(Path, {*list(opened), *(name for name in modules if isinstance(name, str))}):
        # What the system makes up on each read, such as /proc/cpuinfo, has no size or lies in /sys.
        if path.suffix != ".pyc" and _is_the_users(path) and path.stat().st_size and path.parts[1:2] != ("sys",):
            sources.setdefault(str(path.absolute()), exports.digest(path) or "")


@contextlib.contextmanager
def _told_as_the_users(request: Request, doing: str) -> Iterator[None]:
    """An error is reported at the last line of the user's own code that it passed."""
    try:
        yield
    except OnnxLspError:
        raise
    except (Exception, SystemExit) as caught:
        error: BaseException = caught
        frames = traceback.extract_tb(error.__traceback__)
        while error.__cause__:
            error = error.__cause__
            frames += traceback.extract_tb(error.__traceback__)
        places = [f"{frame.filename}:{frame.lineno}" for frame in frames if _is_the_users(Path(frame.filename))]
        words = _COLOUR.sub("", str(error)).strip().partition("\n")[0]
        if isinstance(error, SyntaxError) and error.filename:
            places, words = [f"{error.filename}:{error.lineno}"], error.msg
        place = places[-1] if places else request.file
        raise OnnxLspError(f"{place}: {type(error).__name__} while {doing}: {words}") from None


if __name__ == "__main__":
    processes.serve(work)
