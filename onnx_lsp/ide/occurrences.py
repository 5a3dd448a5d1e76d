"""All the places that name the same thing as a target."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import attrgetter

from onnx_lsp.ide.callees import signature_of
from onnx_lsp.ide.targets import VALUE_KINDS, Target, Targets, directive_targets
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.text.syntax.directives import directives
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, Site, top_level_sites
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Declaration, Graph, Item, Items, Node, TypeExpr


def occurrences(snapshot: Snapshot, target: Target, within: Span | None = None) -> list[Target]:
    """In the order of the text. With `within`, only those in items that reach into that span."""
    search = Search(snapshot, within)
    if target.kind in VALUE_KINDS:
        definition = target.definition
        named = search.values(definition.site if definition else target.site.root, target.name)
        found = [other for other in named if other.definition == definition]
    elif target.kind == "dimension":
        found = list(search.dimensions(target.site.root, target.name))
    elif target.kind in ("parameter", "reference", "attribute"):
        function = function_of(snapshot, target)
        found = list(search.attributes(function, target.name)) if function else []
    elif target.kind == "callee" or (target.kind == "graph" and target.site.is_function):
        found = list(search.calls(target))
    else:
        found = [target] if target.kind in ("graph", "label") else []
    return sorted(found, key=attrgetter("span"))


def is_definition(target: Target) -> bool:
    return target.kind in ("result", "inputs", "graph", "label", "parameter") or bool(target.tensor)


def function_of(snapshot: Snapshot, target: Target) -> Graph | None:
    """The function that the target names, or whose attribute it names."""
    if target.kind in ("graph", "parameter", "reference"):
        site = target.site if target.kind == "graph" else target.site.root
        return site.graph if site.is_function else None
    is_call = target.callee and target.kind in ("callee", "attribute")
    signature = signature_of(snapshot, target.site, target.callee) if target.callee and is_call else None
    return signature.function if signature else None


class Search:
    def __init__(self, snapshot: Snapshot, within: Span | None = None) -> None:
        self._snapshot, self._within = snapshot, within or Span(0, len(snapshot.text))

    def values(self, site: Site, name: str) -> Iterator[Target]:
        """Every value of that name in the graph and its bodies, whichever definition it means."""
        found = self._in(site, lambda node: name in node.inputs or name in node.outputs, lambda d: d.name == name, name)
        return (target for target in found if target.kind in VALUE_KINDS and target.name == name)

    def dimensions(self, root: Site, name: str) -> Iterator[Target]:
        found = [*self._in(root, _may_hold_types, lambda d: _may_hold(d.type, name))]
        found += Targets(self._snapshot, root).in_head()
        for directive in () if root.is_function else directives(self._snapshot.tree):
            found += directive_targets(self._snapshot, directive)
        return (target for target in found if target.kind == "dimension" and target.name == name)

    def calls(self, target: Target) -> Iterator[Target]:
        """Yields the calls of an operator or a function, and a function's own name."""
        callee, function = target.callee or target.site.graph.callee, function_of(self._snapshot, target)
        for site in top_level_sites(self._snapshot.tree):
            if site.graph is function:
                yield Target("graph", site.name_span, site.graph.name, site)
            for found in self._in(site, lambda node: node.operation.callee == callee, None, callee):
                is_call = found.kind == "callee" and found.callee == callee
                if is_call and function_of(self._snapshot, found) is function:
                    yield found

    def attributes(self, function: Graph, name: str) -> Iterator[Target]:
        callee = function.callee
        for site in top_level_sites(self._snapshot.tree):
            found = [*self._in(site, lambda node: node.operation.callee == callee, None, callee)]
            found = [each for each in found if each.kind == "attribute" and each.callee == callee]
            if site.graph is function:
                own = [
                    *Targets(self._snapshot, site).in_head(),
                    *self._in(site, attrgetter("operation.has_references")),
                ]
                found += (each for each in own if each.kind in ("parameter", "reference"))
            yield from (each for each in found if each.name == name and function_of(self._snapshot, each) is function)

    def _in(
        self,
        site: Site,
        node_test: Callable[[Node], object],
        declaration_test: Callable[[Declaration], object] | None = None,
        mention: object = None,
    ) -> Iterator[Target]:
        """The targets of items that are broken or pass a test, also in bodies. Sound nodes must have the `mention`."""
        finder, nodes = Targets(self._snapshot, site), site.graph.nodes
        for role in DECLARATION_ROLES if declaration_test else ():
            declarations = site.declarations(role)
            for index in self._reach(site, declarations):
                if declarations[index].broken or (declaration_test and declaration_test(declarations[index])):
                    yield from finder.in_declaration(role, index)
        reach = self._reach(site, nodes)
        for start, chunk in site.graph.chunks:
            stop = start + len(chunk.nodes)
            if stop <= reach.start or start >= reach.stop:
                continue
            wanted = mention is None or any(mention in names for names in chunk.mention_sets)
            for index in range(start, stop) if wanted else (i for i in nodes.fragile if start <= i < stop):
                node = nodes.items[index]
                if index in reach and (node.broken or node_test(node)):
                    yield from finder.in_node(index)
                for position in node.operation.bodies:
                    yield from self._in(site.body(index, position), node_test, declaration_test, mention)

    def _reach(self, site: Site, items: Items[Item]) -> range:
        start, end = self._within.shifted(-site.origin)
        return range(max(items.index_before(start), 0), items.index_before(end) + 1)


def _may_hold(type_: TypeExpr | None, name: str) -> bool:
    while type_ and not any(isinstance(dim, str) and (name in dim or "\\" in dim) for dim in type_.dims or ()):
        type_ = type_.inner
    return type_ is not None


def _may_hold_types(node: Node) -> bool:
    return any(isinstance(value, TypeExpr) for attribute in node.operation.attributes for value in attribute.values[:1])
