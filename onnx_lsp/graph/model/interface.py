"""What a caller sees of a model: how its inputs and outputs pair with another's, and what differs."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from onnx_lsp.graph.model.handles import Model, ir_version
from onnx_lsp.graph.shapes.declared import DimNames, dimension_names, fact_of_type
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.text.syntax.tree import Graph

Role = Literal["input", "output"]
ChangeKind = Literal["renamed", "reordered", "type", "shape", "missing", "extra"]


@dataclass(frozen=True)
class InterfaceChange:
    """A name is None on the side that lacks the input or output."""

    kind: ChangeKind
    role: Role
    name: str | None
    reference_name: str | None
    message: str

    @property
    def is_breaking(self) -> bool:
        """Whether a caller needs more than other names or another order."""
        return self.kind in ("type", "missing") or (self.kind, self.role) == ("extra", "input")


def pair_names(ours: Sequence[str], theirs: Sequence[str], optional: Collection[str] = ()) -> dict[int, int]:
    """For each of our positions that has a partner, the partner's. `optional` names pair only with their namesakes."""
    places: dict[str, deque[int]] = defaultdict(deque)
    for index, name in enumerate(theirs):
        places[name].append(index)
    pairs = {index: places[name].popleft() for index, name in enumerate(ours) if places[name]}
    taken = set(pairs.values())
    mine = (index for index, name in enumerate(ours) if index not in pairs and name not in optional)
    other = (index for index, name in enumerate(theirs) if index not in taken and name not in optional)
    return dict(sorted([*pairs.items(), *zip(mine, other, strict=False)]))


def defaults_of(graph: Graph) -> set[str]:
    """The names that a caller need not feed."""
    return {value.name for value in (*graph.inputs, *graph.values) if value.tensor}


def pairs_of(ours: Graph, theirs: Graph, role: Role) -> dict[int, int]:
    if role == "output":
        return pair_names(names_of(ours, role), names_of(theirs, role))
    optional = (defaults_of(ours) & ours.inputs.by_name.keys()) | (defaults_of(theirs) & theirs.inputs.by_name.keys())
    return pair_names(names_of(ours, role), names_of(theirs, role), optional)


def names_of(graph: Graph, role: Role) -> list[str]:
    return [each.name for each in (graph.inputs if role == "input" else graph.outputs)]


def interface_changes(ours: Graph, theirs: Graph) -> list[InterfaceChange]:
    return [*_changes(ours, theirs, "input"), *_changes(ours, theirs, "output")]


def _changes(ours: Graph, theirs: Graph, role: Role) -> Iterator[InterfaceChange]:
    names, their_names, pairs = names_of(ours, role), names_of(theirs, role), pairs_of(ours, theirs, role)
    facts, their_facts = _declared(ours, role), _declared(theirs, role)
    optional, their_optional = (defaults_of(graph) if role == "input" else set() for graph in (ours, theirs))
    for index, name in enumerate(names):
        if index not in pairs:
            if name not in optional:
                yield InterfaceChange("extra", role, name, None, f"the reference has no {role} `{name}`")
            continue
        other, fact, their_fact = their_names[pairs[index]], facts[index], their_facts[pairs[index]]
        if name != other:
            yield InterfaceChange("renamed", role, name, other, f"the {role} `{other}` is now named `{name}`")
        if kind := _type_change(fact, their_fact):
            message = f"the {role} `{name}` is {fact}, but {their_fact} in the reference"
            yield InterfaceChange(kind, role, name, other, message)
    taken = set(pairs.values())
    for index, other in enumerate(their_names):
        if index not in taken and other not in their_optional:
            yield InterfaceChange("missing", role, None, other, f"the model lacks the reference's {role} `{other}`")
    # Runtimes do not count inputs with a default, so neither do we.
    places = _places(names, optional)
    their_places = _places(their_names, their_optional)
    for index, partner in pairs.items():
        if index in places and partner in their_places and (place := places[index]) != their_places[partner]:
            message = f"`{names[index]}` is {role} {place}, but {role} {their_places[partner]} in the reference"
            yield InterfaceChange("reordered", role, names[index], their_names[partner], message)
            return


def _places(names: list[str], optional: set[str]) -> dict[int, int]:
    return {index: place for place, index in enumerate((i for i, n in enumerate(names) if n not in optional), 1)}


def _declared(graph: Graph, role: Role) -> list[Fact]:
    dimensions = DimNames(dimension_names([*graph.inputs, *graph.outputs]), {})
    return [fact_of_type(each.type, dimensions) for each in (graph.inputs if role == "input" else graph.outputs)]


def _type_change(ours: Fact, theirs: Fact) -> ChangeKind | None:
    if not (ours.kind and theirs.kind):
        return None
    if ours.kind != theirs.kind or (ours.element and theirs.element and ours.element != theirs.element):
        return "type"
    if ours.inner and theirs.inner:
        return _type_change(ours.inner, theirs.inner)
    if ours.shape is None or theirs.shape is None:
        return None
    fixed, their_fixed = ([size if isinstance(size, int) else None for size in f.shape or ()] for f in (ours, theirs))
    return "shape" if fixed != their_fixed else None


def weights_among_inputs(model: Model) -> list[int]:
    """The inputs that have an initializer. Single numbers are taken for options, unless no initializer is spared."""
    if (main := model.main) is None or (ir_version(main) or 4) < 4:  # before 4, all must be listed and stay constant
        return []
    graph = main.graph
    weights = {each.name: each.tensor for each in (*graph.inputs, *graph.values) if each.tensor}
    listed = [at for at, given in enumerate(graph.inputs) if given.name in weights]
    large = [at for at in listed if set(weights[graph.inputs[at].name].type.dims or ()) - {1}]
    return listed if large and len(listed) == len(weights) else large
