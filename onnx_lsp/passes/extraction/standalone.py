"""A cut as the text of a model of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import Any

import onnx

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.graph import Value
from onnx_lsp.graph.live.importing import detach, values_in_bodies
from onnx_lsp.graph.model.carried_uses import ANNOTATIONS, TRAINING
from onnx_lsp.graph.model.dependencies import callees_of, domains_of, with_functions
from onnx_lsp.graph.model.handles import Model, NodeHandle, ValueHandle, ir_version
from onnx_lsp.graph.model.names import Names, value_names
from onnx_lsp.graph.shapes import dim_text
from onnx_lsp.graph.shapes.declared import dimension_names
from onnx_lsp.graph.shapes.expressions import UNKNOWN, Dim, Expr, symbols_of
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.graph.shapes.inference import Inference, infer
from onnx_lsp.graph.text_edits.listings import graphs_of, items_of
from onnx_lsp.graph.text_edits.pieces import Piece, imports_text, new_declaration
from onnx_lsp.passes.extraction.cuts import Cut, with_carried_needs
from onnx_lsp.passes.extraction.dimensions import Dimensions
from onnx_lsp.passes.extraction.surroundings import surroundings_of
from onnx_lsp.text.proto import carried
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.parser import parse
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, DeclarationRole, Site
from onnx_lsp.text.syntax.spelling import listed
from onnx_lsp.text.syntax.tokens import spell
from onnx_lsp.text.syntax.tree import Callee

_SHOWN_CONTENTS = 8
_OF_THE_WHOLE = ("name", "opset_import", TRAINING, ANNOTATIONS)


@dataclass(frozen=True)
class Standalone:
    text: str
    inputs: tuple[str, ...]  # without those that have a default
    outputs: tuple[str, ...]
    dimensions: frozenset[str]  # the names on its inputs
    callees: frozenset[Callee]
    notes: tuple[str, ...]  # choices that were made for the user
    gaps: tuple[str, ...]  # types that are not known
    sources: tuple[ValueHandle, ...]  # the values of the whole that became the inputs
    call: NodeHandle | None  # for a cut in a function, the call that it is taken from


def write_model(model: Model, inference: Inference, cut: Cut) -> Standalone:
    """The inference must be complete, and the text free of syntax errors."""
    return _Writer(model, inference, with_carried_needs(model, cut)).write()


class _Writer:
    def __init__(self, model: Model, inference: Inference, cut: Cut) -> None:
        self.model, self.inference, self.source, self.tree = model, inference, model.source, model.tree
        self.surroundings = surroundings_of(model, inference, cut.site)
        self.omitted = {value for value in cut.inputs[cut.named :] if self.surroundings.is_omitted(value)}
        self.cut = replace(cut, inputs=[value for value in cut.inputs if value not in self.omitted])
        self.edit = Editor(model, None)  # its changes are only copied out
        self.text = self.edit.text
        self.functions, self.callees = with_functions(self.tree, callees_of(place.syntax for place in cut.nodes))
        self.comments = [found for found in carried.carried_in(self.tree) if not found.role and not found.fault]
        self.notes: list[str] = []
        self.names: dict[ValueHandle, str] = dict.fromkeys(self.omitted, "")
        self.nodes = list(self._nodes())
        declared = (site.declarations(role).items for site in cut.site.root.walk() for role in DECLARATION_ROLES)
        self.input_facts = list(map(self.surroundings.fact, self.cut.inputs))
        with_defaults = [self.surroundings.fact(value) for value in cut.initializers]
        self.dimensions = Dimensions([*self.input_facts, *with_defaults], dimension_names([*chain(*declared)]))

    def write(self) -> Standalone:
        cut, named = self.cut, self.dimensions.named
        if self.surroundings.call:
            line = self.source.line_number(self.surroundings.call.span.start)
            self.notes.append(f"types and attributes are those of the call on line {line}")
        if any(TRAINING in found.patch for found in self.comments):
            self.notes.append("the training information is for the whole model, so the cut has none")
        inputs = [_with_sizes(fact, named) for fact in self.input_facts]
        whole = list(map(self.surroundings.fact, cut.outputs))
        header = self._header(lambda header: self._infer(header, inputs))
        own = [ANYTHING] * len(whole)
        if not all(_is_exact(_with_sizes(fact, self.dimensions.expressed)) for fact in whole):
            scope = self._infer(header, inputs).main
            assert scope
            own = [_with_sizes(scope.fact(self.names[value]), _of_inputs) for value in cut.outputs]
        outputs = [
            _completed(refine(_with_sizes(fact, self.dimensions.expressed), inferred), fact, named)
            for fact, inferred in zip(whole, own, strict=True)
        ]
        text = self._text(header, inputs, outputs)
        if added := cut.inputs[cut.named :] if cut.named else ():
            self.notes.append(f"the cut also needs {self._listed(added)}, added after the inputs that were named")
        read = {*cut.outputs, *(value for place in cut.nodes for value in place.reads)} if cut.named else set()
        if idle := [value for value in cut.inputs[: cut.named] if value not in read]:
            self.notes.append(f"the outputs do not depend on {self._listed(idle)}")
        return Standalone(
            text,
            tuple(self.names[value] for value in cut.inputs),
            tuple(self.names[value] for value in cut.outputs),
            frozenset(symbol.name for fact in inputs for symbol in fact.symbols),
            frozenset(self.callees),
            tuple(self.notes),
            tuple(self._gaps([*zip(cut.inputs, inputs, strict=True), *zip(cut.outputs, outputs, strict=True)])),
            tuple(cut.inputs),
            self.surroundings.call,
        )

    def _listed(self, values: list[ValueHandle]) -> str:
        return listed([f"`{self.names[value]}`" for value in values])

    def _gaps(self, boundary: list[tuple[ValueHandle, Fact]]) -> Iterator[str]:
        untyped = {value: None for value, fact in boundary if fact.declaration() is None}
        unranked = {v: None for v, fact in boundary if fact.kind.endswith("tensor") and fact.shape is None}
        for what, values in (("type", list(untyped)), ("rank", [value for value in unranked if value not in untyped])):
            if values:
                yield f"the {what} of {self._listed(values)} is not known, and onnx's checker needs it"

    # Nodes

    def _nodes(self) -> Iterator[Piece]:
        """Values of several graphs come to stand in one, where two may have had the same name."""
        cut, names = self.cut, self.names
        fresh, labels, visible = Names(value_names(cut.site.root)), Names(), set[str]()
        given = set(cut.inputs)

        def name_of(handle: ValueHandle) -> str:
            if handle not in names:
                names[handle] = fresh.fresh(handle.name) if handle.name in visible else handle.name
                visible.add(names[handle])
            return names[handle]

        for handle in (*cut.inputs[: cut.named], *cut.outputs, *cut.inputs, *cut.initializers):
            name_of(handle)
        defined = {names[value] for value in (*cut.inputs, *cut.initializers)}
        for place in cut.nodes:
            node = self.edit.node(place)
            for handle, value in zip(place.outputs, node.results, strict=True):
                if handle in given:  # the node must still put it somewhere
                    node.replace_result(value, Value(fresh.fresh(f"{value}_unused"), node.graph))
                else:
                    value.name = name_of(handle)
            reads = {handle.name: names[handle] for handle in place.reads}
            for value in filter(None, node.reads):
                value.name = reads[value.first_name or ""]
            for value in values_in_bodies(node):
                value.name = fresh.fresh(value.name) if value.name in defined else value.name
            node.label = node.label and labels.fresh(node.label)
            detach(node, self.surroundings.arguments)
            yield self.edit.writer.piece_of(node)
            defined.update(value.name for value in node.results)

    # Declarations

    def _declaration(self, value: ValueHandle, fact: Fact, roles: tuple[DeclarationRole, ...]) -> Piece:
        """With the comments of the declaration that the value had, which may hold its metadata."""
        plain = new_declaration(fact.declaration(), self.names[value])
        site = value.definition.site if value.definition else self.cut.site
        for role in roles:
            index = site.declarations(role).by_name.get(value.name)
            if index is not None and not site.declarations(role)[index].tensor:
                return items_of(self.source, site, role).piece(index, plain.code)._replace(spaced=False)
        return plain

    def _with_contents(self, piece: Piece, value: ValueHandle) -> Piece:
        """An input that is a shape takes only certain values, and a type cannot say which."""
        contents = self.surroundings.fact(value).contents or ()
        sizes = [size for size in contents if isinstance(size, int | Expr) and dim_text.is_nameable(size)]
        if not 0 < len(sizes) == len(contents) <= _SHOWN_CONTENTS:
            return piece
        remark = f"# holds {', '.join(map(dim_text.show, sizes))} in the whole model"
        return piece._replace(above=(*piece.above, _as_comment(remark)))

    def _copy(self, value: ValueHandle, site: Site, role: DeclarationRole, index: int) -> Piece:
        if self.names[value] != value.name:
            self.text.replace(site.declared_name_span(role, index), spell(self.names[value]))
        return self.text.take(items_of(self.source, site, role), index)

    def _initializers(self) -> tuple[list[Piece], list[Piece]]:
        """What they add to the inputs, and to the values."""
        inputs, values = [], []
        must_be_inputs = (ir_version(self.cut.site) or 4) < 4
        for value in self.cut.initializers:
            assert value.definition and value.initializer
            site, role, index, _ = value.initializer
            if role == "inputs":
                inputs.append(self._copy(value, site, "inputs", index))
                continue
            values.append(self._copy(value, site, "values", index))
            if value.definition.role == "inputs" or must_be_inputs:
                fact = _with_sizes(self.surroundings.fact(value), self.dimensions.named)
                inputs.append(self._declaration(value, fact, ("inputs",)))
        return inputs, values

    def _declared_types(self) -> Iterator[Piece]:
        """Yields the declared types of the values inside. Only they tell what a custom operator gives."""
        boundary = {*self.cut.inputs, *self.cut.outputs}
        for site in dict.fromkeys(place.site for place in self.cut.nodes):
            for name, facts in self.surroundings.scope(site).declarations.types.items():
                if (value := self.model.value(site, name)) in self.names and value.producer and value not in boundary:
                    fact = _with_sizes(reduce(refine, facts), self.dimensions.named)
                    yield from (self._declaration(value, fact, ("values", "outputs")),) if fact.declaration() else ()

    # The whole

    def _header(self, infer_with: Callable[[str], Inference]) -> str:
        main, used = self.tree.main, domains_of(self.callees)
        headers = [self.cut.site.root.graph.header, main.header if main else None]
        known: dict[str, int] = {}
        for header in (*headers, *(self.tree.graphs[index].header for index in self.functions)):
            known |= {domain: v for domain, v in (schemas.opsets_of(header) or {}).items() if domain not in known}
        opsets = {domain: version for domain, version in known.items() if domain in used}
        if main and main.header:
            opsets, origin = opsets or dict(list(known.items())[:1]), self.tree.graphs.start(0)
            for number, entry in enumerate(entry for entry in main.header.entries if entry.key == "opset_import"):
                self.text.replace(entry.value_span.shifted(origin), "[]" if number else imports_text(opsets))
            return self.text.take_text(main.header.span.shifted(origin))
        guessed = sorted((used or {""}) - known.keys())
        opsets = {domain: schemas.newest_opset(domain) or 1 for domain in guessed} | opsets
        if "" in guessed:
            histories = (schemas.history("", callee.name) for callee in self.callees if not callee.domain)
            versions = sorted({schema.since for history in histories for schema in history}, reverse=True)
            versions = versions or [opsets[""]]
            fitting = (v for v in versions if not _has_errors(infer_with(_new_header(opsets | {"": v}))))
            opsets[""] = next(fitting, versions[0])
        if guessed:
            self.notes.append(f"the text names no opsets, so the cut imports {imports_text(opsets)}")
        return _new_header(opsets)

    def _carried(self, kind: str) -> str:
        """The metadata of the model or of the graph, without what is about other parts of it."""
        patch: dict[str, Any] = {}
        for found in self.comments:
            if found.kind == kind and (kind == "model" or (found.site == self.cut.site and not found.site.is_function)):
                patch |= {field: value for field, value in found.patch.items() if field not in _OF_THE_WHOLE}
        if kind == "graph" and (annotations := list(self._annotations())):
            patch[ANNOTATIONS] = annotations
        return carried.comment(kind, patch)

    def _annotations(self) -> Iterator[dict[str, Any]]:
        """Gives the annotations of the cut's values, from its own graph and those around it."""
        for each in self.model.carried_uses.annotations:
            names = {name: self.names.get(self.model.value(each.site, name), "") for name in each.names}
            if names.get(each.tensor) and _encloses(each.site, self.cut.site):
                yield each.renamed(names)

    def _infer(self, header: str, inputs: list[Fact]) -> Inference:
        text = self._text(header, inputs, [ANYTHING] * len(self.cut.outputs))
        return infer(parse(text, kind="model"), replace(self.inference.environment, dims={}))

    def _text(self, header: str, input_facts: list[Fact], output_facts: list[Fact]) -> str:
        cut, style = self.cut, self.text.style
        defaults, initializers = self._initializers()
        inputs = [self._declaration(v, f, ("inputs", "values")) for v, f in zip(cut.inputs, input_facts, strict=True)]
        inputs = [self._with_contents(piece, value) for piece, value in zip(inputs, cut.inputs, strict=True)]
        outputs = [
            self._declaration(v, f, ("outputs", "values")) for v, f in zip(cut.outputs, output_facts, strict=True)
        ]
        values = [*initializers, *self._declared_types()]
        name = spell(f"{cut.site.graph.name}_part".removeprefix("_"))
        opening = [header + self._carried("model"), name]
        lines = [style.graph(opening, [*inputs, *defaults], outputs, values, self.nodes, self._carried("graph"))]
        for index in self.functions:
            lines += ["", *style.lines([graphs_of(self.source, self.tree).piece(index)], "")]
        legend = [f"# {name} is {size} in the whole model" for name, size in self.dimensions.made_up.items()]
        return style.newline.join([*map(_as_comment, legend), *lines, ""])


def _as_comment(text: str) -> str:
    """The names in it may hold anything."""
    return " ".join(text.splitlines()).replace("onnx-lsp:", "onnx-lsp")


def _new_header(opsets: Mapping[str, int]) -> str:
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    version = max(onnx.helper.find_min_ir_version_for(imports, ignore_unknown=True), 10)  # 10 has overloads
    return f"<ir_version: {version}, opset_import: {imports_text(opsets)}>"


def _encloses(outer: Site, site: Site | None) -> bool:
    return site is not None and (site == outer or _encloses(outer, site.parent))


def _has_errors(inference: Inference) -> bool:
    return bool(inference.main and inference.main.has_errors)


def _with_sizes(fact: Fact, size_of: Callable[[Dim], Dim]) -> Fact:
    """Only what a declared type can say."""
    shape = None if fact.shape is None else map(size_of, fact.shape)
    return Fact(fact.kind, fact.element, shape, inner=fact.inner and _with_sizes(fact.inner, size_of))


def _of_inputs(size: Dim) -> Dim:
    return size if all(symbol.kind == "model" for symbol in symbols_of(size)) else UNKNOWN


def _is_exact(fact: Fact) -> bool:
    if fact.inner:
        return _is_exact(fact.inner)
    return bool(fact.element) and fact.shape is not None and UNKNOWN not in fact.shape


def _completed(fact: Fact, whole: Fact, name_of: Callable[[Dim], Dim]) -> Fact:
    """Gives a name to each size that only the whole model can tell."""
    if fact.inner and whole.inner:
        return fact.replace(inner=_completed(fact.inner, whole.inner, name_of))
    if not (fact.shape and whole.shape):
        return fact
    sizes = zip(fact.shape, whole.shape, strict=True)
    return fact.replace(shape=[name_of(original) if size is UNKNOWN else size for size, original in sizes])
