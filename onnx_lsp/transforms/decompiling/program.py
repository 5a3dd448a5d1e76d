"""Graphs while their nodes move into functions. Values get their names only when all is in place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from onnx_lsp.model.blocks.hierarchy import Block
from onnx_lsp.model.handles import NodeHandle
from onnx_lsp.syntax.sites import Site


@dataclass(eq=False, slots=True)
class Wire:
    """A value. A literal belongs to no routine: each that reads it writes it out."""

    name: str  # in the original; empty if it is omitted
    kind: Literal["result", "given", "weight", "literal"]
    text: str = ""  # of a literal
    source: Wire | None = None  # for a function's input: what its first call passes


OMITTED = Wire("", "given")


@dataclass(eq=False, slots=True)
class Op:
    does: NodeHandle | Routine
    form: Hashable  # all that must be equal for one node to stand for another
    settings: dict[str, Any]  # the attributes that may differ, and then become those of the function
    reads: list[Wire]  # its operands, and then what its bodies capture
    results: list[Wire]
    block: Block
    is_auxiliary: bool
    place: int  # the node of the original near which it is written
    copies: list[NodeHandle] = field(default_factory=list)  # nodes that went, and whose remarks it gets
    home: Routine | None = None  # None once another stands for it
    slot: int = 0

    @property
    def operator(self) -> str:
        """Empty for a call."""
        return "" if isinstance(self.does, Routine) else self.does.callee.name


class Routine:
    """A graph or a new function. Its ops are always in an order in which they can run."""

    def __init__(self, site: Site, block: Block, inputs: Sequence[Wire], outputs: Sequence[Wire]) -> None:
        self.site, self.block, self.inputs, self.outputs = site, block, inputs, outputs
        self.blocks: list[Block] = []  # that a function stands for; none for a graph
        self.attributes: list[str] = []
        self.count = 0  # of its ops
        self._slots: list[Op | None] = []
        self._uses = Counter(outputs)

    def fill(self, ops: Sequence[Op]) -> Routine:
        self._slots, self.count = [None] * len(ops), len(ops)
        self._uses.update(wire for op in ops for wire in op.reads)
        self._put(0, ops)
        return self

    @property
    def ops(self) -> list[Op]:
        return [op for op in self._slots if op]

    def exposed(self, ops: Collection[Op]) -> set[Wire]:
        """The results of some ops that something else needs."""
        inner = Counter(wire for op in ops for wire in op.reads)
        return {wire for op in ops for wire in op.results if wire is not OMITTED and self._uses[wire] > inner[wire]}

    def can_join(self, ops: Collection[Op]) -> bool:
        return self._around(ops) is not None

    def join(self, ops: Collection[Op], call: Op) -> bool:
        """Puts one op in the place of several, unless another lies on a path between them."""
        if (around := self._around(ops)) is None:
            return False
        window = _window(ops)
        self._slots[window] = [None] * (window.stop - window.start)
        self._put(window.start, [*around[0], call, *around[1]])
        self._uses.update(call.reads)
        self._uses.subtract(wire for op in ops for wire in op.reads)
        self.count -= len(ops) - 1
        for op in ops:
            op.home = None
        return True

    def _put(self, start: int, ops: Sequence[Op]) -> None:
        for slot, op in enumerate(ops, start):
            self._slots[slot], op.home, op.slot = op, self, slot

    def _around(self, ops: Collection[Op]) -> tuple[list[Op], list[Op]] | None:
        """The others that stand among them: those that can go before, and those that must go after."""
        inside, before, after, early, late = set(ops), list[Op](), list[Op](), set[Wire](), set[Wire]()
        for op in filter(None, self._slots[_window(ops)]):
            is_late = not late.isdisjoint(op.reads)
            if op in inside:
                if is_late:
                    return None
                early.update(given(op.results))
            elif is_late or not early.isdisjoint(op.reads):
                after.append(op)
                late.update(given(op.results))
            else:
                before.append(op)
        return before, after


def given(wires: Sequence[Wire]) -> Iterator[Wire]:
    return (wire for wire in wires if wire is not OMITTED)


def _window(ops: Collection[Op]) -> slice:
    return slice(min(op.slot for op in ops), max(op.slot for op in ops) + 1)
