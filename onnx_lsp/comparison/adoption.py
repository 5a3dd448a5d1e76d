"""Edits that make our text take the reference's version of some differences, in our names and our layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from onnx_lsp.comparison.comparing import Alignment
from onnx_lsp.comparison.differences import Difference
from onnx_lsp.comparison.editing import Edits
from onnx_lsp.comparison.flow import NONE, ROOT, Flow
from onnx_lsp.comparison.plan import Plan
from onnx_lsp.comparison.rendering import Renderer
from onnx_lsp.spec import schemas
from onnx_lsp.syntax.sites import DeclarationRole
from onnx_lsp.syntax.text import Edit, Source, Span, apply_edits
from onnx_lsp.syntax.tokens import quote


def adoption(outcome: Alignment, source: Source, difference: Difference) -> list[Edit]:
    """A quick fix. Empty if no edit of the text can do it, as for large weights that lie in another file."""
    plan = Plan(outcome, [difference])
    if not plan.is_faithful():
        return []
    return _Adoption(plan, source).edits()


def aligned_reference(outcome: Alignment, source: Source) -> str:
    """Our text with every difference adopted: the reference, as we would have written it."""
    adopting = _Adoption(Plan(outcome, outcome.differences), source)
    adopting.take_opsets()
    return apply_edits(source.text, adopting.edits())


class _Adoption:
    """Ours are plain vertices here, and the reference's unpaired ones are `~vertex`."""

    def __init__(self, plan: Plan, source: Source) -> None:
        self._plan, self._pairing = plan, plan.pairing
        self._ours, self._theirs = plan.pairing.ours, plan.pairing.theirs
        self._edits = Edits(source)
        self._renderer = Renderer(plan, self._edits)
        self._opsets: dict[int, dict[str, int]] = defaultdict(dict)  # the imports to set, by top-level scope

    def take_opsets(self) -> None:
        for vertex in self._plan.changed:
            mine, other = self._ours.forms[vertex], self._theirs.forms[self._pairing.forth[vertex]]
            node = self._theirs.node(self._pairing.forth[vertex])
            if node and other.opset is not None and mine.opset != other.opset and mine.operator == other.operator:
                self._opsets[self._top(vertex)][node.operation.callee.domain] = other.opset

    def edits(self) -> list[Edit]:
        plan, ours = self._plan, self._ours
        touched: dict[int, list[int]] = defaultdict(list)
        for vertex in sorted({*plan.dropped, *plan.changed, *plan.respelt}):
            touched[vertex if vertex in ours.sites and vertex not in plan.dropped else ours.scopes[vertex]].append(
                vertex
            )
        added: dict[int, list[int]] = defaultdict(list)
        for vertex in sorted(plan.added):
            added[plan.home(vertex)].append(vertex)
        scopes = {outer for scope in (*touched, *added) for outer in self._enclosing(scope)}
        # A body is numbered after the graph around it, and its edits must be there when its node is moved or replaced.
        for scope in sorted(scopes - plan.dropped, reverse=True):
            for vertex in touched[scope]:
                if vertex not in plan.dropped:
                    self._renderer.rewrite(vertex)
            self._arrange_nodes(scope, touched[scope], added[scope])
            self._arrange_declarations(scope, touched[scope], added[scope])
        self._arrange_functions(touched[NONE], added[NONE])
        self._import_opsets()
        return sorted(self._edits.all, key=lambda edit: edit.span)

    def _enclosing(self, scope: int) -> Iterator[int]:
        while scope >= 0:
            yield scope
            scope = self._ours.scopes[scope]

    def _top(self, vertex: int) -> int:
        return list(self._enclosing(vertex))[-1]

    def _arrange_nodes(self, scope: int, touched: list[int], added: list[int]) -> None:
        """Remove, insert, and move up whatever is now read before its line."""
        plan, ours, edits = self._plan, self._ours, self._edits
        for vertex in touched:
            if vertex in plan.dropped and ours.node(vertex) and ours.kind(vertex) != "result":
                edits.remove(ours.span(vertex))
        placed: set[int] = set()
        readers = {self._in_scope(vertex, scope) for vertex in plan.rewritten} | {
            self._in_scope(home, scope) for home in plan.homes
        }
        for reader in sorted(readers - {NONE}):
            if reader not in placed and ours.node(reader):
                needed = self._needed_before(reader, scope, reader, placed)
                edits.insert_before(ours.span(reader).start, [self._text_to_place(vertex) for vertex in needed])
        last = []
        for vertex in added:
            if ~vertex not in placed and plan.becomes_node(vertex):
                placed.add(~vertex)
                last += [*self._needed_before(~vertex, scope, len(ours), placed), ~vertex]
        self._append_nodes(scope, [self._text_to_place(vertex) for vertex in last])

    def _in_scope(self, vertex: int, scope: int) -> int:
        """The vertex, or the node of that scope whose body it is in."""
        ours = self._ours
        while vertex >= 0 and (ours.scopes[vertex] != scope or vertex in ours.sites):
            vertex = ours.holder(vertex) if vertex in ours.sites else ours.scopes[vertex]
        return max(vertex, NONE)

    def _needed_before(self, reader: int, scope: int, line: int, placed: set[int]) -> list[int]:
        """The nodes of the scope that a reader depends on and that do not stand above `line`, in a valid order."""
        plan, ours = self._plan, self._ours
        order, stack = [], [(reader, plan.reads(reader))]
        while stack:
            source = next(stack[-1][1], None)
            if source is None:
                order.append(stack.pop()[0])
            elif source not in placed and source != reader:
                if source < 0:
                    is_late = plan.becomes_node(~source) and plan.home(~source) == scope
                else:
                    is_late = source > line and ours.scopes[source] == scope and ours.roles[source] == "nodes"
                if is_late:
                    placed.add(source)
                    stack.append((source, plan.reads(source)))
        return order[:-1]

    def _text_to_place(self, vertex: int) -> str:
        if vertex < 0:
            return self._renderer.node(~vertex)
        span = self._ours.span(vertex)
        text = self._edits.take(self._edits.with_comment(span))
        self._edits.remove(span)
        return text

    def _append_nodes(self, scope: int, texts: list[str]) -> None:
        site, edits = self._ours.sites[scope], self._edits
        nodes = site.graph.nodes
        if not texts or nodes.span is None:
            return
        end = site.origin + nodes.span.end
        if not edits.text.startswith("}", end - 1):  # a bare list of nodes
            newline = edits.source.newline
            edits.replace(Span(len(edits.text), len(edits.text)), newline + newline.join(texts) + newline)
            return
        outer = edits.indent_at(end - 1) or ""
        inner = edits.indent_at(site.node_start(len(nodes) - 1)) if nodes else None
        edits.insert_before(end - 1, texts, deeper="  " if inner is None else inner.removeprefix(outer))

    def _arrange_declarations(self, scope: int, touched: list[int], added: list[int]) -> None:
        plan, ours, theirs = self._plan, self._ours, self._theirs
        site = ours.sites[scope]
        gone = {ours.names[vertex] for vertex in touched if vertex in plan.dropped and ours.kind(vertex) != "output"}
        gone.update(ours.names[vertex] for vertex in touched if vertex in plan.new_names)
        roles: tuple[DeclarationRole, ...] = ("inputs", "outputs", "values")
        for role in roles:
            items = site.declarations(role)
            dropped = {ours.items[v] for v in touched if v in plan.dropped and ours.roles[v] == role}
            new: dict[int, list[str]] = defaultdict(list)
            if role == "values":
                # Its declared type goes with a value, and its default with an input.
                dropped.update(index for index, value in enumerate(items) if value.name in gone)
                constants = [v for v in added if theirs.kind(v) == "constant" and not plan.becomes_node(v)]
                new[len(items)] += map(self._renderer.declaration, constants)
            elif scope in plan.changed or any(theirs.roles[vertex] == role for vertex in added):
                dropped |= self._place_parameters(scope, role, new)
            if not dropped and not any(new.values()):
                continue
            if items.span is None:
                self._open_list(scope, role, new[len(items)])
            elif role == "values" and len(dropped) == len(items) and not new[len(items)]:
                self._edits.take(items.span.shifted(site.origin))
                self._edits.remove(items.span.shifted(site.origin))
            else:
                spans = [items.span_of(index).shifted(site.origin) for index in range(len(items))]
                self._edits.change_list(items.span.shifted(site.origin), spans, dropped, new)

    def _place_parameters(self, scope: int, role: DeclarationRole, new: dict[int, list[str]]) -> set[int]:
        """Fills `new` so that the list is in the reference's order, and returns the items that leave their place."""
        ours, partner = self._ours, self._pairing.forth[scope]
        moved, place = set(), 0
        for vertex in (self._theirs.inputs if role == "inputs" else self._theirs.outputs)[partner]:
            if (mine := self._pairing.back[vertex]) == NONE:
                if vertex in self._plan.added:
                    new[place].append(self._renderer.declaration(vertex))
            elif ours.items[mine] >= place:
                place = ours.items[mine] + 1
            elif scope in self._plan.changed:
                moved.add(ours.items[mine])
                new[place].append(self._edits.take(ours.span(mine)))
        return moved

    def _open_list(self, scope: int, role: DeclarationRole, texts: list[str]) -> None:
        site = self._ours.sites[scope]
        if role == "inputs":
            self._edits.replace(Span(site.name_span.end, site.name_span.end), f" ({', '.join(texts)})")
        elif outputs := site.graph.outputs.span:
            self._edits.replace(Span(outputs.end, outputs.end).shifted(site.origin), f" <{', '.join(texts)}>")

    def _arrange_functions(self, dropped: list[int], added: list[int]) -> None:
        edits = self._edits
        for function in dropped:
            edits.remove(self._ours.span(function))
        newline = edits.source.newline
        texts = [
            newline + self._renderer.graph(function) + newline for function in added if function in self._theirs.sites
        ]
        edits.replace(Span(len(edits.text), len(edits.text)), "".join(texts))

    def _import_opsets(self) -> None:
        """For the domains that the adopted nodes bring with them."""
        plan, ours, theirs = self._plan, self._ours, self._theirs
        for vertex in (*plan.added, *(self._pairing.forth[vertex] for vertex in plan.changed)):
            if node := theirs.node(vertex):
                top, domain = _top_scope(theirs, vertex), node.operation.callee.domain
                version = (schemas.opsets_of(theirs.sites[top].graph.header) or {}).get(domain)
                for scope in {self._pairing.back[top], ROOT} - {NONE}:
                    known = schemas.opsets_of(ours.sites[scope].graph.header)
                    if version is not None and known and domain not in known:
                        self._opsets[scope][domain] = version
        for scope, versions in self._opsets.items():
            site = ours.sites[scope]
            pairs = site.graph.header.pairs("opset_import") if site.graph.header else []
            for pair in pairs:
                if pair.key in versions:
                    self._edits.replace(pair.value_span.shifted(site.origin), str(versions.pop(pair.key)))
            if pairs:
                end = site.origin + pairs[-1].value_span.end
                self._edits.replace(Span(end, end), "".join(f", {quote(d)} : {v}" for d, v in versions.items()))


def _top_scope(flow: Flow, vertex: int) -> int:
    while flow.scopes[vertex] != NONE:
        vertex = flow.scopes[vertex]
    return vertex
