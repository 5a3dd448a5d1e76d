"""Chooses the blocks that become functions: first those that repeat, largest first, and then single ones."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.model.blocks.hierarchy import Block
from onnx_lsp.passes.steps.local_functions import can_be_one_call
from onnx_lsp.passes.steps.readable.alignment import Fragment, align, is_anchor
from onnx_lsp.passes.steps.readable.functions import Part, exposed, in_order, make_function
from onnx_lsp.passes.steps.readable.roles import Function, Roles

_SHARED = 0.75  # of a block's nodes must be in the function
_VARIANTS = 32  # blocks of one key that look for copies, so that time stays linear
_SINGLE = range(5, 400)  # nodes of a block that occurs once
_MOST_OF_ITS_CALLER = 0.85
_SINGLE_INPUTS, _SINGLE_OUTPUTS = 20, 4


def find_functions(roles: Roles, graphs: Sequence[Function], spare: int) -> list[Function]:
    """The model gets no more than `spare` further nodes. A function with one call adds that call."""
    return _Finder(roles, graphs, spare).run()


class _Finder:
    def __init__(self, roles: Roles, graphs: Sequence[Function], spare: int) -> None:
        self._roles, self._spare = roles, spare
        self._members: dict[Block, list[Node]] = defaultdict(list)
        self._done: set[Block] = set()
        self._functions: list[Function] = []
        for node in (node for each in graphs for node in each.graph):
            for block in roles.of[node].block.chain[1:]:
                self._members[block].append(node)

    def _size(self, nodes: Sequence[Node]) -> int:
        return sum(not self._roles.of[node].is_auxiliary for node in nodes)

    def run(self) -> list[Function]:
        sizes = {block: self._size(nodes) for block, nodes in self._members.items()}
        blocks = sorted((block for block in sizes if sizes[block] > 1), key=lambda block: -sizes[block])
        keys, tries = {block: self._key(block) for block in blocks}, Counter[Hashable]()
        alike = defaultdict[Hashable, list[Block]](list)
        for block in blocks:
            alike[keys[block]].append(block)
        for block in blocks:
            if tries[keys[block], sizes[block]] < _VARIANTS and (first := self._part(block)):
                tries[keys[block], sizes[block]] += 1
                others = (b for b in alike[keys[block]] if _SHARED * sizes[block] <= sizes[b] <= sizes[block])
                self._repeated(first, list(filter(None, map(self._part, others))))
        for block in blocks:
            if part := self._part(block):
                self._single(part)
        for function in list(self._functions):
            if function.count < _SINGLE.stop and all(map(self._roles.operator, function.graph)):
                for branch in _branches(function):
                    self._single(branch)
        return self._functions

    def _key(self, block: Block) -> Hashable:
        operators = [node.operator for node in self._members[block] if not self._roles.of[node].is_auxiliary]
        return frozenset(Counter(filter(is_anchor, operators)).items() or operators)

    def _part(self, block: Block) -> Part | None:
        """Returns what is left of a block, in the graph or function that has most of it."""
        left = [] if block in self._done else [node for node in self._members[block] if not node.is_removed]
        if not left:
            return None
        ((graph, count),) = Counter(node.graph for node in left).most_common(1)
        home, nodes = self._roles.functions[graph], in_order([node for node in left if node.graph is graph])
        return Part(home, block, nodes) if self._size(nodes) > 1 and count < home.count else None

    def _repeated(self, first: Part, others: Sequence[Part]) -> None:
        roles, size = self._roles, self._size(first.nodes)
        ours, core, taken, varying = (
            Fragment(roles, first.nodes),
            first.nodes,
            set(first.nodes),
            set[tuple[Node, str]](),
        )
        found = [(first, {node: node for node in first.nodes})]
        for other in (other for other in others if taken.isdisjoint(other.nodes)):
            pairs = align(ours, Fragment(roles, other.nodes))
            common = [node for node in core if node in pairs]
            settings = ((node, *each) for node in common for each in roles.of[node].settings.items())
            differing = varying | {
                (node, n) for node, n, value in settings if roles.of[pairs[node]].settings[n] != value
            }
            if self._size(common) >= _SHARED * max(size, self._size(other.nodes)) and len(differing) < len(common):
                found.append((other, pairs))
                core, varying = common, differing
                taken.update(other.nodes)
        parts = [part._replace(nodes=[pairs[node] for node in core]) for part, pairs in found] if found[1:] else []
        parts = [part for part in parts if can_be_one_call(in_order(part.nodes))]
        if len(parts) * len(core) > len(parts) + len(core):
            self._make(sorted(parts, key=lambda part: (part.home.graph.site.origin, part.nodes[0].at)))

    def _single(self, part: Part) -> None:
        home, _, nodes = part
        inputs = {value for node in nodes for value in node.reads if value and value not in self._roles.literals}
        inputs.difference_update(value for node in nodes for value in node.results)
        is_apt = self._size(nodes) in _SINGLE and len(nodes) <= _MOST_OF_ITS_CALLER * home.count
        if (
            is_apt
            and len(inputs) <= _SINGLE_INPUTS
            and len(exposed(nodes)) <= _SINGLE_OUTPUTS
            and can_be_one_call(nodes)
        ):
            self._make([part])

    def _make(self, parts: Sequence[Part]) -> None:
        saved = (len(parts) - 1) * sum(node.operator != "Constant" for node in parts[0].nodes) - len(parts)
        if self._spare + saved >= 0 and (function := make_function(self._roles, parts)):
            self._spare += saved
            self._functions.append(function)
            self._done.update(function.blocks)
            for call, called in zip(function.calls, function.blocks, strict=True):
                for block in called.around[1:]:
                    self._members[block].append(call)


def _branches(function: Function) -> Iterator[Part]:
    """Yields what a residual connection goes around, for a layer whose names tell nothing."""
    needs: dict[Value, frozenset[Node]] = defaultdict(frozenset)
    for node, reads, results in [(node, node.reads, node.results) for node in function.graph]:
        for short, long in (reads, reads[::-1]) if node.operator == "Add" and len(reads) == 2 else ():
            branch = needs[long] - needs[short]
            anchors = [each.operator for each in branch if is_anchor(each.operator)]
            is_free = all(each.graph is function.graph for each in branch)
            if is_free and anchors[1:] and any(short in each.reads for each in branch):
                name = "attention" if "Softmax" in anchors else "branch" if "Conv" in anchors else "mlp"
                yield Part(function, Block(name, around=function.block.chain), in_order(branch))
        needs |= dict.fromkeys(results, frozenset([node]).union(*(needs[value] for value in reads)))
