"""A whole model as one flat graph of numbered vertices, with no names in its structure.

Bodies and local functions are part of it. Each has a "scope" vertex, which its members link to, and so do the node that
holds it and the nodes that call it. One algorithm then covers captures, nesting and the renaming of functions.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from onnx_lsp.passes.comparison.normal_forms import Kind, NormalForm
from onnx_lsp.passes.comparison.options import Side
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Declaration, Node

ROOT = 0  # the scope of the main graph, or of the first function in a text of functions
NONE = -1

# A link is a slot and a vertex. Operand i has slot i + 1, and all operands of a commutative operator have slot 0.
Link = tuple[int, int]
MEMBER = -1  # to the scope. Constants and the members of the root have none, so a constant may stand anywhere
CALLEE = -2
RESULT = -3  # from a later result to its node
PARAMETER = -4  # from input or output i to its scope: PARAMETER - i
BODY = 1 << 30  # from a node to its k-th body, in the order of their names: BODY + k

Role = Literal["scope", "inputs", "outputs", "values", "nodes", "free"]


@dataclass(frozen=True)
class Reading:
    """What a text that leaves things unsaid takes from the other side of a comparison."""

    opsets: Mapping[str, int] = field(default_factory=dict)
    with_functions: bool = True
    by_name: bool = False  # a call is known by its name alone, as it is when the functions are left out
    # For the inputs and outputs of the main graph, the position of their partners. They are read in that order.
    input_partners: Mapping[int, int] = field(default_factory=dict)
    output_partners: Mapping[int, int] = field(default_factory=dict)


@dataclass(eq=False)
class Flow:
    """The lists run parallel, with an entry for each vertex."""

    model: Side
    reading: Reading
    forms: list[NormalForm] = field(default_factory=list)
    links: list[list[Link]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    scopes: list[int] = field(default_factory=list)  # where it is written; NONE for the root and for functions
    roles: list[Role] = field(default_factory=list)
    items: list[int] = field(default_factory=list)  # its index among the items of that role
    sites: dict[int, Site] = field(default_factory=dict)
    inputs: dict[int, list[int]] = field(default_factory=dict)  # by scope
    outputs: dict[int, list[int]] = field(default_factory=dict)
    is_sorted: bool = True  # every link leads to an earlier vertex

    def __len__(self) -> int:
        return len(self.forms)

    @cached_property
    def uses(self) -> list[list[Link]]:
        """The links the other way round."""
        uses: list[list[Link]] = [[] for _ in self.links]
        for vertex, links in enumerate(self.links):
            for slot, source in links:
                uses[source].append((slot, vertex))
        return uses

    @cached_property
    def order(self) -> Sequence[int]:
        """Each vertex after those that it links to. Leaves out those on or after a cycle."""
        if self.is_sorted:
            return range(len(self))
        waiting = list(map(len, self.links))
        order = [vertex for vertex, count in enumerate(waiting) if not count]
        for vertex in order:
            for _, user in self.uses[vertex]:
                waiting[user] -= 1
                if not waiting[user]:
                    order.append(user)
        return order

    @cached_property
    def members(self) -> dict[int, list[int]]:
        """What is written in each scope."""
        members: dict[int, list[int]] = {scope: [] for scope in (NONE, *self.sites)}
        for vertex, scope in enumerate(self.scopes):
            members[scope].append(vertex)
        return members

    @cached_property
    def name_counts(self) -> Counter[str]:
        return Counter(self.names)

    def within(self, scope: int) -> Iterator[int]:
        """The members of a scope and of its bodies."""
        for member in self.members[scope]:
            yield member
            if member in self.sites:
                yield from self.within(member)

    def kind(self, vertex: int) -> Kind:
        return self.forms[vertex].kind

    def operands(self, vertex: int) -> list[int]:
        """In the order of the text, without the omitted ones."""
        return [source for slot, source in self.links[vertex] if 0 <= slot < BODY]

    def bodies(self, vertex: int) -> list[int]:
        return [source for slot, source in self.links[vertex] if slot >= BODY]

    def callee(self, vertex: int) -> int:
        return next((source for slot, source in self.links[vertex] if slot == CALLEE), NONE)

    def holder(self, scope: int) -> int:
        """The node that holds a body."""
        return next((user for slot, user in self.uses[scope] if slot >= BODY), NONE)

    def owner(self, vertex: int) -> int:
        """The node of a later result; any other vertex itself."""
        return self.links[vertex][0][1] if self.kind(vertex) == "result" else vertex

    def results(self, vertex: int) -> dict[int, int]:
        """The vertex of each of a node's results that has a name, by position."""
        found = {0: vertex} if self.names[vertex] else {}
        later = vertex + 1
        while later < len(self) and self.kind(later) == "result":
            position = self.forms[later].operator
            assert isinstance(position, int)
            found[position] = later
            later += 1
        return found

    def site(self, vertex: int) -> Site:
        """The graph that it is written in, or that it stands for."""
        return self.sites[vertex if self.roles[vertex] == "scope" else self.scopes[vertex]]

    def node(self, vertex: int) -> Node | None:
        return self.site(vertex).graph.nodes[self.items[vertex]] if self.roles[vertex] == "nodes" else None

    def declaration(self, vertex: int) -> Declaration | None:
        role = self.roles[vertex]
        if role == "inputs" or role == "outputs" or role == "values":
            return self.site(vertex).declarations(role)[self.items[vertex]]
        return None

    def span(self, vertex: int) -> Span:
        """All its text. A free value has that of the first node that reads it."""
        site, role = self.site(vertex), self.roles[vertex]
        if role == "scope":
            return Span(site.origin, site.origin + site.graph.length)
        if role == "free":
            return self.span(self.uses[vertex][0][1])
        items = site.graph.nodes if role == "nodes" else site.declarations(role)
        return items.span_of(self.items[vertex]).shifted(site.origin)
