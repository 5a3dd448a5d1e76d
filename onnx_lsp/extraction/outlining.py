"""Selected nodes as a model-local function, and a call in their place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.extraction.choosing import require_convex
from onnx_lsp.extraction.cuts import Place, exposed_values, free_values, ir_version
from onnx_lsp.extraction.headers import import_edits, without_values
from onnx_lsp.extraction.merging import Group, merged
from onnx_lsp.extraction.needs import callees_of, domains_of, imports_text, references_in
from onnx_lsp.extraction.occurrences import Occurrence
from onnx_lsp.extraction.pieces import Listing, Piece, bracketed, indent_unit, lines_of, nodes_of
from onnx_lsp.extraction.rewriting import Names
from onnx_lsp.spec import schemas
from onnx_lsp.syntax.lines import indent_at
from onnx_lsp.syntax.sites import Site, top_level_sites
from onnx_lsp.syntax.text import Edit, Source, Span
from onnx_lsp.syntax.tokens import is_identifier, quote, spell
from onnx_lsp.syntax.tree import Callee, Tree

_DOMAIN = "local"
_FIRST_IR_WITH_FUNCTIONS = 8
_NAMED_AFTER = 3  # operators; a longer function is a Block


def outline(
    source: Source, tree: Tree, site: Site, indexes: Collection[int], others: Sequence[Occurrence] = ()
) -> list[Edit]:
    """The function takes all that the nodes read, weights too, so that it can serve with other weights."""
    if site.root.graph.header is None:
        raise OnnxLspError('a function needs opsets; add a header, such as `<ir_version: 10, opset_import: ["" : 21]>`')
    require_convex(source, site, indexes)
    selected = [Place(site, index) for index in sorted(indexes)]
    inputs = [value.name for value in free_values(selected)]
    results = [name for place in selected for name in place.node.outputs if name]
    exposed = {value.name for value in exposed_values(selected)}.union(*(other.exposed for other in others))
    outputs = [name for name in results if name in exposed]
    if not outputs:
        raise OnnxLspError("these nodes have no result")
    callee = _new_callee(tree, selected)
    references = references_in(place.node for place in selected)
    passed = ", ".join(f"{spell(name)}{f': {kind}' * bool(kind)} = @{spell(name)}" for name, kind in references.items())

    itself = Occurrence(site, sorted(indexes), {name: name for name in (*inputs, *results)}, frozenset())
    groups: dict[Site, list[Group]] = defaultdict(list)
    declared: dict[Site, list[int]] = defaultdict(list)
    for each in (itself, *others):
        given, made = (", ".join(spell(each.names[name]) for name in names) for names in (inputs, outputs))
        nodes = nodes_of(source, each.site)
        remarks = () if each is itself else tuple(chain.from_iterable(nodes.piece(i).remarks for i in each.indexes))
        groups[each.site].append(
            Group(each.indexes, Piece(f"{made} = {callee}{f' <{passed}>' * bool(passed)} ({given})", remarks))
        )
        inside = {name for index in each.indexes for name in each.site.graph.nodes[index].outputs}
        inside -= {each.names[name] for name in outputs}
        declared[each.site] += (i for name in inside if (i := each.site.graph.values.by_name.get(name)) is not None)

    # With several calls, the types of one need not hold for the others.
    types = [] if others else [Listing(source, site.graph.values, site.origin).piece(i) for i in sorted(declared[site])]
    function = _function_text(source, selected, callee, references, inputs, outputs, types)
    end = Listing(source, tree.graphs, 0).extent(len(tree.graphs) - 1).end
    edits: list[Edit] = []
    for each_site in sorted(groups, key=lambda inner: -inner.origin):  # a body before the graph around it
        edits = merged(source, each_site, groups[each_site], edits)
        edits += without_values(source, each_site, declared[each_site])
    edits.append(Edit(Span(end, end), function))
    for top in top_level_sites(tree):
        if top.graph is tree.main or any(each.root == top for each in groups):
            edits += import_edits(top, {callee.domain: _version_of(tree, callee.domain)})
        if top.graph is tree.main:
            edits += _newer_ir(source, top)
    return edits


def _version_of(tree: Tree, domain: str) -> int:
    imports = (schemas.opsets_of(graph.header) or {} for graph in tree.graphs)
    return next((opsets[domain] for opsets in imports if domain in opsets), 1)


def _new_callee(tree: Tree, selected: Sequence[Place]) -> Callee:
    """Not one that is called, since that may be a runtime's own operator."""
    operators = [name for place in selected if (name := place.node.operation.callee.name) != "Constant"]
    wanted = "".join(operators) if 1 < len(operators) <= _NAMED_AFTER else "Block"
    callees = chain.from_iterable((graph.callee, *graph.mentions) for graph in tree.graphs)
    taken = Names(callee.name for callee in callees if isinstance(callee, Callee) and callee.domain == _DOMAIN)
    return Callee(_DOMAIN, taken.fresh(wanted if is_identifier(wanted) else "Block"))


def _function_text(
    source: Source,
    selected: Sequence[Place],
    callee: Callee,
    attributes: Iterable[str],
    inputs: Sequence[str],
    outputs: Sequence[str],
    types: Sequence[Piece],
) -> str:
    site, newline = selected[0].site, source.newline
    margin = indent_at(source, site.root.name_span.start)
    indent = margin + indent_unit(source, site)

    def listing(pieces: Iterable[Piece], brackets: str) -> str:
        return bracketed(list(pieces), brackets, indent, newline, margin)

    used = domains_of(callees_of(place.node for place in selected))
    opsets = {domain: v for domain, v in (schemas.opsets_of(site.root.graph.header) or {}).items() if domain in used}
    parameters = ", ".join(map(spell, attributes))
    given, made = (listing(map(Piece, map(spell, names)), "()") for names in (inputs, outputs))
    signature = f"{callee.name}{f' <{parameters}>' * bool(parameters)} {given} => {made}"
    signature += f" {listing(types, '<>')} {{" if types else " {"
    nodes = lines_of([nodes_of(source, site).piece(place.at) for place in selected], indent, newline)
    header = f"<domain: {quote(callee.domain)}, opset_import: {imports_text(opsets)}>"
    return newline.join(["", "", margin + header, margin + signature, indent + nodes, margin + "}"])


def _newer_ir(source: Source, main: Site) -> Iterator[Edit]:
    graph, version = main.graph, ir_version(main)
    entry = graph.header.get("ir_version") if graph.header else None
    if entry is None or version is None or version >= _FIRST_IR_WITH_FUNCTIONS:
        return
    yield Edit(entry.value_span.shifted(main.origin), str(_FIRST_IR_WITH_FUNCTIONS))
    if version < 4:  # these were constants, and would now be inputs with a default
        initializers = {value.name for value in graph.values if value.tensor}
        listed = [index for index, given in enumerate(graph.inputs) if given.name in initializers]
        yield from Listing(source, graph.inputs, main.origin).removals(listed, commas=True)
