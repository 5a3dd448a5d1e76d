"""Helpers for tests of code actions: a text with a `$0` cursor, an action's title, and the text after it."""

import textwrap

from onnx_lsp.files.workspace.documents import Document
from onnx_lsp.files.workspace.host import analyze_document
from onnx_lsp.ide.actions.registry import actions_at
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.reviewing import editor_of, edits_of
from onnx_lsp.passes.steps.registry import step_named
from onnx_lsp.text.syntax.text import Edit, Source, Span, apply_edits

_OURS = ["quickfix", "source.fixAll", "source.types", "refactor.rewrite"]


def tidy(text):
    return textwrap.dedent(text).lstrip("\n")


def snapshot_of(text):
    """Unlike `support.analysis`, of the text just as it is."""
    return analyze_document(Document(text))


def edited(text, text_edits):
    """After the protocol's edits, which must not overlap."""
    source = Source(text)

    def span(range_):
        return Span(*(source.offset(at.line, at.character, "utf-16") for at in (range_.start, range_.end)))

    edits = [Edit(span(edit.range), edit.new_text) for edit in text_edits]
    spans = sorted(edit.span for edit in edits)
    assert all(first.end <= second.start for first, second in zip(spans, spans[1:], strict=False))  # noqa: RUF007
    return apply_edits(text, edits)


def actions(text, kinds=_OURS):
    """By title."""
    offset = text.index("$0")
    found = list(actions_at(View(snapshot_of(text.replace("$0", ""))), Span(offset, offset), kinds))
    assert len({action.title for action in found}) == len(found)
    return {action.title: action for action in found}


def act(text, title, kinds=("quickfix", "source", "refactor.rewrite")):
    offered = actions(text, kinds)
    assert title in offered, list(offered)
    return taken(text.replace("$0", ""), offered[title])


def taken(text, action):
    """The text after an action. One that is a step's command is made without its proof."""
    if action.edit:
        (edits,) = action.edit().changes.values()
        return edited(text, edits)
    (given,), edit = action.command.arguments, editor_of(snapshot_of(text))
    step_named(given["step"]).run_as_asked(edit, given.get("value"), scope=given.get("scope"))
    return apply_edits(text, edit.finish())


def check_action(title, before, after):
    """Also with CRLF, and behind a byte order mark."""
    before, after = tidy(before), tidy(after)
    assert act(before, title) == after
    assert act(before.replace("\n", "\r\n"), title) == (after.replace("\n", "\r\n") if "\n" in before else after)
    if title != "Apply all safe fixes":
        assert act(f"\ufeff{before}", title) == f"\ufeff{after}"


def transformed(snapshot, name, argument=None):
    """The text after a registered step, which its edits must give too."""
    snapshot = snapshot_of(snapshot) if isinstance(snapshot, str) else snapshot
    step_named(name).run(edit := editor_of(snapshot), argument)
    assert apply_edits(snapshot.text, edit.finish()) == edit.model.source.text
    return edit.model.source.text


def after_fix(snapshot, fix):
    return apply_edits(snapshot.text, edits_of(snapshot, fix))
