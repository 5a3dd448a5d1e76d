"""The values that `carry` comments name: in annotations, training information, lists of graphs and shardings.

These are uses that no node shows. Such a value is never dead, and keeps its name and type unless the comment follows.
"""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple

from onnx_lsp.text.proto import carried
from onnx_lsp.text.proto.patches import Patch
from onnx_lsp.text.syntax.sites import Site, top_level_sites
from onnx_lsp.text.syntax.text import Edit
from onnx_lsp.text.syntax.tree import Callee, Tree

ANNOTATIONS, TRAINING = "quantization_annotation", "training_info"
_DEVICES = "device_configurations"
_Slot = tuple[Any, str | int]  # an object or a list of a patch, and the place in it that holds a value's name


class Annotation(NamedTuple):
    """Says with which scale and zero point a value is quantized."""

    site: Site
    tensor: str
    names: frozenset[str]  # the tensor's, and those of its parameters
    patch: Patch

    def renamed(self, names: Mapping[str, str]) -> Patch:
        return _renamed({ANNOTATIONS: [self.patch]}, names)[ANNOTATIONS][0]  # type: ignore[no-any-return]


class CarriedUses:
    """All of them in one version of a text."""

    def __init__(self, tree: Tree) -> None:
        graphs = [found for found in carried.carrying(tree, ANNOTATIONS) if found.kind == "graph"]
        models = [found for found in carried.carrying(tree, TRAINING) if found.kind == "model" and tree.main]
        by_span = {found.span: found for field in ("graphs", _DEVICES) for found in carried.carrying(tree, field)}
        nodes = [found for found in by_span.values() if found.kind == "node"]
        # Training goes on from the main graph, wherever its comment stands.
        self._comments = [*graphs, *nodes, *(found._replace(site=top_level_sites(tree)[0]) for found in models)]
        self.annotations = [
            Annotation(found.site, str(each.get("tensor_name")), _names_in({ANNOTATIONS: [each]}), each)
            for found in graphs
            for each in _objects(found.patch, ANNOTATIONS)
        ]
        # For some values, the others that must go wherever they go.
        self.needs = [(each.site, each.tensor, each.names) for each in self.annotations]
        for found in nodes:
            results = found.site.graph.nodes[found.item].outputs
            self.needs += ((found.site, name, _names_in(found.patch)) for name in results if name)
        trainings = [each for found in models for each in _objects(found.patch, TRAINING)]
        self.in_training = _names_in({TRAINING: trainings})  # with the names that only the algorithm has
        self.taken_names = self.in_training.union(*(_names_in(found.patch) for found in nodes))  # for no new value
        self.trained = frozenset(str(binding.get("key")) for each in trainings for binding in _bindings(each))
        self.training_callees = frozenset(callee for each in trainings for callee in _callees_in(each))
        self.undefined: set[str] = set()
        for found in nodes:  # a sharding means something only for an operand or a result of its own node
            node, sharded = found.site.graph.nodes[found.item], _names_in({_DEVICES: found.patch.get(_DEVICES)})
            self.undefined |= sharded.difference(node.inputs, node.outputs)
        self._by_graph: dict[Site, set[str]] = defaultdict(set)
        named = [(found.site, name) for found in self._comments for name in _names_in(found.patch)]
        for site, name in (*named, *_named_by_gradients(tree)):
            definition = site.definition(name)
            (self._by_graph[definition.site] if definition else self.undefined).add(name)

    def names_in(self, site: Site) -> Set[str]:
        """Gives the names of those of a graph's own values that are used in this way."""
        return self._by_graph.get(site, frozenset())

    def named_in(self, site: Site) -> Iterator[str]:
        """Yields the names that the comments of one graph hold, whichever graph defines them."""
        return (name for found in self._comments if found.site == site for name in _names_in(found.patch))

    def renamings_in(self, site: Site, names: Mapping[str, str]) -> Iterator[Edit]:
        """Makes the comments of one graph follow values that get other names."""
        for found in self._comments:
            if found.site == site and (patch := _renamed(found.patch, names)) != found.patch:
                yield Edit(found.span, carried.payload(patch))

    def without_annotations_of(self, site: Site, gone: Set[str]) -> Iterator[Edit]:
        """Takes the annotations of values that go out of the comments of one graph."""
        for found in self._comments:
            annotations = _objects(found.patch, ANNOTATIONS) if found.site == site else []
            if (kept := [each for each in annotations if str(each.get("tensor_name")) not in gone]) != annotations:
                yield Edit(found.span, carried.payload(found.patch | {ANNOTATIONS: kept}))


def _named_by_gradients(tree: Tree) -> Iterator[tuple[Site, str]]:
    """Yields what the Gradient nodes of the main graph name in their attributes."""
    for site in top_level_sites(tree)[:1] if "preview.training" in tree.text else ():
        for operation in (node.operation for node in site.graph.nodes if node.operation.callee.name == "Gradient"):
            values = (value for each in operation.attributes for value in each.values)
            yield from ((site, name) for name in values if isinstance(name, str))


def _names_in(patch: Patch) -> frozenset[str]:
    return frozenset(holder[key] for holder, key in _slots(patch))


def _renamed(patch: Patch, names: Mapping[str, str]) -> Patch:
    patch = copy.deepcopy(patch)
    for holder, key in _slots(patch):
        holder[key] = names.get(holder[key]) or holder[key]
    return patch


def _slots(patch: Patch) -> list[_Slot]:
    """Lists the places of the names. A comment may have been edited by hand, so nothing is sure to be there."""
    slots = [*_in_annotations(patch), *_in_shardings(patch)]
    for training in _objects(patch, TRAINING):
        # The `initialization` graph has names of its own; the `algorithm` shares those of the main graph.
        slots += ((binding, "key") for binding in _bindings(training))
        slots += ((binding, "value") for binding in _objects(training, "update_binding"))
        slots += (slot for graph in _graphs(training, "algorithm") for slot in _in_graph(graph))
    attributes = patch.get("attribute")  # a node's patch has them by name
    for attribute in _objects(attributes, *attributes) if isinstance(attributes, dict) else ():
        slots += (slot for graph in _graphs(attribute, "graphs") for slot in _in_graph(graph))
    return [slot for slot in slots if _holds_a_name(*slot)]


def _holds_a_name(holder: Any, key: str | int) -> bool:
    value = holder.get(key) if isinstance(holder, dict) else holder[key]
    return isinstance(value, str) and bool(value)


def _in_annotations(graph: Patch) -> Iterator[_Slot]:
    for annotation in _objects(graph, ANNOTATIONS):
        yield annotation, "tensor_name"
        yield from ((entry, "value") for entry in _objects(annotation, "quant_parameter_tensor_names"))


def _in_shardings(node: Patch) -> Iterator[_Slot]:
    return ((spec, "tensor_name") for each in _objects(node, _DEVICES) for spec in _objects(each, "sharding_spec"))


def _in_graph(graph: Patch) -> Iterator[_Slot]:
    yield from _in_annotations(graph)
    yield from ((each, "name") for each in _objects(graph, "input", "output", "initializer", "value_info"))
    for node in _objects(graph, "node"):
        yield from _in_shardings(node)
        # A Gradient names the values that it differentiates in its attributes: `y`, and the lists `xs` and `zs`.
        is_gradient = (node.get("domain"), node.get("op_type")) == ("ai.onnx.preview.training", "Gradient")
        attributes = _objects(node, "attribute") if is_gradient else []
        yield from ((each, "s") for each in attributes)
        for names in (node.get("input"), node.get("output"), *(each.get("strings") for each in attributes)):
            yield from ((names, index) for index in range(len(names))) if isinstance(names, list) else ()


def _bindings(training: Patch) -> list[Patch]:
    return _objects(training, "initialization_binding", "update_binding")


def _callees_in(training: Patch) -> Iterator[Callee]:
    for graph in _graphs(training, "initialization", "algorithm"):
        for node in _objects(graph, "node"):
            yield Callee(*(str(node.get(field, "")) for field in ("domain", "op_type", "overload")))


def _graphs(message: Patch, *fields: str) -> Iterator[Patch]:
    """Gives the graphs in some fields, and the bodies of their nodes at any depth."""
    for graph in _objects(message, *fields):
        yield graph
        for attribute in (each for node in _objects(graph, "node") for each in _objects(node, "attribute")):
            yield from _graphs(attribute, "g", "graphs")


def _objects(message: Patch, *fields: str) -> list[Patch]:
    """Gives the messages in some fields, whether those are repeated or not."""
    lists = (value if isinstance(value, list) else [value] for value in map(message.get, fields))
    return [each for values in lists for each in values if isinstance(each, dict)]
