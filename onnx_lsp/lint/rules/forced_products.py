"""Several dynamic sizes whose product a node holds at one value, as a Reshape to traced sizes does."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.shapes import dim_text, dims, operands
from onnx_lsp.graph.shapes.conditions import Condition
from onnx_lsp.graph.shapes.expressions import Dim, Opaque, Symbol, from_terms, terms_of
from onnx_lsp.graph.shapes.facts import Shape
from onnx_lsp.graph.shapes.scope import Scope
from onnx_lsp.lint.findings.finding import Fix
from onnx_lsp.text.syntax.sites import Site


class Product(NamedTuple):
    sizes: Dim
    value: int

    def __str__(self) -> str:
        return f"{dim_text.show(self.sizes)} == {self.value}"


@lru_cache(1 << 12)
def product_forced_by(condition: Condition) -> Product | None:
    """In lowest terms, so that layers of different widths give the same one. Empty tensors do not count."""
    if condition.relation in ("at-most", "multiple") or any(symbol.kind != "model" for symbol in condition.symbols):
        return None
    ways = [way for pair in condition.alternatives if (way := _in_lowest_terms(*pair)) is None or way.value]
    only = ways[0] if len(ways) == 1 else None
    return only if only and _multiplied(only.sizes) == condition.symbols else None


def _in_lowest_terms(left: Dim, right: Dim) -> Product | None:
    sizes, value = (right, left) if isinstance(left, int) else (left, right)
    if isinstance(sizes, int) or not isinstance(value, int):
        return None
    terms = dict(terms_of(sizes))
    if min(terms.values()) > 0:  # else the number belongs to a product such as (H - 2) * (W - 2)
        value -= terms.pop((), 0)
    shared = math.gcd(value, *terms.values())
    return Product(from_terms({atoms: factor // shared for atoms, factor in terms.items()}), value // shared)


def _multiplied(sizes: Dim) -> set[Symbol]:
    """The names that stand in a product with a dynamic size."""
    found: set[Symbol] = set()
    for atoms, factor in terms_of(sizes).items():
        if len(atoms) > 1 and factor > 0:
            found.update(*(atom.symbols for atom in atoms))
        elif len(atoms) == 1 and isinstance(atoms[0], Opaque) and atoms[0].function == "//":
            found |= _multiplied(atoms[0].arguments[0])
    return found


def open_target_fixes(site: Site, scope: Scope, index: int) -> Iterator[Fix]:
    """For a Reshape to constant sizes."""
    inputs = scope.outcomes[index].inputs
    if site.graph.nodes[index].operation.callee == ("", "Reshape", "") and len(inputs) == 2:
        data, given = inputs
        target = [size for size in (given and given.contents) or () if isinstance(size, int) and size > 0]
        is_constant = given and given.shape == (len(target),)
        if is_constant and data and data.shape and (opened := _opened(data.shape, target)):
            yield Fix(f"Reshape to {operands.bracketed(opened)}", partial(_retarget, site, index, opened))


def _opened(shape: Shape, target: list[int]) -> tuple[int, ...] | None:
    """The target with its leading sizes left to the operand, where each stands for one dynamic axis, or one for all.

    Otherwise too much is open: [10, 2, 4] from [seq, batch, 8] may hold a batch of 1 in its first size or its second.
    """
    dynamic = max((axis + 1 for axis, size in enumerate(shape) if not isinstance(size, int)), default=0)
    row = dims.product(shape[dynamic:])
    if not isinstance(row, int) or not row:
        return None
    if len(target) == 2 and target[1] == row:
        return -1, row
    rest = target[dynamic:]
    fits = dynamic and rest and row % math.prod(rest) == 0
    return (*[0] * (dynamic - 1), -1, *rest) if fits else None


def _retarget(site: Site, index: int, target: tuple[int, ...], edit: Editor) -> None:
    node = edit.graph(site).as_read[index]
    old = node.inputs[1]
    node.set_operand(1, Builder.before(node).literal("int64", target, f"{node.output}_shape"))
    del node.attributes["allowzero"]
    node.graph.prune([old], heir=node)
