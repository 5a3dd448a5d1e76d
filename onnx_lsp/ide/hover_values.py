"""The hover of a value."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from onnx_lsp.graph.shapes import elements
from onnx_lsp.graph.shapes.expressions import UNKNOWN
from onnx_lsp.graph.shapes.facts import ANYTHING, Fact
from onnx_lsp.ide.callees import describe_parameter, signature_of
from onnx_lsp.ide.calls import scopes_per_call
from onnx_lsp.ide.hover_nodes import describe_node
from onnx_lsp.ide.markup import Markup
from onnx_lsp.ide.run_results import describe_run
from onnx_lsp.ide.targets import Target
from onnx_lsp.ide.tensor_summary import SHOWN_VALUES, describe_values, listed, size_text
from onnx_lsp.ide.view import View
from onnx_lsp.text.syntax.sites import Definition
from onnx_lsp.text.syntax.tokens import spell
from onnx_lsp.text.syntax.tree import Callee, Tensor

_SHOWN_CALLS = 8


def describe_value(view: View, target: Target, markup: Markup) -> Iterator[str]:
    if definition := target.definition:
        for section in SECTIONS:
            yield from section(view, definition, markup)
    elif view.snapshot.tree.kind == "nodes":
        yield from (markup.block(spell(target.name)), "Not defined here, so it is an input of unknown type")
    else:
        return
    signature = signature_of(view.snapshot, target.site, target.callee) if target.callee else None
    if target.kind == "operand" and signature and (parameter := signature.input(target.position)):
        description = describe_parameter(parameter, markup)
        role = f"Operand {markup.code(parameter.name)} of {markup.code(str(signature.callee))}"
        yield role + (f": {description}" if description else "")


def name_of(definition: Definition) -> str:
    site, role, item, position = definition
    return site.graph.nodes[item].outputs[position] if role == "nodes" else site.declarations(role)[item].name


def fact_of(view: View, definition: Definition) -> Fact:
    scope = view.snapshot.inference.scope_of(definition.site)
    if scope is None:
        return ANYTHING
    if definition.role == "nodes":
        return scope.outcomes[definition.item].outputs[definition.position]
    return scope.initial.get(name_of(definition)) or ANYTHING


def _literal_of(definition: Definition) -> Tensor | None:
    graph = definition.site.graph
    if definition.role == "nodes":
        operation = graph.nodes[definition.item].operation
        values = [value for attribute in operation.attributes for value in attribute.values[:1]]
        is_constant = operation.callee == Callee("", "Constant") and values
        return values[0] if is_constant and isinstance(values[0], Tensor) else None
    default = graph.values.by_name.get(name_of(definition))
    own = definition.site.declarations(definition.role)[definition.item].tensor
    return own or (None if default is None else graph.values[default].tensor)


def _type(view: View, definition: Definition, markup: Markup) -> Iterator[str]:
    fact, name = fact_of(view, definition), spell(name_of(definition))
    yield markup.block(f"{fact} {name}" if fact.kind else name)
    short = view.size_names.of(fact, view.snapshot.inference.evaluator.names.in_use)
    if pairs := [f"{markup.code(new)} for {markup.code(real)}" for real, new in short.items()]:
        yield f"Hints say {', '.join(pairs)}."


def _origin(view: View, definition: Definition, markup: Markup) -> Iterator[str]:
    graph, line = definition.site.graph, view.position(definition.span.start).line + 1
    if definition.role == "nodes":
        node = graph.nodes[definition.item]
        which = f" {definition.position + 1}" if len(node.outputs) > 1 else ""
        producer = markup.code(str(node.operation.callee)) if node.operation.callee.name else "the node"
        origin = f"Result{which} of {producer} on line {line}"
    elif definition.role == "inputs":
        origin = f"Input {definition.item + 1} of {markup.code(spell(graph.name))}"
        origin += ", with a default" if _literal_of(definition) else ""
    else:
        origin = f"Initializer on line {line}"
    if (output := graph.outputs.by_name.get(name_of(definition))) is not None:
        origin += f", output {output + 1} of {markup.code(spell(graph.name))}"
    yield " · ".join(filter(None, (origin, size_text(fact_of(view, definition), markup))))
    if definition.role == "nodes":
        yield from describe_node(view, definition.site, definition.item, markup)


def _contents(view: View, definition: Definition, markup: Markup) -> Iterator[str]:
    fact = fact_of(view, definition)
    if tensor := _literal_of(definition):
        yield from describe_values(tensor, view.snapshot.inference.environment.weights, markup)
    elif contents := contents_text(fact):
        yield f"Values: {markup.code(contents)}"
    elif fact.extent and UNKNOWN not in fact.extent:
        yield "Values from {} to {}".format(*(markup.code(elements.show(end)) for end in fact.extent))
    elif fact.kind == "seq" and fact.length is not UNKNOWN:
        yield f"Length: {markup.code(elements.show(fact.length))}"


def contents_text(fact: Fact) -> str:
    """Empty if no element is known."""
    if not fact.contents or all(value is UNKNOWN for value in fact.contents):
        return ""
    return listed([elements.show(value) for value in fact.contents[:SHOWN_VALUES]], len(fact.contents))


def _last_run(view: View, definition: Definition, markup: Markup) -> Iterator[str]:
    return describe_run(view, definition.site, name_of(definition), markup)


def _per_call(view: View, definition: Definition, markup: Markup) -> Iterator[str]:
    name, firsts = name_of(definition), dict[str, int]()
    for offset, scope in scopes_per_call(view.snapshot, definition.site):
        fact = scope.facts.get(name)
        firsts.setdefault(markup.code(f"{fact} {contents_text(fact)}".strip()) if fact else "omitted", offset)
    shown = list(firsts.items())[:_SHOWN_CALLS]
    items = [f"{text} in the call on line {view.position(offset).line + 1}" for text, offset in shown]
    more = len(firsts) - len(shown)
    yield markup.listing("Per call", [*items, *([f"and {more:,} more"] if more else [])])


# Each gives some paragraphs of the hover.
SECTIONS: tuple[Callable[[View, Definition, Markup], Iterator[str]], ...] = (
    _type,
    _origin,
    _contents,
    _last_run,
    _per_call,
)
