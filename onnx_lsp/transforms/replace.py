"""Structural search and replace."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from onnx_lsp.comparison.options import Options, Side
from onnx_lsp.comparison.patterns import PatternMatch, find_pattern, near_miss
from onnx_lsp.editing.copying import Copier
from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.pieces import Piece
from onnx_lsp.editing.text_editor import TextEditor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.dependencies import callees_of, domains_of
from onnx_lsp.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.syntax.sites import Site, site_at
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.inline import imports_for
from onnx_lsp.transforms.registry import Offer, transformation
from onnx_lsp.transforms.rewrites import Counterparts, Rewrite

_RULE_IN_A_COMMENT = re.compile(r"^[ \t]*(?:#|//)([^\r\n]+=[^\r\n]+?)==>([^\r\n]+=[^\r\n]+)", re.MULTILINE)


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    text = model.source.text
    if found := _RULE_IN_A_COMMENT.match(text, text.rfind("\n", 0, selection.start) + 1):
        yield Offer("Replace every occurrence of this pattern", found.groups(), needs_preview=True)


@transformation("replace", "Replace every occurrence of a pattern", kind="refactor.rewrite", offers=_offers)
def replace(edit: Editor, texts: tuple[str, str]) -> None:
    model, rewrite = edit.model, Rewrite(*texts)
    sides = Side(rewrite.pattern.tree), Side(model.tree, model.environment.weights)
    if not (matches := find_pattern(*sides, Options())):
        raise OnnxLspError(near_miss(*sides, Options()) or "the pattern does not occur")
    chosen, reasons = list[tuple[Counterparts, Mapping[str, str]]](), dict[str, int]()
    matched, replaced = set[NodeHandle](), set[NodeHandle]()
    for match in matches:
        nodes = _counterparts(model, rewrite, match)
        if reason := _obstacle(rewrite, nodes, match, matched, replaced):
            reasons[reason] = reasons.get(reason, 0) + 1
        else:
            chosen.append((nodes, match.values))
            matched.update(nodes.values())
            replaced.update(nodes[node] for node in rewrite.replaced)
    left = [f"{counted(count, 'occurrence')} left, since {reason}" for reason, count in reasons.items()]
    if not chosen:
        raise OnnxLspError("; ".join(left))
    writer = _Writer(edit, rewrite, rewrite.spelt_out([nodes for nodes, _ in chosen]))
    for nodes, values in chosen:
        writer.write(nodes, values)
    edit.notes += [f"replaced {counted(len(chosen), 'occurrence')}", *left]


def _counterparts(model: Model, rewrite: Rewrite, match: PatternMatch) -> Counterparts:
    found = {}
    for node in rewrite.nodes:
        name = match.values[node.output.name]
        sites = (site_at(model.tree, span.start) for span in match.nodes)
        home = next(site for site in sites if site and name in site.graph.producers)
        found[node] = NodeHandle(model, home, home.graph.producers[name])
    return found


def _obstacle(
    rewrite: Rewrite, nodes: Counterparts, match: PatternMatch, matched: set[NodeHandle], replaced: set[NodeHandle]
) -> str:
    going, kept = [nodes[node] for node in rewrite.replaced], {match.values[name] for name in rewrite.results}
    if not match.is_certain:
        return "their weights cannot be read"
    if not (matched.isdisjoint(going) and replaced.isdisjoint(nodes.values())):
        return "they overlap a replaced one"
    for node in going:
        lost = (value for value in node.outputs if value.name not in kept)
        if any(value.is_graph_output or any(use.node not in going for use in value.uses) for value in lost):
            return "the replacement lacks a result that is read"
        holder = node.holder
        while holder and holder not in replaced:
            holder = holder.holder
        if holder:
            return "they lie in the body of a replaced one"
    # A search takes `perm = [1, 0]` and `perm = [2, 1, 0]` alike, as the default.
    for ours, theirs in nodes.items():
        for each in ours.syntax.operation.attributes:
            written = theirs.attribute(each.name) if each.kind == "ints" and each.is_list else None
            if written is None and each.name == "perm" and each.is_list:
                written = range(len(theirs.input.type.shape or ()))
            if written is not None and len(written) != len(each.values):
                return f"`{each.name}` may be for another rank there"
    return ""


class _Writer:
    def __init__(self, edit: Editor, rewrite: Rewrite, replacement: Model) -> None:
        self._edit, self._rewrite, self._source = edit, rewrite, replacement.top_level[0]
        self._nodes = replacement.nodes_of(self._source)
        self._initializers = [replacement.value(self._source, each.name) for each in self._source.graph.values]
        self._text = TextEditor(replacement.source, edit.text.style)
        self._constants: dict[Site, dict[str, str]] = {}

    def write(self, nodes: Counterparts, values: Mapping[str, str]) -> None:
        edit, rewrite = self._edit, self._rewrite
        going = sorted((nodes[node] for node in rewrite.replaced), key=lambda node: node.at)
        site, heirless = going[0].site, list(going)
        if site not in self._constants:
            self._prepare(site)
        taken, names, pieces = edit.names_in(site), {**values, **self._constants[site]}, []
        copier = Copier(self._text.for_a_copy(), taken, taken.taken, rewrite.arguments(nodes))
        for node in self._nodes:
            made = {
                name: values[name] if name in rewrite.results else taken.fresh(f"{going[-1].output.name}_{name}")
                for name in filter(None, node.syntax.outputs)
            }
            pieces.append(copier.copy(node, names, [made.get(name, "") for name in node.syntax.outputs], None))
            if old := next((old for old in heirless if set(old.syntax.outputs) & set(made.values())), None):
                pieces[-1] = self._as_heir(pieces[-1], old)
                heirless.remove(old)
            names |= made
        remarks = tuple(remark for node in heirless for remark in edit.take_remarks(node))
        edit.replace(going[-1], pieces[0]._replace(above=(*remarks, *pieces[0].above)), *pieces[1:])
        kept, declared = {values[name] for name in rewrite.results}, site.graph.values.by_name
        for node in going:
            edit.replace(node)
            for value in node.reads:
                edit.remove_unused(value)
            for name in declared.keys() & set(node.syntax.outputs) - kept:
                edit.undeclare(site, "values", declared[name])

    def _as_heir(self, piece: Piece, old: NodeHandle) -> Piece:
        """With the label, the comments and the carried metadata of the node whose result it gives."""
        inner, around = self._edit.text.take_remarks_in(old.span), self._edit.take(old)
        above = (*inner, *piece.above, *filter(None, [piece.beside]), *around.above)
        return piece.labelled(old.syntax.label)._replace(above=above, beside=around.beside)

    def _prepare(self, site: Site) -> None:
        edit = self._edit
        arrays = ((value.name, value.constant) for value in self._initializers)
        self._constants[site] = {
            name: edit.add_initializer(site, name, array) for name, array in arrays if array is not None
        }
        versions = imports_for(edit.model, self._source, opsets_at(site))
        for domain in domains_of(callees_of(self._source.graph.nodes)) - {""}:
            for home in {site.root, edit.model.top_level[0]}:
                if domain not in opsets_at(home):
                    edit.set_import(home, domain, versions.get(domain, 1))
