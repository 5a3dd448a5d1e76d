"""The answer to `onnx/overview`: the open levels of a graph. docs/protocol.md describes it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import islice

from onnx_lsp.ide.graph_view.boxes import Json, node_on_line, short
from onnx_lsp.ide.graph_view.levels import Levels
from onnx_lsp.ide.graph_view.numbers import numbers_of
from onnx_lsp.ide.graph_view.parts import Part, id_of, nodes_of

_DOMINANT = 0.7  # of the nodes; a part that holds so many tells nothing while it is closed
_MATCHES = 50


def overview(
    levels: Levels, opened: Collection[str] | None, offset: int | None = None, *, follow: bool = False
) -> Json:
    """With no parts `opened`, those that make a good first view. To `follow`, those around the offset are open too."""
    focus = [] if offset is None else _chain_at(levels, offset)
    opened = _first_opened(levels.root) if opened is None else list(opened)
    wanted = {*opened, *(focus if follow else ())}
    return {
        "version": levels.view.version,
        "graph": levels.identity,
        "path": levels.boxes.path(),
        "total": levels.graph.node_count,
        "folded": sum(levels.is_folded),
        "cost": levels.cost_in_words,
        "open": opened,
        "focus": focus,
        "levels": {part.id: levels.level(part) for part in parts_in(levels.root, wanted)},
        "numbers": numbers_of(levels.view),
    }


def parts_in(part: Part, opened: Collection[str] | None = None) -> Iterator[Part]:
    yield part
    for item in part.items:
        if isinstance(item, Part) and (opened is None or item.id in opened):
            yield from parts_in(item, opened)


def _first_opened(root: Part) -> list[str]:
    opened, part = list[str](), root
    while inner := [each for each in part.items if isinstance(each, Part) and each.block and each.repeats == 1]:
        part = max(inner, key=lambda each: len(each.nodes))
        if len(part.nodes) < _DOMINANT * len(root.nodes):
            break
        opened.append(part.id)
    return opened


def _chain_at(levels: Levels, offset: int) -> list[str]:
    graph, at = levels.graph, offset - levels.site.origin
    for kind, items in (("input", graph.inputs), ("output", graph.outputs)):
        if (position := items.index_at(at)) is not None:
            return [f"{kind}:{position}"]
    index, is_on_line = node_on_line(levels.view, levels.site, offset)
    found = index if is_on_line else levels.node_for(offset)
    return [] if found is None else _chain_to(levels, found)


def _chain_to(levels: Levels, index: int) -> list[str]:
    """The ids from the root's item down to the node, or to the first that shows it as a row."""
    while levels.is_folded[index] and (reader := levels.hierarchy.wiring.readers[index][0]) > index:
        index = reader
    chain, items = [], levels.root.items
    while (item := next((each for each in items if index in nodes_of(each)), None)) is not None:
        chain.append(id_of(item))
        items = item.items if isinstance(item, Part) else []
    return chain


def search(levels: Levels, query: str) -> list[Json]:
    """Blocks by their paths, and then nodes by operator, label or result. Each word must occur."""
    words, hierarchy = query.casefold().split(), levels.hierarchy

    def matches(*texts: str | None) -> bool:
        text = " ".join(filter(None, texts)).casefold()
        return all(word in text for word in words)

    def found() -> Iterator[Json]:
        for block in islice(hierarchy.root.walk(), 1, None):
            if matches(block.path, block.kind) and not matches(block.around[-1].path, block.around[-1].kind):
                shown = next((index for index in block.nodes if not levels.is_folded[index]), None)
                chain = [] if shown is None else _chain_to(levels, shown)
                own = next(
                    (at for at, each in enumerate(chain) if f"{each}/".partition(":")[2].startswith(f"{block.path}/")),
                    len(chain),
                )
                yield from (
                    [{"title": short(block.path), "detail": short(block.kind), "chain": chain[: own + 1]}]
                    if chain
                    else ()
                )
        for index, node in enumerate(levels.graph.nodes):
            operator, path = str(node.operation.callee), hierarchy.block_of[index].path
            if not levels.is_folded[index] and matches(operator, node.label, *node.outputs, path):
                detail = path or next(filter(None, node.outputs), "")
                yield {"title": short(operator), "detail": short(detail), "chain": _chain_to(levels, index)}

    return list(islice(found(), _MATCHES)) if words else []
