"""Changes the types of a model's inputs and outputs, and adds outputs."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_lsp.errors import OnnxLspError
from onnx_lsp.graph.editing.editor import Editor
from onnx_lsp.graph.live.builder import Builder
from onnx_lsp.graph.live.graph import Graph, Value
from onnx_lsp.graph.model.handles import Model
from onnx_lsp.graph.model.selection import graph_with_values
from onnx_lsp.passes.steps.outputs import as_output, main_values
from onnx_lsp.passes.steps.registry import Choice, Offer, step
from onnx_lsp.passes.steps.surgery.places import as_it_is, main_of, value_at
from onnx_lsp.text.syntax.spelling import unknown_element
from onnx_lsp.text.syntax.text import Span
from onnx_lsp.text.syntax.tokens import ELEMENT_TYPES
from onnx_lsp.text.syntax.tree import Callee


def _retyping_offers(model: Model, selection: Span) -> Iterator[Offer]:
    value = value_at(model, selection)
    if value and value.site == model.main and (value.is_graph_input or value.is_graph_output) and not value.initializer:
        yield Offer(f"Give `{value.name}` another element type…", {value.name: None})


def _interface(model: Model) -> Iterator[Choice]:
    main = model.top_level[0]
    values = (model.value(main, name) for name in (*main.graph.inputs.by_name, *main.graph.outputs.by_name))
    return (Choice(each.name, str(each.type)) for each in values if not each.initializer)


@step(
    "retype",
    "Give inputs or outputs another element type",
    kind="refactor.rewrite.retype",
    offers=_retyping_offers,
    choices=_interface,
    words="NAME=TYPE...",
    question="The element type of {}, such as float16 or uint8",
)
def retype(edit: Editor, elements: dict[str, object]) -> None:
    """A Cast at the edge leaves all else as it was."""
    before, main, graph = edit.model, main_of(edit.model), edit.main
    for name, element in ((name, str(element)) for name, element in elements.items()):
        if name not in (known := [choice.label for choice in _interface(before)]):
            graph_with_values(before, [name])
            raise OnnxLspError(f"`{name}` is no input or output, or it is a weight")
        if not ELEMENT_TYPES.get(element):
            raise OnnxLspError(unknown_element(element))
        value, fact = graph.value(name), before.value(main, name).type
        if fact.kind != "tensor" or "string" in (fact.element, element) or known.count(name) > 1:
            raise OnnxLspError(
                f"`{name}` cannot become {element}: only a tensor of numbers that is just an input or an output can"
            )
        if name in before.carried_uses.names_in(main):
            raise OnnxLspError(f"an annotation or the training information names `{name}`, and would no longer hold")
        if fact.element != element:
            _cast_at_the_edge(graph, value, fact.element, element)
    edit.recipe = [as_it_is(before)]


def _cast_at_the_edge(graph: Graph, value: Value, old: str, new: str) -> None:
    inner = graph.new_value(f"{value}_{old}")
    graph.replace_uses(value, inner)
    if node := value.producer:
        node.replace_result(value, inner)
        Builder.after(node).node(Callee("", "Cast"), [inner], [value], {"to": ELEMENT_TYPES[new]})
    else:
        Builder(graph, graph.end.next).node(Callee("", "Cast"), [value], [inner], {"to": ELEMENT_TYPES[old]})
    value.retype(new)


def _output_offers(model: Model, selection: Span) -> Iterator[Offer]:
    if (
        (value := value_at(model, selection))
        and value.site == model.main
        and value.producer
        and not value.is_graph_output
    ):
        yield Offer(f"Make `{value.name}` an output too", [value.name])


@step(
    "add-outputs",
    "Make these values outputs too",
    kind="refactor.rewrite.outputs",
    offers=_output_offers,
    choices=main_values,
    words="VALUE...",
)
def add_outputs(edit: Editor, names: list[str]) -> None:
    main = main_of(edit.model)
    for name in (name for name in dict.fromkeys(names) if name not in main.graph.outputs.by_name):
        if graph_with_values(edit.model, [name]) != main:
            raise OnnxLspError(
                f"`{name}` lies in a body or a function, and only the main graph has the model's outputs"
            )
        edit.declare(main, "outputs", as_output(edit, edit.model.value(main, name)))
        if (index := main.graph.values.by_name.get(name)) is not None and not main.graph.values[index].tensor:
            edit.undeclare(main, "values", index)
