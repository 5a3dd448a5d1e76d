"""How the error against a reference grows from block to block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from onnx_lsp.graph.model.blocks.hierarchy import Block, Hierarchy

_ROWS = 40
_LARGE = 0.25  # of the nodes; a block with more is split into its own


@dataclass(frozen=True)
class BlockError:
    name: str  # its path
    error: float  # of its last value that has a counterpart: the norm of the difference over the reference's
    share: float  # of the suspects in it


def error_growth(hierarchy: Hierarchy, errors: Mapping[str, float], shares: Mapping[int, float]) -> list[BlockError]:
    """In the order in which the blocks are computed. `shares` go by node."""

    def inner(block: Block) -> list[Block]:
        return [member for member in hierarchy.members[block] if isinstance(member, Block)]

    def split(block: Block) -> Iterator[Block]:
        for each in inner(block):
            is_large = len(each.nodes) > _LARGE * len(hierarchy.root.nodes) and 2 * len(each.own) < len(each.nodes)
            yield from split(each) if is_large and not each.name[-1:].isdigit() else (each,)

    found = [
        BlockError(block.path, error, sum(shares[index] for index in shares.keys() & block.nodes))
        for block in split(hierarchy.root)
        if (error := hierarchy.error_after(block.nodes, errors)) is not None
    ]
    step = -(-len(found) // _ROWS)
    return [each for at, each in enumerate(found, 1) if each.share or not at % step or at == len(found)]
