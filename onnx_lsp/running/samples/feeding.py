"""Matches a nested sample to a model's flat inputs, and reads the sizes of the dimensions from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from onnx_lsp.graph.model.interface import defaults_of
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.declared import DimNames, dimension_names, fact_of_type, name_unknown_dims
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Symbol, SymbolKind, lone_atom
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact
from onnx_lsp.lint.project.run_results import Misfit
from onnx_lsp.running.samples import arrays, nesting
from onnx_lsp.running.samples.arrays import Array, LeafError
from onnx_lsp.running.samples.nesting import KeyPath, show_path
from onnx_lsp.text.syntax.spelling import did_you_mean
from onnx_lsp.text.syntax.tree import Graph

_KINDS: tuple[SymbolKind, ...] = ("model", "anonymous")  # of a size that is bound by its name, or by its place


class Input(NamedTuple):
    name: str
    fact: Fact
    has_default: bool


def inputs_of(graph: Graph, bound: Mapping[str, int]) -> tuple[Input, ...]:
    names = DimNames(dimension_names(graph.inputs.items), bound)
    defaults = defaults_of(graph)
    return tuple(
        Input(given.name, name_unknown_dims(fact_of_type(given.type, names), given.name, bound), given.name in defaults)
        for given in graph.inputs
    )


@dataclass
class Feeds:
    values: dict[str, Any] = field(default_factory=dict)
    sizes: dict[Symbol, int] = field(default_factory=dict)
    misfits: list[Misfit] = field(default_factory=list)
    misnamed: list[Misfit] = field(default_factory=list)  # no runtime holds a sample to the names of dimensions

    @property
    def dims(self) -> dict[str, int]:
        return {symbol.name: size for symbol, size in self.sizes.items() if symbol.kind == "model"}


def is_mask(name: str) -> bool:
    return "mask" in name.lower()


def plain_name(name: str) -> str:
    """`past.0.key` and `past_0_key` are one name."""
    return name.replace(".", "_")


def feed(sample: Any, inputs: tuple[Input, ...], bound: Mapping[str, int] | None = None) -> Feeds:
    """A mapping, dataclass or named tuple feeds the inputs by name; a list or tuple feeds them in order."""
    branch = nesting.branch_of(sample)
    by_position = branch is None or (all(isinstance(key, int) for key in branch.keys) and branch.kind != "dict")
    matcher = _Matcher(inputs, {Symbol(name, kind): size for name, size in (bound or {}).items() for kind in _KINDS})
    if by_position:
        matcher.by_position(sample)
    else:
        matcher.by_name(sample, (), {""})
    return matcher.finish()


class _Matcher:
    def __init__(self, inputs: tuple[Input, ...], bound: Mapping[Symbol, int]) -> None:
        self._bound = bound
        self._inputs = {given.name: given for given in inputs}
        self._by_plain_name = {plain_name(given.name): given for given in reversed(inputs)}
        self._prefixes = {
            prefix for name in self._by_plain_name for prefix in accumulate(f"{part}_" for part in name.split("_"))
        }
        self._paths: dict[str, KeyPath] = {}
        self._surplus: list[KeyPath] = []
        self._axes: list[tuple[Input, KeyPath, Array, int, Dim]] = []
        self._feeds = Feeds()

    def by_name(self, value: Any, path: KeyPath, spellings: set[str]) -> None:
        """A field of a named tuple is spelt by its name or by its index."""
        branch = nesting.branch_of(value)
        assert branch
        for index, (key, child) in enumerate(zip(branch.keys, branch.children, strict=True)):
            if child is None:
                continue
            here, words = (*path, key), {str(key), str(index)} if branch.kind == "namedtuple" else {str(key)}
            names = {start + plain_name(word) for start in spellings for word in words}
            starts = {f"{name}_" for name in names} & self._prefixes
            exact = (self._inputs.get(mark.join(map(str, here))) for mark in "._")
            given = next(filter(None, (*exact, *map(self._by_plain_name.get, sorted(names)))), None)
            if given:
                self._take(given, here, child)
            elif starts and nesting.branch_of(child):
                self.by_name(child, here, starts)
            elif next(nesting.leaves(child, path=here), None):
                self._surplus.append(here)

    def by_position(self, sample: Any) -> None:
        wanted = [given for given in self._inputs.values() if not given.has_default]
        if len(wanted) == 1 and (arrays.is_plain(sample) and wanted[0].fact.rank == _depth(sample)):
            found: list[tuple[KeyPath, Any]] = [((), sample)]
        elif isinstance(sample, list | tuple) and len(sample) == len(wanted) and self._takes_containers:
            found = [((index,), item) for index, item in enumerate(sample)]
        else:
            found = list(nesting.leaves(sample, lambda value: value is not sample and arrays.is_plain(value)))
        wanted += [given for given in self._inputs.values() if given.has_default]
        for given, (path, leaf) in zip(wanted, found, strict=False):
            self._take(given, path, leaf)
        self._surplus += [path for path, _ in found[len(wanted) :]]

    @property
    def _takes_containers(self) -> bool:
        return any(given.fact.kind not in ("tensor", "") for given in self._inputs.values())

    def _take(self, given: Input, path: KeyPath, leaf: Any) -> None:
        if given.name in self._paths:
            self._misfit(given, f"{show_path(self._paths[given.name])} and {show_path(path)} both feed `{given.name}`")
            return
        self._paths[given.name] = path
        try:
            self._feeds.values[given.name] = self._value(given, given.fact, path, leaf)
        except LeafError as error:
            self._misfit(given, f"{show_path(path)} {error}, but `{given.name}` is {given.fact}")

    def _value(self, given: Input, fact: Fact, path: KeyPath, leaf: Any) -> Any:
        inner = fact.inner or ANYTHING
        if fact.kind == "optional":
            return None if leaf is None else self._value(given, inner, path, leaf)
        if fact.kind == "seq":
            if not isinstance(leaf, list | tuple):
                raise LeafError("is no list")
            return [self._value(given, inner, (*path, index), item) for index, item in enumerate(leaf)]
        if fact.kind == "map":
            return _map(fact, leaf)
        array = arrays.to_array(leaf)
        shape = fact.shape
        if shape is not None and not array.size and isinstance(leaf, list):  # brackets cannot show what follows a 0
            rest = (dims.substitute(size, self._bound.get) for size in shape[array.ndim :])
            array = array.reshape(*array.shape, *(size if isinstance(size, int) else 0 for size in rest))
        if fact.element:
            array = arrays.converted(array, fact.element)
        pairs = list(zip(shape or (), array.shape, strict=False))
        if shape is not None and (len(shape) != array.ndim or any(isinstance(d, int) and d != n for d, n in pairs)):
            raise LeafError(f"is {arrays.type_text(array)}")
        if given.fact.kind != "seq":  # the members of a sequence may differ
            self._axes += [(given, path, array, axis, d) for axis, (d, _) in enumerate(pairs) if d is not UNKNOWN]
        return array

    def _misfit(self, given: Input | None, message: str) -> None:
        self._feeds.misfits.append(Misfit(given.name if given else None, message))

    def finish(self) -> Feeds:
        self._bind_sizes()
        absent = [given for name, given in self._inputs.items() if name not in self._paths and not given.has_default]
        missing = {given.name: given for given in absent if given.fact.kind != "optional"}
        self._feeds.values |= {given.name: None for given in absent if given.name not in missing}
        for path in self._surplus:
            guess = did_you_mean("_".join(map(str, path)), missing)
            self._misfit(None, f"{show_path(path)} feeds no input of the model{guess}")
        for given in missing.values():
            self._misfit(given, f"the sample has nothing for `{given.name}`, which is {given.fact}")
        return self._feeds

    def _bind_sizes(self) -> None:
        sizes, origins, reported = self._feeds.sizes, dict[Symbol, KeyPath](), set()
        for given, path, array, axis, dim in sorted(self._axes, key=lambda entry: lone_atom(entry[4]) is None):
            size, atom = array.shape[axis], lone_atom(dim)
            expected = dims.substitute(dim, lambda symbol: self._bound.get(symbol, sizes.get(symbol)))
            if solution := dims.solve(expected, size):
                sizes[solution[0]], origins[solution[0]] = solution[1], path
            elif dims.differ(expected, size) and given.name not in reported:
                reported.add(given.name)
                origin = f" in {show_path(origins[atom])}" if isinstance(atom, Symbol) and atom in origins else ""
                known = f", and `{dim_text.show(dim)}` is {expected}{origin}" if isinstance(expected, int) else ""
                message = f"{show_path(path)} is {arrays.type_text(array)}, but `{given.name}` is {given.fact}{known}"
                if atom in self._bound:
                    self._misfit(given, f"{message} in `dims`")
                else:
                    self._feeds.misnamed.append(Misfit(given.name, f"the sample's {message}" if path else message))


def _depth(value: Any) -> int:
    try:
        return arrays.to_array(value).ndim
    except LeafError:
        return -1


def _map(fact: Fact, leaf: Any) -> dict[Any, Any]:
    if not isinstance(leaf, Mapping):
        raise LeafError("is no dict")
    try:
        keys = list(map(str if fact.element == "string" else int, leaf))
    except (TypeError, ValueError):
        raise LeafError("has a key that is no integer") from None
    values = arrays.converted(arrays.to_array(list(leaf.values())), fact.inner.element if fact.inner else "float")
    return dict(zip(keys, values.tolist(), strict=True))
