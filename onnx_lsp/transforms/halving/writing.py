"""Writes a choice: new element types, new numbers, and a Cast wherever the two types meet."""

from __future__ import annotations

from onnx import TensorProto

from onnx_lsp.editing.editor import Editor
from onnx_lsp.editing.numbers import values_text
from onnx_lsp.editing.pieces import new_node
from onnx_lsp.model.handles import NodeHandle, Use, Value
from onnx_lsp.proto.print_tensors import print_entries
from onnx_lsp.spec import halves, tensor_data
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.text import Span
from onnx_lsp.transforms.halving.choosing import Choice, takes_any_type
from onnx_lsp.transforms.halving.floats import Floats, Stored


class Writer:
    def __init__(self, edit: Editor, floats: Floats, choice: Choice) -> None:
        self._edit, self._floats, self._choice = edit, floats, choice
        self._names: dict[tuple[Site, Value, bool], str] = {}  # of a value in its other type, by where it is defined

    def write(self) -> dict[str, str]:
        """Returns the old name of each result that got a new one."""
        floats, choice, renamed = self._floats, self._choice, dict[str, str]()
        for value, stored in floats.stored.items():
            if value in choice.values or value in choice.fills:
                self._store(value, stored)
        for node in floats.nodes:
            for at, value in floats.operands[node].items():
                is_half = Use(node, at) in choice.uses
                if (is_half or not takes_any_type(Use(node, at))) and is_half != self._is_half_by_name(value):
                    self._edit.draft(node).inputs[at] = self._converted(value, node, is_half)
            for value in filter(choice.values.__contains__, floats.results[node]):
                if node.operator == "Cast":
                    self._edit.draft(node).attributes["to"] = TensorProto.FLOAT16
                if value.is_graph_output:
                    renamed[self._cast_back(node, value)] = value.name
        self._declare()
        return renamed

    def _is_half_by_name(self, value: Value) -> bool:
        return value in self._choice.values and not value.is_graph_output

    def _converted(self, value: Value, reader: NodeHandle, is_half: bool) -> str:
        """A body uses the Cast of a graph around it, if that stands before it."""
        site: Site | None = reader.site
        while site and (site, value, is_half) not in self._names:
            site = site.parent
        if site is None:
            site, element = reader.site, "float16" if is_half else "float"
            name = self._names[site, value, is_half] = self._edit.fresh(site, f"{value.name}_{element}")
            to = TensorProto.FLOAT16 if is_half else TensorProto.FLOAT
            self._edit.draft(reader).before.append(new_node("Cast", [value.name], [name], to=to))
        return self._names[site, value, is_half]

    def _cast_back(self, node: NodeHandle, value: Value) -> str:
        draft, name = self._edit.draft(node), self._edit.fresh(node.site, f"{value.name}_float16")
        draft.outputs[draft.outputs.index(value.name)] = self._names[node.site, value, True] = name
        draft.after.append(new_node("Cast", [name], [value.name], to=TensorProto.FLOAT))
        return name

    def _store(self, value: Value, stored: Stored) -> None:
        is_half, fill = value in self._choice.values, self._choice.fills.get(value, halves.LARGEST)
        if stored.external:
            assert self._edit.keep
            text = print_entries(tensor_data.entries_of(self._edit.keep(halves.Halved(stored.external, fill))))
        else:
            assert stored.array is not None
            array = halves.halved(stored.array, fill) if is_half else halves.clamped(stored.array, fill)
            if stored.literal is None:
                assert value.producer
                self._edit.draft(value.producer).attributes = {"value": array}
                return
            text = values_text(array)
        assert stored.literal
        self._edit.replace_token(stored.literal.data_span.shifted(stored.start), text)
        if is_half:
            self._halve_type(stored.start)

    def _declare(self) -> None:
        model = self._floats.model
        for site in model.top_level[0].walk():
            for role in ("inputs", "values"):
                for index, declared in enumerate(site.declarations(role)):
                    is_typed = declared.type is not None and declared.type.kind == "tensor" and not declared.tensor
                    if is_typed and self._is_half_by_name(model.value(site, declared.name)):
                        self._halve_type(site.declaration_start(role, index))

    def _halve_type(self, start: int) -> None:
        self._edit.replace_token(Span(start, start + len("float")), "float16")
