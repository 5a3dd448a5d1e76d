"""Operands and attributes in the forms that many operators share: scalars, lists of integers, axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from onnx_lsp import limits
from onnx_lsp.graph.shapes import contents, dims, elements
from onnx_lsp.graph.shapes.call import Call, Undecided, plainer
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.dim_text import show
from onnx_lsp.graph.shapes.elements import Element
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.problems import Blame
from onnx_lsp.text.syntax.tokens import ELEMENT_NAMES

# What onnxruntime takes for a scalar: nothing else; [1]; one element at any rank; or the first of any number.
Leeway = Literal["none", "vector", "any-rank", "any-size"]


def bracketed(sizes: Sequence[Dim]) -> str:
    return f"[{', '.join(map(show, sizes))}]"


def needs(node: Call, operand: int, what: str) -> str:
    """Such as: Conv needs its operand B to have shape [4], but `b` is float[3]"""
    return f"{node.operator} needs {node.role(operand)} to {what}, but {node.describe(operand)}"


def tolerate(node: Call, message: str, *blame: Blame, runs: bool = True) -> None:
    """Against the specification: a warning if onnxruntime runs the node all the same, else an error."""
    if not runs:
        node.fail(message, *blame)
    node.warn(f"{message}; onnxruntime lets that pass", *blame)


def is_constant(node: Call, operand: int) -> bool:
    """On loading, onnxruntime holds some constants to the specification, but not the same values as inputs."""
    values = node.maybe_contents(operand)
    return values is not None and all(isinstance(value, int | float) for value in values)


def value_code(source: Blame) -> str:
    return "operand-value" if isinstance(source, int) else "attribute-value"


def called(node: Call, source: Blame) -> str:
    return node.name(source) if isinstance(source, int) else f"`{source}`"


def shape_of_rank(node: Call, operand: int, lowest: int, highest: int | None = None) -> Shape:
    shape = node.shape(operand)
    if len(shape) < lowest or (highest is not None and len(shape) > highest):
        ranks = "or more" if highest is None else f"or {highest}" if highest == lowest + 1 else f"to {highest}"
        node.fail(needs(node, operand, f"have rank {lowest} {ranks}"), operand)
    return shape


def require_shape(node: Call, operand: int, wanted: Sequence[Dim], meaning: str = "") -> Shape:
    """Checks an operand if it is given. UNKNOWN stands for any size. Returns the plainer of each pair of sizes."""
    shape = node.maybe_shape(operand)
    if shape is None or shape == tuple(wanted):
        return tuple(wanted)
    message = needs(node, operand, f"have shape {bracketed(wanted)}" + (f" ({meaning})" if meaning else ""))
    if len(shape) != len(wanted):
        node.fail(message, operand)
    for size, other in zip(shape, wanted, strict=True):
        node.require(Condition("equal", size, other), message, operand)
    return tuple(map(plainer, wanted, shape))


def expect_shape(node: Call, operand: int, wanted: Shape, meaning: str, *, counts: Sequence[Dim] = ()) -> None:
    """For an operand that onnxruntime reads flat: any shape runs that has as many elements, or one of `counts`."""
    shape = node.maybe_shape(operand)
    if shape is not None and (len(shape) != len(wanted) or any(map(dims.differ, shape, wanted))):
        runs = not all(dims.differ(dims.product(shape), count) for count in (dims.product(wanted), *counts))
        tolerate(node, needs(node, operand, f"have shape {bracketed(wanted)} ({meaning})"), operand, runs=runs)
    elif not counts:
        require_shape(node, operand, wanted, meaning)


def require_multiple(node: Call, size: Dim, factor: Dim, what: str, *blame: Blame) -> Dim:
    """Returns the quotient."""
    message = f"{node.operator} needs {what}, but {show(size)} is no multiple of {show(factor)}"
    node.require(Condition("multiple", size, factor), message, *blame)
    return dims.floor_divide(size, factor)


def single(node: Call, operand: int) -> Element:
    """The value of an operand that must have one element."""
    if (shape := node.maybe_shape(operand)) is not None:
        for size in shape:
            node.require(Condition("equal", size, 1), needs(node, operand, "have one element"), operand)
    return (node.maybe_contents(operand) or (UNKNOWN,))[0]


def scalar(node: Call, operand: int, *, leeway: Leeway = "vector") -> Element:
    """The value of an operand that the specification calls a scalar."""
    shape = node.maybe_shape(operand)
    if shape:
        message = needs(node, operand, "be a scalar")
        if leeway == "none" or (leeway == "vector" and len(shape) > 1):
            node.fail(message, operand)
        for size in shape:
            fits = Condition("at-most", 1, size) if leeway == "any-size" else Condition("equal", size, 1)
            node.require(fits, message, operand)
        tolerate(node, message, operand)
    return (node.maybe_contents(operand) or (UNKNOWN,))[0]


def count(node: Call, operand: int, least: int = 0, *, leeway: Leeway = "vector") -> Dim:
    """The value of a scalar that gives a size."""
    value = elements.whole(scalar(node, operand, leeway=leeway))
    require_least(node, (value,), least, operand)
    return value


def vector(node: Call, operand: int, *, any_rank: bool = False) -> Shape | None:
    """The entries of an operand that the specification calls a list of integers."""
    if node.fact(operand).rank not in (None, 1):
        tolerate(node, needs(node, operand, "have rank 1"), operand, runs=any_rank)
    return entries(node, operand)


def entries(node: Call, operand: int) -> Shape | None:
    """Its integers in a row, UNKNOWN where they are not known. None if not even their number is."""
    shape = node.maybe_shape(operand)
    if shape is None:
        return None
    if (values := node.maybe_contents(operand)) is not None:
        return tuple(node.settled(elements.whole(value)) for value in values)
    length = dims.product(shape)
    return (UNKNOWN,) * length if isinstance(length, int) and length <= limits.KNOWN_ELEMENTS else None


def listed(node: Call, name: str, operand: int, *, any_rank: bool = False) -> tuple[Shape | None, Blame]:
    """A list that is an attribute at old opsets and an operand at new ones, with its source. () if left out."""
    if node.has(operand):
        return vector(node, operand, any_rank=any_rank), operand
    return (node.attribute(name, ()) if name in node.schema.attributes else ()), name


def numbers(values: Sequence[Dim] | None) -> tuple[int, ...] | None:
    known = tuple(value for value in values or () if isinstance(value, int))
    return known if values is not None and len(known) == len(values) else None


def require_least(node: Call, values: Sequence[Dim], least: int, source: Blame) -> None:
    for value in values:
        if value is not UNKNOWN and not dims.at_most(least, value):
            message = f"{node.operator} needs {called(node, source)} to be {least} or more, but it holds {show(value)}"
            node.require_at_most(least, value, message, source, code=value_code(source))


def require_length(node: Call, values: Sequence[object], length: int, source: Blame, why: str) -> None:
    if len(values) != length:
        entries = f"{length} {'entry' if length == 1 else 'entries'}"
        message = f"{node.operator} needs {entries} in {called(node, source)} ({why}), but it has {len(values)}"
        node.fail(message, source, code="shape-mismatch" if isinstance(source, int) else "attribute-value")


def distinct_axes(node: Call, axes: Sequence[int], rank: int, source: Blame) -> list[int]:
    positive = [node.axis(axis, rank, source) for axis in axes]
    if len(set(positive)) < len(positive):
        node.fail(f"{called(node, source)} names an axis twice: {bracketed(axes)}", source, code=value_code(source))
    return positive


def axis_of(node: Call, rank: int, default: int = 0, operand: int = 0) -> int:
    """The `axis` attribute, counted from the front of an operand."""
    blame = (operand, "axis") if node.has_attribute("axis") else (operand,)
    return node.axis(node.attribute("axis", default), rank, *blame)


def at_least(node: Call, name: str, least: int, default: int | None = None) -> int:
    value: int | None = node.attribute(name, default)
    if value is None:
        node.fail(f"{node.operator} needs the attribute `{name}` here", code="missing-attribute")
    if value < least:
        node.fail(f"`{name}` of {node.operator} must be {least} or more, not {value}", name, code="attribute-value")
    return value


def one_of(node: Call, name: str, options: Sequence[int] = (0, 1), default: int = 0) -> int:
    value: int = node.attribute(name, default)
    if value not in options:
        message = f"`{name}` of {node.operator} must be {' or '.join(map(str, options))}, not {value}"
        node.fail(message, name, code="attribute-value")
    return value


def flag(node: Call, name: str) -> bool:
    """A switch that runtimes read differently unless it is 0 or 1."""
    value = node.attribute(name, 0)
    if value not in (0, 1):
        node.warn(f"`{name}` of {node.operator} must be 0 or 1; runtimes disagree on {value}", name)
        raise Undecided
    return bool(value)


def require_filled(node: Call, operand: int, sizes: Sequence[Dim], what: str) -> None:
    """Only a size that is plainly 0 is reported, so that every image model is spared the condition."""
    if 0 in sizes:
        node.fail(f"{node.operator} needs {what}, but {node.describe(operand)}", operand)


def element_type(node: Call, name: str, otherwise: str = "") -> str:
    """The element type that an attribute names; "" if the attribute is a function's, and so not known."""
    try:
        number = node.attribute(name)
    except Undecided:
        return ""
    return ELEMENT_NAMES.get(number, "") if number else otherwise


def require_indices(node: Call, operand: int, size: Dim, target: str, *, negative: bool = True) -> None:
    """Every known element of the operand must point into an axis of this size."""
    fact = node.fact(operand)
    extent = contents.extent_of(fact)
    for ends in [extent] if extent else [(i, i) for i in dict.fromkeys(map(elements.whole, fact.contents or ()))]:
        require_inside(node, ends, (-size if negative else 0, size), target, operand)


def require_index(node: Call, index: Dim, size: Dim, target: str, operand: int) -> None:
    require_inside(node, (index, index), (-size, size), target, operand)


def require_inside(node: Call, ends: tuple[Dim, Dim], allowed: tuple[Dim, Dim], target: str, operand: int) -> None:
    (low, high), (least, size) = ends, allowed
    for index, condition in ((high, Condition("at-most", high + 1, size)), (low, Condition("at-most", least, low))):
        message = f"{node.name(operand)} holds the index {show(index)}, but {target} has size {show(size)}"
        node.require(condition, message, operand, code="index-out-of-range")


def replaced(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def require_all_given(node: Call) -> None:
    """For an operator with any number of operands, none of which may be left out."""
    for operand in range(len(node.inputs)):
        if not node.has(operand):
            node.fail(f"{node.operator} cannot have an empty operand", operand, code="wrong-arity")


def require_lengths(node: Call, operand: int, longest: Dim) -> None:
    """The operand holds the lengths of sequences."""
    if extent := contents.extent_of(node.fact(operand)):
        require_least(node, extent[:1], 0, operand)
        message = f"{node.name(operand)} holds the length {show(extent[1])}, but there are only {show(longest)} steps"
        node.require_at_most(extent[1], longest, message, operand, code="operand-value")


def expect_single(node: Call, operand: int) -> None:
    """For a scalar of which runtimes read the first element, however many there are."""
    shape = node.maybe_shape(operand)
    if shape is not None and dims.differ(dims.product(shape), 1):
        node.warn(f"{needs(node, operand, 'have one element')}; onnxruntime reads only the first", operand)


def exactly_one(node: Call, *names: str) -> str:
    """Returns the one that is given, of attributes that say one thing in different types."""
    known = [name for name in names if name in node.schema.attributes]
    given = [name for name in known if node.has_attribute(name) and node.attribute(name) != ()]
    if len(given) != 1:
        message = f"{node.operator} needs exactly one of {', '.join(f'`{name}`' for name in known)}"
        node.fail(message, *given, code="attribute-value" if given else "missing-attribute")
    return given[0]


def filled(node: Call, name: str) -> tuple[Any, ...]:
    """A list attribute that cannot be empty."""
    values: tuple[Any, ...] = node.attribute(name, ())
    if not values:
        code = "attribute-value" if node.has_attribute(name) else "missing-attribute"
        node.fail(f"{node.operator} needs entries in `{name}`", name, code=code)
    return values
