"""The tree of a graph's blocks, which the outline, folding, the graph, `show` and `info` share."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import TypeAlias

from onnx_lsp.graph.model.blocks.paths import Path, place
from onnx_lsp.graph.model.blocks.wiring import Wiring
from onnx_lsp.graph.model.order import in_order
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.splice import indexes_of_true


@dataclass(eq=False, repr=False)
class Block:
    """Its nodes need not stand together. Each holds a node, unless it is the root of an empty graph."""

    name: str
    kind: str = ""  # the class of its module, where that is recorded
    around: tuple[Block, ...] = ()  # from the root inwards
    blocks: dict[str, Block] = field(default_factory=dict)
    own: list[int] = field(default_factory=list)  # the nodes that lie in no smaller block

    @cached_property
    def chain(self) -> tuple[Block, ...]:
        return (*self.around, self)

    @cached_property
    def path(self) -> str:
        return "/".join(block.name for block in self.chain[1:])

    @cached_property
    def nodes(self) -> list[int]:
        """At any depth, in the order of the text."""
        return sorted(chain(self.own, *(block.nodes for block in self.blocks.values()))) if self.blocks else self.own

    def holds(self, other: Block) -> bool:
        return len(self.around) < len(other.chain) and other.chain[len(self.around)] is self

    def walk(self) -> Iterator[Block]:
        """Itself first."""
        yield self
        for block in self.blocks.values():
            yield from block.walk()

    def runs(self) -> Iterator[range]:
        """The stretches of its nodes that stand together."""
        starts = [at for at, index in enumerate(self.nodes) if not at or self.nodes[at - 1] != index - 1]
        for start, stop in zip(starts, [*starts[1:], len(self.nodes)], strict=False):
            yield range(self.nodes[start], self.nodes[stop - 1] + 1)


Member: TypeAlias = Block | int  # of a block: a smaller one, or a node of its own
Nodes: TypeAlias = Sequence[tuple["Hierarchy", Sequence[int]]]  # some of each of several graphs


class Hierarchy:
    def __init__(self, site: Site, text: str) -> None:
        self.site, self.graph, self.wiring = site, site.graph, Wiring(site.graph)
        paths, self._kinds, self.recorded, guessed = place(site, text, self.wiring)
        self.root = Block("")
        self._blocks: dict[Path, Block] = {(): self.root}
        self.block_of = list(map(self._block, paths))
        for index, block in enumerate(self.block_of):
            block.own.append(index)
        self.guessed, self._text = set(map(self._block, guessed)), text

    @cached_property
    def bodies(self) -> dict[int, dict[int, Hierarchy]]:
        """By the node that holds them, and by the position of the attribute."""
        holders = indexes_of_true(map(attrgetter("operation.bodies"), self.graph.nodes))
        return {
            index: {
                at: Hierarchy(self.site.body(index, at), self._text) for at in self.graph.nodes[index].operation.bodies
            }
            for index in holders
        }

    def count(self, nodes: Sequence[int]) -> int:
        """Counts these nodes, and those in their bodies."""
        operations = (self.graph.nodes[index].operation for index in (nodes if self.graph.depth > 1 else ()))
        return len(nodes) + sum(body.node_count for each in operations for body in each.bodies.values())

    def _block(self, path: Path) -> Block:
        if path not in self._blocks:
            outer = self._block(path[:-1])
            self._blocks[path] = outer.blocks[path[-1]] = Block(path[-1], self._kinds.get(path, ""), outer.chain)
        return self._blocks[path]

    def member_at(self, index: int, depth: int) -> Member:
        """What holds a node among the members of its block at that depth. The root has the depth 0."""
        chain = self.block_of[index].chain
        return chain[depth + 1] if depth + 1 < len(chain) else index

    @cached_property
    def members(self) -> dict[Block, list[Member]]:
        """Returns each block's members, each after those that feed it, as far as they form no circle."""
        needs: dict[Member, dict[Member, None]] = {}
        for index, producers in enumerate(self.wiring.producers):
            block = self.block_of[index]
            for producer in sorted(producers):
                depth, other = len(block.around), self.block_of[producer]
                if other is block:  # the usual case, for which the walk below is not needed
                    needs.setdefault(index, {})[producer] = None
                    continue
                while not block.chain[depth].holds(other):
                    depth -= 1
                needed = self.member_at(producer, depth)
                # Exporters share sizes among blocks, in any direction.
                if isinstance(needed, int) or not self.wiring.is_auxiliary[producer]:
                    needs.setdefault(self.member_at(index, depth), {})[needed] = None
        return {
            block: in_order(
                sorted([*block.own, *block.blocks.values()], key=self._start_of),
                lambda member: needs.get(member, ()),
                breaks_cycles=True,
            )
            for block in self._blocks.values()
        }

    def _start_of(self, member: Member) -> int:
        """Constants do not count, since some exporters write them all at the top."""
        if isinstance(member, int):
            return member
        return next((index for index in member.nodes if not self.wiring.is_constant[index]), member.nodes[0])

    def order(self) -> list[int]:
        """All nodes, each after those that it reads, with each block's together as far as that allows."""

        def nodes_of(block: Block) -> Iterator[int]:
            for member in self.members[block]:
                yield from (member,) if isinstance(member, int) else nodes_of(member)

        return in_order(nodes_of(self.root), lambda index: sorted(self.wiring.producers[index]), breaks_cycles=True)

    @cached_property
    def results(self) -> dict[Block, list[str]]:
        """The values that leave each block, without constants and shape arithmetic."""
        found: dict[Block, list[str]] = {block: [] for block in self._blocks.values()}
        wiring, nodes, outputs = self.wiring, self.graph.nodes, self.graph.outputs.by_name
        for index, block in enumerate(self.block_of):
            for name in filter(None, () if wiring.is_auxiliary[index] else nodes[index].outputs):
                readers = {self.block_of[other] for other in self.graph.chunks.readers(name)}
                for around in reversed(block.chain):
                    if name not in outputs and all(map(around.holds, readers)):
                        break
                    found[around].append(name)
        return found

    def error_after(self, nodes: Collection[int], errors: Mapping[str, float]) -> float | None:
        """The error of the last value that some nodes compute, among those for which it is known."""
        computed = (index for index in sorted(nodes, reverse=True) if not self.wiring.is_auxiliary[index])
        return next((errors[name] for i in computed for name in self.graph.nodes[i].outputs if name in errors), None)
