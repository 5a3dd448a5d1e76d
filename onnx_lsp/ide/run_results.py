"""What the last run adds to hovers, hints and the graph."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.ide.markup import Markup
from onnx_lsp.ide.view import View
from onnx_lsp.lint.project.run_results import Summary, Suspect, Verdict, number, percent, whole_percent
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span


def verdict_of(view: View) -> Verdict | None:
    run = view.snapshot.memory.last_run
    return run.verdict if run else None


def observed(view: View, site: Site, name: str) -> Summary | None:
    if (run := view.snapshot.memory.last_run) is None:
        return None
    if site.graph is view.snapshot.tree.main:
        return run.values.get(name)
    definition = site.definition(name) if run.inner else None
    return run.inner.get(definition.span.start) if definition else None


def suspects_in(view: View, span: Span) -> list[tuple[int, Suspect]]:
    """With their ranks: those whose result lies in the span, or that are reached through a call that does."""
    verdict = verdict_of(view)
    return [
        (rank, suspect)
        for rank, (suspect, own, calls) in enumerate(verdict.accused if verdict else (), 1)
        if any(span.start <= each.start and each.end <= span.end for each in (own, *calls))
    ]


def _suspects_at(view: View, site: Site, name: str) -> list[tuple[int, Suspect]]:
    index = site.graph.producers.get(name) if verdict_of(view) else None
    return [] if index is None else suspects_in(view, site.node_span(index))


def run_note(view: View, site: Site, name: str) -> str:
    """The shape is left out where the hint before it already gives it in numbers."""
    verdict, parts = verdict_of(view), []
    if suspects := _suspects_at(view, site, name):
        share = sum(suspect.share for _, suspect in suspects)
        parts.append(f"⚠ suspect {suspects[0][0]}: {whole_percent(share)} of the error")
    if verdict and site.graph is view.snapshot.tree.main and (error := verdict.errors.get(name)):
        parts.append(str(error))
    if not parts and (summary := observed(view, site, name)):
        is_known = view.snapshot.inference.fact(site, name).shape == summary.shape
        parts.append(summary.numbers_text if is_known else str(summary).removeprefix(summary.type).strip())
    return f"→ {'; '.join(parts)}" if any(parts) else ""


def describe_run(view: View, site: Site, name: str, markup: Markup) -> Iterator[str]:
    verdict = verdict_of(view)
    if verdict and site.graph is view.snapshot.tree.main:
        if error := verdict.errors.get(name):
            yield f"Against the reference: {markup.text(str(error))}"
        elif drift := verdict.drift.get(name):
            yield f"Against the reference: off by {percent(drift)}, with all that it inherits"
    for rank, suspect in _suspects_at(view, site, name):
        inside = (
            f" {markup.code(suspect.value)} in the call for {markup.code(suspect.call)}" if suspect.call else " this"
        )
        local = (
            "" if suspect.local_error is None else f" Its own result is off by up to {number(suspect.local_error, 3)}."
        )
        node = markup.code(suspect.reference_node or suspect.reference_value)
        yield (
            f"Suspect {rank}:{inside} adds {markup.text(suspect.share_text)} of the error, and alone "
            f"changes the outputs by {suspect.effect_text}.{local} In the reference it is the "
            f"{markup.code(suspect.operator)} {node}."
        )
    if summary := observed(view, site, name):
        listed = f"{summary.type_text} {{{', '.join(map(number, summary.elements))}}}"
        yield f"In the last run: {markup.code(listed if summary.elements else str(summary))}"
