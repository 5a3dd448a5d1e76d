"""Joins another model, or a few nodes, before a model or after it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor, Stage
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Value
from onnx_lsp.graph.live.importing import take_in
from onnx_lsp.graph.model.handles import Model, ValueHandle, ir_version
from onnx_lsp.graph.model.interface import defaults_of, names_of
from onnx_lsp.graph.model.ir_versions import least_ir_version
from onnx_lsp.graph.model.names import Names, value_names
from onnx_lsp.graph.shapes.declared import is_placeholder
from onnx_lsp.graph.shapes.dim_text import to_declared
from onnx_lsp.graph.shapes.expressions import Dim, Symbol, lone_atom
from onnx_lsp.graph.text_edits.listings import items_of
from onnx_lsp.graph.text_edits.pieces import Piece
from onnx_lsp.graph.text_edits.text_editor import TextEditor
from onnx_lsp.passes.steps.dimensions import fix_dimensions
from onnx_lsp.passes.steps.registry import Offer, Part, step
from onnx_lsp.passes.steps.requirements import require_sound
from onnx_lsp.passes.steps.surgery.names import dimension_spans, rename_dimensions, rename_values
from onnx_lsp.passes.steps.surgery.parts import as_a_model, take_functions, with_common_opsets
from onnx_lsp.passes.steps.surgery.places import as_it_is, main_of, value_at
from onnx_lsp.passes.steps.weight_inputs import raise_ir_version
from onnx_lsp.text.syntax.sites import DeclarationRole
from onnx_lsp.text.syntax.spelling import did_you_mean, first_few
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell
from onnx_lsp.text.syntax.tree import Callee, Graph


class _Links(NamedTuple):
    """Each table has the model's name for one of the part's."""

    fed: Mapping[str, str]  # these leave the interface
    shared: Mapping[str, str]  # the part's inputs that read something else of the model's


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
    main_of(first := edit.model)
    require_sound(first)
    given = as_a_model(edit, part, _types_for_bare_nodes(first, part, is_before=is_before))
    links = _links_of(first.top_level[0].graph, given.top_level[0].graph, part.name, is_before=is_before)
    own = with_common_opsets(edit, given, part.name)
    _fit_sizes(edit.model, own, links, part.name, is_before=is_before)
    raise_ir_version(edit, max(least_ir_version(own.model)[0], 4))
    edit.commit()
    renamed = _make_way(edit, own.model.top_level[0].graph, links, part.name, is_before=is_before)
    _Splice(
        edit, own.model, _Links(*({k: renamed.get(v, v) for k, v in each.items()} for each in links)), is_before
    ).make()
    _declare_what_follows(edit, first, given, is_before=is_before)
    edit.verify(f"the model and {part.name} do not fit")
    edit.recipe = _one_after_the_other(first, given, links, is_before=is_before)


def _fed_inputs(graph: Graph) -> list[str]:
    return [name for name in names_of(graph, "input") if name not in defaults_of(graph)]


def _types_for_bare_nodes(model: Model, part: Part, *, is_before: bool) -> dict[str, str]:
    """A free name has the type of the model's value of that name, or else of what is fed."""
    main, graph = model.top_level[0], part.model.tree.graphs[0] if part.model.tree.kind == "nodes" else None
    free = [name for name in graph.captures if name not in graph.producers] if graph else []
    visible = names_of(main.graph, "input") + ([] if is_before else names_of(main.graph, "output"))
    ends = _fed_inputs(main.graph) if is_before else names_of(main.graph, "output")
    ends = [name for name in ends if graph and name in graph.producers and is_before] or ends
    unknown = [name for name in free if name not in visible]
    if unknown and (len(unknown) > 1 or len(ends) > 1 or (not is_before and ends[0] in free)):
        hint = "write a graph that declares it" if is_before else "`--add-outputs` makes an inner value one"
        cause = f"`{unknown[-1]}`, which is no input{'' if is_before else ' or output'} of the model"
        raise OnnxLspError(f"{part.name} read {cause}{did_you_mean(unknown[-1], visible) or f'; {hint}'}")
    return {name: types.declared_type(model, main, name if name in visible else ends[0]) for name in free}


def _links_of(ours: Graph, theirs: Graph, name: str, *, is_before: bool) -> _Links:
    inputs, their_inputs = names_of(ours, "input"), _fed_inputs(theirs)
    own, others = (inputs, names_of(theirs, "output")) if is_before else (names_of(ours, "output"), their_inputs)
    fed = {each: each for each in others if each in own}
    if not fed:
        own, others = (
            (_fed_inputs(ours), others) if is_before else (own, [e for e in others if e not in inputs] or others)
        )
        if len(own) != 1 or len(others) != 1:
            takes, gives = ("takes", "gives") if is_before else ("gives", "takes")
            here, there = (first_few(each) if each else "nothing" for each in (own, others))
            ends = f"the model {takes} {here}, and {name} {gives} {there}"
            raise OnnxLspError(f"no name says what feeds what: {ends}; `--rename` gives them one name")
        fed = {others[0]: own[0]}
    gone = set(fed.values()) if is_before else set(fed)
    return _Links(fed, {each: each for each in their_inputs if each in inputs and each not in gone})


def _fit_sizes(model: Model, part: Editor, links: _Links, name: str, *, is_before: bool) -> None:
    """Refuses types that do not fit. The part's dimensions get the model's names and sizes, or else new names."""
    main, theirs = model.top_level[0], part.model.top_level[0]
    sizes, names = dict[str, int](), dict[str, str]()
    for own, other in (*links.fed.items(), *links.shared.items()):
        here, there = model.value(main, other), part.model.value(theirs, own)
        is_given = is_before and own in links.fed and links.fed[own] == other
        _require_fit(*((there, here, name, "the model") if is_given else (here, there, "the model", name)))
        for ours, their_size in zip(here.type.shape or (), there.type.shape or (), strict=False):
            if (symbol := _name_of(their_size)) and isinstance(ours, int):
                sizes.setdefault(symbol, ours)
            elif symbol and (wanted := _name_of(ours)):
                names.setdefault(symbol, wanted)
    if sizes:
        fix_dimensions(part, sizes)
    taken, present = {each for each, *_ in dimension_spans(model)}, {each for each, *_ in dimension_spans(part.model)}
    fresh = Names(taken | present)
    rename_dimensions(
        part, {each: fresh.fresh(each) for each in sorted(present & taken) if not is_placeholder(each)} | names
    )
    part.commit()


def _name_of(size: Dim) -> str:
    """Returns the name by which an input declares the size, if it is just that."""
    atom, declared = lone_atom(size), to_declared(size)
    is_named = isinstance(atom, Symbol) and atom.kind == "model" and isinstance(declared, str)
    return str(declared) if is_named and not is_placeholder(str(declared)) else ""


def _require_fit(given: ValueHandle, taken: ValueHandle, giver: str, taker: str) -> None:
    have, want = given.type, taken.type
    pairs = list(zip(have.shape or (), want.shape or (), strict=False))
    is_other_type = any(a and b and a != b for a, b in ((have.kind, want.kind), (have.element, want.element)))
    is_other_rank = None not in (have.rank, want.rank) and have.rank != want.rank
    if is_other_type or is_other_rank or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        hint = "; `--retype` changes the model's" if is_other_type and not is_other_rank else ""
    elif free := next((f"{_name_of(a)}={b}" for a, b in pairs if isinstance(b, int) and _name_of(a)), ""):
        if giver != "the model":
            return  # the part's size is then fixed
        hint = f"; put `--dim {free}` first"
    else:
        return
    raise OnnxLspError(f"`{given.name}` of {giver} is {have}, but {taker} takes `{taken.name}` as {want}{hint}")


def _make_way(edit: Editor, theirs: Graph, links: _Links, name: str, *, is_before: bool) -> dict[str, str]:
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

    def __init__(self, edit: Editor, part: Model, links: _Links, is_before: bool) -> None:
        self._edit, self._part, self._links, self._is_before = edit, part, links, is_before
        self._main, self._theirs, self._graph = edit.model.top_level[0], part.top_level[0], edit.main
        graph, names = self._theirs.graph, self._graph.names
        self._linked = {**links.shared, **({} if is_before else links.fed)}
        outputs = {each: links.fed.get(each, each) if is_before else each for each in names_of(graph, "output")}
        self._outputs, weights = outputs, defaults_of(graph)
        is_open = (ir_version(self._theirs) or 4) >= 4  # before that, its initializers are listed as inputs, and fixed
        self._inputs = [e for e in names_of(graph, "input") if e not in self._linked and (is_open or e not in weights)]
        self._names = {each: each for each in self._inputs if each not in weights} | self._linked
        names.taken |= {*self._names.values(), *outputs.values()}
        self._names |= {each: names.fresh(each) for each in sorted(weights)}

    def make(self) -> None:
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
        for index, each in enumerate(theirs.values):
            if each.tensor or (each.name in custom and each.name not in self._outputs):
                edit.declare(self._main, "values", self._piece("values", index, self._names[each.name]))
        for index, each in enumerate(theirs.inputs):
            if each.tensor and each.name not in self._inputs:
                edit.declare(self._main, "values", self._piece("inputs", index, self._names[each.name]))
        inputs = [self._piece("inputs", theirs.inputs.by_name[each], self._names[each]) for each in self._inputs]
        kept = (each for each in self._outputs if not (self._is_before and each in self._links.fed))
        outputs = [self._piece("outputs", theirs.outputs.by_name[each], each) for each in kept]
        self._change_interface("inputs", inputs, is_fed=self._is_before)
        self._change_interface("outputs", outputs, is_fed=not self._is_before)
        edit.commit()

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


def _one_after_the_other(model: Model, part: Model, links: _Links, *, is_before: bool) -> list[Stage]:
    whole, joined = as_it_is(model), as_it_is(part)
    inner = {name: f"{name}\0between" for name in links.fed.values()}  # no value of a model has such a name
    between = {own: inner[other] for own, other in links.fed.items()}
    if is_before:
        return [
            joined._replace(outputs={**joined.outputs, **between}),
            whole._replace(inputs={**whole.inputs, **inner}),
        ]
    return [whole._replace(outputs={**whole.outputs, **inner}), joined._replace(inputs={**joined.inputs, **between})]
