"""Inference of a whole text: the entry to this package."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from onnx_lsp import limits
from onnx_lsp.graph.shapes.declared import Declarations, DimNames, dimension_names
from onnx_lsp.graph.shapes.evaluator import Evaluator
from onnx_lsp.graph.shapes.expressions import Symbol, from_atom
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact
from onnx_lsp.graph.shapes.forward_pass import infer_scope
from onnx_lsp.graph.shapes.functions import Functions
from onnx_lsp.graph.shapes.scope import STALE, Facts, Pace, Scope
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.weights import Weights
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.tree import Graph, Tree

# Each level of bodies or calls takes a dozen frames, which at the limits is more than Python allows by default.
_FRAMES = 1000 + 16 * (limits.NESTING + limits.CALL_DEPTH)


@dataclass(frozen=True)
class Environment:
    """All that inference depends on beside the text."""

    dims: Mapping[str, int] = field(default_factory=dict)
    weights: Weights | None = None
    library: tuple[Graph, ...] = ()  # the functions of the `schemas` files
    # Cautious inference is for rewrites. It takes from the declarations only what a runtime enforces, which is the
    # inputs' ranks and numbers, and gives each free axis of an input a symbol of its own.
    cautious: bool = False
    nonempty: frozenset[Symbol] = frozenset()  # axes of inputs that are known not to be 0, and so count from 1


@dataclass(frozen=True, eq=False)
class Inference:
    tree: Tree
    environment: Environment
    functions: Functions
    evaluator: Evaluator  # of the main graph
    main: Scope | None

    @property
    def complete(self) -> bool:
        return self.main is None or self.main.complete

    def scope_of(self, site: Site) -> Scope | None:
        """A function's scope is that of the function alone. None for a body that no pass has reached yet."""
        if site.parent is None:
            return self.functions.alone(site.graph) if site.is_function else self.main
        outer, (node, attribute) = self.scope_of(site.parent), site.holder
        scope = (outer.outcomes[node].bodies or {}).get(attribute) if outer else None
        return scope if scope and scope.graph is site.graph else None

    def evaluator_of(self, root: Site) -> Evaluator:
        """Returns what infers a further node of the main graph, or of a function alone."""
        return self.functions.evaluator_alone(root.graph) if root.is_function else self.evaluator

    def fact(self, site: Site, name: str) -> Fact:
        scope = self.scope_of(site)
        return scope.fact(name) if scope else ANYTHING


def infer(
    tree: Tree, environment: Environment | None = None, previous: Inference | None = None, pace: Pace | None = None
) -> Inference:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
    environment = environment or Environment()
    graph = tree.main or Graph()
    opsets = schemas.opsets_of(graph.header)
    input_names = DimNames(dimension_names(graph.inputs.items), environment.dims, ignored=environment.cautious)
    names = replace(input_names.for_results, cautious=environment.cautious)
    start, pace = previous.main if previous else None, pace or Pace()
    before = previous and (previous.environment, previous.evaluator.opsets, previous.evaluator.names)
    if previous and before == (environment, opsets, names):
        functions, names = previous.functions, previous.evaluator.names
        declarations = start.declarations if start else Declarations()
    else:
        functions = Functions(environment.library, environment.weights, cautious=environment.cautious)
        declarations = Declarations()
        if start:  # every node may mean something else, so all of them are the edited place
            start, pace = replace(start, marks=bytearray((STALE,)) * len(start.marks)), replace(pace, catch_up=True)
    functions = functions.for_tree(tree)
    evaluator = functions.evaluator(opsets, names, None)
    if tree.main is None:
        return Inference(tree, environment, functions, evaluator, None)

    declarations = declarations.updated(graph, names, environment.weights, input_names)
    version = graph.header and graph.header.get("ir_version")
    is_old = bool(version and isinstance(version.value, int) and version.value < 4)
    inputs = declarations.model_inputs(
        environment.dims, defaults_are_constant=is_old, kind="model" if environment.cautious else "anonymous"
    )
    if counted_from_one := {symbol: from_atom(symbol) + 1 for symbol in environment.nonempty}:
        inputs = {name: fact.substitute(counted_from_one.get) for name, fact in inputs.items()}
    initial: Facts = {**declarations.initializers, **inputs}
    scope = infer_scope(graph, declarations, initial, evaluator, start, pace)
    return Inference(tree, environment, functions, evaluator, scope)


def infer_with(inference: Inference, inputs: Mapping[str, Fact]) -> Scope:
    """Returns the main graph's scope when other facts hold of these inputs, such as the value of a flag."""
    main = inference.main
    assert main
    return infer_scope(main.graph, main.declarations, {**main.initial, **inputs}, inference.evaluator, None, Pace())
