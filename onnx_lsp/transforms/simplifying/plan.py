"""A graph while rules rewrite it. A rule changes nodes or makes them needless, and adds only constants."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnx_lsp.editing.editor import Editor
from onnx_lsp.model.handles import NodeHandle, Value, default_bodies, opsets_at, value_of
from onnx_lsp.shapes.expressions import UNKNOWN
from onnx_lsp.shapes.facts import ANYTHING, Fact, Shape
from onnx_lsp.spec import traits
from onnx_lsp.spec.elements import element_of
from onnx_lsp.spec.weights import WeightsError
from onnx_lsp.syntax.sites import Site
from onnx_lsp.syntax.tree import Attribute

Array = NDArray[Any]
SMALL = 1024  # elements; a constant this small is looked at and shared freely


@dataclass(eq=False, slots=True)
class Step:
    """`name` is empty for a node that no rule may change: a custom or random one, or one with a body or a `@`."""

    node: NodeHandle
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]  # as in a draft

    @property
    def output(self) -> str:
        return self.outputs[0]

    @property
    def reads(self) -> Iterable[str]:
        return (*self.inputs, *self.node.syntax.reads[len(self.node.syntax.inputs) :])

    def operand(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    def get(self, name: str, default: Any = None) -> Any:
        value = self.attributes.get(name, default)
        return value_of(value) if isinstance(value, Attribute) else value

    def become(self, name: str, *inputs: str, **attributes: Any) -> bool:
        self.name, self.inputs, self.attributes = name, list(inputs), attributes
        return True


Rule = Callable[["Plan", Step], str | bool | None]  # gives a value that equals the result, or True if it changed steps


class Plan:
    def __init__(self, edit: Editor, site: Site, facts: dict[str, Fact], only: Container[int] | None) -> None:
        """`only` has the nodes that may change."""
        self.edit, self.site, self.facts, self._only, graph = edit, site, facts, only, site.graph
        self.opset = opsets_at(site).get("", 0)
        self.steps = list(map(self._step_of, edit.model.nodes_of(site)))
        captured = (name for step in self.steps for name in step.node.syntax.reads[len(step.inputs) :])
        # These keep their names, since more than operands read them.
        self.pinned = {*graph.outputs.by_name, *captured, *(n for body in default_bodies(site) for n in body.captures)}
        self.pinned.update(name for step in self.steps if self.is_left_alone(step.node) for name in step.reads)
        self.producers = {name: step for step in self.steps for name in step.outputs if name}
        self.uses: Counter[str] = Counter()
        self.room = 0  # in bytes, for new weights
        self._arrays: dict[str, Array | None] = {}
        self._new: dict[str, str] = {}  # for each new constant, the name that it would like
        self._shared: dict[tuple[Any, ...], str] = {}

    def is_left_alone(self, node: NodeHandle) -> bool:
        """A Constant goes with its last reader."""
        if self._only is None or node.at in self._only:
            return False
        return node.callee != traits.CONSTANT or not node.output.uses

    def _step_of(self, node: NodeHandle) -> Step:
        syntax, callee = node.syntax, node.callee
        operation = syntax.operation
        is_free = traits.is_standard(callee) and not callee.domain and bool(syntax.outputs and syntax.outputs[0])
        is_free &= not (operation.bodies or operation.has_references or self.is_left_alone(node))
        is_free &= callee not in traits.RANDOM or (callee.name == "Dropout" and not any(syntax.inputs[2:]))
        attributes = {each.name: each for each in operation.attributes}
        return Step(node, callee.name if is_free else "", list(syntax.inputs), list(syntax.outputs), attributes)

    def fact(self, name: str) -> Fact:
        return self.facts.get(name, ANYTHING)

    def shape(self, name: str) -> Shape | None:
        """Only if every size is certain."""
        shape = self.fact(name).shape
        return None if shape is None or any(size is UNKNOWN for size in shape) else shape

    def rank(self, name: str) -> int | None:
        return None if (shape := self.fact(name).shape) is None else len(shape)

    def count(self, name: str) -> float:
        """Of its elements; infinite unless that is a number."""
        shape = self.fact(name).shape
        return math.inf if shape is None else math.prod(size if isinstance(size, int) else 1 << 62 for size in shape)

    def made_by(self, name: str, *operators: str, alone: bool = False) -> Step | None:
        """With `alone`, only if nothing else needs the value, so that its step may be changed or dropped."""
        step = self.producers.get(name)
        is_shared = alone and (self.uses[name] != 1 or name in self.pinned)
        return step if step and step.name in operators and step.output == name and not is_shared else None

    def is_constant(self, name: str) -> bool:
        if name in self._arrays:
            return self._arrays[name] is not None
        if step := self.producers.get(name):
            return step.name == "Constant"
        return bool(name) and self._value(name).is_constant

    def _value(self, name: str) -> Value:
        return self.edit.model.value(self.site, name)

    def array(self, name: str, most: float = SMALL) -> Array | None:
        """Of a constant with no more elements than that."""
        if self.count(name) > most or not self.is_constant(name):
            return None
        if name in self._arrays:
            return self._arrays[name]
        try:
            array = self._value(name).constant
        except WeightsError:
            array = None
        if array is None or array.size <= SMALL:
            self._arrays[name] = array
        return array

    def numbers(self, step: Step, position: int, attribute: str) -> list[int] | None:
        """What is an operand from some opset on, and was an attribute before."""
        given = self.array(step.operand(position)) if step.operand(position) else step.get(attribute)
        return None if given is None else [int(each) for each in np.ravel(given)]

    def constant(self, array: Array, wanted: str) -> str:
        key = array.dtype, array.shape, array.tobytes() if array.size <= SMALL else len(self._new)
        if key not in self._shared:
            name = self._shared[key] = f"\0{len(self._new)}"
            self._new[name], self._arrays[name] = self._new.get(wanted, wanted), array
            element = element_of(array)
            contents = array.ravel().tolist() if array.dtype.kind in "ib" and array.size <= SMALL else None
            self.facts[name] = Fact("tensor", element, array.shape, contents and map(int, contents))
            self.room -= array.nbytes * (array.size > SMALL)
        return self._shared[key]

    def integers(self, numbers: Iterable[int], wanted: str) -> str:
        return self.constant(np.array(list(numbers), np.int64), wanted)

    def first_equal(self, name: str) -> str:
        """For a small constant, the first one with its values."""
        if (array := self.array(name)) is None or array.dtype.kind == "O":
            return name
        return self._shared.setdefault((array.dtype, array.shape, array.tobytes()), name)

    def rename_result(self, step: Step, name: str, fact: Fact) -> None:
        step.outputs[0], self.producers[name], self.facts[name], self.uses[name] = name, step, fact, 1

    def drop_dead_steps(self) -> None:
        """Also counts the uses. A custom operator stays, since it may have effects."""
        self.uses, alive = Counter(self.pinned), []
        for step in reversed(self.steps):
            is_needed = any(self.uses[name] for name in step.outputs if name)
            if is_needed or not step.node.is_known or self.is_left_alone(step.node):
                self.uses.update(step.reads)
                alive.append(step)
        self.steps = alive[::-1]
        self.producers = {name: step for step in self.steps for name in step.outputs if name}
        self._shared = {key: name for key, name in self._shared.items() if name in self._new}

    def write(self) -> None:
        edit, site, graph = self.edit, self.site, self.site.graph
        arrays = ((name, self._arrays[name]) for name in self._new if self.uses[name])
        names = {name: edit.add_initializer(site, self._new[name], each) for name, each in arrays if each is not None}
        alive = {step.node.at: step for step in self.steps}
        for node in edit.model.nodes_of(site):
            if (step := alive.get(node.at)) is None:
                edit.remove(node)
                continue
            old, inputs = node.syntax, [names.get(name, name) for name in step.inputs]
            is_same = (*old.inputs, *old.outputs) == (*inputs, *step.outputs) and step.name in ("", node.callee.name)
            if not is_same or tuple(step.attributes.values()) != old.operation.attributes:
                draft = edit.draft(node)
                draft.operator, draft.inputs, draft.outputs = step.name or draft.operator, inputs, step.outputs
                draft.attributes = step.attributes
                if (
                    old.outputs[:1] != tuple(step.outputs[:1])
                    and (at := graph.values.by_name.get(old.outputs[0])) is not None
                ):
                    edit.undeclare(site, "values", at)
        for each in graph.values:
            if each.tensor and not self.uses[each.name] and (self._only is None or self._value(each.name).uses):
                edit.remove_unused(self._value(each.name))
