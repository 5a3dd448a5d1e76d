"""Gives a model that was exported at batch 1 its batch back. `batching/` has the rules."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial

from onnx_lsp.editing import types
from onnx_lsp.editing.editor import Editor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model
from onnx_lsp.model.interface import defaults_of
from onnx_lsp.shapes import dims
from onnx_lsp.shapes.declared import dimension_names
from onnx_lsp.shapes.scope import Scope
from onnx_lsp.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.syntax.spelling import counted, did_you_mean, first_few
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tokens import is_identifier
from onnx_lsp.transforms.batching.graphs import Batcher
from onnx_lsp.transforms.batching.layouts import STACKED, Mover
from onnx_lsp.transforms.dimensions import DIMENSION_KIND, new_dimension_name, size_at, written_sizes
from onnx_lsp.transforms.inline import inline_functions
from onnx_lsp.transforms.registry import Offer, transformation
from onnx_lsp.transforms.simplifying.certainty import require_opset, require_sound, without_claims

_WORDS = "NAME[=INPUT:AXIS,...]"
_PLACE = re.compile(r"(.+?):(-?\d{1,9})(?:,\s*|$)", re.DOTALL)
_FIRST_OPSET = 9  # with Expand, and Constants of integers


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := size_at(model, selection)) and found[2] == 1 and (main := model.main):
        name = new_dimension_name(main, found[0], 0)
        argument = f"{name}={found[0]}:{found[1]}" if found[1] else name
        yield Offer(f"Take a batch here, as `{name}`, and change the nodes to match", argument)


@transformation(
    "dynamic",
    "Make a model for one row take a batch",
    kind=DIMENSION_KIND,
    offers=_offers,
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
        raise OnnxLspError(f"`{name}` is a dimension already; if the nodes hold it at 1, put `--dim {name}=1` first")
    opset = require_opset(main, _FIRST_OPSET)
    inputs = _named_axes(main, places) if places else _first_axes(edit, main)
    if edit.model.functions:
        inline_functions(edit)
        edit.notes.append("its functions are inlined, since each call may hold the rows on another axis")
    main, scope = edit.commit().top_level[0], without_claims(edit.model).inference.main
    assert scope
    mover = Mover(partial(edit.fresh, main), opset, name, next(iter(inputs.items())))
    batcher = Batcher(edit, main, scope, mover, inputs)
    batcher.run()
    edit.notes.append(f"taking any `{name}` changed {counted(batcher.changed, 'node')}")
    if mover.needs_no_empty_size:
        edit.notes.append("it may now fail on an empty tensor; with `--opset 14` before this step it does not")
    if shared := [each.name for each in main.graph.outputs if each.name not in batcher.layouts]:
        edit.notes.append(f"the same for all rows, and so without `{name}`: {first_few(shared)}")
    edit.commit()
    _declare(edit, scope, name, batcher.layouts)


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


def _declare(edit: Editor, rows: Scope, name: str, layouts: Mapping[str, int]) -> None:
    main = edit.model.top_level[0]
    for role in DECLARATION_ROLES:
        declared = main.declarations(role)
        for item, axis, _, span in written_sizes(main, role):
            if layouts.get(declared[item].name) == axis and (shape := rows.fact(declared[item].name).shape):
                edit.replace_token(span, types.size_text(dims.product([dims.symbol(name), shape[axis]])))
    for index, declaration in enumerate(main.graph.values):
        if layouts.get(declaration.name) == STACKED:
            edit.undeclare(main, "values", index)
