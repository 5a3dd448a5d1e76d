"""The code actions of all registered steps. Most run the command that proves the step, and then makes it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from lsprotocol import types as lsp

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.embedded.snippets import EmbeddedSource
from onnx_lsp.files.workspace.host import require_readable
from onnx_lsp.graph.model.handles import NodeHandle
from onnx_lsp.graph.model.selection import scope_of
from onnx_lsp.ide.actions.action import Action, Provider
from onnx_lsp.ide.blocks import NamedNodes, blocks_at
from onnx_lsp.ide.reference_keeping import settings_to_keep_the_reference, with_directives
from onnx_lsp.ide.view import View
from onnx_lsp.lint.analysis.reviewing import editor_of
from onnx_lsp.passes.steps.registry import Step, all_steps
from onnx_lsp.targets.catalog import Target
from onnx_lsp.text.syntax.text import Span

EDIT = "onnx-lsp.edit"


def workspace_edit(view: View, step: Step, argument: Any = None) -> lsp.WorkspaceEdit:
    require_readable(view.snapshot, None)
    edit = editor_of(view.snapshot)
    step.run(edit, argument)
    if not edit.finish():
        raise OnnxLspError("there is nothing to change")
    settings = settings_to_keep_the_reference(view.snapshot, edit.model, keeps_results=step.moves_text)
    return view.workspace_edit(with_directives(edit.model, settings).source.edits_since(view.snapshot.source))


def can_be_proved(view: View) -> bool:
    """Says whether the text is a whole model, and not some nodes or a string in another language."""
    return view.snapshot.tree.kind == "model" and not isinstance(view.snapshot.source, EmbeddedSource)


def step_command(
    view: View, title: str, name: str, value: Any = None, scope: str | None = None, **options: Any
) -> lsp.Command:
    value = value.spelt if isinstance(value, Target) else value
    argument = {"uri": view.uri, "step": name, "value": value, "scope": scope, **options}
    return lsp.Command(title, EDIT, arguments=[{key: each for key, each in argument.items() if each is not None}])


def names_of(nodes: Sequence[NodeHandle]) -> list[str]:
    return [next(filter(None, node.syntax.outputs), node.syntax.label or "") for node in nodes]


def providers() -> Iterator[tuple[tuple[str, ...], Provider]]:
    return (((each.kind,), partial(_actions, each)) for each in all_steps().values())


def _actions(step: Step, view: View, selection: Span) -> Iterator[Action]:
    if not view.snapshot.tree.graphs or view.snapshot.tree.has_errors:
        return
    for title, argument, is_incidental in step.offers(view.snapshot.model, selection):
        if title.endswith("…") and not can_be_proved(view):  # only the command can ask for the rest
            continue
        if view.is_own_text and (step.moves_text or not can_be_proved(view)):
            yield Action(title, step.kind, partial(workspace_edit, view, step, argument), is_incidental=is_incidental)
        elif step.takes == list[NodeHandle]:
            command = step_command(view, title, step.name, names_of(argument), scope_of(argument[0].site))
            yield Action(title, step.kind, command=command)
        else:
            yield Action(title, step.kind, command=step_command(view, title, step.name, argument))
    for block in blocks_at(view, selection) if step.on_a_block and can_be_proved(view) else ():
        yield block_action(view, step, block)


def block_action(view: View, step: Step, block: NamedNodes) -> Action:
    title = step.on_a_block.format(block.title)
    return Action(title, step.kind, command=step_command(view, title, step.name, block.names, block.scope))
