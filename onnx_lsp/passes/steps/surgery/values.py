"""Gives a weight new values, or makes an input a constant."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model, ValueHandle, ir_version
from onnx_lsp.graph.model.selection import graph_with_values
from onnx_lsp.graph.shapes.facts import Fact, tensor
from onnx_lsp.graph.text_edits.numbers import tensor_text
from onnx_lsp.graph.text_edits.pieces import Piece
from onnx_lsp.passes.steps.dimensions import unbind
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.passes.steps.surgery.places import as_it_is, main_of, value_at
from onnx_lsp.text.spec.elements import dtype_of, element_of
from onnx_lsp.text.syntax.text import Span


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
    before, main, arrays = edit.model, main_of(edit.model), {}
    for name, numbers in given.items():
        value = before.value(site := graph_with_values(before, [name]), name)
        if site.root.is_function:
            raise OnnxLspError(f"`{name}` lies in a function; put `--inline-functions` first")
        if not (_is_a_weight(value) or (value.is_graph_input and site == main)):
            raise OnnxLspError(f"`{name}` is neither a weight nor an input of the model")
        array = arrays[name] = _fitted(np.asarray(numbers), value)
        code = tensor_text(array, name, edit.keep)
        if made := value.initializer:
            role = "inputs" if made.role == "inputs" else "values"
            edit.replace_token(edit.declarations(site, role).span(made.item), code)  # type: ignore[arg-type]
        elif value.producer:
            edit.graph(site).remove(edit.node(value.producer))
            edit.declare(site, "values", Piece(code))
        else:
            edit.declare(site, "values", Piece(code))
            if (ir_version(main) or 4) >= 4:  # before that, every initializer is an input too
                edit.undeclare(site, "inputs", main.graph.inputs.by_name[name])
    _follow_the_sizes(edit, before)
    edit.recipe = [as_it_is(before)._replace(values=arrays)]


def _follow_the_sizes(edit: Editor, before: Model) -> None:
    """A dimension that stood only on a former input is now a number."""
    gone = before.inference.evaluator.names.on_inputs - edit.commit().inference.evaluator.names.on_inputs
    if gone:
        types.refresh(edit)
        unbind(edit, gone)


def _fitted(array: NDArray[Any], value: ValueHandle) -> NDArray[Any]:
    """Returns the numbers in the value's type and shape. A single number fills that shape."""
    fact = value.type
    if fact.kind != "tensor" or not fact.element:
        raise OnnxLspError(f"`{value.name}` is {fact}, and only a tensor can be set")
    is_text = array.dtype.kind in "US" or (array.dtype == object and all(isinstance(each, str) for each in array.flat))
    if array.size and (is_text != (fact.element == "string") or (array.dtype == object and not is_text)):
        raise OnnxLspError(
            f"`{value.name}` is {fact}, but the given values are {'text' if is_text else 'no such tensor'}"
        )
    sizes = fact.shape
    if not array.ndim and sizes and all(isinstance(size, int) for size in sizes):
        array = np.broadcast_to(array, sizes)  # type: ignore[arg-type]
    if sizes is not None and (
        len(sizes) != array.ndim or any(isinstance(a, int) and a != b for a, b in zip(sizes, array.shape, strict=True))
    ):
        raise OnnxLspError(f"`{value.name}` is {fact}, but the given values are {_fact_of(array)}")
    with np.errstate(all="ignore"):
        stored = array.astype(object if is_text else dtype_of(fact.element))
        is_whole = "int" in fact.element or fact.element == "bool"
        lost = (
            np.zeros((), bool)
            if is_text
            else stored != array
            if is_whole
            else np.isfinite(array) & ~np.isfinite(stored)
        )
    if lost.any():
        raise OnnxLspError(f"`{value.name}` is {fact}, which cannot hold {array[lost].flat[0]}")
    return np.asarray(stored, order="C")


def _fact_of(array: NDArray[Any]) -> Fact:
    return tensor(array.shape, element="string" if array.dtype.kind in "OUS" else element_of(array) or "")
