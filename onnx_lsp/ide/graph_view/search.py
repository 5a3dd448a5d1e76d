"""Find in the graph, and the two ends of a value. A page has no server, so `viewer/catalog.js` does the same there."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from onnx_lsp.graph.model.blocks.hierarchy import Block
from onnx_lsp.ide.graph_view.levels import Levels
from onnx_lsp.ide.graph_view.marks import status_of
from onnx_lsp.ide.graph_view.operators import Json, short
from onnx_lsp.ide.graph_view.places import levels_of
from onnx_lsp.passes.comparison.options import Options, Side
from onnx_lsp.passes.comparison.patterns import find_pattern
from onnx_lsp.passes.comparison.wildcards import parsable
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import site_at

MATCHES = 50
_NODES = re.compile(r".+=.+\(.*\)\s*", re.DOTALL)
_Test = Callable[[str], object]


class _Hit(NamedTuple):
    """Its match is made only if it is listed, since the way to a box takes time to find."""

    is_exact: bool
    match: Callable[[], Json]


def search(top: Levels, query: str, limit: int = MATCHES) -> list[Json]:
    """Returns what has the query as its very name, and then the blocks, inputs, nodes and weights that match it."""
    words = [re.compile(_expression(word) + " " * word.startswith("op:")).search for word in query.lower().split()]
    hits = [hit for levels in top.walk() for hit in _hits(levels, words, query.strip())] if words else []
    named = (hit.match() for hit in sorted(hits, key=lambda hit: not hit.is_exact))
    return list(islice(chain(named, _as_a_pattern(top, query)), limit))


def _as_a_pattern(top: Levels, query: str) -> Iterator[Json]:
    """A name may look like a pattern, so a query is taken as both."""
    if _NODES.fullmatch(query):
        yield from _occurrences(top, query)
    elif len(steps := query.split(" > ")) > 1:
        tests = [re.compile(_expression(step.strip()), re.IGNORECASE).fullmatch for step in steps]
        yield from (match for levels in top.walk() for match in _runs(levels, tests))


def _expression(word: str) -> str:
    """A `*` stands for any text. It takes the nearest way and never goes back, or many of them would take for ever."""
    first, *others = map(re.escape, word.split("*"))
    return first + "".join(f"(?>.*?{each})" for each in others[:-1]) + "".join(f".*{each}" for each in others[-1:])


def _hits(levels: Levels, words: Sequence[_Test], name: str) -> Iterator[_Hit]:
    def has(*texts: str) -> bool:
        text = "\n".join(texts).lower()
        for word in words:
            if not word(text):
                return name in texts
        return True

    hierarchy, marks = levels.structure.hierarchy, levels.marks
    for block in islice(hierarchy.root.walk(), 1, None):
        outer = block.around[-1]
        if has(block.path, block.kind) and not has(outer.path, outer.kind) and (way := _to_block(levels, block)):
            yield _Hit(block.path == name, _match(levels, block.path, block.kind, way))
    for box in chain(*levels.interface):
        for key in filter(None, box["inputs" if box["kind"] == "output" else "outputs"]):
            if has(own := levels.values.table[key].get("name", key), _is(box.get("status", ""))):
                yield _Hit(own == name, _match(levels, box["kind"], own, [*levels.chain, box["id"]].copy, key))
    stored = [each for each in hierarchy.wiring.weights if each not in levels.graph.outputs.by_name]
    for index, node in enumerate(levels.graph.nodes):
        label, callee = node.label or "", node.operation.callee
        if levels.is_constant(index):
            stored += node.outputs[:1]
            continue
        texts = [f"op:{callee} ", label, *node.outputs, hierarchy.block_of[index].path]
        if levels.subject.has_short_names:
            texts += (f"{texts[-1]}/{levels.name_of(each)}" for each in filter(None, node.outputs[:1]))
            texts += map(levels.name_of, filter(None, node.outputs[1:]))
        if index in marks.of_nodes or index in marks.shares:
            texts += _is(status_of(marks.of_nodes.get(index, ()))), _is("suspect" * (index in marks.shares))
        if has(*texts):
            yield _Hit(name == label or name in node.outputs, _node_match(levels, index))
    for each in stored:
        label = levels.values.label_of(each)
        if has(each, label):
            yield _Hit(name in (each, label), partial(_constant_match, levels, each))


def _constant_match(levels: Levels, name: str) -> Json:
    if readers := levels.graph.chunks.readers(name):
        return _match(levels, "constant", name, partial(levels.chain_to, readers[0]), levels.values.key(name))()
    return _match(levels, "unread constant", name, levels.chain.copy, levels.values.key(name))()


def _is(status: str) -> str:
    return f"is:{status}" if status else ""


def _match(
    levels: Levels, title: str, detail: str, way: Callable[[], list[str]], value: str = ""
) -> Callable[[], Json]:
    def match() -> Json:
        bodies, inner = list[str](), levels
        while inner.outer:
            bodies, inner = [inner.frame["title"], *bodies], inner.outer
        where = f" in {'/'.join(bodies)}" if bodies else ""
        return {"title": short(title), "detail": short(detail) + where, "chain": way()} | (
            {"value": value} if value else {}
        )

    return match


def _node_match(levels: Levels, index: int) -> Callable[[], Json]:
    node = levels.graph.nodes.items[index]
    result = next(filter(None, node.outputs), "")
    # A label need not be unique, and a result must be.
    detail = result if not node.label or result.startswith(node.label) else f"{node.label} → {result}"
    return _match(levels, str(node.operation.callee), detail, lambda: levels.chain_to(index))


def _to_block(levels: Levels, block: Block) -> Callable[[], list[str]] | None:
    """A block that has no box of its own is found as the first box in it."""

    def way() -> list[str]:
        ids, own = levels.chain_to(shown[0]), f"{levels.prefix}block:{block.path}"
        return ids[: next((at + 1 for at, each in enumerate(ids) if each == own or each.startswith(f"{own}/")), None)]

    shown = [index for index in block.nodes if not levels.folding.is_folded[index]]
    return way if shown[1:] else None


def _runs(levels: Levels, operators: Sequence[_Test]) -> Iterator[Json]:
    """Yields the first node of each run of these operators in which one feeds the next."""
    nodes, readers, starts = levels.graph.nodes, levels.structure.hierarchy.wiring.readers, None
    for test in reversed(operators):
        fitting = (index for index, node in enumerate(nodes) if test(str(node.operation.callee)))
        starts = {index for index in fitting if starts is None or not starts.isdisjoint(readers[index])}
    return (_node_match(levels, index)() for index in sorted(starts or ()))


def _occurrences(top: Levels, pattern: str) -> Iterator[Json]:
    """Yields the first node of each occurrence of some nodes, as `onnx-lsp find` would."""
    snapshot, tree = top.view.snapshot, parse(parsable(pattern))
    model = Side(snapshot.tree, snapshot.inference.environment.weights)
    for found in () if tree.has_errors else find_pattern(Side(tree, None), model, Options()):
        site = site_at(snapshot.tree, offset := found.nodes[0].start)
        if site and site.root == top.site and (index := site.graph.nodes.index_at(offset - site.origin)) is not None:
            yield _node_match(levels_of(top, site), index)()


def ends_of(top: Levels, key: str) -> Json:
    """Returns the boxes that give a value, and those that read it, also in bodies. Readers of its size come last."""
    ends: dict[str, list[Json]] = {"producers": [], "readers": []}

    def visit(levels: Levels, name: str) -> None:
        """The name means the value in this graph."""
        for index in sorted(levels.graph.chunks.readers(name), key=levels.folding.is_folded.__getitem__):
            node = levels.graph.nodes[index]
            if name in node.inputs:
                ends["readers"].append(_node_match(levels, index)())
            for body in levels.bodies(index):
                if name in body.graph.captures:
                    visit(body, name)
                else:
                    at_the_border(body)
        at_the_border(levels)

    def at_the_border(levels: Levels) -> None:
        for box in chain(*levels.interface):
            for end, side in (("producers", "outputs"), ("readers", "inputs")):
                if key in box.get(side, ()):
                    ends[end].append(_match(levels, box["kind"], box["title"], [*levels.chain, box["id"]].copy)())

    owner, name = top.owner_of(key)
    if (index := owner.graph.producers.get(name)) is not None:
        if not owner.is_constant(index):
            ends["producers"].append(_node_match(owner, index)())
        for body in owner.bodies(index):
            at_the_border(body)
    visit(owner, name)
    return ends
