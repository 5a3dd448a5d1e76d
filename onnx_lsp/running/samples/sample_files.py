"""Samples as JSON, `.npz` and `.npy`. Nothing is unpickled or imported.

A saved sample has one more entry, `$structure`, with what the format cannot say: containers and element types.
"""

from __future__ import annotations

import ast
import collections
import dataclasses
import json
import os
import sys
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import optree

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.running.samples import arrays, nesting
from onnx_lsp.running.samples.nesting import KeyPath
from onnx_lsp.text.spec.elements import element_of

_SUFFIXES = (".json", ".npz", ".npy")
_STRUCTURE = "$structure"
_WHOLE = "$sample"  # holds a sample that is no JSON object
_DAMAGED = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, MemoryError)
Structure = dict[str, Any]


def read_sample(path: Path, on_read: Callable[[Path], object] = lambda _: None) -> Any:
    """`on_read` hears of each file before it is opened."""
    suffix = path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise OnnxLspError(f"{path}: a sample is a .json, .npz or .npy file")
    on_read(path)
    try:
        if not path.is_file():
            raise OnnxLspError(f"there is no file {path}")
        _require_small(path, path.stat().st_size)
        if suffix == ".npy":
            with path.open("rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        read_file = partial(read_sample, on_read=on_read)
        data, structure = _read_archive(path) if suffix == ".npz" else _read_json(path, read_file)
    except OSError as error:
        raise OnnxLspError(f"{path}: {error.strerror or error}") from None
    except json.JSONDecodeError as error:
        raise OnnxLspError(f"{path}:{error.lineno}:{error.colno}: this is not JSON: {error.msg}") from None
    except RecursionError:
        raise OnnxLspError(f"{path} is nested too deep") from None
    except _DAMAGED as error:
        cause = "it holds pickled objects, which are never loaded" if "allow_pickle" in str(error) else error
        raise OnnxLspError(f"{path} cannot be read: {cause}") from None
    try:
        return _restored(_from_entries(data, structure) if suffix == ".npz" and structure else data, structure)
    except (KeyError, TypeError, AttributeError, ValueError, SyntaxError, RecursionError):
        raise OnnxLspError(f"{path}: its `{_STRUCTURE}` does not describe it") from None


def samples_at(path: Path) -> list[Path]:
    """Returns the samples in a folder, by their names, or else the path. A file that a JSON sample names is none."""
    if not os.path.isdir(path):  # noqa: PTH112  # `Path.is_dir` raises for a name that is too long
        return [path]
    files = sorted(each for each in path.glob("*") if each.suffix.lower() in _SUFFIXES and each.name[0] != ".")
    named = {each for file in files if file.suffix.lower() == ".json" for each in files_named_in(file)}
    if samples := [each for each in files if each not in named]:
        return samples
    raise OnnxLspError(f"the folder {path} has no .json, .npz or .npy file")


def files_named_in(path: Path) -> list[Path]:
    """Lists the `.npy` files that a JSON sample names, and opens none. Whoever reads it hears of its faults."""
    named: list[Path] = []
    with suppress(OnnxLspError, OSError, RecursionError, *_DAMAGED):
        if path.is_file():
            _require_small(path, path.stat().st_size)
            _read_json(path, named.append)
    return named


def _require_small(path: Path, size: int) -> None:
    if size > limits.SAMPLE_BYTES:
        raise OnnxLspError(f"{path} is larger than the limit of {limits.SAMPLE_BYTES >> 20:,} MB for a sample")


def _read_archive(path: Path) -> tuple[Any, Structure | None]:
    entries = {}
    with zipfile.ZipFile(path) as archive:
        _require_small(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as file:
                entries[name.removesuffix(".npy")] = np.lib.format.read_array(file, allow_pickle=False)
    if _STRUCTURE in entries:
        return entries, json.loads(str(entries.pop(_STRUCTURE)))
    is_positional = entries and list(entries) == [f"arr_{n}" for n in range(len(entries))]  # np.savez(file, a, b)
    return tuple(entries.values()) if is_positional else entries, None


def _read_json(path: Path, read_file: Callable[[Path], object]) -> tuple[Any, Structure | None]:
    def with_files(value: Any) -> Any:
        if isinstance(value, str) and value.lower().endswith(".npy") and "\0" not in value:
            return read_file(path.parent / value)
        if isinstance(value, dict):
            return {key: with_files(item) for key, item in value.items()}
        if isinstance(value, list) and not set(map(type, value)) <= {int, float, bool}:
            return list(map(with_files, value))
        return value

    data = json.loads(path.read_bytes())
    structure = data.pop(_STRUCTURE, None) if isinstance(data, dict) else None
    return with_files(data.get(_WHOLE, data) if structure else data), structure


def _entry_name(path: KeyPath) -> str:
    return ".".join(map(str, path)) if path else _WHOLE


def _from_entries(entries: dict[str, Any], structure: Structure, path: KeyPath = ()) -> Any:
    """An archive's arrays, nested as JSON would have them."""
    if "items" in structure:
        return {key: _from_entries(entries, inner, (*path, key)) for key, inner in structure["items"].items()}
    return None if structure["kind"] == "none" else entries[_entry_name(path)]


def _restored(data: Any, structure: Structure | None) -> Any:
    """Where the data was edited and no longer fits its structure, the data wins."""
    if structure is None or data is None or structure["kind"] == "none":
        return data
    if "items" not in structure:
        return _restored_leaf(data, structure)
    if not isinstance(data, dict | list):
        return data
    items = data if isinstance(data, dict) else {str(index): item for index, item in enumerate(data)}
    kind, described = structure["kind"], structure["items"]
    restored = {key: _restored(item, described.get(key)) for key, item in items.items()}
    if kind in ("list", "tuple"):
        return list(restored.values()) if kind == "list" else tuple(restored.values())
    if restored.keys() != described.keys():
        return restored
    children = [restored[key] for key in described]
    keys = ast.literal_eval(structure["keys"]) if "keys" in structure else list(described)
    cls, value = _loaded_class(structure.get("class", "")), None
    if kind == "namedtuple":
        is_known = cls and optree.is_namedtuple_class(cls) and list(cls._fields) == keys
        fields: Any = cls if is_known else collections.namedtuple("Fields", keys, rename=True)
        value = fields._make(children)
    elif isinstance(cls, type) and kind == "dataclass" and dataclasses.is_dataclass(cls):
        value = nesting.new_dataclass(cls, keys, children)
    elif cls and kind == "registered":
        value = nesting.new_registered(cls, ast.literal_eval(structure["metadata"]), children)
    return dict(zip(keys, children, strict=True)) if value is None else value


def _restored_leaf(data: Any, structure: Structure) -> Any:
    if structure["kind"] == "plain":
        return data.tolist() if isinstance(data, np.ndarray) else data
    try:
        array = arrays.converted(arrays.to_array(data), structure["type"])
    except arrays.LeafError:
        return data
    return array.reshape(structure["shape"]) if not array.size and "shape" in structure else array


def _loaded_class(name: str) -> Any:
    """Only a class that the program already has."""
    module, _, inside = name.partition(":")
    found = reduce(lambda o, part: getattr(o, "__dict__", {}).get(part), inside.split("."), sys.modules.get(module))
    return found if isinstance(found, type) else None


def write_sample(sample: Any, file: BinaryIO, suffix: str, *, is_plain: bool = False) -> None:
    """With `is_plain`, an `.npz` of named arrays has nothing else, so that any script can feed all that it holds."""
    entries: dict[str, arrays.Array] = {}
    data, structure = _described(sample, (), entries)
    if suffix == ".json":
        whole = data if isinstance(data, dict) else {_WHOLE: data}
        lines = (
            f"  {json.dumps(key)}: {json.dumps(value, default=_listed)}"
            for key, value in (whole | {_STRUCTURE: structure}).items()
        )
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())
    elif suffix == ".npz":
        if not (is_plain and all(isinstance(each, np.ndarray) for each in sample.values())):
            entries[_STRUCTURE] = np.array(json.dumps(structure))
        with zipfile.ZipFile(file, "w") as archive:  # np.savez would take an entry named `file` for its own argument
            for name, array in entries.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    elif suffix == ".npy" and structure["kind"] == "array":
        np.lib.format.write_array(file, entries[_WHOLE], allow_pickle=False)
    else:
        raise OnnxLspError("a sample is saved as .json or .npz, or a single array as .npy")


def _listed(array: arrays.Array) -> Any:
    if array.dtype.kind == "c":
        raise OnnxLspError("JSON has no complex numbers; save the sample as .npz")
    return array.tolist()


def _described(value: Any, path: KeyPath, entries: dict[str, arrays.Array]) -> tuple[Any, Structure]:
    nesting.require_shallow(path)
    if value is None:
        return None, {"kind": "none"}
    is_plain = arrays.is_plain(value) and _is_regular(value)
    if is_plain or (branch := nesting.branch_of(value)) is None:
        return _described_leaf(value, path, entries, is_plain)
    pairs = zip(branch.keys, branch.children, strict=True)
    inner = {str(key): _described(child, (*path, key), entries) for key, child in pairs}
    structure: Structure = {"kind": branch.kind, "items": {key: described for key, (_, described) in inner.items()}}
    if branch.kind in ("list", "tuple"):
        return [data for data, _ in inner.values()], structure
    if list(inner) != list(branch.keys):
        structure["keys"] = _literal(list(branch.keys), path)
    if branch.kind != "dict":
        structure["class"] = f"{type(value).__module__}:{type(value).__qualname__}"
    if branch.kind == "registered":
        structure["metadata"] = _literal(branch.metadata, path)
    return {key: data for key, (data, _) in inner.items()}, structure


def _is_regular(value: Any) -> bool:
    """Whether an array gives it back as it is."""
    try:
        return bool(arrays.to_array(value).tolist() == value or isinstance(value, float))
    except (arrays.LeafError, ValueError):
        return False


def _described_leaf(value: Any, path: KeyPath, entries: dict[str, arrays.Array], plain: bool) -> tuple[Any, Structure]:
    try:
        array = arrays.to_array(value)
    except arrays.LeafError as error:
        raise OnnxLspError(f"{nesting.show_path(path)} {error}, and cannot be saved") from None
    if (name := _entry_name(path)) in entries:
        raise OnnxLspError(f"two leaves of the sample have the path `{name}`")
    element = element_of(array)
    # A float holds every value of the small types that numpy's files do not know.
    array = array.astype(str) if element == "string" else array.astype("f4") if array.dtype.isbuiltin == 2 else array
    entries[name] = array
    if plain:
        return value, {"kind": "plain"}
    return array, {"kind": "array", "type": element} | ({} if array.size else {"shape": array.shape})


def _literal(value: Any, path: KeyPath) -> str:
    try:
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    except (ValueError, SyntaxError):
        pass
    raise OnnxLspError(f"{nesting.show_path(path)} cannot be saved: {value!r} is not made of Python literals")
