"""Declared types: writing the inferred ones, and removing them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from onnx_lsp.shapes import dim_text, dims
from onnx_lsp.shapes.declared import DimNames
from onnx_lsp.shapes.expressions import UNKNOWN, Dim
from onnx_lsp.shapes.facts import Fact
from onnx_lsp.shapes.inference import Inference, infer
from onnx_lsp.spec import schemas
from onnx_lsp.syntax import lines
from onnx_lsp.syntax.sites import DECLARATION_ROLES, DeclarationRole, Site, top_level_sites
from onnx_lsp.syntax.spacing import INDENT
from onnx_lsp.syntax.text import Edit, Source, Span
from onnx_lsp.syntax.tokens import spell
from onnx_lsp.syntax.tree import Callee, Declaration, Node, Tree

Place = tuple[Site, DeclarationRole, int]


def unbound(inference: Inference) -> Inference:
    """What holds at every size. A declaration must, whatever `dims` binds just now."""
    environment = inference.environment
    return infer(inference.tree, replace(environment, dims={})) if environment.dims else inference


def all_sites(tree: Tree) -> Iterator[Site]:
    return (site for top in top_level_sites(tree) for site in top.walk())


def typed_places(site: Site) -> Iterator[Place]:
    """The declarations that say what is computed, unlike those of the model's inputs and of initializers."""
    for role in DECLARATION_ROLES:
        for index, declaration in enumerate(site.declarations(role)):
            may_stay_untyped = role == "values" or site.parent or site.is_function
            if (role != "inputs" or site.parent) and not declaration.tensor and not declaration.broken:
                yield from [(site, role, index)] if declaration.type or not may_stay_untyped else ()


def retyped(inference: Inference, places: Iterable[Place]) -> Iterator[Edit]:
    """Edits that give declarations the inferred types. The inference must be unbound."""
    text = inference.tree.text
    for site, role, index in places:
        if (scope := inference.scope_of(site)) is None:
            continue
        declaration, start = site.declarations(role)[index], site.declaration_start(role, index)
        if declaration.type and declaration.type.kind == "sparse_tensor":  # its initializer is written as a dense one
            continue
        names = DimNames() if site.root.is_function else inference.evaluator.names
        old = text[start : start + declaration.type.length] if declaration.type else ""
        new = _type_text(scope.fact(declaration.name), declaration, old, names)
        if new and new.replace(", ", ",") != old.replace(", ", ","):
            touches_name = declaration.name_span.start == len(old)
            yield Edit(Span(start, start + len(old)), new + " " * touches_name)


def _type_text(fact: Fact, declaration: Declaration | None = None, old: str = "", names: DimNames | None = None) -> str:
    """Empty if too little is known. Where a size is unknown or already right, the old spelling stays."""
    if any(symbol.kind == "fresh" for symbol in fact.symbols):  # such a name means nothing outside this inference
        fact = fact.substitute(lambda symbol: UNKNOWN if symbol.kind == "fresh" else None)
    if fact.kind != "tensor" or not fact.element or not fact.shape:
        return fact.declaration() or ""
    sizes = list(map(size_text, fact.shape))
    type_ = declaration.type if declaration else None
    if names and type_ and type_.kind == "tensor" and type_.dims and len(type_.dims) == len(sizes):
        for axis, (size, written) in enumerate(zip(fact.shape, type_.dims, strict=True)):
            if not dim_text.is_nameable(size) or dims.same(names.dim(written), size):
                sizes[axis] = type_.dim_spans[axis].of(old)
    return f"{fact.element}[{','.join(sizes)}]"


def size_text(size: Dim) -> str:
    declared = dim_text.to_declared(size)
    return "?" if declared is None else spell(declared) if isinstance(declared, str) else str(declared)


def refreshed(inference: Inference) -> list[Edit]:
    return list(retyped(inference, (place for site in all_sites(inference.tree) for place in typed_places(site))))


def declared(source: Source, inference: Inference) -> Iterator[Edit]:
    """A declaration for each result that has none. Types in a function differ from call to call, and are left out."""
    for site in all_sites(inference.tree):
        graph, scope = site.graph, inference.scope_of(site)
        if site.root.is_function or scope is None or graph.nodes.span is None or graph.outputs.span is None:
            continue
        known = {"", *graph.outputs.by_name, *graph.values.by_name}
        typed = ((_type_text(scope.fact(name)), name) for name in graph.producers if name not in known)
        if added := [f"{type_} {spell(name)}" for type_, name in typed if type_]:
            yield from _appended(source, site, graph.nodes.span.start + site.origin, added)


def _appended(source: Source, site: Site, brace: int, added: list[str]) -> list[Edit]:
    values = site.graph.values
    if values:
        return lines.insert_after(source, values.span_of(len(values) - 1).shifted(site.origin), added, ",")
    line_break = source.newline + lines.indent_at(source, site.name_span.start)
    block = f"<{line_break}{INDENT}" + f",{line_break}{INDENT}".join(added) + f"{line_break}>"
    if values.span:
        return [Edit(values.span.shifted(site.origin), block)]
    if lines.starts_line(source.text, brace):
        return [lines.insertion(brace, block + line_break)]
    return [Edit(Span(lines.before_blanks(source.text, brace), brace), f" {block} ")]


def is_known(node: Node, functions: Container[Callee]) -> bool:
    """Whether it is no custom operator."""
    callee = node.operation.callee
    return callee in functions or bool(schemas.history(callee.domain, callee.name))


def stripped(tree: Tree) -> list[Edit]:
    """Without the declared types of inner values. Those that only a declaration can tell, of custom operators, stay."""
    functions = {function.callee for function in tree.functions}
    spans: list[Span] = []
    for site in all_sites(tree):
        graph = site.graph
        needed = {name for node in graph.nodes if not is_known(node, functions) for name in node.outputs}
        removed = {i for i, value in enumerate(graph.values) if not value.tensor and value.name not in needed}
        spans += value_spans(tree.text, site, removed)
    return list(lines.erase(tree.text, spans))


def value_spans(text: str, site: Site, removed: set[int]) -> Iterator[Span]:
    """What to erase to be rid of some initializers or declared types."""
    values = site.graph.values
    if removed and values.span:
        items = [values.span_of(index).shifted(site.origin) for index in range(len(values))]
        yield from lines.spans_to_remove(text, values.span.shifted(site.origin), items, removed)
