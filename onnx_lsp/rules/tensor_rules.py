"""Tensor literals and their external data."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from typing import NamedTuple, cast

from onnx_lsp.editing import numbers
from onnx_lsp.graph import tensor_data, tensor_faults, tensors
from onnx_lsp.graph.sites import Site
from onnx_lsp.graph.tensor_faults import TensorFault
from onnx_lsp.graph.tensors import Weights, WeightsError
from onnx_lsp.rules.catalog import check, rule
from onnx_lsp.rules.context import Context, key_of
from onnx_lsp.rules.finding import Finding, Fix
from onnx_lsp.syntax import literals
from onnx_lsp.syntax.splice import indexes_of_true
from onnx_lsp.syntax.text import Edit, Span
from onnx_lsp.syntax.tree import Attribute, Declaration, Node, Tensor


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
    A tensor's external data is missing, too short, or out of reach.

    The location is relative to the model's folder, and may not leave it, even by a link; such a file is never read. A
    file that is missing is reported once, however many tensors are in it.
    """,
    bad=_constant("float", '["location": "../secret.bin"]'),
    good=_constant("float", "{1, 2}"),
)

_HAND_WRITTEN = 1 << 16  # characters
_WHOLE_NUMBER = re.compile(r"(?<![\w.+-])-?0*[1-9][0-9]*(?![\w.])")


class _Fault(NamedTuple):
    tensor: Tensor
    fault: TensorFault
    location: str = ""  # if it is about a whole file


def _faults(tensor: Tensor, weights: Weights | None) -> tuple[_Fault, ...]:
    if fault := tensor_faults.fault_of(tensor):
        return (_Fault(tensor, fault),)
    found = _external_fault(tensor, weights) if tensor.external is not None else None
    return () if found is None else (_Fault(tensor, TensorFault("external-data", found[0], found[1]), found[2]),)


def _fixes(tensor: Tensor, fault: TensorFault, start: int) -> tuple[Fix, ...]:
    element, data = tensor.type.element, tensor.data or ""
    if element in numbers.AS_BITS and "bit patterns" in fault.message:
        # Among decimals, a whole number may be a bit pattern already.
        is_safe = fault.is_fatal and len(data) < _HAND_WRITTEN and not _WHOLE_NUMBER.search(data)
        return (Fix(f"Write these numbers as {element} bits", (), is_safe, _as_bits, (tensor, start)),)
    if fault.code == "tensor-size" and len(tensor.type.dim_spans) == 1 and tensors.literal_count(element, 8) == 8:
        count = literals.checked_count(data, element) if len(data) < _HAND_WRITTEN else 0
        edit = Edit(tensor.type.dim_spans[0].shifted(start), str(count))
        return (Fix(f"Change the size to {count}", (edit,)),) if count else ()
    return ()


def _as_bits(_: Context, places: list[tuple[Tensor, int]]) -> Iterator[Edit]:
    for tensor, start in places:
        yield from numbers.as_bits(tensor.data or "", start + tensor.data_span.start + 1, tensor.type.element)


def _external_fault(tensor: Tensor, weights: Weights | None) -> tuple[Span, str, str] | None:
    entries = {pair.key: pair for pair in tensor.external or ()}
    if [(key, pair.value) for key, pair in entries.items()] == [tensor_data.SPARSE_ENTRY]:
        return None
    if tensor.type.element == "string":
        return tensor.data_span, "strings cannot be stored as external data", ""
    for key in ("offset", "length"):
        if key in entries and not tensors.is_byte_count(str(entries[key].value)):
            return entries[key].value_span, f"`{key}` must be a count of bytes", ""
    external = tensors.external_of(tensor)
    if external is None:
        return tensor.data_span, 'external data needs a "location"', ""
    location, offset, length = external
    if "length" in entries and int(entries["length"].value) != length:
        return (
            entries["length"].value_span,
            f"this tensor takes {length:,} bytes, not {int(entries['length'].value):,}",
            "",
        )
    if weights is None:
        return None
    try:
        size = weights.size(location)
    except WeightsError as error:
        return entries["location"].value_span, str(error), location
    if offset + length > size:
        message = f"`{location}` is too short: it has {size:,} bytes, and this tensor ends at byte {offset + length:,}"
        return entries["location"].value_span, message, location
    return None


@check
def tensor_problems(context: Context) -> Iterator[Finding]:
    by_file: dict[str, list[Finding]] = {}
    for site, _ in context.scopes:
        for start, (tensor, fault, location) in _faults_in(context, site):
            finding = Finding(fault.code, fault.span.shifted(start), fault.message, fixes=_fixes(tensor, fault, start))
            if location:
                by_file.setdefault(location, []).append(finding)
            else:
                yield finding
    for first, *others in by_file.values():
        also = f" ({len(others):,} more tensor{'s' * (len(others) > 1)} too)" if others else ""
        yield Finding(first.code, first.span, first.message + also)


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
