"""Values, nodes and graphs that show each change at once: uses, types and constants are always current.

A body is a graph like any other, and its nodes read the values of the graphs around it directly. `reading.py` makes a
graph from a text, `builder.py` adds nodes, and `write_back.py` turns all changes into edits of that text.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, Final, Literal, NamedTuple

from numpy.typing import NDArray

from onnx_lsp.graph import traits
from onnx_lsp.graph.live.attributes import Attributes
from onnx_lsp.graph.model.handles import Model, NodeHandle, array_of, constant_of, opsets_at, value_of
from onnx_lsp.graph.model.names import Names, value_names
from onnx_lsp.graph.model.order import in_order
from onnx_lsp.graph.shapes.evaluator import Evaluator
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact, refine
from onnx_lsp.graph.shapes.scope import Outcome, Pace, Scope
from onnx_lsp.graph.text_edits.listings import Listing
from onnx_lsp.text.spec import schemas
from onnx_lsp.text.spec.schemas import Schema
from onnx_lsp.text.syntax import tree
from onnx_lsp.text.syntax.sites import DeclarationRole, Site
from onnx_lsp.text.syntax.tree import Callee, Operation, Tensor

SMALL = 1024  # elements; a constant this small is kept in memory, and shared freely
_AS_READ: Final = Fact("as it was read")  # stands for the fact in the text's own inference, until that is asked for
_spelt = cache(Callee.__str__)


class Value:
    """An input, an initializer, a result, or a name that nothing defines."""

    __slots__ = (
        *("_fact", "_type", "array", "first_name", "graph", "is_declared", "is_fixed", "is_pinned", "literal"),
        *("name", "new_element", "new_numbers", "producer", "readers", "role"),
    )

    def __init__(self, name: str, graph: Graph, role: Role = "result", *, is_read: bool = False) -> None:
        self.name, self.graph, self.role = name, graph, role  # setting the name renames it wherever it stands
        self.first_name = name if is_read else None  # as the text has it
        self.producer: Node | None = None
        self.readers: dict[Node, None] = {}  # also those in bodies
        self.is_pinned = False  # more than operands use it, as a caller uses an output, so it must stay
        self.is_fixed = False  # it is an initializer that neither a caller nor training can change
        self.is_declared = True  # its declared type, if it has one, is to stay
        self.literal: Tensor | None = None  # of an initializer in the text
        self.array: NDArray[Any] | None = None  # of a new initializer, or of a small constant that has been read
        self.new_element = ""  # for its declarations
        self.new_numbers = ""  # the text for its literal
        self._fact: Fact | None = _AS_READ if is_read else None
        self._type: Fact | None = None

    def __str__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        return self is not OMITTED

    @property
    def uses(self) -> list[Use]:
        return [Use(node, at) for node in self.readers for at, each in enumerate(node.inputs) if each is self]

    @property
    def is_used(self) -> bool:
        return bool(self.readers) or self.is_pinned

    @property
    def is_read_once(self) -> bool:
        """Says whether one operand is all that needs it, so that its node can be merged into that reader."""
        return len(self.readers) == 1 and not self.is_pinned and next(iter(self.readers)).inputs.count(self) == 1

    @property
    def fact(self) -> Fact:
        """Returns what holds of it wherever the model runs. A size that is not certain is UNKNOWN."""
        fact = self._fact
        if fact is None or fact is _AS_READ:
            fact = self._inferred()
        return fact.certain if fact.doubt else fact

    def _inferred(self) -> Fact:
        if self._fact is _AS_READ:
            scope = self.graph.cautious_scope
            self._fact = scope.fact(self.first_name or "") if scope else ANYTHING
        elif self._fact is None and self.producer:
            for node in in_order([self.producer], _stale_producers, breaks_cycles=True):
                node.infer()
        return self._fact or ANYTHING

    def settle(self) -> None:
        """Keeps what the text's inference says of it, for a graph in which its first name means nothing."""
        self._fact, self._type, self.first_name = self._inferred(), self.type, None

    def assume(self, fact: Fact | None) -> None:
        """Sets what is known of it, or with None has that inferred again. So is all that is computed from it."""
        self._fact, pending = fact, list(self.readers)
        while pending:
            for result in pending.pop().outputs:
                if result._fact is not None and result is not OMITTED:
                    result._fact = None
                    pending += result.readers

    @property
    def type(self) -> Fact:
        """Returns its type as `check` showed it, which trusts declared names. A new value has its `fact`."""
        if self._type is None and self.first_name is not None:
            self._type = scope.fact(self.first_name) if (scope := self.graph.usual_scope) else ANYTHING
        return self._type or self.fact

    @type.setter
    def type(self, fact: Fact) -> None:
        self._type = fact

    def retype(self, element: str, numbers: str = "") -> None:
        """Gives its declarations another element type. An initializer also needs the text of its new `numbers`."""
        self.new_element, self.new_numbers, self.array = element, numbers, None
        self._type = self.type.without_contents.replace(element=element)
        self.assume(None if self.producer else self._type)

    @property
    def is_constant(self) -> bool:
        return self.is_fixed or (self.producer is not None and self.producer.operator == "Constant")

    @property
    def is_external(self) -> bool:
        """Says whether it is an initializer or a Constant whose numbers lie in a file."""
        attributes = self.producer.operation.attributes if self.producer else ()
        literals = (self.literal, *(value for each in attributes for value in each.values))
        return any(isinstance(each, Tensor) and each.external is not None for each in literals)

    @property
    def constant(self) -> NDArray[Any] | None:
        """Returns its numbers, if it is constant. That may read weights."""
        if self.array is not None or not self.is_constant:
            return self.array
        known, source = self.graph.root.small_arrays, self.producer.operation if self.producer else self.literal
        if (array := known.get(source)) is None:
            weights = self.graph.model.environment.weights
            array = constant_of(source, weights) if isinstance(source, Operation) else array_of(source, weights)
        if array is not None and array.size <= SMALL:
            self.array = known[source] = array
        return array


Role = Literal["input", "initializer", "result", "free"]


class Use(NamedTuple):
    node: Node
    operand: int


class LostAttribute(NamedTuple):
    """An attribute of a node in the text, whose part another node now plays."""

    node: NodeHandle
    name: str


class Node:
    """A node. An operand or a result that it leaves out is OMITTED."""

    __slots__ = (
        *("_operation", "at", "bodies", "follows_its_place", "graph", "heirlooms", "home", "inputs", "is_removed"),
        *("keeps_metadata", "label", "next", "operator", "outputs", "place", "previous", "slot"),
    )

    def __init__(self, graph: Graph, operation: Operation, label: str | None = None, at: int = -1) -> None:
        self.graph, self._operation, self.label = graph, operation, label
        self.operator = _spelt(operation.callee)  # as a text has it: `Add`, or `com.microsoft.Gelu`
        self.inputs: tuple[Value, ...] = ()  # changed through `set_inputs`
        self.outputs: tuple[Value, ...] = ()  # changed through `set_outputs`
        self.bodies: tuple[Graph, ...] = ()
        self.previous = self.next = self
        self.is_removed = False
        self.keeps_metadata = True  # its doc string and the like, which a `carry` comment holds
        self.home, self.at = graph, at  # where its text is; -1 for a new node
        self.slot = at  # the node of its graph's text whose line it has; -1 if it stands between those
        self.place, self.follows_its_place = at, False  # the node of that text that it stands at, before or after
        self.heirlooms: tuple[Node | Value | LostAttribute, ...] = ()  # these are gone, and it gets their remarks

    @property
    def operation(self) -> Operation:
        return self._operation

    @operation.setter
    def operation(self, operation: Operation) -> None:
        self._operation, self.operator = operation, _spelt(operation.callee)
        self._forget()

    @property
    def callee(self) -> Callee:
        return self._operation.callee

    @callee.setter
    def callee(self, callee: Callee) -> None:
        if callee != self.callee:
            self.operation = Operation(callee, self._operation.attributes)

    @property
    def attributes(self) -> Attributes:
        return Attributes(self)

    def attribute(self, name: str, default: Any = None) -> Any:
        position = self._operation.index_of(name)
        return default if position is None else value_of(self._operation.attributes[position])

    @property
    def schema(self) -> Schema | None:
        return schemas.find(self.callee.domain, self.callee.name, self.graph.root.opsets.get(self.callee.domain))

    @property
    def is_known(self) -> bool:
        """Says whether it is no custom operator, which may have effects beside its results."""
        return traits.is_registered(self.callee) or self.callee in self.graph.model.functions

    @property
    def origin(self) -> NodeHandle:
        """Returns the node as it was read. A new node has none."""
        assert self.at >= 0
        return NodeHandle(self.home.model, self.home.site, self.at)

    @property
    def input(self) -> Value:
        return self.inputs[0]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def results(self) -> list[Value]:
        """Returns the results that are not omitted."""
        return [each for each in self.outputs if each is not OMITTED]

    def operand(self, position: int) -> Value:
        return self.inputs[position] if position < len(self.inputs) else OMITTED

    @property
    def captures(self) -> list[Value]:
        """Returns the values that its bodies read from the graphs around them."""
        graphs = [inner for body in self.bodies for inner in body.graphs()]
        read = (value for each in graphs for node in each for value in node.inputs)
        outside = (v for v in (*read, *(v for each in graphs for v in each.outputs)) if v and v.graph not in graphs)
        return list(dict.fromkeys(outside))

    @property
    def reads(self) -> Sequence[Value]:
        """Returns its operands, and then what its bodies capture."""
        return (*self.inputs, *self.captures) if self.bodies else self.inputs

    def set_inputs(self, values: Iterable[Value], *, are_equal: bool = False) -> None:
        """With `are_equal`, each holds what the old operand did, so nothing needs to be inferred again."""
        old, self.inputs = self.inputs, tuple(values)
        for value in set(old).difference(self.inputs):
            value.readers.pop(self, None)
        for value in self.inputs:
            value.readers[self] = None
        OMITTED.readers.clear()
        if not are_equal:
            self._forget()

    def set_operand(self, position: int, value: Value) -> None:
        values = [*self.inputs, *[OMITTED] * (position + 1 - len(self.inputs))]
        values[position] = value
        while values and values[-1] is OMITTED:
            values.pop()
        self.set_inputs(values)

    def replace_reads(self, others: Mapping[Value, Value]) -> None:
        """Makes it and its bodies read other values that hold the same."""
        self.set_inputs((others.get(each, each) for each in self.inputs), are_equal=True)
        for body in self.bodies:
            body.outputs = [others.get(each, each) for each in body.outputs]
            for node in body:
                node.replace_reads(others)

    def set_outputs(self, values: Iterable[Value]) -> None:
        for value in self.outputs:
            value.producer = None if value.producer is self else value.producer
        self.outputs = tuple(values)
        for value in self.results:
            value.producer, value.array = self, None

    def replace_result(self, old: Value, new: Value) -> None:
        """Makes the node give `new` in place of `old`. The readers of each stay with it."""
        self.set_outputs([new if each is old else each for each in self.outputs])

    def _forget(self) -> None:
        for value in self.results:
            value.array = None
            if value._fact is not None:
                value.assume(None)

    def infer(self) -> None:
        """Works out the facts of its results. Its bodies are not looked into again."""
        facts = [ANYTHING] * len(self.outputs)
        if not self.bodies:
            names = tuple(each.name for each in self.outputs)
            inputs = tuple((each._inferred() if each._fact else ANYTHING) if each else None for each in self.inputs)
            syntax = tree.Node(None, names, self._operation, (), sum(a.length for a in self._operation.attributes), "")
            facts[:] = self.graph.root.evaluator.evaluate(syntax, inputs, {}, Outcome(()), Pace()).outputs
        for value, fact in zip(self.outputs, facts, strict=True):
            if value:
                value._fact = fact if fact.kind or not value.first_name else refine(fact, value.type.type_only)


def _stale_producers(node: Node) -> list[Node]:
    return [each.producer for each in node.inputs if each._fact is None and each.producer]


class Graph:
    """The main graph, a function or a body. Iterating gives its own nodes, in order."""

    def __init__(self, model: Model, site: Site, holder: Node | None = None) -> None:
        """`site` has its text or, for a new function, the text that its nodes come from."""
        self.model, self.site, self.holder = model, site, holder
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.initializers: dict[Value, None] = {}
        self.adopted: dict[Value, tuple[Graph, int]] = {}  # for an initializer from a body, where its text is
        self.declared: list[tuple[DeclarationRole, int, Value]] = []  # but for the outputs
        self.as_read: list[Node] = []
        self.by_first_name: dict[str, Value] = {}
        self.hides_size_names = False  # it has left the function in which the names of its sizes had a meaning
        self.end = Node(self, Operation(Callee("", ""), ()))  # no node: the ring of nodes starts and ends here
        self.end.place, self.end.follows_its_place = len(site.graph.nodes) - 1, True
        self.listings: dict[str, Listing] = {}
        self.shared_constants: dict[tuple[Any, ...], Value] = {}
        self.small_arrays: dict[object, NDArray[Any]] = {}

    @property
    def outer(self) -> Graph | None:
        return self.holder.graph if self.holder else None

    @property
    def root(self) -> Graph:
        return self.holder.graph.root if self.holder else self

    @cached_property
    def opsets(self) -> dict[str, int]:
        return dict(opsets_at(self.site))

    @property
    def opset(self) -> int:
        return self.root.opsets.get("", 0)

    @cached_property
    def names(self) -> Names:
        """Returns the maker of new names. Ask the root, since its bodies must avoid the same names."""
        return Names(value_names(self.site.root) | self.model.carried_uses.taken_names)

    @cached_property
    def labels(self) -> Names:
        return Names(node.label for site in self.site.root.walk() for node in site.graph.nodes if node.label)

    @cached_property
    def cautious_scope(self) -> Scope | None:
        return self.model.cautious.scope_of(self.site)

    @cached_property
    def usual_scope(self) -> Scope | None:
        return self.model.inference.scope_of(self.site)

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.model.cautious.evaluator_of(self.site.root)

    def __iter__(self) -> Iterator[Node]:
        """Yields the nodes that it has now, but for those that are removed meanwhile."""
        nodes, node = [], self.end.next
        while node is not self.end:
            nodes.append(node)
            node = node.next
        return (node for node in nodes if not node.is_removed)

    def graphs(self) -> Iterator[Graph]:
        """Yields this graph, and then its bodies at any depth."""
        yield self
        for body in (body for node in self for body in node.bodies):
            yield from body.graphs()

    def nodes(self, *operators: str) -> Iterator[Node]:
        """Yields all nodes, or those of some operators. A body's nodes come before the node that holds it."""
        for node in self:
            for body in node.bodies:
                yield from body.nodes(*operators)
            if not operators or node.operator in operators:
                yield node

    def find(self, name: str) -> Value | None:
        """Returns the value that a name means in the graph's text, if any."""
        value = self.by_first_name.get(name)
        return self.holder.home.find(name) if value is None and self.holder else value

    def can_read(self, value: Value) -> bool:
        """Says whether its nodes can name the value. A body may have one of its own under the name of one outside."""
        if self is value.graph or self.holder is None:
            return True
        own = self.by_first_name.get(value.name)
        is_hidden = own and own is not value and own.name == value.name and own.role in ("input", "initializer")
        return not is_hidden and self.holder.graph.can_read(value)

    @cached_property
    def names_in_bodies(self) -> frozenset[str]:
        """Returns the names that its bodies defined as results when they were read."""
        return frozenset(name for site in self.site.walk() if site != self.site for name in site.graph.producers)

    def value(self, name: str) -> Value:
        """Returns the value that had this name when the graph was read."""
        if (value := self.find(name)) is None:
            raise KeyError(name)
        return value

    def new_value(self, wanted: str, role: Role = "result") -> Value:
        return Value(self.root.names.fresh(wanted), self, role)

    def insert(self, node: Node, before: Node) -> None:
        """Puts a new node, or one from anywhere else, before a node of this graph or its `end`."""
        _unlink(node)
        node.previous, node.next = before.previous, before
        before.previous.next = before.previous = node
        node.graph, node.slot, node.place, node.follows_its_place = self, -1, before.place, before.follows_its_place
        for value in node.results:
            value.graph = self

    def remove(self, node: Node, *, heir: Node | None = None) -> None:
        """Removes a node with the declared types of its results. Its remarks go to the heir, or stay where it was."""
        _unlink(node)
        node.is_removed = True
        for inner in (node, *(each for body in node.bodies for each in body.nodes())):
            for value in inner.inputs:
                value.readers.pop(inner, None)
        if heir:
            heir.heirlooms += (*node.heirlooms, node, *(each for each in node.outputs if each.producer is node))

    def prune(self, values: Iterable[Value], *, heir: Node | None = None) -> None:
        """Removes each value that nothing uses, with all that only it needed. A custom operator stays."""
        pending = list(values)
        while pending:
            value = pending.pop()
            if value.readers or value.is_pinned:
                continue
            if node := value.producer:
                if not (node.is_removed or any(each.is_used for each in node.outputs)) and node.is_known:
                    pending += node.reads
                    self.remove(node, heir=heir)
            elif value.role == "initializer" and value in value.graph.initializers:
                del value.graph.initializers[value]
                if heir:
                    heir.heirlooms += (value,)

    def replace_uses(self, old: Value, new: Value) -> None:
        """Makes all nodes read `new`, which must hold the same as `old`. A pinned value stays pinned."""
        readers, old.readers = old.readers, {}
        for node in readers:
            inputs = list(node.inputs)
            for _ in range(inputs.count(old)):  # a Concat may have thousands of operands, and these loops run in C
                inputs[inputs.index(old)] = new
            node.inputs = tuple(inputs)
        new.readers.update(readers if new else ())

    def hand_over(self, value: Value, source: Value) -> None:
        """Makes the node of `source` give `value`, which keeps its name, its readers and its declarations."""
        assert source.producer
        source.producer.replace_result(source, value)
        self.replace_uses(source, value)
        source.name = value.name  # for a comment that names it

    def replace(self, old: Node, heir: Node) -> None:
        """Removes a node, and gives its line, its label and its comments to another."""
        if heir.next is not old:
            self.insert(heir, old)
        heir.slot, heir.label, heir.heirlooms = old.slot, old.label, (*heir.heirlooms, *old.heirlooms)
        self.remove(old, heir=heir if old.slot < 0 else None)


def _unlink(node: Node) -> None:
    node.previous.next, node.next.previous = node.next, node.previous
    node.previous = node.next = node


OMITTED: Final = Value("", None, "free")  # type: ignore[arg-type]
OMITTED.assume(ANYTHING)
