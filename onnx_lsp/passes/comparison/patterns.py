"""Every place where a sub-graph occurs."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.passes.comparison.flattening import flatten, root_opsets
from onnx_lsp.passes.comparison.flow import CALLEE, MEMBER, NONE, RESULT, ROOT, Flow, Link, Reading
from onnx_lsp.passes.comparison.labels import Labels
from onnx_lsp.passes.comparison.options import Budget, Checkpoint, Options, OutOfStepsError, Side, carry_on
from onnx_lsp.passes.comparison.wildcards import Loosened, is_open
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span

_NEAR_MISSES = 200  # among which the nearest is named


class PatternMatch(NamedTuple):
    nodes: list[Span]  # in the order of the pattern's nodes
    values: dict[str, str]  # by the pattern's names
    is_certain: bool  # if not, weights that cannot be read were taken to be equal


def find_pattern(pattern: Side, model: Side, options: Options, checkpoint: Checkpoint = carry_on) -> list[PatternMatch]:
    """The pattern's inputs and undefined names stand for any value. In the order of the text."""
    ours, nodes, theirs = _flows(pattern, model, checkpoint)
    may_be_open = () if ours.sites[ROOT].is_function else nodes  # there, `@name` is the function's own attribute
    loosened = Loosened(ours, theirs, (vertex for vertex in may_be_open if is_open(ours.forms[vertex])))
    return _find(loosened, nodes, options, checkpoint)


def near_miss(pattern: Side, model: Side, options: Options) -> str:
    """For a pattern that does not occur: the attribute that is in the way, if that is the cause."""
    ours, nodes, theirs = _flows(pattern, model, carry_on)
    loosened = Loosened(ours, theirs, nodes)
    matcher = _matcher(loosened, nodes, options, carry_on)
    with suppress(OutOfStepsError):
        misses = ([(images[v], name) for v, name in loosened.misfits(images)] for images in matcher.matches())
        for image, name in min(islice(misses, _NEAR_MISSES), key=len, default=[]):
            if name and (node := theirs.node(image)):
                return (
                    f"the pattern does not occur, but would if the {node.operation.callee} of `{theirs.names[image]}` "
                    f"had the same `{name}`; `<...>` stands for any attributes"
                )
    return ""


def _flows(pattern: Side, model: Side, checkpoint: Checkpoint) -> tuple[Flow, list[int], Flow]:
    defines_functions = len(pattern.tree.graphs) > 1
    ours = flatten(pattern, Reading(root_opsets(model), defines_functions), checkpoint)
    theirs = flatten(
        model, Reading(root_opsets(pattern), with_functions=True, by_name=not defines_functions), checkpoint
    )
    nodes = [vertex for vertex in ours.members[ROOT] if ours.kind(vertex) in ("node", "constant")]
    return ours, nodes, theirs


def find_selection(
    model: Side, site: Site, indexes: Container[int], target: Side, options: Options, checkpoint: Checkpoint = carry_on
) -> list[PatternMatch]:
    """Whatever the selected nodes read from outside, initializers too, stands for any value."""
    ours = flatten(model, Reading(root_opsets(target)), checkpoint)
    theirs = ours if target == model else flatten(target, Reading(root_opsets(model)), checkpoint)
    scope = next(scope for scope, other in ours.sites.items() if other.origin == site.origin)
    nodes = [v for v in ours.members[scope] if ours.roles[v] == "nodes" and ours.items[v] in indexes]
    return _find(Loosened(ours, theirs, ()), [v for v in nodes if ours.kind(v) != "result"], options, checkpoint)


def _matcher(flows: Loosened, nodes: list[int], options: Options, checkpoint: Checkpoint) -> _Matcher:
    ours, theirs = flows.ours, flows.theirs
    pattern = _Pattern(ours, nodes)
    if not pattern.shown:
        raise OnnxLspError("the pattern has no nodes")
    if any(ours.forms[vertex].broken for vertex in pattern.fixed):
        raise OnnxLspError("the pattern has a syntax error")
    budget = Budget(limits.SEARCH_STEPS + limits.SEARCH_STEPS_PER_LINK * sum(map(len, theirs.links)), checkpoint)
    labels = Labels(ours, theirs, options, checkpoint, among=pattern.fixed)
    return _Matcher(pattern, labels, budget, is_exact=flows.is_exact)


def _find(flows: Loosened, nodes: list[int], options: Options, checkpoint: Checkpoint) -> list[PatternMatch]:
    matcher = _matcher(flows, nodes, options, checkpoint)
    pattern, labels, theirs = matcher.pattern, matcher.labels, flows.theirs
    found: dict[frozenset[int], PatternMatch] = {}
    try:
        for images in matcher.matches():
            key = frozenset(images[vertex] for vertex in pattern.shown)
            if key not in found and not any(flows.misfits(images)):
                spans = [theirs.span(images[vertex]) for vertex in pattern.shown]
                is_certain = not any(any(labels.doubts(vertex, images[vertex])) for vertex in pattern.fixed)
                found[key] = PatternMatch(spans, matcher.values(), is_certain)
    except OutOfStepsError:
        parts = sum(step.via == NONE for step in matcher.steps)
        cause = f"its {parts} parts are not connected" if parts > 1 else "it is too symmetric"
        raise OnnxLspError(f"the search for the pattern ran out of its budget: {cause}") from None
    return sorted(found.values(), key=lambda occurrence: sorted(occurrence.nodes))


class _Pattern:
    """Some nodes of one scope, with the whole of their bodies and of the functions that they call."""

    def __init__(self, flow: Flow, nodes: list[int]) -> None:
        self.flow = flow
        self.top = {vertex for vertex in nodes if flow.kind(vertex) == "node"}
        closure = sorted(self.top)
        self.fixed = set(closure)
        constants = set(nodes) - self.top
        for vertex in closure:
            inner = [s for slot, s in flow.links[vertex] if s in constants or (s in flow.sites and slot != MEMBER)]
            inner += flow.members[vertex] if vertex in flow.sites else flow.results(vertex).values()
            closure += (new := [other for other in dict.fromkeys(inner) if other not in self.fixed])
            self.fixed.update(new)
        # A constant that none of the nodes reads would only multiply the matches, unless it is all there is.
        self.fixed = {v for v in self.fixed if flow.kind(v) != "constant" or flow.uses[v]} or constants
        self.shown = [vertex for vertex in nodes if vertex in self.fixed and flow.node(vertex)]
        self.links = {v: [link for link in flow.links[v] if link[0] != MEMBER or v not in self.top] for v in self.fixed}
        self.uses: dict[int, list[Link]] = defaultdict(list)
        for vertex, links in self.links.items():
            for slot, source in links:
                self.uses[source].append((slot, vertex))

    def is_searched(self, vertex: int) -> bool:
        """A value that stands for anything and is read once constrains nothing."""
        return vertex in self.fixed or len(self.uses[vertex]) > 1

    def twins(self, labels: list[int]) -> Iterator[tuple[int, int]]:
        """Operands of one commutative node that can swap places with all that hangs on them."""
        shapes: dict[int, int] = {}
        numbers: dict[object, int] = {}
        for vertex in self.flow.order:
            if vertex in self.fixed:
                private = [(slot, self._shape(source, shapes)) for slot, source in self.links[vertex]]
                shapes[vertex] = numbers.setdefault((labels[vertex], *sorted(private)), len(numbers))
                last: dict[int, int] = {}
                for (slot, source), (_, shape) in zip(self.links[vertex], private, strict=True):
                    if slot == 0 and shape >= 0 and self.flow.kind(source) == "node":
                        if shape in last:
                            yield last[shape], source
                        last[shape] = source

    def _shape(self, source: int, shapes: dict[int, int]) -> int:
        if len(self.uses[source]) > 1 or self.flow.kind(source) in ("result", "scope"):
            return -2 - source
        return shapes.get(source, -1)


class _Step(NamedTuple):
    vertex: int
    via: int = NONE  # a neighbour that is matched earlier
    slot: int = 0
    is_operand: bool = False  # of that neighbour


class _Matcher:
    def __init__(self, pattern: _Pattern, labels: Labels, budget: Budget, *, is_exact: bool) -> None:
        """If not `is_exact`, nodes with one label may still differ, and cannot swap places."""
        self.pattern, self.labels, self._budget = pattern, labels, budget
        self._flow = labels.theirs
        self._by_label: dict[int, list[int]] = defaultdict(list)
        for vertex, label in enumerate(labels.exact[1]):
            self._by_label[label].append(vertex)
        self._users: dict[int, dict[tuple[int, int], list[int]]] = {}
        self._images: dict[int, int] = {}
        self._taken: set[int] = set()
        self.steps = list(self._plan())
        self._first_node = next((step.vertex for step in self.steps if step.vertex in pattern.top), NONE)
        self._twins: dict[int, list[tuple[int, int]]] = defaultdict(list)
        if is_exact and not any(map(labels.is_open, pattern.fixed)):
            for twins in pattern.twins(labels.exact[0]):
                for twin in twins:
                    self._twins[twin].append(twins)

    def _plan(self) -> Iterator[_Step]:
        """From the rarest node on, and first along the links that leave the least choice."""
        pattern, planned = self.pattern, set()
        rarity = {v: len(self._by_label[self.labels.exact[0][v]]) for v in pattern.top or pattern.fixed}
        for start in sorted(rarity, key=lambda vertex: (rarity[vertex], -vertex)):
            pending = [(0, _Step(start))]
            while pending:
                vertex = (step := heapq.heappop(pending)[1]).vertex
                if vertex in planned:
                    continue
                planned.add(vertex)
                yield step
                for slot, source in pattern.links.get(vertex, ()):
                    if pattern.is_searched(source):
                        heapq.heappush(pending, (int(slot == 0), _Step(source, vertex, slot, is_operand=True)))
                for slot, user in pattern.uses[vertex]:
                    is_wide = slot in (MEMBER, CALLEE) or vertex not in pattern.fixed or not pattern.links[vertex]
                    heapq.heappush(pending, (0 if slot <= RESULT else 2 + is_wide, _Step(user, vertex, slot)))

    def matches(self) -> Iterator[dict[int, int]]:
        """Each is valid until the next is asked for."""
        stack = [iter(self._candidates(self.steps[0]))]
        while stack:
            vertex = self.steps[len(stack) - 1].vertex
            if (before := self._images.pop(vertex, NONE)) != NONE and self._is_exclusive(vertex):
                self._taken.discard(before)
            if not any(self._assign(vertex, candidate) for candidate in stack[-1]):
                stack.pop()
            elif len(stack) == len(self.steps):
                yield self._images
            else:
                stack.append(iter(self._candidates(self.steps[len(stack)])))

    def _is_exclusive(self, vertex: int) -> bool:
        return vertex in self.pattern.fixed and self.pattern.flow.kind(vertex) != "constant"

    def _candidates(self, step: _Step) -> Iterable[int]:
        label = self.labels.exact[0][step.vertex]
        if step.via == NONE:
            return self._by_label[label]
        image = self._images[step.via]
        if step.is_operand:
            return dict.fromkeys(source for slot, source in self._flow.links[image] if slot == step.slot)
        if image not in self._users:
            users = self._users[image] = defaultdict(list)
            for slot, user in dict.fromkeys(self._flow.uses[image]):
                users[slot, self.labels.exact[1][user]].append(user)
        return self._users[image][step.slot, label]

    def _assign(self, vertex: int, candidate: int) -> bool:
        self._budget.spend(1)
        is_exclusive, images = self._is_exclusive(vertex), self._images
        if (is_exclusive and candidate in self._taken) or not self._is_like(vertex, candidate):
            return False
        images[vertex] = candidate
        affected = ([vertex] if vertex in self.pattern.fixed else []) + [
            u for _, u in self.pattern.uses[vertex] if u in images
        ]
        twins = ((images[a], images[b]) for a, b in self._twins[vertex] if a in images and b in images)
        if all(first < second for first, second in twins) and all(self._spare_links(v) is not None for v in affected):
            if is_exclusive:
                self._taken.add(candidate)
            return True
        del images[vertex]
        return False

    def _is_like(self, vertex: int, candidate: int) -> bool:
        pattern, flow = self.pattern, self._flow
        if vertex not in pattern.fixed:
            return True
        if not self.labels.agree(vertex, candidate):
            return False
        if vertex in pattern.flow.sites:
            return _count_of_members(pattern.flow.uses[vertex]) == _count_of_members(flow.uses[candidate])
        first = self._images.get(self._first_node, candidate)
        if vertex in pattern.top and flow.scopes[first] != flow.scopes[candidate]:
            return False
        return sorted(slot for slot, _ in pattern.links[vertex]) == sorted(s for s, _ in self._links(vertex, candidate))

    def _links(self, vertex: int, image: int) -> list[Link]:
        links = self._flow.links[image]
        return [link for link in links if link[0] != MEMBER] if vertex in self.pattern.top else links

    def _spare_links(self, vertex: int) -> list[Link] | None:
        """The links of its image that no matched operand accounts for. None if one of those has no link."""
        spare = self._links(vertex, self._images[vertex]).copy()
        self._budget.spend(len(spare) // 8)
        for slot, source in self.pattern.links[vertex]:
            if source in self._images:
                if (link := (slot, self._images[source])) not in spare:
                    return None
                spare.remove(link)
        return spare

    def values(self) -> dict[str, str]:
        """Returns the values of the current match, by their names in the pattern."""
        pattern, images = self.pattern, dict(self._images)
        for vertex in pattern.fixed:
            spare = self._spare_links(vertex) or []
            for slot, source in pattern.links[vertex]:
                if source not in images:
                    images[source] = spare.pop(next(i for i, link in enumerate(spare) if link[0] == slot))[1]
        flow, scope = pattern.flow, pattern.flow.scopes[pattern.shown[0]]
        outer = (
            v for v in sorted(images) if v not in pattern.fixed or (flow.scopes[v] == scope and v not in flow.sites)
        )
        return {flow.names[vertex]: self._flow.names[images[vertex]] for vertex in outer if flow.names[vertex]}


def _count_of_members(uses: Sequence[Link]) -> int:
    return sum(slot < 0 and slot != CALLEE for slot, _ in uses)
