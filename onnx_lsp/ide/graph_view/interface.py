"""The boxes of a graph's inputs and outputs. Those of a body pass on the operands and the results of its node."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from onnx_lsp.graph.model.blocks.wiring import weights_of
from onnx_lsp.ide.graph_view.marks import Mark, marked, marks_in
from onnx_lsp.ide.graph_view.operators import Json, short
from onnx_lsp.ide.graph_view.values import Values
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.tree import Callee

_BOXES = 12
# Other operators, such as BeamSearch, feed their bodies in ways of their own.
_PASSING = {Callee("", name) for name in ("If", "Loop", "Scan", "SequenceMap")}


def interface_boxes(
    view: View, site: Site, values: Values, outer: Values | None, marks: Sequence[Mark], prefix: str
) -> tuple[list[Json], list[Json]]:
    def boxes(role: DeclarationRole, passed: Sequence[str]) -> Iterator[Json]:
        items, kind = site.declarations(role), role.removesuffix("s")
        # They pair from the end, since a Loop's condition and an If's have no counterpart.
        groups = _groups(site, role)
        partners = dict(zip(sorted(chain(*groups.values()), reverse=True), reversed(passed), strict=False))
        for title, group in groups.items():
            names, spans = [items[at].name for at in group], [items.span_of(at).shifted(site.origin) for at in group]
            others = [partners[at] for at in group if partners.get(at)]
            own, passing = list(map(values.key, names)), list(map(outer.key, others)) if outer else []
            found = [mark for span in spans for mark in marks_in(marks, span)]
            found += (mark for name in names if kind == "output" for mark in values.marks_of_a_weight(name))
            holder, read = (outer, others) if kind == "input" else (values, names)
            yield marked(found) | {
                "id": f"{prefix}{kind}:{group[0]}",
                "kind": kind,
                "title": short(title if group[1:] else names[0]),
                "name": "",
                "repeats": len(group),
                "inputs": passing if kind == "input" else own,
                "outputs": own if kind == "input" else passing,
                "sizes": [key for name in read for key in holder.sizes_behind(name)] if holder else [],
                "former": [values.key(name) for mark in found for name in mark.former],
                "range": view.range(spans[0]),
            }

    node = site.parent.graph.nodes[site.holder[0]] if site.parent else None
    node = node if node and node.operation.callee in _PASSING else None
    inputs, outputs = list(boxes("inputs", node.inputs if node else ())), boxes("outputs", node.outputs if node else ())
    return [*inputs, *(() if outer else _undefined(view, site, values))], list(outputs)


def _groups(site: Site, role: DeclarationRole) -> dict[str, list[int]]:
    """Among many, those that differ only in a number share a box."""
    items, weights = site.declarations(role), weights_of(site.graph) if role == "inputs" else {}
    indexes = [index for index, each in enumerate(items) if each.name not in weights]
    groups: dict[str, list[int]] = {}
    for index in indexes:
        key = re.sub("[0-9]+", "*", items[index].name) if len(indexes) > _BOXES else items[index].name
        groups.setdefault(key if key in groups or len(groups) < 2 * _BOXES else "…", []).append(index)
    return groups


def _undefined(view: View, site: Site, values: Values) -> Iterator[Json]:
    """A bare list of nodes has no inputs but the names that it does not define."""
    names = (
        [name for name in site.graph.captures if not values.defines(name)] if view.snapshot.tree.kind == "nodes" else []
    )
    for number, name in enumerate(names[: 2 * _BOXES]):
        yield {
            "id": f"outer:{number}",
            "kind": "outer",
            "title": short(name),
            "name": "",
            "outputs": [values.key(name)],
        }
