"""Joins another model, or a few nodes, before a model or after it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor, Stage
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Value
from onnx_lsp.graph.live.importing import take_in
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.interface import defaults_of, names_of
from onnx_lsp.graph.model.ir_versions import least_ir_version
from onnx_lsp.graph.model.names import Names, value_names
from onnx_lsp.graph.text_edits.listings import items_of
from onnx_lsp.graph.text_edits.pieces import Piece
from onnx_lsp.graph.text_edits.text_editor import TextEditor
from onnx_lsp.passes.steps.registry import Offer, Part, step
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.passes.steps.surgery.links import Links, fit_sizes, linked
from onnx_lsp.passes.steps.surgery.names import rename_values
from onnx_lsp.passes.steps.surgery.parts import (
    import_standard_operators,
    take_comments,
    take_functions,
    with_common_opsets,
)
from onnx_lsp.passes.steps.surgery.places import as_it_is, open_inputs, value_at
from onnx_lsp.passes.steps.weight_inputs import raise_ir_version
from onnx_lsp.text.syntax.sites import DeclarationRole
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell
from onnx_lsp.text.syntax.tree import Callee, Graph


def _offers(title: str, role: str, model: Model, selection: Span) -> Iterator[Offer]:
    value = value_at(model, selection)
    if value and value.site == model.main and (value.is_graph_input if role == "input" else value.is_graph_output):
        yield Offer(title)


@step(
    "prepend",
    "Join a model or nodes before this one",
    kind="refactor.rewrite.join",
    offers=lambda model, selection: _offers("Join a model or nodes before the inputs…", "input", model, selection),
)
def prepend(edit: Editor, part: Part) -> None:
    _join(edit, part, is_before=True)


@step(
    "append",
    "Join a model or nodes after this one",
    kind="refactor.rewrite.join",
    offers=lambda model, selection: _offers("Join a model or nodes after the outputs…", "output", model, selection),
)
def append(edit: Editor, part: Part) -> None:
    _join(edit, part, is_before=False)


def _join(edit: Editor, part: Part, *, is_before: bool) -> None:
    import_standard_operators(edit, part.model)
    require_sound(first := edit.model)
    given, links = linked(edit, part, is_before=is_before)
    own = with_common_opsets(edit, given, part.name)
    fit_sizes(edit.model, own, links, part.name, is_before=is_before)
    raise_ir_version(edit, max(least_ir_version(own.model)[0], 4))
    edit.commit()
    renamed = _make_way(edit, own.model.top_level[0].graph, links, part.name, is_before=is_before)
    made_way = Links(*({name: renamed.get(other, other) for name, other in each.items()} for each in links))
    inputs = _Splice(edit, own.model, made_way, is_before).make()
    _declare_what_follows(edit, first, given, is_before=is_before)
    edit.verify(f"the model and {part.name} do not fit")
    joined = as_it_is(given)._replace(inputs={**inputs, **links.shared})
    edit.recipe = _one_after_the_other(as_it_is(first), joined, links, is_before=is_before)


def _make_way(edit: Editor, theirs: Graph, links: Links, name: str, *, is_before: bool) -> dict[str, str]:
    """Renames the model's inner values that have the names of the part's new inputs and outputs, and commits."""
    main = edit.model.top_level[0]
    inputs = [
        each for each in names_of(theirs, "input") if each not in links.shared and (is_before or each not in links.fed)
    ]
    outputs = [each for each in names_of(theirs, "output") if not (is_before and each in links.fed)]
    staying = {
        each
        for role in ("input", "output")
        for each in names_of(main.graph, role)
        if each not in links.fed.values() or (role == "input") != is_before
    }
    wanted = [each for each in (*inputs, *outputs) if each not in defaults_of(theirs) or each in outputs]
    if clash := next((each for each in wanted if each in staying), None):
        raise OnnxLspError(
            f"both the model and {name} would have `{clash}` in the interface; `--rename` changes the model's"
        )
    taken = value_names(main)
    fresh = Names({*taken, *wanted})
    renamed = {each: fresh.fresh(f"{each}_inner") for each in wanted if each in taken}
    rename_values(edit, renamed)
    edit.commit()
    return renamed


class _Splice:
    """Copies the part's nodes and declarations into the model, and changes the interface."""

    def __init__(self, edit: Editor, part: Model, links: Links, is_before: bool) -> None:
        self._edit, self._part, self._links, self._is_before = edit, part, links, is_before
        self._main, self._theirs, self._graph = edit.model.top_level[0], part.top_level[0], edit.main
        graph, names = self._theirs.graph, self._graph.names
        self._linked = {**links.shared, **({} if is_before else links.fed)}
        outputs = {each: links.fed.get(each, each) if is_before else each for each in names_of(graph, "output")}
        self._outputs, weights = outputs, defaults_of(graph)
        self._inputs = [each for each in open_inputs(part) if each not in self._linked]
        self._names = {each: each for each in self._inputs if each not in weights} | self._linked
        names.taken |= {*self._names.values(), *outputs.values()}
        self._names |= {each: names.fresh(each) for each in sorted(weights - self._linked.keys())}

    def make(self) -> dict[str, str]:
        """Returns the names that the part's own inputs now have."""
        edit, graph, theirs = self._edit, self._graph, self._theirs.graph
        builder = Builder(graph, graph.end.next if self._is_before else None)
        bound = {name: graph.find(new) or Value(new, graph, "free") for name, new in self._names.items()}

        def name_for(value: Value) -> str:
            is_output = value.graph.holder is None and value.name in self._outputs
            self._names[value.name] = self._outputs[value.name] if is_output else graph.names.fresh(value.name)
            return self._names[value.name]

        custom = {
            name for node in self._part.nodes_of(self._theirs) if not node.is_known for name in node.syntax.outputs
        }
        take_in(builder, self._part, self._theirs, bound, name_for=name_for)
        for name in (name for name in self._outputs if name in bound):  # it hands on an input or a weight
            builder.node(Callee("", "Identity"), [bound[name]], [Value(self._outputs[name], graph)])
        take_functions(edit, self._part)
        declared = items_of(self._part.source, self._theirs, "values")
        for index, each in enumerate(theirs.values):
            is_inner = each.name in self._names and each.name not in (*self._outputs, *self._linked)
            is_needed = is_inner and (each.name in custom or not declared.is_bare(index))
            if is_needed or (each.tensor and each.name not in self._linked):
                edit.declare(self._main, "values", self._piece("values", index, self._names[each.name]))
        for index, each in enumerate(theirs.inputs):
            if each.tensor and each.name not in (*self._inputs, *self._linked):
                edit.declare(self._main, "values", self._piece("inputs", index, self._names[each.name]))
        inputs = [self._piece("inputs", theirs.inputs.by_name[each], self._names[each]) for each in self._inputs]
        kept = (each for each in self._outputs if not (self._is_before and each in self._links.fed))
        outputs = [self._piece("outputs", theirs.outputs.by_name[each], each) for each in kept]
        self._change_interface("inputs", inputs, is_fed=self._is_before)
        self._change_interface("outputs", outputs, is_fed=not self._is_before)
        edit.commit()
        take_comments(edit, self._part, self._names, is_before=self._is_before)
        return {each: self._names[each] for each in self._inputs}

    def _piece(self, role: DeclarationRole, index: int, name: str) -> Piece:
        """Returns one of the part's declarations, with its comments, under another name."""
        copy = TextEditor(self._part.source, self._edit.text.style)
        copy.replace(self._theirs.declared_name_span(role, index), spell(name))
        return copy.take(items_of(self._part.source, self._theirs, role), index)

    def _change_interface(self, role: DeclarationRole, pieces: Sequence[Piece], *, is_fed: bool) -> None:
        """The new ones stand where the first that is fed stood, or else at the end."""
        edit, main, fed = self._edit, self._main, set(self._links.fed.values()) if is_fed else set()
        gone = [at for at, each in enumerate(main.declarations(role)) if each.name in fed]
        edit.declare(main, role, *pieces, after=min(gone, default=None))
        for index in gone:
            edit.undeclare(main, role, index)
        for index, each in enumerate(main.graph.values if role == "inputs" else ()):
            if each.name in fed and each.tensor:  # the default of an input that is now computed
                edit.undeclare(main, "values", index)


def _declare_what_follows(edit: Editor, first: Model, part: Model, *, is_before: bool) -> None:
    """Gives the inferred types to the declarations that the join may have made stale."""
    now = edit.model
    if is_before and first.inference.evaluator.names.on_inputs - now.inference.evaluator.names.on_inputs:
        types.refresh(edit)
    else:
        own = part.top_level[0].graph.outputs.by_name
        main = now.top_level[0]
        types.retype(edit, ((main, "outputs", at) for at, each in enumerate(main.graph.outputs) if each.name in own))


def _one_after_the_other(whole: Stage, joined: Stage, links: Links, *, is_before: bool) -> list[Stage]:
    inner = {name: f"{name}\0between" for name in links.fed.values()}  # no value of a model has such a name
    between = {own: inner[other] for own, other in links.fed.items()}
    if is_before:
        return [
            joined._replace(outputs={**joined.outputs, **between}),
            whole._replace(inputs={**whole.inputs, **inner}),
        ]
    return [whole._replace(outputs={**whole.outputs, **inner}), joined._replace(inputs={**joined.inputs, **between})]
