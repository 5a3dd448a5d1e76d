"""Gives a model that was exported at batch 1 its batch back. `batching/` has the rules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.interface import defaults_of
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.declared import dimension_names
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.passes.steps.dimensions import (
    DIMENSION_KIND,
    new_dimension_name,
    size_at,
    unname_shared_placeholders,
)
from onnx_lsp.passes.steps.dynamic.graphs import Batcher
from onnx_lsp.passes.steps.dynamic.layouts import STACKED, Mover
from onnx_lsp.passes.steps.inline import inline_functions
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.passes.steps.requirements import require_opset, require_sound
from onnx_lsp.passes.steps.simplify.step import node_count
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.text.syntax.spelling import counted, did_you_mean, first_few
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import is_identifier

_WORDS = "NAME[=INPUT:AXIS,...]"
_PLACE = re.compile(r"(.+?):(-?\d{1,9})(?:,\s*|$)", re.DOTALL)
_FIRST_OPSET = 9  # with Expand, and Constants of integers


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := size_at(model, selection)) and found[2] == 1 and (main := model.main):
        name = new_dimension_name(main, found[0], 0)
        argument = f"{name}={found[0]}:{found[1]}" if found[1] else name
        yield Offer(f"Take a batch here, as `{name}`, and change the nodes to match", argument)


def _batches(model: Model) -> Iterator[Choice]:
    main = model.top_level[0]
    yield Choice(name := new_dimension_name(main, "", 0), "the first axis of each input where that has size 1")
    for item, axis, size, _ in main.written_sizes("inputs"):
        if size == 1 and not model.value(main, given := main.graph.inputs[item].name).initializer:
            yield Choice(f"{name}={given}:{axis}", "only this axis")


@step(
    "dynamic",
    "Make a model for one row take a batch",
    kind=DIMENSION_KIND,
    offers=_offers,
    choices=_batches,
    words=_WORDS,
    promise="rows",
)
def dynamic(edit: Editor, batch: str) -> None:
    require_sound(edit.model)
    name, _, places = batch.partition("=")
    main = edit.model.top_level[0]
    if not is_identifier(name):
        raise OnnxLspError(f"`{name}` is no name for a dimension; write {_WORDS}, as in `batch`")
    if name in dimension_names(main.graph.inputs.items):
        # Only a first axis is likely to be a batch. A length that the nodes hold at 1 takes a new export.
        is_batch = all(axis == 0 for _, axis, size, _ in main.written_sizes("inputs") if size == name)
        way_out = f"; if it is a batch that the nodes hold at 1, put `--dim {name}=1` first" if is_batch else ""
        raise OnnxLspError(f"`{name}` is a dimension already{way_out}")
    require_opset(main, _FIRST_OPSET)
    inputs = _named_axes(main, places) if places else _first_axes(edit, main)
    if edit.model.functions:
        inline_functions(edit)
        edit.notes.append("its functions are inlined, since each call may hold the rows on another axis")
    before = edit.commit()
    main, scope = before.top_level[0], before.cautious.main
    assert scope
    mover = Mover(edit.graph(main), name, next(iter(inputs.items())))
    batcher = Batcher(edit, main, scope, mover, inputs)
    batcher.run()
    added = node_count(edit.commit()) - node_count(before)
    more = f"added {added:,}" if added >= 0 else f"removed {-added:,}"
    edit.notes.append(
        f"taking any `{name}` changed {counted(len(batcher.changed), 'node')} and {more}, constants aside"
    )
    if shared := [each.name for each in main.graph.outputs if each.name not in batcher.layouts]:
        edit.notes.append(f"the same for all rows, and so without `{name}`: {first_few(shared)}")
    _declare(edit, before, name, batcher.layouts)
    unname_shared_placeholders(edit, before)


def _first_axes(edit: Editor, main: Site) -> dict[str, int]:
    defaults = defaults_of(main.graph)
    given = [each for each in main.graph.inputs if each.name not in defaults]
    axes = {each.name: 0 for each in given if each.type and each.type.dims and each.type.dims[0] == 1}
    if not axes:
        raise OnnxLspError(
            f"no input has a first axis of size 1; name other axes as in {_WORDS}, or use `--free-size` for other sizes"
        )
    if shared := [each.name for each in given if each.name not in axes]:
        edit.notes.append(f"all rows share the inputs that have no first axis of size 1: {first_few(shared)}")
    return axes


def _named_axes(main: Site, places: str) -> dict[str, int]:
    if _PLACE.sub("", places):
        raise OnnxLspError(f"`{places}` is no list of INPUT:AXIS, such as `x:0,state:1`")
    axes, inputs = dict[str, int](), main.graph.inputs
    for name, axis in ((name, int(axis)) for name, axis in _PLACE.findall(places)):
        if name not in inputs.by_name:
            raise OnnxLspError(f"there is no input `{name}`{did_you_mean(name, inputs.by_name)}")
        sizes = (type_ := inputs[inputs.by_name[name]].type) and type_.dims
        if not sizes or not -len(sizes) <= axis < len(sizes):
            raise OnnxLspError(f"`{name}` has no axis {axis}")
        if name in axes or name in defaults_of(main.graph):
            raise OnnxLspError(f"`{name}` is named twice" if name in axes else f"`{name}` has a default for one row")
        if sizes[axis] != 1:
            raise OnnxLspError(f"axis {axis} of `{name}` is not of size 1; `--free-size` frees other sizes")
        axes[name] = axis % len(sizes)
    return axes


def _declare(edit: Editor, before: Model, name: str, layouts: Mapping[str, int]) -> None:
    main = edit.model.top_level[0]
    for role in DECLARATION_ROLES:
        declared = main.declarations(role)
        for item, axis, _, span in main.written_sizes(role):
            if layouts.get(declared[item].name) == axis:
                size = _size_of_a_row(before, declared[item].name, axis)
                edit.replace_token(span, types.size_text(dims.product([dims.symbol(name), size])))
    for index, declaration in enumerate(main.graph.values):
        if layouts.get(declaration.name) == STACKED:
            edit.undeclare(main, "values", index)


def _size_of_a_row(model: Model, value: str, axis: int) -> Dim:
    """Returns a value's size in the model's own names, if that is fit to be declared."""
    usual, cautious = (each.fact(model.top_level[0], value) for each in (model.inference, model.cautious))
    doubted = model.doubts.axes_of(usual, cautious)
    is_known = doubted is not None and axis not in doubted and axis < (usual.rank or 0)
    return usual.shape[axis] if usual.shape and is_known else UNKNOWN
