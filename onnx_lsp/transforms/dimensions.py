"""Makes a dimension of the model's inputs fixed or dynamic, in every declaration that hangs on it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from onnx_lsp.editing import comments, types
from onnx_lsp.errors import OnnxLspError
from onnx_lsp.shapes.declared import DimNames
from onnx_lsp.syntax.directives import directives
from onnx_lsp.syntax.sites import DECLARATION_ROLES, DeclarationRole, Site, top_level_sites
from onnx_lsp.syntax.text import Edit, Span
from onnx_lsp.syntax.tokens import spell
from onnx_lsp.transforms.draft import Draft


def fixed(draft: Draft, sizes: Mapping[str, int]) -> Draft:
    after = _follow(draft, draft.edited([*_substituted(draft, sizes), *_unbound(draft, sizes)]))
    if errors := after.new_errors(draft):
        wanted = ", ".join(f"`{name}` = {size}" for name, size in sizes.items())
        raise OnnxLspError(f"the model cannot run with {wanted}: {errors[0].message}")
    return after


def dynamic(draft: Draft, places: Sequence[Span], name: str) -> Draft:
    """`places` are sizes in the types of the model's inputs."""
    after = _follow(draft, draft.edited(Edit(span, spell(name)) for span in places))
    if errors := after.new_errors(draft, "fixed-dimension"):
        reason = errors[0].message.replace(" is declared dynamic, but ", " ")
        raise OnnxLspError(f"the model runs at this size only: {reason}")
    return after


def written_sizes(site: Site, role: DeclarationRole) -> Iterator[tuple[int, int, int | str | None, Span]]:
    """Each size in some declarations, with its item and its axis. Those of initializers cannot change."""
    for index, declaration in enumerate(site.declarations(role)):
        type_, start = None if declaration.tensor else declaration.type, site.declaration_start(role, index)
        while type_:
            for axis, (size, span) in enumerate(zip(type_.dims or (), type_.dim_spans, strict=True)):
                yield index, axis, size, span.shifted(start)
            start, type_ = start + type_.inner_start, type_.inner


def _substituted(draft: Draft, sizes: Mapping[str, int]) -> Iterator[Edit]:
    free = draft.inference.evaluator.names
    bound = DimNames(free.on_inputs, sizes)
    for site in top_level_sites(draft.tree)[0].walk():
        for role in DECLARATION_ROLES:
            for _, _, size, span in written_sizes(site, role):
                if bound.dim(size) != free.dim(size):
                    yield Edit(span, types.size_text(bound.dim(size)))


def _unbound(draft: Draft, sizes: Mapping[str, int]) -> list[Edit]:
    """A directive must not go on binding a name that is gone."""
    tables = (comments.settings_in(directive).get("dims") for directive in directives(draft.tree))
    bound = {name: size for table in tables if isinstance(table, dict) for name, size in table.items()}
    kept = {name: size for name, size in bound.items() if name not in sizes}
    return comments.set_directive(draft.source, draft.tree, "dims", kept) if kept != bound else []


def _follow(before: Draft, after: Draft) -> Draft:
    """With new declarations for just those values whose inferred types changed."""
    places = []
    for old, new in zip(types.all_sites(before.tree), types.all_sites(after.tree), strict=True):
        for place in types.typed_places(new):
            name = new.declarations(place[1])[place[2]].name
            if before.inference.fact(old, name) is not after.inference.fact(new, name):
                places.append(place)
    return after.edited(types.retyped(after.inference, places))
