"""An analysed model, made ready for the worker."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence

import onnx

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.model.order import nodes_in_order
from onnx_lsp.proto.restoring import Container, restored
from onnx_lsp.runtime.feeding import Feeds
from onnx_lsp.runtime.jobs import STAGE_BYTES, Program
from onnx_lsp.shapes import dims
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.shapes.inference import Inference, infer
from onnx_lsp.spec import schemas, traits
from onnx_lsp.spec.tensors import bits_of
from onnx_lsp.syntax.parser import parse
from onnx_lsp.syntax.sites import Site, top_level_sites
from onnx_lsp.syntax.tokens import quote
from onnx_lsp.syntax.tree import Callee, Graph, Tree

_USUAL_OPSET = 21
_IR_VERSION = 11
_UNKNOWN_COST = STAGE_BYTES // 8
_MARK = re.compile(r"@([0-9]+)@")


def main_graph(tree: Tree, name: str) -> Graph:
    if tree.kind != "model" or tree.main is None:
        raise OnnxLspError(
            f"{name} is {'a function' if tree.kind == 'function' else 'a list of nodes'}; only a graph runs"
        )
    return tree.main


def program_of(inference: Inference, feeds: Feeds, order: Sequence[int] | None = None) -> Program:
    tree, scope = inference.tree, inference.main
    assert scope
    model, nodes = restored(tree), scope.graph.nodes
    if scope.graph.header is None:
        model.ir_version = _IR_VERSION
        model.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in _fitting_opsets(tree).items())
    draws = 0
    containers: list[Container] = [model.graph, *model.functions]
    for site, container in zip(top_level_sites(tree), containers, strict=True):
        for start, node in _nodes_in(site, container):
            node.name = f"@{start}@"
            if _needs_a_seed(node):
                draws += 1  # so that a run repeats, and a model draws what its reference does
                node.attribute.append(onnx.helper.make_attribute("seed", float(draws)))
    known: dict[Fact, int] = {}

    def cost(fact: Fact) -> int:
        if fact not in known:
            sizes = [dims.substitute(size, feeds.sizes.get) for size in fact.shape or ()]
            numbers = [size for size in sizes if isinstance(size, int)]
            is_known = fact.shape is not None and len(numbers) == len(sizes)
            known[fact] = math.prod(numbers) * (bits_of(fact.element) or 64) // 8 if is_known else _UNKNOWN_COST
        return known[fact]

    weights, reads = scope.declarations.initializers, [node.reads for node in nodes]
    costs = [
        sum(map(cost, outcome.outputs)) + sum(cost(weights[name]) for name in names if name in weights)
        for names, outcome in zip(reads, scope.outcomes, strict=True)
    ]
    # A Loop is what may never end, and the time limit must point at it.
    alone = {index for index, node in enumerate(nodes) if node.operation.bodies}
    if order is None and not scope.has_errors and not scope.graph.captures:
        order = range(len(nodes))
    elif order is None:  # it is run by force, and its nodes may be unsorted
        order = nodes_in_order(scope.graph)
    return Program(model.SerializeToString(), inference.environment.weights, feeds.values, reads, costs, order, alone)


def _needs_a_seed(node: onnx.NodeProto) -> bool:
    if Callee(node.domain, node.op_type) not in traits.RANDOM or any(each.name == "seed" for each in node.attribute):
        return False
    # A Dropout that cannot train draws nothing, and one side of a comparison often has none.
    return node.op_type != "Dropout" or any(node.input[2:])


def _nodes_in(site: Site, container: Container) -> Iterable[tuple[int, onnx.NodeProto]]:
    for index, (node, proto) in enumerate(zip(site.graph.nodes, container.node, strict=True)):
        yield site.node_start(index), proto
        for position in node.operation.bodies:
            yield from _nodes_in(site.body(index, position), proto.attribute[position].g)


def node_named_in(message: str) -> int | None:
    """The offset of the innermost node that a runtime's message names."""
    marks = _MARK.findall(message)
    return int(marks[-1]) if marks else None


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
