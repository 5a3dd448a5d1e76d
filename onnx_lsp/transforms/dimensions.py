"""Makes a dimension of the model's inputs fixed or dynamic, in every declaration that hangs on it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from onnx_lsp.editing import types
from onnx_lsp.editing.directives import settings_in
from onnx_lsp.editing.editor import Editor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.handles import Model
from onnx_lsp.model.names import Names
from onnx_lsp.shapes.declared import DimNames, dimension_names, require_dimensions
from onnx_lsp.shapes.expressions import Symbol, lone_atom
from onnx_lsp.syntax.directives import directives
from onnx_lsp.syntax.sites import DECLARATION_ROLES, DeclarationRole, Site
from onnx_lsp.syntax.text import Span
from onnx_lsp.syntax.tokens import spell
from onnx_lsp.transforms.registry import Offer, transformation

DIMENSION_KIND = "refactor.rewrite.dimension"


def size_at(model: Model, selection: Span) -> tuple[str, int, int | str | None] | None:
    """The input, the axis and the size that is written there."""
    if (main := model.main) and main.graph.inputs.index_at(selection.start - main.origin) is not None:
        for item, axis, size, span in written_sizes(main, "inputs"):
            if span.start <= selection.start and selection.end <= span.end:
                return main.graph.inputs[item].name, axis, size
    return None


def _fixing_offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := size_at(model, selection)) and isinstance(name := found[2], str) and model.main:
        names = DimNames(dimension_names(model.main.graph.inputs.items))
        bound = {other: size for other, size in model.bound_sizes.items() if other in names.on_inputs}
        if name in bound or (isinstance(atom := lone_atom(names.dim(name)), Symbol) and atom.name == name):
            yield Offer(f"Fix `{name}` at {bound.get(name, 1)}", {name: bound.get(name, 1)})
        if len(bound) > 1:
            yield Offer("Fix all bound dimensions at their sizes", bound)


@transformation("dim", "Write sizes in place of dimension names", kind=DIMENSION_KIND, offers=_fixing_offers)
def fix_dimensions(edit: Editor, sizes: dict[str, int]) -> None:
    before, free = edit.model, edit.model.inference.evaluator.names
    require_dimensions(sizes, free.on_inputs)
    bound = DimNames(free.on_inputs, {name: int(size) for name, size in sizes.items()})
    for site in before.top_level[0].walk():
        for _, _, size, span in (found for role in DECLARATION_ROLES for found in written_sizes(site, role)):
            if bound.dim(size) != free.dim(size):
                edit.replace_token(span, types.size_text(bound.dim(size)))
    _unbind(edit, sizes)
    _follow(edit, before)
    edit.verify(f"the model cannot run with {', '.join(f'`{name}` = {size}' for name, size in sizes.items())}")


def _freeing_offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := size_at(model, selection)) and not isinstance(found[2], str) and (main := model.main):
        given, axis, size = found
        sizes = written_sizes(main, "inputs")
        alike = [f"{main.graph.inputs[item].name}:{at}" for item, at, other, _ in sizes if (at, other) == (axis, size)]
        name, alone = new_dimension_name(main, given, axis), f"{given}:{axis}"
        if len(alike) > 1:
            title = f"Make this size dynamic on all {len(alike)} inputs that have it, as `{name}`"
            yield Offer(title, [alone, *alike])
        yield Offer(f"Make this size dynamic, as `{name}`", [alone])


@transformation(
    "free-size", "Give fixed sizes one new name", kind=DIMENSION_KIND, offers=_freeing_offers, words="INPUT:AXIS..."
)
def free_sizes(edit: Editor, places: list[str]) -> None:
    """It changes only declarations, and so refuses a model whose nodes hold the size."""
    before, main = edit.model, edit.model.top_level[0]
    sizes = {f"{main.graph.inputs[item].name}:{axis}": span for item, axis, _, span in written_sizes(main, "inputs")}
    if unknown := next((place for place in places if place not in sizes), None):
        raise OnnxLspError(f"`{unknown}` is no axis of an input; write INPUT:AXIS, as in `{next(iter(sizes), 'x:0')}`")
    given, _, axis = places[0].rpartition(":")
    for place in places:
        edit.replace_token(sizes[place], spell(new_dimension_name(main, given, int(axis))))
    _follow(edit, before)
    edit.verify("the model runs at this size only", "fixed-dimension")


def new_dimension_name(main: Site, given: str, axis: int) -> str:
    stem = re.sub(r"\W+", "_", given, flags=re.ASCII).strip("_0123456789") or "input"
    return Names(dimension_names([*main.graph.inputs, *main.graph.outputs])).fresh(
        f"{stem}_{axis}" if axis else "batch"
    )


def written_sizes(site: Site, role: DeclarationRole) -> Iterator[tuple[int, int, int | str | None, Span]]:
    """Each size in some declarations, with its item and its axis. Those of initializers cannot change."""
    for index, declaration in enumerate(site.declarations(role)):
        type_, start = None if declaration.tensor else declaration.type, site.declaration_start(role, index)
        while type_:
            for axis, (size, span) in enumerate(zip(type_.dims or (), type_.dim_spans, strict=True)):
                yield index, axis, size, span.shifted(start)
            start, type_ = start + type_.inner_start, type_.inner


def _unbind(edit: Editor, sizes: Mapping[str, int]) -> None:
    """A directive must not go on binding a name that is gone."""
    tables = (settings_in(directive).get("dims") for directive in directives(edit.model.tree))
    bound = {name: size for table in tables if isinstance(table, dict) for name, size in table.items()}
    if not sizes.keys().isdisjoint(bound):
        edit.set_setting("dims", {name: size for name, size in bound.items() if name not in sizes})


def _follow(edit: Editor, before: Model) -> None:
    """Gives new declarations to just those values whose inferred types have changed."""
    after = edit.commit()
    for old, new in zip(before.graphs(), after.graphs(), strict=True):
        for place in types.typed_places(new):
            name = new.declarations(place[1])[place[2]].name
            if before.inference.fact(old, name) is not after.inference.fact(new, name):
                types.retype(edit, [place])
