"""Works out what feeds what between a model and a part, and whether their types and sizes fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing import types
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model, ValueHandle
from onnx_lsp.graph.model.interface import defaults_of, names_of
from onnx_lsp.graph.model.names import Names, value_names
from onnx_lsp.graph.shapes.declared import is_placeholder
from onnx_lsp.graph.shapes.dim_text import to_declared
from onnx_lsp.graph.shapes.expressions import Dim, Symbol, lone_atom
from onnx_lsp.graph.shapes.places import unnamed_places
from onnx_lsp.passes.steps.dimensions import fix_dimensions
from onnx_lsp.passes.steps.registry import Part
from onnx_lsp.passes.steps.surgery.names import dimension_spans, rename_dimensions
from onnx_lsp.passes.steps.surgery.parts import as_a_model
from onnx_lsp.passes.steps.surgery.places import open_inputs
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.spelling import did_you_mean, first_few
from onnx_lsp.text.syntax.text import Edit
from onnx_lsp.text.syntax.tokens import spell
from onnx_lsp.text.syntax.tree import Graph


class Links(NamedTuple):
    """Each table has the model's name for one of the part's."""

    fed: Mapping[str, str]  # these leave the interface
    shared: Mapping[str, str]  # the part's inputs that read an input of the model


def linked(edit: Editor, part: Part, *, is_before: bool) -> tuple[Model, Links]:
    """Returns the part as a whole model, and how it meets the editor's."""
    main, is_bare = edit.model.top_level[0], part.model.tree.kind == "nodes" and bool(part.model.tree.graphs)
    ends = _needed_inputs(main.graph) if is_before else names_of(main.graph, "output")
    part, fed = _with_own_names(part, ends, is_before=is_before) if is_bare else (part, {})
    given = as_a_model(edit, part, _types_of_free_names(edit.model, part, fed, is_before=is_before) if is_bare else {})
    theirs, inputs = given.top_level[0].graph, names_of(main.graph, "input")
    their_ends = names_of(theirs, "output") if is_before else _needed_inputs(theirs)
    fed |= {each: each for each in their_ends if each in (inputs if is_before else ends)}
    if not is_before:
        unknown = [each for each in their_ends if each not in inputs]
        # A whole model with one input may well call it as this one calls its own. Bare nodes mean what they say.
        their_ends = unknown if unknown or is_bare else their_ends
    if not fed and (their_ends or is_before or not is_bare):
        fed = _lone_link(edit.model, ends, their_ends, part.name, is_before=is_before)
        for own, other in fed.items():
            giver, taker = (f"`{own}` of {part.name}", f"`{other}`")[:: 1 if is_before else -1]
            edit.notes.append(f"{giver} feeds {taker}")
    gone = set(fed.values()) if is_before else set(fed)
    return given, Links(fed, {each: each for each in open_inputs(given) if each in inputs and each not in gone})


def _needed_inputs(graph: Graph) -> list[str]:
    defaults = defaults_of(graph)
    return [name for name in names_of(graph, "input") if name not in defaults]


def _lone_link(model: Model, ours: list[str], theirs: list[str], name: str, *, is_before: bool) -> dict[str, str]:
    if len(ours) != 1 or len(theirs) != 1:
        here, there = (first_few(each) if each else "nothing" for each in (ours, theirs))
        roles = ("inputs", "outputs") if is_before else ("outputs", "inputs")
        ends = f"the {roles[0]} of the model are {here}, and the {roles[1]} of {name} are {there}"
        raise OnnxLspError(f"no name says what feeds what: {ends}; `--rename` gives them one name")
    if not is_before and theirs[0] in _inner_names(model):
        raise OnnxLspError(
            f"`{theirs[0]}` of {name} is also an inner value of the model; "
            f"`--add-outputs` makes it feed that input, and `--rename` lets `{ours[0]}` feed it"
        )
    return {theirs[0]: ours[0]}


def _inner_names(model: Model) -> set[str]:
    main = model.top_level[0]
    return value_names(main).difference(main.graph.inputs.by_name, main.graph.outputs.by_name)


def _with_own_names(part: Part, ends: list[str], *, is_before: bool) -> tuple[Part, dict[str, str]]:
    """In `y = Softmax (y)`, one name stands for two values. The one that leaves the interface gets a new name."""
    site = part.model.top_level[0]
    graph, names = site.graph, Names({*value_names(site), *ends})
    twice = [name for name in ends if name in graph.producers and name in graph.captures]
    new = {name: names.fresh(f"{name}_between") for name in twice}

    def edits() -> Iterator[Edit]:
        for at, node in enumerate(graph.nodes):
            layout, start = layout_of(node), site.node_start(at)
            for name, span in zip(node.outputs, layout.outputs, strict=False):
                yield from [Edit(span.shifted(start), spell(new[name]))] if name in new and is_before else ()
            for name, span in zip(node.inputs, layout.inputs, strict=False):
                if name in new and (at > graph.producers[name]) == is_before:
                    yield Edit(span.shifted(start), spell(new[name]))

    changed = part._replace(model=part.model.edited(list(edits()))) if new else part
    return changed, {own: name for name, own in new.items()}


def _types_of_free_names(model: Model, part: Part, fed: Mapping[str, str], *, is_before: bool) -> dict[str, str]:
    """A free name of bare nodes has the type of the model's value of that name, or else of what is fed."""
    main, graph = model.top_level[0], part.model.tree.graphs[0]
    free = {name: fed.get(name, name) for name in graph.captures if name not in graph.producers}
    visible = names_of(main.graph, "input") + ([] if is_before else names_of(main.graph, "output"))
    ends = _needed_inputs(main.graph) if is_before else names_of(main.graph, "output")
    ends = [name for name in ends if is_before and name in graph.producers] or ends
    unknown, inner = [name for name in free.values() if name not in visible], _inner_names(model)
    is_ambiguous = len(unknown) > 1 or len(ends) != 1 or (not is_before and ends[0] in free.values())
    if stray := next((name for name in reversed(unknown) if name in inner or is_ambiguous), None):
        hint = "write a graph that declares it" if is_before else "`--add-outputs` makes an inner value one"
        guess = "" if stray in inner else did_you_mean(stray, visible)
        cause = f"`{stray}`, which is no input{'' if is_before else ' or output'} of the model"
        raise OnnxLspError(f"{part.name} read {cause}{guess or f'; {hint}'}")
    return {own: types.declared_type(model, main, name if name in visible else ends[0]) for own, name in free.items()}


def fit_sizes(model: Model, part: Editor, links: Links, name: str, *, is_before: bool) -> None:
    """Refuses types that do not fit. The part's dimensions get the model's names and sizes, or else new names."""
    main, theirs = model.top_level[0], part.model.top_level[0]
    sizes, names = dict[str, int](), dict[str, str]()
    for own, other in (*links.fed.items(), *links.shared.items()):
        here, there = model.value(main, other), part.model.value(theirs, own)
        is_given = is_before and links.fed.get(own) == other
        sides = (there, here, name, "the model") if is_given else (here, there, "the model", name)
        if (hint := _misfit(*sides[:2], may_fix_sizes=is_given)) is not None:
            raise _refusal(*sides, hint)
        for ours, their_size in zip(here.type.shape or (), there.type.shape or (), strict=False):
            if (symbol := _name_of(their_size)) and isinstance(ours, int):
                if sizes.setdefault(symbol, ours) != ours:
                    raise _refusal(*sides, f"; `{symbol}` cannot be both {sizes[symbol]} and {ours}")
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


def _misfit(given: ValueHandle, taken: ValueHandle, *, may_fix_sizes: bool) -> str | None:
    """Returns the end of the message, which may be empty, or None if the one can feed the other."""
    have, want = given.type, taken.type
    pairs = list(zip(have.shape or (), want.shape or (), strict=False))
    if None not in (have.rank, want.rank) and have.rank != want.rank:
        return ""
    if any(a and b and a != b for a, b in ((have.kind, want.kind), (have.element, want.element))):
        return "; `--retype` changes the model's"
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        return ""
    for size, wanted in () if may_fix_sizes else pairs:
        if isinstance(wanted, int) and not isinstance(size, int):
            atom, places = lone_atom(size), list(unnamed_places(given.site.graph))
            name = _name_of(size) or (atom.name if isinstance(atom, Symbol) and atom.name in places else "")
            return f"; put `--dim {name}={wanted}` first" if name else "; give the part's size a name, or use `--dim`"
    return None


def _refusal(given: ValueHandle, taken: ValueHandle, giver: str, taker: str, hint: str) -> OnnxLspError:
    return OnnxLspError(
        f"`{given.name}` of {giver} is {given.type}, but {taker} takes `{taken.name}` as {taken.type}{hint}"
    )
