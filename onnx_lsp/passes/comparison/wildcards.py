"""Attributes that a pattern leaves open: all that it does not list, with `...`, or one, with `@name`."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from onnx_lsp.passes.comparison.contents import Contents
from onnx_lsp.passes.comparison.flow import Flow
from onnx_lsp.passes.comparison.normal_forms import NormalForm, NormalValue
from onnx_lsp.passes.comparison.options import carry_on
from onnx_lsp.text.syntax.tokens import STRING, quote
from onnx_lsp.text.syntax.tree import Reference

REST = "..."
_ELLIPSIS = re.compile(rf"{STRING}|(?:#|//)[^\r\n]*|(\.\.\.)(?=\s*[,>])")


def parsable(pattern: str) -> str:
    """`...` becomes an attribute of that name."""
    return _ELLIPSIS.sub(lambda found: f"{quote(REST)} = 0" if found[1] else found[0], pattern)


def is_open(form: NormalForm) -> bool:
    return any(name == REST or isinstance(value, Reference) for name, value in _attributes(form).items())


class Loosened:
    """Both flows without the attributes of some operators. The search runs on these, and `misfits` judges its finds."""

    def __init__(self, ours: Flow, theirs: Flow, vertices: Iterable[int]) -> None:
        self._strict = ours, theirs
        self._operators = {ours.forms[vertex].operator for vertex in vertices if ours.kind(vertex) == "node"}
        self.is_exact = not self._operators

        @cache
        def loose(form: NormalForm) -> NormalForm:
            is_loose = form.kind == "node" and form.operator in self._operators
            return replace(form, attributes={}, edition=None, kernel_shape=None) if is_loose else form

        self.ours, self.theirs = (
            replace(flow, forms=list(map(loose, flow.forms))) if self._operators else flow for flow in self._strict
        )

    def misfits(self, images: Mapping[int, int]) -> Iterator[tuple[int, str]]:
        """The pattern's vertices, each with an attribute in which its image differs."""
        (ours, theirs), bound = self._strict, dict[Reference, Hashable]()
        for vertex, image in sorted(images.items()) if self._operators else ():
            form, other, node = ours.forms[vertex], theirs.forms[image], ours.node(vertex)
            if node is None or form is self.ours.forms[vertex]:
                continue
            mine, given = _attributes(form), _attributes(other)
            listed = [each.name for each in node.operation.attributes if each.name != REST]
            # A convolution's kernel says its shape too, so either side may leave that out.
            optional = {"kernel_shape"} if form.kernel_shape is None and other.kernel_shape is not None else set()
            for name in listed if REST in mine else sorted({*mine, *given} - optional):
                wanted, found = mine.get(name), _key(given.get(name))
                if found != (bound.setdefault(wanted, found) if isinstance(wanted, Reference) else _key(wanted)):
                    yield vertex, name
            if form.edition != other.edition and not (is_open(form) and form.opset == other.opset):
                yield vertex, ""


def _attributes(form: NormalForm) -> dict[str, NormalValue]:
    return form.attributes if form.kernel_shape is None else form.attributes | {"kernel_shape": form.kernel_shape}


def _key(value: NormalValue) -> Hashable:
    if isinstance(value, Contents):
        return value.element, value.dims, value if value.tensor.external else value.digest(carry_on)
    return tuple(map(_key, value)) if type(value) is tuple else value
