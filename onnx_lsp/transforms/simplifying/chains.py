"""Reshapes that need no computed target, and chains of steps that one step can do."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_lsp.shapes import dims
from onnx_lsp.shapes.expressions import UNKNOWN, Expr, bounds_of
from onnx_lsp.spec.elements import dtype_of
from onnx_lsp.transforms.simplifying.folding import RESHAPES
from onnx_lsp.transforms.simplifying.no_ops import has_shape_of
from onnx_lsp.transforms.simplifying.plan import Plan, Rule, Step

_EXACT_TYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16", "float", "double")


def _fixed_target(plan: Plan, operand: str, result: str) -> list[int] | None:
    """A 0 copies a size. A -1 fails beside a size of 0, so it stands only beside numbers and sizes that cannot be 0."""
    have, wanted = plan.fact(operand).shape or (), plan.shape(result)
    if wanted is None or plan.opset < 5:
        return None
    target = []
    for axis, size in enumerate(wanted):
        is_copied = axis < len(have) and have[axis] is not UNKNOWN and dims.same(size, have[axis])
        target.append(size if isinstance(size, int) and size else 0 if is_copied else -1)
    others = (size for size, entry in zip(wanted, target, strict=True) if entry >= 0)
    is_clear = -1 not in target or (target.count(-1) == 1 and all(bounds_of(size)[0] > 0 for size in others))
    return target if is_clear else None


def _without_computed_target(plan: Plan, step: Step) -> bool:
    if plan.is_constant(step.operand(1)) or (target := _fixed_target(plan, step.inputs[0], step.output)) is None:
        return False
    return step.become("Reshape", step.inputs[0], plan.integers(target, f"{step.output}_shape"))


def _one_reshape(plan: Plan, step: Step) -> str | bool:
    if (before := plan.made_by(step.inputs[0], *RESHAPES)) is None:
        return False
    source = before.inputs[0]
    if has_shape_of(plan, step.output, source):
        return source
    if (target := _fixed_target(plan, source, step.output)) is not None:
        return step.become("Reshape", source, plan.integers(target, f"{step.output}_shape"))
    entries = plan.fact(step.operand(1)).contents if step.name == "Reshape" else None
    is_never_0 = entries and all(
        each != 0 and not (isinstance(each, Expr) and bounds_of(each)[0] <= 0) for each in entries
    )
    if step.name == "Reshape" and (step.get("allowzero") or is_never_0):
        step.inputs[0] = source
        return True
    return _one_unsqueeze(plan, step, before)


def _one_unsqueeze(plan: Plan, step: Step, before: Step) -> bool:
    rank, inner_rank = plan.rank(step.output), plan.rank(before.output)
    if (step.name, before.name) != ("Unsqueeze", "Unsqueeze") or not rank or not inner_rank:
        return False
    outer, inner = plan.numbers(step, 1, "axes"), plan.numbers(before, 1, "axes")
    if outer is None or inner is None:
        return False
    added = {axis % rank for axis in outer}
    kept = [axis for axis in range(rank) if axis not in added]
    axes = sorted(added | {kept[axis] for axis in inner})
    if plan.opset < 13:
        return step.become("Unsqueeze", before.inputs[0], axes=tuple(axes))
    return step.become("Unsqueeze", before.inputs[0], plan.integers(axes, f"{step.output}_axes"))


def _one_transpose(plan: Plan, step: Step) -> bool:
    before, rank = plan.made_by(step.inputs[0], "Transpose"), plan.rank(step.output)
    if before is None or not rank:
        return False
    first, second = (each.get("perm", range(rank)[::-1]) for each in (before, step))
    return step.become("Transpose", before.inputs[0], perm=tuple(first[axis] for axis in second))


def _one_cast(plan: Plan, step: Step) -> bool:
    """If the first loses nothing."""
    if (before := plan.made_by(step.inputs[0], "Cast")) is None:
        return False
    elements = [plan.fact(name).element for name in (before.inputs[0], before.output, step.output)]
    if any(element not in _EXACT_TYPES for element in elements):
        return False
    source, middle, last = map(dtype_of, elements)
    # By way of a float, an integer that is out of range does not wrap; and numpy takes int64 to double as safe.
    is_exact = np.can_cast(source, middle) and not (
        source.kind in "iu" and middle.kind == "f" and (last.kind in "iu" or source.itemsize == 8)
    )
    step.inputs[0] = before.inputs[0] if is_exact else step.inputs[0]
    return bool(is_exact)


def _slice_of(plan: Plan, step: Step) -> dict[int, tuple[Any, ...]] | None:
    rank, starts, ends = plan.rank(step.output), plan.numbers(step, 1, "starts"), plan.numbers(step, 2, "ends")
    if not rank or starts is None or ends is None or plan.opset < 10:
        return None
    axes = plan.numbers(step, 3, "axes") if step.operand(3) else list(range(len(starts)))
    steps = plan.numbers(step, 4, "steps") if step.operand(4) else [1] * len(starts)
    if axes is None or steps is None:
        return None
    return dict(zip((axis % rank for axis in axes), zip(starts, ends, steps, strict=False), strict=False))


def _one_slice(plan: Plan, step: Step) -> bool:
    """Along different axes."""
    before = plan.made_by(step.inputs[0], "Slice", alone=True)
    first, second = before and _slice_of(plan, before), before and _slice_of(plan, step)
    if not (before and first and second) or first.keys() & second.keys():
        return False
    axes = sorted(both := first | second)
    starts, ends, steps = zip(*map(both.__getitem__, axes), strict=True)
    lists = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    return step.become("Slice", before.inputs[0], *(plan.integers(v, f"{step.output}_{k}") for k, v in lists.items()))


def _one_concat(plan: Plan, step: Step) -> bool:
    inputs = []
    for name in step.inputs:
        before = plan.made_by(name, "Concat", alone=True)
        inputs += before.inputs if before and before.get("axis") == step.get("axis") else [name]
    is_changed, step.inputs = inputs != step.inputs, inputs
    return is_changed


RULES: dict[str, tuple[Rule, ...]] = {
    **dict.fromkeys(RESHAPES, (_one_reshape,)),
    "Reshape": (_one_reshape, _without_computed_target),
    "Transpose": (_one_transpose,),
    "Cast": (_one_cast,),
    "Slice": (_one_slice,),
    "Concat": (_one_concat,),
}
