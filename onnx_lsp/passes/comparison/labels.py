"""A number for each vertex of two flows, equal where the vertices may stand for each other."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

from onnx_lsp.passes.comparison.contents import Contents, Gap
from onnx_lsp.passes.comparison.flow import ROOT, Flow
from onnx_lsp.passes.comparison.normal_forms import KERNEL_OPERANDS, NormalForm, NormalValue
from onnx_lsp.passes.comparison.options import Checkpoint, Options

Sides = tuple[list[int], list[int]]
_SAMPLED = 3


class Labels:
    """Equal labels are necessary for a pair. They are sufficient too, unless `agree` has to look at the numbers.

    That is so under a tolerance, which is not transitive, and for tensors whose like cannot be read on one side.
    """

    def __init__(
        self,
        ours: Flow,
        theirs: Flow,
        options: Options,
        checkpoint: Checkpoint,
        among: Iterable[int] | None = None,
        *,
        by_address: bool = False,
    ) -> None:
        """With `among`, only those of our vertices matter, and only the tensors like theirs are read.

        `by_address` reads no bytes that both sides share. A pair found so is sound, but one may be missed.
        """
        self.ours, self.theirs, self.options = ours, theirs, options
        self._checkpoint, self._by_address = checkpoint, by_address
        self._addresses: dict[Contents, Hashable] = {}  # of the bytes that both sides share
        self._numbers: dict[Hashable, int] = {}
        self._classes: dict[Contents, Hashable] = {}
        self._unsettled: set[Contents] = set()
        self.unreadable: dict[Contents, str] = {}  # with the reason
        distinct = [list(dict.fromkeys(flow.forms)) for flow in (ours, theirs)]
        self._classify(distinct if among is None else [[ours.forms[vertex] for vertex in among], distinct[1]])
        by_form = {form: self._label(form) for side in distinct for form in side}
        self._open = {m for m in by_form if self._unsettled and not self._unsettled.isdisjoint(contents_in(m))}
        self.exact: Sides = self._of_vertices(ours, by_form), self._of_vertices(theirs, by_form)

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _of_vertices(self, flow: Flow, by_form: dict[NormalForm, int]) -> list[int]:
        labels = list(map(by_form.__getitem__, flow.forms))
        if self.options.strict_names:
            return [self._number((label, names_of(flow, vertex))) for vertex, label in enumerate(labels)]
        return labels

    def _label(self, form: NormalForm) -> int:
        attributes = tuple((name, self._key(value)) for name, value in sorted(form.attributes.items()))
        broken = form if form.broken else None
        return self._number((form.kind, form.operator, form.edition, form.results, attributes, broken))

    def _key(self, value: NormalValue) -> Hashable:
        if isinstance(value, Contents):
            return value.element, value.dims, self._classes.get(value)
        return tuple(map(self._key, value)) if type(value) is tuple else value

    @cached_property
    def families(self) -> Sides:
        """Equal for the same operator, or for tensors of the same type."""

        def of_vertices(flow: Flow) -> list[int]:
            numbers = {}
            for form in dict.fromkeys(flow.forms):
                contents = form.contents
                key = (form.kind, form.operator, contents and (contents.element, contents.dims))
                numbers[form] = self._number(key)
            return list(map(numbers.__getitem__, flow.forms))

        return of_vertices(self.ours), of_vertices(self.theirs)

    @cached_property
    def rough(self) -> Sides:
        """A label that one side lacks says nothing of where its vertex belongs, and gives way to the family."""
        shared = set(self.exact[0]) & set(self.exact[1])
        ours, theirs = (
            [label if label in shared else family for label, family in zip(exact, families, strict=True)]
            for exact, families in zip(self.exact, self.families, strict=True)
        )
        return ours, theirs

    def _classify(self, distinct: list[list[NormalForm]]) -> None:
        by_type: dict[Hashable, tuple[list[Contents], list[Contents]]] = defaultdict(lambda: ([], []))
        for side, side_forms in enumerate(distinct):
            for form in side_forms:
                for contents in contents_in(form):
                    if not (self.options.ignore_weights and contents.is_weight):
                        by_type[contents.element, contents.dims][side].append(contents)
        for ours, theirs in by_type.values():
            if not (ours and theirs):
                continue  # with nothing to hold them against, they need not be read
            group = self._without_shared(ours, theirs)
            if not group:
                continue
            readable = [contents for contents in group if self._can_read(contents)]
            if len(readable) < len(group):
                self._unsettled.update(group)
            elif self.options.is_tolerant and group[0].is_inexact:
                self._unsettled.update(group)
                self._cluster(group)
            else:
                self._classes.update((contents, contents.digest(self._checkpoint)) for contents in group)

    def _without_shared(self, ours: list[Contents], theirs: list[Contents]) -> list[Contents]:
        addresses = {c: c.address for c in (*ours, *theirs) if c.tensor.external}
        shared = {addresses.get(c) for c in ours} & {addresses.get(c) for c in theirs} - {None}
        self._addresses.update((c, address) for c, address in addresses.items() if address in shared)
        if not self._by_address:
            return [*ours, *theirs]
        self._classes.update((c, address) for c, address in addresses.items() if address in shared)
        return [contents for contents in (*ours, *theirs) if contents not in self._addresses]

    @property
    def shares_bytes(self) -> bool:
        return bool(self._addresses)

    def doubts(self, ours: int, theirs: int) -> Iterator[str]:
        """For each pair of tensors of two vertices that may or may not be equal, the reason."""
        forms = (self.ours.forms[ours], self.theirs.forms[theirs]) if self.unreadable else ()
        for mine, other in zip(*map(contents_in, forms), strict=False):
            if not self._are_the_same(mine, other) and (mine in self.unreadable or other in self.unreadable):
                yield self.unreadable.get(mine) or f"in the reference, {self.unreadable[other]}"

    def _are_the_same(self, ours: Contents, theirs: Contents) -> bool:
        return ours in self._addresses and self._addresses[ours] == self._addresses.get(theirs)

    def _can_read(self, contents: Contents) -> bool:
        self._checkpoint()
        if obstacle := contents.obstacle():
            self.unreadable[contents] = obstacle
        return not obstacle

    def _cluster(self, group: list[Contents]) -> None:
        """Two tensors get different classes only if a gap wider than the tolerance lies between their first values."""
        samples = {contents: contents.sample() for contents in group}
        classes: dict[Contents, list[Hashable]] = {contents: [] for contents in group}
        if group[0].element.startswith("complex") or self.options.rtol >= 0.5:
            return
        for position in range(min(_SAMPLED, group[0].size)):
            values = {sample[position] for sample in samples.values()}
            clusters: dict[float, Hashable] = {}
            below = -math.inf
            for value in sorted(filter(math.isfinite, values)):
                # Twice the tolerance covers a pair on either side of this gap, whichever of the two is the reference.
                reach = 2 * (self.options.atol + self.options.rtol * max(abs(value), abs(below)))
                clusters[value] = clusters[below] if below in clusters and value - below <= reach else value
                below = value
            for contents, sample in samples.items():
                classes[contents].append(clusters.get(sample[position], str(sample[position])))
        self._classes.update((contents, tuple(found)) for contents, found in classes.items())

    def is_open(self, ours: int) -> bool:
        """Whether its label leaves something for `agree` to decide."""
        return self.ours.forms[ours] in self._open

    def agree(self, ours: int, theirs: int) -> bool:
        if self.exact[0][ours] != self.exact[1][theirs]:
            return False
        form = self.ours.forms[ours]
        if form.kernel_shape != self.theirs.forms[theirs].kernel_shape and not self.same_kernel_shape(ours, theirs):
            return False
        if form not in self._open:
            return True
        mine, other = self.ours.forms[ours].attributes, self.theirs.forms[theirs].attributes
        return all(self.same_value(value, other[name]) for name, value in mine.items())

    def same_kernel_shape(self, ours: int, theirs: int) -> bool:
        """Where one side leaves it out, its kernel has the say."""
        mine, other = self.ours.forms[ours].kernel_shape, self.theirs.forms[theirs].kernel_shape
        if mine == other:
            return True
        return (
            _is_implied(self.theirs, theirs, mine)
            if other is None
            else mine is None and _is_implied(self.ours, ours, other)
        )

    def same_value(self, ours: NormalValue, theirs: NormalValue) -> bool:
        if self._key(ours) != self._key(theirs):
            return False
        if isinstance(ours, Contents) and isinstance(theirs, Contents):
            return ours not in self._unsettled or self.gap(ours, theirs) is None
        return type(ours) is not tuple or (type(theirs) is tuple and all(map(self.same_value, ours, theirs)))

    def gap(self, ours: Contents, theirs: Contents) -> Gap | None:
        """None also if one of them cannot be read: it is then not compared."""
        if ours in self.unreadable or theirs in self.unreadable or self._are_the_same(ours, theirs):
            return None
        return ours.gap(theirs, self.options, self._checkpoint)


def _is_implied(flow: Flow, convolution: int, kernel_shape: NormalValue) -> bool:
    node = flow.node(convolution)
    slot = 1 + KERNEL_OPERANDS[node.operation.callee.name] if node else 0
    kernel = next((source for at, source in flow.links[convolution] if at == slot), convolution)
    contents, declaration = flow.forms[kernel].contents, flow.declaration(kernel)
    dims = contents.dims if contents else declaration and declaration.type and declaration.type.dims
    return not dims or not all(isinstance(dim, int) for dim in dims[2:]) or dims[2:] == kernel_shape


def contents_in(form: NormalForm) -> Iterator[Contents]:
    for value in form.attributes.values():
        for item in value if type(value) is tuple else (value,):
            if isinstance(item, Contents):
                yield item


def names_of(flow: Flow, vertex: int) -> tuple[str, str]:
    """What `strict-names` compares: the name of a value or a function, and the label of a node."""
    kind, node = flow.kind(vertex), flow.node(vertex)
    if kind == "scope":
        site = flow.sites[vertex]
        return str(site.graph.callee) if site.is_function and vertex != ROOT else "", ""
    # An output only repeats the name of its value.
    return "" if kind == "output" else flow.names[vertex], (node.label or "") if node and kind == "node" else ""
