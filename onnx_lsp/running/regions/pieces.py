"""A few nodes of one model, made into a model of their own that can be run on any operands."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import onnx
from onnx.helper import make_node

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.running.regions.terms import Node, Term
from onnx_lsp.running.runtimes.backends import ReferenceRuntime, Runtime, cause_of, is_about_loading
from onnx_lsp.running.runtimes.partial_runs import functions_called
from onnx_lsp.running.runtimes.rounding import jittering, round_halves

Operands = Mapping[Term, Any]


class PieceError(Exception):
    """The nodes failed. The message is the runtime's."""


class Piece:
    """Its values are numbered, so that the pieces of repeated layers are one model and share a session."""

    def __init__(self, nodes: Sequence[Node], wanted: Sequence[Term], *, rounds: bool = False, jitter: int = 0) -> None:
        """With `rounds`, float16 is rounded after each node. A `jitter` is a seed that puts each float off a little."""
        self.nodes, self._wanted = nodes, wanted
        made = {term for node in nodes for term in node.results}
        reads = (term for node in nodes for term in node.reads)
        self.operands = [term for term in dict.fromkeys((*reads, *wanted)) if term not in made]
        self._results = [term for term in dict.fromkeys(wanted) if term in made]
        # A body reads values by their names, so those stay.
        self._names = {term.resolved: name for node in nodes for name, term in node.captures.items()}
        self.model = self._built(rounds=rounds, jitter=jitter) if nodes else onnx.ModelProto()

    def _name(self, term: Term | None) -> str:
        return self._names.setdefault(term, f"@{len(self._names)}") if term else ""

    def _built(self, *, rounds: bool, jitter: int) -> onnx.ModelProto:
        side = self.nodes[-1].side
        model = onnx.ModelProto(ir_version=max(side.model.ir_version, 4), opset_import=side.model.opset_import)
        model.graph.name = "piece"
        model.graph.node.extend(self._protos(jitter=jitter))
        for term in self._results:
            # The runtime cannot infer the results of every operator that it has.
            output = model.graph.output.add(name=self._name(term))
            if term.form.element and term.node and term.node.proto.domain:
                output.type.tensor_type.elem_type = onnx.TensorProto.DataType.Value(term.form.element.upper())
        if rounds:
            results = (term for node in self.nodes for term in node.results if term)
            halves = {self._name(term) for term in results if term.form.element == "float16"}
            round_halves(model.graph, halves | side.outline.halves if any(n.bodies for n in self.nodes) else halves)
        model.functions.extend(functions_called(model.graph.node, side.functions))
        return model

    def _protos(self, *, jitter: int) -> Iterator[onnx.NodeProto]:
        aliases, seed = set(), jitter * len(self.nodes)
        for number, node in enumerate(self.nodes):
            for name, captured in node.captures.items():
                if name != self._name(captured.resolved) and name not in aliases:
                    aliases.add(name)
                    yield make_node("Identity", [self._name(captured.resolved)], [name])
            old = node.proto
            proto = onnx.NodeProto(op_type=old.op_type, domain=old.domain, attribute=old.attribute)
            if old.overload:
                proto.overload = old.overload
            proto.input.extend(self._name(term and term.resolved) for term in node.operands)
            proto.output.extend(map(self._name, node.results))
            after: list[onnx.NodeProto] = []
            for position, term in enumerate(node.results if jitter else ()):
                name = self._name(term)
                if term and (more := jittering(name, f"{name}@own", term.form.element, seed + number, is_strong=True)):
                    proto.output[position] = f"{name}@own"
                    after += more
            yield from (proto, *after)

    def run(self, operands: Operands, runtime: Runtime | None = None) -> list[Any]:
        """Returns the wanted values. Raises PieceError."""
        values: dict[Term, Any] = {}
        if self._results:
            side, model = self.nodes[-1].side, onnx.ModelProto()
            model.CopyFrom(self.model)
            fed = [term for term in self.operands if term in self._names]
            types = {self._name(term): term.type for term in fed if term.type}
            feeds = {self._name(term): operands[term] for term in fed}
            try:
                results = (runtime or side.runtime).run(model, feeds, types, side.outline.weights)
            except OnnxLspError:
                raise
            except Exception as error:
                raise PieceError(cause_of(error)) from None
            values = dict(zip(self._results, results, strict=True))
            for term in self._results:
                term.type = term.type or types.get(self._name(term))
        return [values[term] if term in values else operands[term] for term in self._wanted]

    def run_anywhere(self, operands: Operands) -> tuple[list[Any], Runtime | None]:
        """Also returns onnx's evaluator, if that had to step in for a kernel that the runtime lacks."""
        try:
            return self.run(operands), None
        except PieceError as error:
            if not is_about_loading(str(error)) or not all(node.is_known for node in self.nodes):
                raise
            try:
                return self.run(operands, evaluator := ReferenceRuntime()), evaluator
            except PieceError:
                raise error from None


def in_sequence(nodes: Iterable[Node]) -> list[Node]:
    """Returns nodes of one side in an order in which they can run."""
    return sorted(nodes, key=lambda node: next(term.number for term in node.results if term))
