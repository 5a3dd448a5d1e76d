"""Makes a dimension of the model's inputs fixed or dynamic, in every declaration that hangs on it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Set
from itertools import filterfalse, product

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.names import Names
from onnx_lsp.graph.shapes.declared import DimNames, dimension_names, is_placeholder, place_name
from onnx_lsp.graph.shapes.expressions import Symbol, lone_atom
from onnx_lsp.graph.shapes.places import by_name, require_dimensions, unknown_dimension, unnamed_places
from onnx_lsp.graph.text_edits.directives import settings_in
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.text.syntax.directives import directives
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site
from onnx_lsp.text.syntax.spelling import first_few
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell

DIMENSION_KIND = "refactor.rewrite.dimension"


def size_at(model: Model, selection: Span) -> tuple[str, int, int | str | None] | None:
    """The input, the axis and the size that is written there."""
    if (main := model.main) and main.graph.inputs.index_at(selection.start - main.origin) is not None:
        for item, axis, size, span in main.written_sizes("inputs"):
            if span.start <= selection.start and selection.end <= span.end:
                return main.graph.inputs[item].name, axis, size
    return None


def _fixing_offers(model: Model, selection: Span) -> Iterator[Offer]:
    if not (found := size_at(model, selection)) or not model.main:
        return
    graph, (given, axis, name) = model.main.graph, found
    bound = {other: size for other, size in model.bound_sizes.items() if not unknown_dimension(other, size, graph)}
    atom = lone_atom(DimNames(dimension_names(graph.inputs.items)).dim(name))
    if (place := place_name(given, axis)) in unnamed_places(graph):
        yield Offer(f"Fix `{place}` at {bound.get(place, 1)}", {place: bound.get(place, 1)})
    elif isinstance(name, str) and (name in bound or (isinstance(atom, Symbol) and atom.name == name)):
        yield Offer(f"Fix `{name}` at {bound.get(name, 1)}", {name: bound.get(name, 1)})
    if len(bound) > 1 and not isinstance(name, int):
        yield Offer("Fix all bound dimensions at their sizes", bound)


def _dimensions(model: Model) -> Iterator[Choice]:
    main = model.top_level[0]
    names = (size for _, _, size, _ in main.written_sizes("inputs") if isinstance(size, str))
    for name in dict.fromkeys((*filterfalse(is_placeholder, names), *unnamed_places(main.graph))) if model.main else ():
        bound = model.bound_sizes.get(name)
        yield Choice(name, "" if bound is None else f"bound to {bound}")


@step("dim", "Write sizes in place of dimension names", kind=DIMENSION_KIND, offers=_fixing_offers, choices=_dimensions)
def fix_dimensions(edit: Editor, sizes: dict[str, int]) -> None:
    before, free = edit.model, edit.model.inference.evaluator.names
    require_dimensions(sizes, before.tree.main)
    bound = DimNames(free.on_inputs, by_name({name: int(size) for name, size in sizes.items()}, before.tree.main))
    for site in before.top_level[0].walk():
        for role in DECLARATION_ROLES:
            is_given = role == "inputs" and not site.parent
            names = bound if is_given else bound.for_results
            for item, axis, size, span in site.written_sizes(role):
                placed = bound.bound.get(place_name(site.graph.inputs[item].name, axis)) if is_given else None
                if (new := names.dim(size) if placed is None else placed) != free.dim(size):
                    edit.replace_token(span, types.size_text(new))
    unbind(edit, {*sizes, *bound.bound})
    _follow(edit, before)
    edit.verify(f"the model cannot run with {', '.join(f'`{name}` = {size}' for name, size in sizes.items())}")


def _freeing_offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (found := size_at(model, selection)) and not isinstance(found[2], str) and (main := model.main):
        given, axis, size = found
        sizes = main.written_sizes("inputs")
        alike = [f"{main.graph.inputs[item].name}:{at}" for item, at, other, _ in sizes if (at, other) == (axis, size)]
        name, alone = new_dimension_name(main, given, axis), f"{given}:{axis}"
        if len(alike) > 1:
            title = f"Make this size dynamic on all {len(alike)} inputs that have it, as `{name}`"
            yield Offer(title, [alone, *alike])
        yield Offer(f"Make this size dynamic, as `{name}`", [alone])


def _fixed_sizes(model: Model) -> Iterator[Choice]:
    main = model.top_level[0]
    for item, axis, size, _ in main.written_sizes("inputs"):
        if isinstance(size, int) and not model.value(main, name := main.graph.inputs[item].name).initializer:
            yield Choice(f"{name}:{axis}", f"now {size}")


@step(
    "free-size",
    "Give fixed sizes one new name",
    kind=DIMENSION_KIND,
    offers=_freeing_offers,
    choices=_fixed_sizes,
    words="INPUT:AXIS...",
)
def free_sizes(edit: Editor, places: list[str]) -> None:
    """It changes only declarations, and so refuses a model whose nodes hold the size."""
    before, main = edit.model, edit.model.top_level[0]
    sizes = {f"{main.graph.inputs[item].name}:{axis}": span for item, axis, _, span in main.written_sizes("inputs")}
    if unknown := next((place for place in places if place not in sizes), None):
        raise OnnxLspError(f"`{unknown}` is no axis of an input; write INPUT:AXIS, as in `{next(iter(sizes), 'x:0')}`")
    given, _, axis = places[0].rpartition(":")
    for place in places:
        edit.replace_token(sizes[place], spell(new_dimension_name(main, given, int(axis))))
    _follow(edit, before)
    edit.verify("the model runs at this size only", "fixed-dimension")


def unname_shared_placeholders(edit: Editor, before: Model) -> None:
    """Writes `?` for a name such as `None` that several axes of the inputs have, if the model has changed.

    onnxruntime gives values with equal names for their sizes one buffer. Which values those are changes with the
    nodes, so a rewritten model could fail at sizes at which the old one ran.
    """
    main = edit.commit().main
    counts = Counter(size for _, _, size, _ in main.written_sizes("inputs")) if main else {}
    shared = {name for name, count in counts.items() if count > 1 and isinstance(name, str) and is_placeholder(name)}
    if main and shared and edit.model.source.text != before.source.text:
        for site, role in product(main.walk(), DECLARATION_ROLES):
            for span in (span for _, _, size, span in site.written_sizes(role) if size in shared):
                edit.replace_token(span, "?")
        unbind(edit, shared)
        edit.commit()
        edit.notes.append(f"sizes named {first_few(sorted(shared))} now have no name, so no runtime takes them for one")


def new_dimension_name(main: Site, given: str, axis: int) -> str:
    stem = re.sub(r"\W+", "_", given, flags=re.ASCII).strip("_0123456789") or "input"
    return Names(dimension_names([*main.graph.inputs, *main.graph.outputs])).fresh(
        f"{stem}_{axis}" if axis else "batch"
    )


def unbind(edit: Editor, names: Set[str]) -> None:
    """A directive must not go on binding a name that is gone."""
    tables = (settings_in(directive).get("dims") for directive in directives(edit.model.tree))
    bound = {name: size for table in tables if isinstance(table, dict) for name, size in table.items()}
    if not names.isdisjoint(bound):
        edit.set_setting("dims", {name: size for name, size in bound.items() if name not in names})


def _follow(edit: Editor, before: Model) -> None:
    """Gives new declarations to just those values whose inferred types have changed."""
    after = edit.commit()
    for old, new in zip(before.graphs(), after.graphs(), strict=True):
        for place in types.typed_places(new):
            name = new.declarations(place[1])[place[2]].name
            if before.inference.fact(old, name) is not after.inference.fact(new, name):
                types.retype(edit, [place])
