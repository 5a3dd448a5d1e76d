"""A function's nodes in place of its calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, zip_longest

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.cuts import Place
from onnx_lsp.extraction.headers import import_edits, with_values
from onnx_lsp.extraction.needs import callees_of, domains_of
from onnx_lsp.extraction.pieces import Listing, Piece, nodes_of
from onnx_lsp.extraction.rewriting import Names, Rewriter, arguments_of, value_names
from onnx_lsp.shapes.inference import Inference
from onnx_lsp.spec import schemas
from onnx_lsp.syntax.sites import Site, top_level_sites
from onnx_lsp.syntax.text import Edit, Source, Span
from onnx_lsp.syntax.tokens import spell
from onnx_lsp.syntax.tree import Callee, Graph, Tree


def function_called(tree: Tree, callee: Callee) -> Site | None:
    """A standard operator of the same name wins, as it does for onnx."""
    if callee.domain in schemas.STANDARD_DOMAINS and schemas.history(callee.domain, callee.name):
        return None
    return next((site for site in top_level_sites(tree) if site.is_function and site.graph.callee == callee), None)


def calls_of(tree: Tree, callee: Callee) -> list[Place]:
    sites = (site for top in top_level_sites(tree) if callee in top.graph.mentions for site in top.walk())
    calls = (Place(s, i) for s in sites for i, node in enumerate(s.graph.nodes) if node.operation.callee == callee)
    return sorted(calls, key=lambda call: call.start)


def inline(source: Source, inference: Inference, function: Site, calls: Sequence[Place]) -> list[Edit]:
    """When a model's last call of the function goes, so does the function."""
    tree, graph = inference.tree, function.graph
    _require_sound(function, calls)
    is_last = tree.kind == "model" and len(calls) == len(calls_of(tree, graph.callee))
    edits = [_removal(source, tree, function)] if is_last else []
    by_root: dict[Site, list[Place]] = defaultdict(list)
    for call in calls:
        by_root[call.site.root].append(call)
    domain = graph.callee.domain
    others = (other for other in tree.graphs if other is not graph)
    unused = is_last and not any(domain in _domains_but(other, graph.callee) for other in others)
    unused = unused and domain not in domains_of(callees_of(graph.nodes))
    for root in top_level_sites(tree):
        if root.graph is not graph:
            edits += import_edits(root, _imports(function, root) if root in by_root else {}, [domain] * unused)
    for root, places in by_root.items():
        inliner = _Inliner(source, inference, function, root)
        edits += map(inliner.expansion, places)
        edits += (edit for site, pieces in inliner.types.items() for edit in with_values(source, site, pieces))
    return edits


def _domains_but(graph: Graph, callee: Callee) -> set[str]:
    """Those that a graph is in or calls, other than for this callee."""
    called = (mention for mention in graph.mentions if isinstance(mention, Callee) and mention != callee)
    return domains_of([graph.callee, *called])


def _require_sound(function: Site, calls: Sequence[Place]) -> None:
    graph, callee = function.graph, function.graph.callee
    if callee in graph.mentions:
        raise OnnxLspError(f"`{callee}` calls itself")
    if graph.captures:
        raise OnnxLspError(f"`{callee}` does not define `{graph.captures[0]}`; fix the function first")
    names = Counter(parameter.name for parameter in (*graph.inputs, *graph.outputs))
    if twice := next((name for name, times in names.items() if times > 1), None):
        raise OnnxLspError(f"`{callee}` has `{twice}` twice among its inputs and outputs; fix the function first")
    if any(len(c.node.inputs) > len(graph.inputs) or len(c.node.outputs) > len(graph.outputs) for c in calls):
        raise OnnxLspError(f"a call has more operands or results than `{callee}` has; fix it first")
    if any(second.start < first.start + first.node.length for first, second in pairwise(calls)):
        raise OnnxLspError(f"one call of `{callee}` is inside another; inline them one at a time")
    defaults = {attribute.name for attribute in graph.attributes if attribute.value_span.end}
    for call in calls:
        certain = {attribute.name for attribute in call.site.root.graph.attributes if attribute.value_span.end}
        for attribute in call.node.operation.attributes:
            if attribute.name in defaults and attribute.reference not in (None, *certain):
                raise OnnxLspError(
                    f"`{callee}` has a default for `{attribute.name}`, which would be lost where "
                    f"`@{attribute.reference}` is not given; give `{attribute.reference}` a default first"
                )


def _imports(function: Site, root: Site) -> dict[str, int]:
    """What the function's nodes need. Refuses if one of them would mean something else where it is going."""
    ours, theirs = (schemas.opsets_of(site.graph.header) or {} for site in (function, root))
    callees = callees_of(function.graph.nodes)
    for callee in sorted(callees):
        (domain,) = domains_of([callee])
        before, after = ours.get(domain), theirs.get(domain)
        if (
            before
            and after
            and schemas.find(domain, callee.name, before) is not schemas.find(domain, callee.name, after)
        ):
            raise OnnxLspError(f"`{callee}` at the function's opset {before} is not the same as at opset {after} here")
    return {domain: version for domain, version in ours.items() if domain in domains_of(callees)}


def _removal(source: Source, tree: Tree, function: Site) -> Edit:
    """With the blank lines before it."""
    graphs, index = Listing(source, tree.graphs, 0), tree.graphs.items.index(function.graph)
    extent, kept = graphs.replacement(index, ())
    return Edit(extent, kept) if kept else Edit(Span(graphs.extent(index - 1).end, extent.end), "")


class _Inliner:
    """For the calls in one top-level graph, which share its names."""

    def __init__(self, source: Source, inference: Inference, function: Site, root: Site) -> None:
        self.source, self.inference, self.function = source, inference, function
        self.types: dict[Site, list[Piece]] = defaultdict(list)
        self.visible = value_names(root)
        self.names = Names(self.visible | value_names(function))
        self.labels = Names(node.label for site in root.walk() for node in site.graph.nodes if node.label)

    def expansion(self, call: Place) -> Edit:
        function, graph = self.function, self.function.graph
        meaning = dict(zip_longest(graph.inputs.by_name, call.node.inputs, fillvalue=""))
        results = {
            inner: outer for inner, outer in zip(graph.outputs.by_name, call.node.outputs, strict=False) if outer
        }
        for name in filter(None, chain.from_iterable(node.outputs for node in graph.nodes)):
            meaning[name] = results.get(name) or (self.names.fresh(name) if name in self.visible else name)
            self.visible.add(meaning[name])
        rewriter = Rewriter(self.names, self.visible, arguments_of(self.source.text, call, function, None))
        pieces = []
        for index, node in enumerate(graph.nodes):
            outputs = [meaning.get(name, "") for name in node.outputs]
            label = self.labels.fresh(node.label) if node.label else None
            edits = rewriter.edits(Place(function, index), meaning, outputs, label)
            pieces.append(nodes_of(self.source, function).piece(index, edits))
        self.types[call.site] += self._declared_types(
            call, {n: meaning[n] for n in graph.producers.keys() - {"", *results}}
        )
        nodes = nodes_of(self.source, call.site)
        if pieces:
            pieces[0] = pieces[0]._replace(above=(*nodes.piece(call.at).remarks, *pieces[0].above))
        return nodes.replacement(call.at, pieces)

    def _declared_types(self, call: Place, inside: dict[str, str]) -> Iterator[Piece]:
        """As they are in this call, since the function's names for sizes mean nothing outside it."""
        scope, values = self.inference.scope_of(call.site), self.function.graph.values
        called = scope.outcomes[call.at].callee if scope else None
        for name, index in values.by_name.items():
            if called and name in inside and (type_ := called.fact(name).declaration()):
                piece = Listing(self.source, values, self.function.origin).piece(index)
                yield piece._replace(code=f"{type_} {spell(inside[name])}")
