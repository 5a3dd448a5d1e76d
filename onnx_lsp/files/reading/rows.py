"""Lines of the text for reading, with the way from each word back to the ONNX text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from onnx_lsp.text.syntax.parser import layout_of
from onnx_lsp.text.syntax.sites import Site
from onnx_lsp.text.syntax.text import Span


class Part(NamedTuple):
    """This is one word of a node. Its span takes time to find, and few are ever asked for."""

    role: Literal["outputs", "callee", "attributes", "inputs"]
    position: int = 0


class Cell(NamedTuple):
    text: str
    origin: Span | Part | None = None
    is_constant: bool = False  # it spells a value, where the ONNX text has a name


class Row(NamedTuple):
    start: int  # in the ONNX text
    cells: list[Cell]
    node: tuple[Site, int] | None = None

    @property
    def text(self) -> str:
        return "".join(cell.text for cell in self.cells)

    def located(self, *, with_constants: bool = True) -> Iterator[tuple[Span, Span]]:
        """For each cell with an origin: its columns, and its span in the ONNX text."""
        column = 0
        for text, origin, is_constant in self.cells:
            span = self._span_of(origin) if isinstance(origin, Part) else origin
            if span and (with_constants or not is_constant):
                yield Span(column, column + len(text)), span
            column += len(text)

    def _span_of(self, part: Part) -> Span | None:
        assert self.node
        site, index = self.node
        layout = layout_of(site.graph.nodes[index])
        span: Span | None = layout.callee if part.role == "callee" else getattr(layout, part.role)[part.position]
        return span and span.shifted(site.node_start(index))


class Inlined(NamedTuple):
    """A constant that has no row of its own, and the operand where it first stands."""

    span: Span
    row: int
    cell: int


def with_commas(items: list[list[Cell]]) -> Iterator[Cell]:
    for number, cells in enumerate(items):
        yield from (Cell(", "), *cells) if number else cells
