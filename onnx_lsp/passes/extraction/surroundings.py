"""What is known at a place in the model. In a function, that is what its first call passes."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

from onnx_lsp.graph.live.importing import Arguments, arguments_of
from onnx_lsp.graph.model.handles import Model, NodeHandle, ValueHandle
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.graph.shapes.inference import Inference
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.text.syntax.sites import Site, top_level_sites


@dataclass(frozen=True)
class Surroundings:
    root: Scope
    arguments: Arguments | None = None
    call: NodeHandle | None = None

    def scope(self, site: Site) -> Scope:
        if site.parent is None:
            return self.root
        node, attribute = site.holder
        return (self.scope(site.parent).outcomes[node].bodies or {})[attribute]

    def fact(self, value: ValueHandle) -> Fact:
        made = value.definition
        if made is None:
            return ANYTHING
        scope = self.scope(made.site)
        fact = scope.fact(value.name)
        if made.role == "inputs":  # inference takes a body's shapes from the operands alone
            fact = refine(fact, scope.declarations.inputs.values[made.item].fact)
        return fact

    def is_omitted(self, value: ValueHandle) -> bool:
        """Whether it is a function's input that the call leaves out."""
        made = value.definition
        return bool(made and made.site.is_function and made.role == "inputs" and not self.root.facts.get(value.name))


def surroundings_of(model: Model, inference: Inference, site: Site) -> Surroundings:
    root, text = site.root, inference.tree.text
    alone = inference.scope_of(root)
    assert alone
    if not root.is_function:
        return Surroundings(alone)
    sites = {top.graph: top for top in top_level_sites(inference.tree)}
    pending: deque[tuple[Site, Scope, Arguments]] = deque()
    if inference.main:
        pending.append((sites[inference.main.graph], inference.main, {}))
    seen = set()
    while pending:
        caller, scope, outer = pending.popleft()
        for index, outcome in enumerate(scope.outcomes):
            pending += ((caller.body(index, at), body, outer) for at, body in (outcome.bodies or {}).items())
            if (called := outcome.callee) and called not in seen and called.graph in sites:
                seen.add(called)
                arguments = arguments_of(NodeHandle(model, caller, index), sites[called.graph], text, outer)
                if called.graph is root.graph:
                    return Surroundings(called, arguments, NodeHandle(model, caller, index))
                pending.append((sites[called.graph], called, arguments))
    return Surroundings(alone, arguments_of(None, root, text))
