"""Attributes that a pass gives a node. They are parsed like written ones, so that inference can read them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, Protocol

from onnx_lsp.graph.model.handles import value_of
from onnx_lsp.graph.text_edits.pieces import attribute_text
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.tree import Attribute, Callee, Operation

_LONGEST_SHARED = 1000  # characters; a longer attribute holds weights, which no cache may keep alive


@dataclass(eq=False, slots=True)
class NewAttribute(Attribute):
    """An attribute that stands in no model yet, and so has its text with it."""

    text: str = ""


def new_operation(callee: Callee, attributes: Mapping[str, Any]) -> Operation:
    """Returns one object for equal operations, so that they are inferred once. A value is as for `attribute_text`."""
    return _operation(callee, tuple(_attribute(name, value) for name, value in attributes.items()))


def _operation(callee: Callee, attributes: tuple[Attribute, ...]) -> Operation:
    is_small = all(each.length < _LONGEST_SHARED for each in attributes)
    return _shared_operation(callee, attributes) if is_small else Operation(callee, attributes)


def _attribute(name: str, value: Any) -> Attribute:
    text = attribute_text(name, value)
    return _shared_attribute(text) if len(text) < _LONGEST_SHARED else _parsed(text)


def _parsed(text: str) -> Attribute:
    (read,) = parse(f"y = Op <{text}> ()", kind="nodes").graphs[0].nodes[0].operation.attributes
    return NewAttribute(**{each.name: getattr(read, each.name) for each in fields(read)}, text=text)


_shared_attribute, _shared_operation = lru_cache(1 << 12)(_parsed), lru_cache(1 << 12)(Operation)


class _Holder(Protocol):
    operation: Operation


class Attributes(MutableMapping[str, Any]):
    """A node's attributes by name. A list is a tuple. Setting one gives the node a new operation."""

    def __init__(self, node: _Holder) -> None:
        self._node = node

    def __getitem__(self, name: str) -> Any:
        if (position := self._node.operation.index_of(name)) is None:
            raise KeyError(name)
        return value_of(self._node.operation.attributes[position])

    def __setitem__(self, name: str, value: Any) -> None:
        written = {each.name: each for each in self._node.operation.attributes}
        self._set(tuple((written | {name: _attribute(name, value)}).values()))

    def __delitem__(self, name: str) -> None:
        self._set(tuple(each for each in self._node.operation.attributes if each.name != name))

    def clear(self) -> None:
        self._set(())

    def __contains__(self, name: object) -> bool:
        return any(each.name == name for each in self._node.operation.attributes)

    def __iter__(self) -> Iterator[str]:
        return (each.name for each in self._node.operation.attributes)

    def __len__(self) -> int:
        return len(self._node.operation.attributes)

    def _set(self, attributes: tuple[Attribute, ...]) -> None:
        if attributes != self._node.operation.attributes:
            self._node.operation = _operation(self._node.operation.callee, attributes)
