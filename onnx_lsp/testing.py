"""Assertions about models, in place of `onnxscript.testing`. A failure lists the differences with their places.

Each takes ONNX text, a path, a model, graph or function proto, an onnxscript function, or an onnx-ir object.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import onnx
from google.protobuf.message import Message

from onnx_lsp.api.checking import check
from onnx_lsp.api.comparing import compare_given
from onnx_lsp.api.editing import edit
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.files.workspace.documents import as_document
from onnx_lsp.files.workspace.models import require_no_syntax_errors
from onnx_lsp.lint.rules.plugins.lints import PLUGIN_FAILURE, code_of
from onnx_lsp.text.proto.restoring import restored
from onnx_lsp.text.spec import wire
from onnx_lsp.text.syntax.parser import parse

__all__ = [
    "assert_isomorphic",
    "assert_isomorphic_function",
    "assert_isomorphic_graph",
    "assert_lint",
    "assert_onnx_proto_equal",
    "assert_rewrite",
]

_LISTED = 20
_LONGEST_VALUE = 80
_UNORDERED = {
    "opset_import": ("domain", "version"),
    "value_info": ("name",),
    "functions": ("domain", "name", "overload"),
}


def assert_isomorphic(
    graph_or_function_1: Any,
    graph_or_function_2: Any,
    *,
    strict_names: bool = False,
    ignore_weights: bool = False,
    rtol: float = 0.0,
    atol: float = 0.0,
) -> None:
    """Assert that two models, graphs or functions are equal up to names and the order of nodes.

    The second is the reference, and the options are those of `onnx_lsp.compare`, but inputs and outputs pair by
    position. Weights that cannot be read fail the assertion, unless `ignore_weights` is set.
    """
    __tracebackhide__ = True
    actual, expected = (_unwrapped(given, "to_function_proto") for given in (graph_or_function_1, graph_or_function_2))
    settings = {"strict-names": strict_names, "ignore-weights": ignore_weights, "rtol": rtol, "atol": atol}
    comparison = compare_given(actual, expected, settings, by_position=True)
    if not comparison:
        verdict, *rest = str(comparison).split("\n")
        raise AssertionError(_listing(verdict, rest))


def assert_isomorphic_graph(graph1: Any, graph2: Any, **options: Any) -> None:
    """Does what `assert_isomorphic` does. An onnxscript function is taken as the model that it converts to."""
    __tracebackhide__ = True
    assert_isomorphic(_unwrapped(graph1, "to_model_proto"), _unwrapped(graph2, "to_model_proto"), **options)


def assert_isomorphic_function(fn1: Any, fn2: Any, **options: Any) -> None:
    """Does what `assert_isomorphic` does, for two functions."""
    __tracebackhide__ = True
    assert_isomorphic(fn1, fn2, **options)


def assert_onnx_proto_equal(actual: Any, expected: Any, ignore_initializer_value_proto: bool = False) -> None:
    """Assert that two protos have the same fields with the same values. A failure gives the path of each that differs.

    A field at its default equals one that is not set, NaN equals NaN, and the order of `opset_import`, `value_info` and
    `functions` does not count. `ignore_initializer_value_proto` leaves out the `value_info` of initializers.
    """
    __tracebackhide__ = True
    actual, expected = _as_proto(actual, like=expected), _as_proto(expected, like=actual)
    if type(actual) is not type(expected):
        raise AssertionError(f"This is a {type(actual).__name__}, but a {type(expected).__name__} is expected")
    if found := list(_field_differences(actual, expected, "", ignore_initializer_value_proto)):
        raise AssertionError(_listing(f"The two {type(actual).__name__}s differ", found))


def assert_lint(rule: Callable[..., Any], *, bad: Any, good: Any) -> None:
    """Assert that a plugin's rule reports the first model and not the second, and that neither has an error."""
    __tracebackhide__ = True
    for model, is_wanted in ((bad, True), (good, False)):
        findings = check(model)
        own = [each for each in findings if each.code == code_of(rule)]
        if faults := [f for f in findings if f not in own and (f.severity == "error" or f.code == PLUGIN_FAILURE)]:
            raise AssertionError(_listing("The model could not be judged", list(map(str, faults))))
        if bool(own) != is_wanted:
            title = f"`{code_of(rule)}` {'misses the bad' if is_wanted else 'reports the good'} model"
            raise AssertionError(_listing(title, list(map(str, own))))


def assert_rewrite(rule: Callable[..., Any], before: Any, after: Any) -> None:
    """Assert that a plugin's rewrite is proved on the first model, and gives the second up to names."""
    __tracebackhide__ = True
    try:
        edited = edit(before, **{code_of(rule): True})  # type: ignore[arg-type]
    except OnnxLspError as error:
        raise AssertionError(str(error)) from None
    assert_isomorphic(edited.to_proto(), after)


def _listing(title: str, lines: list[str]) -> str:
    rest = [f"and {len(lines) - _LISTED:,} more"] if len(lines) > _LISTED else []
    return "\n  ".join([f"{title}{':' if lines else ''}", *lines[:_LISTED], *rest])


def _unwrapped(given: Any, conversion: str) -> Any:
    if hasattr(given, conversion):
        return getattr(given, conversion)()
    if type(given).__module__.partition(".")[0] == "onnx_ir":
        return importlib.import_module("onnx_ir").to_proto(given)
    return given


def _as_proto(given: Any, like: Any) -> Any:
    if isinstance(given := _unwrapped(given, "to_function_proto"), Message):
        return given
    document = as_document(given)
    if document.format != "text" and document.path:
        format_ = "protobuf" if document.format == "binary" else document.format
        return onnx.load(document.path, format_, load_external_data=False)
    if document.format != "text":
        raise OnnxLspError("JSON and protobuf text must be given as a path or parsed first")
    tree = parse(document.text, kind="function" if isinstance(like, onnx.FunctionProto) else None)
    require_no_syntax_errors(tree, document.path)
    model = restored(tree)
    if tree.main is None:
        return model.functions[0]
    return model.graph if tree.main.header is None and not tree.functions else model


def _field_differences(actual: Any, expected: Any, path: str, without_initializers: bool) -> Iterator[str]:
    if not isinstance(actual, Message):
        is_nan = isinstance(actual, float) and math.isnan(actual) and math.isnan(expected)
        if actual != expected and not is_nan:
            yield f"{path} is {_short(actual)}, not {_short(expected)}"
        return
    if actual == expected:
        return
    fields = {field.name: field for message in (actual, expected) for field, _ in message.ListFields()}
    for name, field in fields.items():
        where, values = f"{path}.{name}".lstrip("."), [getattr(message, name) for message in (actual, expected)]
        if not wire.is_repeated(field):
            yield from _field_differences(values[0], values[1], where, without_initializers)
            continue
        if name == "value_info" and without_initializers and isinstance(actual, onnx.GraphProto):
            known = [{tensor.name for tensor in graph.initializer} for graph in (actual, expected)]
            values = [[v for v in infos if v.name not in names] for infos, names in zip(values, known, strict=True)]
        if name in _UNORDERED:
            values = [sorted(items, key=lambda item: _key(item, name)) for items in values]
            mine, other = ([_key(item, name) for item in items] for items in values)
            if mine != other:
                yield f"{where} has {_short(mine)}, not {_short(other)}"
                continue
        if len(values[0]) != len(values[1]):
            yield f"{where} has {len(values[0]):,} entries, not {len(values[1]):,}"
            continue
        for index, (item, other_item) in enumerate(zip(*values, strict=True)):
            label = f" ({item.name})" if getattr(item, "name", "") else ""
            yield from _field_differences(item, other_item, f"{where}[{index}{label}]", without_initializers)


def _key(item: Any, field: str) -> tuple[Any, ...]:
    return tuple(getattr(item, name) for name in _UNORDERED[field])


def _short(value: Any) -> str:
    text = repr(value[:_LONGEST_VALUE] if isinstance(value, bytes | str) else value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
