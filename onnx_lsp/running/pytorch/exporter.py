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
from onnx_lsp.running.pytorch import exports
from onnx_lsp.running.pytorch.exports import Request
from onnx_lsp.running.pytorch.inputs import Leaf, ModuleCall, is_tensor
from onnx_lsp.running.pytorch.signature import Argument, Signature, pair_inputs
from onnx_lsp.running.samples import arrays, nesting
from onnx_lsp.running.samples.sample_files import read_sample, write_sample
from onnx_lsp.text.spec.elements import NOT_IN_NUMPY, element_of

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


def work(request: Request, note: Callable[[str], None]) -> Any:
    os.chdir(request.file.parent)
    sys.path.insert(0, str(request.file.parent))
    sys.argv = [str(request.file)]
    sys.dont_write_bytecode = True
    note(f"Calling {request.file.name}:{request.function}")
    return _call_on_each(request) if request.calls else _call_and_export(request, note)


def _call_on_each(request: Request) -> list[str]:
    """Replaces each file of arguments by the results. Returns for each why the module failed, if it did."""
    with _told_as_the_users(request, "building the module"):
        module, args, kwargs, _ = _built(request)
        call = ModuleCall(module.eval(), args, kwargs)
    failures = []
    for path in (request.folder / name for name in request.calls):
        given = read_sample(path)
        try:
            with _told_as_the_users(request, "calling the module"), torch.no_grad():
                result = call.with_leaves([_fresh(leaf, given.get(leaf.name)) for leaf in call.leaves()])(module)
                _save(tuple(_tensors_in(result).values()), path)
            failures.append("")
        except OnnxLspError as error:
            failures.append(str(error))
    return failures


def _fresh(leaf: Leaf, array: arrays.Array | None) -> Any:
    """Returns the array as the module takes it, or else a copy of its own argument, which it may write to."""
    if array is None:
        return leaf.value.detach().clone() if is_tensor(leaf.value) and not leaf.is_default else leaf.value
    if not is_tensor(leaf.value):
        return type(leaf.value)(array.item())
    return torch.tensor(array.astype("f") if element_of(array) in NOT_IN_NUMPY else array).to(leaf.value)


def _call_and_export(request: Request, note: Callable[[str], None]) -> tuple[Signature, dict[str, str], str]:
    """Also returns why the export failed, if it did. The module can still be compared with then."""
    sources = {str(request.file): exports.digest(request.file) or ""}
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
    signature = Signature(arguments, list(axes), list(results))
    try:
        with _told_as_the_users(request, "exporting the module"):
            _export(flat, tensors, axes, request, options)
    except OnnxLspError as error:
        return signature, sources, str(error)
    return signature, sources, ""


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
