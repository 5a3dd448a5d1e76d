"""Bodies and functions with nothing to report, which the checks skip for as long as their inference stays the same."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from onnx_lsp import limits
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.findings.finding import Finding
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.text.syntax.chunks import CHUNK_SIZE


def clean_scopes(context: Context, findings: Sequence[Finding]) -> frozenset[Scope]:
    """The scopes to skip next time. `findings` are those of all quick checks, before any is hidden."""
    scopes, tree = context.scopes, context.tree
    bodies = ((scope.outcomes[index].bodies or {}).values() for _, scope in scopes for index in scope.reportable)
    clean = set(context.top_scopes).union(*bodies) & context.earlier.clean_scopes
    # A syntax error or the limit may have kept a finding back, and so may the one finding for a whole weights file.
    if tree.unread or tree.kind == "nodes" or len(findings) > limits.FINDINGS:
        return frozenset(clean)
    starts = sorted(finding.span.start for finding in findings)
    for site, scope in reversed(scopes):  # bodies before the graphs that hold them
        start, end = site.origin, site.origin + site.graph.length
        # What the checks remember of a large graph is worth keeping.
        if site.graph is tree.main or len(site.graph.nodes) > CHUNK_SIZE:
            continue
        if bisect_left(starts, start) < bisect_left(starts, end) or tree.text.find('"location"', start, end) >= 0:
            continue
        outcomes = (scope.outcomes[index] for index in scope.reportable)
        if all(o.bodies and not (o.problems or o.callee) and clean.issuperset(o.bodies.values()) for o in outcomes):
            clean.add(scope)
    return frozenset(clean)
