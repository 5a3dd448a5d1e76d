"""Calls a size `INPUT:AXIS` if it has no name, or one that an exporter made up."""

from __future__ import annotations

import re

from onnx_lsp.graph.shapes import dim_text
from onnx_lsp.graph.shapes.declared import place_name
from onnx_lsp.graph.shapes.expressions import Dim, Symbol, from_atom, lone_atom
from onnx_lsp.graph.shapes.scope import Scope

_MADE_UP = re.compile(r"unk__[0-9]+|.*DynamicDimension\.[0-9]+|.*_dynamic_axes_[0-9]+")
_NAME = re.compile(r'"(?:[^"\\]|\\.)*"|\w+')


def named(symbol: Symbol) -> Dim | None:
    """A substitution after which no size of an input is shown as `?`."""
    return from_atom(Symbol(symbol.name)) if symbol.kind == "anonymous" else None


class AxisNames:
    def __init__(self, main: Scope | None) -> None:
        self._places: dict[str, str] = {}  # by the name as an expression spells it
        for given in main.graph.inputs.by_name if main else ():
            fact = main.initial.get(given) if main else None
            for axis, symbol in enumerate(map(lone_atom, fact.shape or ()) if fact else ()):
                if isinstance(symbol, Symbol) and (symbol.kind == "anonymous" or _MADE_UP.fullmatch(symbol.name)):
                    self._places.setdefault(_spelt(symbol.name), place_name(given, axis))

    def for_name(self, name: str) -> str:
        return self._places.get(_spelt(name), name)

    def in_text(self, text: str) -> str:
        """The text holds sizes, types or conditions, in which `named` has been substituted."""
        return _NAME.sub(lambda found: self._places.get(found[0], found[0]), text) if self._places else text


def _spelt(name: str) -> str:
    return dim_text.show(from_atom(Symbol(name)))
