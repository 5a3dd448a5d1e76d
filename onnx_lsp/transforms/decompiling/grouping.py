"""Chooses the blocks that become functions: first those that repeat, largest first, and then single ones."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter

from onnx_lsp.model.blocks.hierarchy import Block
from onnx_lsp.transforms.decompiling.alignment import Region, align, is_anchor
from onnx_lsp.transforms.decompiling.functions import Copy, make_function
from onnx_lsp.transforms.decompiling.program import OMITTED, Op, Routine, Wire

_SHARED = 0.75  # of a block's ops must be in the function
_VARIANTS = 32  # blocks of one key that look for copies, so that time stays linear
_SINGLE = range(5, 400)  # ops of a block that occurs once
_MOST_OF_ITS_CALLER = 0.85
_SINGLE_INPUTS, _SINGLE_OUTPUTS = 20, 4


def find_functions(graphs: Sequence[Routine]) -> list[Routine]:
    return _Finder(graphs).run()


def _size(ops: Sequence[Op]) -> int:
    return sum(not op.is_auxiliary for op in ops)


class _Finder:
    def __init__(self, graphs: Sequence[Routine]) -> None:
        self._members: dict[Block, list[Op]] = defaultdict(list)
        self._done: set[Block] = set()
        self._functions: list[Routine] = []
        for op in (op for graph in graphs for op in graph.ops):
            for block in op.block.chain[1:]:
                self._members[block].append(op)

    def run(self) -> list[Routine]:
        sizes = {block: _size(ops) for block, ops in self._members.items()}
        blocks = sorted((block for block in sizes if sizes[block] > 1), key=lambda block: -sizes[block])
        keys, alike, tries = (
            {b: self._key(b) for b in blocks},
            defaultdict[Hashable, list[Block]](list),
            Counter[Hashable](),
        )
        for block in blocks:
            alike[keys[block]].append(block)
        for block in blocks:
            if tries[keys[block], sizes[block]] < _VARIANTS and (first := self._copy(block)):
                tries[keys[block], sizes[block]] += 1
                others = (b for b in alike[keys[block]] if _SHARED * sizes[block] <= sizes[b] <= sizes[block])
                self._repeated(first, list(filter(None, map(self._copy, others))))
        for block in blocks:
            if copy := self._copy(block):
                self._single(copy)
        for function in list(self._functions):
            if function.count < _SINGLE.stop and not any(isinstance(op.does, Routine) for op in function.ops):
                for branch in _branches(function):
                    self._single(branch)
        return self._functions

    def _key(self, block: Block) -> Hashable:
        operators = [op.operator for op in self._members[block] if not op.is_auxiliary]
        return frozenset(Counter(filter(is_anchor, operators)).items() or operators)

    def _copy(self, block: Block) -> Copy | None:
        """What is left of a block, in the routine that has most of it."""
        homes = Counter(op.home for op in self._members[block] if op.home) if block not in self._done else None
        if not homes:
            return None
        ((home, count),) = homes.most_common(1)
        ops = sorted((op for op in self._members[block] if op.home is home), key=attrgetter("slot"))
        return Copy(home, block, ops) if _size(ops) > 1 and count < home.count else None

    def _repeated(self, first: Copy, others: Sequence[Copy]) -> None:
        ours, core, taken, varying = Region(first.ops), first.ops, set(first.ops), set[tuple[Op, str]]()
        found = [(first, {op: op for op in first.ops})]
        for other in (other for other in others if taken.isdisjoint(other.ops)):
            pairs = align(ours, Region(other.ops))
            common = [op for op in core if op in pairs]
            differing = varying | {
                (op, n) for op in common for n, v in op.settings.items() if pairs[op].settings[n] != v
            }
            if _size(common) >= _SHARED * max(_size(first.ops), _size(other.ops)) and len(differing) < len(common):
                found.append((other, pairs))
                core, varying = common, differing
                taken.update(other.ops)
        copies = [copy._replace(ops=[pairs[op] for op in core]) for copy, pairs in found] if found[1:] else []
        copies = [copy for copy in copies if copy.home.can_join(copy.ops)]
        if len(copies) * len(core) > len(copies) + len(core):
            self._make(sorted(copies, key=lambda copy: (copy.home.site.origin, copy.ops[0].place)))

    def _single(self, copy: Copy) -> None:
        home, _, ops = copy
        inputs = {wire for op in ops for wire in op.reads if wire.kind != "literal" and wire is not OMITTED}
        inputs.difference_update(wire for op in ops for wire in op.results)
        is_part = _size(ops) in _SINGLE and len(ops) <= _MOST_OF_ITS_CALLER * home.count
        if (
            is_part
            and len(inputs) <= _SINGLE_INPUTS
            and len(home.exposed(ops)) <= _SINGLE_OUTPUTS
            and home.can_join(ops)
        ):
            self._make([copy])

    def _make(self, copies: Sequence[Copy]) -> None:
        if made := make_function(copies):
            self._functions.append(made[0])
            for call in made[1]:
                self._done.add(call.block)
                for block in call.block.around[1:]:
                    self._members[block].append(call)


def _branches(function: Routine) -> Iterator[Copy]:
    """What a residual connection goes around, for a layer whose names tell nothing."""
    needs: dict[Wire, frozenset[Op]] = defaultdict(frozenset)
    for op in function.ops:
        for short, long in (op.reads, op.reads[::-1]) if op.operator == "Add" and len(op.reads) == 2 else ():
            branch = sorted(needs[long] - needs[short], key=attrgetter("slot"))
            anchors = [each.operator for each in branch if is_anchor(each.operator)]
            is_free = all(each.home is function for each in branch)
            if is_free and anchors[1:] and any(short in each.reads for each in branch):
                name = "attention" if "Softmax" in anchors else "branch" if "Conv" in anchors else "mlp"
                yield Copy(function, Block(name, around=function.block.chain), branch)
        needs |= dict.fromkeys(set(op.results) - {OMITTED}, frozenset([op]).union(*(needs[w] for w in op.reads)))
