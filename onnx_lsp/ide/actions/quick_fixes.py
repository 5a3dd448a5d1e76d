"""The fixes of the findings at the cursor, a comment that ignores one, and all safe fixes at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.text_edits import directives
from onnx_lsp.ide.actions.action import Action
from onnx_lsp.ide.actions.registry import provides
from onnx_lsp.ide.actions.steps import can_be_proved, step_command, workspace_edit
from onnx_lsp.ide.diagnostics import diagnostic
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.reviewing import edits_of, safe_fixes
from onnx_lsp.lint.findings.finding import Finding, Fix, StepChange
from onnx_lsp.passes.steps.registry import step_named
from onnx_lsp.text.syntax import lines
from onnx_lsp.text.syntax.text import Span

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
            command = _as_a_step(view, fix)
            edit = None if command else partial(_fixed, view, fix)
            if command or view.is_own_text:
                yield Action(title, "quickfix", edit, command, diagnostics=solves, preferred=not position)
    for finding in findings:
        title = f"Ignore `{finding.code}` on line {view.snapshot.context.line(finding.span.start)}"
        if view.is_own_text and _can_ignore(view, finding) and title not in titles:
            titles[title] = 1
            yield Action(title, "quickfix", partial(_ignored, view, finding), diagnostics=[diagnostic(view, finding)])


def step_commands(view: View, finding: Finding) -> list[lsp.Command]:
    return [command for fix in finding.fixes if (command := _as_a_step(view, fix))]


def _as_a_step(view: View, fix: Fix) -> lsp.Command | None:
    """A fix that is a whole step is proved like one, and so works on a binary model too."""
    if isinstance(fix.change, StepChange) and can_be_proved(view):
        return step_command(view, fix.title, fix.change.name, fix.change.argument, None, **dict(fix.change.options))
    return None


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
    if view.is_own_text and safe_fixes(view.snapshot):
        fix = step_named("fix")
        yield Action(fix.title, fix.kind, partial(workspace_edit, view, fix))
