"""Structural search and replace."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Value
from onnx_lsp.graph.live.importing import Arguments, take_in
from onnx_lsp.graph.model.dependencies import callees_of, domains_of
from onnx_lsp.graph.model.handles import Model, NodeHandle, opsets_at
from onnx_lsp.graph.model.selection import results_named
from onnx_lsp.graph.rewriting.driver import Driver
from onnx_lsp.graph.rewriting.rules import Match, Result
from onnx_lsp.passes.comparison.options import Options, Side
from onnx_lsp.passes.comparison.patterns import PatternMatch, find_pattern, near_miss
from onnx_lsp.passes.steps.inline import imports_for
from onnx_lsp.passes.steps.registry import Offer, step
from onnx_lsp.passes.steps.replacements import Counterparts, Replacement
from onnx_lsp.text.syntax.sites import Site, site_at
from onnx_lsp.text.syntax.spelling import counted, first_few
from onnx_lsp.text.syntax.text import Span

_RULE_IN_A_COMMENT = re.compile(r"^[ \t]*(?:#|//)([^\r\n]+=[^\r\n]+?)==>([^\r\n]+=[^\r\n]+)", re.MULTILINE)


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    text = model.source.text
    if found := _RULE_IN_A_COMMENT.match(text, text.rfind("\n", 0, selection.start) + 1):
        yield Offer("Replace every occurrence of this pattern", found.groups())


@step("replace", "Replace every occurrence of a pattern", kind="refactor.rewrite", offers=_offers)
def replace(edit: Editor, texts: tuple[str, str], *, only: Sequence[str] = ()) -> None:
    """With `only`, an occurrence must have one of those nodes, or read one of those weights."""
    model, rewrite = edit.model, Replacement(*texts)
    sides = Side(rewrite.pattern.tree), Side(model.tree, model.environment.weights)
    if not (matches := find_pattern(*sides, Options())):
        raise OnnxLspError(near_miss(*sides, Options()) or "the pattern does not occur")
    if only:
        chosen = results_named(model, only)
        if not (
            matches := [each for each in matches if any(each.values[n.output.name] in chosen for n in rewrite.nodes)]
        ):
            raise OnnxLspError(f"the pattern occurs, but not at {first_few(list(only))}")
    edit.notes += _wildcards_named_like_weights(model, matches)
    occurrences = [(_counterparts(model, rewrite, match), match) for match in matches]
    driver, written = Driver(), rewrite.spelt_out([nodes for nodes, _ in occurrences])
    matched, replaced = set[NodeHandle](), set[NodeHandle]()
    for nodes, match in occurrences:
        if reason := _obstacle(rewrite, nodes, match, matched, replaced):
            driver.refusals[reason] += 1
            continue
        matched.update(nodes.values())
        replaced.update(nodes[node] for node in rewrite.replaced)
        site = nodes[rewrite.replaced[0]].site
        bound = {name: edit.graph(site).value(here) for name, here in match.values.items() if here}
        results = sorted(rewrite.results, key=lambda name: site.graph.producers[match.values[name]])
        rule = partial(_copy_of, written, rewrite.arguments(nodes), results)
        driver.apply_at(rule, [bound.pop(name) for name in results], bound)
    left = [f"{counted(count, 'occurrence')} left, since {reason}" for reason, count in driver.refusals.items()]
    if not driver.rewrites:
        raise OnnxLspError("; ".join(left))
    for site in {node.site.root for node in replaced}:
        _import_domains(edit, written.top_level[0], site)
    edit.notes += [f"replaced {counted(driver.rewrites, 'occurrence')}", *left]


def _wildcards_named_like_weights(model: Model, matches: Sequence[PatternMatch]) -> Iterator[str]:
    weights = {each.name for site in model.graphs() for each in site.graph.values if each.tensor}
    for name in sorted(weights & matches[0].values.keys()):
        if others := sorted({each.values[name] for each in matches} - {name}):
            cause = f"`{name}` in the pattern stands for any value, and so for {first_few(others)}"
            yield f"{cause}; `--only {name}` means the weight"


def _copy_of(replacement: Model, arguments: Arguments, results: list[str], match: Match, builder: Builder) -> Result:
    """The rule for one occurrence. The replacement's own names are made unique."""
    names, stem = builder.graph.root.names, match.node.results[0].name

    def name_for(value: Value) -> str:
        return names.fresh(value.name if value.graph.holder else f"{stem}_{value}")

    copy = take_in(builder, replacement, replacement.top_level[0], match.values, arguments, name_for)
    return [copy.value(name) for name in results]


def _import_domains(edit: Editor, replacement: Site, root: Site) -> None:
    versions = imports_for(edit.model, replacement, opsets_at(root))
    for domain in domains_of(callees_of(replacement.graph.nodes)) - {""}:
        for home in {root, edit.model.top_level[0]}:
            if domain not in opsets_at(home):
                edit.set_import(home, domain, versions.get(domain, 1))


def _counterparts(model: Model, rewrite: Replacement, match: PatternMatch) -> Counterparts:
    found = {}
    for node in rewrite.nodes:
        name = match.values[node.output.name]
        sites = (site_at(model.tree, span.start) for span in match.nodes)
        home = next(site for site in sites if site and name in site.graph.producers)
        found[node] = NodeHandle(model, home, home.graph.producers[name])
    return found


def _obstacle(
    rewrite: Replacement, nodes: Counterparts, match: PatternMatch, matched: set[NodeHandle], replaced: set[NodeHandle]
) -> str:
    going, kept = [nodes[node] for node in rewrite.replaced], {match.values[name] for name in rewrite.results}
    if not match.is_certain:
        return "their weights cannot be read"
    if not (matched.isdisjoint(going) and replaced.isdisjoint(nodes.values())):
        return "they overlap a replaced one"
    for node in going:
        lost = (value for value in node.outputs if value.name not in kept)
        if any(value.is_pinned or any(use.node not in going for use in value.uses) for value in lost):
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
