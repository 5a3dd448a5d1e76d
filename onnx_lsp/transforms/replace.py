"""Structural search and replace."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from onnx_lsp.comparison.options import Options, Side
from onnx_lsp.comparison.patterns import PatternMatch, find_pattern, near_miss
from onnx_lsp.editing.copying import Copier
from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.text_editor import TextEditor
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.dependencies import callees_of, domains_of
from onnx_lsp.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.syntax.sites import Site, site_at
from onnx_lsp.syntax.spelling import counted
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.registry import Offer, transformation
from onnx_lsp.transforms.rewrites import Counterparts, Rewrite

_RULE_IN_A_COMMENT = re.compile(r"^[ \t]*(?:#|//)([^\r\n]+=[^\r\n]+?)==>([^\r\n]+=[^\r\n]+)", re.MULTILINE)


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    text = model.source.text
    if found := _RULE_IN_A_COMMENT.match(text, text.rfind("\n", 0, selection.start) + 1):
        yield Offer("Replace every occurrence of this pattern", found.groups())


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
        if any(value.name not in kept and (value.uses or value.is_graph_output) for value in node.outputs):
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
        self._edit, self._rewrite, self._replacement, self._source = (
            edit,
            rewrite,
            replacement,
            replacement.top_level[0],
        )
        self._text = TextEditor(replacement.source, edit.text.style)
        self._constants: dict[Site, dict[str, str]] = {}

    def write(self, nodes: Counterparts, values: Mapping[str, str]) -> None:
        edit, rewrite = self._edit, self._rewrite
        *earlier, last = sorted((nodes[node] for node in rewrite.replaced), key=lambda node: node.at)
        if last.site not in self._constants:
            self._prepare(last.site)
        taken, names = edit.names_in(last.site), {**values, **self._constants[last.site]}
        copier = Copier(self._text.for_a_copy(), taken, taken.taken, rewrite.arguments(nodes))
        remarks, pieces = tuple(r for node in (*earlier, last) for r in edit.take_remarks(node)), []
        for node in self._replacement.nodes_of(self._source):
            made = {
                name: values[name] if name in rewrite.results else taken.fresh(f"{last.output.name}_{name}")
                for name in filter(None, node.syntax.outputs)
            }
            label = last.syntax.label if last.output.name in made.values() else None
            piece = copier.copy(node, names, [made.get(name, "") for name in node.syntax.outputs], None)
            pieces.append(piece.labelled(label))
            names |= made
        edit.replace(last, pieces[0]._replace(above=(*remarks, *pieces[0].above)), *pieces[1:])
        for node in earlier:
            edit.replace(node)
        for node in (*earlier, last):
            for value in node.reads:
                edit.remove_unused(value)
            for value in node.outputs:
                if (
                    value.name not in names.values()
                    and (at := node.site.graph.values.by_name.get(value.name)) is not None
                ):
                    edit.undeclare(node.site, "values", at)

    def _prepare(self, site: Site) -> None:
        edit, graph = self._edit, self._source.graph
        arrays = ((each.name, self._replacement.value(self._source, each.name).constant) for each in graph.values)
        self._constants[site] = {
            name: edit.add_initializer(site, name, array) for name, array in arrays if array is not None
        }
        for domain in domains_of(callees_of(graph.nodes)):
            for home in {site.root, edit.model.top_level[0]}:
                if domain and domain not in opsets_at(home):
                    edit.set_import(home, domain, opsets_at(self._source).get(domain, 1))
