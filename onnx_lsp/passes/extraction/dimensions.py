"""Sizes of the whole model, said in the names that a cut has on its inputs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from onnx_lsp.graph.model.names import Names
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Expr, Symbol, from_atom, lone_atom, symbols_of
from onnx_lsp.graph.shapes.facts import Fact

_WORDS = {"+": "plus", "-": "minus", "*": "times", "//": "div", "%": "mod"}
_LONGEST_NAME = 40


class Dimensions:
    """An expression such as `past + seq` means something only where its names stand alone on inputs.

    Elsewhere it gets a name of its own, and sizes that follow from it are said in that name.
    """

    def __init__(self, inputs: Iterable[Fact], taken: Iterable[str]) -> None:
        self.made_up: dict[str, str] = {}  # each new name, and the expression that it stands for
        self._names = Names(taken)
        self._spelt: set[str] = set()
        self._named: dict[Dim, Dim] = {}
        self._on_inputs: dict[Dim, Dim] = {}
        self._solved: dict[Symbol, Dim] = {}
        sizes = [size for fact in inputs for size in _sizes(fact) if isinstance(size, Expr)]
        sizes = [size for size in dict.fromkeys(sizes) if dim_text.is_nameable(size)]
        self._names.taken.update(symbol.name for size in sizes for symbol in size.symbols)
        for size in sorted(sizes, key=lambda size: (not isinstance(lone_atom(size), Symbol), size.size)):
            if self.expressed(size) is UNKNOWN:
                self._on_inputs[size] = self._name(size)
                self._solve(size, self._on_inputs[size])

    def expressed(self, size: Dim) -> Dim:
        """The size in the names on the cut's inputs, or UNKNOWN."""
        if isinstance(size, int):
            return size
        if size in self._on_inputs:
            return self._on_inputs[size]
        if not dim_text.is_nameable(size) or not size.symbols <= self._solved.keys():
            return UNKNOWN
        result = dims.substitute(size, self._solved.get)
        reads_back = (
            isinstance(lone_atom(result), Symbol) or dim_text.parse(dim_text.show(result), dims.symbol) == result
        )
        return result if reads_back else UNKNOWN

    def named(self, size: Dim) -> Dim:
        """Does what `expressed` does, but gives a name to a size that does not follow from the inputs too."""
        expressed = self.expressed(size)
        if expressed is not UNKNOWN or not dim_text.is_nameable(size):
            return expressed
        return self._named.get(size) or self._name(size)

    def _name(self, size: Dim) -> Dim:
        atom = lone_atom(size)
        if isinstance(atom, Symbol):
            name = self._names.fresh(atom.name) if atom.name in self._spelt else atom.name
        else:
            shown = dim_text.show(size)
            words = "_".join(_WORDS.get(word, word) for word in re.findall(r"[A-Za-z0-9_]+|//|[-+*%]", shown))
            words = f"n{words}" if words[:1].isdigit() else words
            name = self._names.fresh(words if 0 < len(words) <= _LONGEST_NAME else "size")
            self.made_up[name] = shown
        self._spelt.add(name)
        self._names.taken.add(name)
        self._named[size] = dims.symbol(name)
        return self._named[size]

    def _solve(self, size: Expr, name: Dim) -> None:
        """If the size is one new symbol times a number, plus what is known, that symbol is now known too."""
        unknown = size.symbols - self._solved.keys()
        if len(unknown) != 1:
            return
        (symbol,) = unknown
        factor = size.terms.get((symbol,), 0)
        rest = size - from_atom(symbol) * factor
        if factor and symbol not in symbols_of(rest):
            self._solved[symbol] = dims.floor_divide(name - dims.substitute(rest, self._solved.get), factor)


def _sizes(fact: Fact | None) -> Iterator[Dim]:
    while fact:
        yield from fact.shape or ()
        fact = fact.inner
