"""The fixes of the findings at the cursor, a comment that ignores one, and all safe fixes at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

from lsprotocol import types as lsp

from onnx_lsp.analysis.reviewing import edits_of, safe_fixes
from onnx_lsp.editing import directives
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.findings.finding import Finding, Fix
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.registry import provides
from onnx_lsp.ide.actions.transformations import workspace_edit
from onnx_lsp.ide.diagnostics import diagnostic
from onnx_lsp.ide.view import View
from onnx_lsp.syntax import lines
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.registry import transformation_named

_FIX_ALL = "source.fixAll"
_MOST_FINDINGS = 20
_NOT_IGNORABLE = ("syntax-error", "unreadable-file", "limit-exceeded", "byte-order-mark")


def findings_at(view: View, selection: Span) -> list[Finding]:
    """Those in the selection or, if there are none, on the cursor's line: a cursor is seldom right on one."""
    source = view.snapshot.source
    for start, end in (selection, source.line_span(source.line_of(selection.start))):
        near = (
            finding for finding in view.snapshot.findings if finding.span.start <= end and start <= finding.span.end
        )
        if found := list(islice(near, _MOST_FINDINGS)):
            return found
    return []


@provides("quickfix")
def quick_fixes(view: View, selection: Span) -> Iterator[Action]:
    findings, titles = findings_at(view, selection), Counter[str]()
    for finding in findings:
        for position, fix in enumerate(finding.fixes):
            titles[fix.title] += 1
            title = fix.title if titles[fix.title] == 1 else f"{fix.title} ({titles[fix.title]})"
            solves = [diagnostic(view, finding)]
            yield Action(title, "quickfix", partial(_fixed, view, fix), diagnostics=solves, preferred=not position)
    for finding in findings:
        title = f"Ignore `{finding.code}` on line {view.snapshot.context.line(finding.span.start)}"
        if _can_ignore(view, finding) and title not in titles:
            titles[title] = 1
            yield Action(title, "quickfix", partial(_ignored, view, finding), diagnostics=[diagnostic(view, finding)])


def _fixed(view: View, fix: Fix) -> lsp.WorkspaceEdit:
    if not (edits := edits_of(view.snapshot, fix)):
        raise OnnxLspError("too little is known to make this change")
    return view.workspace_edit(edits)


def _can_ignore(view: View, finding: Finding) -> bool:
    source = view.snapshot.source
    code = lines.after_blanks(source.text, source.line_span(source.line_of(finding.span.start)).start)
    return finding.code not in _NOT_IGNORABLE and not source.text.startswith(("#", "//"), code)


def _ignored(view: View, finding: Finding) -> lsp.WorkspaceEdit:
    snapshot = view.snapshot
    return view.workspace_edit([directives.ignore(snapshot.source, snapshot.tree, finding.span.start, finding.code)])


@provides(_FIX_ALL)
def all_fixes(view: View, _: Span) -> Iterator[Action]:
    if safe_fixes(view.snapshot):
        fix = transformation_named("fix")
        yield Action(fix.title, fix.kind, partial(workspace_edit, view, fix))
