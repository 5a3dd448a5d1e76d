"""The two ways to name a size of a model's inputs: by its dimension's name, or by its place, as `INPUT:AXIS`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.shapes.declared import dimension_names, is_placeholder, place_name
from onnx_lsp.text.syntax.spelling import Misspelling
from onnx_lsp.text.syntax.tree import Graph


def written_at(graph: Graph) -> dict[str, int | str | None]:
    """Returns what each axis of an input is declared as, by its place."""
    shapes = ((each.name, each.type.dims) for each in graph.inputs if each.type and each.type.kind == "tensor")
    return {place_name(name, axis): size for name, shape in shapes for axis, size in enumerate(shape or ())}


def _is_unnamed(written: int | str | None) -> bool:
    return written is None or (is_placeholder(written) if isinstance(written, str) else written < 0)


def unnamed_places(graph: Graph) -> Iterator[str]:
    """Yields the free axes that only their place can name."""
    return (place for place, written in written_at(graph).items() if _is_unnamed(written))


def by_name(sizes: Mapping[str, int], graph: Graph | None) -> Mapping[str, int]:
    """Returns the sizes with a dimension's name for each place that has one, and without the places that are fixed.

    A place whose name gets another size elsewhere stays a place, since no runtime holds such axes equal.
    """
    if graph is None or not any(":" in key for key in sizes):
        return sizes
    written, names = written_at(graph), dimension_names(graph.inputs.items)
    found, places_of = dict(sizes), defaultdict[str, list[str]](list)
    for place in (key for key in sizes if key in written and key not in names):
        if isinstance(written[place], int) and not _is_unnamed(written[place]):
            del found[place]
        elif isinstance(name := written[place], str) and not is_placeholder(name):
            places_of[name].append(place)
    for name, places in places_of.items():
        if len({sizes[key] for key in (name, *places) if key in sizes}) == 1:
            found[name] = sizes[places[0]]
            for place in places:
                del found[place]
    return found


def unknown_dimension(name: str, size: object, graph: Graph | None) -> Misspelling | None:
    """Says what is wrong, unless the name is a dimension of the inputs, part of one, or a place for that size."""
    graph = graph or Graph()
    known = dimension_names(graph.inputs.items)
    if name in known or any(name in re.findall(r"\w+", other) for other in known):
        return None
    places, (given, _, axis) = written_at(graph), name.rpartition(":")
    if name in places:
        is_fixed = isinstance(places[name], int) and not _is_unnamed(places[name]) and places[name] != size
        return Misspelling.of(f"axis {axis} of `{given}` is fixed at {places[name]}", name, ()) if is_fixed else None
    if given in graph.inputs.by_name:
        type_ = graph.inputs[graph.inputs.by_name[given]].type
        rank = None if type_ is None or type_.dims is None else len(type_.dims)
        has = "declares no shape" if rank is None else f"has rank {rank}, and axes count from 0"
        return Misspelling.of(f"`{name}` names no axis, since `{given}` {has}", name, ())
    choices = [*sorted(each for each in known if not is_placeholder(each)), *unnamed_places(graph)]
    found = Misspelling.of(f"the model's inputs have no dimension `{name}`", name, choices)
    listing = f"; it has {', '.join(f'`{other}`' for other in choices[:8])}" if choices and not found.guess else ""
    return found._replace(complaint=found.complaint + listing)


def require_dimensions(sizes: Mapping[str, int] | None, graph: Graph | None) -> None:
    slips: Iterable[Misspelling | None] = (unknown_dimension(*each, graph) for each in (sizes or {}).items())
    if unknown := next(filter(None, slips), None):
        raise OnnxLspError(str(unknown))
