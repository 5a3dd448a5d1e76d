"""A pattern with its replacement: which of their values and attributes stand for each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.importing import Arguments, arguments_of
from onnx_lsp.graph.model.dependencies import references_in
from onnx_lsp.graph.model.handles import Model, NodeHandle
from onnx_lsp.graph.shapes.inference import Environment
from onnx_lsp.graph.text_edits.pieces import Written, attribute_text
from onnx_lsp.graph.traits import CONSTANT
from onnx_lsp.passes.comparison.wildcards import REST, parsable
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.text import Source

Counterparts = Mapping[NodeHandle, NodeHandle]  # for each node of the pattern, the model's


class Replacement:
    def __init__(self, pattern: str, replacement: str) -> None:
        self.pattern, self._replacement = _model_of(pattern, "pattern"), _model_of(replacement, "replacement")
        if any(node.syntax.label for node in self._replacement.nodes()):
            raise OnnxLspError("the replacement takes no labels, since each must be unique")
        site, new = self.pattern.top_level[0], self._replacement.top_level[0].graph
        self.nodes = [node for node in self.pattern.nodes_of(site) if node.callee != CONSTANT]
        self._open = [node for node in self.nodes if _is_open(node)]
        read = {name for node in site.graph.nodes for name in node.reads}
        ends = [v.name for node in self.nodes for v in node.outputs if v.name not in read or v.is_graph_output]
        self.results = [name for name in ends if name in new.producers]
        self.replaced = [node for node in self.nodes if not set(node.syntax.outputs).isdisjoint(self.results)]
        if not (self.results and all(node.outputs for node in self.nodes)):
            raise OnnxLspError(
                f"the replacement must define a result of the pattern{f', such as `{ends[0]}`' if ends else ''}"
            )
        known = read.difference(*(node.syntax.outputs for node in self.replaced))
        known |= {each.name for each in new.values if each.tensor}
        for node in new.nodes:
            if unknown := next((name for name in node.reads if name and name not in known), None):
                raise OnnxLspError(f"the replacement reads `{unknown}`, which is no value that the pattern reads")
            known.update(node.outputs)
        bound = references_in(node.syntax for node in self.nodes)
        self._carried = {name: self._owner(name) for name in references_in(new.nodes) if name not in bound}

    def _owner(self, attribute: str) -> NodeHandle:
        """The node of the pattern from which `@attribute` takes it."""
        owners = [node for node in self.nodes if _may_have(node, attribute)]
        if len(owners) != 1:
            advice = f"; write `{attribute} = @name` on the one that is meant" if owners else ""
            raise OnnxLspError(f"{len(owners) or 'no'} nodes of the pattern can have `@{attribute}`{advice}")
        return owners[0]

    def _source_of_the_rest(self, node: NodeHandle) -> NodeHandle:
        alike = [each for each in self._open if each.callee == node.callee] or self._open
        if len(alike) > 1:
            alike = [each for each in alike if each.syntax.outputs[:1] == node.syntax.outputs[:1]]
        if len(alike) != 1:
            raise OnnxLspError(
                f"the `...` of {node.callee} needs one node of the pattern with `...`, and its operator or result"
            )
        return alike[0]

    def spelt_out(self, occurrences: Sequence[Counterparts]) -> Model:
        """The replacement, in which `...` has become a reference for each attribute that any occurrence has."""
        edit = Editor(self._replacement, None)
        for node in filter(_is_open, self._replacement.nodes()):
            source, attributes = self._source_of_the_rest(node), edit.node(node).attributes
            for name in dict.fromkeys(name for each in occurrences for name in _names(each[source])):
                if name not in _names(source) and name not in attributes:
                    attributes[name] = Written.referring_to(f"{source.at}.{name}", "")
            del attributes[REST]
        return edit.commit()

    def arguments(self, nodes: Counterparts) -> Arguments:
        return {reference: value for reference, node, name in self._references(nodes) if (value := _value(node, name))}

    def _references(self, nodes: Counterparts) -> Iterator[tuple[str, NodeHandle, str]]:
        for ours, theirs in nodes.items():
            yield from ((f"{ours.at}.{name}", theirs, name) for name in _names(theirs))
            yield from ((a.reference, theirs, a.name) for a in ours.syntax.operation.attributes if a.reference)
        yield from ((name, nodes[owner], name) for name, owner in self._carried.items())


def _model_of(text: str, role: str) -> Model:
    tree = parse(text := parsable(text).strip())
    if tree.has_errors:
        raise OnnxLspError(f"the {role} has a syntax error: {tree.problems[0].message}")
    if len(tree.graphs) != 1 or not tree.graphs[0].nodes:
        raise OnnxLspError(f"the {role} must be nodes, or one graph of them")
    return Model(Source(text), tree, Environment())


def _names(node: NodeHandle) -> Iterable[str]:
    return [each.name for each in node.syntax.operation.attributes]


def _is_open(node: NodeHandle) -> bool:
    return REST in _names(node)


def _may_have(node: NodeHandle, attribute: str) -> bool:
    return attribute in _names(node) or (attribute in node.schema.attributes if node.schema else _is_open(node))


def _value(node: NodeHandle, name: str) -> Written | None:
    """Returns an attribute as it is written, or else its default, which the new operator need not share."""
    if (position := node.syntax.operation.index_of(name)) is not None:
        attribute, start = node.syntax.operation.attributes[position], node.site.attribute_start(node.at, position)
        return Written.of(attribute, start, node.model.source.text)
    if function := node.model.functions.get(node.callee):
        return arguments_of(None, function, node.model.source.text).get(name)
    known = node.schema.attributes.get(name) if node.schema else None
    return (
        Written(attribute_text(name, known.default).partition(" = ")[2])
        if known and known.default is not None
        else None
    )
