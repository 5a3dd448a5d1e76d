"""Holds a change to a model against the rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from onnx_lsp import limits
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Change, Editor
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.text_edits.numbers import Store
from onnx_lsp.lint.analysis.snapshot import Snapshot, analyze
from onnx_lsp.lint.findings.catalog import all_rules
from onnx_lsp.lint.findings.finding import Finding, Fix
from onnx_lsp.lint.project.settings import Configuration
from onnx_lsp.lint.rules.checks import all_checks
from onnx_lsp.lint.rules.context import Context
from onnx_lsp.text.syntax.text import Edit

_OF_NAMES = ("syntax-error", "undefined-name", "duplicate-name", "used-before-definition")


def editor_of(snapshot: Snapshot, keep: Store | None = None, *, force: bool = False) -> Editor:
    """With `force`, a change may add errors, as long as its text can be read."""
    if snapshot.tree.has_errors or not snapshot.tree.graphs:
        raise OnnxLspError("put the syntax errors right first")
    return Editor(snapshot.model, _Review(snapshot, force), keep)


def edits_of(snapshot: Snapshot, fix: Fix) -> list[Edit]:
    edit = Editor(snapshot.model, None if snapshot.tree.has_errors else _Review(snapshot, force=False))
    fix.change(edit)
    return edit.finish(names_only=True)


def safe_fixes(snapshot: Snapshot) -> list[Fix]:
    """None while there is a syntax error: what is not read may use anything."""
    return [] if snapshot.tree.has_errors else [fix for found in snapshot.findings for fix in found.fixes if fix.safe]


class _Review:
    def __init__(self, snapshot: Snapshot, force: bool) -> None:
        self._snapshot, self._force = snapshot, force

    def safe_fixes(self, model: Model) -> tuple[Model, list[Change]]:
        if model.source is not self._snapshot.source:
            self._snapshot = analyze(model.source, self._snapshot.host, self._snapshot, kind=model.tree.kind)
        return self._snapshot.model, [fix.change for fix in safe_fixes(self._snapshot)]

    def new_fault(self, before: Model, after: Model, also: Collection[str], *, names_only: bool) -> str | None:
        """Messages hold lines and sizes, which edits change, so faults are told apart by their codes and tokens."""

        def faults(model: Model) -> Iterator[tuple[tuple[str, str], Finding]]:
            context = Context(model.source, model.inference, Configuration(), self._snapshot.host)
            for found in (found for check in all_checks().quick for found in check(context)):
                is_error = (found.severity or all_rules()[found.code].severity) == "error"
                if found.code in also or (is_error and (found.code in _OF_NAMES or not names_only)):
                    yield (found.code, found.span.of(model.source.text)[:200]), found

        if (self._force and not after.tree.has_errors) or not (now := list(faults(after))):
            return None
        known = Counter(key for key, _ in faults(before))
        # A check stops just past the limit, so what it would have found further on is not known.
        cut_short = {code for code, count in Counter(c for c, _ in known.elements()).items() if count > limits.FINDINGS}
        for key, found in now:
            known[key] -= 1
            if known[key] < 0 and found.code not in cut_short:
                return found.message
        return None
