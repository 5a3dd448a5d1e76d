"""Names for the new functions and for all values, from the modules that they came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache

from onnx_lsp.model.blocks.hierarchy import Block
from onnx_lsp.model.handles import NodeHandle
from onnx_lsp.model.names import Names
from onnx_lsp.syntax.tokens import TYPE_WORDS, is_identifier
from onnx_lsp.transforms.decompiling.program import OMITTED, Op, Routine, Wire, given
from onnx_lsp.transforms.decompiling.words import Path, camel, is_chosen, is_made_up, shortest_ends, snake, stem

_MOVES = {"Cast", "Identity", "Reshape", "Transpose"}
_IDIOMS = {
    "Linear": ({"Add", "MatMul"}, {"Gemm"}),
    "LayerNorm": ({"Add", "Div", "Mul", "Pow", "ReduceMean", "Sqrt", "Sub"},),
    "RMSNorm": tuple({"Add", "Mul", "Pow", "ReduceMean", "Sqrt", last} for last in ("Div", "Reciprocal")),
    "Gelu": ({"Add", "Div", "Erf", "Mul"}, {"Add", "Mul", "Pow", "Tanh"}),
}
_LONGEST_IDIOM, _NAMED_AFTER = 12, 3  # ops
_VAGUE = ("", "h", "m", "self", "module")
_LONGEST_LITERAL = 20  # characters


def function_name(function: Routine) -> str:
    operators = [op.operator for op in function.ops if not op.is_auxiliary]
    kinds, stems = {block.kind for block in function.blocks}, {stem(block.name) for block in function.blocks}
    if len(kinds) == 1 and is_identifier(kind := camel(*kinds)) and kind not in ("Sequential", "ModuleList"):
        return kind
    for name, forms in _IDIOMS.items() if len(operators) <= _LONGEST_IDIOM else ():
        if set(operators) - _MOVES in forms and operators.count("MatMul") + operators.count("Gemm") <= 1:
            return name
    if len(stems) == 1 and stems.isdisjoint(_VAGUE) and is_identifier(name := camel(*stems)):
        return re.sub("(?<=Layer|Block|Stage|block)s$", "", name)
    if len(operators) <= _NAMED_AFTER and all(operators) and is_identifier(name := "".join(operators)):
        return name
    is_numbered = all(stem(block.name) != block.name for block in function.blocks)
    return "Layer" if is_numbered else "Attention" if "Softmax" in operators else "Block"


class Namer:
    """For graphs and the functions that they call."""

    def __init__(self, routines: Iterable[Routine]) -> None:
        self._words: dict[Wire, str] = {}  # what a result is called where it is first read
        self._results = {routine: self._result_names(routine) for routine in routines}
        self._inputs = cache(self._input_names)

    def names(self, routine: Routine, kept: Mapping[Wire, str], taken: Iterable[str]) -> dict[Wire, str]:
        fresh, names = Names([*taken, *kept.values(), *TYPE_WORDS]), {OMITTED: "", **kept}
        literals = {wire: _literal_name(wire) for op in routine.ops for wire in op.reads if wire.kind == "literal"}
        for wanted in (self._inputs(routine), self._results[routine], literals):
            for wire, name in wanted.items():
                if wire not in names:
                    names[wire] = fresh.fresh(name if is_identifier(name) else f"v{name}")
        return names

    def _result_names(self, routine: Routine) -> dict[Wire, str]:
        """A block's last result goes by the block's name."""
        ops, names = routine.ops, dict[Wire, str]()
        last = {block: op for op in ops if not op.is_auxiliary for block in _within(routine, op.block)}
        ended = {op: next(b for b in _within(routine, op.block) if last[b] is op) for op in last.values()}
        ended |= {op: op.block for op in ops if isinstance(op.does, Routine)}
        ends = shortest_ends({op: _path(routine, block) or ("call",) for op, block in ended.items()})
        for op in ops:
            main = op.results[-1 if isinstance(op.does, Routine) else 0] if op.results else None
            for wire in given(op.results):
                word = self._words.setdefault(wire, _word(op, wire)) if op.operator else self._words.get(wire, "result")
                names[wire] = word if op not in ends else ends[op] if wire is main else f"{ends[op]}_{word}"
        if routine.blocks and len(routine.outputs) == 1 and not is_chosen(routine.outputs[0].name):
            names[routine.outputs[0]] = "y"
        return {wire: name for wire, name in names.items() if wire.kind != "weight"}

    def _input_names(self, routine: Routine) -> dict[Wire, str]:
        """Of a function's inputs, and of a graph's weights."""
        ops = routine.ops
        first = {wire: (op, at) for op in reversed(ops) for at, wire in enumerate(op.reads)}
        weights = {wire: place for wire, place in first.items() if wire.kind == "weight"}
        paths = {w: (*_path(routine, op.block), self._role(w, op, at)) for w, (op, at) in reversed(weights.items())}
        names = shortest_ends(paths, least=2)
        if not routine.blocks:
            names |= {wire: wire.name for wire in weights if not is_made_up(wire.name)}
            unread = (wire for op in ops for wire in op.results if wire.kind == "weight" and wire not in names)
            others = {wire: "x" if is_made_up(wire.name) else wire.name for wire in (*routine.inputs, *unread)}
            return others | names
        for wire in (wire for wire in routine.inputs if wire not in names):
            origin, (op, at) = _origin(wire), first[wire]
            if origin.kind == "literal":
                names[wire] = self._role(wire, op, at)
            elif "x" not in names.values() and not op.is_auxiliary and _is_activation(routine, wire, op, at):
                names[wire] = "x"
            elif op.operator in ("Add", "Where") and first.get(op.results[0], (op,))[0].operator == "Softmax":
                names[wire] = "mask"
            elif isinstance(op.does, Routine) and (inner := self._role(wire, op, at)) != "x":
                names[wire] = inner
            else:
                names[wire] = self._words.get(origin) or snake(re.sub(r"[._]\d+(?=[._])", "", origin.name)) or "x"
        return names

    def _role(self, wire: Wire, op: Op, at: int) -> str:
        if isinstance(op.does, Routine):
            return self._inputs(op.does)[op.does.inputs[at]]
        if wire.kind == "weight" and (last := re.fullmatch(r"[^/]+\.([A-Za-z_]+)(?:\.\d+)?", wire.name)):
            return snake(last[1]) or "weight"
        if wire.kind == "weight":
            return "bias" if op.operator == "Add" or (at == 2 and op.operator in ("Conv", "Gemm")) else "weight"
        formal = op.does.schema.inputs[at : at + 1] if op.does.schema else ()
        return next((snake(each.name) for each in formal if len(each.name) > 1), "constant")


def _origin(wire: Wire) -> Wire:
    return _origin(wire.source) if wire.source else wire


def _is_activation(function: Routine, wire: Wire, op: Op, at: int) -> bool:
    return (at == 0 or op is function.ops[0]) and _origin(wire).kind != "literal"


def _within(routine: Routine, block: Block) -> tuple[Block, ...]:
    return block.chain[len(routine.block.chain) :] if routine.block.holds(block) else ()


def _path(routine: Routine, block: Block) -> Path:
    """`self` and the like say nothing, and a bare number joins the name before it."""
    words = "/".join(snake(each.name) for each in _within(routine, block))
    steps = tuple(filter(None, re.sub(r"(?<=[a-z])/(?=\d)", "", words).split("/")))
    return tuple(step for step in steps if step not in _VAGUE) or steps


def _word(op: Op, wire: Wire) -> str:
    assert isinstance(op.does, NodeHandle)
    if not is_made_up(wire.name):
        return (stem(wire.name) if op.block.around else "") or wire.name
    contents = op.does.model.value(op.does.site, wire.name).type.contents if op.is_auxiliary else None
    size = str(contents[0]) if contents and len(contents) == 1 else ""
    return size if is_identifier(size) and size.islower() else snake(op.operator) or "value"


def _literal_name(wire: Wire) -> str:
    """`c_0_5` for 0.5, and `v_0_m1` for [0, -1]."""
    type_, _, values = wire.text.partition(" ")
    digits = re.sub(r"\.0\b", "", values).replace("e-0", "e-").replace("-", "m").replace("+", "")
    name = "_".join(["v" if "[" in type_ else "c", *re.findall(r"\w+", digits)])
    return wire.name or (name if len(name) <= _LONGEST_LITERAL and "16" not in type_.partition("[")[0] else "constant")
