"""Names for the new functions and for all values, from the modules that they came from."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cache

from onnx_lsp.graph.live.graph import Node, Value
from onnx_lsp.graph.model.blocks.hierarchy import Block
from onnx_lsp.graph.model.names import Names
from onnx_lsp.passes.steps.readable.roles import Function, Role, Roles
from onnx_lsp.passes.steps.readable.words import Path, camel, is_chosen, is_made_up, shortest_ends, snake, stem
from onnx_lsp.text.syntax.tokens import TYPE_WORDS, is_identifier

_MOVES = {"Cast", "Identity", "Reshape", "Transpose"}
_IDIOMS = {
    "Linear": ({"Add", "MatMul"}, {"Gemm"}),
    "LayerNorm": ({"Add", "Div", "Mul", "Pow", "ReduceMean", "Sqrt", "Sub"},),
    "RMSNorm": tuple({"Add", "Mul", "Pow", "ReduceMean", "Sqrt", last} for last in ("Div", "Reciprocal")),
    "Gelu": ({"Add", "Div", "Erf", "Mul"}, {"Add", "Mul", "Pow", "Tanh"}),
}
_LONGEST_IDIOM, _NAMED_AFTER = 12, 3  # nodes
_VAGUE = ("", "h", "m", "self", "module")
_LONGEST_LITERAL = 20  # characters


def function_name(roles: Roles, function: Function) -> str:
    operators = [roles.operator(node) for node in function.graph if not roles.of[node].is_auxiliary]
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
    """Names the values of graphs, and of the functions that they call."""

    def __init__(self, roles: Roles, functions: Iterable[Function]) -> None:
        self._roles = roles
        self._words: dict[Value, str] = {}  # what a result is called where it is first read
        self._results = {function: self._result_names(function) for function in functions}
        self._inputs = cache(self._input_names)

    def names(self, function: Function, fixed: Collection[Value], taken: Iterable[str]) -> dict[Value, str]:
        """Returns a name for each value that is not `fixed`, and for each literal that it reads."""
        fresh, names = Names([*taken, *(value.name for value in fixed), *TYPE_WORDS]), dict[Value, str]()
        texts, read = self._roles.literals, (value for node in function.graph for value in node.reads)
        literals = {value: _literal_name(value, texts[value]) for value in read if value in texts}
        for wanted in (self._inputs(function), self._results[function], literals):
            for value, name in wanted.items():
                if value not in names and value not in fixed:
                    names[value] = fresh.fresh(name if is_identifier(name) else f"v{name}")
        return names

    def _result_names(self, function: Function) -> dict[Value, str]:
        """A block's last result goes by the block's name."""
        nodes, names = {node: self._roles.of[node] for node in function.graph}, dict[Value, str]()
        last = {b: node for node, role in nodes.items() if not role.is_auxiliary for b in _within(function, role.block)}
        ended = {
            node: next(b for b in _within(function, nodes[node].block) if last[b] is node) for node in last.values()
        }
        ended |= {node: role.block for node, role in nodes.items() if role.function}
        ends = shortest_ends({node: _path(function, block) or ("call",) for node, block in ended.items()})
        for node, role in nodes.items():
            main = node.outputs[-1 if role.function else 0] if node.outputs else None
            for at, value in enumerate(node.outputs):
                if role.function:
                    word = (
                        self._words.get(role.function.graph.outputs[at], "result")
                        if node is role.function.calls[0]
                        else "result"
                    )
                    self._words[value] = word
                else:
                    word = self._words[value] = _word(node, role, value)
                names[value] = word if node not in ends else ends[node] if value is main else f"{ends[node]}_{word}"
        outputs = function.graph.outputs
        if function.blocks and len(outputs) == 1 and not is_chosen(outputs[0].name):
            names[outputs[0]] = "y"
        return {value: name for value, name in names.items() if value and value not in self._roles.weights}

    def _input_names(self, function: Function) -> dict[Value, str]:
        """Returns names for a function's inputs, and for a graph's weights."""
        roles, nodes, inputs = self._roles, list(function.graph), function.graph.inputs
        first = {value: (node, at) for node in reversed(nodes) for at, value in enumerate(node.reads)}
        weights = {value: place for value, place in reversed(first.items()) if value in roles.weights}
        paths = {v: (*_path(function, roles.of[n].block), self._role(v, n, at)) for v, (n, at) in weights.items()}
        names = shortest_ends(paths, least=2)
        if not function.blocks:
            names |= {value: value.name for value in weights if not is_made_up(value.name)}
            unread = (v for node in nodes for v in node.results if v in roles.weights and v not in names)
            return {value: "x" if is_made_up(value.name) else value.name for value in (*inputs, *unread)} | names
        for value in (value for value in inputs if value not in names):
            origin, (node, at) = self._origin(value), first[value]
            if origin in roles.literals:
                names[value] = self._role(value, node, at)
            elif "x" not in names.values() and not roles.of[node].is_auxiliary and (at == 0 or node is nodes[0]):
                names[value] = "x"
            elif node.operator in ("Add", "Where") and first.get(node.output, (node,))[0].operator == "Softmax":
                names[value] = "mask"
            elif roles.of[node].function and (inner := self._role(value, node, at)) != "x":
                names[value] = inner
            else:
                names[value] = self._words.get(origin) or snake(re.sub(r"[._]\d+(?=[._])", "", origin.name)) or "x"
        return names

    def _role(self, value: Value, node: Node, at: int) -> str:
        if called := self._roles.of[node].function:
            return self._inputs(called)[called.graph.inputs[at]]
        if value not in self._roles.weights:
            formal = node.schema.inputs[at : at + 1] if node.schema else ()
            return next((snake(each.name) for each in formal if len(each.name) > 1), "constant")
        if last := re.fullmatch(r"[^/]+\.([A-Za-z_]+)(?:\.\d+)?", value.name):
            return snake(last[1]) or "weight"
        return "bias" if node.operator == "Add" or (at == 2 and node.operator in ("Conv", "Gemm")) else "weight"

    def _origin(self, value: Value) -> Value:
        return self._origin(self._roles.passed[value]) if value in self._roles.passed else value


def _within(function: Function, block: Block) -> tuple[Block, ...]:
    return block.chain[len(function.block.chain) :] if function.block.holds(block) else ()


def _path(function: Function, block: Block) -> Path:
    """`self` and the like say nothing, and a bare number joins the name before it."""
    words = "/".join(snake(each.name) for each in _within(function, block))
    steps = tuple(filter(None, re.sub(r"(?<=[a-z])/(?=\d)", "", words).split("/")))
    return tuple(step for step in steps if step not in _VAGUE) or steps


def _word(node: Node, role: Role, value: Value) -> str:
    if not is_made_up(value.name):
        return (stem(value.name) if role.block.around else "") or value.name
    contents = node.home.value(value.name).type.contents if role.is_auxiliary and value else None
    size = str(contents[0]) if contents and len(contents) == 1 else ""
    return size if is_identifier(size) and size.islower() else snake(node.callee.name) or "value"


def _literal_name(value: Value, text: str) -> str:
    """`c_0_5` for 0.5, and `v_0_m1` for [0, -1]."""
    type_, _, values = text.partition(" ")
    digits = re.sub(r"\.0\b", "", values).replace("e-0", "e-").replace("-", "m").replace("+", "")
    name = "_".join(["v" if "[" in type_ else "c", *re.findall(r"\w+", digits)])
    return value.name or (name if len(name) <= _LONGEST_LITERAL and "16" not in type_.partition("[")[0] else "constant")
