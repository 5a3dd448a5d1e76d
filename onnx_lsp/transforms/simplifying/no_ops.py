"""Steps that give one of their operands."""

from __future__ import annotations

from onnx_lsp.shapes import dims
from onnx_lsp.shapes.expressions import UNKNOWN
from onnx_lsp.transforms.simplifying.folding import RESHAPES
from onnx_lsp.transforms.simplifying.plan import Plan, Rule, Step

# The neutral element, and the operands that it may be.
_NEUTRAL = {"Add": (0, (1, 0)), "Sub": (0, (1,)), "Mul": (1, (1, 0)), "Div": (1, (1,)), "Pow": (1, (1,))}
_NEUTRAL |= {"And": (1, (1, 0)), "Or": (0, (1, 0))}


def has_shape_of(plan: Plan, result: str, operand: str) -> bool:
    ours, theirs = plan.shape(result), plan.shape(operand)
    return ours is not None and theirs is not None and len(ours) == len(theirs) and all(map(dims.same, ours, theirs))


def _is_uniform(plan: Plan, name: str, value: int) -> bool:
    return (array := plan.array(name)) is not None and array.dtype.kind in "fiub" and bool((array == value).all())


def _first_operand(plan: Plan, step: Step) -> str | None:
    is_only_result = not any(plan.uses[name] for name in step.outputs[1:] if name)
    return step.inputs[0] if is_only_result and (step.name != "Dropout" or plan.opset >= 7) else None


def _lone_operand(_: Plan, step: Step) -> str | None:
    return None if step.inputs[1:] else step.inputs[0]


def _same_shape(plan: Plan, step: Step) -> str | None:
    return step.inputs[0] if has_shape_of(plan, step.output, step.inputs[0]) else None


def _same_type(plan: Plan, step: Step) -> str | None:
    element = plan.fact(step.output).element
    is_same = element and element == plan.fact(step.inputs[0]).element and not element.startswith("float8")
    return step.inputs[0] if is_same else None


def _whole_slice(plan: Plan, step: Step) -> str | None:
    steps = plan.numbers(step, 4, "steps") if step.operand(4) else [1]
    return _same_shape(plan, step) if steps and min(steps) > 0 else None


def _no_padding(plan: Plan, step: Step) -> str | None:
    pads = plan.numbers(step, 1, "pads")
    return step.inputs[0] if pads is not None and not any(pads) else None


def _same_order(_: Plan, step: Step) -> str | None:
    order = step.get("perm")
    return step.inputs[0] if order is not None and list(order) == sorted(order) else None


def _neutral_operand(plan: Plan, step: Step) -> str | None:
    value, positions = _NEUTRAL[step.name]
    for position in positions if plan.opset >= 7 else ():
        other, rank = step.inputs[1 - position], plan.rank(step.inputs[position])
        if _is_uniform(plan, step.inputs[position], value):
            is_scalar = plan.count(step.inputs[position]) == 1 and (rank or 0) <= (plan.rank(other) or 0)
            if is_scalar or has_shape_of(plan, step.output, other):
                return other
    return None


def _settled_choice(plan: Plan, step: Step) -> str | None:
    chosen = (step.inputs[2 - value] for value in (0, 1) if _is_uniform(plan, step.inputs[0], value))
    return next((name for name in chosen if has_shape_of(plan, step.output, name)), None)


def _equal_sizes(plan: Plan, step: Step) -> str | None:
    """Arithmetic on sizes that leaves them as they are."""
    fact = plan.fact(step.output)
    is_known = fact.contents and not step.outputs[1:] and all(each is not UNKNOWN for each in fact.contents)
    return next((name for name in step.inputs if is_known and plan.fact(name) is fact), None)


RULES: dict[str, tuple[Rule, ...]] = {
    "": (_equal_sizes,),
    **dict.fromkeys(("Identity", "Dropout"), (_first_operand,)),
    **dict.fromkeys(("Concat", "Sum", "Min", "Max"), (_lone_operand,)),
    **dict.fromkeys((*RESHAPES, "Expand", "Tile"), (_same_shape,)),
    **dict.fromkeys(("Cast", "CastLike"), (_same_type,)),
    **dict.fromkeys(_NEUTRAL, (_neutral_operand,)),
    "Slice": (_whole_slice,),
    "Pad": (_no_padding,),
    "Transpose": (_same_order,),
    "Where": (_settled_choice,),
}
