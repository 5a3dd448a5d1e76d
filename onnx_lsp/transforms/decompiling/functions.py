"""Makes one function of several copies of some ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from onnx_lsp.editing.pieces import Written
from onnx_lsp.model.blocks.hierarchy import Block
from onnx_lsp.model.handles import NodeHandle
from onnx_lsp.model.names import Names
from onnx_lsp.transforms.decompiling.program import OMITTED, Op, Routine, Wire

_KINDS = {int: "int", float: "float", tuple: "ints"}


class Copy(NamedTuple):
    home: Routine
    block: Block
    ops: list[Op]  # position by position, those of all copies are partners


def make_function(copies: Sequence[Copy]) -> tuple[Routine, list[Op]] | None:
    """With its calls. The ops of the first copy become its body. What differs among the copies is passed in."""
    first, columns = copies[0], list(zip(*(copy.ops for copy in copies), strict=True))
    exposed = [copy.home.exposed(copy.ops) for copy in copies]
    produced = (wires for column in columns for wires in zip(*(op.results for op in column), strict=True))
    outputs = [wires for wires in produced if any(map(set.__contains__, exposed, wires))]
    if not outputs:
        return None
    inner, inputs = {wire for op in first.ops for wire in op.results} | {OMITTED}, dict[tuple[Wire, ...], Wire]()
    attributes, names = dict[tuple[Any, ...], Written](), Names()

    def read(wires: tuple[Wire, ...]) -> Wire:
        if (wire := wires[0]) in inner or (wire.kind == "literal" and len(set(wires)) == 1):
            return wire
        return inputs.setdefault(wires, Wire(wire.name, "weight" if wire.kind == "weight" else "given", source=wire))

    def setting(name: str, values: tuple[Any, ...]) -> Any:
        if len(set(values)) == 1 and not isinstance(values[0], Written):
            return values[0]
        if (name, *values) not in attributes:
            kind = values[0].annotation if isinstance(values[0], Written) else _KINDS[type(values[0])]
            attributes[name, *values] = Written.referring_to(names.fresh(name), kind)
        return attributes[name, *values]

    reads = [[read(wires) for wires in zip(*(op.reads for op in column), strict=True)] for column in columns]
    settings = [
        {n: setting(n, tuple(op.settings[n] for op in column)) for n in column[0].settings} for column in columns
    ]
    inputs = dict(sorted(inputs.items(), key=lambda pair: pair[1].kind == "weight"))
    function, calls = Routine(first.home.site, first.block, [*inputs.values()], [w[0] for w in outputs]), []
    for number, (home, block, ops) in enumerate(copies):
        passed = {str(written.reference): key[1 + number] for key, written in attributes.items()}
        operands, results = ([wires[number] for wires in lists] for lists in (inputs, outputs))
        call = Op(function, function, passed, operands, results, block, False, max(op.place for op in ops))
        if home.join(ops, call):
            calls.append(call)
            call.copies += (node for op in ops for node in _nodes_of(op)) if number else ()
    for op, op_reads, op_settings in zip(first.ops, reads, settings, strict=True):
        op.reads, op.settings = op_reads, op_settings
    function.fill(first.ops)
    function.blocks, function.attributes = (
        [call.block for call in calls],
        [str(w.reference) for w in attributes.values()],
    )
    return function, calls


def _nodes_of(op: Op) -> list[NodeHandle]:
    return [*op.copies, op.does] if isinstance(op.does, NodeHandle) else op.copies
