"""Offers of values' names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, filterfalse, islice
from operator import attrgetter

from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, types_conflict
from onnx_lsp.graph.shapes.signature import allows
from onnx_lsp.ide.callees import signature_of
from onnx_lsp.ide.completion.offer import Kind, Offer
from onnx_lsp.ide.cursor import Cursor
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import subsequence_pattern
from onnx_lsp.text.syntax.tokens import is_identifier, quote, spell

_CANDIDATES = 600
_OFFERS = 100


def operands(view: View, cursor: Cursor) -> Iterator[Offer]:
    """The values in scope: those whose type fits first, and among them the nearest."""
    if (site := cursor.site) is None or (fits := _fitting(view, cursor, site)) is None:
        return
    index = site.graph.nodes.index_before(cursor.offset - site.origin)
    made, given = _visible(site, max(index, 0))
    names = [*_matching(chain(reversed(cursor.passed), made), cursor), *_matching(given, cursor)]
    facts = {name: _fact(view, site, name) for name in names}
    ranks = {fact: (not fits(fact), not fact.kind) for fact in set(facts.values())}
    ordered = sorted(facts, key=lambda name: (name != cursor.prefix, ranks[facts[name]]))
    # In a long graph the nearest results would crowd out every input and weight.
    kept = {*ordered[:_OFFERS], *names[-_OFFERS // 4 :], *site.graph.inputs.by_name}
    yield from (_offer(name, facts[name], cursor) for name in ordered if name in kept)


def results(view: View, cursor: Cursor) -> Iterator[Offer]:
    """Outputs and declared values that no node assigns yet."""
    site = cursor.site
    if site is None or (scope := view.snapshot.inference.scope_of(site)) is None:
        return
    declared = scope.declarations.types
    names = filterfalse(scope.facts.__contains__, dict.fromkeys(chain(site.graph.outputs.by_name, declared)))
    for name in _matching(names, cursor)[:_OFFERS]:
        yield _offer(name, declared.get(name, (ANYTHING,))[0], cursor)


def output_names(view: View, cursor: Cursor) -> Iterator[Offer]:
    """The graph's results, the last first. A name that is typed may be a new one, so it leads, and Enter keeps it."""
    if (site := cursor.site) and not cursor.slot.callee:
        made = chain.from_iterable(map(attrgetter("outputs"), reversed(site.graph.nodes.items)))
        names = _matching(made, cursor)[:_OFFERS]
        typed = [cursor.typed] if names and is_identifier(cursor.typed) else []
        yield from (_offer(name, _fact(view, site, name), cursor) for name in dict.fromkeys((*typed, *names)))


def _visible(site: Site, before: int) -> tuple[Iterable[str], Iterable[str]]:
    """The results of earlier nodes, nearest first; and the inputs and initializers."""
    graph = site.graph
    made = chain.from_iterable(map(attrgetter("outputs"), reversed(graph.nodes.items[:before])))
    given = map(attrgetter("name"), chain(graph.inputs, filter(attrgetter("tensor"), graph.values)))
    outer_made, outer_given = _visible(site.parent, site.holder[0]) if site.parent else ((), ())
    return chain(made, outer_made), chain(given, outer_given)


def _matching(names: Iterable[str], cursor: Cursor) -> list[str]:
    return list(islice(filter(subsequence_pattern(cursor.prefix).match, names), _CANDIDATES))


def _fact(view: View, site: Site, name: str) -> Fact:
    fact = view.snapshot.inference.fact(site, name)
    return _fact(view, site.parent, name) if fact is ANYTHING and site.parent else fact


def _fitting(view: View, cursor: Cursor, site: Site) -> Callable[[Fact], bool] | None:
    """None if the operator takes no operand here."""
    slot = cursor.slot
    signature = signature_of(view.snapshot, site, slot.callee) if slot.callee else None
    if signature is None:
        return lambda _: True
    if (parameter := signature.input(len(slot.earlier))) is None:
        return None
    siblings = [
        _fact(view, site, name)
        for position, name in enumerate(slot.earlier[:16])
        if signature.schema and (other := signature.input(position)) and other.constraint == parameter.constraint
    ]
    alike = siblings if parameter.homogeneous else []
    return lambda fact: allows(parameter, fact) and not any(types_conflict(fact, other) for other in alike)


def _offer(name: str, fact: Fact, cursor: Cursor) -> Offer:
    quoted = cursor.typed.startswith('"')
    detail = str(fact) if fact.kind else ""
    return Offer(name, Kind.Variable, (spell(name),), detail, filter_text=quote(name) if quoted else "")
