"""Writes the rows of the text for reading. docs/reading.md describes it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple

from onnx_lsp.files.reading.attributes import attribute_text, is_default, shortened
from onnx_lsp.files.reading.constants import NamedDigest, is_plain_constant, is_small, short_name, tensor_text
from onnx_lsp.files.reading.names import ShortNames, spelled
from onnx_lsp.files.reading.rows import Cell, Inlined, Part, Row, with_commas
from onnx_lsp.graph.model.blocks.hierarchy import Block
from onnx_lsp.graph.model.blocks.sections import Section
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.lint.analysis.contents import table_of_contents
from onnx_lsp.lint.analysis.stored import parameter_count, parameters_by_node
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import DECLARATION_ROLES, DeclarationRole, Site
from onnx_lsp.text.syntax.spelling import printable, rounded
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tree import Attribute, Operation, Tensor

_INDENT = "  "
_CONTENTS_ROWS = 14
_WIDTH = 80
_SHARED = 3  # readers; a weight with as many is declared once, by its name


class _Constant(NamedTuple):
    text: str
    span: Span


class Writer:
    """The rows follow the order of the model's text."""

    def __init__(self, model: Model, digest: NamedDigest) -> None:
        self.model, self.text, self.digest = model, model.tree.text, digest
        self.rows: list[Row] = []
        self.inlined: dict[Span, Inlined] = {}
        self.folds: list[tuple[int, int]] = []  # the first and the last row of each list, and of each run of a block
        self._contents()
        for site in model.top_level:
            self._header(site)
            _GraphWriter(self, site, None, "").write("")
            self.add(site.origin + site.graph.length, "")
        self._metadata()

    def add(self, start: int, *cells: str | Cell, node: tuple[Site, int] | None = None) -> None:
        self.rows.append(Row(start, [Cell(cell) if isinstance(cell, str) else cell for cell in cells], node))

    def verbatim(self, span: Span) -> Cell:
        return Cell(shortened(span.of(self.text)), span)

    def _contents(self) -> None:
        if (main := self.model.main) is None:
            return
        hierarchy = self.model.hierarchy(main)
        by_node = parameters_by_node(hierarchy)

        def parameters(section: Section) -> int:
            return sum(by_node[graph][index] for graph, indexes in section.nodes for index in indexes)

        size_of = parameters if any(by_node[hierarchy]) else attrgetter("node_count")
        if not (entries := table_of_contents(hierarchy, size_of, parameters, _CONTENTS_ROWS)):
            return
        titles = [printable(entry.title) for entry in entries]
        width = min(max(map(len, titles)), _WIDTH // 2)
        self.add(0, f"# {rounded(sum(map(parameter_count, self.model.tree.graphs)))} parameters")
        for entry, title in zip(entries, titles, strict=True):
            count, kind = sum(map(parameters, entry.sections)), printable(entry.kind)
            self.add(0, f"#   {title:<{width}}  {rounded(count) if count else '':>6}  {kind}".rstrip())
        self.add(0, "")

    def _header(self, site: Site) -> None:
        if header := site.graph.header:
            shown = (e for e in header.entries if e.key in ("ir_version", "opset_import", "domain", "overload"))
            spans = [Span(entry.key_span.start, entry.value_span.end).shifted(site.origin) for entry in shown]
            self.add(site.origin, "<", *with_commas([[Cell(shortened(s.of(self.text), 400), s)] for s in spans]), ">")

    def _metadata(self) -> None:
        main, end = self.model.main, len(self.text)
        for entry in main.graph.header.entries if main and main.graph.header else ():
            if entry.key == "metadata_props" and isinstance(entry.value, tuple):
                for pair in entry.value:
                    self.add(end, f"# {shortened(pair.key)}: {shortened(str(pair.value))}")
            elif entry.key in ("producer_name", "producer_version", "model_version", "doc_string"):
                self.add(end, f"# {entry.key}: {shortened(str(entry.value))}")


class _GraphWriter:
    def __init__(self, writer: Writer, site: Site, outer: _GraphWriter | None, indent: str) -> None:
        self._writer, self._site, self._graph, self._outer, self._indent = writer, site, site.graph, outer, indent
        self._hierarchy, self._opsets = writer.model.hierarchy(site), schemas.opsets_of(site.root.graph.header) or {}
        self._section = self._hierarchy.root
        self._open: dict[Block, int] = {}  # the row at which each block around the section began
        self._attributes: dict[Operation, list[tuple[int, str]]] = {}
        self._hidden: set[int] = set()
        self._constants = dict(self._inlinable())
        declared = (name for name in self._hierarchy.wiring.weights if name not in self._constants)
        self._names = ShortNames(self._hierarchy, self._hidden, declared)

    @cached_property
    def _weight_inputs(self) -> set[str]:
        """Up to IR version 3, each weight had to be an input too."""
        header = self._site.root.graph.header
        version = header.get("ir_version") if header else None
        is_old = version and isinstance(version.value, int) and version.value < 4
        return {each.name for each in self._graph.values if each.tensor} if is_old else set()

    def _inlinable(self) -> Iterator[tuple[str, _Constant]]:
        site, graph, writer = self._site, self._graph, self._writer
        interface = {*graph.inputs.by_name.keys() - self._weight_inputs, *graph.outputs.by_name}

        def stands_in_place(name: str, tensor: Tensor | None) -> bool:
            readers = len(graph.chunks.readers(name))
            return name not in interface and readers > 0 and (readers < _SHARED or not tensor or is_small(tensor))

        for index, each in enumerate(graph.values):
            if each.tensor and each.name not in graph.producers and stands_in_place(each.name, each.tensor):
                text = tensor_text(each.tensor, short_name(each.name), partial(writer.digest, each.name))
                yield each.name, _Constant(text, graph.values.span_of(index).shifted(site.origin))
        for index, node in enumerate(graph.nodes):
            if is_plain_constant(node) and graph.producers[node.outputs[0]] == index:
                value = next(iter(node.operation.attributes[0].values), None)
                if stands_in_place(node.outputs[0], value if isinstance(value, Tensor) else None):
                    self._hidden.add(index)
                    yield (
                        node.outputs[0],
                        _Constant(self._shown(index)[0][1].partition(" = ")[2], site.node_span(index)),
                    )

    def write(self, lead: str, close: str = "") -> None:
        site, writer = self._site, self._writer
        self._signature(lead)
        first = len(writer.rows) - 1
        for index in range(len(self._graph.nodes)):
            if index not in self._hidden:
                self._enter(self._names.section_of(index), site.node_start(index))
                self._node(index)
        self._leave(None)
        writer.folds.append((first, len(writer.rows) - 1))
        end = site.origin + self._graph.length
        writer.add(end - 1, self._indent, Cell("}", Span(end - 1, end)), close)

    def _signature(self, lead: str) -> None:
        site, graph, writer = self._site, self._graph, self._writer
        head = [Cell(self._indent + lead), writer.verbatim(site.name_span)]
        if spans := [[self._default(*pair)] for pair in zip(graph.attributes, graph.attribute_spans, strict=True)]:
            head += [Cell(" <"), *with_commas(spans), Cell(">")]
        start = site.name_span.start
        for role, opener, closer in zip(DECLARATION_ROLES, (" (", " => (", " <"), "))>", strict=True):
            items = list(self._declarations(role))
            joined = [Cell(opener), *with_commas([cells for _, cells in items]), Cell(closer)]
            if not items or (role != "values" and sum(len(cell.text) for cell in (*head, *joined)) < _WIDTH):
                head += joined if items or role != "values" else ()
                continue
            writer.folds.append((len(writer.rows), len(writer.rows) + len(items)))
            writer.add(start, *head, opener)
            for number, (start, cells) in enumerate(items, 1):
                writer.add(start, self._indent + _INDENT, *cells, "," if number < len(items) else "")
            head, start = [Cell(self._indent + closer)], max(c.origin.end for c in cells if isinstance(c.origin, Span))
        writer.add(start, *head, " {")

    def _default(self, attribute: Attribute, span: Span) -> Cell:
        """An attribute of a function."""
        span, value = span.shifted(self._site.origin), next(iter(attribute.values), None)
        if attribute.is_list or not isinstance(value, Tensor):
            return self._writer.verbatim(span)
        return Cell(f"{spelled(attribute.name)} = {tensor_text(value, '', partial(self._writer.digest, ''))}", span)

    def _declarations(self, role: DeclarationRole) -> Iterator[tuple[int, list[Cell]]]:
        site, writer = self._site, self._writer
        for index, each in enumerate(site.declarations(role)):
            start, name = site.declaration_start(role, index), site.declared_name_span(role, index)
            if role == "values" and (not each.tensor or each.name in self._constants):
                continue
            if role == "inputs" and each.name in self._weight_inputs:
                continue
            cells = [Cell(self.operand(each.name), name)]
            if each.tensor:
                data = each.tensor.data_span.shifted(start)
                cells += [Cell(" = "), Cell(tensor_text(each.tensor, "", partial(writer.digest, each.name)), data)]
            elif each.type:
                cells = [writer.verbatim(Span(start, start + each.type.length)), Cell(" "), *cells]
            yield start, cells

    def _enter(self, section: Block, start: int) -> None:
        if section is not self._section:
            self._leave(section)
            self._section, rows = section, self._writer.rows
            if not rows[-1].text.endswith("{"):
                self._writer.add(start, "")
            self._open |= {block: len(rows) for block in section.chain[1:] if block not in self._open}
            kind = f" ({section.kind})" if section.kind else ""
            self._writer.add(start, printable(f"{self._indent}{_INDENT}# /{section.path}{kind}"))

    def _leave(self, section: Block | None) -> None:
        for block in [block for block in self._open if section is None or not block.holds(section)]:
            self._writer.folds.append((self._open.pop(block), len(self._writer.rows) - 1))

    def _shown(self, index: int) -> list[tuple[int, str]]:
        """The attributes that say something, by position. A body's text is empty."""
        operation, site = self._graph.nodes[index].operation, self._site
        if operation not in self._attributes:
            self._attributes[operation] = [
                (
                    at,
                    attribute_text(
                        operation,
                        at,
                        site.attribute_start(index, at),
                        self._writer.text,
                        partial(self._writer.digest, ""),
                    ),
                )
                for at, attribute in enumerate(operation.attributes)
                if not is_default(operation.callee, attribute, self._opsets)
            ]
        return self._attributes[operation]

    def is_constant(self, name: str) -> bool:
        return name in self._constants or bool(
            self._outer and name in self._graph.captures and self._outer.is_constant(name)
        )

    def operand(self, name: str, cell: int | None = None) -> str:
        """`cell` is its place in the next row."""
        if constant := self._constants.get(name):
            if cell is not None and constant.span not in self._writer.inlined:
                listed = self._graph.inputs.by_name.get(name)  # up to IR version 3
                as_input = () if listed is None else (self._graph.inputs.span_of(listed).shifted(self._site.origin),)
                for span in (constant.span, *as_input):
                    self._writer.inlined[span] = Inlined(span, len(self._writer.rows), cell)
            return constant.text
        if self._outer and name in self._graph.captures:
            word = self._outer.operand(name, cell)
            return f"../{word}" if self._names.has(word) and not self._outer.is_constant(name) else word
        return self._names.name(name, self._section) if name else '""'

    def _node(self, index: int) -> None:
        site, writer, node = self._site, self._writer, self._graph.nodes[index]
        start, indent = site.node_start(index), self._indent + _INDENT
        results = [[Cell(self.operand(name), Part("outputs", at))] for at, name in enumerate(node.outputs)]
        callee = Cell(printable(str(node.operation.callee)), Part("callee"))
        cells = [Cell(indent), *with_commas(results), Cell(" = " if results else "= "), callee]
        attributes = self._shown(index)
        if node.operation.bodies:
            writer.add(start, *cells, " <", node=(site, index))
            for number, (at, text) in enumerate(attributes, 1):
                comma = "," if number < len(attributes) else ""
                if at in node.operation.bodies:
                    body = _GraphWriter(writer, site.body(index, at), self, indent + _INDENT)
                    body.write(f"{spelled(node.operation.attributes[at].name)} = ", comma)
                else:
                    cell = Cell(text, Part("attributes", at))
                    writer.add(site.attribute_start(index, at), indent + _INDENT, cell, comma, node=(site, index))
            cells, start = [Cell(f"{indent}>")], start + layout_of(node).attributes[-1].end
        elif attributes:
            cells += [
                Cell(" <"),
                *with_commas([[Cell(text, Part("attributes", at))] for at, text in attributes]),
                Cell(">"),
            ]
        cells.append(Cell(" ("))
        for at, name in enumerate(node.inputs):
            cells += [Cell(", ")] if at else []
            cells.append(Cell(self.operand(name, len(cells)), Part("inputs", at), self.is_constant(name)))
        writer.rows.append(Row(start, [*cells, Cell(")")], (site, index)))
