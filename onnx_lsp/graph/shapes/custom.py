"""Custom operators, which a `schemas` file declares as functions with typed parameters and no nodes."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_lsp.graph.shapes import dim_text
from onnx_lsp.graph.shapes.call import fresh_size
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.declared import DimNames, contradicts, dimension_names, fact_of_type
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Symbol, lone_atom
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.graph.shapes.problems import Problem, operand_name
from onnx_lsp.graph.shapes.scope import Outcome
from onnx_lsp.text.syntax.tree import Graph


def apply_signature(signature: Graph, inputs: Sequence[Fact | None], results: Sequence[str], owner: str) -> Outcome:
    """Dimension names take their values from the operands. `undefined` is the first operand's element type."""
    names = DimNames(dimension_names(signature.inputs.items), owner="schema")
    wanted = [fact_of_type(parameter.type, names) for parameter in signature.inputs]
    pairs = [(index, want, fact) for index, (want, fact) in enumerate(zip(wanted, inputs, strict=False)) if fact]
    sizes: dict[Symbol, Dim] = {}
    for _, want, fact in pairs:
        for declared, actual in zip(want.shape or (), fact.shape or (), strict=False):
            if isinstance(symbol := lone_atom(declared), Symbol) and actual is not UNKNOWN:
                sizes.setdefault(symbol, actual)
    conditions = []
    for index, want, fact in pairs:
        expected = want.substitute(lambda symbol: sizes.get(symbol, UNKNOWN))
        needed = [Condition("equal", a, b) for a, b in zip(expected.shape or (), fact.shape or (), strict=False)]
        if contradicts(expected, fact) or any(condition.verdict() is False for condition in needed):
            values = ", ".join(f"{s.name} = {dim_text.show(sizes[s])}" for s in sizes if s in want.symbols)
            takes = f"{want} with {values}" if values else str(want)
            message = f"`{signature.callee}` takes {takes}, but {operand_name(index)} is {fact}"
            return Outcome((ANYTHING,) * len(results), tuple(inputs), (Problem("shape-mismatch", message, (index,)),))
        conditions += [c for c in needed if c.verdict() is None and UNKNOWN not in (c.left, c.right)]

    def size_of(symbol: Symbol) -> Dim:
        if symbol.name in names.on_inputs:
            return sizes.get(symbol, UNKNOWN)
        return fresh_size(results, symbol.name, "fresh", owner)

    first = Fact("tensor", pairs[0][2].element) if pairs and pairs[0][2].kind == "tensor" else ANYTHING
    declared_results = (fact_of_type(result.type, names) for result in signature.outputs.items[: len(results)])
    outputs = tuple(refine(fact, first).substitute(size_of) if fact.kind else fact for fact in declared_results)
    return Outcome(outputs, tuple(inputs), conditions=tuple(conditions))
