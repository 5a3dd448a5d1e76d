"""Declared types: writing the inferred ones."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.shapes import dim_text, dims
from onnx_lsp.graph.shapes.declared import DimNames
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.graph.shapes.facts import Fact
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, DeclarationRole, Site
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import spell
from onnx_lsp.text.syntax.tree import Declaration

Declared = tuple[Site, DeclarationRole, int]


def typed_places(site: Site) -> Iterator[Declared]:
    """The declarations that say what is computed, unlike those of the model's inputs and of initializers."""
    for role in DECLARATION_ROLES:
        for index, declaration in enumerate(site.declarations(role)):
            may_stay_untyped = role == "values" or site.parent or site.is_function
            if (role != "inputs" or site.parent) and not declaration.tensor and not declaration.broken:
                yield from [(site, role, index)] if declaration.type or not may_stay_untyped else ()


def retype(edit: Editor, places: Iterable[Declared]) -> None:
    """Gives declarations the inferred types."""
    inference, text = edit.model.inference, edit.model.source.text
    for site, role, index in places:
        if inference.scope_of(site) is None:
            continue
        declaration, start = site.declarations(role)[index], site.declaration_start(role, index)
        if declaration.type and declaration.type.kind == "sparse_tensor":  # its initializer is written as a dense one
            continue
        old = text[start : start + declaration.type.length] if declaration.type else ""
        new = declared_type(edit.model, site, declaration.name, declaration, old)
        if new and new.replace(", ", ",") != old.replace(", ", ","):
            touches_name = declaration.name_span.start == len(old)
            edit.replace_token(Span(start, start + len(old)), f"{new} " if touches_name else new)


def declared_type(model: Model, site: Site, name: str, declaration: Declaration | None = None, old: str = "") -> str:
    """Returns the type to declare for a value, with `?` for each size that may not hold when the model runs."""
    fact, names = model.inference.fact(site, name), model.inference.evaluator.names
    if site.root.is_function:
        return type_text(fact, declaration, old, DimNames())
    doubted = model.doubts.axes_of(fact, model.cautious.fact(site, name))
    if doubted is None and not old and name not in site.root.graph.outputs.by_name:  # an output needs a rank
        return type_text(fact.replace(shape=None))
    return type_text(fact, declaration, old, names, range(fact.rank or 0) if doubted is None else doubted)


def type_text(
    fact: Fact,
    declaration: Declaration | None = None,
    old: str = "",
    names: DimNames | None = None,
    doubted: Container[int] = (),
) -> str:
    """Empty if too little is known. Where a size is unknown or already right, the old spelling stays."""
    if any(symbol.kind == "fresh" for symbol in fact.symbols):  # such a name means nothing outside this inference
        fact = fact.substitute(lambda symbol: UNKNOWN if symbol.kind == "fresh" else None)
    if fact.kind != "tensor" or not fact.element or not fact.shape:
        return fact.declaration() or ""
    sizes = ["?" if axis in doubted else size_text(size) for axis, size in enumerate(fact.shape)]
    type_ = declaration.type if declaration else None
    if names and type_ and type_.kind == "tensor" and type_.dims and len(type_.dims) == len(sizes):
        for axis, (size, written) in enumerate(zip(fact.shape, type_.dims, strict=True)):
            if not dim_text.is_nameable(size) or dims.same(names.dim(written), size):
                sizes[axis] = type_.dim_spans[axis].of(old)
    return f"{fact.element}[{','.join(sizes)}]"


def size_text(size: Dim) -> str:
    declared = dim_text.to_declared(size)
    return "?" if declared is None else spell(declared) if isinstance(declared, str) else str(declared)


def refresh(edit: Editor) -> None:
    retype(edit, (place for site in edit.model.graphs() for place in typed_places(site)))
