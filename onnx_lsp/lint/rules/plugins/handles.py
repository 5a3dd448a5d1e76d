"""What a plugin sees of a model. Only the names without an underscore are public."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from onnx_lsp.graph.model import handles
from onnx_lsp.graph.shapes import dim_text
from onnx_lsp.text.syntax.tree import Callee, Tensor

if TYPE_CHECKING:  # a lint that finds nothing to fix need not load the live graph
    from onnx_lsp.graph.live import builder, graph


@dataclass(frozen=True, repr=False)
class Value:
    """An input, a weight or the result of a node. Two handles of one value are equal."""

    _own: handles.ValueHandle | graph.Value

    def __repr__(self) -> str:
        return f"Value({self.name!r}, {self._own.type})"

    @property
    def name(self) -> str:
        return self._own.name

    @property
    def element(self) -> str | None:
        """The element type as ONNX text has it, such as "float", if it is known."""
        return self._own.type.element or None

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """Each size is a number, a name or an expression such as "past + seq", or None if it is not known."""
        sizes = self._own.type.shape
        return None if sizes is None else tuple(map(dim_text.to_json, sizes))

    @property
    def constant(self) -> NDArray[Any] | None:
        """The numbers of a weight or a Constant, read only now. They cannot be written to."""
        if (array := self._own.constant) is not None:
            array = array.view()
            array.flags.writeable = False
        return array

    @property
    def producer(self) -> Node | None:
        return Node(node) if (node := self._own.producer) else None

    @property
    def readers(self) -> list[Node]:
        """The nodes that have it as an operand, also in bodies."""
        return list(dict.fromkeys(Node(use.node) for use in self._own.uses))


@dataclass(frozen=True, repr=False)
class Node:
    """A node of the main graph, a body or a function."""

    _own: handles.NodeHandle | graph.Node

    def __repr__(self) -> str:
        return f"Node({', '.join(each.name for each in self.outputs)} = {self.operator})"

    @property
    def operator(self) -> str:
        """As ONNX text has it: "Add", or "com.microsoft.Gelu"."""
        return self._own.operator

    @property
    def opset(self) -> int | None:
        """The version of its operator's domain."""
        own = self._own
        opsets = handles.opsets_at(own.site) if isinstance(own, handles.NodeHandle) else own.graph.root.opsets
        return opsets.get(own.callee.domain)

    @property
    def inputs(self) -> list[Value | None]:
        """An operand that is left out is None."""
        return [Value(each) if each.name else None for each in self._own.inputs]

    @property
    def outputs(self) -> list[Value]:
        """The results that have a name."""
        return [Value(each) for each in self._own.outputs if each.name]

    def attribute(self, name: str, default: Any = None) -> Any:
        """A list is a tuple, and a tensor an array. One that is not written has ONNX's default, or else `default`."""
        own, known = self._own, self._own.schema.attributes.get(name) if self._own.schema else None
        value = own.attribute(name, default if known is None or known.default is None else known.default)
        model = own.model if isinstance(own, handles.NodeHandle) else own.graph.model
        return handles.array_of(value, model.environment.weights) if isinstance(value, Tensor) else value


@dataclass(frozen=True, repr=False)
class Builder:
    """Adds nodes. Each of ONNX's operators is a method, with operands as arguments and attributes as keywords.

    An operand is a value, an array, a list of integers, None, or a number of the type of the values beside it.
    """

    _own: builder.Builder
    _domains: set[str] = field(default_factory=set)

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.node, operator)

    def node(self, operator: str, /, *operands: Any, **attributes: Any) -> Value:
        """Adds a node of any domain, such as "com.example.Fused", and returns its one result."""
        from onnx_lsp.graph.live.graph import OMITTED

        domain, _, name = operator.rpartition(".")
        given: Sequence[Any] = [OMITTED if v is None else v._own if isinstance(v, Value) else v for v in operands]
        self._domains.add(domain)
        return Value(self._own.value(Callee(domain, name), *given, **attributes))
