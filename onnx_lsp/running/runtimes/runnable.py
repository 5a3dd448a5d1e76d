"""An analysed model, made ready for the worker."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph import traits
from onnx_lsp.graph.model.order import nodes_in_order
from onnx_lsp.graph.shapes import dims
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.graph.shapes.inference import Inference, infer
from onnx_lsp.graph.shapes.old_onnx import later_opset
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.running.numbers.deviations import rtol_of
from onnx_lsp.running.runtimes.inlined import Flat, Inlined
from onnx_lsp.running.runtimes.tasks import STAGE_BYTES, Engine, Form, Outline, Program, Whole, mark_of
from onnx_lsp.running.samples.arrays import is_whole
from onnx_lsp.running.samples.feeding import Feeds, is_mask
from onnx_lsp.text.proto.restoring import Container, restored
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.elements import NOT_IN_NUMPY, dtype_of
from onnx_lsp.text.spec.tensors import bits_of
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.spelling import listed
from onnx_lsp.text.syntax.text import Source
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES, quote
from onnx_lsp.text.syntax.tree import Callee, Graph, Tree

_USUAL_OPSET = 21
_IR_VERSION = 10  # the newest that the oldest onnxruntime loads
_UNKNOWN_COST = STAGE_BYTES // 8
_OPEN_SIZE = 3  # for a size that data decides


def main_graph(tree: Tree, name: str) -> Graph:
    if tree.kind != "model" or tree.main is None:
        raise OnnxLspError(
            f"{name} is {'a function' if tree.kind == 'function' else 'a list of nodes'}; only a graph runs"
        )
    return tree.main


class Runnable(Inlined):
    def __init__(self, source: Source, inference: Inference, engine: Engine, flat: Flat | None = None) -> None:
        super().__init__(source, inference, flat)
        self._variants: dict[tuple[tuple[int, bool], ...], Runnable] = {}
        assert self.inference.main
        self.engine, self.scope, self.weights = engine, self.inference.main, inference.environment.weights
        if engine.runtime == "reference":
            _require_evaluator_for(self.scope)
        # So that a run repeats, and a model draws what its reference does. By where each node starts in the text.
        random = (
            node for node in self.original.nodes(*traits.RANDOM) if traits.draws(node.operator, node.syntax.inputs)
        )
        self.seeds = {node.span.start: float(n) for n, node in enumerate(sorted(random, key=lambda n: n.span), 1)}

    def with_branches(self, conditions: tuple[tuple[int, bool], ...]) -> Runnable:
        """Returns the model with the branch for its condition in place of each of these Ifs, or else itself."""
        if conditions not in self._variants:
            flat = self._with_branches(conditions) if self.graph.header else None
            variant = Runnable(self.original.source, self.original.inference, self.engine, flat) if flat else self
            variant.seeds, self._variants[conditions] = self.seeds, variant
        return self._variants[conditions]

    def take_seeds(self, other: Runnable, aligned: Mapping[str, str]) -> None:
        """Random nodes may stand in another order. `aligned` has our name for each of the other's values."""
        for name, ours in aligned.items():
            if (own := self._start_of(ours)) in self.seeds and (partner := other._start_of(name)) in other.seeds:
                self.seeds[own] = other.seeds[partner]

    def _start_of(self, name: str) -> int:
        return self.origin(self.graph.producers[name]).node.span.start if name in self.graph.producers else -1

    @cached_property
    def whole(self) -> Whole:
        """Returns the model as it ships, but for the seeds."""
        model = self._proto(self.original.tree)
        for start, node in _nodes_of(self.original.tree, model) if self.seeds else ():
            _seed(node, self.seeds.get(start))
        return Whole(self.engine, model.SerializeToString(), self.weights, bool(self.seeds))

    @cached_property
    def _marked(self) -> bytes:
        """Each node is named after its offset, so that a runtime's message leads to it."""
        model = self._proto(self.inference.tree)
        for start, node in _nodes_of(self.inference.tree, model):
            node.name = mark_of(start)
            if self.seeds and (origin := self.origin_at(start)):
                _seed(node, self.seeds.get(origin.node.span.start))
        return model.SerializeToString()

    def _proto(self, tree: Tree) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self._restored if tree is self.original.tree else restored(tree))
        return model

    @cached_property
    def _restored(self) -> onnx.ModelProto:
        model = restored(self.original.tree)
        if self.graph.header is None:
            model.ir_version = _IR_VERSION
            opsets = _fitting_opsets(self.original.tree)
            model.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in opsets.items())
        return model

    @cached_property
    def elements(self) -> dict[str, str]:
        """The element type of each tensor that a node gives, where it is known."""
        return {name: fact.element for name, fact in _results(self.scope) if fact.kind == "tensor" and fact.element}

    def rounded_values(self) -> dict[str, str]:
        """Returns the element type of each value of the main graph that is neither a constant nor a size."""
        scope = self.original.inference.main
        assert scope
        constants = {name for node in self.original.nodes(traits.CONSTANT) for name in node.syntax.outputs}
        computed = ((name, fact) for name, fact in _results(scope) if name not in constants)
        return {name: fact.element for name, fact in computed if fact.kind == "tensor" and not fact.contents}

    def program(self, feeds: Feeds, wanted: Iterable[str] | None = None, kept: Iterable[str] = ()) -> Program:
        """With `wanted`, it runs only the nodes that these and the `kept` values need."""
        scope, nodes, kept = self.scope, self.graph.nodes, set(kept)

        @cache
        def cost(fact: Fact) -> int:
            sizes = [dims.substitute(size, feeds.sizes.get) for size in fact.shape or ()]
            numbers = [size for size in sizes if isinstance(size, int)]
            is_known = fact.shape is not None and len(numbers) == len(sizes)
            return math.prod(numbers) * (bits_of(fact.element) or 64) // 8 if is_known else _UNKNOWN_COST

        weights, reads = scope.declarations.initializers, [node.reads for node in nodes]
        costs = [
            sum(map(cost, outcome.outputs)) + sum(cost(weights[name]) for name in names if name in weights)
            for names, outcome in zip(reads, scope.outcomes, strict=True)
        ]
        # A Loop is what may never end, and the time limit must point at it.
        alone = {index for index, node in enumerate(nodes) if node.operation.bodies}
        order: Sequence[int] = range(len(nodes))
        if wanted is not None:
            order = nodes_in_order(self.graph, [*sorted(kept), *wanted])
        elif scope.has_errors or self.graph.captures:  # it is run by force, and its nodes may be unsorted
            order = nodes_in_order(self.graph)
        whole = self.engine, self._marked, self.weights, bool(self.seeds)
        return Program(*whole, dict(feeds.values), reads, costs, self.halves, order, alone, kept)

    @cached_property
    def _scopes(self) -> list[tuple[Site, Scope]]:
        """The main graph and every body."""
        return [(site, scope) for site in self.site.walk() if (scope := self.inference.scope_of(site))]

    @cached_property
    def halves(self) -> frozenset[str]:
        """The float16 results, also those in bodies."""
        results = (result for _, scope in self._scopes for result in _results(scope))
        return frozenset(name for name, fact in results if (fact.kind, fact.element) == ("tensor", "float16"))

    def outline(self, feeds: Feeds) -> Outline:
        """Returns what the worker needs to try parts of the model alone."""

        @cache
        def form(fact: Fact) -> Form:
            if fact.kind != "tensor":
                return Form()
            sizes = (dims.substitute(size, lambda name: feeds.sizes.get(name, _OPEN_SIZE)) for size in fact.shape or ())
            shape = tuple(max(size, 0) if isinstance(size, int) else _OPEN_SIZE for size in sizes)
            return Form(fact.element, None if fact.shape is None else shape)

        inputs = {given.name: form(self.scope.fact(given.name)) for given in self.graph.inputs}
        masks = frozenset(name for name, (element, _) in inputs.items() if is_mask(name) and is_whole(element))
        whole = self.engine, self._marked, self.weights, bool(self.seeds)
        outline, opsets = (
            Outline(*whole, feeds.values, masks, self.halves, inputs),
            schemas.opsets_of(self.graph.header),
        )
        for site, scope in self._scopes:
            for index, (node, outcome) in enumerate(zip(site.graph.nodes, scope.outcomes, strict=True)):
                start, callee = site.node_start(index), node.operation.callee
                outline.forms[start] = tuple(map(form, outcome.outputs))
                if any(problem.is_error for problem in outcome.problems) or (opsets and callee.domain not in opsets):
                    outline.faulty.add(start)
                for position, body in (outcome.bodies or {}).items():
                    name = node.operation.attributes[position].name
                    outline.body_forms[start, name] = [form(body.fact(given.name)) for given in body.graph.inputs]
                condition = outcome.inputs[0] if callee.name == "If" and outcome.inputs else None
                if condition and condition.contents in ((0,), (1,)):
                    outline.dead_bodies[start] = "else_branch" if condition.contents == (1,) else "then_branch"
        return outline

    def output_tolerances(self) -> list[float | None]:
        """Returns for each output the relative tolerance of the coarsest type in which its floats were computed."""
        rtols = dict[str, float]()
        for node, outcome in zip(self.graph.nodes, self.scope.outcomes, strict=True):
            inner = [fact.element for body in (outcome.bodies or {}).values() for _, fact in _results(body)]
            inherited = max((rtols.get(name, 0.0) for name in node.reads), default=0.0)
            is_exact = node.operation.callee == traits.CONSTANT or node.operation.callee.name in traits.MOVE_ELEMENTS
            for name, fact in zip(node.outputs, outcome.outputs, strict=False):
                if rtol_of([fact.element]):
                    rtols[name] = inherited if is_exact else max(inherited, rtol_of([fact.element, *inner]) or 0.0)
        own = ((each.name, rtol_of([self.scope.fact(each.name).element])) for each in self.graph.outputs)
        return [rtol and max(rtol, rtols.get(name, 0.0)) for name, rtol in own]


def _require_evaluator_for(scope: Scope) -> None:
    """An old one takes the bits of a bfloat16 for a number, and a later version of an operator for the one it has."""
    opsets = schemas.opsets_of(scope.graph.header) or {}
    lacking = [f"opset {opset}" for domain in opsets if (opset := later_opset(domain, opsets))]
    used = {fact.element for outcome in scope.outcomes for fact in (*outcome.inputs, *outcome.outputs) if fact}
    lacking += [f"`{element}`" for element in sorted(used & NOT_IN_NUMPY) if not _is_computed(element)]
    if lacking:
        raise OnnxLspError(f"the reference evaluator of onnx {onnx.__version__} lacks {listed(lacking)}; upgrade onnx")


def _is_computed(element: str) -> bool:
    code = ELEMENT_TYPES[element]
    return code in onnx.helper.get_all_tensor_dtypes() and onnx.helper.tensor_dtype_to_np_dtype(code) == dtype_of(
        element
    )


def _results(scope: Scope) -> Iterator[tuple[str, Fact]]:
    for node, outcome in zip(scope.graph.nodes, scope.outcomes, strict=True):
        yield from ((name, fact) for name, fact in zip(node.outputs, outcome.outputs, strict=False) if name)


def _seed(node: onnx.NodeProto, seed: float | None) -> None:
    if seed is not None and all(attribute.name != "seed" for attribute in node.attribute):
        node.attribute.append(onnx.helper.make_attribute("seed", int(seed) if node.op_type == "Dropout" else seed))


def _nodes_of(tree: Tree, model: onnx.ModelProto) -> Iterator[tuple[int, onnx.NodeProto]]:
    containers: list[Container] = [model.graph, *model.functions]
    for site, container in zip(top_level_sites(tree), containers, strict=True):
        yield from _nodes_in(site, container)


def _nodes_in(site: Site, container: Container) -> Iterable[tuple[int, onnx.NodeProto]]:
    for index, (node, proto) in enumerate(zip(site.graph.nodes, container.node, strict=True)):
        yield site.node_start(index), proto
        for position in node.operation.bodies:
            yield from _nodes_in(site.body(index, position), proto.attribute[position].g)


def _fitting_opsets(tree: Tree) -> dict[str, int]:
    """For a graph with no header."""
    assert tree.main
    domains = {callee.domain for callee in tree.main.mentions if isinstance(callee, Callee)}
    opsets = {domain: schemas.newest_opset(domain) or 1 for domain in sorted(domains)}
    newer = range(_USUAL_OPSET, (schemas.newest_opset("") or 0) + 1)
    for version in (*newer, *range(_USUAL_OPSET - 1, 0, -1)):
        imports = ", ".join(f"{quote(domain)} : {number}" for domain, number in (opsets | {"": version}).items())
        scope = infer(
            parse(f"<ir_version: {_IR_VERSION}, opset_import: [{imports}]>\n{tree.text.lstrip(chr(0xFEFF))}")
        ).main
        if scope and not scope.has_errors:
            return opsets | {"": version}
    raise OnnxLspError("no one opset has all of these nodes; give the graph a header")
