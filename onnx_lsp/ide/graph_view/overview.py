"""The answer to `onnx/overview`: the open levels of a graph. docs/protocol.md describes it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Container, Iterator
from itertools import chain

from onnx_lsp.ide.graph_view.levels import Levels
from onnx_lsp.ide.graph_view.marks import status_of
from onnx_lsp.ide.graph_view.numbers import numbers_of
from onnx_lsp.ide.graph_view.operators import Json, identity_of, short
from onnx_lsp.ide.graph_view.parts import Item, Part, nodes_of
from onnx_lsp.ide.graph_view.places import chain_at

_DOMINANT = 0.7  # of the nodes; a part that holds so many tells nothing while it is closed
_BOXES_OF_CHANGES = 150  # that the first view of two models may have
_KEYS = ("inputs", "outputs", "captures", "sizes", "former")


def overview(
    top: Levels, opened: list[str] | None, offset: int | None = None, *, follow: bool = False, is_unfolded: bool = False
) -> Json:
    """With no parts `opened`, those that make a good first view. To `follow`, those around the offset are open too."""
    focus = [] if offset is None else chain_at(top, offset)
    opened = first_opened(top) if opened is None else opened
    wanted = {*opened, *(focus[:-1] if follow else ())}
    levels, closed = dict[str, list[Json]](), list[tuple[Json, set[str]]]()
    for graph, item in open_items(top, wanted):
        boxes = levels[graph.id_of(item)] = list(boxes_in(graph, item))
        inner = (
            {graph.id_of(each): each for each in item.items if isinstance(each, Part)} if isinstance(item, Part) else {}
        )
        for at, box in enumerate(boxes):
            if box["id"] in inner and box["id"] not in wanted:
                fields, made = graph.crossing(inner[box["id"]], is_unfolded=is_unfolded)
                boxes[at] = box | fields
                closed.append((boxes[at], made))
    keys = set(chain.from_iterable(box.get(field, ()) for box in chain(*levels.values()) for field in _KEYS)) - {""}
    for box, made in closed:
        box["outputs"] = sorted(made & keys)
    return heading_of(top, opened) | {
        "focus": focus,
        "levels": {identity: {"boxes": boxes} for identity, boxes in levels.items()},
        "values": {key: top.values.table[key] for key in sorted(keys.intersection(top.values.table))},
        "operators": dict(top.operators),
    }


def heading_of(top: Levels, opened: list[str]) -> Json:
    """Returns all of an overview that does not depend on what is open."""
    view, main = top.view, top.view.snapshot.model.main
    path = [main, top.site] if top.site.is_function and main else [top.site]
    return {
        "version": view.version,
        "graph": top.identity,
        "path": [
            {"name": short(site.graph.name or "graph"), "position": view.position(site.name_span.start)}
            | {"graph": identity_of(site)}
            for site in path
        ],
        "total": top.graph.node_count,
        "folded": len(top.folding.hosts),
        "cost": "time" if top.subject.seconds else top.cost_unit,
        "open": opened,
        "isProvisional": bool(top.subject.earlier),
        "marks": Counter(_statuses(top)),
        "numbers": numbers_of(view),
    }


def _statuses(levels: Levels) -> Iterator[str]:
    yield from (box["status"] for box in chain(*levels.interface) if "status" in box)
    for index, marks in levels.marks.of_nodes.items():
        yield status_of(marks)
        for body in levels.bodies(index):
            yield from _statuses(body)


def open_items(
    levels: Levels, opened: Container[str] | None, part: Part | None = None
) -> Iterator[tuple[Levels, Item]]:
    """Yields the root, and each part and each node with bodies that is open. With none `opened`, all are."""
    part = part or levels.root
    yield levels, part
    for item in _openable(levels, part):
        if opened is not None and levels.id_of(item) not in opened:
            continue
        if isinstance(item, Part):
            yield from open_items(levels, opened, item)
        else:
            yield levels, item
            for body in levels.bodies(item):
                yield from open_items(body, opened)


def boxes_in(levels: Levels, item: Item) -> list[Json]:
    return levels.boxes(item) if isinstance(item, Part) else [body.frame for body in levels.bodies(item)]


def _openable(levels: Levels, part: Part) -> list[Item]:
    nodes = levels.graph.nodes.items
    return [item for item in part.items if isinstance(item, Part) or nodes[item].operation.bodies]


def first_opened(top: Levels) -> list[str]:
    return _dominant(top, top.root) if top.subject.changes is None else _changed(top)


def _dominant(levels: Levels, part: Part) -> list[str]:
    count = levels.structure.hierarchy.count
    inner = [each for each in _openable(levels, part) if isinstance(each, int) or (each.block and each.repeats == 1)]
    item = max(inner, key=lambda each: count(nodes_of(each)), default=None)
    if item is None or count(nodes_of(item)) < _DOMINANT * levels.graph.node_count:
        return []
    roots = [(levels, item)] if isinstance(item, Part) else [(body, body.root) for body in levels.bodies(item)]
    return [levels.id_of(item), *(identity for root in roots for identity in _dominant(*root))]


def _changed(top: Levels) -> list[str]:
    """Returns the parts that differ, the outer ones first, as far as the picture stays readable."""
    opened, room, waiting = list[str](), _BOXES_OF_CHANGES, deque([(top, top.root)])
    while waiting:
        levels, part = waiting.popleft()
        for item in _openable(levels, part):
            if levels.marks.of_a_block(levels.shown_in(item)).get("status") == "changed":
                roots = [(levels, item)] if isinstance(item, Part) else [(b, b.root) for b in levels.bodies(item)]
                if (size := sum(len(root.items) for _, root in roots)) <= room:
                    opened.append(levels.id_of(item))
                    waiting += roots
                    room -= size
    return opened
