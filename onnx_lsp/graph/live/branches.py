"""Puts one branch of an If in the place of that If."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Node, Value
from onnx_lsp.graph.model.handles import ir_version
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.tree import Callee


def branch_of(node: Node, *, condition: bool) -> Graph | None:
    position = node.operation.index_of("then_branch" if condition else "else_branch")
    return dict(zip(node.operation.bodies, node.bodies, strict=True)).get(-1 if position is None else position)


class BranchInliner:
    def __init__(self, root: Graph, *, keeps_results: bool = False) -> None:
        """With `keeps_results`, Identity nodes give the If's results, and the branch's values keep their names."""
        self._root, self._keeps_results = root, keeps_results
        # Two branches may use one name, which would clash once either stands in the graph around them.
        given = (value for graph in root.graphs() for value in (*graph.inputs, *graph.initializers))
        self._names = Counter(each.name for each in {*given, *(v for node in root.nodes() for v in node.results)})
        self._labels = Counter(node.label for node in root.nodes())

    def inline(self, node: Node, branch: Graph) -> bool:
        """Says whether that could be done. The nodes keep their comments, and what is known of their results."""
        if not self._can_be_moved(node, branch):
            return False
        graph, builder, reads = node.graph, Builder.before(node), node.reads
        own = {*branch.initializers, *(value for inner in branch for value in inner.results)}
        constants = self._move_weights(branch, builder)
        for inner in branch:
            self._settle(inner.results)
            if inner.label and self._labels[inner.label] > 1:
                inner.label = self._root.labels.fresh(inner.label)
            if constants:
                inner.replace_reads(constants)
            builder.add(inner)
        given = dict(constants)
        for outer, inner_result in zip(node.outputs, branch.outputs, strict=True):
            result = given.get(inner_result, inner_result)
            if outer and not self._keeps_results and result.producer and result in own:
                graph.hand_over(outer, result)
                given[inner_result] = outer
            elif outer and (outer.is_pinned or self._keeps_results):
                builder.node(Callee("", "Identity"), [result], [outer])
            elif outer:
                graph.replace_uses(outer, result)
        graph.remove(node)
        graph.prune(() if self._keeps_results else (*reads, *node.outputs, *own))
        return True

    def _settle(self, values: Iterable[Value]) -> None:
        for value in values:
            value.settle()
            value.is_pinned = False
            value.name = self._root.names.fresh(value.name) if self._names[value.name] > 1 else value.name

    def _move_weights(self, branch: Graph, builder: Builder) -> dict[Value, Value]:
        """Returns the constants that stand for those which could not be moved as they are."""
        graph, made = builder.graph, {}
        for value in list(branch.initializers):
            index = branch.site.graph.values.by_name.get(value.first_name or "")
            self._settle([value])
            if _takes_initializers(graph):
                del branch.initializers[value]
                value.graph, graph.initializers[value] = graph, None
                graph.adopted |= {} if index is None else {value: (branch, index)}
            elif (array := value.constant) is not None:
                made[value] = builder.constant(array, value.name)
        return made

    def _can_be_moved(self, node: Node, branch: Graph) -> bool:
        """Says whether all that the branch holds has a place in the graph around it."""
        uses = branch.model.carried_uses
        if branch.inputs or any(uses.names_in(each.site) for body in node.bodies for each in body.graphs()):
            return False
        if len(branch.outputs) != len(node.outputs) or branch.adopted:
            return False
        if any(value.role == "free" for value in branch.by_first_name.values() if value):
            return False
        if not _takes_initializers(node.graph) and any(value.is_external for value in branch.initializers):
            return False
        identity = schemas.find("", "Identity", node.graph.opset)
        types = parameter.types if identity and (parameter := identity.input(0)) else ()
        is_direct = len(set(branch.outputs)) == len(branch.outputs) and not self._keeps_results
        return all(
            (is_direct and each.producer and each.graph is branch) or each.type.schema_type in types
            for each in branch.outputs
        )


def _takes_initializers(graph: Graph) -> bool:
    """A function has none, and before IR version 4 each must be an input too."""
    return not graph.site.is_function and (ir_version(graph.site) or 4) >= 4
