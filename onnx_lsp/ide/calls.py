"""A function as its calls see it."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.lint.rules.context import with_bodies
from onnx_lsp.text.syntax.sites import Site, top_level_sites


def scopes_per_call(snapshot: Snapshot, site: Site) -> list[tuple[int, Scope]]:
    """For a function or a body in one: its inference in each distinct call, and the offset of the first such call."""
    if not site.root.is_function:
        return []
    calls = ((offset, _inside(scope, site)) for offset, scope in _calls(snapshot) if scope.graph is site.root.graph)
    return [(offset, scope) for offset, scope in calls if scope]


def _calls(snapshot: Snapshot) -> Iterator[tuple[int, Scope]]:
    """Those that the main graph makes, at any depth."""
    sites = {site.graph: site for site in top_level_sites(snapshot.tree)}
    pending, seen = [snapshot.inference.main], set()
    for caller in pending:
        if caller is None or caller.graph not in sites:
            continue
        for site, scope in with_bodies(sites[caller.graph], caller):
            callees, index = list(map(attrgetter("callee"), scope.outcomes)), 0
            for callee in dict.fromkeys(filter(None, callees)):
                if callee not in seen:
                    seen.add(callee)
                    pending.append(callee)
                    index = callees.index(callee, index)
                    yield site.node_start(index), callee


def _inside(call: Scope, site: Site) -> Scope | None:
    if site.parent is None:
        return call
    outer, (node, attribute) = _inside(call, site.parent), site.holder
    scope = (outer.outcomes[node].bodies or {}).get(attribute) if outer else None
    return scope if scope and scope.graph is site.graph else None
