"""Gives values and dimensions other names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor, Stage
from onnx_lsp.graph.model.dimension_mentions import (
    Mention,
    is_expression,
    meanings_in,
    names_in_dimension,
    names_in_directive,
    written,
)
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.interface import names_of
from onnx_lsp.graph.model.names import value_names
from onnx_lsp.graph.shapes.declared import place_name
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.passes.steps.surgery.places import main_of, value_at
from onnx_lsp.text.syntax.directives import directives
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES
from onnx_lsp.text.syntax.spelling import did_you_mean
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell


def dimension_spans(model: Model) -> Iterator[Mention]:
    """Yields each dimension's name wherever the main graph or a directive has it."""
    main = model.top_level[0]
    meanings = meanings_in(model.inference, main)
    for site in main.walk():
        for _, _, size, span in (each for role in DECLARATION_ROLES for each in site.written_sizes(role)):
            for name, inner, notation in (
                names_in_dimension(span.of(model.source.text), meanings) if isinstance(size, str) else ()
            ):
                yield Mention(name, inner.shifted(span.start), notation)
    for directive in directives(model.tree):
        yield from names_in_directive(directive, meanings)


def _offers(model: Model, selection: Span) -> Iterator[Offer]:
    if value := value_at(model, selection):
        yield Offer(f"Rename `{value.name}`…", {value.name: None})
    elif model.main and model.main.graph.inputs.index_at(selection.start - model.main.origin) is not None:
        here = (name for name, span, _ in dimension_spans(model) if span.touches(selection.start))
        yield from (Offer(f"Rename the dimension `{name}`…", {name: None}) for name in here)


def _choices(model: Model) -> Iterator[Choice]:
    graph = model.top_level[0].graph
    for kind, names in (
        ("input", graph.inputs.by_name),
        ("output", graph.outputs.by_name),
        ("dimension", dict.fromkeys(name for name, *_ in dimension_spans(model))),
        ("weight", [each.name for each in graph.values if each.tensor and each.name not in graph.inputs.by_name]),
        ("value", [name for name in graph.producers if name and name not in graph.outputs.by_name]),
    ):
        yield from (Choice(name, kind) for name in names)


@step(
    "rename",
    "Rename inputs, outputs, values or dimensions",
    kind="refactor.rewrite.rename",
    offers=_offers,
    choices=_choices,
    words="OLD=NEW...",
    question="The new name of {}",
)
def rename(edit: Editor, names: dict[str, object]) -> None:
    """All change at once, so that two can swap."""
    before, main = edit.model, main_of(edit.model)
    if not all(isinstance(new, str) and new.strip() and len(new.splitlines()) == 1 for new in names.values()):
        raise OnnxLspError("a name must be one line that is not blank")
    wanted = {old: str(new) for old, new in names.items() if old != new}
    values, dimensions = value_names(main), {name for name, *_ in dimension_spans(before)}
    axes = {
        place_name(main.graph.inputs[at].name, axis): span
        for at, axis, size, span in main.written_sizes("inputs")
        if not isinstance(size, int) or size < 0
    }
    if unknown := next((old for old in names if old not in {*values, *dimensions, *axes}), None):
        raise OnnxLspError(
            f"the model has no value or dimension `{unknown}`{did_you_mean(unknown, values | dimensions)}"
        )
    of_values = _among(wanted, values, values | before.carried_uses.taken_names, "a value")
    of_dimensions = _among(
        {old: new for old, new in wanted.items() if old not in values}, dimensions, dimensions, "a dimension"
    )
    of_axes = {axes[old]: new for old, new in wanted.items() if old not in values | dimensions}
    for new in (*of_dimensions.values(), *of_axes.values()):
        if new == "?" or new.isdecimal() or is_expression(new, meanings_in(before.inference, main)):
            raise OnnxLspError(f"`{new}` would be read as a size, and not as a name")
    rename_values(edit, of_values)
    rename_dimensions(edit, of_dimensions, but=of_axes)
    for span, new in of_axes.items():
        edit.replace_token(span, spell(new))
    edit.notes += [f"`{old}` names a dimension too, which keeps that name" for old in of_values if old in dimensions]
    # The usual proof pairs inputs and outputs by their names first, which a swap would mislead.
    inputs, outputs = (names_of(main.graph, role) for role in ("input", "output"))
    if any(new in (*inputs, *outputs) for new in of_values.values()):
        edit.recipe = [
            Stage(before, *({name: of_values.get(name, name) for name in each} for each in (inputs, outputs)))
        ]


def _among(wanted: Mapping[str, str], present: set[str], taken: set[str], what: str) -> dict[str, str]:
    """Returns the renamings of one kind of name. Refuses any that would make two of that kind one."""
    own = {old: new for old, new in wanted.items() if old in present}
    for new, count in Counter(own.values()).items():
        if count > 1 or (new in taken and new not in own):
            raise OnnxLspError(f"`{new}` would be the name of two things, since {what} has it already")
    return own


def rename_values(edit: Editor, names: Mapping[str, str]) -> None:
    """Two branches may each have a value of one name, and then both get the new one."""
    graphs = edit.main.graphs() if names else ()
    for value in {value for graph in graphs for value in graph.by_first_name.values() if value.first_name in names}:
        value.name = names[value.name]


def rename_dimensions(edit: Editor, names: Mapping[str, str], but: Mapping[Span, str] | None = None) -> None:
    for name, span, notation in dimension_spans(edit.model) if names else ():
        if name in names and span not in (but or ()):
            edit.replace_token(span, written(names[name], notation))
