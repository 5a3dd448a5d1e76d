"""Whether a target has a node's operator, at its opset and its types."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.problems import AttributeName, Blame, Result, operand_name
from onnx_lsp.targets.catalog import Target, is_in_some_opset
from onnx_lsp.targets.kinds import Kind
from onnx_lsp.targets.problems import UNKNOWN_SUPPORT, Remedy, TargetProblem
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.spelling import counted, listed

_OLDEST_OPSET = 7  # that is worth moving to
_TYPES_SHOWN = 12
_Block = tuple[frozenset[str], ...]


class _Given(NamedTuple):
    """What a node has for one type variable."""

    blame: Blame
    type: str  # empty if it is not known


@cache
def _block(written: str) -> _Block:
    return tuple(frozenset(types.split()) for types in written.split(" | ")) if written else ()


def type_name(fact: Fact) -> str:
    """Spells a type as the targets' data does."""
    return fact.element if fact.kind == "tensor" else fact.schema_type or ""


def _given(kind: Kind, places: str) -> _Given | None:
    """None if all of them are left out."""
    found = []
    for place in places.split():
        is_result, position = place.startswith(">"), int(place.lstrip(">"))
        facts = kind.results if is_result else kind.operands
        if position < len(facts) and (fact := facts[position]):
            found.append(_Given(Result(position) if is_result else position, type_name(fact)))
    return min(found, key=lambda given: not given.type, default=None)


def _misfits(block: _Block, row: Sequence[_Given | None]) -> list[int]:
    return [at for at, (types, given) in enumerate(zip(block, row, strict=True)) if given and given.type not in types]


def types_of(table: Mapping[str, Any], kind: Kind) -> list[str]:
    """Returns the node's type for each variable of the table that it uses. One that is not known is empty."""
    return [given.type for places in table["on"] if (given := _given(kind, places))]


def table_at(operators: Mapping[str, Mapping[str, Any]], key: str, opset: int) -> Any:
    versions = operators.get(key, {})
    return next((table for since, table in reversed(list(versions.items())) if int(since) <= opset), None)


def verdict_on(table: Any, kind: Kind) -> bool | None:
    if not isinstance(table, Mapping):
        return False if table == "absent" else None
    row = [_given(kind, places) for places in table["on"]]
    if any(not _misfits(_block(written), row) for written in table["runs"]):
        return True
    return False if any(not _misfits(_block(written), row) for written in table.get("refused", ())) else None


def _other_opset(target: Target, kind: Kind, opset: int) -> Remedy | None:
    """The nearest at which the target has the operator on these types."""
    if kind.callee.domain or not (newest := schemas.newest_opset("")):
        return None
    lowest, highest = target.opsets[""]
    for other in sorted(range(max(lowest, _OLDEST_OPSET), min(highest, newest) + 1), key=lambda v: abs(v - opset)):
        if verdict_on(table_at(target.operators, kind.key, other), kind) and schemas.find("", kind.callee.name, other):
            return Remedy("opset", other)
    return None


def _surplus(table: Mapping[str, Any], kind: Kind) -> TargetProblem | None:
    """What the node has that came to its operator after this release."""
    for name in table.get("lacks", ()):
        if kind.operation.index_of(name) is not None:
            return TargetProblem("missing-kernel", f"has no attribute `{name}` for {kind.callee}", AttributeName(name))
    if len(kind.operands) > (most := table.get("operands", len(kind.operands))):
        return TargetProblem("missing-kernel", f"takes only {counted(most, 'operand')} for {kind.callee}", most)
    if len(kind.results) > (most := table.get("results", len(kind.results))):
        return TargetProblem("missing-kernel", f"gives only {counted(most, 'result')} of {kind.callee}", Result(most))
    return None


def kernel_objection(target: Target, kind: Kind, opset: int) -> TargetProblem | None:
    """`opset` is the nearest to the node's that the target loads."""
    if target.has_all_operators:
        return None
    table, callee = table_at(target.operators, kind.key, opset), kind.callee
    if verdict := verdict_on(table, kind):
        return _surplus(table, kind)
    if kind.key not in target.operators and not target.has_only_these:
        return TargetProblem(UNKNOWN_SUPPORT, f"is not known to have `{callee}`; it may need a plugin")
    if not is_in_some_opset(target.operators, kind.key):
        later = target.release_that_adds(kind.key)
        may_be_added = not kind.schema and not target.path
        advice = f", which came with {later}" if later else ", unless a library of yours adds it" * may_be_added
        return TargetProblem("missing-kernel", f"has no operator `{callee}`{advice}")
    step = _other_opset(target, kind, opset) if verdict is False else None
    if table == "absent":
        return TargetProblem("missing-kernel", f"has no kernel for {callee} at opset {opset}", step=step)
    if not isinstance(table, Mapping):
        return TargetProblem(UNKNOWN_SUPPORT, f"is not known to run {callee} at opset {opset}")
    row = [_given(kind, places) for places in table["on"]]
    if untyped := next((given for given in row if given and not given.type), None):
        message = f"runs {callee} on some types only, and that of {_name(untyped)} is not known"
        return TargetProblem(UNKNOWN_SUPPORT, message, untyped.blame)
    # The first operand is the data, so of two ways to mend the node the one that changes a later operand is meant.
    blocks = sorted(map(_block, table["runs"]), key=lambda b: (len(m := _misfits(b, row)), [-at for at in m]))
    misfits = _misfits(blocks[0], row)
    culprit = row[misfits[0]]
    assert culprit
    allowed = sorted({type_ for block in blocks if _misfits(block, row) == misfits for type_ in block[misfits[0]]})
    types = " and ".join(dict.fromkeys(given.type for given in row if given))
    beside = ", beside the other operands," if any(culprit.type in block[misfits[0]] for block in blocks) else ""
    takes = listed(sorted(allowed, key=lambda type_: "float" not in type_), "or", _TYPES_SHOWN)
    lack = "has no kernel for" if verdict is False else "is not known to run"
    cause = f"{_name(culprit)} is {culprit.type}, where{beside} it takes {takes}"
    message = f"{lack} {callee} on {types} at opset {opset}: {cause}"
    blame = culprit.blame if len(row) > 1 and isinstance(culprit.blame, int) else None
    return TargetProblem("missing-kernel" if verdict is False else UNKNOWN_SUPPORT, message, blame, step)


def _name(given: _Given) -> str:
    return operand_name(given.blame) if isinstance(given.blame, int) else "the result"
