"""Nested Python values, taken apart and put together. Dicts keep their order, and None is no leaf."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import optree

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.running.samples import transformer_caches

NAMESPACE = "onnx_lsp"  # of optree; its global one counts too
KeyPath = tuple[Any, ...]
Kind = Literal["dict", "list", "tuple", "namedtuple", "dataclass", "registered"]


class Branch(NamedTuple):
    kind: Kind
    keys: Sequence[Any]
    children: Sequence[Any]
    rebuild: Callable[[list[Any]], Any]
    metadata: Any = None  # of a registered class


def branch_of(value: Any) -> Branch | None:
    """One level of a container. None for a leaf."""
    cls = type(value)
    if optree.is_namedtuple(value):
        return Branch("namedtuple", value._fields, value, cls._make)
    if cls is not dict and cls.__module__ not in ("builtins", "collections") and (branch := _registered(value)):
        return branch
    if transformer_caches.is_cache(value):
        layers = transformer_caches.layers_of(value)
        return Branch("list", range(len(layers)), layers, partial(transformer_caches.with_layers, value))
    if isinstance(value, Mapping):  # optree would sort the keys
        return Branch("dict", list(value), list(value.values()), partial(_mapping, cls, list(value)))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return Branch("dataclass", names, [getattr(value, name) for name in names], partial(new_dataclass, cls, names))
    if optree.tree_is_leaf(value, none_is_leaf=True):
        return None
    children, metadata, keys, unflatten = optree.tree_flatten_one_level(value)[:4]
    return Branch("tuple" if isinstance(value, tuple) else "list", keys, children, partial(unflatten, metadata))


def _registered(value: Any) -> Branch | None:
    if not optree.is_structseq(value) and optree.register_pytree_node.get(type(value), namespace=NAMESPACE):
        children, metadata, keys, unflatten = optree.tree_flatten_one_level(value, namespace=NAMESPACE)[:4]
        return Branch("registered", keys, children, partial(unflatten, metadata), metadata)
    if (node := _torch_node(type(value))) is None:
        return None
    children, metadata = node.flatten_fn(value)
    entries = [entry for entry, _ in node.flatten_with_keys_fn(value)[0]] if node.flatten_with_keys_fn else ()
    keys = tuple(map(_torch_key, entries)) or tuple(range(len(children)))
    return Branch("registered", keys, children, lambda items: node.unflatten_fn(items, metadata), metadata)


def _torch_key(entry: Any) -> Any:
    return next((getattr(entry, field) for field in ("key", "name", "idx") if hasattr(entry, field)), str(entry))


def _torch_node(cls: type) -> Any:
    """Libraries such as transformers register their classes with torch only."""
    pytree = sys.modules.get("torch.utils._pytree")
    return pytree.SUPPORTED_NODES.get(cls) if pytree else None


def new_registered(cls: type, metadata: Any, children: list[Any]) -> Any:
    """None if the class is not registered."""
    if entry := optree.register_pytree_node.get(cls, namespace=NAMESPACE):
        return entry.unflatten_func(metadata, children)
    node = _torch_node(cls)
    return node.unflatten_fn(children, metadata) if node else None


def new_dataclass(cls: type, names: Sequence[str], children: list[Any]) -> Any:
    """Without `__init__`, which may compute or refuse fields."""
    value: Any = object.__new__(cls)
    for name, child in zip(names, children, strict=True):
        object.__setattr__(value, name, child)
    return value


def _mapping(cls: type, keys: list[Any], children: list[Any]) -> Any:
    items = dict(zip(keys, children, strict=True))
    return items if cls.__name__ == "defaultdict" else cls(items)


def require_shallow(path: KeyPath) -> None:
    if len(path) > limits.NESTING:
        raise OnnxLspError(f"{show_path(path[:3])} is nested more than {limits.NESTING} deep, or holds itself")


def leaves(
    value: Any, is_leaf: Callable[[Any], bool] = lambda _: False, path: KeyPath = ()
) -> Iterator[tuple[KeyPath, Any]]:
    require_shallow(path)
    if value is None:
        return
    if is_leaf(value) or (branch := branch_of(value)) is None:
        yield path, value
        return
    for key, child in zip(branch.keys, branch.children, strict=True):
        yield from leaves(child, is_leaf, (*path, key))


def map_leaves(value: Any, change: Callable[[KeyPath, Any], Any], path: KeyPath = ()) -> Any:
    require_shallow(path)
    if value is None:
        return None
    if (branch := branch_of(value)) is None:
        return change(path, value)
    pairs = zip(branch.keys, branch.children, strict=True)
    return branch.rebuild([map_leaves(child, change, (*path, key)) for key, child in pairs])


def shaped_like(template: Any, values: Sequence[Any]) -> Any:
    if (count := sum(1 for _ in leaves(template))) != len(values):
        raise OnnxLspError(f"the structure has {count} leaves, but there are {len(values)} values")
    remaining = iter(values)
    return map_leaves(template, lambda *_: next(remaining))


def nested_by_name(items: Iterable[tuple[str, Any]]) -> Any:
    """`present.0.key` and `present_0_key` both become `["present"][0]["key"]`. Names that clash stay whole."""
    items = list(items)
    return _grouped([(_segments(name), name, value) for name, value in items], top=True)


def _segments(name: str) -> list[str]:
    segments: list[str] = []
    for part in name.split("."):
        joins = False
        for word in part.split("_"):
            if joins and not word.isdecimal():
                segments[-1] += f"_{word}"
            else:
                segments.append(word)
            joins = not word.isdecimal()
    return segments if len(segments) < limits.NESTING else [name]


def _grouped(entries: list[tuple[list[str], str, Any]], *, top: bool = False) -> Any:
    groups: dict[str, list[tuple[list[str], str, Any]]] = {}
    for segments, name, value in entries:
        groups.setdefault(segments[0], []).append((segments[1:], name, value))
    result = {}
    for key, members in groups.items():
        if len(members) == 1 and not members[0][0]:
            result[key] = members[0][2]
        elif all(rest for rest, _, _ in members):
            inner = _grouped(members)
            # `add_3` is a name, not the fourth item of a list.
            is_broken_list = isinstance(inner, dict) and all(map(str.isdecimal, inner))
            result |= {name: value for _, name, value in members} if is_broken_list and top else {key: inner}
        else:
            result |= {name: value for _, name, value in members}
    positions = list(map(str, range(len(result))))
    return [result[key] for key in positions] if not top and result.keys() == set(positions) else result


def show_path(path: KeyPath) -> str:
    text = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return f"`{text.removeprefix('.')}`" if path else "the sample"
