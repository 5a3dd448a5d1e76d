"""The arithmetic by which Keras and JAX count a negative index from the end, and which leaves any other as it is."""

from __future__ import annotations

from onnx_lsp.graph.shapes.scope import Scope


def passed_on_unless_negative(scope: Scope) -> dict[str, str]:
    """Returns, for each result that equals one operand as long as no index is negative, that operand."""
    flags: dict[str, bool] = {}  # the values that are all 1, or all 0
    passed_on: dict[str, str] = {}
    for node, outcome in zip(scope.graph.nodes, scope.outcomes, strict=True):
        operator, operands, result = node.operation.callee.name, node.inputs, "".join(node.outputs[:1])
        if operator in ("Less", "GreaterOrEqual") and len(operands) == 2:
            if (bound := outcome.inputs[1]) and bound.contents == (0,):
                flags[result] = operator != "Less"
        elif flags.keys().isdisjoint(operands):
            continue
        elif operator in ("Cast", "Not"):
            flags[result] = flags[operands[0]] != (operator == "Not")
        elif operator == "Where" and len(operands) == 3 and operands[0] in flags:
            passed_on[result] = operands[1 if flags[operands[0]] else 2]
        elif operator in ("Add", "Mul") and len(operands) == 2:
            flag, other = operands if operands[0] in flags else operands[::-1]
            if flags[flag] == (operator == "Mul"):
                passed_on[result] = other
            elif operator == "Mul":
                flags[result] = False
    return passed_on
