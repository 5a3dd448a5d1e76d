"""Two models in one picture, with what was added, removed and changed."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.files.workspace.host import FileHost
from onnx_lsp.graph.shapes.inference import Environment, infer
from onnx_lsp.ide.graph_view.levels import Subject
from onnx_lsp.ide.graph_view.marks import Mark
from onnx_lsp.ide.graph_view.merging import Merged
from onnx_lsp.ide.graph_view.page import page_of
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.project.settings import Configuration
from onnx_lsp.lint.rules.context import Memory
from onnx_lsp.passes.comparison.comparing import Alignment
from onnx_lsp.passes.comparison.differences import Difference
from onnx_lsp.passes.comparison.flow import Flow
from onnx_lsp.passes.comparison.wording import account_of, verdict
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import site_at
from onnx_lsp.text.syntax.text import Source
from onnx_lsp.text.syntax.tree import Tree

_LISTED = 30


def page_of_changes(outcome: Alignment, name: str, other: str) -> str:
    """Returns the page of a model with that name, as it differs from the other one."""
    found = outcome.differences
    lines = [("", verdict(outcome.isomorphic, len(found), other, outcome.not_compared, outcome.interface))]
    lines += _under("callers", [change.message for change in outcome.interface])
    lines += _under("not compared", outcome.not_compared)
    ours, theirs = outcome.pairing.ours, outcome.pairing.theirs
    unseen = [
        each
        for each in found
        if each.is_sharing
        or any(_is_unread(ours, vertex) for vertex in (*each.changed, *each.inserted))
        or any(_is_unread(theirs, vertex) for vertex in each.removed)
        or any(ours.kind(vertex) == "scope" for vertex in each.changed)
        or any(theirs.kind(vertex) == "scope" and theirs.site(vertex).is_function for vertex in each.removed)
    ]
    lines += _under("not drawn", [account_of(outcome, each).message for each in unseen[:_LISTED]])
    lines += _under("marks", ["+ only in this model", f"\N{MINUS SIGN} only in {other}", "≠ changed"] if found else [])
    return page_of(subject_of_changes(outcome, other), f"{name} against {other}", lines)


def _is_unread(flow: Flow, vertex: int) -> bool:
    """Says whether it is a weight that nothing reads, and that so has no place in the picture."""
    return flow.kind(vertex) == "constant" and flow.roles[vertex] != "nodes" and not flow.uses[vertex]


def _under(heading: str, lines: list[str]) -> list[tuple[str, str]]:
    return [("" if at else heading, line) for at, line in enumerate(lines)]


def subject_of_changes(outcome: Alignment, other: str) -> Subject:
    merged, model = Merged(outcome.pairing), outcome.pairing.ours.model
    tree = parse(merged.text, kind=model.tree.kind)
    inference = infer(tree, Environment(weights=model.weights))
    snapshot = Snapshot(Source(merged.text), inference, Configuration.of(()), FileHost(None), [], True, [], Memory())
    removed = [Mark(offset, "removed", f"only {other} has this") for offset in _with_bodies(tree, merged.removed)]
    return Subject(View(snapshot), has_positions=False, changes=[*removed, *_marks(outcome, merged, other)])


def _with_bodies(tree: Tree, offsets: list[int]) -> Iterator[int]:
    """Yields the offsets, and those of the nodes in the bodies of the nodes there."""
    for offset in offsets:
        yield offset
        site = site_at(tree, offset)
        if site and (index := site.graph.nodes.index_at(offset - site.origin)) is not None:
            for position in site.graph.nodes[index].operation.bodies:
                for body in site.body(index, position).walk():
                    yield from map(body.node_start, range(len(body.graph.nodes)))


def _marks(outcome: Alignment, merged: Merged, other: str) -> Iterator[Mark]:
    """Equal constants that are shared in another way change nothing, and get no mark."""
    pairing, ours, theirs = outcome.pairing, outcome.pairing.ours, outcome.pairing.theirs

    def change(vertex: int, alone: Difference) -> Mark:
        before = (each for each in theirs.operands(pairing.forth[vertex]) if theirs.kind(each) != "constant")
        now = ours.operands(vertex)
        former = tuple(merged.name_of(each) for each in before if pairing.back[each] not in now)
        return Mark(merged.moved(ours.span(vertex).start), "changed", account_of(outcome, alone).message, former)

    for difference in (each for each in outcome.differences if not each.is_sharing):
        yield from (change(vertex, Difference([vertex])) for vertex in difference.changed)
        yield from (change(vertex, Difference(rewired=[vertex], kind="rewired")) for vertex in difference.rewired)
        for vertex in difference.inserted:
            if ours.kind(vertex) not in ("result", "free", "scope"):
                # A constant's mark stands on its readers too, which the other model may well have.
                what = f"`{ours.names[vertex]}`" if ours.kind(vertex) == "constant" else "this"
                yield Mark(merged.moved(ours.span(vertex).start), "added", f"{other} does not have {what}")
