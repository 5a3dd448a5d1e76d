"""The nodes that make up a region, and those before it that may explain its operands."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import combinations
from typing import NamedTuple

from onnx_lsp.graph import traits
from onnx_lsp.running.regions.pieces import in_sequence
from onnx_lsp.running.regions.terms import Kind, Node, Term, draws
from onnx_lsp.running.samples import arrays

# Noise does not bring out the extremes of these, so a difference behind one could stay hidden.
_HIDING = ("Conv", "MatMul", "Gemm", "Einsum", "Gather", "Attention", "LSTM", "GRU", "RNN")
_COMPARING = (*traits.COMPARISONS, "IsNaN", "IsInf")
_MOST_REPEATED = 200  # nodes
_NEAR_LEVELS = 4


class Region(NamedTuple):
    """The nodes that compute one value in each model, back to the values that the two share."""

    value: Term
    nodes: list[Node]
    reference_value: Term
    reference_nodes: list[Node]
    ties: list[Node]  # nodes of the reference that compute some of the operands from others, which must stay so

    @classmethod
    def of(cls, value: Term, reference_value: Term) -> Region:
        ours, theirs = [] if value.side.is_reference else _cone(value), _cone(reference_value)
        # Where one node of the reference gives several values, the model may compute one of them from another.
        with_several = {node for node in theirs if ours and len(node.results) > 1}
        given = (term.node for term in _operands(ours, value) if term.node in with_several) if with_several else ()
        earlier = {each for node in given if node for each in _cone_of(node.reads, {node})}
        if any(node.bodies for node in theirs):
            operands = _operands(ours, value) | _operands(theirs, reference_value)
            earlier |= _repeated_in_a_body(operands) | _from_one_source(operands)
        return cls(value, ours, reference_value, theirs, in_sequence(earlier))

    @property
    def operands(self) -> set[Term]:
        return _operands(self.nodes, self.value)

    @property
    def reference_operands(self) -> set[Term]:
        return _operands(self.reference_nodes, self.reference_value)


def _repeated_in_a_body(operands: set[Term]) -> set[Node]:
    """Returns the reference's nodes that give some of the operands from the others.

    An unrolled loop may share a value with nodes beside the loop, which the loop itself computes once more.
    """
    found = set[Node]()
    for term in operands:
        nodes, pending, others = set[Node](), [term], operands - {term}
        while pending and len(nodes) < _MOST_REPEATED:
            if (each := pending.pop()) in others or each.kind is not Kind.DATA or each.node in nodes:
                continue
            if not each.node or not _can_tie(each.node):
                break
            nodes.add(each.node)
            pending += each.node.reads
        else:
            found |= set() if pending else nodes
    return found


def _from_one_source(operands: set[Term]) -> set[Node]:
    """Returns the few nodes that compute two operands from one value, as a first row and a reversal of all rows are."""
    paths = []
    for term in (each for each in operands if each.kind is Kind.DATA):
        level = found = {term: frozenset[Node]()}
        for _ in range(_NEAR_LEVELS):
            made = ((each.node, nodes) for each, nodes in level.items() if each.node and _can_tie(each.node))
            level = {read: nodes | {node} for node, nodes in made for read in _data_of(node)}
            found = level | found
        paths.append(found)
    pairs = combinations(paths, 2) if len(paths) <= _MOST_REPEATED else ()
    return {
        node
        for one, other in pairs
        for source in one.keys() & other.keys()
        if one[source].isdisjoint(other[source])
        for node in one[source] | other[source]
    }


def _can_tie(node: Node) -> bool:
    return node.side.is_reference and node.is_known and not node.bodies and not draws(node.proto)


def _cone(result: Term) -> list[Node]:
    return _cone_of(result.node.reads, {result.node}) if result.node and not result.is_shared else []


def _cone_of(terms: Iterable[Term], nodes: set[Node]) -> list[Node]:
    """Returns the nodes, with those that compute the terms from shared values and constants."""
    pending = list(terms)
    while pending:
        term = pending.pop()
        is_cut = term.is_shared or term.kind is Kind.CONSTANT
        if term.node and not is_cut and term.node not in nodes:
            nodes.add(term.node)
            pending += term.node.reads
    return in_sequence(nodes)


def _operands(nodes: Collection[Node], result: Term) -> set[Term]:
    reads = (term for node in nodes for term in node.reads)
    return {result, *reads} - {term for node in nodes for term in node.results}


def lead_up(region: Region, levels: int) -> list[Node]:
    """Returns nodes of the reference that give the region's operands.

    A rewrite may be right only because a Sigmoid bounds an operand, or because one operand comes from another.
    """
    ours, theirs = region.operands, region.reference_operands
    one_sided, found, frontier = ours ^ theirs, set[Node](), ours | theirs
    for _ in range(levels):
        # A flag that is computed from another operand must go with that operand.
        tied = {
            t for t in frontier if t.node and t.form.element == "bool" and not frontier.isdisjoint(_data_of(t.node))
        }
        terms = [term for term in frontier if _explains(term, is_one_sided=term in one_sided or term in tied)]
        nodes = {term.node for term in terms if term.node} - found
        found |= nodes
        frontier = set(_reads(nodes))
        one_sided |= set(_reads(term.node for term in terms if term.node and term in one_sided)) - (ours & theirs)
    return in_sequence(found)


def _data_of(node: Node) -> Iterable[Term]:
    return (term for term in node.reads if term.kind is Kind.DATA)


def _reads(nodes: Iterable[Node]) -> Iterable[Term]:
    return (term for node in nodes for term in node.reads)


def _explains(term: Term, *, is_one_sided: bool) -> bool:
    node = term.node
    if node is None or term.kind is not Kind.DATA or not node.side.is_reference:
        return False
    if not node.is_known or node.bodies or draws(node.proto):
        return False
    hiding = (*_HIDING, *_COMPARING) if arrays.is_whole(term.form.element) else _HIDING
    return is_one_sided or not any(word in node.proto.op_type for word in hiding)
