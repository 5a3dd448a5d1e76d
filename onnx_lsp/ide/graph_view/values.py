"""The values of one graph, as the view's edges, rows and panel show them."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache
from itertools import filterfalse

from onnx_lsp.files.reading.constants import short_name
from onnx_lsp.graph.model.blocks.wiring import tensor_in, weights_of
from onnx_lsp.graph.shapes import elements
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact
from onnx_lsp.ide.graph_view.folding import Folding
from onnx_lsp.ide.graph_view.marks import Mark, marked
from onnx_lsp.ide.graph_view.operators import PLAIN, Json, short
from onnx_lsp.ide.hover_values import contents_text
from onnx_lsp.ide.run_results import describe_run
from onnx_lsp.ide.tensor_summary import SHOWN_VALUES
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.tree import Tensor

_SHOWN_ELEMENTS = 6
_BULK = 200  # values that enter one block; their line shows only their count


class Values:
    """A value's key is its name. In a body it has that body's prefix too, since two bodies may use one name."""

    def __init__(
        self,
        view: View,
        site: Site,
        folding: Folding,
        marks: Mapping[str, Sequence[Mark]],
        outer: Values | None = None,
        prefix: str = "",
        *,
        has_short_names: bool,
        has_weights: bool,
    ) -> None:
        self._view, self._site, self._outer, self._prefix = view, site, outer, prefix
        self._origins, self._marks, self._has_short_names = folding.origins, marks, has_short_names
        self._graph, self._scope = site.graph, view.snapshot.inference.scope_of(site)
        self._weights, self._has_run = weights_of(site.graph), view.snapshot.memory.last_run is not None
        self._has_weights = has_weights
        self._types: dict[Fact, Json] = {}
        self.key: Callable[[str], str] = cache(self._key)
        self.table: dict[str, Json] = outer.table if outer else {}  # by key, of those that were asked for
        self.tensors: dict[str, Tensor] = outer.tensors if outer else {}  # the same, for those that are stored

    def defines(self, name: str) -> bool:
        return name in self._graph.producers or name in self._graph.inputs.by_name or name in self._weights

    def label_of(self, name: str) -> str:
        """Returns the label of the node that gives a value, if it has one."""
        index = self._graph.producers.get(name)
        return "" if index is None else self._graph.nodes[index].label or ""

    def marks_of_a_weight(self, name: str) -> list[Mark]:
        """Returns the marks that a box gets by reading a constant which no node of this graph gives."""
        return [] if name in self._graph.producers else [mark.from_afar() for mark in self._marks.get(name, ())]

    def _key(self, name: str) -> str:
        """Returns the key of what a name means in this graph, and enters that value in the table."""
        if self._outer and not self.defines(name):
            return self._outer.key(name)
        if key := name and self._prefix + name:
            self.table[key] = self._described(name, key)
        return key

    def sizes_behind(self, name: str) -> list[str]:
        """Returns the keys of the values that a folded one is computed from. Any other value has none."""
        if self._outer and not self.defines(name):
            return self._outer.sizes_behind(name)
        return [key for each in self._origins.get(name, ()) for key in self.sizes_behind(each) or [self.key(each)]]

    def entering(self, names: list[str], made: Container[str], *, is_unfolded: bool) -> tuple[list[str], list[str]]:
        """Of the names that some nodes read, returns the keys that have an edge, and those whose sizes count.

        What those nodes have `made` themselves is in neither. Values that come in bulk are not entered in the table.
        """
        origins, nodes, producers = self._origins, self._graph.nodes.items, self._graph.producers
        plain = list(filterfalse(self._weights.__contains__, filterfalse(origins.__contains__, filter(None, names))))
        folded = list(filter(origins.__contains__, names))
        if is_unfolded:
            plain += (name for name in folded if nodes[producers[name]].inputs)
        keys = plain if len(plain) > _BULK and not self._outer else list(map(self.key, plain))
        behind = {origin: None for name in folded for origin in origins[name] if origin not in made}
        sizes = [key for name in behind for key in self.sizes_behind(name) or [self.key(name)]]
        sizes += (key for name in (plain if self._outer else ()) for key in self.sizes_behind(name))
        return keys, [] if is_unfolded else sizes

    def _described(self, name: str, key: str) -> Json:
        tensor, fact = self._weights.get(name), ANYTHING
        if (index := self._graph.producers.get(name)) is not None:
            node = self._graph.nodes.items[index]
            fact = self._scope.outcomes[index].outputs[node.outputs.index(name)] if self._scope else fact
            tensor = None if node.inputs else tensor_in(node.operation)
        elif self._scope:
            fact = self._scope.initial.get(name) or fact
        value = self._types.get(fact) or self._types.setdefault(fact, self._typed(fact))
        if tensor or name in self._origins:
            word = (short_name(name) if tensor else "") if self._has_short_names else name
            value = value | {
                "row": short(value["label"] if "{" in value["label"] else f"{value['label']} {word}".strip())
            }
        if tensor:
            self.tensors[key] = tensor
            value["isStored"] = True
        if tensor and (label := self.label_of(name)):
            value["node"] = label
        if self._prefix:
            value = value | {"name": name}
        if name in self._marks:
            value = value | marked(self._marks[name])
        if self._has_run and (lines := list(describe_run(self._view, self._site, name, PLAIN))):
            value = value | {"run": lines}
        return value

    def _typed(self, fact: Fact) -> Json:
        """The label has short names for sizes, and the elements of a small tensor such as a computed shape."""
        label = type_ = "?" if fact is ANYTHING else str(fact)
        contents = contents_text(fact) if self._has_weights or len(fact.contents or ()) <= SHOWN_VALUES else ""
        if fact.contents is not None and len(fact.contents) <= _SHOWN_ELEMENTS:
            label = f"{type_} {{{', '.join(map(elements.show, fact.contents))}}}"
        label = short(self._view.size_names.applied(label, fact, self._view.snapshot.inference.evaluator.names.in_use))
        whole = f"{type_} {contents}".strip()
        return {"label": label} if whole == label else {"label": label, "type": whole}
