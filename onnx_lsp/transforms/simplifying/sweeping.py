"""Applies the rules to each step in order, and merges steps that compute the same."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from onnx_lsp.shapes.expressions import UNKNOWN
from onnx_lsp.spec import traits
from onnx_lsp.syntax.tree import Attribute, Callee
from onnx_lsp.transforms.simplifying.folding import PLAIN_TYPES
from onnx_lsp.transforms.simplifying.plan import Plan, Rule, Step

_SWEEPS = 8
_REWRITES = 8  # of one step in one sweep


def simplify(plan: Plan, rules: Mapping[str, Sequence[Rule]]) -> None:
    """`rules` go by operator; those under "" are for all."""
    for _ in range(_SWEEPS):
        plan.drop_dead_steps()
        if not _Sweep(plan, rules).run():
            break
    plan.drop_dead_steps()


class _Sweep:
    def __init__(self, plan: Plan, rules: Mapping[str, Sequence[Rule]]) -> None:
        self._plan, self._rules, self._has_changed = plan, rules, False
        self._equals: dict[str, str] = {}
        self._seen: dict[Hashable, list[str]] = {}

    def run(self) -> bool:
        plan = self._plan
        for step in plan.steps:
            if plan.is_left_alone(step.node):
                continue
            inputs = [plan.first_equal(self._equals.get(name, name)) for name in step.inputs]
            plan.uses.update(
                new for old, new in zip(step.inputs, inputs, strict=True) if old != new and old not in self._equals
            )
            step.inputs = inputs
            if step.name and step.name != "Constant":
                self._rewrite(step)
        for step in plan.steps:
            self._take_the_pinned_name(step)
        return self._has_changed

    def _rewrite(self, step: Step) -> None:
        plan = self._plan
        for _ in range(_REWRITES):
            before, rules = list(step.inputs), (*self._rules[""], *self._rules.get(step.name, ()))
            result = next(filter(None, (rule(plan, step) for rule in rules)), None)
            if result is None:
                break
            if isinstance(result, str):
                return self._replace(step, [result])
            plan.uses.update(name for name in step.inputs if name not in before)
            self._has_changed = True
        for key in self._keys(step):
            if (first := self._seen.setdefault(key, list(step.outputs))) != step.outputs and self._is_intact(first):
                return self._replace(step, first)
        return None

    def _is_intact(self, outputs: list[str]) -> bool:
        """A fusion may have given their step other work."""
        return self._plan.producers[outputs[0]].outputs == outputs

    def _keys(self, step: Step) -> list[Hashable]:
        inputs = (
            sorted(step.inputs) if Callee("", step.name) in traits.COMMUTATIVE and self._plan.opset > 6 else step.inputs
        )
        attributes = frozenset((name, _hashable(value)) for name, value in step.attributes.items())
        keys: list[Hashable] = [(step.name, *inputs, attributes, *map(bool, step.outputs))]
        fact = self._plan.fact(step.output)
        if fact.contents and not step.outputs[1:] and all(each is not UNKNOWN for each in fact.contents):
            keys.insert(0, fact)  # sizes that are equal, however they were computed
        return keys

    def _replace(self, step: Step, values: list[str]) -> None:
        plan = self._plan
        if not plan.pinned.isdisjoint(step.outputs):
            # Runtimes have no Identity for sequences at every opset, nor for the rarer types.
            is_plain = plan.fact(step.output).element in PLAIN_TYPES and plan.fact(step.output).kind == "tensor"
            if is_plain and not step.outputs[1:] and (step.name, step.inputs) != ("Identity", values):
                self._has_changed = step.become("Identity", *values)
                plan.uses.update(values)
            return
        for name, value in zip(step.outputs, values, strict=False):
            if name:
                self._equals[name], self._has_changed = value, True
                plan.uses[value] += plan.uses[name]

    def _take_the_pinned_name(self, step: Step) -> None:
        """An Identity that only names an output goes, if the step before it can give that name."""
        plan = self._plan
        if step.name == "Identity" and step.output in plan.pinned and plan.uses[step.output] == 1:
            before = plan.producers.get(step.inputs[0])
            if before and before.name not in ("", "Constant") and plan.made_by(step.inputs[0], before.name, alone=True):
                plan.rename_result(before, step.output, plan.fact(step.output))
                step.outputs, self._has_changed = [""], True


def _hashable(value: object) -> Hashable:
    """Unlike a float, its text tells 0.0 from -0.0. A tensor equals only itself."""
    if isinstance(value, Attribute):
        return (
            value
            if value.kind.startswith(("tensor", "sparse", "type"))
            else repr(value.values if value.is_list else value.values[0])
        )
    return id(value) if isinstance(value, np.ndarray) else repr(value)
