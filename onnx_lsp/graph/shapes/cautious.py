"""The inference that rewrites rely on, and which of the usual inference's sizes it bears out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from onnx_lsp.graph.shapes import exact_sizes
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Symbol, symbols_of
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.inference import Environment, Inference, infer
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.text.syntax.tree import Tree


def infer_cautiously(tree: Tree, environment: Environment) -> Inference:
    """Infers what holds wherever the model runs. A second pass makes use of the axes that cannot be empty."""
    first = infer(tree, environment := replace(environment, dims={}, cautious=True))
    conditions = set(_enforced_conditions(first.main)) if first.main else ()
    nonempty = frozenset(symbol for condition in conditions for symbol in exact_sizes.kept_above_zero(condition))
    return infer(tree, replace(environment, nonempty=nonempty)) if nonempty else first


def _enforced_conditions(scope: Scope) -> Iterator[Condition]:
    """Yields the conditions of the nodes that an output needs, since a runtime may skip the others."""
    needed = set(scope.graph.outputs.by_name)
    for node, outcome in zip(reversed(scope.graph.nodes.items), reversed(scope.outcomes), strict=True):
        if not needed.isdisjoint(filter(None, node.outputs)):
            needed.update(node.reads)
            yield from outcome.conditions


class Doubts:
    """Finds the sizes that the usual inference has only from a shared name, or that are off for an empty tensor.

    A runtime believes a declared type: it folds a declared number, and gives values of one declared shape one buffer.
    """

    def __init__(self, usual: Inference, cautious: Inference) -> None:
        axes: dict[Symbol, list[Symbol]] = defaultdict(list)  # for each name, the axes of inputs that have it
        tied: dict[Symbol, set[Symbol]] = {}
        if usual.main and cautious.main:
            for name in usual.main.graph.inputs.by_name:
                sizes = zip(usual.main.fact(name).shape or (), cautious.main.fact(name).shape or (), strict=False)
                for named, own in sizes:
                    for symbol in symbols_of(named):
                        axes[symbol] += symbols_of(own)
            tied = _tied_axes(cautious.main)
        self._shares_names = any(found[1:] for found in axes.values())
        self._loose = {name for name, found in axes.items() if found[1:] and not tied.get(found[0], set()) >= {*found}}

    def axes_of(self, usual: Fact, cautious: Fact) -> list[int] | None:
        """Returns the axes of a value whose sizes must not be declared, or None if even its rank is in doubt."""
        if usual.rank != cautious.rank and self._shares_names:
            return None
        shape = usual.shape or ()
        exact = cautious.shape or () if usual.rank == cautious.rank else (UNKNOWN,) * len(shape)
        return [axis for axis, pair in enumerate(zip(shape, exact, strict=True)) if self._is_doubted(*pair)]

    def _is_doubted(self, size: Dim, exact: Dim) -> bool:
        if exact is UNKNOWN:  # with no shared name, the size comes from the declared type of a custom operator
            return self._shares_names
        return size != exact if isinstance(size, int) else not self._loose.isdisjoint(symbols_of(size))


def _tied_axes(scope: Scope) -> dict[Symbol, set[Symbol]]:
    """Returns, for each symbol, all those that the nodes hold against it, directly or by way of others."""
    groups: dict[Symbol, set[Symbol]] = {}
    for condition in set(_enforced_conditions(scope)):
        if condition.relation in ("equal", "broadcast", "one-or-equal"):
            largest, *others = sorted(
                [set(), *(groups.setdefault(each, {each}) for each in condition.symbols | _parts_in(condition))],
                key=len,
                reverse=True,
            )
            for group in (group for group in others if group is not largest):
                largest |= group
                groups |= dict.fromkeys(group, largest)
    return groups


def _parts_in(condition: Condition) -> set[Symbol]:
    broadcasts = (each for each in condition.symbols if isinstance(each, exact_sizes.Broadcast))
    return {symbol for each in broadcasts for part in each.parts for symbol in symbols_of(part)}
