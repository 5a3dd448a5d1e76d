"""The syntax tree.

Nothing here changes after parsing. Every element counts its spans from its own first character, so an edit
elsewhere leaves it valid and the next tree shares it. Elements compare by identity.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from operator import attrgetter
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from onnx_lsp.text.syntax.chunks import Chunks, NodeList
from onnx_lsp.text.syntax.text import Offsets, Span
from onnx_lsp.text.syntax.tokens import spell

NOWHERE = Span(0, 0)


@dataclass(eq=False, slots=True)
class TypeExpr:
    kind: str  # "tensor", or one of tokens.TYPE_CONSTRUCTORS
    element: str = ""  # of a tensor, or the key of a map
    dims: tuple[int | str | None, ...] | None = None  # None for an unknown rank
    dim_spans: tuple[Span, ...] = ()
    inner: TypeExpr | None = None
    inner_start: int = 0
    opaque: tuple[str | None, str | None] = (None, None)  # domain and name
    length: int = 0


class Pair(NamedTuple):
    """`"key" : value` in an opset list, in metadata or in external data."""

    key: str
    value: str | int
    key_span: Span
    value_span: Span


@dataclass(eq=False, slots=True, weakref_slot=True)
class Tensor:
    """A typed literal, which starts at its type. The values stay one piece of text until they are needed."""

    type: TypeExpr
    name: str
    data: str | None  # what stands between the braces
    external: tuple[Pair, ...] | None
    data_span: Span  # with the braces or brackets


class Reference(NamedTuple):
    """`@name`: an attribute of the enclosing function."""

    name: str


@dataclass(eq=False, slots=True)
class Attribute:
    name: str
    name_span: Span
    annotation: str = ""
    annotation_span: Span = NOWHERE
    kind: str = ""  # one of tokens.ATTRIBUTE_KINDS; empty if nothing says
    is_list: bool = False
    values: tuple[AttributeValue, ...] = ()
    spans: tuple[Span, ...] = ()
    value_span: Span = NOWHERE  # NOWHERE for a function's attribute with no default
    length: int = 0

    @property
    def reference(self) -> str | None:
        if not self.is_list and self.values and isinstance(self.values[0], Reference):
            return self.values[0].name
        return None

    @property
    def body(self) -> Graph | None:
        if not self.is_list and self.values and isinstance(self.values[0], Graph):
            return self.values[0]
        return None


class Callee(NamedTuple):
    """What a node calls: an operator, or a local function."""

    domain: str
    name: str
    overload: str = ""

    def __str__(self) -> str:
        path = ".".join(map(spell, [*self.domain.split("."), self.name] if self.domain else [self.name]))
        return f"{path}:{spell(self.overload)}" if self.overload else path


class Operation:
    """A callee with its attributes. Nodes that spell it alike usually share one, which lets inference be memoised."""

    __slots__ = ("attributes", "bodies", "callee", "has_references")

    def __init__(self, callee: Callee, attributes: tuple[Attribute, ...]) -> None:
        self.callee = callee
        self.attributes = attributes
        self.bodies = {index: body for index, attribute in enumerate(attributes) if (body := attribute.body)}
        self.has_references = any(attribute.reference is not None for attribute in attributes)

    def index_of(self, name: str) -> int | None:
        return next((index for index, attribute in enumerate(self.attributes) if attribute.name == name), None)


@dataclass(eq=False, slots=True)
class Layout:
    """Where the parts of a node stand. An omitted name has an empty span."""

    label: Span | None = None
    outputs: list[Span] = field(default_factory=list)
    callee: Span | None = None  # with domain and overload
    operator: Span | None = None  # the name alone
    attribute_list: Span | None = None  # with the angle brackets
    attributes: list[Span] = field(default_factory=list)
    operand_list: Span | None = None  # with the parentheses
    inputs: list[Span] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Node:
    label: str | None
    outputs: tuple[str, ...]
    operation: Operation
    inputs: tuple[str, ...]
    length: int
    # The layout, or the text to get it from: `parser.layout_of` answers either way.
    placement: Layout | str
    broken: bool = False  # it has a syntax error, and holds what was read before that

    @property
    def reads(self) -> tuple[str, ...]:
        """Its operands, and the values that its bodies capture."""
        if not self.operation.bodies:
            return self.inputs
        return (*self.inputs, *chain.from_iterable(body.captures for body in self.operation.bodies.values()))


@dataclass(eq=False, slots=True)
class Declaration:
    """An input, an output, an initializer or a value's declared type."""

    type: TypeExpr | None
    name: str
    name_span: Span
    tensor: Tensor | None
    length: int
    broken: bool = False


@dataclass(eq=False, slots=True)
class HeaderEntry:
    key: str
    key_span: Span
    value: int | str | tuple[Pair, ...]
    value_span: Span


@dataclass(eq=False, slots=True)
class Header:
    entries: tuple[HeaderEntry, ...]
    span: Span
    broken: bool

    def get(self, key: str) -> HeaderEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.key == key), None)

    def text(self, key: str) -> str:
        entry = self.get(key)
        return entry.value if entry and isinstance(entry.value, str) else ""

    def pairs(self, key: str) -> list[Pair]:
        return [pair for e in self.entries if e.key == key and isinstance(e.value, tuple) for pair in e.value]


Item = TypeVar("Item", "Node", "Declaration", "Graph")


@dataclass(eq=False)
class Items(Generic[Item]):
    """A list of items and where each starts, counted from the start of the graph (or text) that holds the list."""

    items: list[Item] = field(default_factory=list)
    starts: Offsets = field(default_factory=lambda: np.empty(0, np.int64))
    span: Span | None = None  # with the brackets; None if they are not written
    fragile: tuple[int, ...] = ()  # items with a syntax problem in or right after them

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __getitem__(self, index: int) -> Item:
        return self.items[index]

    @cached_property
    def by_name(self) -> dict[str, int]:
        """The index of the last declaration, or graph, of each name."""
        return dict(zip(map(attrgetter("name"), self.items), count()))

    def start(self, index: int) -> int:
        return int(self.starts[index])

    def span_of(self, index: int) -> Span:
        start = self.start(index)
        return Span(start, start + self.items[index].length)

    def index_before(self, offset: int) -> int:
        """The last item that starts at or before the offset, or -1."""
        return int(self.starts.searchsorted(offset, "right")) - 1

    def index_at(self, offset: int) -> int | None:
        index = self.index_before(offset)
        return index if index >= 0 and self.span_of(index).touches(offset) else None


@dataclass(eq=False)
class Graph:
    """The main graph, a function, a body, or a bare list of nodes. It starts at its header, if it has one."""

    header: Header | None = None
    name: str = ""
    name_span: Span = NOWHERE
    attributes: tuple[Attribute, ...] = ()  # of a function
    attribute_spans: tuple[Span, ...] = ()
    inputs: Items[Declaration] = field(default_factory=Items)
    outputs: Items[Declaration] = field(default_factory=Items)
    values: Items[Declaration] = field(default_factory=Items)  # initializers and declared types
    nodes: Items[Node] = field(default_factory=Items)
    length: int = 0
    broken: bool = False  # its signature could not be read to the end

    @cached_property
    def callee(self) -> Callee:
        """How a node calls this function."""
        if self.header is None:
            return Callee("", self.name)
        return Callee(self.header.text("domain"), self.name, self.header.text("overload"))

    @cached_property
    def chunks(self) -> Chunks:
        return self.nodes.items.chunks if isinstance(self.nodes.items, NodeList) else Chunks(self.nodes.items)

    @property
    def producers(self) -> dict[str, int]:
        """The index of the last node that assigns each name. For a few names, `chunks.producer` is quicker."""
        return self.chunks.producers

    @cached_property
    def captures(self) -> tuple[str, ...]:
        """The names that it reads before it defines them, in order."""
        free = set(self.outputs.by_name)
        chunks = self.chunks.chunks
        mentioned = self.chunks.mentioned(frozenset(free.union(*(chunk.captures for chunk in chunks))), "captures")
        for chunk, names in zip(reversed(chunks), reversed(mentioned), strict=True):
            free -= chunk.producers.keys() & names
            free.update(chunk.captures)
        free -= {"", *self.inputs.by_name, *(value.name for value in self.values if value.tensor)}
        reads = chain(*(chunk.captures for _, chunk in self.chunks), self.outputs.by_name)
        return tuple(dict.fromkeys(filter(free.__contains__, reads)))

    @cached_property
    def depth(self) -> int:
        """How many levels of graphs it has, with itself."""
        operations = chain.from_iterable(chunk.operations for _, chunk in self.chunks)
        return 1 + max((body.depth for operation in operations for body in operation.bodies.values()), default=0)

    @cached_property
    def node_count(self) -> int:
        """With the nodes in its bodies."""
        return self.callees.total() if self.depth > 1 else len(self.nodes)

    @cached_property
    def callees(self) -> Counter[Callee]:
        """How many nodes in it or in its bodies call each."""
        inner = (body.callees.elements() for node in self.nodes for body in node.operation.bodies.values())
        return Counter(chain(map(attrgetter("operation.callee"), self.nodes), *inner))

    @cached_property
    def mentions(self) -> frozenset[object]:
        """Every name and callee in it or in its bodies."""
        return frozenset[object]().union(*self.mention_sets)

    @cached_property
    def mention_sets(self) -> list[frozenset[object]]:
        """The same in pieces, which versions share."""
        return [frozenset(self.outputs.by_name), *(names for _, chunk in self.chunks for names in chunk.mention_sets)]


AttributeValue = int | float | str | Reference | TypeExpr | Tensor | Graph
TreeKind = Literal["model", "function", "nodes"]


class SyntaxProblem(NamedTuple):
    span: Span
    message: str
    code: str = "syntax-error"
    suggestion: str = ""  # text that would put the span right


@dataclass(eq=False, slots=True)
class Tree:
    """A whole text. Its own spans count from the start of the text."""

    text: str
    kind: TreeKind  # a bare graph is a "model" with no header
    graphs: Items[Graph]
    problems: list[SyntaxProblem]
    unread: list[Span]  # items that a syntax error cut short; any name in them may be used there
    unread_definitions: list[Span]  # those of them that may also define any name in them

    @property
    def main(self) -> Graph | None:
        return self.graphs[0] if self.graphs and self.kind != "function" else None

    @property
    def functions(self) -> list[Graph]:
        return self.graphs.items[self.kind != "function" :]

    @property
    def has_errors(self) -> bool:
        return any(problem.code in ("syntax-error", "limit-exceeded") for problem in self.problems)
