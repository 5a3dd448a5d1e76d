"""The inferred types of a model, as the command line and the Python API give them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from onnx_lsp.api.checking import Diagnostic, diagnostics_of
from onnx_lsp.files.workspace.documents import ModelLike, as_document
from onnx_lsp.files.workspace.host import analyze_document, overrides
from onnx_lsp.graph.shapes import dim_text
from onnx_lsp.graph.shapes import dims as algebra
from onnx_lsp.graph.shapes.conditions import essential
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.places import require_dimensions
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.analysis.snapshot import Snapshot
from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.spelling import did_you_mean


@dataclass(frozen=True)
class ValueType:
    """`type` is the element type of a tensor, the whole type of anything else, or None if it is not known.

    `shape` is None for an unknown rank. A dim is an int, None if unknown, or a Python expression.
    """

    type: str | None
    shape: tuple[int | str | None, ...] | None
    text: str

    def __str__(self) -> str:
        return self.text


def value_type(fact: Fact) -> ValueType:
    type_ = fact.element if fact.kind == "tensor" else str(fact) if fact.kind else None
    return ValueType(type_ or None, None if fact.shape is None else tuple(map(dim_text.to_json, fact.shape)), str(fact))


@dataclass(frozen=True)
class InnerScope:
    """The values of a body, of a function taken alone, or of one call of a function."""

    kind: str  # "body", "function" or "call"
    name: str
    line: int
    values: Mapping[str, ValueType]


class Shapes(Mapping[str, ValueType]):
    """The type of each value of the main graph, by name."""

    def __init__(self, snapshot: Snapshot, diagnostics: list[Diagnostic]) -> None:
        self._snapshot = snapshot
        tops = [(site, snapshot.inference.scope_of(site)) for site in top_level_sites(snapshot.tree)]
        self._tops = [(site, scope) for site, scope in tops if scope]
        self._facts = _own_facts(self._tops[0][1]) if self._tops else {}
        self.diagnostics = diagnostics

    def __getitem__(self, name: str) -> ValueType:
        return value_type(self._fact(name))

    def __contains__(self, name: object) -> bool:
        return name in self._facts

    def __iter__(self) -> Iterator[str]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)

    def _fact(self, name: str) -> Fact:
        if name not in self._facts:
            raise KeyError(f"the graph has no value `{name}`{did_you_mean(name, self._facts)}")
        return self._facts[name]

    def shape(self, name: str) -> tuple[int | str | None, ...] | None:
        return self[name].shape

    def same_shape(self, first: str, second: str) -> bool | None:
        """True if two values have one shape at every size, False if at none, else None."""
        left, right = self._fact(first).shape, self._fact(second).shape
        if first == second:
            return True
        if left is None or right is None:
            return None
        if len(left) != len(right) or any(map(algebra.differ, left, right)):
            return False
        return True if all(map(algebra.same, left, right)) else None

    @property
    def conditions(self) -> list[str]:
        """What the model's dimensions must meet for it to run, as Python expressions."""
        conditions = self._tops[0][1].conditions if self._tops else ()
        return list(dict.fromkeys(str(condition) for condition in essential(conditions) if condition.is_nameable))

    @property
    def scopes(self) -> list[InnerScope]:
        """A call that has the operands and attributes of an earlier one is left out."""
        sites = {site.graph: site for site, _ in self._tops}
        seen: set[Scope] = set()
        found = []

        def add(kind: str, name: str, offset: int, site: Site | None, scope: Scope) -> None:
            if scope in seen:
                return
            seen.add(scope)
            if kind:
                values = {value: value_type(fact) for value, fact in _own_facts(scope).items()}
                found.append(InnerScope(kind, name, self._snapshot.source.line_of(offset) + 1, values))
            for index, outcome in enumerate(scope.outcomes):
                for position, body in (outcome.bodies or {}).items() if site else ():
                    assert site
                    inner = site.body(index, position)
                    add("body", body.graph.name, inner.origin, inner, body)
                if site and (callee := outcome.callee):
                    add("call", str(callee.graph.callee), site.node_start(index), sites.get(callee.graph), callee)

        for number, (site, scope) in enumerate(self._tops):
            add("function" if number else "", str(site.graph.callee), site.name_span.start, site, scope)
        return found

    def to_json(self) -> dict[str, Any]:
        def table(values: Mapping[str, ValueType]) -> dict[str, Any]:
            return {name: {"type": value.type, "shape": value.shape} for name, value in values.items()}

        scopes = [{"kind": s.kind, "name": s.name, "line": s.line, "values": table(s.values)} for s in self.scopes]
        return {"values": table(self), "conditions": self.conditions, "scopes": scopes}


def _own_facts(scope: Scope) -> dict[str, Fact]:
    graph = scope.graph
    names = (
        *graph.inputs.by_name,
        *scope.declarations.initializers,
        *(n for node in graph.nodes for n in node.outputs),
    )
    return {name: fact for name in names if (fact := scope.facts.get(name))}


def infer_shapes(model: ModelLike, *, dims: Mapping[str, int] | None = None, trust: bool = False) -> Shapes:
    """The type of every value. `dims` binds dimension names to sizes; a name that the model lacks is an error.

    A model with faults still gets what can be known; they are in the result's `diagnostics`.
    `trust` is as for `check`.
    """
    document = as_document(model)
    snapshot = analyze_document(document, overrides({"dims": dims, "trust": trust}, "the call"))
    require_dimensions(dims, snapshot.tree.main)
    return Shapes(snapshot, diagnostics_of(snapshot, document))
