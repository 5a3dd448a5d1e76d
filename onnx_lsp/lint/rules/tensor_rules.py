"""Tensor literals and their external data."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from onnx_lsp.graph.text_edits import numbers
from onnx_lsp.lint.findings.catalog import rule
from onnx_lsp.lint.findings.finding import Finding, Fix, Severity
from onnx_lsp.lint.rules.checks import check
from onnx_lsp.lint.rules.context import Context, key_of
from onnx_lsp.text.spec import tensor_data, tensor_faults, tensors
from onnx_lsp.text.spec.tensor_faults import TensorFault
from onnx_lsp.text.spec.weights import FILE_CHECKSUM, TENSOR_CHECKSUM, Weights, WeightsError
from onnx_lsp.text.syntax import literals
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.spelling import did_you_mean
from onnx_lsp.text.syntax.splice import indexes_of_true
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Attribute, Declaration, Node, Tensor


def _constant(element: str, values: str) -> str:
    return f"g () => ({element}[2] y) <{element}[2] k = {values}> {{ y = Identity (k) }}"


rule(
    "tensor-literal",
    "error",
    """
    A tensor's values cannot be read as its element type.

    `float16`, `bfloat16` and the smaller floats are written as bit patterns, never as decimals. Booleans are 1 and 0.
    """,
    bad=_constant("float16", "{0.75, 1.5}"),
    good=_constant("float16", "{14848, 15872}"),
)
rule(
    "tensor-size",
    "error",
    """
    A tensor has more or fewer values than its shape needs.

    Surplus values, as from a decimal comma, pass onnx's checker and fail in onnxruntime. Four-bit types pack two
    elements into each number, two-bit types four, and a complex element takes two numbers.
    """,
    bad=_constant("float", "{1,5, 2,25}"),
    good=_constant("float", "{1.5, 2.25}"),
)
rule(
    "wrapped-value",
    "warning",
    """
    A value does not fit in the tensor's element type.

    onnx stores it all the same, and only its low bits are used.
    """,
    bad=_constant("int8", "{1, 300}"),
    good=_constant("int16", "{1, 300}"),
)
rule(
    "float-bits",
    "warning",
    """
    Small whole numbers in a `float16` or `bfloat16` tensor are bit patterns.

    `float16 {1}` is 6e-8, and the number one is `float16 {15360}`. This is reported when every value of a tensor is
    that close to zero.
    """,
    bad=_constant("float16", "{1, 2}"),
    good=_constant("float16", "{15360, 16384}"),
)
rule(
    "external-data",
    "error",
    """
    A tensor's external data is missing, too short, out of reach, or not what its `checksum` says.

    The location is relative to the model's folder, and may not leave it, even by a link; such a file is never read. The
    one exception is a model and its data that are links into one `blobs` folder, as in the Hugging Face cache. A fault
    of a whole file is reported once, however many tensors are in it. What only some readers refuse, such as a `length`
    of 0, is a warning.
    """,
    bad=_constant("float", '["location": "../secret.bin"]'),
    good=_constant("float", "{1, 2}"),
)

_HAND_WRITTEN = 1 << 16  # characters
_WHOLE_NUMBER = re.compile(r"(?<![\w.+-])-?0*[1-9][0-9]*(?![\w.])")


class _Fault(NamedTuple):
    tensor: Tensor
    fault: TensorFault
    group: str = ""  # faults of one group, such as a whole file, are reported once
    severity: Severity | None = None


def _faults(tensor: Tensor, weights: Weights | None) -> tuple[_Fault, ...]:
    if fault := tensor_faults.fault_of(tensor):
        return (_Fault(tensor, fault),)
    found = _external_fault(tensor, weights) if tensor.external is not None else None
    return (found,) if found else ()


def _fixes(tensor: Tensor, fault: TensorFault, start: int) -> tuple[Fix, ...]:
    element, data = tensor.type.element, tensor.data or ""
    if element in numbers.AS_BITS and fault.is_not_bits:
        # Among decimals, a whole number may be a bit pattern already.
        is_safe = fault.is_fatal and len(data) < _HAND_WRITTEN and not _WHOLE_NUMBER.search(data)
        bits = partial(numbers.as_bits, data, start + tensor.data_span.start + 1, element)
        return (Fix(f"Write these numbers as {element} bits", lambda edit: edit.replace_all(bits()), is_safe),)
    if fault.code == "tensor-size" and len(tensor.type.dim_spans) == 1 and tensors.literal_count(element, 8) == 8:
        count = literals.checked_count(data, element) if len(data) < _HAND_WRITTEN else 0
        span = tensor.type.dim_spans[0].shifted(start)
        return (Fix.replacing(f"Change the size to {count}", str(count), span),) if count else ()
    return ()


def _external_fault(tensor: Tensor, weights: Weights | None) -> _Fault | None:
    def fault(span: Span, message: str, group: str = "", *, runs: bool = False) -> _Fault:
        return _Fault(tensor, TensorFault("external-data", span, message), group, "warning" if runs else None)

    entries = {pair.key: pair for pair in tensor.external or ()}
    if [(key, pair.value) for key, pair in entries.items()] == [tensor_data.SPARSE_ENTRY]:
        return None
    if tensor.type.element == "string":
        return fault(tensor.data_span, "strings cannot be stored as external data")
    for key, pair in entries.items():
        if not tensors.is_known_key(key):
            guess = did_you_mean(key, tensors.EXTERNAL_KEYS)
            return fault(pair.key_span, f"`{key}` is no key of external data, and onnxruntime refuses it{guess}")
        if key in ("offset", "length") and not tensors.is_byte_count(str(pair.value)):
            return fault(pair.value_span, f"`{key}` must be a count of bytes")
    needed = tensors.byte_size(tensor.type.element, math.prod(tensors.dims_of(tensor)))
    if (length := entries.get("length")) and int(length.value) not in (0, needed):
        return fault(length.value_span, f"this tensor takes {needed:,} bytes, not {int(length.value):,}")
    if (external := tensors.external_of(tensor)) is None:
        return fault(tensor.data_span, 'external data needs a "location"')
    try:
        if weights:
            weights.require(external)
    except WeightsError as error:
        return fault(entries["location"].value_span, str(error), external.location)
    if length and needed and not int(length.value):
        message = f"onnxruntime reads a `length` of 0 as the {needed:,} bytes of the tensor, but onnx may refuse it"
        return fault(length.value_span, message, f"length in {external.location}", runs=True)
    if "basepath" in entries:
        return fault(entries["basepath"].key_span, "onnx ignores `basepath`, and onnxruntime refuses it", runs=True)
    if "checksum" in entries and not any(
        form.fullmatch(external.checksum) for form in (TENSOR_CHECKSUM, FILE_CHECKSUM)
    ):
        message = "this `checksum` is no SHA-1 digest, so it is not checked"
        return fault(entries["checksum"].value_span, message, f"checksum in {external.location}", runs=True)
    return None


@check
def tensor_problems(context: Context) -> Iterator[Finding]:
    by_file: dict[str, list[Finding]] = {}
    for site, _ in context.scopes:
        for start, (tensor, fault, group, severity) in _faults_in(context, site):
            fixes = _fixes(tensor, fault, start)
            finding = Finding(fault.code, fault.span.shifted(start), fault.message, fixes=fixes, severity=severity)
            if group:
                by_file.setdefault(group, []).append(finding)
            else:
                yield finding
    for first, *others in by_file.values():
        also = f" ({len(others):,} more tensor{'s' if len(others) > 1 else ''} too)" if others else ""
        yield replace(first, cause=first.message + also)


def _faults_in(context: Context, site: Site) -> Iterator[tuple[int, _Fault]]:
    weights, graph = context.inference.environment.weights, site.graph
    key = (key_of(site), cast("Hashable", weights))

    def of_declaration(declaration: Declaration) -> tuple[_Fault, ...]:
        return _faults(declaration.tensor, weights) if declaration.tensor else ()

    def of_attributes(attributes: tuple[Attribute, ...]) -> list[tuple[int, int, _Fault]]:
        return [
            (position, span.start, fault)
            for position, attribute in enumerate(attributes)
            if attribute.kind == "tensor" or (attribute.is_list and attribute.kind in ("", "tensors"))
            for value, span in zip(attribute.values, attribute.spans, strict=True)
            if isinstance(value, Tensor)
            for fault in _faults(value, weights)
        ]

    seen: dict[object, list[tuple[int, int, _Fault]]] = {}

    def of_node(node: Node) -> list[tuple[int, int, _Fault]]:
        if node.operation not in seen:
            seen[node.operation] = of_attributes(node.operation.attributes)
        return seen[node.operation]

    for role in ("inputs", "values"):
        faults = context.derived(("tensors", role, key), site.declarations(role).items, of_declaration).values
        starts = site.declarations(role).starts
        for index in indexes_of_true(faults):
            yield from ((site.origin + int(starts[index]), fault) for fault in faults[index])
    for position, offset, fault in of_attributes(graph.attributes):
        yield site.origin + graph.attribute_spans[position].start + offset, fault
    in_nodes = context.derived(("tensors", "nodes", key), graph.nodes.items, of_node).values
    for index in indexes_of_true(in_nodes):
        for position, offset, fault in in_nodes[index]:
            yield site.attribute_start(index, position) + offset, fault
