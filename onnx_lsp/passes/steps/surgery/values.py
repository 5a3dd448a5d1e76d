"""Gives a weight new values, or makes an input a constant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model, ValueHandle, ir_version
from onnx_lsp.graph.model.selection import graph_with_values
from onnx_lsp.graph.shapes.declared import is_placeholder
from onnx_lsp.graph.shapes.facts import tensor
from onnx_lsp.graph.text_edits.numbers import tensor_text
from onnx_lsp.graph.text_edits.pieces import Piece, Written
from onnx_lsp.passes.steps.dimensions import fix_dimensions, follow_types, unbind
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.passes.steps.surgery.places import as_it_is, main_of, value_at
from onnx_lsp.text.spec.elements import dtype_of, element_of
from onnx_lsp.text.syntax.text import Span

_EXACT_IN_A_DOUBLE = 1 << 53  # a larger whole number among floats may have been rounded already
_NEGLIGIBLE = 1e-3  # of the largest number; a smaller one may be rounded to 0


def _is_a_weight(value: ValueHandle) -> bool:
    return value.initializer is not None or value.is_constant


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (value := value_at(model, selection)) and _is_a_weight(value):
        yield Offer(f"Give `{value.name}` new values…", {value.name: None})
    elif value and value.is_graph_input and value.site == model.main:
        yield Offer(f"Make the input `{value.name}` a constant…", {value.name: None})


def _choices(model: Model) -> Iterator[Choice]:
    main = model.top_level[0]
    names = (*main.graph.inputs.by_name, *main.graph.values.by_name, *main.graph.producers)
    values = (model.value(main, name) for name in dict.fromkeys(names) if name)
    return (Choice(each.name, str(each.type)) for each in values if each.is_graph_input or _is_a_weight(each))


@step(
    "set",
    "Give weights or inputs fixed values",
    kind="refactor.rewrite.set",
    offers=_offers,
    choices=_choices,
    words="NAME=VALUE...",
    reads_arrays=True,
    question="The values of {}: JSON such as [1, 2], one number for all, or an .npy file",
)
def set_values(edit: Editor, given: dict[str, object]) -> None:
    before, main, arrays, sizes = edit.model, main_of(edit.model), {}, dict[str, int]()
    for name, numbers in given.items():
        value = _settable(before, name)
        site, array = value.site, _fitted(np.asarray(numbers), value)
        arrays[name] = array
        if value.producer:
            attributes = edit.node(value.producer).attributes
            attributes.clear()
            attributes["value"] = Written(tensor_text(array, "", edit.keep))
        elif made := value.initializer:
            span = edit.declarations(site, "inputs" if made.role == "inputs" else "values").span(made.item)
            edit.replace_token(span, tensor_text(array, name, edit.keep))
        else:
            edit.declare(site, "values", Piece(tensor_text(array, name, edit.keep)))
            declared = main.graph.inputs[at := main.graph.inputs.by_name[name]].type
            pairs = zip((declared and declared.dims) or (), array.shape, strict=False)
            # A size of 1 is broadcast, and so says nothing of the others of its name.
            sizes |= {
                own: size for own, size in pairs if isinstance(own, str) and not is_placeholder(own) and size != 1
            }
            if (ir_version(main) or 4) >= 4:  # before that, every initializer is an input too
                edit.undeclare(site, "inputs", at)
    _follow_the_sizes(edit, before, sizes)
    edit.recipe = [as_it_is(before)._replace(values=arrays)]


def _settable(model: Model, name: str) -> ValueHandle:
    main = model.top_level[0]
    homes = [site for site in model.graphs() if (made := site.definition(name)) and made.site == site]
    if len(homes) > 1 and main not in homes:
        raise OnnxLspError(f"{len(homes)} bodies each have a `{name}`; give one another name in the model's text")
    value = model.value(site := graph_with_values(model, [name]), name)
    if site.root.is_function:
        raise OnnxLspError(f"`{name}` lies in a function; put `--inline-functions` first")
    if not (_is_a_weight(value) or (value.is_graph_input and site == main)):
        raise OnnxLspError(f"`{name}` is neither a weight nor an input of the model")
    return value


def _follow_the_sizes(edit: Editor, before: Model, sizes: Mapping[str, int]) -> None:
    """The dimensions of a former input are now numbers, and new values may change the shapes that hang on them."""
    follow_types(edit, before)
    left = edit.commit().inference.evaluator.names.on_inputs
    if gone := before.inference.evaluator.names.on_inputs - left:
        types.refresh(edit)
        unbind(edit, gone)
        edit.commit()
    if fixed := {name: size for name, size in sizes.items() if name in left}:
        fix_dimensions(edit, fixed)
        edit.notes += [f"`{name}` is now {size} on the other inputs too" for name, size in fixed.items()]


def _fitted(array: NDArray[Any], value: ValueHandle) -> NDArray[Any]:
    """Returns the numbers in the value's type and shape. A single number fills that shape."""
    fact = value.type
    if fact.kind != "tensor" or not fact.element:
        raise OnnxLspError(f"`{value.name}` is {fact}, and only a tensor can be set")
    is_text = array.dtype.kind in "US" or (array.dtype == object and all(isinstance(each, str) for each in array.flat))
    is_numbers = array.dtype.kind != "O" and np.can_cast(array.dtype, np.complex128, "same_kind")
    if array.size and not (is_text if fact.element == "string" else is_numbers):
        what = "text" if is_text else "no such tensor"
        raise OnnxLspError(f"`{value.name}` is {fact}, but the given values are {what}")
    sizes, stored = fact.shape, array.astype(object) if is_text else _converted(array, value)
    if not array.ndim and sizes and all(isinstance(size, int) for size in sizes):
        return np.full(sizes, stored, stored.dtype)  # type: ignore[type-var]
    if sizes is not None and (
        len(sizes) != array.ndim or any(isinstance(a, int) and a != b for a, b in zip(sizes, array.shape, strict=True))
    ):
        given = tensor(array.shape, element="string" if is_text else element_of(array) or "")
        raise OnnxLspError(f"`{value.name}` is {fact}, but the given values are {given}")
    return np.asarray(stored, order="C")


def _converted(array: NDArray[Any], value: ValueHandle) -> NDArray[Any]:
    """Returns the numbers in the value's element type. Floats may be rounded, but no number may be lost."""
    element = value.type.element
    if array.dtype == dtype_of(element) or not array.size:
        return array.astype(dtype_of(element), copy=False)
    real = array if "complex" in element else array.real
    with np.errstate(all="ignore"):
        stored = real.astype(dtype_of(element))
        if "int" in element or element == "bool":
            is_inexact = array.dtype.kind == "f" and np.abs(array) >= _EXACT_IN_A_DOUBLE
            lost = (stored != array) | is_inexact
        else:
            sizes = np.where(np.isfinite(real), np.abs(real), 0)
            vanishes = (stored == 0) & (sizes > _NEGLIGIBLE * sizes.max())
            lost = vanishes | ((sizes > 0) & ~np.isfinite(stored)) | (array.imag != stored.imag)
    if np.any(lost):
        raise OnnxLspError(f"`{value.name}` is {value.type}, which cannot hold {array[lost].flat[0]}")
    return stored
