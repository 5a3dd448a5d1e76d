"""Why a node's operator was not found, and what may have been meant."""

from __future__ import annotations

from collections.abc import Collection

from onnx_lsp.graph.shapes.problems import Problem
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Opsets
from onnx_lsp.text.syntax.spelling import nearest
from onnx_lsp.text.syntax.tree import Callee

_SUCCESSORS = {
    "Upsample": "Resize",
    "Scatter": "ScatterElements",
    "TreeEnsembleClassifier": "TreeEnsemble",
    "TreeEnsembleRegressor": "TreeEnsemble",
}
# Converters leave these of TensorFlow's in a graph. The operator with the nearest name computes something else.
FORMULAS = {"Erfc": "1 - Erf", "Rsqrt": "1 / Sqrt", "Expm1": "Exp - 1"}


def missing_operator(callee: Callee, opsets: Opsets | None, functions: Collection[Callee]) -> list[Problem]:
    domain, name, _ = callee
    if not name:
        return [Problem("unknown-operator", "this node has no operator")]
    if domain == "ai.onnx":
        return [Problem("unknown-operator", "onnx's own operators are written with no domain", (), name)]
    if versions := schemas.history(domain, name):
        return [_wrong_opset(callee, versions, (opsets or {}).get(domain, 0))]
    if domain in schemas.STANDARD_DOMAINS:
        if callee in functions:
            return []
        if formula := FORMULAS.get(str(callee)):
            return [Problem("unknown-operator", f"there is no operator `{callee}`; write it as `{formula}`")]
        elsewhere = [Callee(other, name) for other in ("", "ai.onnx.ml") if schemas.history(other, name)]
        elsewhere += [function for function in functions if function.name == name]
        elsewhere += [Callee("com.microsoft", name)] if schemas.history("com.microsoft", name) else []
        close = nearest(name, schemas.operator_names(domain))
        guess = elsewhere[0] if elsewhere else Callee(domain, close) if close else None
        return [_guessing("unknown-operator", f"there is no operator `{callee}`", guess)]
    # Any other domain may have operators that only some runtime knows.
    siblings = {function.name: function for function in functions if function.domain == domain}
    close = name if name in siblings else nearest(name, [*siblings, *schemas.operator_names(domain)])
    if close is None:
        return []
    message = f"`{callee}` is not defined here, so its results are not checked"
    return [_guessing("unknown-function", message, siblings.get(close, Callee(domain, close)))._replace(is_error=False)]


def _guessing(code: str, message: str, guess: Callee | None) -> Problem:
    return Problem(code, f"{message}; did you mean `{guess}`?", (), str(guess)) if guess else Problem(code, message)


def _wrong_opset(callee: Callee, versions: list[schemas.Schema], imported: int) -> Problem:
    later = [schema.since for schema in versions if schema.since > imported and not schema.deprecated]
    if later:
        message = f"`{callee}` exists from opset {min(later)} on, but the import is opset {imported}"
    else:
        successor = f"; use `{_SUCCESSORS[callee.name]}`" if callee.name in _SUCCESSORS else ""
        message = f"`{callee}` was removed in opset {versions[0].since}{successor}"
    return Problem("operator-not-in-opset", message, opset=min(later, default=None))
