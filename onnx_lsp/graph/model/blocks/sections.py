"""The blocks of a whole model as a reader lists them: copies are taken as one, and a body is a block too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from onnx_lsp.graph import traits
from onnx_lsp.graph.model.blocks.hierarchy import Block, Hierarchy, Nodes
from onnx_lsp.graph.model.blocks.series import series_in, title_of

Part = tuple[Hierarchy, Block]


@dataclass(frozen=True, eq=False)
class Section:
    """Inside a repeated one, it has the blocks of every copy."""

    name: str  # such as `layer.0-5` or `if.then`
    repeats: int
    parts: tuple[Part, ...]

    @classmethod
    def whole(cls, hierarchy: Hierarchy, name: str = "") -> Section:
        return cls(name, 1, ((hierarchy, hierarchy.root),))

    @property
    def title(self) -> str:
        return title_of(self.name, self.repeats)

    @property
    def kind(self) -> str:
        return self.parts[0][1].kind

    @property
    def nodes(self) -> Nodes:
        return [(hierarchy, block.nodes) for hierarchy, block in self.parts]

    @property
    def node_count(self) -> int:
        return sum(hierarchy.count(indexes) for hierarchy, indexes in self.nodes)

    @cached_property
    def inner(self) -> list[Section]:
        """Those in its blocks, in the order in which they are computed."""
        return [each._unwrapped() for each in self._namesakes]

    @cached_property
    def _namesakes(self) -> list[Section]:
        groups: dict[str, list[Section]] = {}
        for section in (section for part in self.parts for section in _sections_in(*part)):
            groups.setdefault(section.name, []).append(section)
        return [replace(group[0], parts=tuple(p for each in group for p in each.parts)) for group in groups.values()]

    def _unwrapped(self) -> Section:
        """A block that holds only one other goes by both names."""
        (hierarchy, block), inner = self.parts[0], self._namesakes
        if self.repeats == 1 and len(inner) == 1 and all(hierarchy.wiring.is_auxiliary[i] for i in block.own):
            return replace(inner[0], name=f"{self.name}/{inner[0].name}")._unwrapped()
        return self


def _sections_in(hierarchy: Hierarchy, outer: Block) -> Iterator[Section]:
    if not outer.blocks and hierarchy.bodies.keys().isdisjoint(outer.own):
        return
    firsts, holders = {series.blocks[0]: series for series in series_in(hierarchy, outer)}, Counter[str]()
    for member in hierarchy.members[outer]:
        if isinstance(member, Block):
            if series := firsts.get(member):
                yield Section(series.name, series.repeats, tuple((hierarchy, block) for block in series.blocks))
        elif bodies := {at: body for at, body in hierarchy.bodies.get(member, {}).items() if _computes(body)}:
            operation = hierarchy.graph.nodes[member].operation
            word = operation.callee.name.lower()
            name = f"{word}_{holders[word]}" if holders[word] else word
            holders[word] += 1
            for position, body in bodies.items():
                role = operation.attributes[position].name.removesuffix("_branch")
                yield Section.whole(body, name if role == "body" else f"{name}.{role}")


def _computes(body: Hierarchy) -> bool:
    """Old exporters write a `squeeze` as an If, which is no block."""
    idle = {
        "Constant",
        "Concat",
        "If",
        *traits.MOVE_ELEMENTS,
        *traits.READ_ONLY_SIZES,
        *traits.COMPARISONS,
        *traits.CASTS,
    }
    return any(callee.name not in idle for callee in body.graph.callees)
