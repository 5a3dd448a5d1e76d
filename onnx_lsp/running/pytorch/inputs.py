"""The flat inputs of a call of a module."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.running.samples import nesting
from onnx_lsp.running.samples.nesting import KeyPath

_UNKNOWN = inspect.Signature(
    [
        inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL),
        inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD),
    ]
)


class InputInfo(NamedTuple):
    names: list[str]
    tensors: list[Any]


class Leaf(NamedTuple):
    name: str
    value: Any
    is_default: bool


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(value, torch.Tensor))


class ModuleCall:
    """Arguments bound to the parameters of `forward`, with its defaults."""

    def __init__(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        forward = getattr(module, "forward", module)
        if not callable(forward):
            raise OnnxLspError(f"expected a PyTorch module, not {type(module).__name__}")
        try:
            signature = inspect.signature(forward)
        except ValueError:  # a traced module, or a function written in C++
            signature = _UNKNOWN
        try:
            self._bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise OnnxLspError(f"the arguments do not fit `{type(module).__name__}.forward`: {error}") from None
        self._given = set(self._bound.arguments)
        self._by_keyword = set(kwargs)
        self._bound.apply_defaults()

    def leaves(self) -> list[Leaf]:
        """Tensors and all else but None, each with a name of its own."""
        found = list(self._paths())
        spelt = ["_".join(map(str, path)) for path, _, _ in found]
        names, taken, reserved = [""] * len(found), set(), set(spelt)
        # Where two are spelt alike, a tensor and then the less nested one keeps the name.
        for index in sorted(range(len(found)), key=lambda i: (not is_tensor(found[i][1]), len(found[i][0]))):
            name, number = spelt[index], 0
            while name in taken or (number and name in reserved):
                name = f"{spelt[index]}_{(number := number + 1)}"
            names[index] = name
            taken.add(name)
        return [Leaf(name, value, is_default) for name, (_, value, is_default) in zip(names, found, strict=True)]

    def _paths(self) -> Iterator[tuple[KeyPath, Any, bool]]:
        for name, value in self._bound.arguments.items():
            is_keywords = self._bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            for path, leaf in nesting.leaves(value, path=() if is_keywords else (name,)):
                yield path, leaf, name not in self._given

    def with_leaves(self, values: Sequence[Any]) -> Callable[[Any], Any]:
        """Calls a module with fresh containers that hold these leaves.

        Wrappers of `forward` look at which keywords are passed, so those stay as the user has them.
        """
        arguments = nesting.shaped_like(dict(self._bound.arguments), values)
        bound = inspect.BoundArguments(self._bound.signature, arguments)
        parameters = list(self._bound.signature.parameters.values())
        count = next((i for i, p in enumerate(parameters) if self._goes_by_keyword(p)), len(bound.args))
        if any(p.kind is p.VAR_POSITIONAL and arguments[p.name] for p in parameters):
            count = len(bound.args)
        named = {p.name: arguments[p.name] for p in parameters[count:] if p.kind is p.POSITIONAL_OR_KEYWORD}
        changed = {path[0] for (path, leaf, _), value in zip(self._paths(), values, strict=True) if leaf is not value}
        passed = {
            name: value for name, value in (named | bound.kwargs).items() if name in {*self._by_keyword, *changed}
        }
        return lambda module: module(*bound.args[:count], **passed)

    def _goes_by_keyword(self, parameter: inspect.Parameter) -> bool:
        is_positional = parameter.name in self._given and parameter.name not in self._by_keyword
        return parameter.kind is parameter.POSITIONAL_OR_KEYWORD and not is_positional


def infer_input_info(module: Any, /, *args: Any, **kwargs: Any) -> InputInfo:
    """The names and tensors of the flat inputs of `module(*args, **kwargs)`, in the order of `forward`.

    A nested tensor is named by its path, as in `past_0_key`. None, and whatever is no tensor, is no input.
    """
    tensors = [leaf for leaf in ModuleCall(module, args, kwargs).leaves() if is_tensor(leaf.value)]
    return InputInfo([leaf.name for leaf in tensors], [leaf.value for leaf in tensors])
