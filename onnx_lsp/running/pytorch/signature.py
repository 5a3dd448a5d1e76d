"""A module's inputs, held against a model's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from onnx_lsp.graph.shapes.declared import contradicts
from onnx_lsp.graph.shapes.facts import tensor
from onnx_lsp.lint.project.run_results import Misfit
from onnx_lsp.running.samples.feeding import Input, plain_name


class Argument(NamedTuple):
    name: str
    type: str  # an element type, or the Python type of what is no tensor
    shape: Sequence[int] | None  # None for what is no tensor
    is_default: bool


class Signature(NamedTuple):
    arguments: list[Argument]  # in the order of `forward`
    exported: list[str]  # the arguments that are the export's inputs, in its order
    outputs: list[str]


def pair_inputs(names: Sequence[str], arguments: Sequence[Argument]) -> dict[str, Argument]:
    """By name. An export may rename its inputs, so the rest pair by position if they are equally many."""
    free = {plain_name(argument.name): argument for argument in arguments}
    paired = {}
    for name in names:
        # torch calls an input `x_orig` if `x` is also an output.
        for spelling in (plain_name(name), plain_name(name).removesuffix("_orig")):
            if spelling in free and name not in paired:
                paired[name] = free.pop(spelling)
    unpaired = [name for name in names if name not in paired]
    left = [argument for argument in free.values() if argument.shape is not None and not argument.is_default]
    if len(unpaired) == len(left):
        paired |= zip(unpaired, left, strict=True)
    return {name: paired[name] for name in names if name in paired}


def names_of(inputs: Sequence[Input]) -> list[str]:
    return [given.name for given in inputs if not given.has_default]


def sample_for(signature: Signature, values: Mapping[str, Any], inputs: Sequence[Input]) -> dict[str, Any]:
    """The module's arguments, by the names of the model's inputs."""
    paired = pair_inputs(names_of(inputs), signature.arguments)
    return {name: values[argument.name] for name, argument in paired.items() if argument.name in values}


def misfits(signature: Signature, inputs: Sequence[Input]) -> Iterator[Misfit]:
    paired = pair_inputs(names_of(inputs), signature.arguments)
    used = {argument.name for argument in paired.values()}
    for name, fact, has_default in inputs:
        if (argument := paired.get(name)) is None:
            if not has_default:
                yield Misfit(name, f"the module's `forward` gets no tensor for `{name}`")
        elif argument.shape is None:
            yield Misfit(name, f"`{name}` is an input, but the module gets a Python {argument.type} for it")
        elif contradicts(fact, theirs := tensor(argument.shape, element=argument.type)):
            yield Misfit(name, f"`{name}` is {fact}, but the module's `{argument.name}` is {theirs}")
    for argument in signature.arguments:
        if argument.shape is not None and not argument.is_default and argument.name not in used:
            theirs = tensor(argument.shape, element=argument.type)
            yield Misfit(None, f"the model has no input for the module's `{argument.name}`, which is {theirs}")
    for before, name in pairwise(paired):
        if signature.arguments.index(paired[name]) < signature.arguments.index(paired[before]):
            yield Misfit(name, f"`{name}` follows `{before}`, but the module's `forward` takes it first")
            break
